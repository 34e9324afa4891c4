"""Reaching a task from outside its session: to steer it, to wait until it is idle, or to find its supervisor lost."""

import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

from ...rules import incidents
from ...rules.events import Alert, Ended, Message, Started, Stop
from ...rules.incidents import Incident
from ...rules.task import timestamp
from ...rules.text import format_duration, one_line
from ..alerts.courier import Alarm, Courier, push_result
from ..alerts.settings import Alerting, alerting_of
from ..base import worker
from ..base.errors import HguardError, explained
from ..base.files import Busy, is_held, locked
from ..delivery.state_file import write_state
from ..gate.endings import end_session
from ..settings.options import load_config
from ..store.ledger import Ledger
from ..store.project import Journal, Project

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


_PATIENCE = 30.0
_COMPANION = 'read -r order; read -r goodbye || echo "$order" | "$@"'


@contextmanager
def companion(project: Project, task_id: str, alerting: Alerting, has_ended: Callable[[], bool]) -> Iterator[None]:
    """A shell that waits on a pipe from this process, and raises the alarm if that closes without a word.

    It gets the alert settings now, since config.toml may be broken by the time that they are needed.
    """
    argv, pipe, nowhere = ["/bin/sh", "-c", _COMPANION, "hguard-companion"], subprocess.PIPE, subprocess.DEVNULL
    shell = subprocess.Popen(
        [*argv, *worker.COMMAND], stdin=pipe, stdout=nowhere, stderr=nowhere, cwd="/", start_new_session=True, bufsize=0
    )
    assert shell.stdin
    try:
        shell.stdin.write(worker.order(partial(_raise_the_alarm, project.id, task_id, alerting)))
        yield
    finally:
        with shell.stdin, suppress(HguardError, OSError):
            if has_ended():
                shell.stdin.write(b"goodbye\n")
                shell.wait()


def mark_lost(project: Project, journal: Journal, courier: Courier) -> None:
    """The caller holds the task's lock."""
    started, reason = journal.last(Started), "its supervisor died, or the machine went down"
    incident = Incident(incidents.LOST, reason, _silence(project, journal), started.stall_after if started else None)
    end_session(journal, Alarm(project, journal, courier), Ended("incomplete", reason=reason), incident)


def mark_orphans(project: Project, courier: Courier) -> None:
    for task_id in project.ledger.task_ids(project.id, ["active"]):
        with suppress(Busy):
            if not is_held(project.folder(task_id).lock):
                _mark_if_orphan(project, task_id, courier, wait=0.2)


def sweep(project: Project) -> None:
    """For a command that should not wait long for an alert service."""
    courier = Courier(project.ledger, alerting_of(load_config()))
    mark_orphans(project, courier)
    courier.close(3)


def check(ledger: Ledger, alerting: Alerting) -> list[dict[str, Any]]:
    """Every orphan found now, and every running task that is stalled. Also sends what waits in the outbox."""
    courier, found = Courier(ledger, alerting), []
    for project in (Project(ledger, project_id, root) for project_id, root in ledger.projects().items()):
        for task_id in ledger.task_ids(project.id, ["active"]):
            try:
                is_in_trouble = _mark_if_orphan(project, task_id, courier, wait=0)
            except Busy:
                is_in_trouble = _is_stalled(project, task_id, courier)
            if is_in_trouble:
                found.append((project, task_id))
    courier.close(_PATIENCE)
    return [described for project, task_id in found if (described := _described(project, task_id))]


def _mark_if_orphan(project: Project, task_id: str, courier: Courier, wait: float) -> bool:
    journal, folder = Journal(project, task_id, courier.alerting.masker().text), project.folder(task_id)
    with locked(folder.lock, wait):
        if journal.task.status != "active":
            return False
        mark_lost(project, journal, courier)
        write_state(project)
        return True


def _is_stalled(project: Project, task_id: str, courier: Courier) -> bool:
    """A live supervisor alerts by itself. One that is frozen cannot, and its vitals stop."""
    journal = Journal(project, task_id, courier.alerting.masker().text)
    started, silence = journal.last(Started), _silence(project, journal)
    limit = max(2 * started.stall_after, 10) if started else float("inf")
    if silence > limit:
        time.sleep(2.5)  # after the machine has slept, every supervisor looks long silent until its next tick
        if (silence := _silence(project, journal)) > limit:
            detail = f"its supervisor has shown no life for {format_duration(silence)}; it may be suspended"
            Alarm(project, journal, courier).alert(Incident(incidents.STALLED, detail, silence, limit))
    return incidents.STALLED in journal.task.alerts


def _silence(project: Project, journal: Journal) -> float:
    moments = [event.time for event in journal.events(latest=1)]
    with suppress(OSError):
        moments.append(project.folder(journal.task_id).lock.stat().st_mtime)
    return max(time.time() - max(moments), 0.0)


def _described(project: Project, task_id: str) -> dict[str, Any] | None:
    journal, now = Journal(project, task_id), time.time()
    for event in reversed(journal.events(Alert, latest=20)):
        if isinstance(alert := event.body, Alert) and alert.rule in (incidents.LOST, incidents.STALLED):
            last_update = event.time - (alert.elapsed or 0)
            return {
                "project": str(project.root),
                "task_id": task_id,
                "rule": alert.rule,
                "state": journal.task.status,
                "last_update": timestamp(last_update),
                "current_time": timestamp(now),
                "elapsed_minutes": round((now - last_update) / 60, 1),
                "threshold": round((alert.threshold or 0) / 60, 2),
                "status": "ALERT_TRIGGERED",
                "detail": alert.detail,
                "push_result": push_result(project.ledger, event.id),
            }
    return None


def _raise_the_alarm(project_id: str, task_id: str, alerting: Alerting) -> None:
    ledger = Ledger()
    courier = Courier(ledger, alerting)
    with suppress(Busy):  # a new session has the task, and has recorded the loss itself
        _mark_if_orphan(Project(ledger, project_id, ledger.projects()[project_id]), task_id, courier, wait=3)
    courier.close(_PATIENCE)
