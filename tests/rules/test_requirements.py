import re
from pathlib import Path

import pytest

from hguard.rules.events import (
    Asked,
    Disputed,
    Doubted,
    Message,
    PhaseBegan,
    PhaseEnded,
    Requirement,
    RequirementResult,
)
from hguard.rules.findings import OWN_NAMES
from hguard.rules.formats.procedure import parse_procedure
from hguard.rules.verdict import requirements as rules
from hguard.rules.verdict.checks import CheckRun

PASS, FAIL, TIMED_OUT = CheckRun(0), CheckRun(1), CheckRun(137, stopped="it ran out of time")
TASK = "Make `parse()` accept a **trailing**\r\n  comma. Don’t touch the “lexer”. 支持中文。"


def requirement(keep=False):
    return Requirement("R-1", "text", "quote", "true", keep, False, 1)


def result(state, keep=False, edge=False):
    return RequirementResult("R-1", "its text", "its quote", keep, edge, state, "its output")


@pytest.mark.parametrize(
    "quote", ["make parse() accept", "a trailing comma.", '"Don\'t touch the "lexer""', "中文", "accept a trailing…"]
)
def test_a_quote_stands_however_it_is_typed(quote):
    assert rules.stands_in(quote, ["another text", TASK])


@pytest.mark.parametrize("quote", ["", " . ", "a", "()", "accept a comma", "accept ... comma", "touch the parser"])
def test_a_quote_that_is_not_there_or_says_nothing(quote):
    assert not rules.stands_in(quote, [TASK])


@pytest.mark.parametrize(
    ("task", "named"),
    [
        ("Do what SPEC.md says.", ["SPEC.md", "docs/SPEC.md"]),
        ("See `docs/SPEC.md`.", ["docs/SPEC.md", "SPEC.md"]),
        ("按照SPEC.md实现", ["SPEC.md", "docs/SPEC.md"]),
        ('Follow "my plan.txt"', ["my plan.txt"]),
        ("See OLD-SPEC.md, SPEC.mdx and a.python", []),
    ],
)
def test_the_files_that_a_task_names(task, named):
    found = rules.named_files(task, ["SPEC.md", "docs/SPEC.md", "my plan.txt", "src/a.py"])
    assert sorted(found) == sorted(named)


@pytest.mark.parametrize(
    ("keep", "run", "why"),
    [
        (False, FAIL, None),
        (True, PASS, None),
        (False, PASS, "passes on the base"),
        (True, FAIL, "fails on the base"),
        (False, TIMED_OUT, "no result"),
    ],
)
def test_what_the_base_must_show(keep, run, why):
    refusal = rules.refusal_on_base(requirement(keep), run)
    assert why in refusal if why else refusal is None


@pytest.mark.parametrize(
    ("runs", "on_base", "state"),
    [
        ([], None, "unconfirmed"),
        ([PASS, PASS], None, "confirmed"),
        ([PASS, PASS], FAIL, "confirmed"),
        ([PASS, PASS], PASS, "void"),
        ([FAIL, FAIL], None, "failed"),
        ([TIMED_OUT, FAIL], None, "failed"),
        ([PASS, FAIL], None, "flaky"),
        ([FAIL, PASS], None, "flaky"),
    ],
)
def test_the_state_of_a_requirement(runs, on_base, state):
    assert rules.state_of(requirement(), runs, on_base) == state


@pytest.mark.parametrize(
    ("other", "level", "doubts"),
    [
        (result("withdrawn"), "pass", 0),
        (result("failed"), "fail", 0),
        (result("failed", keep=True), "fail", 0),
        (result("failed", edge=True), "pass", 1),
        (result("failed", keep=True, edge=True), "fail", 0),
        *((result(state), "review", 0) for state in ("flaky", "void", "unconfirmed", "harness")),
    ],
)
def test_what_the_results_add_up_to_and_no_finding_has_their_output(other, level, doubts):
    findings, found = rules.judge_requirements([result("confirmed"), other])
    assert ([finding.level for finding in findings], len(found)) == ([level], doubts)
    assert "its output" not in repr([findings, found])


@pytest.mark.parametrize(
    "results", [[], [result("withdrawn")], [result("confirmed", keep=True)], [result("confirmed", edge=True)]]
)
def test_guards_and_corners_alone_show_nothing(results):
    assert [finding.level for finding in rules.judge_requirements(results)[0]] == ["review"]


def test_where_the_base_does_it_all_only_tests_may_change():
    already = RequirementResult("R-1", "text", "quote", True, False, "confirmed", already=True)
    assert [finding.level for finding in rules.judge_requirements([already])[0]] == ["pass"]
    assert not rules.judge_needless([already], ["tests/test_a.py"])
    assert not rules.judge_needless([already, result("confirmed")], ["a.py"])
    assert "done --already" in rules.judge_needless([already], ["a.py"]).advice
    assert not rules.judge_needless([already, result("withdrawn")], ["a.py"]), "more was asked, and has lost its test"
    assert [finding.level for finding in rules.judge_requirements([already, result("withdrawn")])[0]] == ["review"]


@pytest.mark.parametrize(
    ("output", "has_loaded"),
    [
        ("ERROR ../hidden/test_a.py - ImportError: cannot import name 'triple'", False),
        ("ERROR: file or directory not found: test_a.py", False),
        ("3 deselected in 0.01s", False),
        ("ImportError: Failed to import test module: test_a", False),
        ("  File 'a.py', line 1\nSyntaxError: invalid syntax", False),
        ("bash: line 1: pytst: command not found", False),
        ("sh: 1: grpe: not found", False),
        ("GET /a: not found", True),
        ("FAIL\texample.org/a [build failed]", False),
        ("FAILED test_a.py::test_it - ImportError: cannot import name 'triple'\n1 failed, 2 deselected", True),
        ("ERROR test_a.py::test_it - KeyError", True),
        ("prog: error: unrecognized arguments: --verbose", True),
        ("grep: NEWS.md: No such file or directory", True),
        ("  File 'a.py', line 1, in <module>\nModuleNotFoundError: No module named 'reqests'\n", False),
        ("ImportError: cannot import name 'tripple' from 'calc' (/work/calc.py)", False),
        ("ImportError: cannot import name 'triple' from 'calc' (/work/calc.py)", True),
        ("ModuleNotFoundError: No module named 'calc.triple'", True),
        ("ModuleNotFoundError: No module named 'calc.other'\n\nRan 1 test in 0.0s\n\nFAILED (errors=1)", True),
        ("Error: Cannot find module 'chai'\n    at load\n\nNode.js v20.1.0", False),
        ("Error [ERR_MODULE_NOT_FOUND]: Cannot find module '/work/triple.js' imported\n\nNode.js v20.1.0", True),
    ],
)
def test_a_failure_before_any_test_is_told_from_a_tests_own(output, has_loaded):
    assert rules.did_not_load(CheckRun(1, output=output), ["Add triple()"]) != has_loaded


def test_a_check_cannot_take_the_name_of_a_finding():
    sources = (file for layer in ("rules", "supervisor") for file in (Path(__file__).parents[2] / layer).rglob("*.py"))
    texts = (file.read_text() for file in sources if file.parent.name != "stages")  # no rule goes by a stage's own name
    assert {name for text in texts for name in re.findall(r'Finding\(\s*"(\w+)"', text)} <= OWN_NAMES
    checks = "".join(f"- {{name: {name}, run: 'true'}}\n" for name in ("checker", "R-1", "unit"))
    names = [check.name for check in parse_procedure(f"---\nchecks:\n{checks}---\n").checks]
    assert names == ["checker (check)", "R-1 (check)", "unit"]


def phase(name, *said, failure=None, commit="base", heard=1):
    return [PhaseBegan(name, "agent"), *said, PhaseEnded(name, failure, commit, heard)]


def test_specify_is_due_again_after_a_failure_or_a_message():
    assert rules.progress_of(phase("specify") + phase("specify", heard=2)).heard == 2
    assert rules.progress_of(phase("specify", failure="it crashed") + phase("review")).heard == 0


def test_a_review_counts_for_its_commit_until_the_hidden_tests_change():
    def after(*more):
        progress = rules.progress_of([*phase("specify"), *phase("review", Doubted("harm"), commit="a"), *more])
        return progress.reviewed, progress.doubts

    assert after(*phase("appeal")) == after(*phase("review", commit="b", failure="it crashed")) == ("a", ["harm"])
    assert after(*phase("review", commit="b")) == ("b", [])
    assert after(*phase("specify", heard=2))[0] is None


def test_an_appeal_that_broke_off_was_not_heard():
    history = [Disputed("R-1", "why"), *phase("appeal", failure="stopped"), Disputed("R-2", "why"), *phase("appeal")]
    assert rules.progress_of(history).appealed == {"R-2"}


def test_questions_are_open_until_the_user_speaks():
    asked = phase("specify", Asked("One?"), Asked("Two?"), Asked("One?"))
    assert rules.progress_of([*asked, Asked("The maker's?")]).questions == ["One?", "Two?"]
    assert not rules.progress_of([*asked, Message("Yes.")]).questions


@pytest.mark.parametrize(("named", "missing"), [("tests/.", None), ("tests//a.py", None), ("other/.", "other/.")])
def test_a_hidden_folder_is_found_however_the_command_spells_it(named, missing):
    assert rules.missing_file(f'cp -r "$HGUARD_HIDDEN/{named}" tests', ["tests/a.py"]) == missing
