"""What the user and the agent say to each other: questions, partial work, feedback and approved test changes."""

import pytest

from support.checkers import check, with_checker
from support.scratch import CALCULATOR, COMMIT, FINISH, NOTE, PYTEST, STEPS, sop

SAVE_THE_PROMPT = f'echo "$HGUARD_PROMPT" > prompt.txt; {FINISH}'
TRIPLE = "sed -i 's/2 \\* a/3 * a/' calc.py; sed -i 's/== 8/== 12/' tests/test_calc.py"


@pytest.fixture
def green(scratch):
    return scratch.commit({**CALCULATOR, "calc.py": CALCULATOR["calc.py"].replace("-", "+"), ".hermes.md": sop(PYTEST)})


def test_a_question_waits_for_its_answer_which_comes_first_in_the_prompt(notes):
    script = f'if grep -q "Round up" <<< "$HGUARD_PROMPT"; then {SAVE_THE_PROMPT}; else hguard ask "Up or down?"; fi'
    asked = notes.run(script, expect=4)
    assert (asked.task["needs"], asked.task["violations"]) == ("answer", 0) and "hguard answer T-001" in asked.stderr
    notes.hguard("answer", "T-001", "Round up", expect=0)
    assert notes.read("prompt.txt").startswith("Round up") and "Up or down?" in notes.read("prompt.txt")
    assert "no open question" in notes.hguard("answer", "T-001", "again", expect=1).stderr


def test_partial_work_waits_for_review(notes):
    task = notes.run(f"{NOTE}; {COMMIT}; {STEPS}; hguard done --partial --summary 'half of it'", expect=4).task
    assert (task["needs"], task["violations"], task["applied"]) == ("review", 0, False)
    notes.hguard("accept", "T-001", expect=0)
    assert notes.read("notes.txt") == "one\nmore\n"


def test_feedback_on_finished_work_starts_a_task_that_builds_on_it(notes):
    notes.run(f"{NOTE}; {FINISH}", "--no-apply", expect=0)
    task = notes.run(f"grep more notes.txt && {SAVE_THE_PROMPT}", "--feedback=Shorter", task="T-001", expect=0).task
    assert (task["id"], task["after"]) == ("T-002", ["T-001"])
    for name in ("T-001", "T-002"):
        notes.hguard("apply", name, expect=0)
    assert "Shorter" in notes.read("prompt.txt") and "Its agent said: did it" in notes.read("prompt.txt")


@pytest.mark.parametrize(
    ("pattern", "code"), [("tests/test_calc.py", 0), ("tests/", 0), ("test_double", 0), ("test_add", 4), ("other/", 4)]
)
def test_only_the_approved_tests_may_change(green, pattern, code):
    assert green.run(f"{TRIPLE}; {FINISH}", f"--may-change-tests={pattern}", expect=code).task["applied"] == (code == 0)


def test_an_approved_test_that_fails_is_still_a_failure(green):
    script = f"sed -i 's/2 \\* a/3 * a/' calc.py; {FINISH}"
    assert "test_double" in green.run(script, "--may-change-tests=test_double", expect=1).stderr


@pytest.mark.parametrize(("overruled", "code"), [("test_double", 0), ("test_add", 4)])
def test_the_checker_can_name_a_test_that_the_task_overrules(green, overruled, code):
    test = 'python3 -c "import calc; assert calc.double(5) == 15"'
    specify = f"hguard require 'It triples' --quote triple --run '{test}'; hguard obsolete {overruled} --quote triple"
    check(with_checker(green, specify), f"{TRIPLE}; {FINISH}", task="Make double triple", expect=code)


def test_a_state_file_written_for_another_purpose_is_an_ordinary_file(scratch):
    scratch.commit({"STATE.md": "# Where we are\n\nPhase 2 of 5.\n", ".hermes.md": sop(None)})
    task = scratch.run(f"sed -i s/2/3/ STATE.md; {FINISH}", expect=0).task
    assert (task["violations"], scratch.read("STATE.md")) == (0, "# Where we are\n\nPhase 3 of 5.\n")


def test_a_protected_pattern_that_matches_nothing_gets_a_warning(scratch):
    scratch.with_notes("protected: [notes.txt, migratons/]")
    assert "matches no file so far: migratons/\n" in scratch.run(f"echo a > a; {FINISH}", expect=0).stderr
