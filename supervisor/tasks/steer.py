"""Reaching a task that may be running, and waiting until it is not. Each action returns a sentence."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from ...rules.events import Ended, Message, Stop
from ...rules.text import one_line
from ..alerts.courier import Courier
from ..alerts.settings import alerting_of
from ..base.errors import HguardError, explained
from ..delivery.state_file import write_state
from ..settings.options import load_config
from ..store.journal import Journal
from ..store.locks import Busy, locked
from ..store.project import Project
from .orphans import mark_lost

_WINDING_UP = 30.0  # how long a supervisor may hold a task after its end


def stop(project: Project, task_id: str, wait: bool = False) -> str:
    # It records no text, so it needs no secrets from config.toml, and works while that is broken.
    journal = Journal(project, project.task(task_id).id)
    if journal.task.status != "active":
        raise HguardError(f"{task_id} is not running: it is {journal.task.status}.")
    journal.record(Stop())
    try:
        with _alone(project, journal, wait=_WINDING_UP if wait else 0):
            return f"{task_id} is stopped, and its work is kept. To resume: hguard run {task_id}"
    except Busy:
        if wait:
            raise HguardError(f"{task_id} was asked to stop, and has not yet. See: hguard log {task_id}") from None
        return f"{task_id} was asked to stop."


def send_message(project: Project, task_id: str, text: str) -> str:
    journal = journal_of(project, task_id)
    if journal.task.status != "active" or not one_line(text):
        raise HguardError("A message needs some text, and a task that is running.")
    journal.record(Message(one_line(text, 2000)))
    return f"The message is on its way to {task_id}."


def journal_of(project: Project, task_id: str) -> Journal:
    return Journal(project, project.task(task_id).id, alerting_of(load_config()).masker().text)


@contextmanager
def idle(project: Project, task_id: str) -> Iterator[Journal]:
    """The task, held so that no session can take it meanwhile."""
    journal = journal_of(project, task_id)
    with ExitStack() as stack, explained():
        try:
            stack.enter_context(_alone(project, journal, wait=0 if journal.task.status == "active" else _WINDING_UP))
        except Busy:
            raise HguardError(f"{journal.task_id} is running. Wait for it, or: hguard stop {journal.task_id}") from None
        yield journal


@contextmanager
def _alone(project: Project, journal: Journal, wait: float) -> Iterator[None]:
    """Hold the task's lock. A task that is still active then has lost its supervisor."""
    with locked(project.folder(journal.task_id).lock, wait), journal.listening(lambda: write_state(project), Ended):
        if journal.task.status == "active":
            courier = Courier(project.ledger, alerting_of(load_config()))
            mark_lost(project, journal, courier)
            courier.close(3)
        yield
