"""The maker's session: prepare the workspace, run the agent to a verdict, and deliver the work."""

from contextlib import closing, nullcontext
from functools import partial

from msgspec.structs import replace

from ...rules.delivery import TreeState, is_waiting
from ...rules.events import Based, Conflicted, Conversation, Ended, Network, Started
from ...rules.formats.procedure import unmatched_patterns
from ...rules.incidents import after_spending
from ...rules.text import listing
from ...sandbox.policy import Connection
from ..alerts.courier import Alarm
from ..base.errors import MachineError
from ..delivery.land import land_unasked
from ..delivery.landed import ask_what_has_landed
from ..delivery.work import Conflict, Work, put_away, waiting_results, with_parents
from ..gate.endings import end_session
from ..store.project import Journal, running_plan
from ..verifier.known_secrets import known_to
from ..verifier.runner import Runner
from ..verifier.verify import Verifier
from ..watch.watcher import watching_disk
from ..workspace import carry, sharing
from ..workspace.checkout import create_workspace, has_workspace
from ..workspace.repository import Repository, repository_of, state_of
from ..workspace.workspace import Workspace
from .agent import run_agent
from .brief import maker_brief
from .checker import Checker
from .console import Console, View
from .loop import Loop
from .maker_commands import MakerCommands
from .role import Role, Session
from .settings import Settings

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
        record, logins = partial(_record_once, journal, loop, set()), set[str]()
        session = Session(journal, alarm, loop, console, journal.task)
        while True:
            state, base = loop.meanwhile(lambda: _pin_base(settings, journal, repository))
            workspace = Workspace(
                repository, folder, options, state.ignored, settings.backend, record, not state.is_elsewhere, logins
            )
            if not (conflict := _work_and_deliver(settings, session, view, workspace, state, base)):
                break
            started = journal.last(Started)
            assert started and journal.task.branch
            with journal.transaction():
                journal.record(Conflicted(journal.task.branch, str(conflict)))
                journal.record(started)
        if has_workspace(journal, folder):
            loop.meanwhile(lambda: sharing.share(folder))
        loop.show_events()


def _work_and_deliver(
    settings: Settings, session: Session, view: View, workspace: Workspace, state: TreeState, base: str
) -> Conflict | None:
    """Returns a conflict that is to go back to the agent, which happens once."""
    journal, loop, conflict = session.journal, session.loop, None
    runner, options = Runner(workspace, settings.rulebook, journal, loop.stopping), settings.options
    based = _prepare(settings, session, view, verifier := Verifier(journal, runner), state, base)
    settings = settings._replace(rulebook=runner.rulebook)  # without the checks that were left out
    checker = Checker(settings, session, runner, base, verifier.baseline) if settings.has_checker else None
    with checker.specifying() if checker else nullcontext():
        commands = MakerCommands(settings.project, journal, session.alarm, verifier, checker)
        services, secrets = settings.rulebook.procedure.services, settings.alerting.secrets
        role = Role(settings.agent, commands, options, secrets, settings.fallback, services, based.mounted)
        if ending := run_agent(session, role, workspace, maker_brief(settings, journal, commands.failures())):
            if not loop.ending:
                commands.close()
            end_session(journal, session.alarm, Ended("incomplete", reason=ending.reason))
    task = journal.task
    if is_waiting(task):
        work = Work(settings.project, journal, workspace)
        may_have_moved = bool(settings.queue or task.onto or task.after)
        loop.meanwhile(work.make_branch)
        if not options.no_apply:
            conflict = loop.meanwhile(lambda: land_unasked(work, may_have_moved, verifier, loop.stopping))
    if task.status in ("completed", "declined") or not (task.worked or loop.ending):
        loop.meanwhile(lambda: put_away(journal, workspace))
    is_free = journal.task.branch and not (loop.ending or has_workspace(journal, workspace.folder))
    return conflict if is_free and not journal.last(Conflicted) else None


def _record_once(journal: Journal, loop: Loop, seen: set[Connection], connection: Connection) -> None:
    if connection not in seen and len(seen) < _MOST_CONNECTIONS:
        seen.add(connection)
        try:
            journal.record(Network(connection.host, connection.port, connection.allowed, connection.why))
        except MachineError as error:
            loop.fail(error)


def _prepare(
    settings: Settings, session: Session, view: View, verifier: Verifier, state: TreeState, base: str
) -> Based:
    """Before the agent starts: the baseline and the workspace."""
    journal, loop, workspace = session.journal, session.loop, verifier.runner.workspace
    based = journal.last(Based) if has_workspace(journal, workspace.folder) else None
    settings.masker.add(known_to(workspace))
    has_baseline = settings.rulebook.checks or settings.options.holdout or settings.rulebook.procedure.app
    if has_baseline and not settings.options.no_commit:
        view.preparing("running the checks on the base", 1, 3)
        for warning in loop.meanwhile(lambda: verifier.prepare(base)):
            journal.note(warning)
    if not based:
        view.preparing("making the workspace", 2, 3)
        output_dir = settings.rulebook.procedure.output_dir
        install = partial(verifier.runner.installer.install_into, base)
        waiting = waiting_results(settings.project, journal.task)
        based = loop.meanwhile(lambda: create_workspace(workspace, state, base, output_dir, install, waiting))
        # The conversation of the task which this one follows up goes on; or its own, if its work has come back.
        earlier = Journal(settings.project, settings.follows_up or journal.task_id)
        kept = settings.project.folder(earlier.task_id).conversation
        if (conversation := earlier.last(Conversation)) and kept.is_dir():
            carry.copy(kept, [workspace.folder.home.name], workspace.folder.root)
            journal.record(conversation)
        journal.record(replace(based, start_branch=_branch_of(settings, state)))
    elif workspace.folder.sharing.exists():
        loop.meanwhile(lambda: sharing.make_private(workspace.folder))
    workspace.withheld = based.withheld
    if set(based.withheld) - set(state.ignored):  # those that were found inside an ignored folder
        settings.masker.add(known_to(workspace))
    if patterns := settings.rulebook.procedure.protected:
        ignored = [form for path in state.ignored for form in (path, f"{path}/")]
        if idle := unmatched_patterns(patterns, [*workspace.task_git.entries(base), *state.dirty, *ignored]):
            journal.note(f"Under protected in .hermes.md, this matches no file so far: {listing(idle)}")
    return based


def _pin_base(settings: Settings, journal: Journal, repository: Repository) -> tuple[TreeState, str]:
    task = journal.task
    based = journal.last(Based) if has_workspace(journal, settings.project.folder(task.id)) else None
    if (task.after or task.onto) and not based:
        ask_what_has_landed(settings.project)
    with repository.settled():
        state = state_of(repository, task.onto or _branch_of(settings, None), may_make=bool(task.onto))
        base = based.base if based else repository.snapshot(state)
    base = base if based else with_parents(settings.project, task, base)
    repository.pin(task.id, base)
    return state, base


def _branch_of(settings: Settings, state: TreeState | None) -> str | None:
    """A queue's is fixed when it starts, whatever the user checks out later."""
    if not settings.options.onto and (plan := running_plan(settings.project.id, settings.queue)):
        return plan.branch
    return state and state.branch
