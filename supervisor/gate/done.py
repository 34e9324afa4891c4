"""`done`: one verification at a time, its verdict, and what the agent is told."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from ...rules import steps
from ...rules.text import plain
from ...rules.verdict.findings import Finding, for_the_agent
from ..store.journal import Journal
from .endings import Conduct
from .server import Reply

if TYPE_CHECKING:
    from ..verifier.verify import Report

MAX_VERIFICATIONS = 10  # runs of the checks in one session


class Done:
    def __init__(self, journal: Journal, conduct: Conduct, verify: Callable[[str | None, str], Report]) -> None:
        self._journal, self._conduct, self._verify = journal, conduct, verify
        self._running = threading.Lock()
        self._latest = Reply(1, "The session has ended.")
        self._verifications = 0

    @property
    def is_running(self) -> bool:
        return self._running.locked()

    def wait(self) -> None:
        with self._running:
            return

    def __call__(self, named: str | None, summary: str) -> Reply:
        """A call that comes while another runs gets that one's answer."""
        is_first = self._running.acquire(blocking=False)
        if not is_first:
            self._running.acquire()
        try:
            if is_first and self._journal.task.status == "active":
                self._latest = self._decide(self._verify(named, summary), plain(summary))
            return self._latest
        finally:
            self._running.release()
            self._journal.on_event()

    def _decide(self, report: Report, summary: str) -> Reply:
        self._journal.record("verification", **report.as_data())
        lines, task_id = for_the_agent(report.findings), self._journal.task_id
        commit = report.claim.head
        if (status := self._journal.task.status) != "active":  # it was given up while the checks ran
            return Reply(1, f"{task_id} has ended as {status}.")
        if report.outcome == "failed":
            return Reply(1, "\n".join([*lines, "", *self._refuse(report)]))
        if report.outcome == "needs-review":
            reason = "; ".join(f"{f.name}: {f.why}" for f in report.findings if f.level == "review")
            self._conduct.end("needs-review", "needs-review", reason=reason, commit=commit, summary=summary)
            return Reply(
                0, "\n".join([*lines, "", f"{task_id} needs the user's review. That is no violation. Stop now."])
            )
        branch = self._make_branch(commit) if commit and report.claim.changes else None
        at = f" at {commit[:12]}; nothing later is delivered" if commit else ""
        self._conduct.end("completed", "verified", commit=commit, summary=summary, branch=branch)
        return Reply(0, "\n".join([*lines, "", f"OK: {task_id} is verified and complete{at}. You can stop now."]))

    def _make_branch(self, commit: str) -> str:
        from ..delivery.deliver import landing_of

        return landing_of(self._journal, commit).make_branch(self._journal.task_id)

    def _refuse(self, report: Report) -> list[str]:
        violations: list[Finding] = [finding for finding in report.findings if finding.violation]
        if violations and violations[0].violation:  # one claim is one violation
            self._conduct.violation(violations[0].violation, "; ".join(f"{f.name}: {f.why}" for f in violations))
        self._verifications += report.ran_checks
        if self._verifications >= MAX_VERIFICATIONS:
            self._conduct.end("incomplete", reason=f"the checks failed {MAX_VERIFICATIONS} times in one session")
            return [f"REJECTED: that was the last of {MAX_VERIFICATIONS} verifications, so the session ends."]
        return [f"REJECTED: the task is not complete. Fix what failed, then run: {steps.DONE}", steps.GIVE_UP]
