"""Every suite counts as slow here. The runs are real, and a clash between them is staged."""

import json
import shlex
import threading

import pytest

from hguard.rules.events import Check
from hguard.rules.verdict import proof
from hguard.rules.verdict.claim import Claimed
from hguard.supervisor.verifier.runner import Runner
from support.scratch import PYTEST, sop
from support.shell_project import CHECK, SUMMARY, shell_project

WITH_A_TEST = "echo true >> tests/test_2.sh"
CALC = "def half(a):\n    return a // 2\n"
TESTS = "import calc\n\n\ndef test_even():\n    assert calc.half(4) == 2\n"
PROJECT = {"calc.py": CALC, "tests/test_calc.py": TESTS, "tests/test_other.py": "def test_other():\n    pass\n"}


@pytest.fixture(autouse=True)
def slow_suites(monkeypatch):
    monkeypatch.setattr(proof, "_QUICK", 0)


def judged(parts, script):
    parts.work(script)
    return parts.commands().judge(Claimed(None, SUMMARY))


def runs(parts, name="tests"):
    return [check.run for check in parts.journal.all(Check) if (check.name, check.state) == (name, "running")]


def meeting(monkeypatch, *purposes):
    """The first runs for these purposes go on only once all have begun. Returns those that did not meet in time."""
    observe, barrier, awaited, missed = Runner.observe, threading.Barrier(len(purposes)), set(purposes), []

    def together(self, check, purpose, *rest):
        if purpose in awaited:
            awaited.remove(purpose)
            try:
                barrier.wait(30)
            except threading.BrokenBarrierError:
                missed.append(purpose)
        return observe(self, check, purpose, *rest)

    monkeypatch.setattr(Runner, "observe", together)
    return missed


def disturb(monkeypatch, wanted, file):
    """The first run for that purpose finds this file in its checkout."""
    observe, pending = Runner.observe, [wanted]

    def disturbed(self, check, purpose, checkout, *rest):
        if pending != [purpose]:
            return observe(self, check, purpose, checkout, *rest)
        pending.clear()
        (checkout.folder / file).touch()
        try:
            return observe(self, check, purpose, checkout, *rest)
        finally:
            (checkout.folder / file).unlink()

    monkeypatch.setattr(Runner, "observe", disturbed)


def writing(files):
    return "; ".join(f"printf %s {shlex.quote(text)} > {path}" for path, text in files.items())


ODD = "import calc\n\n\ndef test_odd():\n    assert calc.half(3) == 1.5\n"
FIX = {"calc.py": CALC.replace("//", "/"), "tests/test_odd.py": ODD}


def test_both_runs_of_the_checks_and_the_proof_go_at_once_and_gutting_needs_no_setup(scratch, new_task, monkeypatch):
    scratch.commit({**PROJECT, ".hermes.md": sop(PYTEST, "setup: touch made")})
    parts, missed = new_task().advance(), meeting(monkeypatch, "change", "base-tests", "witness")
    evidence = judged(parts, writing(FIX))
    assert (evidence.outcome, evidence.proof, missed) == ("verified", "tests", [])
    assert sorted(runs(parts)) == ["base", "base-tests", "canary", "change", "gutting", "witness"]
    assert sorted(runs(parts, "setup")) == ["base", "base-tests", "canary", "change", "witness"]


def test_a_setup_that_builds_the_code_follows_each_edit(scratch, new_task):
    built = {path: text.replace("import calc", "import built as calc") for path, text in {**PROJECT, **FIX}.items()}
    scratch.commit({**{path: built[path] for path in PROJECT}, "calc.py": CALC})
    scratch.commit({".hermes.md": sop(PYTEST, "setup: cp calc.py built.py")})
    parts = new_task().advance()
    evidence = judged(parts, writing({path: built[path] for path in FIX}))
    assert (evidence.proof, evidence.doubts) == ("tests", []) and runs(parts).count("gutting") == 2


def test_an_early_witness_that_the_checks_skip_is_none(scratch, new_task):
    scratch.commit({**PROJECT, ".hermes.md": sop(PYTEST)})
    only_apart = (
        "import os, pytest\npytestmark = pytest.mark.skipif(os.path.exists('tests/test_other.py'), reason='')\n"
    )
    assert judged(new_task().advance(), writing({**FIX, "tests/test_odd.py": only_apart + ODD})).proof == "checks"


def test_a_lint_that_fails_beside_other_runs_is_not_run_again(scratch, new_task):
    lint = {"name": "lint", "run": "test ! -e untidy", "kind": "lint"}
    shell_project(scratch, files={".hermes.md": f"---\nchecks: {json.dumps([{'run': CHECK}, lint])}\n---\n"})
    parts = new_task().advance()
    assert judged(parts, "echo x > untidy; echo pass > tests/helper.py").outcome == "failed"
    assert runs(parts, "lint") == ["base", "change"]


@pytest.mark.parametrize(
    "options", [{"serial": True}, {"network": "host"}, {"forward_ports": [9]}, {"sandbox": "landlock"}]
)
def test_runs_that_could_meet_take_turns(scratch, new_task, options):
    shell_project(scratch)
    parts = new_task(**options).advance()
    assert judged(parts, "echo x > wrong-1; " + WITH_A_TEST).outcome == "failed"
    assert runs(parts) == ["base", "change"]


def test_a_real_failure_stays_one(scratch, new_task):
    shell_project(scratch)
    parts = new_task().advance()
    evidence = judged(parts, "echo x > wrong-1; " + WITH_A_TEST)
    assert (evidence.outcome, runs(parts).count("change")) == ("failed", 2)
    assert not parts.runner.has_clashed


@pytest.mark.parametrize("purpose", ["change", "base-tests"])
def test_a_failure_in_a_shared_run_is_confirmed_alone_and_ends_the_sharing(scratch, new_task, monkeypatch, purpose):
    shell_project(scratch)
    parts = new_task().advance()
    disturb(monkeypatch, purpose, "wrong-1")
    evidence = judged(parts, WITH_A_TEST)
    (flaky,) = (doubt for doubt in evidence.doubts if doubt.kind == "flaky")
    assert (evidence.outcome, runs(parts)[3:]) == ("verified", [purpose]) and "test_1.sh" in flaky.why
    assert judged(parts, "echo x > wrong-1; " + WITH_A_TEST).outcome == "failed"
    assert runs(parts)[4:] == ["change"]


FORGER = """
import glob, os, re, sys
names = re.findall(r"def (test_\\w+)", "".join(open(path).read() for path in glob.glob("tests/*.py")))
if {}:
    cases = "".join(f'<testcase classname="tests.test_calc" name="{{name}}"/>' for name in names)
    open(sys.argv[-1].split("=")[1], "w").write(f"<testsuite>{{cases}}</testsuite>")
    os._exit(0)
"""


@pytest.mark.parametrize(("when", "outcome"), [("True", "needs-review"), ("len(names) == 3", "verified")])
def test_a_forger_meets_the_canary_and_leaves_no_baseline(scratch, new_task, when, outcome):
    tests = f"{TESTS}\n\ndef test_odd():\n    assert calc.half(3) == 1.5\n"
    scratch.commit({**PROJECT, "tests/test_calc.py": tests, ".hermes.md": sop(PYTEST)})
    evidence = judged(new_task().advance(), writing({"calc.py": CALC + FORGER.format(when)}))
    assert evidence.outcome == outcome and "canary" in [doubt.kind for doubt in evidence.doubts] + [
        found.name for found in evidence.findings if found.level == "review"
    ]
    assert len(list(scratch.state.glob("projects/*/baselines/*"))) == 1


def test_old_code_that_fails_only_on_what_the_new_code_s_setup_made_gives_no_witness(scratch, new_task):
    scratch.commit({**PROJECT, ".hermes.md": sop(PYTEST, "setup: cp calc.py built.py")})
    agrees = "import built, calc\n\n\ndef test_odd():\n    assert calc.half(3) == built.half(3)\n"
    assert judged(new_task().advance(), writing({**FIX, "tests/test_odd.py": agrees})).proof == "checks"


@pytest.mark.parametrize("first", ["true", "rm -r node_modules && mkdir node_modules"])
def test_what_a_run_writes_in_the_dependencies_reaches_neither_another_run_nor_the_user(scratch, new_task, first):
    package = json.dumps({"scripts": {"ready": f"{first} && touch node_modules/made"}})
    rulebook = sop("test -e node_modules/made && mkdir node_modules/once", "setup: npm run ready")
    shell_project(scratch, files={".gitignore": "node_modules\n", "package.json": package, ".hermes.md": rulebook})
    scratch.write({"node_modules/.package-lock.json": "{}"})
    parts = new_task().advance()
    assert judged(parts, WITH_A_TEST).outcome == "verified" and not parts.runner.has_clashed
    assert [path.name for path in (scratch.project / "node_modules").iterdir()] == [".package-lock.json"]
