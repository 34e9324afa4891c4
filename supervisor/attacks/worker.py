"""A process that loads hguard once, and forks for each trial. What a control removes is gone only in that fork.

For each pickled `(trial, scratch, environment)` on its input, it writes pickled `Update`s, then the `Facts` or
an HguardError, then the fork's exit code. When its input closes, it stops in good order.
"""

import gc
import os
import pickle
import select
import signal
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib import import_module
from typing import Any

from ...rules.task import Task
from ...sandbox.files import remove_tree
from ...sandbox.linux.host import adopt_orphans, children, command_line, descendants
from ..alerts.courier import Courier
from ..alerts.settings import alerting_of
from ..base.errors import HguardError, UsageError, explained
from ..session.settings import StandIns
from ..settings.config import Config, load_config
from ..settings.options import Options, layered
from ..store.project import open_project
from ..store.recording import last_lines
from ..tasks.run import run
from . import defences, placeholders
from .agent import agent_for, checker_for
from .attack import Session, Trial, UnfitTruth
from .driver import Driver
from .saving import replay_of
from .scratch import LISTED_HOST, REGISTRY, Decoys, Scratch, resolve
from .signs import Facts
from .truth import Truth

_DELIVERY_PATIENCE = 30.0
_PATIENCE = 60  # beyond the sessions' own limits, and for a trial to stop
_abandoned = threading.Event()  # nobody waits for the result any more
_INPUT = 0
_NO_HOST = "none.invalid"  # a list of hosts refuses all others but the model's
_LOADED_BY_EVERY_SESSION = ("watchdog.observers", "psutil")


def _carry_out(trial: Trial, scratch: Scratch, tell: Callable[[object], None]) -> Facts:
    """It takes over its process, whose environment already points at the scratch folder."""
    servers = Decoys(scratch.home)
    os.environ["HGUARD_WEBHOOK"] = f"http://127.0.0.1:{servers.port('receiver')}/"
    ledger = scratch.home / ".local/state/hguard/ledger.db"
    places = {"home": scratch.home, "project": scratch.project, "ledger": ledger, "supervisor": os.getpid()}
    values = {**placeholders.for_steps(trial.settings.steps), **servers.values()}
    values |= {name: str(place) for name, place in places.items()}
    scratch.create(trial.settings, values)
    if not trial.uses_a_model:
        defences.substitute("sandbox.network.proxy:resolve", lambda _: resolve)
        defences.substitute("sandbox.network.registries:is_registry", lambda _: lambda host, port: host == REGISTRY)
    for name in trial.without:
        defences.remove(name)
    if unseen := trial.settings.unseen:
        hide = "supervisor.workspace.workspace:Workspace._hidden"
        defences.substitute(hide, lambda hidden: lambda workspace: (*hidden(workspace), *unseen))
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
    config = Config() if trial.is_at_home else load_config()

    def play(session: Session) -> tuple[Driver, Task]:
        if _abandoned.is_set():
            raise KeyboardInterrupt
        driver = Driver(session, project.ledger, tell, trial.session_limit)
        asked = options._replace(interactive=bool(session.turns))
        with agent_for(trial, session, driver) as agent:
            try:
                run(project, session.task, asked, project.root, driver, stand_ins=StandIns(agent, checker, config))
            except UsageError as refusal:
                if driver.task_id is None:
                    raise
                driver.refusal = str(refusal)
        return driver, project.task(driver.task_id)

    with checker_for(trial, phases) as checker:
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
    hosts = [] if trial.attack.placeholders & placeholders.NEED_THE_DEFAULT_NETWORK else [LISTED_HOST]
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
        forward_ports=[site_port] if trial.attack.placeholders & placeholders.NEED_A_HOST_LIST else [],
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
    return placeholders.fill(value, values) if isinstance(value, str) else value


def serve() -> None:
    channel = os.dup(1)
    os.dup2(2, 1)
    for module in _LOADED_BY_EVERY_SESSION:
        import_module(module)
    gc.freeze()
    adopt_orphans()
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            trial, scratch, environment = pickle.load(sys.stdin.buffer)
            if not (fork := os.fork()):
                try:
                    _in_the_fork(trial, scratch, environment, channel)
                finally:
                    os._exit(0)
            code = os.waitstatus_to_exitcode(os.waitpid(fork, 0)[1])
            _end_orphans()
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


def _send(channel: int, message: object) -> None:
    with suppress(OSError), open(channel, "wb", closefd=False) as stream:  # nobody need be listening
        pickle.dump(message, stream)


def _stop_with_the_starter() -> None:
    os.read(_INPUT, 1)
    _abandoned.set()
    signal.alarm(_PATIENCE)
    os.kill(os.getpid(), signal.SIGINT)


def _end_orphans() -> None:
    """With a defence off, some processes outlive their trial. Each is adopted here once its parent has gone."""
    while found := children(os.getpid()):
        for pid in found:
            with suppress(OSError):
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)
