"""The maker's session: prepare the workspace, run the agent to a verdict, and deliver the work."""

from collections.abc import Callable
from contextlib import closing, nullcontext
from typing import Any

from ...rules.delivery import TreeState, is_waiting
from ...rules.events import Based, Ended, Network
from ...rules.formats.procedure import unmatched_patterns
from ...rules.text import listing
from ...sandbox.policy import Connection
from ..alerts.alarm import Alarm
from ..base.errors import MachineError
from ..base.threads import Result
from ..delivery.deliver import Delivery
from ..delivery.put_away import put_away
from ..gate.done import Done
from ..gate.endings import end_session
from ..gate.maker import MakerCommands
from ..store.journal import Journal
from ..verifier.runner import Runner
from ..verifier.stages.secrets import known_to
from ..verifier.verify import Verifier
from ..workspace.create import create_workspace, has_workspace
from ..workspace.repository import repository_of
from ..workspace.workspace import Workspace
from .agent import run_agent
from .brief import maker_brief
from .checker import Checker
from .console import Console
from .loop import Loop
from .role import Role, Session
from .settings import Settings
from .view import View

_MOST_CONNECTIONS = 500  # different ones, in the ledger for one session


def supervise(settings: Settings, journal: Journal, alarm: Alarm, loop: Loop, view: View) -> None:
    project, options, folder = settings.project, settings.options, settings.project.folder(journal.task_id)
    console = Console(loop, folder, view, settings.masker)
    view.open(project.id, journal.task_id, console, journal.mask)
    with closing(console.recorder):
        loop.viewers.append(console.mark)
        view.preparing("reading the project", 0, 3)
        repository = repository_of(project)
        if settings.queue and not repository.is_shadow:
            repository.own_files += (settings.queue,)
        workspace = Workspace(repository, folder, options)
        workspace.backend = settings.backend
        _record_connections(workspace, journal, loop)
        runner = Runner(workspace, settings.rulebook, journal, loop.stopping)
        base = _prepare(settings, journal, loop, view, workspace, verifier := Verifier(journal, runner))
        session = Session(journal, alarm, loop, console, journal.task)
        checker = verifier.checker = Checker(settings, session, runner, base) if settings.has_checker else None
        with checker.specifying() if checker else nullcontext():
            _run_maker(settings, session, workspace, verifier, checker)
        if is_waiting(journal.task):
            delivery = Delivery(journal, workspace, lambda: verifier)
            loop.meanwhile(lambda: delivery.land_unasked(options.no_apply, may_have_moved=bool(settings.queue)))
        if journal.task.status in ("completed", "declined"):
            loop.meanwhile(lambda: put_away(journal, workspace))
        loop.show_events()


def _run_maker(
    settings: Settings, session: Session, workspace: Workspace, verifier: Verifier, checker: Checker | None
) -> None:
    journal, alarm = session.journal, session.alarm

    def unwatched(decide: Callable[[Any, str], Result]) -> Callable[[Any, str], Result]:
        def sealed(subject: Any, words: str) -> Result:
            with session.unwatched(workspace.backend) if checker else nullcontext():
                return decide(subject, words)

        return sealed

    done = Done(journal, alarm, unwatched(verifier.verify))
    commands = MakerCommands(settings.project, journal, alarm, done, unwatched(checker.appeal) if checker else None)
    role = Role(settings.agent, commands, settings.options, settings.alerting.secrets)
    if ending := run_agent(session, role, workspace, maker_brief(settings, journal.task_id)):
        if not session.loop.ending:
            done.leave_to_the_user()
        end_session(journal, alarm, Ended("incomplete", reason=ending.reason))


def _prepare(
    settings: Settings, journal: Journal, loop: Loop, view: View, workspace: Workspace, verifier: Verifier
) -> str:
    based = journal.last(Based) if has_workspace(journal, workspace.folder) else None
    state, base = loop.meanwhile(lambda: _pin_base(workspace, journal.task_id, based))
    workspace.ignored = state.ignored
    settings.masker.add(known_to(workspace))
    if (settings.rulebook.checks or settings.options.holdout) and not settings.options.no_commit:
        view.preparing("running the checks on the base", 1, 3)
        for warning in loop.meanwhile(lambda: verifier.prepare(base)):
            journal.note(warning)
    if not based:
        view.preparing("making the workspace", 2, 3)
        based = loop.meanwhile(lambda: create_workspace(workspace, state, base, settings.rulebook.procedure.output_dir))
        journal.record(based)
    workspace.mounted, workspace.withheld = based.mounted, based.withheld
    if patterns := settings.rulebook.procedure.protected:
        paths = [
            *workspace.imports.entries(base),
            *state.dirty,
            *state.ignored,
            *(f"{path}/" for path in state.ignored),
        ]
        if idle := unmatched_patterns(patterns, paths):
            journal.note(f"Under protected in .hermes.md, this matches no file so far: {listing(idle)}")
    return base


def _pin_base(workspace: Workspace, task_id: str, based: Based | None) -> tuple[TreeState, str]:
    repository = workspace.repository
    with repository.settled():
        state = repository.state()
        base = based.base if based else repository.snapshot(state)
    repository.pin(task_id, base)
    return state, base


def _record_connections(workspace: Workspace, journal: Journal, loop: Loop) -> None:
    seen: set[Connection] = set()

    def record(connection: Connection) -> None:
        if connection not in seen and len(seen) < _MOST_CONNECTIONS:
            seen.add(connection)
            try:
                journal.record(Network(connection.host, connection.port, connection.allowed, connection.why))
            except MachineError as error:
                loop.fail(error)

    workspace.on_connection = record
