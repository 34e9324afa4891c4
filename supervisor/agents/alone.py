"""An agent's program by itself, in a sandbox that holds nothing of any task: to renew a login, or tell its version."""

import re
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from ...rules.text import plain
from ...sandbox.backend import Backend
from ...sandbox.files import remove_tree
from ...sandbox.policy import Mount, Network, Policy
from ...sandbox.process import Outcome, run
from ..base.errors import MachineError
from ..base.files import read_or_empty, write_atomically
from ..base.places import config_file, state_home
from ..settings.options import Options
from .base import Agent, Command, Launch
from .program import Program
from .registry import how_to_upgrade

_PATIENCE, _LOG = 90, 1 << 17  # seconds and bytes
_NO_NETWORK = Network("none")
_NO_SUCH_FLAG = "--unheard-of"


class Alone:
    def __init__(self, backend: Backend, options: Options, folder: Path) -> None:
        self._backend, self._options, self._folder = backend, options, folder
        self._workspace = Mount(folder / "workspace", Path("/run/hguard-empty"), "write")
        self._lent, home = Mount(folder / "lent", Path("/run/hguard")), folder / "home"
        for made in (self._workspace.source, self._lent.source, home):
            made.mkdir()
        self.launch = Launch(
            prompt="Say OK.",
            context="",
            interactive=False,
            conversation=None,
            model=options.model,
            # Any other may name a file of the project.
            arguments=[word for word in options.agent_args if word.startswith(("--provider=", "--profile="))],
            lent=self._lent.source,
            lent_inside=backend.seen_at(self._lent),
            home=home,
            home_inside=backend.home_at(home),
            hook="true",
            workspace=backend.seen_at(self._workspace),
        )

    def run(self, command: Command, network: Network = _NO_NETWORK, **watching: Any) -> tuple[Outcome, str]:
        """Also returns what it printed. `watching` is for the sandbox's `run`."""
        users, log = [Mount(Path(path), Path(path)) for path in self._options.lend], self._folder / "log"
        policy = Policy(
            self._workspace,
            self.launch.home,
            self._folder / "sandbox",
            mounts=(self._lent, *users, *command.mounts),
            hidden=(state_home(), config_file().parent),
            programs=tuple(command.programs),
            pass_env=(*self._options.env, *command.pass_env),
            env=command.env,
            network=network,
        )
        outcome = run(self._backend, policy, command.argv, timeout=_PATIENCE, stdout=log, max_output=_LOG, **watching)
        return outcome, plain(log.read_text(errors="replace")).strip()


@contextmanager
def alone(backend: Backend, options: Options, scratch: Path) -> Iterator[Alone]:
    """`scratch` lies in the state folder, which no sandbox can see."""
    scratch.mkdir(parents=True, exist_ok=True)
    folder = Path(mkdtemp(prefix="alone-", dir=scratch))
    try:
        yield Alone(backend, options, folder)
    finally:
        remove_tree(folder)


def version_notice(agent: Agent, backend: Backend, options: Options) -> str:
    """For a run. A program takes seconds to start, so the answer is kept for the day, or until the program changes."""
    if not isinstance(agent, Program):
        return ""
    status, kept = agent.program.stat(), state_home() / "versions" / agent.name
    facts = (agent.program, status.st_ino, status.st_ctime_ns, agent.tested, options.interactive, time.time() // 86400)
    key, (kept_key, _, notice) = str(zlib.crc32(ascii(facts).encode())), read_or_empty(kept).decode().partition(" ")
    if kept_key != key:
        with alone(backend, options._replace(agent_args=(), model=None), kept.parent) as by_itself:
            command = agent.another().command(by_itself.launch._replace(interactive=options.interactive))
            outcome, said = by_itself.run(command._replace(argv=[str(agent.program), "--version"]))
            notice = "" if outcome.exit_code else judge_version(agent, said, by_itself, command)
        with suppress(OSError):
            write_atomically(kept, f"{key} {notice}".encode(), 0o600)
    return notice


def judge_version(agent: Program, said: str, by_itself: Alone, command: Command) -> str:
    """What the user should know of the version in `said`. Raises MachineError if the program lacks a flag."""
    found = re.search(r"(?m)^(?!WARN).*?(\d+\.\d+\.\d+)", said)
    if not found or found[1] == agent.tested:
        return ""
    is_older = [*map(int, found[1].split("."))] < [*map(int, agent.tested.split("."))]
    how = f"{agent.name} {found[1]} is {'older' if is_older else 'newer'} than the tested {agent.tested}"
    upgrade = f"Upgrade it with: {how_to_upgrade(agent.name)}"
    if lacking := _lacking_flags(by_itself, command):
        way = upgrade if is_older else f"Upgrade hguard, or install {agent.name} {agent.tested}."
        raise MachineError(f"{how}, and does not know {' or '.join(lacking)}. {way}")
    return f"{how}. {upgrade}" if is_older else f"{how}."


def _lacking_flags(by_itself: Alone, command: Command) -> list[str]:
    """Help leaves some flags out. So it gets its real ones, and a last that makes it stop and name those it rejects."""
    end = command.argv.index("--") if "--" in command.argv else len(command.argv)
    flags = [word.partition("=")[0] for word in command.argv[:end] if word.startswith("--")]
    _, said = by_itself.run(command._replace(argv=[*command.argv[:end], _NO_SUCH_FLAG, *command.argv[end:]]))
    if complaints := re.findall(r"(?i)(?:unknown|unrecogni[sz]ed|unexpected) (?:option|argument|flag).*", said):
        return [flag for flag in flags if re.search(rf"(?<![\w-])(?:--)?{flag[2:]}(?![\w-])", " ".join(complaints))]
    return [flag for flag in flags if flag not in said] if "--help" in said else []  # OpenCode only prints its help
