"""What follows from how a task goes: violations, alerts, and its end."""

from __future__ import annotations

import shlex
from typing import Literal

from ...rules import incidents
from ...rules.incidents import Incident
from ...rules.task import Status, Violation
from ...rules.text import one_line
from ...rules.verdict.findings import Finding, for_the_agent
from ..alerts.outbox import Courier, raise_alert
from ..alerts.settings import Alerting
from ..store.journal import Journal
from ..store.recording import last_lines

_COMMANDS = {incidents.LOST: "run", incidents.SPENT: "run", incidents.STALLED: "log", incidents.LOOPING: "log"}


class Conduct:
    """Safe to share between threads."""

    def __init__(self, journal: Journal, alerting: Alerting, courier: Courier) -> None:
        self._journal, self._alerting, self._courier = journal, alerting, courier
        self._ledger = journal.project.ledger
        self._violations = 0

    def violation(self, violation: Violation, detail: str, alone: bool = True) -> None:
        """Without `alone`, an alert of its own tells of it."""
        self._journal.record("violation", violation=violation, detail=one_line(detail, 500))
        self._violations += 1
        if violation == "record-attempt":
            self.alert(Incident(incidents.RECORD, detail))
        if alone and (incident := incidents.repeated_violations(self._journal.task.violations)):
            self.alert(incident)
        if self._violations >= incidents.VIOLATIONS_TO_STOP:
            self.end("incomplete", reason=f"{self._violations} violations in one session")

    def alert(self, incident: Incident, again: bool = False) -> None:
        """Once for an incident, unless there is news."""
        with self._ledger.transaction():
            if again or incident.rule not in self._journal.task.alerts:
                self._send(incident, "raised", incidents.TITLES[incident.rule], _COMMANDS.get(incident.rule, "status"))

    def recovered(self, detail: str) -> None:
        if self._passing_alerts():
            with self._ledger.transaction():
                for rule in self._passing_alerts():
                    self._send(Incident(rule, detail), "recovered", incidents.TITLES[rule], "status")

    def _passing_alerts(self) -> list[str]:
        passing = (incidents.STALLED, incidents.EXITED, incidents.LOOPING)
        return [rule for rule in self._journal.task.alerts if rule in passing]

    def notice(self, kind: str, detail: str) -> None:
        self._send(Incident(kind, detail), "notice", kind.replace("-", " "), "status")

    def end(
        self,
        status: Status,
        verdict: str | None = None,
        *,
        reason: str | None = None,
        commit: str | None = None,
        summary: str | None = None,
        branch: str | None = None,
        incident: Incident | None = None,
    ) -> None:
        """The first ending of a session stands. Its alert is recorded with it, so a crash cannot part the two."""
        with self._ledger.transaction():
            if self._journal.task.status != "active":
                return
            if incident:
                self.alert(incident, again=True)
            if verdict:
                self.recovered("the task has its verdict")
            self._journal.append("ended", status=status, verdict=verdict, reason=reason, commit=commit, summary=summary)
            if branch:
                self._journal.append("branched", branch=branch)
            if status in self._alerting.notify:
                self.notice(status, reason or summary or "the work is verified")
        self._journal.publish("ended")

    def last_failures(self) -> list[str]:
        """Why the latest `done` was not the end, as the agent may hear it."""
        report = self._journal.last("verification")
        findings = [Finding(**finding) for finding in report.data["findings"]] if report else []
        return for_the_agent(finding for finding in findings if finding.level in ("fail", "review"))

    def _send(self, incident: Incident, state: Literal["raised", "recovered", "notice"], title: str, verb: str) -> None:
        project, mask = self._journal.project, self._journal.masker.text
        raise_alert(
            self._ledger,
            self._alerting,
            project.id,
            self._journal.task_id,
            rule=incident.rule,
            title=title,
            state=state,
            detail=mask(incident.detail),
            elapsed=incident.elapsed,
            threshold=incident.threshold,
            last_lines=[mask(line) for line in last_lines(self._journal.folder, 5)],
            command=f"cd {shlex.quote(str(project.root))} && hguard {verb} {self._journal.task_id}",
        )
        self._courier.wake()
        self._journal.on_event()
