from contextlib import nullcontext, suppress

import pytest

from hguard.rules.events import Applied, Check, Ended, Evidence, Unapplied, Waived
from hguard.supervisor.base.errors import HguardError
from hguard.supervisor.delivery.deliver import RedCombination
from hguard.supervisor.delivery.land import Conflict
from hguard.supervisor.workspace.export import export
from support.scratch import sop

WAYS = {
    "run": lambda delivery: delivery.land_unasked(no_apply=False, may_have_moved=False),
    "queue": lambda delivery: delivery.land_unasked(no_apply=False, may_have_moved=True),
    "apply": lambda delivery: delivery.apply(force=False),
    "apply --force": lambda delivery: delivery.apply(force=True),
}
GREEN, RED = {"other": "text"}, {"clashes": "text"}


@pytest.fixture
def commit(scratch, parts):
    """The task's work, which passes the project's check unless the file `clashes` is there too."""
    scratch.commit({".hermes.md": sop("test ! -e work || test ! -e clashes")})
    parts.work("echo text > work")
    return export(parts.workspace, parts.journal.task.base).head


@pytest.fixture
def verified(parts, commit):
    parts.journal.record(Evidence("verified", commit))
    parts.journal.record(Ended("completed", "verified", commit=commit))
    return commit


def head(scratch):
    return scratch.git("rev-parse", "HEAD")


def everything(scratch):
    return scratch.git("for-each-ref", "refs/heads"), scratch.git("status", "--porcelain")


@pytest.mark.parametrize("way", WAYS)
def test_verified_work_lands_as_it_is_and_only_once(scratch, parts, verified, way):
    WAYS[way](parts.delivery)
    assert head(scratch) == scratch.git("rev-parse", "hguard/T-001") == verified
    assert parts.delivery.apply(force=False) == "it was applied already"
    assert parts.journal.all(Applied) == [Applied("fast-forwarded main", verified)]
    assert not parts.journal.events(Check, Waived)


@pytest.mark.parametrize("way", WAYS)
def test_a_verdict_without_its_evidence_moves_nothing(scratch, parts, commit, way):
    parts.journal.record(Evidence("needs-review", commit))
    parts.journal.record(Ended("completed", "verified", commit=commit))
    before = everything(scratch)
    with pytest.raises(HguardError, match="does not show"):
        WAYS[way](parts.delivery)
    assert everything(scratch) == before


@pytest.mark.parametrize("way", WAYS)
def test_the_ledger_is_asked_again_when_the_branch_is_there_already(scratch, parts, verified, way):
    parts.delivery.land_unasked(no_apply=True, may_have_moved=False)
    parts.journal.record(Ended("declined", reason="not wanted"))
    before = everything(scratch)
    with suppress(HguardError):
        WAYS[way](parts.delivery)
    assert everything(scratch) == before and "hguard/T-001" in before[0] and head(scratch) != verified


def test_a_merge_that_slipped_past_its_checks_does_not_land(scratch, parts, verified, monkeypatch):
    newer = head(scratch.commit(GREEN))
    monkeypatch.setattr(parts.delivery, "_checked", lambda landing, plan, *_: plan)
    with pytest.raises(HguardError, match="does not show"):
        parts.delivery.apply(force=False)
    assert head(scratch) == newer


def test_a_run_leaves_a_moved_branch_alone_and_says_why(scratch, parts, verified):
    newer = head(scratch.commit(GREEN))
    WAYS["run"](parts.delivery)
    assert (head(scratch), parts.journal.task.branch) == (newer, "hguard/T-001")
    assert "has moved" in parts.journal.last(Unapplied).why


@pytest.mark.parametrize("way", ["queue", "apply"])
def test_the_ledger_has_evidence_for_the_merge_that_landed(scratch, parts, verified, way):
    newer = head(scratch.commit(GREEN))
    WAYS[way](parts.delivery)
    evidence = parts.journal.last(Evidence)
    assert (evidence.outcome, evidence.onto, evidence.commit) == ("verified", newer, head(scratch))
    assert scratch.git("log", "-1", "--format=%P").split() == [newer, verified]


def test_a_red_combination_lands_only_by_force_and_that_is_recorded(scratch, parts, verified):
    newer = head(scratch.commit(RED))
    WAYS["queue"](parts.delivery)
    with pytest.raises(RedCombination, match="tests: exit code 1"):
        parts.delivery.apply(force=False)
    assert head(scratch) == newer and "does not pass" in parts.journal.last(Unapplied).why
    parts.delivery.apply(force=True)
    assert parts.journal.all(Waived) == [Waived(head(scratch))] and scratch.read("work") == "text\n"


def test_a_commit_that_comes_during_the_checks_stops_the_landing(scratch, parts, verified):
    scratch.commit(GREEN)
    with (
        parts.journal.listening(lambda: scratch.commit(RED), Evidence),
        pytest.raises(HguardError, match="changed again"),
    ):
        parts.delivery.apply(force=False)
    assert not (scratch.project / "work").exists()


def test_work_joins_uncommitted_work_without_moving_the_branch(scratch, parts, verified):
    before = head(scratch.write(GREEN))
    parts.delivery.apply(force=False)
    assert (head(scratch), scratch.read("work"), scratch.read("other")) == (before, "text\n", "text")
    assert parts.journal.last(Applied).commit is None


@pytest.mark.parametrize(
    ("newer", "error", "verdict"),
    [(GREEN, None, "accepted"), (RED, RedCombination, "needs-review"), ({"work": "mine"}, Conflict, "accepted")],
)
def test_an_acceptance_stands_unless_the_combination_is_red(scratch, parts, commit, newer, error, verdict):
    parts.journal.record(Ended("needs-review", "needs-review", commit=commit))
    before = head(scratch.commit(newer))
    with pytest.raises(error) if error else nullcontext():
        parts.delivery.apply(False, Ended("completed", "accepted", commit=commit))
    task = parts.journal.task
    assert (task.verdict, bool(task.branch)) == (verdict, verdict == "accepted")
    assert task.applied == (head(scratch) != before) == (error is None)
