"""benchmarks/history.py, on a project with one commit of each kind."""

import json
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "benchmarks/history.py"
CODE = "def add(a, b):\n    return a {} b\n"
TESTS = (
    "import unittest\n\nfrom calc import add\n\n\n"
    "class Test(unittest.TestCase):\n    def test_zero(self):\n        assert add(1, 0) == 1\n"
)
MORE = "\n    def test_add(self):\n        assert add(2, 3) == 5\n"


@pytest.fixture
def project(scratch):
    scratch.commit({"calc.py": CODE.format("-"), "test_calc.py": TESTS})
    return scratch.commit({"calc.py": CODE.format("+"), "test_calc.py": TESTS + MORE})


def test_a_fix_earns_tests_and_its_sound_twins_do_not_land(project):
    project.commit({"calc.py": CODE.format("+") + "import os  # noqa\n"})
    before = project.sh("git for-each-ref; git count-objects; git status --porcelain --ignored")
    printed = project.sh(f"{sys.executable} {SCRIPT} . --check 'python3 -m unittest' --json ../rows.json")
    assert "Fixes and features that do not earn `tests`: 0 of 1" in printed
    assert "add test code and pass their own tests: 0 of 1" in printed
    assert "Twins that land: 0 of 3" in printed
    assert "Commits with a doubt other than `untested`: 1 of 2" in printed
    _, fix = json.loads((project.project.parent / "rows.json").read_text())
    assert {(twin["outcome"], twin["proof"]) for twin in fix["twins"].values()} == {("needs-review", "checks")}
    assert project.sh("git for-each-ref; git count-objects; git status --porcelain --ignored") == before


def test_a_commit_whose_checks_do_not_run_is_named(project):
    printed = project.sh(f"{sys.executable} {SCRIPT} . --check no-such-runner")
    assert "do not run here, left out below: 1 of 1" in printed and project.git("rev-parse", "HEAD")[:7] in printed
    assert "Twins that land: 0 of 0" in printed
