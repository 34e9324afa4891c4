"""The proof, wherever it is shown, and what `require` does with work that falls short."""

import json

import pytest

from hguard.supervisor import api
from support.alert_services import Webhook
from support.scratch import COMMIT, FINISH, FIX, NOTE, STEPS
from support.screens import Terminal

IRRELEVANT = "echo 'VERSION = 1' >> calc.py"
TRIPLE = (
    r"printf '\n\ndef triple(a):\n    return 3 * a\n' >> calc.py; "
    r"printf 'from calc import triple\n\n\ndef test_triple():\n    assert triple(2) == 6\n' > tests/test_triple.py"
)


@pytest.fixture
def green(calc):
    calc.sh(f"{FIX}; git commit -qam fixed")
    return calc


def test_checks_alone_cannot_be_mistaken_for_a_task_done(green):
    green.config('[alerts]\nnotify = ["completed"]\n')
    with Webhook() as hook:
        result = green.run(f"{IRRELEVANT}; {FINISH}", env=hook.environ, expect=0)
        card = json.dumps(green.events("alert"))
    words = "checks pass; nothing shows that the task was done"
    assert result.task["proof"] == "checks" and hook.received
    for text in (
        result.stderr,
        card,
        *(green.hguard("status", "T-001", *more).stdout for more in ([], ["--markdown"])),
    ):
        assert words in text
    for text in (green.read("STATE.md"), green.hguard("status").stdout, green.hguard("monitor", "--once").stdout):
        assert "checks only" in text


def test_an_answer_and_a_waiver_say_what_they_are(notes):
    answer = notes.run(f"{STEPS}; hguard done --summary 'It is in notes.txt'", "--no-commit", expect=0)
    assert answer.task["proof"] == "none" and "T-001 completed (unchecked)" in answer.stderr
    notes.run(NOTE, task="another", expect=1)
    notes.hguard("accept", "T-002", expect=0)
    assert notes.task("T-002")["proof"] == "none" and "accepted by you" in notes.hguard("status", "T-002").stdout


def test_work_that_falls_short_goes_back_and_can_be_mended(green):
    told = "grep -cE 'requires tests|2 more tries' $HGUARD_CONTEXT"
    script = f"{told}; {IRRELEVANT}; {FINISH}; {TRIPLE}; {COMMIT}; hguard done"
    result = green.run(script, "--require=tests", expect=0)
    assert "agent | 2\n" in result.stderr and "[FAIL] proof: the user requires tests" in result.stderr
    assert (result.task["proof"], result.task["violations"], result.task["applied"]) == ("tests", 0, True)


@pytest.mark.parametrize(
    "then", ["true", "hguard done", f"for n in 1 2 3 4; do {IRRELEVANT}; {COMMIT}; hguard done; done"]
)
def test_otherwise_it_waits_for_the_user_without_blame(green, then):
    main = green.git("rev-parse", "main")
    result = green.run(f"{IRRELEVANT}; {FINISH}; {then}", "--require=tests", expect=4)
    task, warnings = result.task, [result.stderr.count(f"You have {left}") for left in ("2 more tries", "one more try")]
    assert warnings == [1, then.startswith("for")]
    assert (task["proof"], task["needs"], task["violations"], green.events("alert")) == ("checks", "review", 0, [])
    assert green.git("rev-parse", "main") == main and len(green.events("verifying")) <= 3


@pytest.mark.parametrize(("flags", "code"), [([], 4), (["--require=checks"], 0)])
def test_the_project_can_require_and_the_flag_has_the_last_word(scratch, flags, code):
    scratch.with_calculator("require: tests").config('require = "checks"\n').sh(f"{FIX}; git commit -qam fixed")
    scratch.run(f"{IRRELEVANT}; {FINISH}", *flags, expect=code)


def test_the_api_has_the_proof(green, monkeypatch):
    for name, value in green.env.items():
        monkeypatch.setenv(name, value)
    task = api.run(
        "the task", green.project, api.Options(command=["bash", "-c", f"{TRIPLE}; {FINISH}"], require="tests")
    )
    assert (task.status, task.proof, task.doubts) == ("completed", "tests", [])


def test_init_asks_on_a_terminal_and_recommends_the_checker(scratch):
    with Terminal.hguard(scratch, "init") as terminal:
        terminal.shows("(recommended)", "[checker]")
        terminal.press("\r")
        assert terminal.exit_code() == 0
    assert "\nrequire: checker\n" in scratch.read(".hermes.md")


def on_a_branch(scratch, script):
    scratch.sh(f"git checkout -qb theirs; {script}; {COMMIT}")


@pytest.mark.parametrize(
    ("script", "flags", "code", "proof"),
    [
        (TRIPLE, ["--require=tests"], 0, "tests"),
        (IRRELEVANT, [], 0, "checks"),
        (IRRELEVANT, ["--require=tests"], 4, "checks"),
        ("sed -i 's/2 \\* a/a/' calc.py", [], 1, "none"),
        ("sed -i '/test_double/,$d' tests/test_calc.py", [], 4, "checks"),
    ],
    ids=["witness", "idle", "idle and required", "broken", "test removed"],
)
def test_verify_gives_a_runs_verdict_and_changes_nothing(green, script, flags, code, proof):
    on_a_branch(green, script)
    before = green.sh("git for-each-ref; git status --porcelain --ignored")
    assert json.loads(green.hguard("verify", "--json", *flags, expect=code).stdout)["proof"] == proof
    assert green.sh("git for-each-ref; git status --porcelain --ignored") == before
    assert green.tasks() == [] and not list(green.state.glob("projects/verify-*"))


def test_verify_takes_its_settings_from_the_base(green):
    on_a_branch(green, "sed -i 's/2 \\* a/a/' calc.py; printf -- '---\\nchecks: []\\n---\\n' > .hermes.md")
    report = green.hguard("verify", "theirs", "--base", "main", "--markdown", expect=1).stdout
    assert "test\\_double" in report.replace("test_double", "test\\_double")


def test_verify_takes_a_commit_that_no_branch_holds(green):
    on_a_branch(green, TRIPLE)
    commit = green.git("rev-parse", "HEAD")
    green.sh("git checkout -q main; git branch -qD theirs")
    assert "tests: shown by the agent's tests" in green.hguard("verify", commit, expect=0).stdout


@pytest.mark.parametrize(
    ("words", "message"),
    [(["nowhere"], "names no commit"), (["HEAD", "--base", "HEAD"], "--base"), (["--require=checker"], "--task")],
)
def test_verify_says_what_is_wrong_with_its_arguments(green, words, message):
    assert message in green.hguard("verify", *words, expect=2).stderr
