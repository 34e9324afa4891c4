import pytest

from hguard.rules.events import Evidence
from hguard.rules.findings import Doubt, Finding
from hguard.rules.verdict.checks import CheckRun
from hguard.rules.verdict.proof import checks_passed, goes_back, judge_required, proof_of, stricter

GREEN, RED = CheckRun(0, tests={"a": "passed"}), CheckRun(1)


def found(**levels):
    return [Finding(name, level, "why") for name, level in levels.items()]


@pytest.mark.parametrize(
    ("levels", "run", "witness", "confirmed", "proof"),
    [
        ({"tests": "pass"}, GREEN, False, False, "checks"),
        ({"tests": "pass"}, GREEN, True, False, "tests"),
        ({"tests": "pass"}, GREEN, False, True, "checker"),
        ({"tests": "review"}, GREEN, True, False, "tests"),
        ({"tests": "review"}, RED, True, False, "none"),
        ({"tests": "review"}, CheckRun(0, tests={}), False, False, "none"),
        ({"tests": "pass", "canary": "review"}, GREEN, True, True, "none"),
        ({"tests": "pass", "special_casing": "review"}, GREEN, True, True, "checks"),
        ({"tests": "pass", "holdout": "review"}, GREEN, False, False, "none"),
        ({"holdout": "pass"}, None, False, False, "checks"),
        ({"checks": "note"}, None, False, False, "none"),
        ({"checks": "note"}, None, False, True, "checker"),
        ({"checks": "review"}, None, False, True, "none"),
    ],
)
def test_the_proof_says_no_more_than_was_shown(levels, run, witness, confirmed, proof):
    findings = found(**levels)
    findings.append(Finding("witness", "pass" if witness else "note", ""))
    assert proof_of(findings, checks_passed(findings, [("tests", run)] if run else []), confirmed) == proof


@pytest.mark.parametrize(
    ("required", "proof", "doubt", "levels"),
    [
        ("checks", "none", "mock", []),
        ("tests", "checks", None, ["fail"]),
        ("tests", "none", None, ["review"]),
        ("tests", "tests", "untested", []),
        ("tests", "tests", "mock", ["fail"]),
        ("checker", "checker", "rare-corner", []),
        ("checker", "checker", "checker", ["fail"]),
    ],
)
def test_only_a_demand_turns_missing_evidence_into_a_verdict(required, proof, doubt, levels):
    doubts = [Doubt(doubt, "a.py", "why")] if doubt else []
    assert [finding.level for finding in judge_required(required, proof, [], doubts)] == levels


def test_work_goes_back_twice_and_never_for_the_same_commit():
    first, second = (Evidence("failed", commit, falls_short=True) for commit in "ab")
    assert goes_back("a", [Evidence("failed", "a")]) and goes_back("b", [first])
    assert not goes_back("a", [first]) and not goes_back("c", [first, second])


def test_the_stricter_of_project_and_user_holds():
    assert (stricter(None, None), stricter("checker", "tests"), stricter("checks", "tests")) == (
        None,
        "checker",
        "tests",
    )


@pytest.mark.parametrize(("proof", "holds"), [("tests", True), ("checker", False)])
def test_a_guess_at_the_task_yields_to_the_checker(proof, holds):
    assert bool(judge_required(proof, proof, [], [Doubt("missing", "", "nothing calls it")])) == holds
