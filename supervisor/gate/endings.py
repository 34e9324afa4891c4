"""The end of a session."""

from ...rules import incidents
from ...rules.events import Asked, Ended, Evidence
from ...rules.findings import Doubt
from ...rules.incidents import Incident
from ..alerts.courier import Alarm
from ..reports.words import proof_words, whole_or_none
from ..store.project import Journal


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
        doubts = [f"Doubt: {Doubt(**doubt)}." for doubt in task.doubts[:3]]
        said = [f"Proof: {proof_words(task, journal.last(Evidence))}.", *doubts, ended.reason or ""]
        if ended.summary:
            room = 900 - len(" ".join(said))  # an alert is cut at 1,000 characters
            said.append(f"The agent says: {whole_or_none(ended.summary, task.id, room)}")
        alarm.notice(ended.status, " ".join(said).strip(), only_if_wanted=True)
