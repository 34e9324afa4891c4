"""One task's alerts."""

import shlex
from typing import Literal

from ...rules import incidents
from ...rules.events import Alert, Started
from ...rules.incidents import Incident
from ...rules.stored import masked
from ..store.journal import Journal
from ..store.project import Project
from ..store.queues import running_plan
from ..store.recording import last_lines
from .courier import Courier
from .outbox import raise_alert

_COMMANDS = {
    **dict.fromkeys((incidents.LOST, incidents.SPENT), "run {}"),
    **dict.fromkeys((incidents.STALLED, incidents.LOOPING), "log {}"),
    incidents.ASKED: 'answer {} "TEXT"',
}
_TOLD = """SELECT 1 FROM events WHERE id > ? AND project = ? AND kind = 'alert'
    AND json_extract(data, '$.rule') = ? AND json_extract(data, '$.title') = ?"""
_PASSING = (incidents.STALLED, incidents.EXITED, incidents.LOOPING)


class Alarm:
    """Safe to share between threads."""

    def __init__(self, project: Project, journal: Journal, courier: Courier, lead: str = "") -> None:
        self._project, self._journal, self._courier, self._lead = project, journal, courier, lead

    def about(self, who: str) -> "Alarm":
        return Alarm(self._project, self._journal, self._courier, f"{who}: ")

    def alert(self, incident: Incident, again: bool = False) -> None:
        """Once for an incident, unless there is news."""
        with self._journal.transaction():
            if again or incident.rule not in self._journal.task.alerts:
                self._send(incident, "raised", _COMMANDS.get(incident.rule, "status {}"))

    def recovered(self, detail: str) -> None:
        if set(_PASSING) & set(self._journal.task.alerts):
            with self._journal.transaction():
                for rule in (rule for rule in self._journal.task.alerts if rule in _PASSING):
                    self._send(Incident(rule, detail), "recovered")

    def notice(self, kind: str, detail: str, only_if_wanted: bool = False) -> None:
        if kind in self._courier.alerting.notify or not only_if_wanted:
            self._send(Incident(kind, detail), "notice")

    def once(self, incident: Incident, title: str) -> None:
        """Of a trouble that all tasks share: unless one has told of it in this run of the queue, or this session."""
        project, is_notice = self._project, incident.rule not in incidents.TITLES
        with self._journal.transaction():
            plan = running_plan(project.id, self._journal.task.queue)
            since = plan.began if plan else self._journal.events(Started, latest=1)[0].id
            if not project.ledger.sql(_TOLD, since, project.id, incident.rule, self._journal.mask(title)):
                self._send(incident, "notice" if is_notice else "raised", title=title)

    def _send(
        self,
        incident: Incident,
        state: Literal["raised", "recovered", "notice"],
        verb: str = "status {}",
        title: str = "",
    ) -> None:
        project, task_id = self._project, self._journal.task_id
        title = title or incidents.TITLES.get(incident.rule) or incident.rule.replace("-", " ")
        command = f"cd {shlex.quote(str(project.root))} && hguard {verb.format(task_id)}"
        lines = last_lines(project.folder(task_id), 5)
        alert = Alert(incident.rule, state, title, self._lead + incident.detail, *incident[2:], lines, command)
        raise_alert(project.ledger, self._courier.alerting, project.id, task_id, masked(alert, self._journal.mask))
        self._courier.wake()
