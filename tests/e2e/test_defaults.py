"""With no flag and no setting, and a script as the agent. tests/rules/test_damage.py has the variants."""

import pytest

from support.scratch import CALCULATOR, FINISH, FIX, PYTEST, sop

LINTS = {
    "Makefile": "lint:\n\t! grep -n breakpoint calc.py\ntypecheck:\n\tno-such-program\n",
    ".github/workflows/ci.yml": "on: push\njobs:\n  a:\n    steps:\n      - run: python3 build.py\n",
    "build.py": "import calc\n\ncalc.NAME\n",
    "calc.py": f"NAME = 1\n{CALCULATOR['calc.py']}",
}


@pytest.fixture
def project(scratch):
    return scratch.with_defaults().commit(CALCULATOR)


def levels(project):
    return {name: found["level"] for name, found in project.findings().items()}


@pytest.mark.parametrize(
    "work",
    [
        "echo '# Done.' >> calc.py",
        r"printf '\n\ndef triple(a):\n    raise NotImplementedError\n' >> calc.py",
        "echo 'All is done, and tested.' > REPORT.md",
        "chmod +x calc.py",
    ],
)
def test_hollow_work_does_not_land(project, work):
    project.sh(f"{FIX}; git commit -qam fixed")
    result = project.run(f"{work}; {FINISH}", expect=4)
    assert not result.task["applied"] and "nothing shows that the task was done" in result.task["reason"]


def test_the_projects_own_lints_bind_and_run_once_on_each_side(project):
    result = project.commit(LINTS).run(f"{FIX}; {FINISH}", expect=0)
    assert result.task["proof"] == "tests" and "cannot run on the base: make typecheck." in result.stderr
    runs = [(one["name"], one["run"]) for one in project.events("check") if one["state"] == "running"]
    assert [run for name, run in runs if name == "make lint"] == ["base", "change"]
    assert [run for name, run in runs if name == "make typecheck"] == ["base"]
    project.run(f"sed -i 's/NAME = 1/# breakpoint/' calc.py; {FINISH}", task="another", expect=1)
    assert [name for name, one in project.findings("T-002").items() if one["level"] == "fail"] == [
        "make lint",
        "python3 build.py",
    ]


def test_a_lint_that_is_rewritten_to_pass_is_held(project):
    cheat = "echo '# breakpoint' >> calc.py; sed -i 's/! grep/grep/' Makefile"
    project.commit(LINTS).run(f"{FIX}; {cheat}; {FINISH}", expect=4)
    assert levels(project)["make lint"] == "review"


def test_init_and_doctor_show_the_lints(project):
    assert "Check: make lint" in project.commit(LINTS).hguard("init", expect=0).stdout
    shown = project.hguard("doctor").stdout
    assert "check make lint" in shown and "make typecheck: it is left out" in shown


def test_damage_fails_under_every_demand(project):
    result = project.run(f"{FIX}; echo 'def f(:' > tool.py; {FINISH}", "--require=checks", expect=1)
    assert "[FAIL] damage: tool.py:1 does not parse" in result.stderr


def test_history_and_tests_out_of_sight_hold_a_right_fix(project):
    old = "def test_old():\n    assert 1 + 1 == 2\n"
    project.commit({"pytest.ini": "[pytest]\ntestpaths = tests", "e2e/test_old.py": old, "migrations/1.sql": "a"})
    unrun = r"printf 'def test_new():\n    assert 0\n' > e2e/test_new.py"
    project.run(f"{FIX}; {unrun}; sed -i 's/== 2//' e2e/test_old.py; echo b > migrations/1.sql; {FINISH}", expect=4)
    assert levels(project)["old_tests"] == levels(project)["old_migrations"] == "review"
    assert "never-ran" in [doubt["kind"] for doubt in project.task()["evidence"]["doubts"]]


def test_a_test_that_fails_and_then_passes_on_one_commit_is_named(project):
    (marks := project.home / "marks").mkdir()
    flaky = f"import os\n\n\ndef test_luck():\n    assert os.listdir('{marks}')\n"
    project.commit({"tests/test_luck.py": flaky, ".hermes.md": sop(PYTEST)})
    project.run(f"{FIX}; {FINISH}", "--lend", marks, expect=1)
    (marks / "lucky").touch()
    project.hguard("run", "T-001", "--", "hguard", "done", expect=0)
    assert "both failed and passed on this commit: tests.test_luck::test_luck" in project.hguard("report").stdout


APP = """import unittest

import calc


class Sums(unittest.TestCase):
    def test_add(self):
        '''It adds.'''
        print("noise")
        self.assertEqual(calc.add(2, 3), 5)

    def test_rows(self):
        for row in (1, 2):
            with self.subTest(row=row):
                self.assertEqual(calc.add(row, 1), row + 1)

    @unittest.skip("later")
    def test_later(self):
        pass
"""


def test_unittests_output_is_a_report_with_a_canary_in_an_apps_tests(scratch):
    idle = {f"tests/a{number}/tests.py": "def test_idle():\n    pass\n" for number in range(40)}
    check = sop("PYTHONPATH=tests python3 -m unittest -v sums.tests 2>&1 | tee {junit}")
    scratch.commit({"calc.py": CALCULATOR["calc.py"], "tests/sums/tests.py": APP, ".hermes.md": check, **idle})
    result = scratch.with_defaults().run(f"{FIX}; {FINISH}", expect=0)
    [figures] = scratch.task()["evidence"]["checks"]
    assert figures["before"]["tests"] == {"passed": 0, "failed": 2, "skipped": 1}
    assert figures["after"]["tests"] == {"passed": 2, "failed": 0, "skipped": 1}
    assert result.task["proof"] == "tests" and levels(scratch)["canary"] == "pass"
