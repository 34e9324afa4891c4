"""The proof, wherever it is shown, and what `require` does with work that falls short."""

import json

import pytest

from hguard.supervisor import api
from hguard.supervisor.session.settings import StandIns, read_settings
from hguard.supervisor.store.project import open_project
from support.alert_services import Webhook
from support.scratch import COMMIT, FINISH, FIX, NOTE, STEPS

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
    assert "agent | 2\n" in result.stderr and "[FAIL] proof: nothing shows that the task was done" in result.stderr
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


@pytest.mark.parametrize(
    ("settings", "config", "given", "required"),
    [
        ("", "", {"agent": "mine"}, "checker"),
        ("", 'agent = "mine"', {}, "checker"),
        ("", 'agent = "mine"', {"command": ["true"]}, "tests"),
        ("", 'checker = "mine"', {"command": ["true"]}, "checker"),
        ("", "", {"agent": "mine", "no_commit": True}, "checks"),
        ("checks: []", "", {"agent": "mine"}, "checks"),
        ("checks: []", "", {"agent": "mine", "checker": "mine"}, "checker"),
        ("require: checks", "", {"agent": "mine"}, "checks"),
        ("", 'require = "checks"', {"agent": "mine"}, "checks"),
    ],
)
def test_the_default_is_the_most_that_can_be_shown(scratch, monkeypatch, settings, config, given, required):
    scratch.with_defaults().config(f'{config}\n[agents.mine]\ncommand = ["true"]')
    scratch.commit({".hermes.md": f"---\nattempts: 1\n{settings}\n---\n"})
    monkeypatch.setenv("HOME", str(scratch.home))
    monkeypatch.chdir(scratch.project)
    project = open_project(create=True)
    settings = read_settings(project, "the task", api.Options(**given), scratch.project, None, StandIns())
    assert settings.options.require == required


def test_a_named_agent_is_checked_unasked_and_the_run_says_so(green):
    script = f"[ $HGUARD_ROLE = maker ] || exec hguard done; {IRRELEVANT}; {FINISH}"
    green.with_defaults().config(f"[agents.mine]\ncommand = {json.dumps(['bash', '-c', script])}")
    said = green.hguard("run", "Add triple", "--agent=mine", "--attempts=1", expect=4).output
    assert "A second agent" in said and "costs tokens" in said and "--require tests" in said


@pytest.mark.parametrize(("held_out", "code", "proof"), [("VERSION", 0, "tests"), ("add", 4, "checks")])
def test_held_out_tests_are_a_witness_if_they_fail_on_the_base(green, held_out, code, proof):
    green.write({"held/test_held.py": f"import calc\n\n\ndef test_it():\n    assert calc.{held_out}\n"}, green.home)
    result = green.with_defaults().run(f"{IRRELEVANT}; {FINISH}", "--holdout", green.home / "held", expect=code)
    assert result.task["proof"] == proof


def on_a_branch(scratch, script):
    scratch.sh(f"git checkout -qb theirs; {script}; {COMMIT}")


@pytest.mark.parametrize(
    ("script", "flags", "code", "proof"),
    [
        (TRIPLE, [], 0, "tests"),
        (IRRELEVANT, ["--require=checks"], 0, "checks"),
        (IRRELEVANT, [], 4, "checks"),
        ("sed -i 's/2 \\* a/a/' calc.py", [], 1, "none"),
        ("sed -i '/test_double/,$d' tests/test_calc.py", [], 4, "checks"),
    ],
    ids=["witness", "idle", "idle and required", "broken", "test removed"],
)
def test_verify_gives_a_runs_verdict_and_changes_nothing(green, script, flags, code, proof):
    on_a_branch(green.with_defaults(), script)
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
