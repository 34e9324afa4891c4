import time

import pytest

from hguard.rules.events import Check, Verifying
from hguard.rules.findings import Finding
from hguard.rules.verdict import proof
from hguard.rules.verdict.claim import Claimed
from hguard.supervisor.base.errors import Cancelled
from hguard.supervisor.verifier import verify
from hguard.supervisor.verifier.case import Found
from hguard.supervisor.verifier.runner import Runner
from hguard.supervisor.verifier.stages import proof as stage
from support.parts import SECRET
from support.scratch import PYTEST, sop
from support.shell_project import SUMMARY, shell_project


def judged(parts, script, named=None):
    commit = parts.advance().work(script)
    evidence = parts.commands().judge(Claimed(named, SUMMARY))
    assert evidence.commit == commit
    return evidence


def runs(parts):
    return [check.run for check in parts.journal.all(Check) if check.state == "running"]


@pytest.mark.parametrize(
    ("script", "outcome", "ran"),
    [
        ("echo work > a", "verified", "base change"),
        ("echo x > wrong-1", "failed", "base change"),
        ("echo x > wrong-1; : > tests/test_1.sh", "needs-review", "base change base-tests witness"),
        ("echo x > a; echo 'test -e a' > tests/test_2.sh", "verified", "base change base-tests witness change witness"),
    ],
)
def test_a_commit_gets_the_runs_that_it_needs(scratch, new_task, script, outcome, ran):
    shell_project(scratch)
    parts = new_task()
    assert (judged(parts, script).outcome, runs(parts)) == (outcome, ran.split())


def test_the_evidence_has_the_files_and_the_figures_before_and_after(scratch, new_task):
    shell_project(scratch, tests=2)
    evidence = judged(new_task(), "echo x > wrong-1")
    (check,) = evidence.checks
    assert [(file.status, file.path) for file in evidence.files] == [("A", "wrong-1")]
    assert (check.before.exit_code, check.before.tests["passed"]) == (0, 2)
    assert (check.after.exit_code, check.after.tests["passed"], check.after.tests["failed"]) == (1, 1, 1)


def test_a_false_claim_reaches_no_stage(notes, parts, monkeypatch):
    monkeypatch.setattr(verify, "STAGES", [lambda *_: pytest.fail("a stage ran")])
    evidence = judged(parts, "echo work > a", named="0123456789ab")
    assert evidence.outcome == "failed" and "false-commit" in [finding.violation for finding in evidence.findings]
    assert not parts.journal.all(Verifying)


@pytest.mark.parametrize(("level", "outcome"), [("note", "verified"), ("review", "needs-review"), ("fail", "failed")])
def test_a_new_stage_is_one_function_in_the_list(notes, parts, monkeypatch, level, outcome):
    def names(case, so_far):
        return Found([Finding("names", level, f"{case.claim.changes[0].path}, after {so_far.findings[0].name}")])

    monkeypatch.setattr(verify, "STAGES", [*verify.STAGES, names])
    evidence = judged(parts, "echo work > a")
    assert (evidence.outcome, evidence.findings[-1]) == (outcome, Finding("names", level, "a, after checks"))


def test_without_any_check_the_work_needs_review(scratch, new_task):
    scratch.commit({"notes.txt": "one\n"})
    assert judged(new_task(), "echo work > a").outcome == "needs-review"


def test_an_answer_names_no_commit_even_if_there_is_one(notes, new_task):
    parts = new_task(no_commit=True).advance()
    parts.work("echo work > a")
    evidence = parts.commands().judge(Claimed(None, SUMMARY))
    assert (evidence.outcome, evidence.commit) == ("verified", None)


@pytest.mark.parametrize(("file", "outcome"), [("wanted", "verified"), ("other", "failed")])
def test_the_holdout_has_its_say(notes, new_task, file, outcome):
    notes.write({"held/check": "#!/bin/sh\ntest -e wanted\n"}, notes.home)
    assert judged(new_task(holdout=str(notes.home / "held")), f"echo work > {file}").outcome == outcome


def test_a_checks_output_is_masked_before_the_agent_hears_it(scratch, new_task):
    scratch.commit({".hermes.md": sop("! cat a")})
    outputs = [finding.output.strip() for finding in judged(new_task(), f"echo key {SECRET} > a").findings]
    assert "key ***" in outputs


def test_a_stop_ends_a_running_check_with_no_evidence(scratch, new_task):
    scratch.commit({".hermes.md": sop("test ! -e a || sleep 600")})
    parts = new_task().advance()
    parts.work("echo work > a")
    verifier = parts.verifier
    with parts.journal.listening(parts.loop.stop, Check), pytest.raises(Cancelled):
        verifier.verify(Claimed(None, SUMMARY))


MANY = "".join(f"def f{n}():\n    return {n} + OFFSET\n" for n in range(3))


@pytest.mark.parametrize(
    ("test", "level", "said"),
    [("assert calc.total() == 3", "pass", "emptied"), ("assert calc.NEW", "note", "no assertion caught it")],
)
def test_gutting_with_no_time_still_tries_all_at_once_and_says_one_thing(
    scratch, new_task, monkeypatch, test, level, said
):
    monkeypatch.setattr(proof, "budget", lambda own: 0)
    monkeypatch.setattr(stage, "_RUNS_FOR_A_WITNESS", 0)
    code = f"{MANY}def total():\n    return f0() + f1() + f2()\n"
    old_test = "import calc\ndef test_old():\n    assert calc\n"
    scratch.commit({"calc.py": code.replace("OFFSET", "1"), "test_calc.py": old_test, ".hermes.md": sop(PYTEST)})
    script = (
        f"sed -i 's/ + 1$//' calc.py; echo NEW = 1 >> calc.py; printf 'def test_new():\\n    {test}' >> test_calc.py"
    )
    found = {finding.name: finding for finding in judged(new_task(), script).findings}
    assert found["witness"].level == level and said in found["witness"].why
    assert ("did not reach" in found["gutting"].why) == (level == "pass")


@pytest.mark.parametrize(("tosses", "earned"), [("1010" + "01" * 3, "tests"), ("1010" + "01" + "11", "checks")])
def test_a_test_that_draws_lots_must_be_a_witness_again_and_again(scratch, new_task, monkeypatch, tosses, earned):
    """Its luck is staged: on the commit, without the change, with it, gutted, and then in turns."""
    observe, outcomes = Runner.observe, iter(tosses)

    def tossed(self, check, purpose, checkout, *rest):
        if not purpose.startswith("base"):
            (checkout.folder / "toss").write_text(next(outcomes))
        return observe(self, check, purpose, checkout, *rest)

    monkeypatch.setattr(Runner, "observe", tossed)
    old = {"calc.py": "def half(a):\n    return a // 2\n", "tests/test_0.sh": "true\n"}
    shell_project(scratch, files=old)
    script = "sed -i 's|//|/|' calc.py; echo ': random.toss; grep -q 1 toss' > tests/test_coin.sh"
    assert judged(new_task(serial=True), script).proof == earned


def test_two_tasks_may_make_the_same_commit(notes, new_task):
    first, second = new_task().advance(), new_task().advance()
    assert first.workspace and second.workspace
    now = f"'{int(time.time())} +0000'"
    same = f"export GIT_AUTHOR_DATE={now} GIT_COMMITTER_DATE={now}; echo work > a"
    commit = first.work(same)
    notes.git("fetch", "-q", str(first.folder.workspace), "HEAD:refs/heads/hguard/T-001")
    assert second.work(same) == commit and second.commands().judge(Claimed(None, SUMMARY)).outcome == "verified"


@pytest.mark.parametrize("first", ["true", "rm -r node_modules; mkdir -p node_modules/left"])
def test_the_checks_find_what_the_setup_wrote_among_the_dependencies_and_the_user_does_not(scratch, new_task, first):
    files = {".gitignore": "node_modules\n", "node_modules/left/a": "mine", "node_modules/.vite/stale": ""}
    check = "grep -x made node_modules/left/a && test ! -e node_modules/.vite/stale"
    scratch.commit(
        {
            **files,
            ".hermes.md": sop(
                check, f"setup: '{first}; echo made >> node_modules/left/b; cp node_modules/left/b node_modules/left/a'"
            ),
        }
    )
    assert judged(new_task(), "echo work > a").outcome == "verified"
    assert scratch.read("node_modules/left/a") == "mine" and not (scratch.project / "node_modules/left/b").exists()


@pytest.mark.parametrize("limit", ["MAX_PACK_BYTES", "MAX_CHANGED_FILES", "MAX_CHANGED_BYTES"])
def test_only_the_agent_is_told_what_to_do_about_too_much_work(notes, parts, monkeypatch, limit):
    parts.advance().work("echo work > a; echo more > b")
    monkeypatch.setattr(f"hguard.supervisor.workspace.export.{limit}", 1)
    refused = parts.commands().judge(Claimed(None, SUMMARY)).findings[-1]
    assert "more than" in refused.why and "Take" not in refused.why and "Take large" in str(refused)
