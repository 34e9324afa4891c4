"""What reaches a queue from outside: its tasks, from a file, a pipe or an issue; replies; and the order to stop."""

import shlex
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from ...rules.events import Applied, Message, Started
from ...rules.formats.items import Items
from ...rules.formats.queue import parse_queue
from ...rules.issues import issue_address
from ...rules.stored import Event
from ...rules.task import Task
from ...rules.text import one_line
from ..base.errors import HguardError, UsageError, explained
from ..base.files import Busy, is_held, locked
from ..base.worker import Worker
from ..delivery.land import keep, land_unasked
from ..delivery.work import Work, put_away
from ..reports.night import read_queue_file
from ..session.settings import checked_text
from ..settings.options import Options, remembered
from ..store.project import Project, queue_folder
from .run import Job
from .steer import idle, journal_of
from .work import workspace_of

_WINDING_UP = 120.0
_PIPE = "-"


def source_name(file: Path) -> str | None:
    """The name of a source that is no file."""
    if str(file) in (_PIPE, "/dev/stdin") or file.parent == Path("/dev/fd"):
        return _PIPE
    return str(issue) if (issue := issue_address(str(file))) else None


def read_or_refuse(file: Path, fetched: str | None = None) -> Items:
    with explained():
        if fetched is not None:
            return parse_queue(fetched, source_name(file) or "")
        if file.is_dir():
            way = f"cat {shlex.quote(str(file))}/*.md | hguard run --from -"
            raise UsageError(f"{file} is a folder. For its files: {way}")
        if (found := read_queue_file(file, str(file))) is None:
            raise UsageError(f"There is no file {file}. Write the tasks into it, one to a line.")
    return found


def stop_command(file: Path) -> str:
    return f"hguard run --from {shlex.quote(source_name(file) or str(file))} --stop"


def stop_queue(project: Project, name: str) -> str:
    folder = queue_folder(project.id, name)
    if not is_held(folder.lock):
        raise HguardError(f"No queue is running for {name}. See: hguard status")
    folder.stop.touch()
    try:
        with locked(folder.lock, _WINDING_UP):
            return "The queue is stopped, and its tasks' work is kept. See: hguard report"
    except Busy:
        raise HguardError("The queue was asked to stop, and has not yet. See: hguard status") from None


def leave_to_its_queue(project: Project, task_id: str, reply: str) -> str | None:
    """Record the user's reply if the task waits for one and its queue would take it up. Says so, or returns None."""
    if not one_line(reply):
        raise UsageError(f'The text is empty. Say what the agent should know: hguard run {task_id} --feedback "TEXT"')
    journal = journal_of(project, task_id)
    with journal.transaction():
        task = journal.task
        if task.status != "needs-review" or not task.queue or not is_held(queue_folder(project.id, task.queue).taking):
            return None
        journal.record(Message(checked_text(reply)))
    return f"{task.id} has your words, and its queue takes it up next. Follow it: hguard log -f {task.id}"


def reply_in_the_background(project: Project, task_id: str, reply: str) -> str:
    if left := leave_to_its_queue(project, task_id, reply):
        return left
    started = next(in_the_background(project, project.root, task_id, Options(feedback=reply)))
    return f"{started.task} runs in the background, with your words."


def in_the_background(project: Project, folder: Path, text: str, options: Options) -> Iterator[Event]:
    """Starts a detached session, and yields its events from `started` on. Raises its error, if it ends in one."""
    seen, task_id = project.ledger.newest_event_id(), None
    worker = Worker(Job(folder, text, options, detached=True), stderr=subprocess.DEVNULL)
    for event in follow(worker, project, seen):
        if isinstance(body := event.body, Started) and body.pid == worker.pid:
            task_id = event.task
        if event.task == task_id:
            yield event
    worker.finish()
    if not task_id:
        raise HguardError("The session ended before it could report. See: hguard status")


def follow(worker: Worker, project: Project, seen: int) -> Iterator[Event]:
    """The project's events after the one with this id, until the worker has ended."""
    is_over = False
    while not is_over:
        time.sleep(0.1)
        is_over = worker.poll() is not None
        for event in project.ledger.since(seen):
            seen = event.id
            if event.project == project.id:
                yield event


def land_what_is_left(project: Project, task: Task) -> str | None:
    """Verified work that an earlier run did not land, under the same rules as then. Returns what went wrong."""
    try:
        _, options = remembered(project.folder(task.id).request) or ("", Options())
        if task.verdict == "verified" and not options.no_apply:
            with idle(project, task.id) as journal:
                if journal.last(Applied):  # and the user has taken it out since
                    return None
                keep(work := Work(project, journal))
                land_unasked(work, may_have_moved=True)
                put_away(journal, workspace_of(project, task.id))
    except HguardError as error:
        return f"{task.id} could not land: {error}"
    return None
