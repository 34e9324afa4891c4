import threading

import pytest

from hguard.rules.events import Ended, Evidence, Verifying
from hguard.rules.findings import HOLDOUT, Doubt, Finding
from hguard.rules.incidents import MAX_VERIFICATIONS
from hguard.rules.verdict.claim import Claimed
from hguard.supervisor.base.worker import Background

RED = Evidence("failed", "c0ffee", [Finding("tests", "fail", "1 test failed", output="assert 1 == 2")])


@pytest.mark.parametrize(
    ("outcome", "code", "task"),
    [
        ("verified", 0, ("completed", "verified", "c0ffee")),
        ("needs-review", 0, ("needs-review", "needs-review", "c0ffee")),
        ("failed", 1, ("active", None, None)),
    ],
)
def test_the_verdict_follows_the_evidence_and_not_what_the_agent_named(parts, outcome, code, task):
    assert parts.done(lambda *_: Evidence(outcome, "c0ffee"))(Claimed("another", "all is well")).code == code
    now = parts.journal.task
    assert (now.status, now.verdict, now.commit) == task and parts.journal.last(Evidence).outcome == outcome


def test_the_agent_sees_a_failing_checks_output_but_not_the_holdouts(parts):
    findings = [*RED.findings, Finding(HOLDOUT, "fail", "they failed", output="the hidden case")]
    told = parts.done(lambda *_: Evidence("failed", "c0ffee", findings))(Claimed()).output
    assert "assert 1 == 2" in told and "the hidden case" not in told and parts.journal.task.violations == 0


def test_one_false_claim_is_one_violation(parts):
    findings = [Finding("steps", "fail", "open", "steps-open"), Finding("execution_log", "fail", "none", "no-work")]
    parts.done(lambda *_: Evidence("failed", None, findings))(Claimed())
    assert parts.journal.task.violations == 1


@pytest.mark.parametrize("claims_again", [True, False])
def test_the_maker_hears_of_a_corner_once_and_its_work_lands_either_way(parts, claims_again):
    done = parts.done(lambda _: Evidence("verified", "c0ffee", doubts=[Doubt("rare-corner", "", "an empty list")]))
    first = done(Claimed())
    assert (first.code, parts.journal.task.status) == (1, "active") and "an empty list" in first.output
    if claims_again:
        assert done(Claimed()).code == 0
    else:
        done.__self__.close()
    assert (parts.journal.task.verdict, parts.journal.task.commit) == ("verified", "c0ffee")


class CountingLock:
    """Tells when callers have found it taken."""

    def __init__(self):
        self._lock, self.waiting = threading.Lock(), threading.Semaphore(0)
        self.release, self.locked = self._lock.release, self._lock.locked

    def acquire(self, blocking=True):
        if blocking:
            self.waiting.release()
        return self._lock.acquire(blocking)


def test_calls_that_come_during_a_verification_share_its_answer(parts):
    calls, lock = [], CountingLock()

    def verify(claimed):
        summary = claimed.summary
        calls.append(summary)
        assert all(lock.waiting.acquire(timeout=10) for _ in range(4))
        return RED

    done = parts.done(verify)
    done.__self__._verifying = lock
    replies = {caller.result() for caller in [Background(lambda: done(Claimed(None, "ready"))) for _ in range(5)]}
    assert (calls, len(replies), parts.journal.all(Evidence), lock.locked()) == (["ready"], 1, [RED], False)
    assert "1 test failed" in replies.pop().output


def test_a_task_that_was_given_up_during_its_checks_stays_so(parts):
    def verify(claimed):
        parts.journal.record(Ended("declined", reason="no"))
        return Evidence("verified", "c0ffee")

    assert parts.done(verify)(Claimed()).code == 1
    assert (parts.journal.task.status, parts.journal.task.commit) == ("declined", None)


def test_only_runs_of_the_checks_in_this_session_count_towards_the_limit(parts):
    def verify(claimed):
        summary = claimed.summary
        if summary == "run the checks":
            parts.journal.record(Verifying("c0ffee"))
        return RED

    done = parts.done(verify)
    for _session in range(2):
        for _ in range(MAX_VERIFICATIONS):
            done(Claimed(None, "refused before the checks"))
            assert parts.journal.task.status == "active"
            last = done(Claimed(None, "run the checks"))
        assert parts.journal.task.status == "incomplete" and "the session ends" in last.output
        parts.start()
