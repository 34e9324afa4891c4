from dataclasses import replace

import pytest

from hguard.rules.delivery import (
    APPROVALS,
    TreeState,
    approved,
    is_waiting,
    may_land,
    obstacle_to_landing_unasked,
    was_as_red_before,
    why_red,
)
from hguard.rules.events import Applied, Based, CheckFigures, Ended, Evidence, Note, RunFigures, Verifying, Waived
from hguard.rules.findings import Finding
from hguard.rules.task import Task

TASK = Task("T-001", status="completed", verdict="verified", commit="own")
VERIFIED, ACCEPTED = Evidence("verified", "own"), Ended("completed", "accepted", commit="own")
TOGETHER = Evidence("verified", "merge", onto="newer")


@pytest.mark.parametrize("own", [VERIFIED, ACCEPTED])
@pytest.mark.parametrize(("commit", "more"), [("own", []), ("merge", [TOGETHER]), ("merge", [Waived("merge")])])
def test_approved_work_may_land(own, commit, more):
    assert may_land(TASK, commit, approved([Evidence("failed", "earlier"), own, *more]))
    assert all(isinstance(body, APPROVALS) for body in (own, *more))


UNAPPROVED = {
    "no history": ("own", []),
    "it failed": ("own", [Evidence("failed", "own")]),
    "it needs review": ("own", [Evidence("needs-review", "own"), Ended("needs-review", "needs-review", commit="own")]),
    "a verdict without evidence": ("own", [Ended("completed", "verified", commit="own")]),
    "mere mentions": ("own", [Verifying("own"), Applied("merged", "own"), Note("own")]),
    "another commit was verified": ("own", [Evidence("verified", "earlier")]),
    "only a summary was verified": ("own", [Evidence("verified")]),
    "another commit was accepted": ("own", [Ended("completed", "accepted", commit="earlier")]),
    "an unchecked merge": ("merge", [VERIFIED]),
    "an unchecked merge of accepted work": ("merge", [ACCEPTED]),
    "a red merge": ("merge", [VERIFIED, Evidence("failed", "merge", onto="newer")]),
    "another merge was waived": ("merge", [VERIFIED, Waived("earlier merge")]),
    "only the merge was verified": ("merge", [TOGETHER]),
    "only the merge was waived": ("merge", [Waived("merge")]),
}


@pytest.mark.parametrize("case", UNAPPROVED)
def test_unapproved_work_may_not(case):
    commit, history = UNAPPROVED[case]
    assert not may_land(TASK, commit, approved(history))


@pytest.mark.parametrize(
    "change",
    [*({"status": status} for status in ("active", "incomplete", "needs-review", "declined")), {"commit": None}],
)
def test_an_approval_counts_only_for_a_completed_task_with_a_commit(change):
    task = replace(TASK, **change)
    assert not may_land(task, "own", approved([VERIFIED, ACCEPTED, Evidence("verified")])) and not is_waiting(task)


def test_work_waits_until_it_is_applied():
    assert is_waiting(TASK) and not is_waiting(replace(TASK, applied=True))


@pytest.mark.parametrize("in_a_queue", [False, True])
@pytest.mark.parametrize(
    ("began_dirty", "change", "obstacle"),
    [
        (False, {}, None),
        (False, {"ignored": ["build"]}, None),
        (True, {}, "when the task began"),
        (False, {"dirty": ["a"]}, "there is uncommitted work"),
        (False, {"branch": "other"}, "another branch"),
        (False, {"branch": None}, "another branch"),
        (False, {"head": "newer"}, "has moved"),
    ],
)
def test_unasked_work_lands_only_on_the_project_as_it_was_left(began_dirty, change, obstacle, in_a_queue):
    now = TreeState("base", "main", [], [], False)._replace(**change)
    found = obstacle_to_landing_unasked(Based("base", "base", "main", began_dirty), now, in_a_queue)
    assert found is None if obstacle is None or (in_a_queue and "head" in change) else obstacle in found


@pytest.mark.parametrize(
    ("before", "after", "is_excused"),
    [
        (["a"], ["a"], True),
        (["a", "b"], ["b"], True),
        (["a"], ["b"], False),
        (["a"], ["a", "b"], False),
        ([], ["a"], False),
    ],
)
def test_failures_are_compared_by_name(before, after, is_excused):
    runs = (RunFigures(int(bool(names)), {"failed": len(names)}, names) for names in (before, after))
    evidence = Evidence("failed", "merge", [Finding("tests", "fail", "")], [CheckFigures("tests", "", 0, *runs)])
    assert was_as_red_before(evidence) == is_excused
    assert is_excused or why_red(evidence) == f"{after[-1]} would fail"
