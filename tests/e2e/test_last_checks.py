"""A check with `when: last`: a queue runs it once, and nothing reaches the user's branch before it has passed."""

import json
import os
from contextlib import ExitStack
from unittest.mock import patch

import pytest

from hguard.rules import events
from hguard.rules.schedule import QueueLimits
from hguard.supervisor.base.errors import HguardError
from hguard.supervisor.base.worker import Worker
from hguard.supervisor.reports.view import held_back
from hguard.supervisor.settings.options import Options
from hguard.supervisor.store.project import open_project
from hguard.supervisor.tasks import decide
from hguard.supervisor.tasks.pr import open_pull_request
from hguard.supervisor.tasks.queue import Orders, Queue
from support.parts import STEPS, Parts
from support.scratch import FINISH, wait_for

AGENT = ["--attempts=1", "--", "bash", "-c", f'eval "$(grep -o "do: .*" <<< "$HGUARD_PROMPT" | cut -c5-)"; {FINISH}']
OWN = "hguard-queue/main"


def project(scratch, last, *tasks, files=None):
    checks = [{"name": "tests", "run": "test -e .hermes.md"}, {"name": "e2e", "run": last, "when": "last"}]
    queue = "".join(f"do: echo x > {name}\n" for name in tasks)
    settings = f"---\nsteps: {json.dumps(STEPS)}\nchecks: {json.dumps(checks)}\n---\n"
    return scratch.commit({".hermes.md": settings, "tasks.txt": queue, **(files or {})})


def runs(scratch, name, count):
    checks = [one for number in range(1, count + 1) for one in scratch.events("check", f"T-{number:03d}")]
    return [one["run"] for one in checks if (one["name"], one["state"]) == (name, "running")]


def files(scratch, branch="main"):
    return set(scratch.git("ls-tree", "--name-only", branch).split()) - {".hermes.md", "tasks.txt"}


def test_it_runs_once_and_then_the_work_lands(scratch):
    project(scratch, "! test -e bad", *"abc").hguard("run", "--from", "tasks.txt", "-j2", *AGENT, expect=0)
    assert files(scratch) == {*"abc"} and (scratch.project / "c").exists() and OWN not in scratch.git("branch")
    assert runs(scratch, "e2e", 3).count("change") == 1 and runs(scratch, "tests", 3).count("base") == 1
    assert [(task["applied"], task["onto"], task["postponed"]) for task in scratch.tasks()] == [(True, None, [])] * 3
    scratch.hguard("run", "T-003", "--feedback", "more", "--", "bash", "-c", f"echo x > d; {FINISH}", expect=0)
    assert files(scratch) == {*"abcd"} and runs(scratch, "e2e", 4).count("change") == 2


def test_a_failure_is_traced_to_its_task_and_the_others_can_land(scratch):
    project(scratch, "! test -e bad", "a", "bad", "c")
    said = scratch.hguard("run", "--from", "tasks.txt", *AGENT, expect=1).stderr
    assert "e2e does not pass with the work of T-002" in said and "hguard undo T-002" in said
    assert files(scratch) == set() and files(scratch, OWN) == {"a", "bad", "c"}
    assert "hguard undo T-002" in scratch.hguard("report", expect=0).stdout
    scratch.hguard("undo", "T-002", expect=0)
    scratch.hguard("apply", OWN, expect=0)
    assert files(scratch) == {"a", "c"}


def test_a_queue_that_is_killed_or_stopped_meanwhile_holds_the_work_until_it_is_resumed(scratch):
    (gate := scratch.home / "gate").mkdir()
    project(scratch, f"! test -e a || until test -e {gate}/open; do sleep .1; done", "a")
    queue = scratch.background("run", "--from", "tasks.txt", f"--lend={gate}", *AGENT)
    wait_for(lambda: scratch.running("sleep"))
    queue.kill()
    wait_for(lambda: not scratch.running("sleep"))
    assert files(scratch) == set() and "e2e has not passed" in scratch.hguard("report", expect=0).stdout
    queue = scratch.background("run", "--from", "tasks.txt", "--resume")
    wait_for(lambda: scratch.running("sleep"))
    scratch.hguard("run", "--from", "tasks.txt", "--stop", expect=0)
    assert (queue.wait(), files(scratch), scratch.task()["postponed"]) == (130, set(), ["e2e"])
    (gate / "open").touch()
    scratch.hguard("run", "--from", "tasks.txt", "--resume", expect=0)
    assert files(scratch) == {"a"}


@pytest.mark.parametrize(("first", "landed"), [("a", {"a"}), ("bad", set())])
def test_it_also_runs_when_the_time_is_up_and_only_the_queues_own_branch_gets_the_work(scratch, first, landed):
    def start(job):
        scratch.sh("git checkout -qb release; touch theirs; git add theirs; git commit -qm theirs")
        return Worker(job)

    project(scratch, "! test -e bad", first, "late")
    with patch.dict(os.environ, scratch.env, clear=True):
        own, options = open_project(scratch.project, create=True), Options(attempts=1, command=AGENT[2:])
        orders = Orders(own.root / "tasks.txt", options, own.root, limits=QueueLimits(until=1))
        queue = Queue(own, orders, start, clock=lambda: own.ledger.count(own.id))
        queue.run()
    assert "--until" in queue.stopped and bool(queue.error) != bool(landed)
    assert (files(scratch), files(scratch, "release")) == (landed, {"theirs"})


@pytest.fixture
def ended(scratch):
    """Ends a task as the session of a queue does that has left e2e for last."""

    def end(script, status, verdict, onto):
        made.enter_context((parts := Parts(scratch)).stack)
        parts.journal.record(events.Started(0, "command", onto=onto, postponed=["e2e"]))
        commit = parts.work(script)
        parts.workspace.task_git("fetch", "-q", str(parts.folder.workspace), "+HEAD:work")
        parts.journal.record(events.Evidence("verified" if status == "completed" else status, commit))
        parts.journal.record(events.Ended(status, verdict, None, commit))
        return parts.project, parts.journal.task_id

    with patch.dict(os.environ, scratch.env, clear=True), ExitStack() as made:
        yield end


@pytest.fixture
def stacked(scratch, ended):
    """Puts a task on the branch night."""

    def stack(script, verdict="verified"):
        scratch.sh("git branch night || true")
        decide.apply(*(task := ended(script, "completed", verdict, "night")))
        return task[0]

    return stack


def test_accept_does_not_take_the_work_past_it(scratch, ended):
    project(scratch, "! test -e bad")
    bad, good = (ended(f"touch {name}", "needs-review", "needs-review", OWN) for name in ("bad", "a"))
    with pytest.raises(HguardError, match=r"T-001 was not accepted.*e2e does not pass"):
        decide.accept(*bad)
    scratch.git("branch", OWN)  # as while the queue runs
    decide.accept(*good)
    assert (files(scratch), files(scratch, OWN), scratch.task()["status"]) == (set(), {"a"}, "needs-review")
    decide.apply(good[0], OWN)
    assert files(scratch) == {"a"} and OWN not in scratch.git("branch")


def test_accepting_work_accepts_its_change_to_old_tests(scratch, ended):
    project(scratch, "sh tests/test_e2e.sh", files={"tests/test_e2e.sh": "! test -e a\n"})
    decide.accept(*ended("touch a; echo 'test -e a' > tests/test_e2e.sh", "needs-review", "needs-review", OWN))
    assert "a" in files(scratch)


def test_it_runs_under_a_new_name_too(scratch, stacked):
    project(scratch, "! test -e bad")
    own = stacked("touch bad")
    scratch.sh("sed -i s/e2e/browser/ .hermes.md")
    with pytest.raises(HguardError, match="does not pass with the work of T-001"):
        decide.apply(own, "night")


def test_no_command_takes_the_work_past_it(scratch, stacked):
    project(scratch, "! test -e bad")
    scratch.sh("git init -q --bare ~/remote.git; git remote add origin ~/remote.git; git push -q origin main")
    own = stacked("touch bad", "accepted")
    assert held_back(own, "night")[1:3] == ("hguard apply night", None)
    for command, name in ((decide.apply, "night"), (open_pull_request, "night"), (open_pull_request, "T-001")):
        with pytest.raises(HguardError, match="e2e does not pass with the work of T-001"):
            command(own, name)
    assert held_back(own, "night")[1:3] == ("hguard undo T-001", "T-001")
    scratch.git("branch", "-D", "night")
    with pytest.raises(HguardError, match="e2e does not pass"):
        decide.apply(own, "T-001")
    assert files(scratch) == set() and scratch.sh("git -C ~/remote.git branch").split()[-1:] == ["main"]
    decide.apply(own, "T-001", force=True)
    assert files(scratch) == {"bad"}


def test_a_check_that_fails_on_the_base_blames_no_task(scratch, stacked):
    project(scratch, "exit 3")
    own = stacked("touch a")
    with pytest.raises(HguardError, match="fails without this work too"):
        decide.apply(own, "night")
    assert held_back(own, "night")[1:3] == ("hguard apply night --force", None) and files(scratch) == set()


@pytest.mark.parametrize(("verdict", "culprit"), [("verified", "T-001"), ("accepted", "T-002")])
def test_old_tests_bind_each_task_unless_the_user_has_accepted_their_change(scratch, stacked, verdict, culprit):
    project(scratch, "sh tests/test_e2e.sh", files={"tests/test_e2e.sh": "! test -e a\n"})
    stacked("touch a; echo '! test -e b' > tests/test_e2e.sh", verdict)
    with pytest.raises(HguardError, match=f"with the work of {culprit}"):
        decide.apply(stacked("touch b" if verdict == "accepted" else "touch c"), "night")
