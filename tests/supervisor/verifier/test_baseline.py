import json
import os
from functools import partial

import pytest

from hguard.rules.events import Check
from hguard.rules.verdict.claim import Claimed
from hguard.supervisor.base.errors import UsageError
from hguard.supervisor.base.worker import Background
from hguard.supervisor.verifier.baseline import baseline, warnings
from hguard.supervisor.workspace import outputs
from support.scratch import sop
from support.shell_project import CHECK, SUMMARY, shell_project


@pytest.fixture
def runs_anew(new_task):
    """Takes the baseline for a new task, and tells whether the checks had to run for that."""

    def take(**options):
        parts = new_task(**options)
        assert list(baseline(parts.runner, parts.journal.task.base)) == ["tests"]
        return bool(parts.journal.all(Check))

    return take


def test_the_same_content_is_not_run_twice(scratch, runs_anew):
    shell_project(scratch)
    assert runs_anew()
    scratch.git("commit", "--allow-empty", "-m", "the same tree")
    os.environ["NOT_PASSED_IN"] = "changed"
    assert not runs_anew(max_tokens=5)


CHANGES = {
    "a tracked file": lambda scratch: scratch.commit({"new": "text"}),
    "a variable's value": lambda scratch: os.environ.update(MODE="on"),
    "the path": lambda scratch: os.environ.update(PATH=f"{os.environ['PATH']}:/opt/bin"),
    "a file deep in a lent folder": lambda scratch: scratch.write({"data/deep/rows": "2"}, scratch.home),
    "a file deep in a dependency": lambda scratch: scratch.write({"node_modules/left/index.js": "2"}),
}


@pytest.mark.parametrize("change", CHANGES)
def test_whatever_a_check_can_see_is_in_the_key(scratch, runs_anew, change):
    shell_project(scratch, files={".gitignore": "node_modules\n", "node_modules/left/index.js": "1"})
    scratch.write({"data/deep/rows": "1"}, scratch.home)
    os.environ["MODE"] = "off"
    options = {"env": ["MODE"], "lend": [str(scratch.home / "data")]}
    assert runs_anew(**options) and not runs_anew(**options)
    CHANGES[change](scratch)
    assert runs_anew(**options)


def test_so_are_the_sandboxs_terms(scratch, runs_anew):
    shell_project(scratch)
    terms = [{}, {"network": "none"}, {"allow_hosts": ["a.invalid"]}, {"max_file_size": 2**30}]
    assert [runs_anew(**options) for options in terms] == [True] * 4


def test_a_run_that_could_reach_a_local_service_is_not_kept(scratch, runs_anew):
    shell_project(scratch)
    assert runs_anew(network="host") and runs_anew(network="host")


def test_only_a_failure_that_is_seen_now_excuses_anything(scratch, runs_anew):
    shell_project(scratch, files={"wrong-1": ""})
    assert [runs_anew(), runs_anew(), runs_anew(allow_failing=True)] == [True, False, True]


def test_a_damaged_baseline_is_taken_again(scratch, runs_anew):
    shell_project(scratch)
    runs_anew()
    (kept,) = scratch.state.glob("projects/*/baselines/*")
    kept.write_bytes(kept.read_bytes()[:20])
    assert [runs_anew(), runs_anew()] == [True, False]


def test_a_check_that_cannot_start_is_named_and_not_kept(scratch, new_task, runs_anew):
    scratch.commit({".hermes.md": sop("no-such-program")})
    parts = new_task()
    with pytest.raises(UsageError, match=r'(?s)"tests" cannot start.*no-such-program.*--allow-failing'):
        warnings(parts.runner, baseline(parts.runner, parts.journal.task.base))
    assert runs_anew()


def land(scratch, parts, script):
    """Returns the outcome. The project gets the same content whatever that is."""
    parts.advance().work(script)
    evidence = parts.commands().judge(Claimed(None, SUMMARY))
    scratch.sh(f"{script}; git add -A; git commit -qm same")
    return evidence.outcome


@pytest.mark.parametrize(
    ("script", "outcome", "is_handed_on"),
    [
        ("echo work > a; echo true > tests/test_2.sh", "verified", True),
        ("echo work > a; echo '# none' > requirements.txt; echo true > tests/test_2.sh", "verified", True),
        ("echo work > a; echo rule > AGENTS.md", "needs-review", False),
        ("echo x > wrong-1", "failed", False),
    ],
)
def test_only_a_verified_commits_results_are_the_next_baseline(scratch, new_task, script, outcome, is_handed_on):
    shell_project(scratch)
    assert land(scratch, new_task(), script) == outcome
    parts = new_task()
    tests = baseline(parts.runner, parts.journal.task.base)["tests"].tests
    assert (bool(parts.journal.all(Check)), len(tests)) == ((False, 2) if is_handed_on else (True, 1))


def test_results_are_not_handed_on_to_other_surroundings(scratch, new_task, runs_anew):
    shell_project(scratch, files={".gitignore": "node_modules\n", "node_modules/left/index.js": "1"})
    assert land(scratch, new_task(), "echo work > a") == "verified"
    assert runs_anew(network="none") and not runs_anew()
    scratch.write({"node_modules/left/index.js": "2"})
    assert runs_anew()


def test_nor_those_of_a_run_that_had_files_beside_the_commit(scratch, new_task, runs_anew):
    shell_project(scratch, files={".gitignore": "out\n"}, settings="output_dir: out")
    parts = new_task()
    outputs.remember(parts.workspace.folder, "out")
    assert land(scratch, parts, "echo work > a; mkdir out; echo result > out/b") == "verified"
    assert runs_anew()


def test_tasks_that_start_together_take_one_baseline(scratch, new_task):
    scratch.commit({".hermes.md": sop("sleep 0.5")})
    tasks = [new_task() for _ in range(3)]
    taking = [Background(partial(baseline, parts.runner, parts.journal.task.base)) for parts in tasks]
    assert [one.result()["tests"].exit_code for one in taking] == [0, 0, 0]
    assert sum(bool(parts.journal.all(Check)) for parts in tasks) == 1


@pytest.mark.parametrize(
    ("script", "allow_failing", "ran"),
    [
        ("echo work > a", False, []),
        ("echo work > a", True, []),
        ("echo tidy > untidy.txt", False, ["lint"]),
        ("echo > ruff.toml; echo work > a", False, ["lint"]),
    ],
)
def test_a_left_out_lint_is_tried_again_only_if_it_may_be_mended(scratch, new_task, script, allow_failing, ran):
    lint = {"name": "lint", "run": "! grep -H ugly untidy.txt", "kind": "lint", "optional": True}
    checks = json.dumps([{"name": "tests", "run": CHECK}, lint])
    shell_project(scratch, files={".hermes.md": f"---\nchecks: {checks}\n---\n", "untidy.txt": "ugly\n"})
    assert land(scratch, new_task(allow_failing=allow_failing), script) == "verified"
    parts = new_task(allow_failing=allow_failing)
    assert ("lint" in baseline(parts.runner, parts.journal.task.base)) == ("untidy" in script)
    assert [check.name for check in parts.journal.all(Check) if check.state == "running"] == ran
