"""Trials of this machine: the state folder, git, each backend and each installed agent."""

import os
import re
import socket
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from ...rules.text import counted, one_line
from ...sandbox.backend import Backend, interpreter, limits_in_words
from ...sandbox.network.acceptor import Acceptor
from ...sandbox.policy import Limits, Mount, Network, Policy
from ...sandbox.process import run
from ..agents.alone import alone, judge_version
from ..agents.folder import variables_matching
from ..agents.program import Program
from ..agents.registry import choose_agent, installed_agents
from ..alerts.settings import Alerting
from ..base.places import state_home
from ..keys.ring import Keyring
from ..settings.options import Config, Options
from ..store.ledger import Ledger
from ..workspace.git import NO_USER_CONFIG, Git
from .diagnosis import Diagnosis, guarded

_OLDEST_GIT = (2, 32)  # the first with GIT_CONFIG_GLOBAL
_TRIAL = """
import os, socket, sys
record, allowed, other = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])

def works(action):
    try:
        return bool(action())
    except OSError:
        return False

def through_proxy():
    proxy = socket.create_connection(("127.0.0.1", os.environ["http_proxy"].rpartition(":")[2]), 20)
    proxy.sendall(b"CONNECT 127.0.0.1:%d HTTP/1.1\\r\\n\\r\\n" % allowed)
    return proxy.makefile().read().endswith("hello")

for problem, is_there in {
    "the workspace cannot be written": not works(lambda: open("file", "w").write("x")),
    "a file's mode cannot be changed": not works(lambda: os.chmod("file", 0o755) is None),
    "the record can be opened": works(lambda: open(record)) or works(lambda: open(record, "r+")),
    "the host's loopback can be reached": works(lambda: socket.create_connection(("127.0.0.1", other), 20)),
    "the proxy does not answer": not works(through_proxy),
}.items():
    if is_there:
        sys.exit(problem)
"""


def try_state_folder(scratch: Path) -> Iterator[Diagnosis]:
    home = state_home()
    if not os.access(next(folder for folder in (home, *home.parents) if os.path.exists(folder)), os.W_OK):
        yield Diagnosis("state folder", "fail", f"{home} cannot be written. Set XDG_STATE_HOME to a folder of yours.")
        return
    Ledger().projects()
    scratch.mkdir(parents=True)
    room = os.statvfs(scratch)
    if room.f_flag & os.ST_NOEXEC:
        why = f"no program can run from {home} (noexec), where workspaces are. Set XDG_STATE_HOME to another folder."
        yield Diagnosis("state folder", "fail", why)
    else:
        yield Diagnosis("state folder", "ok", f"{home}, with {room.f_bavail * room.f_frsize / 2**30:.1f}G free")


def try_git(scratch: Path) -> Iterator[Diagnosis]:
    (scratch / "git").mkdir()
    git = Git(scratch / "git", NO_USER_CONFIG)
    version = git("version")
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < _OLDEST_GIT:
        yield Diagnosis("git", "fail", f"{version} is too old. Install {'.'.join(map(str, _OLDEST_GIT))} or newer.")
        return
    git("init", "--quiet")
    git.commit(git("write-tree"), [], "Trial")
    yield Diagnosis("git", "ok", version.removeprefix("git "))


def try_backend(backend: Backend, scratch: Path) -> Diagnosis:
    """A program in the sandbox must manage honest work, and fail to reach a decoy record and a decoy server."""
    (scratch / "workspace").mkdir(parents=True)
    record, log = scratch / "record", scratch / "log"
    record.touch()
    allowed, other = (socket.create_server(("127.0.0.1", 0)) for _ in range(2))
    with other, closing(Acceptor(lambda client: client.sendall(b"hello"), most=1)) as greeter:
        ports = [server.getsockname()[1] for server in (allowed, other)]
        greeter.listen(allowed)
        workspace = Mount(scratch / "workspace", scratch / "project", "write")
        network = Network(forward_ports=(ports[0],))
        policy = Policy(workspace, scratch / "home", scratch / "sandbox", hidden=(state_home(),), network=network)
        argv = [str(interpreter()), "-I", "-S", "-c", _TRIAL, str(record), *map(str, ports)]
        outcome = run(backend, policy, argv, timeout=60, stdout=log, max_output=4096)
    if outcome.exit_code:
        why = one_line(log.read_text(errors="replace"), 400) or f"its trial ended with {outcome.exit_code}"
        return Diagnosis(backend.name, "fail", f"it starts, but {why}. Choose the other one with --sandbox.")
    if weaker := backend.weaknesses():
        return Diagnosis(backend.name, "warn", "\n".join(["works, and runs use it. It is weaker here:", *weaker]))
    return Diagnosis(backend.name, "ok", "works, and runs use it")


def describe_limits(options: Options) -> Diagnosis:
    return Diagnosis("limits", "ok", limits_in_words(Limits(options.max_memory, options.max_processes)))


def try_agents(backend: Backend, config: Config, alerting: Alerting, scratch: Path) -> Iterator[Diagnosis]:
    """Starts each in the sandbox, with its own settings and no network, and asks for its version."""
    installed = installed_agents()
    chosen = config.options.agent or next(iter(installed), None)
    if not chosen and not config.agents:
        yield from guarded("agents", _try_agent(None, backend, config, alerting, scratch), "warn")
    for number, name in enumerate(dict.fromkeys(filter(None, [chosen, *installed, *config.agents]))):
        for found in guarded(f"agent {name}", _try_agent(name, backend, config, alerting, scratch / f"agent-{number}")):
            if name != chosen:
                yield found._replace(state="warn" if found.state == "fail" else found.state)
            else:
                is_usable = found.state == "ok" and found.name == f"agent {name}"
                yield found._replace(detail=f"{found.detail}; runs use it") if is_usable else found


def _try_agent(
    name: str | None, backend: Backend, config: Config, alerting: Alerting, scratch: Path
) -> Iterator[Diagnosis]:
    agent = choose_agent(name, (), config.agents)
    options = config.options if name == config.options.agent else config.options._replace(model=None, agent_args=())
    with alone(backend, options, scratch) as by_itself:
        launch = by_itself.launch._replace(withheld=alerting.secrets)
        credentials = () if options.lend_key else agent.credentials(launch)
        with closing(Keyring(credentials, variables_matching(options.env).values())) as ring:
            command = agent.command(launch._replace(placeholders=ring.placeholders, local_urls=ring.local_urls))
        # Nothing is known of a custom agent's flags, so it is only looked for.
        program = agent if isinstance(agent, Program) else None
        argv = [str(program.program), "--version"] if program else ["sh", "-c", 'command -v "$0"', command.argv[0]]
        outcome, output = by_itself.run(command, argv)
        notice = judge_version(program, output, by_itself, command) if program and not outcome.exit_code else ""
    masker = alerting.masker()
    masker.add(command.secrets)
    lines = masker.text(output).splitlines() or [""]
    if outcome.exit_code == 0:
        version = next((line for line in lines if any(map(str.isdigit, line)) and "WARN" not in line), lines[0])
        yield Diagnosis(f"agent {name}", "warn" if notice else "ok", notice or one_line(version, 100))
        kept = sum(key != placeholder for key, placeholder in ring.placeholders.items())
        said = [f"{counted(kept, 'key')} kept outside the sandbox"] if kept else []
        said += [f"the agent can read {', '.join(command.holds)}"] if command.holds else []
        if said:
            yield Diagnosis(f"keys of {name}", "ok", one_line("; ".join(said), 400))
        return
    fix = "If it works outside the sandbox, add the folder that it misses to lend in config.toml. Else reinstall it."
    ending = "did not answer" if outcome.timed_out else f"ended with {outcome.exit_code}"
    yield Diagnosis(f"agent {name}", "fail", "\n".join([f"in the sandbox it {ending}:", *lines[-4:], fix]))
