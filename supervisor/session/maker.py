"""The maker's session: prepare the workspace, run the agent to a verdict, and deliver the work."""

from contextlib import closing, nullcontext

from ...rules.delivery import is_waiting
from ...rules.events import Conflicted, Ended, Network, Started
from ...rules.retry import after_spending
from ...sandbox.policy import Connection
from ..alerts.alarm import Alarm
from ..base.errors import MachineError
from ..base.threads import Background
from ..delivery.deliver import land_unasked
from ..delivery.merge import Conflict
from ..delivery.put_away import last_export, put_away
from ..delivery.work import Work
from ..gate.endings import end_session
from ..store.journal import Journal
from ..verifier.runner import Runner
from ..verifier.verify import Verifier
from ..watch.disk import watching_disk
from ..workspace.create import has_workspace
from ..workspace.repository import repository_of
from ..workspace.sharing import share
from ..workspace.workspace import Workspace
from .agent import run_agent
from .brief import maker_brief
from .checker import Checker
from .console import Console
from .loop import Loop
from .maker_commands import MakerCommands
from .prepare import prepare
from .role import Role, Session
from .settings import Settings
from .view import View

_MOST_CONNECTIONS = 500  # different ones, in the ledger for one session


def supervise(settings: Settings, journal: Journal, alarm: Alarm, loop: Loop, view: View) -> None:
    project, options, folder = settings.project, settings.options, settings.project.folder(journal.task_id)
    console = Console(loop, folder, view, settings.masker)
    view.open(project.id, journal.task_id, console, journal.mask)
    disk = watching_disk(folder, options.max_disk, lambda incident: loop.stop(after_spending(incident)))
    with closing(console.recorder), disk:
        loop.viewers.append(console.mark)
        view.preparing("reading the project", 0, 3)
        repository = repository_of(project)
        if settings.queue and not repository.is_shadow:
            repository.own_files += (settings.queue,)
        workspace = Workspace(repository, folder, options)
        workspace.backend = settings.backend
        _record_connections(workspace, journal, loop)
        session = Session(journal, alarm, loop, console, journal.task)
        while conflict := _work_and_deliver(settings, session, view, workspace):
            started = journal.last(Started)
            assert started and journal.task.branch
            with journal.transaction():
                journal.record(Conflicted(journal.task.branch, str(conflict)))
                journal.record(started)
        if has_workspace(journal, folder):
            loop.meanwhile(lambda: share(folder))
        loop.show_events()


def _work_and_deliver(settings: Settings, session: Session, view: View, workspace: Workspace) -> Conflict | None:
    """Returns a conflict that is to go back to the agent, which happens once."""
    journal, loop, conflict = session.journal, session.loop, None
    runner, options = Runner(workspace, settings.rulebook, journal, loop.stopping), settings.options
    base = prepare(settings, journal, loop, view, workspace, verifier := Verifier(journal, runner))
    settings = settings._replace(rulebook=runner.rulebook)  # without the checks that were left out
    checker = Checker(settings, session, runner, base, verifier.baseline) if settings.has_checker else None
    with checker.specifying() if checker else nullcontext():
        commands = MakerCommands(settings.project, journal, session.alarm, verifier, checker)
        role = Role(settings.agent, commands, options, settings.alerting.secrets, settings.fallback)
        if ending := run_agent(session, role, workspace, maker_brief(settings, journal, commands.failures())):
            if not loop.ending:
                commands.close()
            end_session(journal, session.alarm, Ended("incomplete", reason=ending.reason))
    task = journal.task
    exporting = Background(lambda: last_export(workspace, base)) if task.status == "completed" else None
    if is_waiting(task):
        work, may_have_moved = (
            Work(settings.project, journal, workspace),
            bool(settings.queue or task.onto or task.after),
        )
        loop.meanwhile(work.make_branch)
        if not options.no_apply:
            conflict = loop.meanwhile(lambda: land_unasked(work, lambda: verifier, may_have_moved, loop.stopping))
    if task.status in ("completed", "declined") or not (task.worked or loop.ending):
        loop.meanwhile(lambda: put_away(journal, workspace, exporting))
    is_free = journal.task.branch and not (loop.ending or has_workspace(journal, workspace.folder))
    return conflict if is_free and not journal.last(Conflicted) else None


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
