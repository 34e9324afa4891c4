"""`done`: one verification at a time, its verdict, and what the agent is told."""

import threading
from collections.abc import Callable

from ...rules import steps
from ...rules.events import Ended, Evidence, Started, Verifying
from ...rules.findings import for_the_agent, reasons
from ...rules.retry import MAX_VERIFICATIONS
from ...rules.verdict.partial import Claimed
from ...rules.verdict.require import for_review, tries_left
from ..alerts.alarm import Alarm
from ..store.journal import Journal
from .endings import end_session, record_violation
from .server import Reply

DISPUTE = 'hguard dispute {} --reason "why"'


class Done:
    def __init__(self, journal: Journal, alarm: Alarm, verify: Callable[[Claimed], Evidence]) -> None:
        self._journal, self._alarm, self._verify = journal, alarm, verify
        self.running = threading.Lock()
        self._latest, self._summary = Reply(1, "The session has ended."), ""

    def __call__(self, claimed: Claimed) -> Reply:
        """A call that comes while another runs gets that one's answer."""
        is_first = self.running.acquire(blocking=False)
        if not is_first:
            self.running.acquire()
        try:
            if is_first and self._journal.task.status == "active":
                self._summary = claimed.summary
                self._latest = self._decide(self._verify(claimed), self._summary)
            return self._latest
        finally:
            self.running.release()

    def falls_short(self) -> Evidence | None:
        """This session's last claim, if it failed only for want of what the user requires."""
        latest = [event.body for event in self._journal.events(Started, Evidence, latest=1)]
        return next((body for body in latest if isinstance(body, Evidence) and body.falls_short), None)

    def leave_to_the_user(self) -> None:
        """The agent has gone without adding what was missing."""
        if evidence := self.falls_short():
            self._decide(for_review(evidence), self._summary)

    def _decide(self, evidence: Evidence, summary: str) -> Reply:
        self._journal.record(evidence)
        task, commit = self._journal.task, evidence.commit
        if task.status != "active":  # it was given up while the checks ran
            return Reply(1, f"{task.id} has ended as {task.status}.")
        if evidence.outcome == "failed":
            code, last_words = 1, self._refuse(evidence)
        elif evidence.outcome == "needs-review":
            self._end(Ended("needs-review", "needs-review", reasons(evidence.findings, "review"), commit, summary))
            code, last_words = 0, f"{task.id} needs the user's review. That is no violation. Stop now."
        else:
            self._end(Ended("completed", "verified", None, commit, summary))
            at = f" at {commit[:12]}; nothing later is delivered" if commit else ""
            code, last_words = 0, f"OK: {task.id} is verified and complete{at}. You can stop now."
        return Reply(code, "\n".join([*for_the_agent(evidence.findings), "", last_words]))

    def _refuse(self, evidence: Evidence) -> str:
        violations = [finding for finding in evidence.findings if finding.violation]
        if violations and violations[0].violation:  # one claim is one violation
            record_violation(self._journal, self._alarm, violations[0].violation, reasons(violations, "fail"))
        latest = self._journal.events(Started, Verifying, latest=MAX_VERIFICATIONS)
        if all(event.kind == Verifying.kind for event in latest):
            self._end(Ended("incomplete", reason=f"the checks failed {MAX_VERIFICATIONS} times in one session"))
            return f"REJECTED: that was the last of {MAX_VERIFICATIONS} verifications, so the session ends."
        if evidence.falls_short:
            failed = next((one.id for one in evidence.requirements if one.state == "failed"), None)
            appeal = f"\nIf a requirement asks for more than the task does, run: {DISPUTE.format(failed)}"
            ways = f"Add what is missing, commit, then run: {steps.DONE}{appeal if failed else ''}"
            session = self._journal.events(Started, latest=1)[0].id
            claims = [e.body for e in self._journal.events(Evidence, after=session) if isinstance(e.body, Evidence)]
            tries = "one more try" if (left := tries_left(claims)) == 1 else f"{left} more tries"
            then = (
                f"You have {tries}; work that still falls short then goes to the user's review. "
                "If it cannot be mended honestly, run done with no new commit to send it there now."
            )
            return f"REJECTED: the user requires more. That is no violation. {ways}\n{then}"
        return f"REJECTED: the task is not complete. Fix what failed, then run: {steps.DONE}\n{steps.GIVE_UP}"

    def _end(self, ended: Ended) -> None:
        end_session(self._journal, self._alarm, ended)
