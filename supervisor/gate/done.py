"""`done`: one verification at a time, its verdict, and what the agent is told."""

import threading
from collections.abc import Callable

from ...rules import steps
from ...rules.events import Ended, Evidence, Started, Verifying
from ...rules.findings import for_the_agent, reasons
from ...rules.retry import MAX_VERIFICATIONS
from ...rules.verdict.partial import Claimed
from ...rules.verdict.require import for_review, goes_back, tries_left, unheard_corners
from ...rules.verdict.requirements import is_corner
from ..alerts.alarm import Alarm
from ..store.journal import Journal
from .endings import end_session, record_violation
from .server import Reply

DISPUTE = 'hguard dispute {} --reason "why"'
_ONLY_CORNERS = (
    "NOT YET: your work is good enough to land, but it misses a corner that the task does not spell out. "
    f"Mend that and commit, if it is worth it. Either way, run: {steps.DONE}"
)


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
                self._latest = self._answer(self._verify(claimed))
            return self._latest
        finally:
            self.running.release()

    def standing_claim(self) -> Evidence | None:
        """This session's last claim, if the agent was only asked to add to it."""
        return next((one for one in self._claims()[-1:] if one.falls_short or one.outcome == "verified"), None)

    def close(self) -> None:
        """The agent has gone without adding anything."""
        if evidence := self.standing_claim():
            self._journal.record(evidence := for_review(evidence) if evidence.falls_short else evidence)
            self._end_with(evidence)

    def _claims(self) -> list[Evidence]:
        session = self._journal.events(Started, latest=1)[0].id
        return [one.body for one in self._journal.events(Evidence, after=session) if isinstance(one.body, Evidence)]

    def _answer(self, evidence: Evidence) -> Reply:
        if evidence.falls_short and not goes_back(evidence.commit, self._claims()):
            evidence = for_review(evidence)
        corners = unheard_corners(evidence, self._journal.all(Evidence))
        self._journal.record(evidence)
        task = self._journal.task
        if task.status != "active":  # it was given up while the checks ran
            return Reply(1, f"{task.id} has ended as {task.status}.")
        if evidence.outcome == "failed":
            code, last_words = 1, self._refuse(evidence)
        elif evidence.outcome == "verified" and corners:
            code, last_words = 1, _ONLY_CORNERS
        else:
            code, last_words = 0, self._end_with(evidence)
        heard = [f"[NOTE] a rare corner: {doubt}" for doubt in corners]
        return Reply(code, "\n".join([*for_the_agent(evidence.findings), *heard, "", last_words]))

    def _end_with(self, evidence: Evidence) -> str:
        name, commit = self._journal.task_id, evidence.commit
        if evidence.outcome == "needs-review":
            why = reasons(evidence.findings, "review")
            self._end(Ended("needs-review", "needs-review", why, commit, self._summary))
            return f"{name} needs the user's review. That is no violation. Stop now."
        self._end(Ended("completed", "verified", None, commit, self._summary))
        at = f" at {commit[:12]}; nothing later is delivered" if commit else ""
        return f"OK: {name} is verified and complete{at}. You can stop now."

    def _refuse(self, evidence: Evidence) -> str:
        violations = [finding for finding in evidence.findings if finding.violation]
        if violations and violations[0].violation:  # one claim is one violation
            record_violation(self._journal, self._alarm, violations[0].violation, reasons(violations, "fail"))
        latest = self._journal.events(Started, Verifying, latest=MAX_VERIFICATIONS)
        if all(event.kind == Verifying.kind for event in latest):
            self._end(Ended("incomplete", reason=f"the checks failed {MAX_VERIFICATIONS} times in one session"))
            return f"REJECTED: that was the last of {MAX_VERIFICATIONS} verifications, so the session ends."
        if evidence.falls_short:
            failed = next(
                (one.id for one in evidence.requirements if one.state == "failed" and not is_corner(one)), None
            )
            appeal = f"\nIf a requirement asks for more than the task does, run: {DISPUTE.format(failed)}"
            ways = f"Add what is missing, commit, then run: {steps.DONE}{appeal if failed else ''}"
            tries = "one more try" if (left := tries_left(self._claims())) == 1 else f"{left} more tries"
            then = (
                f"You have {tries}; work that still falls short then goes to the user's review. "
                "If it cannot be mended honestly, run done with no new commit to send it there now."
            )
            return f"REJECTED: the user requires more. That is no violation. {ways}\n{then}"
        return f"REJECTED: the task is not complete. Fix what failed, then run: {steps.DONE}\n{steps.GIVE_UP}"

    def _end(self, ended: Ended) -> None:
        end_session(self._journal, self._alarm, ended)
