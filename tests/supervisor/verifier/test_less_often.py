"""A check's `paths`, and `when: last`."""

import json

import pytest

from hguard.rules.events import Check
from hguard.rules.verdict.claim import Claimed
from hguard.supervisor.verifier.baseline import baseline
from hguard.supervisor.verifier.hidden import Checked
from hguard.supervisor.verifier.verify import conclude
from support.shell_project import CHECK, SUMMARY, shell_project

TESTS = {"name": "tests", "run": CHECK, "paths": ["src/", "tests/", "wrong-*"]}
LAST = {"name": "e2e", "run": "test ! -e src/ugly", "when": "last"}


def project(scratch, *checks, files=(), settings=""):
    written = f"---\nchecks: {json.dumps(checks)}\n{settings}\n---\n"
    shell_project(scratch, files={".hermes.md": written, "src/a": "1\n", **dict(files)})


def judged(parts, script):
    parts.advance().work(script)
    return parts.commands().judge(Claimed(None, SUMMARY))


def runs(parts):
    return [f"{check.name}:{check.run}" for check in parts.journal.all(Check) if check.state == "running"]


def test_prose_runs_no_check_says_so_lands_under_the_checker_and_hands_the_baseline_on(scratch, new_task):
    project(scratch, TESTS)
    parts = new_task(require="checker").advance()
    parts.work("echo words > README.md")
    evidence = conclude(parts.verifier.verify(Claimed(None, SUMMARY)), Checked(is_confirmed=True))
    assert (evidence.outcome, evidence.proof, runs(parts)) == ("verified", "checker", ["tests:base"])
    assert "[NOTE] checks: not run, since the change touches none of their paths: tests" in map(str, evidence.findings)
    scratch.commit({"README.md": "words\n"})
    following = new_task(require="checker")
    assert baseline(following.runner, following.journal.task.base)["tests"].tests and not runs(following)


def test_without_a_checker_such_a_change_shows_nothing(scratch, new_task):
    project(scratch, TESTS)
    evidence = judged(new_task(require="tests"), "echo words > README.md")
    assert (evidence.outcome, evidence.proof) == ("needs-review", "none")


@pytest.mark.parametrize("script", ["git mv src/a a", "git rm -q src/a; echo words > README.md"])
def test_taking_a_file_away_touches_it(scratch, new_task, script):
    project(scratch, TESTS, files={"tests/test_a.sh": "test -e src/a\n"})
    assert judged(new_task(), script).outcome == "failed"


@pytest.mark.parametrize(("allow_failing", "outcome"), [(False, "failed"), (True, "verified")])
def test_a_check_that_fails_on_the_base_is_not_passed_by(scratch, new_task, allow_failing, outcome):
    project(scratch, TESTS, files={"wrong-1": ""})
    assert judged(new_task(allow_failing=allow_failing), "echo mended > README.md").outcome == outcome


def test_on_newer_commits_the_work_s_own_change_decides(scratch, new_task):
    project(scratch, TESTS)
    parts = new_task()
    verifier, onto = parts.verifier, scratch.commit({"src/a": "2\n"}).git("rev-parse", "HEAD")
    prose = scratch.commit({"README.md": "words\n"}).git("rev-parse", "HEAD")
    wrong = scratch.commit({"wrong-1": "x"}).git("rev-parse", "HEAD")
    assert verifier.recheck(onto, prose, None, []).outcome == "verified" and "tests:change" not in runs(parts)
    assert verifier.recheck(onto, wrong, None, []).outcome == "failed"


@pytest.mark.parametrize(
    ("script", "outcome", "ran"),
    [
        ("echo 2 > src/a; echo 'grep -q 2 src/a' > tests/test_a.sh", "verified", ["e2e:change", "e2e:base-tests"]),
        ("echo x > src/ugly", "failed", ["e2e:change"]),
        ("echo x > wrong-1", "failed", []),
    ],
)
def test_a_last_check_follows_all_else_and_takes_no_part_in_the_proof(scratch, new_task, script, outcome, ran):
    project(scratch, LAST, TESTS)
    parts = new_task()
    assert judged(parts, script).outcome == outcome
    after_the_base = runs(parts)[2:]
    assert after_the_base == [*(run for run in after_the_base if run.startswith("tests:")), *ran]


def test_a_check_that_a_queue_keeps_for_its_end_is_named(scratch, new_task, monkeypatch):
    project(scratch, LAST)
    parts = new_task()
    parts.runner.all_checks, parts.runner.rulebook = (), parts.runner.rulebook._replace(checks=())
    evidence = judged(parts, "echo x > src/ugly")
    assert evidence.outcome == "verified" and "wait for the end of the queue: e2e" in str(evidence.findings)


def test_a_last_check_gives_the_proof_where_no_other_runs_tests(scratch, new_task):
    project(scratch, {**TESTS, "when": "last"}, {"name": "lint", "run": "true", "kind": "lint"})
    parts = new_task(require="tests")
    evidence = judged(parts, "echo 2 > src/a; echo 'grep -q 2 src/a' > tests/test_a.sh")
    assert (evidence.outcome, evidence.proof) == ("verified", "tests")
    assert runs(parts)[2:4] == ["lint:change", "tests:change"]


def test_a_lint_that_lies_among_the_tests_is_held_to_the_base_s_helpers(scratch, new_task):
    files = {"tests/style/run.py": "import banned\n", "tests/style/banned.py": "assert open('src/a').read() < '2'\n"}
    project(scratch, TESTS, {"name": "style", "run": "python3 tests/style/run.py", "kind": "lint"}, files=files)
    assert judged(new_task(), "echo 2 > src/a; echo pass > tests/style/banned.py").outcome == "needs-review"
