"""benchmarks/patches.py, on one issue with a right patch and a wrong one, and a scripted checker."""

import sys
from pathlib import Path

from support.checkers import APPLES, FRUIT, PEARS, with_checker, with_fruit

SCRIPT = Path(__file__).parents[2] / "benchmarks/patches.py"


def test_both_error_rates_are_printed_for_each_proof_and_the_project_is_left_alone(scratch):
    issue = scratch.home / "issues/fruit"
    with_fruit(scratch).write({"task.md": FRUIT, "right/.keep": "", "wrong/.keep": ""}, issue)
    (issue / "project").symlink_to(scratch.project)
    for label, work in (("right", APPLES), ("wrong", PEARS)):
        scratch.sh(f"{work}; git diff > {issue}/{label}/a.patch; git checkout -q .")
    before = scratch.sh("git for-each-ref; git status --porcelain --ignored")
    printed = scratch.sh(f"{sys.executable} {SCRIPT} {issue.parent} --checker checker --proof checks --proof checker")
    assert "| checks | 1 of 1 (21% to 100%) | - | 0 of 1 (0% to 79%) |" in printed
    assert "| checker | 0 of 1 (0% to 79%) | - | 0 of 1 (0% to 79%) |" in printed
    assert scratch.sh("git for-each-ref; git status --porcelain --ignored") == before
    with_checker(scratch, "exit 3")  # which must not count as wrong work that was caught
    again = f"{sys.executable} {SCRIPT} {issue.parent} --checker checker --proof checker 2>&1 || true"
    assert "got no verdict under checker" in scratch.sh(again)
