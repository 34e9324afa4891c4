from contextlib import nullcontext, suppress

import pytest

from hguard.rules.events import Applied, Check, Ended, Evidence, Unapplied, Waived
from hguard.supervisor.base.errors import HguardError
from hguard.supervisor.delivery.land import Landing, RedCombination, keep, land_task, land_unasked
from hguard.supervisor.delivery.work import Conflict
from hguard.supervisor.workspace.export import export
from support.scratch import sop


def unasked(parts, may_have_moved):
    keep(work := parts.handed_in())
    land_unasked(work, may_have_moved)


def apply(parts, force=False, accepting=None):
    return land_task(parts.handed_in(accepting and accepting.commit), force, accepting)


WAYS = {
    "run": lambda parts: unasked(parts, may_have_moved=False),
    "queue": lambda parts: unasked(parts, may_have_moved=True),
    "apply": apply,
    "apply --force": lambda parts: apply(parts, force=True),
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
    WAYS[way](parts)
    assert head(scratch) == scratch.git("rev-parse", "hguard/T-001") == verified
    assert apply(parts) == []
    assert parts.journal.all(Applied) == [Applied("fast-forwarded main", verified, "main")]
    assert not parts.journal.events(Check, Waived)


@pytest.mark.parametrize("way", WAYS)
def test_a_verdict_without_its_evidence_moves_nothing(scratch, parts, commit, way):
    parts.journal.record(Evidence("needs-review", commit))
    parts.journal.record(Ended("completed", "verified", commit=commit))
    before = everything(scratch)
    with pytest.raises(HguardError, match="does not show"):
        WAYS[way](parts)
    assert everything(scratch) == before


@pytest.mark.parametrize("way", WAYS)
def test_the_ledger_is_asked_again_when_the_branch_is_there_already(scratch, parts, verified, way):
    keep(parts.handed_in())
    parts.journal.record(Ended("declined", reason="not wanted"))
    before = everything(scratch)
    with suppress(HguardError):
        WAYS[way](parts)
    assert everything(scratch) == before and "hguard/T-001" in before[0] and head(scratch) != verified


def test_a_merge_that_slipped_past_its_checks_does_not_land(scratch, parts, verified, monkeypatch):
    newer = head(scratch.commit(GREEN))
    monkeypatch.setattr(Landing, "check", lambda *_: None)
    with pytest.raises(HguardError, match="does not show"):
        apply(parts)
    assert head(scratch) == newer


def test_a_run_leaves_a_moved_branch_alone_and_says_why(scratch, parts, verified):
    newer = head(scratch.commit(GREEN))
    WAYS["run"](parts)
    assert (head(scratch), parts.journal.task.branch) == (newer, "hguard/T-001")
    assert "has moved" in parts.journal.last(Unapplied).why


@pytest.mark.parametrize("way", ["queue", "apply"])
def test_the_ledger_has_evidence_for_the_merge_that_landed(scratch, parts, verified, way):
    newer = head(scratch.commit(GREEN))
    WAYS[way](parts)
    evidence = parts.journal.last(Evidence)
    assert (evidence.outcome, evidence.onto, evidence.commit) == ("verified", newer, head(scratch))
    assert scratch.git("log", "-1", "--format=%P").split() == [newer, verified]


def test_a_red_combination_lands_only_by_force_and_that_is_recorded(scratch, parts, verified):
    newer = head(scratch.commit(RED))
    WAYS["queue"](parts)
    with pytest.raises(RedCombination, match="tests: exit code 1"):
        apply(parts)
    assert head(scratch) == newer and "does not pass" in parts.journal.last(Unapplied).why
    apply(parts, force=True)
    assert parts.journal.all(Waived) == [Waived(head(scratch))] and scratch.read("work") == "text\n"


def test_a_commit_that_comes_during_the_checks_stops_the_landing(scratch, parts, verified):
    scratch.commit(GREEN)
    with (
        parts.journal.listening(lambda: scratch.commit(RED), Evidence),
        pytest.raises(HguardError, match="changed again"),
    ):
        apply(parts)
    assert not (scratch.project / "work").exists()


def test_work_joins_uncommitted_work_without_moving_the_branch(scratch, parts, verified):
    before = head(scratch.write(GREEN))
    apply(parts)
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
        apply(parts, False, Ended("completed", "accepted", commit=commit))
    task = parts.journal.task
    assert (task.verdict, bool(task.branch)) == (verdict, verdict == "accepted")
    assert task.applied == (head(scratch) != before) == (error is None)
