"""Violations, and the end of a session."""

from ...rules import incidents
from ...rules.events import Asked, Ended, Evidence, Started, Violation
from ...rules.findings import Doubt
from ...rules.incidents import Incident
from ...rules.retry import MAX_VIOLATIONS
from ...rules.task import ViolationKind
from ...rules.text import one_line
from ..alerts.alarm import Alarm
from ..reports.proof import proof_words
from ..store.journal import Journal


def end_session(journal: Journal, alarm: Alarm, ended: Ended, incident: Incident | None = None) -> None:
    """The first ending of a session stands. Its alert is recorded with it, so a crash cannot part the two."""
    with journal.transaction():
        if journal.task.status != "active":
            return
        if incident:
            alarm.alert(incident, again=True)
        if ended.verdict:
            alarm.recovered("the task has its verdict")
        journal.record(ended)
        task = journal.task
        if task.needs == "answer" and (asked := journal.last(Asked)):
            alarm.alert(Incident(incidents.ASKED, asked.question), again=True)
            return
        said = [
            f"Proof: {proof_words(task, journal.last(Evidence))}.",
            *(f"Doubt: {Doubt(**d)}." for d in task.doubts[:3]),
        ]
        said.append(ended.reason or (f"The agent says: {ended.summary}" if ended.summary else ""))
        alarm.notice(ended.status, " ".join(said).strip(), only_if_wanted=True)


def record_violation(journal: Journal, alarm: Alarm, kind: ViolationKind, detail: str) -> None:
    journal.record(Violation(kind, one_line(detail, 500)))
    if kind == "record-attempt":
        alarm.alert(Incident(incidents.RECORD, detail))
    # Silence has an alert of its own.
    if not kind.startswith("silent-") and (incident := incidents.repeated_violations(journal.task.violations)):
        alarm.alert(incident)
    latest = journal.events(Started, Violation, latest=MAX_VIOLATIONS)
    if all(event.kind == Violation.kind for event in latest):
        end_session(journal, alarm, Ended("incomplete", reason=f"{MAX_VIOLATIONS} violations in one session"))
