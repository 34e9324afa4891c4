"""Opening a task for a session, and leaving it in order however the session ends."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from ...rules import events
from ...rules.delivery import QUEUE_BRANCHES
from ...rules.incidents import EXITED, Incident
from ...rules.task import UNFINISHED, Task
from ...rules.text import one_line
from ...sandbox.files import remove_tree
from ...sandbox.owner import become_owner
from ..agents.alone import version_notice
from ..alerts.courier import Alarm, Courier
from ..base.errors import Cancelled, UsageError, explained
from ..base.files import Busy, locked
from ..base.worker import Background
from ..delivery.intent import recover
from ..delivery.state_file import import_kept_state, write_state
from ..gate.endings import end_session
from ..session.console import Console, View
from ..session.loop import INTERRUPTED, STOPPED, Loop
from ..session.maker import supervise
from ..session.settings import Settings, StandIns, checked_text, is_id, read_settings, task_with_text
from ..settings.options import Options, remember
from ..store.project import Journal, Project, find_root, open_project
from ..workspace.repository import check_branch, repository_of
from .steer import companion, mark_lost, mark_orphans

_PATIENCE = 4.0  # for alerts that are still on their way at the end


class RunResult(NamedTuple):
    task: Task
    interrupted: bool

    @property
    def exit_code(self) -> int:
        return {"completed": 0, "needs-review": 4}.get(self.task.status, 130 if self.interrupted else 1)


class Job(Struct, frozen=True):
    """A session for a `Worker`. All that it does shows in the ledger, where its `started` has the worker's pid."""

    folder: Path
    text: str
    options: Options
    queue: str | None = None
    after: Sequence[str] = ()
    detached: bool = False  # it outlives its starter. Otherwise it stops in good order when the starter has gone

    def __call__(self) -> int:
        os.chdir(self.folder)
        become_owner(find_root(self.folder))
        project, view = open_project(create=True), View() if self.detached else _Attached()
        return run(project, self.text, self.options, self.folder, view, self.queue, self.after).exit_code


class _Attached(View):
    def open(self, project_id: str, task_id: str, controls: Console, mask: Callable[[str], str]) -> None:
        Background(lambda: os.read(0, 1), then=lambda: controls.stop(interrupted=True))


def run(
    project: Project,
    text: str,
    options: Options,
    folder: Path,
    view: View,
    queue: str | None = None,
    after: Sequence[str] = (),
    stand_ins: StandIns = StandIns(),  # noqa: B008 (a tuple)
) -> RunResult:
    """Call it in the main thread. `folder` is where the user stands, and `after` are the tasks that it builds on."""
    with ExitStack() as stack:
        stack.callback(view.close)
        stack.enter_context(explained())
        recovered, imported = recover(project), import_kept_state(project)
        settings = read_settings(project, text, options, folder, queue, stand_ins)
        settings = settings._replace(after=[*settings.after, *after])
        if onto := settings.options.onto:
            check_branch(repository_of(project), onto)
            if not queue and onto.startswith(QUEUE_BRANCHES) and onto not in repository_of(project).branches():
                settings = settings._replace(options=settings.options._replace(onto=None))  # it has joined the user's
        versions = [] if stand_ins.maker else _version_notices(settings)
        courier = Courier(project.ledger, settings.alerting)
        stack.callback(courier.close, _PATIENCE)
        mark_orphans(project, courier)
        courier.wake()
        seen = project.ledger.newest_event_id()
        journal = _open(stack, settings, courier)
        write_state(project)
        stack.enter_context(journal.listening(lambda: write_state(project), events.Violation, events.Ended))
        notices = [recovered, imported, _resuming(settings, text), *settings.rulebook.notices, *versions]
        for notice in filter(None, [*notices, *_warnings(settings)]):
            journal.note(notice)
        alarm = Alarm(project, journal, courier)
        loop = Loop(journal, project.folder(journal.task_id).lock, settings.options.deadline, seen)
        loop.viewers.append(view.event)
        with loop.running(), _ending_on_error(journal, alarm, loop):
            supervise(settings, journal, alarm, loop, view)
        return RunResult(journal.task, loop.ending == INTERRUPTED)


@contextmanager
def _ending_on_error(journal: Journal, alarm: Alarm, loop: Loop) -> Iterator[None]:
    try:
        with explained():
            yield
    except Cancelled:
        ending = loop.ending or STOPPED
        end_session(journal, alarm, events.Ended("incomplete", reason=ending.reason), ending.incident)
        loop.show_events()
    except Exception as error:
        reason, is_news = one_line(str(error), 500) or type(error).__name__, not isinstance(error, UsageError)
        with suppress(Exception):  # if even this cannot be recorded, the companion or the next check finds the task
            incident = Incident(EXITED, reason) if is_news else None
            end_session(journal, alarm, events.Ended("incomplete", reason=reason), incident)
            if is_news:
                loop.show_events()
        raise


def _open(stack: ExitStack, settings: Settings, courier: Courier) -> Journal:
    """Create or resume the task and lock it, in one transaction, so that two runs cannot both take it."""
    project, options = settings.project, settings.options
    if settings.task_id:
        _lock(stack, project, settings.task_id)
    with project.ledger.transaction():
        task_id = settings.task_id or _create(settings)
        if not settings.task_id:
            _lock(stack, project, task_id)
        journal, folder = Journal(project, task_id, settings.masker.text), project.folder(task_id)
        if journal.task.status == "active":
            mark_lost(project, journal, courier)
        if journal.task.status not in UNFINISHED:
            raise UsageError(f"{task_id} has just ended as {journal.task.status}. See: hguard status {task_id}")
        remember(folder.request, settings.text, settings.asked)
        stack.enter_context(companion(project, task_id, settings.alerting, lambda: journal.task.status != "active"))
        if options.feedback:
            journal.record(events.Message(checked_text(options.feedback)))
        if settings.after and not journal.task.base:
            journal.record(events.Follows(list(settings.after)))
        started = events.Started(
            pid=os.getpid(),
            agent=settings.agent.name,
            sandbox=settings.backend.name,
            steps=list(settings.rulebook.procedure.steps),
            attempts=math.ceil(options.attempts or 1),  # through the API it may come as a float
            stall_after=options.stall_after or 0,
            interactive=options.interactive,
            terms=settings.terms,
            onto=options.onto,
            postponed=list(settings.postponed),
        )
        journal.record(started)
        if settings.queue and settings.queue != journal.task.queue:
            journal.record(events.Queued(settings.queue))
    remove_tree(folder.scratch)
    return journal


def _lock(stack: ExitStack, project: Project, task_id: str) -> None:
    try:
        stack.enter_context(locked(project.folder(task_id).lock, wait=2))  # a check holds it for a moment
    except Busy:
        raise _running(task_id) from None


def _running(task_id: str) -> UsageError:
    ways = f"Follow it: hguard log -f {task_id}. End it: hguard stop {task_id}"
    return UsageError(f"{task_id} is running already. {ways}")


def _create(settings: Settings) -> str:
    project, text = settings.project, settings.masker.text(settings.text)
    if twin := task_with_text(project, settings.text, settings.masker):
        raise _running(twin.id)
    title = one_line(next(line for line in text.splitlines() if one_line(line)), 120)
    created = events.Created(title, text, list(settings.rulebook.procedure.steps), settings.queue)
    return project.ledger.append(project.id, project.ledger.next_task_id(project.id), created).task


def _resuming(settings: Settings, text: str) -> str | None:
    """The same words resume a task with its flags, which the user may not expect."""
    if not settings.task_id or is_id(text.strip()) or settings.queue:
        return None
    options, task = settings.options, settings.task_id
    where = f"on the branch {options.onto}" if options.onto else "in your project"
    then = "stays on its own branch" if options.no_apply else f"will land {where}"
    return f"This resumes {task}, with its work and its flags, so it {then}. To start anew: hguard decline {task}"


def _version_notices(settings: Settings) -> list[str]:
    agents = [settings.agent, settings.fallback, settings.checker() if settings.has_checker else None]
    distinct = {agent.name: agent for agent in agents if agent}
    return [version_notice(agent, settings.backend, settings.options) for agent in distinct.values()]


def _warnings(settings: Settings) -> Iterator[str]:
    options, rulebook = settings.options, settings.rulebook
    if weaker := settings.backend.weaknesses():
        yield f"The {settings.backend.name} sandbox is weaker here: {' '.join(weaker)}"
    if settings.has_checker:
        yield (
            "A second agent, the checker, will write hidden tests for this task, which costs tokens too. "
            "To do without it, add --require tests."
        )
    if rulebook.finds_no_tests and not options.no_commit:
        yield "No check was found, so the work will need your review. Name one in .hermes.md, or set checks: []"
    if options.network in ("none", "host") and (options.allow_hosts or options.forward_ports):
        yield f"--allow-host and --forward-port have no effect with --network {options.network}."
