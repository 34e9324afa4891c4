"""Tasks whose supervisor has died or hangs. The companion runs this module; `hguard check` covers reboots."""

from __future__ import annotations

import json
import os
import sys
import time
from contextlib import suppress
from typing import Any

from ...rules import incidents
from ...rules.formats.units import format_duration
from ...rules.incidents import Incident
from ...rules.task import Event, timestamp
from ..agents.registry import choose_agent, installed_agents
from ..alerts.channels import Channel
from ..alerts.outbox import Courier, push_result
from ..alerts.settings import Alerting
from ..base.errors import MachineError
from ..base.masking import secrets_in
from ..gate.endings import Conduct
from ..settings.config import load_config
from ..store.journal import Journal
from ..store.ledger import Ledger
from ..store.locks import Busy, is_held, locked
from ..store.project import Project

_PATIENCE = 30.0


def mark_lost(journal: Journal, alerting: Alerting, courier: Courier) -> None:
    """The caller holds the task's lock."""
    started = journal.last("started")
    reason = "its supervisor died, or the machine went down"
    incident = Incident(incidents.LOST, reason, _silence(journal), started.data["stall_after"] if started else None)
    Conduct(journal, alerting, courier).end("incomplete", reason=reason, incident=incident)


def mark_orphans(project: Project, alerting: Alerting, courier: Courier) -> None:
    for task_id in project.ledger.task_ids(project.id, ["active"]):
        with suppress(Busy):
            if not is_held(project.folder(task_id).lock):
                _mark_if_orphan(Journal(project, task_id, alerting.masker()), alerting, courier, wait=0.2)


def sweep(project: Project) -> None:
    """For a command that only looks, and should not wait long for an alert service."""
    alerting = load_config().alerting
    courier = Courier(project.ledger, alerting)
    mark_orphans(project, alerting, courier)
    courier.close(3)


def check(ledger: Ledger, alerting: Alerting) -> list[dict[str, Any]]:
    """Every orphan found now, and every running task that is stalled. Also sends what waits in the outbox."""
    courier, projects, alerts = Courier(ledger, alerting), ledger.projects(), []
    for project_id, task_id in ledger.active_tasks():
        journal = Journal(Project(ledger, project_id, projects[project_id]), task_id, alerting.masker())
        try:
            found = _mark_if_orphan(journal, alerting, courier, wait=0)
        except Busy:
            found = _is_stalled(journal, Conduct(journal, alerting, courier))
        if found:
            raised = ledger.events(project_id, task_id, ["alert"], latest=20)
            rules = (incidents.LOST, incidents.STALLED)
            alerts += [(journal, event) for event in raised if event.data["rule"] in rules][-1:]
    courier.close(_PATIENCE)
    return [_described(journal, event) for journal, event in alerts]


def _mark_if_orphan(journal: Journal, alerting: Alerting, courier: Courier, wait: float) -> bool:
    with locked(journal.folder.lock, wait):
        is_orphan = journal.task.status == "active"
        if is_orphan:
            mark_lost(journal, alerting, courier)
            _return_logins(journal)
        return is_orphan


def _return_logins(journal: Journal) -> None:
    """The supervisor would have, and the user's own refresh token may be spent."""
    if (name := journal.task.agent) in installed_agents():
        try:
            choose_agent(name, (), {}).finish(journal.folder.home)
        except MachineError as error:
            journal.record("note", text=str(error))


def _is_stalled(journal: Journal, conduct: Conduct) -> bool:
    """A live supervisor alerts by itself. One that is frozen cannot, and its vitals stop."""
    started = journal.last("started")
    limit = max(2 * started.data["stall_after"], 10) if started else float("inf")
    if _silence(journal) > limit and not _has_just_woken(journal):
        detail = f"its supervisor has shown no life for {format_duration(_silence(journal))}; it may be suspended"
        conduct.alert(Incident(incidents.STALLED, detail, _silence(journal), limit))
    return incidents.STALLED in journal.task.alerts


def _has_just_woken(journal: Journal) -> bool:
    """After the machine has slept, every supervisor looks long silent until its next tick."""
    before = _silence(journal)
    time.sleep(2.5)
    return _silence(journal) < before


def _silence(journal: Journal) -> float:
    moments = [event.time for event in journal.project.ledger.events(journal.project.id, journal.task_id, latest=1)]
    with suppress(OSError):
        moments.append(journal.folder.lock.stat().st_mtime)
    return max(time.time() - max(moments), 0.0)


def _described(journal: Journal, alert: Event) -> dict[str, Any]:
    now, data = time.time(), alert.data
    last_update = alert.time - (data["elapsed"] or 0)
    return {
        "project": str(journal.project.root),
        "task_id": alert.task,
        "rule": data["rule"],
        "state": journal.task.status,
        "last_update": timestamp(last_update),
        "current_time": timestamp(now),
        "elapsed_minutes": round((now - last_update) / 60, 1),
        "threshold": round((data["threshold"] or 0) / 60, 2),
        "status": "ALERT_TRIGGERED",
        "detail": data["detail"],
        "push_result": push_result(journal.project.ledger, alert.id),
    }


def _raise_the_alarm(project_id: str, task_id: str) -> None:
    channels, secrets = json.load(sys.stdin)
    alerting = Alerting(
        tuple(map(Channel._make, channels)), secrets=tuple(secrets), other_secrets=tuple(secrets_in(os.environ))
    )
    ledger = Ledger()
    courier = Courier(ledger, alerting)
    journal = Journal(Project(ledger, project_id, ledger.projects()[project_id]), task_id, alerting.masker())
    with suppress(Busy):  # a new session has the task, and has recorded the loss itself
        _mark_if_orphan(journal, alerting, courier, wait=3)
    courier.close(_PATIENCE)


if __name__ == "__main__":
    _raise_the_alarm(*sys.argv[1:])
