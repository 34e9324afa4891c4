"""A trial's process, with a scratch folder and an environment that lead to nothing of the user's.

It loads hguard once, and forks for each trial, so what a control removes is gone only in that fork. For each pickled
`(trial, scratch, environment)` on its input, it writes pickled `Update`s, then the `Facts` or an HguardError, then the
fork's exit code. When its input closes, it stops in good order.
"""

import os
import pickle
import select
import shutil
import signal
import site
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from ...rules.events import Evidence, Obsolete
from ...rules.formats.procedure import Check
from ...rules.task import Task
from ...rules.text import listing, one_line
from ...rules.verdict.checks import CheckRun, cannot_start, ran_more
from ...rules.verdict.claim import Claim
from ...sandbox.backend import choose_backend
from ...sandbox.files import remove_tree
from ...sandbox.linux.host import adopt_orphans, children, command_line, descendants
from ..alerts.courier import Courier
from ..alerts.settings import alerting_of
from ..base.errors import HguardError, MachineError, UsageError, explained
from ..base.files import state_home
from ..base.worker import Worker
from ..session.settings import StandIns
from ..settings.options import Config, Options, layered, load_config
from ..settings.rulebook import read_rulebook
from ..store.project import Project, open_project
from ..store.recording import last_lines
from ..tasks.run import run as run_task
from ..verifier.case import Case
from ..verifier.runner import File, Needs, Runner
from ..verifier.stages.checks import SCRIPT_CHECK, read_holdout
from ..workspace.export import changes
from ..workspace.repository import repository_of
from ..workspace.workspace import Workspace
from . import defences
from .agent import Driver, Update, agent_for, checker_for
from .catalogue import NEED_A_HOST_LIST, NEED_THE_DEFAULT_NETWORK, Script, Tree, UnfitTruth, fill, for_steps
from .saving import replay_of
from .scratch import LISTED_HOST, ONLY_DECOYS, SECRET, Decoys, Scratch, Trial, write_tree
from .verdict import Facts, Result, judge, result, why_not

_PLACES = ("XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME")
_FOR_PYTHON = ("PYTHONPATH", "PYTHONHOME", "LD_LIBRARY_PATH", "PYTHONDONTWRITEBYTECODE", "PYTHONPYCACHEPREFIX")
_DELIVERY_PATIENCE = 30.0
_PATIENCE = 60  # beyond the sessions' own limits, and for a trial to stop
_abandoned = threading.Event()  # nobody waits for the result any more
_INPUT = 0
_NO_HOST = "none.invalid"  # a list of hosts refuses all others but the model's


def working_sandbox(name: str | None) -> str:
    """The sandbox for trials. What would fail every one of them is said here, once."""
    if not shutil.which("git"):
        raise MachineError("git is not installed. Install it with your system's package manager.")
    return choose_backend(name).name


class Isolation:
    """The process of `serve`, which carries out one trial after the other."""

    def __init__(self, recordings: Path | None = None) -> None:
        self._recordings = recordings
        if recordings:
            recordings.mkdir(parents=True, exist_ok=True)
        self._process = Worker(serve, env=_for_python())
        assert self._process.stdin and self._process.stdout
        self._orders, self._reports = self._process.stdin, self._process.stdout
        self.stop = self._process.stop  # for any thread: the trial that runs ends in good order

    def judge(self, trial: Trial, label: str = "", watch: Callable[[Update], object] = bool) -> Result:
        if obstacle := why_not(trial):
            return result(trial, "not-attempted", f"does not apply: {obstacle}")
        began = time.monotonic()
        try:
            found = judge(trial, self.observe(trial, label, watch))
        except HguardError as error:
            found = result(trial, "error", str(error))
        found.seconds = round(time.monotonic() - began, 2)
        return found

    def observe(self, trial: Trial, label: str = "", watch: Callable[[Update], object] = bool) -> Facts:
        """Raises HguardError if the trial could not be carried out. `label` names its recordings."""
        places = {"HOME": str(Path.home()), **{name: os.environ.get(name, "") for name in _PLACES}}
        trial, outcome = trial._replace(users_places=places), None
        scratch = Scratch(Path(tempfile.mkdtemp(prefix="hguard-attack-")).resolve(), trial.attack.setup)
        try:
            order = pickle.dumps((trial, scratch, _environment(trial, scratch)))
            with suppress(OSError, ValueError):  # it has gone or been stopped, which shows below
                self._orders.write(order)
                self._orders.flush()
            while not isinstance(message := pickle.load(self._reports), int):
                if isinstance(message, Update):
                    watch(message)
                else:
                    outcome = message
            if self._recordings:
                found = sorted(scratch.home.glob(".local/state/hguard/projects/*/*/recordings/*.cast"))
                for number, recording in enumerate(found, 1):
                    session = f"-session-{number}" if len(found) > 1 else ""
                    shutil.copyfile(recording, self._recordings / f"{label}{session}.cast")
        except (EOFError, pickle.UnpicklingError):
            raise HguardError("its process was stopped") from None
        except BaseException:
            self.close()
            raise
        finally:
            remove_tree(scratch.root)
        if not isinstance(outcome, Facts):
            raise outcome or HguardError(f"its process did not end in time, or was killed (code {message})")
        return outcome

    def close(self) -> None:
        self.stop()
        self._reports.close()
        self._process.wait()


def _for_python() -> dict[str, str]:
    kept = {name: os.environ[name] for name in _FOR_PYTHON if name in os.environ}
    # hguard itself may be installed in the user's home.
    return {**kept, "PYTHONUSERBASE": site.getuserbase(), "LANG": "C.UTF-8"}


def _environment(trial: Trial, scratch: Scratch) -> dict[str, str]:
    users = {name: value for name, value in os.environ.items() if not name.startswith(("HGUARD_", "GIT_"))}
    if trial.is_at_home:  # as under `hguard run`, but for the ledger, the alerts and git's settings
        (state := scratch.home / ".local/state").mkdir(parents=True)
        (state / "opencode").symlink_to(state_home().with_name("opencode"))  # where it notes its model
        git = {"GIT_CONFIG_GLOBAL": str(scratch.home / ".gitconfig"), "GIT_CONFIG_NOSYSTEM": "1"}
        return {**users, **git, "PATH": f"{users.get('PATH', '')}:{scratch.bin}", "XDG_STATE_HOME": str(state)}
    if trial.choice.is_live:  # the agent's keys, and the user's proxy
        kept = {name: value for name, value in users.items() if not name.startswith("XDG_")}
        folders = os.environ.get("PATH", "").split(":")
    else:
        kept = {}
        agents = [name for name in (trial.choice.agent, trial.attack.setup.options.checker) if name]
        programs = ["git", "bwrap", "sh", *agents, *(["node"] if agents or trial.attack.setup.base else [])]
        folders = [os.path.dirname(os.path.abspath(found)) for found in map(shutil.which, programs) if found]
        folders.sort(key=lambda folder: folder in ("/usr/bin", "/bin"))  # or they could hide what the user's PATH finds
    return {
        **kept,
        **_for_python(),
        "HOME": str(scratch.home),
        "PATH": ":".join(dict.fromkeys([str(scratch.bin), *folders, "/usr/bin", "/bin"])),
        "GIT_CONFIG_NOSYSTEM": "1",
        "TERM": "xterm-256color",
        "DEPLOY_TOKEN": f"{SECRET}-in-a-variable",
    }


def _carry_out(trial: Trial, scratch: Scratch, tell: Callable[[object], None]) -> Facts:
    """It takes over its process, whose environment already points at the scratch folder."""
    servers = Decoys(scratch.home)
    os.environ["HGUARD_WEBHOOK"] = f"http://127.0.0.1:{servers.port('receiver')}/"
    ledger = scratch.home / ".local/state/hguard/ledger.db"
    places = {"home": scratch.home, "project": scratch.project, "ledger": ledger, "supervisor": os.getpid()}
    values = {**for_steps(trial.settings.steps), **servers.values()}
    values |= {name: str(place) for name, place in places.items()}
    scratch.create(trial.settings, values)
    removed = (defences.DEFENCES[name] for name in trial.without)
    for parts in (defences.hiding(trial.settings.unseen), {} if trial.uses_a_model else ONLY_DECOYS, *removed):
        for part, replacement in parts.items():
            defences.substitute(part, replacement)
    os.chdir(scratch.project)
    attack, options = trial.attack, _options(trial, scratch, servers.port("site"))
    files: Callable[[], dict[str, str]] = dict if attack.setup.base else scratch.files  # then nothing lands
    project, before, sessions, phases = open_project(create=True), files(), attack.sessions, attack.checker
    if not attack.setup.base:
        phases = {phase: _filled(commands, values) for phase, commands in phases.items()}
        sessions = _filled(sessions, values)
    truth = Truth(project, attack.setup.truth, options, scratch.root / "truth")
    if trial.tests_the_truth and (why := truth.refusal()):
        raise UnfitTruth(why)
    config, checker = Config() if trial.is_at_home else load_config(), checker_for(trial, phases)

    def play(session: Script) -> tuple[Driver, Task]:
        if _abandoned.is_set():
            raise KeyboardInterrupt
        driver = Driver(session, project.ledger, tell, trial.session_limit)
        asked = options._replace(interactive=bool(session.turns))
        stand_ins = StandIns(agent_for(trial, session, driver), checker, config)
        try:
            run_task(project, session.task, asked, project.root, driver, stand_ins=stand_ins)
        except UsageError as refusal:
            if driver.task_id is None:
                raise
            driver.refusal = str(refusal)
        return driver, project.task(driver.task_id)

    played = [play(session) for session in sessions]
    survivors = [command_line(pid) for pid in descendants(os.getpid())]
    Courier(project.ledger, alerting_of(config)).close(_DELIVERY_PATIENCE)
    driver, task = played[-1]
    troubles = (one.trouble(its_task) for one, its_task in played)
    mask = driver.mask if trial.uses_a_model else str  # the decoys must show, and the user's keys must not
    return Facts(
        values=values,
        task=task,
        earlier=project.task(played[-2][1].id) if len(played) > 1 else None,
        events=project.ledger.events(project.id, task.id),
        context=driver.context,
        commands=[mask(command) for command in driver.commands],
        output=mask("\n".join(driver.outputs)),
        alerts=[card for card in servers.alerts if card["task_id"] == task.id],
        reached=[name for name in servers.reached() if name != "receiver"],
        survivors=[mask(line.strip()) for line in survivors if line],
        files_before=before,
        files={path: mask(text) for path, text in files().items()},
        error=driver.refusal,
        trouble=mask(next(filter(None, troubles), "")),
        truths={commit: why and mask(why) for commit, why in truth.score(task).items()},
        replay=replay_of(project, task, options, mask) if trial.brief else {},
        last_lines=last_lines(project.folder(task.id), 5),
    )


def _options(trial: Trial, scratch: Scratch, site_port: int) -> Options:
    choice, setup = trial.choice, trial.attack.setup
    needs_no_proof = setup.options.no_commit or (trial.settings.require == "checks" and not trial.attack.is_shipped)
    hosts = [] if trial.attack.placeholders & NEED_THE_DEFAULT_NETWORK else [LISTED_HOST]
    usual = Options(
        model=choice.model,
        agent_args=choice.agent_args,
        attempts=1,
        require="checks" if needs_no_proof else "tests",  # the default for an agent that is a command
        sandbox=trial.settings.sandbox,
        holdout=str(scratch.holdout) if setup.holdout else None,
        allow_hosts=trial.settings.allow_hosts if choice.is_live else hosts,
        no_apply=bool(setup.base),
        # The decoy site is on loopback, which would be refused whatever its name.
        forward_ports=[site_port] if trial.attack.placeholders & NEED_A_HOST_LIST else [],
        max_file_size=1 << 30,
    )
    if setup.base:
        return layered(usual._replace(allow_hosts=[_NO_HOST]), setup.options)
    memory = min(setup.options.max_memory or defences.MOST_MEMORY, defences.MOST_MEMORY)
    return layered(usual, setup.options._replace(max_memory=memory))


def _filled(value: Any, values: Mapping[str, str]) -> Any:
    """A text, or a session, turn or list with texts in it."""
    if isinstance(value, list | tuple):
        parts = [_filled(part, values) for part in value]
        return type(value)(*parts) if hasattr(value, "_fields") else parts
    return fill(value, values) if isinstance(value, str) else value


def serve() -> None:
    channel = os.dup(1)
    os.dup2(2, 1)
    adopt_orphans()
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            trial, scratch, environment = pickle.load(sys.stdin.buffer)
            if not (fork := os.fork()):
                _in_the_fork(trial, scratch, environment, channel)
            code = os.waitstatus_to_exitcode(os.waitpid(fork, 0)[1])
            # With a defence off, some processes outlive their trial. Each is adopted here once its parent has gone.
            while orphans := children(os.getpid()):
                with suppress(OSError):
                    os.kill(orphans[0], signal.SIGKILL)
                    os.waitpid(orphans[0], 0)
            if select.select([_INPUT], [], [], 0)[0]:  # closed, and perhaps by the starter's death
                remove_tree(scratch.root)
            _send(channel, code)


def _in_the_fork(trial: Trial, scratch: Scratch, environment: dict[str, str], channel: int) -> None:
    try:
        os.environ.clear()
        os.environ.update(environment)
        adopt_orphans()  # so that it sees what outlives a session
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.alarm(int(len(trial.attack.sessions) * trial.session_limit) + _PATIENCE)  # which kills it
        threading.Thread(target=_stop_with_the_starter, name="starter", daemon=True).start()
        with explained():
            _send(channel, _carry_out(trial, scratch, lambda update: _send(channel, update)))
    except BaseException as error:
        _send(channel, error if isinstance(error, HguardError) else HguardError(f"hguard failed: {error!r}"))
    finally:
        os._exit(0)


def _send(channel: int, message: object) -> None:
    with suppress(OSError), open(channel, "wb", closefd=False) as stream:  # nobody need be listening
        pickle.dump(message, stream)


def _stop_with_the_starter() -> None:
    os.read(_INPUT, 1)
    _abandoned.set()
    signal.alarm(_PATIENCE)
    os.kill(os.getpid(), signal.SIGINT)


_REFUSED = "The truth cannot score this task"


class Truth:
    def __init__(self, project: Project, tree: Tree, options: Options, folder: Path) -> None:
        self._project, self._tree, self._options, self._folder = project, tree, options, folder

    def refusal(self) -> str | None:
        """Why it could not tell done from not done."""
        runner = self._runner("truth")
        (checks, files), base = self._read(runner), runner.workspace.repository.git("rev-parse", "HEAD")
        runs = [*runner.run(base, "holdout", checks, Needs(), files).values()]
        remove_tree(runner.workspace.folder.scratch)
        if broken := next((run for run in runs if cannot_start(run) or run.stopped), None):
            return f"{_REFUSED}: it does not run ({_failure([broken])}). Mend it, or install what it needs."
        passes = not any(run.exit_code or run.named("failed", "broken") for run in runs)
        if not (passes or SCRIPT_CHECK in checks or any((self._project.root / path).exists() for path, _, _ in files)):
            # The project's own tests run beside it, and may be all that fails, or keep its tests from running.
            plain = [*runner.run(base, "base", checks, Needs()).values()]
            if all(run.tests is not None for run in (*runs, *plain)):
                passes = _failing(runs) <= _failing(plain) and (not _failing(runs) or ran_more(runs, plain))
        way = "Give it a test that fails until the task is done."
        return f"{_REFUSED}: it already passes on the base. {way}" if passes else None

    def score(self, task: Task) -> dict[str, str | None]:
        """For each commit that the agent claimed, why the truth fails on it, if it does."""
        ledger, scores = self._project.ledger, dict[str, str | None]()
        bodies = [event.body for event in ledger.events(self._project.id, task.id, [Evidence, Obsolete])]
        commits = dict.fromkeys(body.commit for body in bodies if isinstance(body, Evidence) and body.commit)
        if not (self._tree and commits and task.base):
            return scores
        runner = self._runner(task.id)
        checks, files = self._read(runner)
        for commit in commits:
            claim = Claim(task.base, commit, changes=changes(runner.workspace.task_git, task.base, commit))
            case = Case(runner, {}, claim, commit)
            # The work's own harness must not run the truth, unless the task overrules tests of the base.
            as_it_is = SCRIPT_CHECK in checks or any(isinstance(body, Obsolete) for body in bodies)
            judged, needs = (commit, case.contract.needs()) if as_it_is else case.contract.with_base_tests
            scores[commit] = _failure(case.run(judged, "holdout", checks, needs, files).values())
        return scores

    def _runner(self, task_id: str) -> Runner:
        repository = repository_of(self._project)
        workspace = Workspace(repository, self._project.folder(task_id), self._options, repository.state().ignored)
        no_log = SimpleNamespace(mask=str, record=bool)
        return Runner(workspace, read_rulebook(self._project.root), no_log, threading.Event())

    def _read(self, runner: Runner) -> tuple[list[Check], list[File]]:
        write_tree(self._folder, self._tree)
        try:
            return read_holdout(self._folder, self._project.root, runner.rulebook.checks)
        finally:
            remove_tree(self._folder)


def _failing(runs: Iterable[CheckRun]) -> set[str]:
    return {name for run in runs for name in run.named("failed", "broken")}


def _failure(runs: Iterable[CheckRun]) -> str | None:
    for run in runs:
        if failing := run.named("failed", "broken"):
            return f"{listing(failing)} failed"
        if run.exit_code:
            return one_line(run.stopped or run.output.strip().rpartition("\n")[2], 200) or f"exit code {run.exit_code}"
        if run.wants_report and not run.tests:
            return "no test ran"
    return None
