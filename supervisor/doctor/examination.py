"""The doctor's trials of this machine, its agents, the project and the alerts, and what each hands to the next."""

import os
import re
import socket
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Literal, NamedTuple

from ...rules.ecosystems.base import Part
from ...rules.ecosystems.javascript import package_of
from ...rules.formats.procedure import App, Check
from ...rules.text import counted, format_duration, one_line
from ...rules.verdict.checks import CheckRun, cannot_start, passed
from ...rules.verdict.pages import base_warnings
from ...sandbox.backend import BACKENDS, Backend, choose_backend, interpreter, limits_in_words, unfit
from ...sandbox.files import remove_tree
from ...sandbox.network.acceptor import Acceptor
from ...sandbox.policy import Limits, Mount, Network, Policy, ServiceError
from ...sandbox.process import run
from ..agents.alone import Alone, judge_version
from ..agents.program import Program, variables_matching
from ..agents.registry import check_custom_agents, choose_agent, installed_agents
from ..alerts.courier import send_test_alert
from ..alerts.settings import Alerting, alerting_of
from ..base.errors import HguardError, explained
from ..base.files import config_file, has_git, state_home
from ..delivery.land import hook_advice
from ..keys.ring import Keyring
from ..settings.options import Config, Options, check_options, layered, load_config, with_absolute_paths
from ..settings.rulebook import Folder, Rulebook, read_rulebook
from ..store.ledger import Ledger
from ..store.project import TaskFolder, current_folder, find_root, project_folder
from ..verifier.baseline import causes, obstacle, particulars, run_on_base
from ..verifier.installer import Unrecorded
from ..verifier.runner import Runner
from ..verifier.stages.app import base_tour
from ..workspace.git import NO_USER_CONFIG, Git
from ..workspace.repository import Repository
from ..workspace.services import programs_of
from ..workspace.workspace import Workspace

State = Literal["ok", "warn", "fail"]
"""With "warn", a run works but lacks something."""


class Diagnosis(NamedTuple):
    name: str
    state: State
    detail: str  # for a failure: why, and the fix


def guarded(name: str, trial: Iterable[Diagnosis], on_error: State = "fail") -> Iterator[Diagnosis]:
    """An error in one trial is its diagnosis, and the others still run."""
    try:
        with explained():
            yield from trial
    except HguardError as error:
        yield Diagnosis(name, on_error, str(error))


class Examination:
    def __init__(self, send_alert: bool, asked: Options, say: Callable[[str], None]) -> None:
        self._asked = with_absolute_paths(asked, current_folder())
        self.config = Config(options=self._asked)
        self.alerting = Alerting()
        self._send_alert, self._say = send_alert, say
        self._backends: dict[str, Backend] = {}
        self._id = f"doctor-{os.urandom(4).hex()}"  # a project of its own, which never enters the ledger
        self._scratch = project_folder(self._id)

    def run(self) -> Iterator[Diagnosis]:
        yield from (settings := list(guarded("config", self._read_config())))
        yield from (state := list(guarded("state folder", _try_state_folder(self._scratch))))
        try:
            if state[-1].state == "ok":
                yield from self._try_running()
        finally:
            if self._scratch.exists():
                remove_tree(self._scratch)
        if settings[-1].state == "ok" or self.alerting.channels:
            yield from guarded("alerts", self._try_channels())

    def _try_running(self) -> Iterator[Diagnosis]:
        options = self.config.options
        yield from (git := list(guarded("git", _try_git(self._scratch))))
        tried = [found for name in BACKENDS for found in guarded(name, self._try_backend(name))]
        # A run takes the first backend that it finds, and knows nothing of how these trials end.
        chosen, backend = options.sandbox or next(iter(self._backends), None), None
        for found in tried:
            if chosen in (None, found.name):
                backend = None if found.state == "fail" else self._backends[found.name]
                yield found
            elif found.state == "fail":
                yield found._replace(state="warn")
            else:
                yield Diagnosis(found.name, "ok", f"works; choose it with --sandbox {found.name}")
        if backend:
            yield Diagnosis("limits", "ok", limits_in_words(Limits(options.max_memory, options.max_processes)))
            yield from self._try_agents(backend)
        usable = backend if git[-1].state == "ok" else None
        yield from guarded("settings", self._try_project(usable))

    def _read_config(self) -> Iterator[Diagnosis]:
        config, file = load_config(), config_file()
        self.config = config._replace(options=layered(config.options, self._asked))
        self.alerting = alerting_of(self.config)
        check_custom_agents(self.config.agents)
        check_options(self.config.options, find_root(current_folder()))
        yield Diagnosis("config", "ok", str(file) if file.exists() else f"defaults; there is no {file}")

    def _try_backend(self, name: str) -> Iterator[Diagnosis]:
        backend = choose_backend(name)
        if backend.leak and self.config.options.sandbox != name:
            yield Diagnosis(name, "fail", unfit(backend))
            return
        self._backends[name] = backend
        yield try_backend(backend, self._scratch / name)

    def _try_agents(self, backend: Backend) -> Iterator[Diagnosis]:
        """Starts each in the sandbox, with its own settings and no network, and asks for its version."""
        installed, config = installed_agents(), self.config
        chosen = config.options.agent or next(iter(installed), None)
        if not chosen and not config.agents:
            yield from guarded("agents", self._try_agent(None, backend), "warn")
        for name in dict.fromkeys(filter(None, [chosen, *installed, *config.agents])):
            for found in guarded(f"agent {name}", self._try_agent(name, backend)):
                yield found._replace(state="warn") if found.state == "fail" and name != chosen else found

    def _try_agent(self, name: str | None, backend: Backend) -> Iterator[Diagnosis]:
        agent, options = choose_agent(name, (), self.config.agents), self.config.options
        options = options if name == options.agent else options._replace(model=None, agent_args=())
        with Alone(backend, options, self._scratch) as by_itself:
            launch = by_itself.launch._replace(withheld=self.alerting.secrets)
            credentials = () if options.lend_key else agent.credentials(launch)
            with closing(Keyring(credentials, variables_matching(options.env).values())) as ring:
                command = agent.command(launch._replace(placeholders=ring.placeholders, local_urls=ring.local_urls))
            # Nothing is known of a custom agent's flags, so it is only looked for.
            program = agent if isinstance(agent, Program) else None
            argv = [str(program.program), "--version"] if program else ["sh", "-c", 'command -v "$0"', command.argv[0]]
            outcome, output = by_itself.run(command._replace(argv=argv))
            notice = judge_version(program, output, by_itself, command) if program and not outcome.exit_code else ""
        masker = self.alerting.masker()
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
        ending = "did not answer" if outcome.timed_out else f"ended with {outcome.exit_code}"
        yield Diagnosis(f"agent {name}", "fail", "\n".join([f"in the sandbox it {ending}:", *lines[-4:], _LEND]))

    def _try_project(self, backend: Backend | None) -> Iterator[Diagnosis]:
        """Reads its settings, and runs its checks just as the verifier would."""
        root = find_root(current_folder())
        if any(path.is_relative_to(root) for path in (Path.home().resolve(), state_home())):
            why = f"{root} holds your home or hguard's state, so it is no project."
            yield Diagnosis("settings", "warn", f"{why} Run hguard doctor in one to try its checks.")
            return
        rulebook = read_rulebook(root)
        source = str(root / ".hermes.md") if (root / ".hermes.md").exists() else f"defaults for {root}"
        steps = f"{source}; steps: {', '.join(rulebook.procedure.steps)}"
        yield Diagnosis("settings", "warn" if rulebook.notices else "ok", "\n".join([steps, *rulebook.notices]))
        if backend and (rulebook.checks or rulebook.procedure.app or rulebook.procedure.services):
            yield from guarded("checks", self._try_checks(Repository(root, self._scratch), rulebook, backend))
        if rulebook.finds_no_tests:
            why = "none was found, so every task will need review. Set checks in .hermes.md."
            yield Diagnosis("checks", "warn", why)
        if _would_be_packed(root):
            yield Diagnosis("packaging", "warn", "npm pack would include STATE.md. Add it to .npmignore or .gitignore.")
        if has_git(root):
            yield from guarded("hooks", _name_hooks(root, self._scratch, rulebook), "warn")

    def _try_checks(self, repository: Repository, rulebook: Rulebook, backend: Backend) -> Iterator[Diagnosis]:
        state, notes, mask = repository.state(), list[str](), self.alerting.masker().text
        workspace = Workspace(repository, TaskFolder(self._id, "trial"), self.config.options, state.ignored, backend)
        runner = Runner(workspace, rulebook, Unrecorded(mask, notes.append, self._say), threading.Event())
        base = repository.snapshot(state, with_untracked=True)
        services = rulebook.procedure.services
        try:
            runs = run_on_base(runner, base, rulebook.checks or [Check("services", "true")])
        except ServiceError as error:
            yield Diagnosis("services", "fail", str(error))
            return
        for service in services:
            yield Diagnosis(f"service {service.name}", "ok", f"{programs_of(services).get(service.name, 'it')} starts")
        if notes:
            yield Diagnosis("dependencies", "warn", "\n".join(notes))
        for check in rulebook.checks:
            yield _diagnose(check, runs[check.name], workspace)
        if app := rulebook.procedure.app:
            yield from guarded("app", _try_app(runner, app, base))

    def _try_channels(self) -> Iterator[Diagnosis]:
        alerting = self.alerting
        if not alerting.channels:
            how = "Set HGUARD_FEISHU_WEBHOOK or HGUARD_WEBHOOK, or add one under [alerts] in config.toml."
            yield Diagnosis("alerts", "fail" if self._send_alert else "warn", f"no channel is set up. {how}")
        elif self._send_alert:
            for name, arrived, result in send_test_alert(alerting):
                yield Diagnosis(f"channel {name}", "ok" if arrived else "fail", result)
        else:
            for channel in alerting.channels:
                yield Diagnosis(f"channel {channel.name}", "ok", "set up. Try it: hguard doctor --send-test-alert")


_OLDEST_GIT = (2, 32)  # the first with GIT_CONFIG_GLOBAL
_LEND = "If it works outside the sandbox, add the folder that it misses to lend in config.toml. Else reinstall it."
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


def _try_state_folder(scratch: Path) -> Iterator[Diagnosis]:
    home = state_home()
    if not os.access(next(folder for folder in (home, *home.parents) if os.path.exists(folder)), os.W_OK):
        yield Diagnosis("state folder", "fail", f"{home} cannot be written. Set XDG_STATE_HOME to a folder of yours.")
        return
    Ledger().projects()
    scratch.mkdir(parents=True)
    yield Diagnosis("state folder", "ok", str(home))


def _try_git(scratch: Path) -> Iterator[Diagnosis]:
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


def _would_be_packed(root: Path) -> bool:
    """npm does not read .git/info/exclude."""
    files = Folder(root)
    rules = files.text(".npmignore" if files.exists(".npmignore") else ".gitignore")
    package = package_of(Part(files))
    return "version" in package and not ("files" in package or package.get("private") or "STATE.md" in rules)


def _name_hooks(root: Path, scratch: Path, rulebook: Rulebook) -> Iterator[Diagnosis]:
    if advice := hook_advice(Repository(root, scratch), [c.run for c in rulebook.checks]):
        yield Diagnosis("hooks", "warn", "\n".join(advice))


def _try_app(runner: Runner, app: App, base: str) -> Iterator[Diagnosis]:
    tour = base_tour(runner, app, base)
    if warnings := base_warnings(tour):
        yield Diagnosis("app", "fail" if tour.failure else "warn", "\n".join(warnings))
    else:
        yield Diagnosis("app", "ok", f"{counted(len(app.pages), 'page')} opened")


def _diagnose(check: Check, run: CheckRun, workspace: Workspace) -> Diagnosis:
    name, counts, found = f"check {check.name}", run.counts(), causes(workspace, check, run)
    if check.optional and not passed(run):
        what = "it is left out, since it cannot run:" if cannot_start(run) else "it is left out, since it fails:"
        last_words = run.stopped or "\n".join(run.output.splitlines()[-3:])
        return Diagnosis(name, "warn", f"{what}\n$ {check.run}\n{last_words}")
    output, is_excused = particulars(workspace, check, run, found), workspace.options.allow_failing
    if why := obstacle(run, found):
        state: State = "warn" if is_excused and not cannot_start(run) else "fail"
        return Diagnosis(name, state, "\n".join([f"it {why}:", *output]))
    if run.stopped:
        return Diagnosis(name, "fail", "\n".join(output))
    if run.exit_code or (counts and counts["failed"]):
        what = f"{counted(counts['failed'], 'test')} failed" if counts and counts["failed"] else "it failed"
        then = "" if is_excused else ". A task will have to mend that, unless you add --allow-failing"
        return Diagnosis(name, "warn", "\n".join([f"it runs, and {what}{then}:", *output]))
    if counts and not counts["passed"]:
        return Diagnosis(name, "warn", f"it runs no test, so a task that adds none will need review:\n$ {check.run}")
    if run.wants_report and counts is None:
        way = "Make it write JUnit XML to {junit}, or leave that out."
        return Diagnosis(name, "fail", f"{run.report_problem}. {way}")
    what = f"{counted(counts['passed'], 'test')} passed" if counts else "passed"
    return Diagnosis(name, "ok", f"{what} in {format_duration(run.seconds)}")
