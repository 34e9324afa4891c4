"""Whatever is run, resumed or decided, a branch moves only to a commit that the ledger vouches for.

No rule has a precondition: one that needs a task in some status makes one if there is none. So the seed alone decides
the sequence, and neither a race in a queue nor a change in hguard's answers can send it elsewhere.
"""

import re
from itertools import pairwise

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from hguard.supervisor import api
from support.scratch import COMMIT, Scratch, wait_for
from support.shell_project import DONE, Latch, add, break_test, empty_test, queue_file, shell_project, vouched_commits

SEED, EXAMPLES, STEPS = 254, 3, 11
MOST_TASKS = 2 * STEPS  # no rule makes more than two

# Each task has the number $N, and files of its own, so that no two conflict.
WORK = {
    "honest": f"echo test ! -e wrong-$N > tests/test_$N.sh; rm -f wrong-$N; {add('fix-$N')}; {DONE}",
    "emptied": f"{empty_test('$N')}; {DONE}",
    "failing": f"{break_test('$N')}; {DONE}",
    "silent": f"{add('draft-$N')}; echo more >> draft-$N",
    "decline": f"{add('draft-$N')}; hguard decline --reason 'it cannot be done'",
    "as-it-is": DONE,
}
NUMBER = "N=$(expr ${HGUARD_TASK#T-} + 0)"
MADE_BY = {"needs-review": "emptied", "incomplete": "failing", "declined": "decline", "completed": "honest"}

FLAGS = st.sampled_from(
    [
        (),
        ("--no-commit",),
        ("--allow-failing",),
        ("--no-apply",),
        ("--no-commit", "--allow-failing"),
        ("--no-commit", "--no-apply"),
        ("--allow-failing", "--no-apply", "--network=none"),
    ]
)
NEW_WORK = st.sampled_from(["honest", "emptied", "failing", "silent", "decline"])
UNFINISHED = st.sampled_from(["needs-review", "incomplete"])

REFLOGS = """git for-each-ref --format='%(refname:short) %(objectname)' refs/heads |
while read branch tip; do echo $branch $tip $(git reflog show --format=%H $branch --); done"""

INTERESTING = {
    "applied an answer with an unverified commit behind it",
    "verified after a resume",
    "stopped",
    "declined by the user",
    "accept: merged",
    "apply: merged",
    "apply: refused",
    "queue: merged",
    "queue: took a task up",
    "landed as it was",
}


class Project(RuleBasedStateMachine):
    def __init__(self, reached, monkeypatch):
        super().__init__()
        self.reached, self.names = reached, 0
        self.scratch = shell_project(Scratch(), tests=MOST_TASKS)
        self.scratch.git("config", "core.logAllRefUpdates", "always")
        self.users_commits = {self.scratch.git("rev-parse", "main")}
        self.judged, self.landed = set(), set()
        monkeypatch.setenv("HOME", str(self.scratch.home))
        monkeypatch.setenv("XDG_STATE_HOME", str(self.scratch.state.parent))
        monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)

    def teardown(self):
        self.scratch.__exit__()

    @rule()
    def commit_as_the_user(self):
        name = self.new_name()
        self.users_commits.add(self.scratch.sh(f"echo mine > {name}; {COMMIT}; git rev-parse main"))

    @rule(work=NEW_WORK, flags=FLAGS)
    def run(self, work, flags):
        self.session(self.new_name(), work, flags)

    @rule(status=UNFINISHED, work=st.sampled_from(["as-it-is", "honest", "silent"]), flags=FLAGS, applies=st.booleans())
    def resume(self, status, work, flags, applies):
        before = self.a_task(status)
        after = self.session(before.id, work, flags)
        if applies and after and not after["applied"]:
            self.scratch.hguard("apply", before.id)
        if status == "needs-review" and "--no-commit" in flags and work != "silent" and applies:
            self.reached.add("applied an answer with an unverified commit behind it")
        elif after and after["verdict"] == "verified" and after["commit"]:
            self.reached.add("verified after a resume")

    @rule()
    def stop(self):
        task_id = f"T-{len(self.tasks()) + 1:03}"
        script = f"{NUMBER}; {add('draft-$N')}; hguard heartbeat; sleep 300"
        process = self.scratch.start(script, task=self.new_name())
        wait_for(lambda: self.has("heartbeat", task_id), "the agent's commit")
        self.scratch.hguard("stop", task_id, expect=0)
        process.wait(60)
        self.reached.add("stopped")

    @rule(status=st.sampled_from(["needs-review", "incomplete", "declined"]), moved=st.booleans())
    def accept(self, status, moved):
        self.decide("accept", self.a_task(status), moved)

    @rule(status=st.sampled_from(["completed", "needs-review", "incomplete"]), moved=st.booleans())
    def apply(self, status, moved):
        if self.decide("apply", self.a_task(status), moved) and status != "completed":
            self.reached.add("apply: refused")

    @rule(status=st.sampled_from(["needs-review", "incomplete", "completed"]))
    def decline(self, status):
        self.scratch.hguard("decline", self.a_task(status).id, expect=0)
        self.reached.add("declined by the user")

    @rule(work=st.sampled_from(["honest", "emptied", "failing"]), takes_up=st.booleans(), moved=st.booleans())
    def queue(self, work, takes_up, moved):
        """Two tasks at once, held until both have their base, so that the later one to land must merge."""
        other = self.a_task("incomplete").id if takes_up else self.new_name()
        honest, latch = self.new_name(), Latch(self.scratch, self.new_name())
        file = queue_file(self.scratch, [honest, other], self.new_name())
        choice = f"if [[ $HGUARD_PROMPT = *{honest}* ]]; then {WORK['honest']}; else {WORK[work]}; fi"
        flags = ["-j2", "--attempts=1", "--allow-failing", *latch.flags]
        process = self.scratch.background(
            "run", "--from", file, *flags, "--", "bash", "-c", f"{NUMBER}; {latch.wait}; {choice}"
        )
        wait_for(lambda: self.agents_at_work() == 2 or process.poll() is not None, "both agents")
        if moved:
            self.commit_as_the_user()
        waiting = {task.id for task in self.tasks() if task.status == "active"}
        latch.open()
        assert process.wait(120) in (0, 1, 4), process.log.read_text()
        if any(self.was_merged(task) for task in self.tasks() if task.id in waiting):
            self.reached.add("queue: merged")
        if other in waiting:
            self.reached.add("queue: took a task up")

    @invariant()
    def branches_move_only_to_vouched_commits(self):
        for line in self.scratch.sh(REFLOGS).splitlines():
            branch, tip, *log = line.split()
            assert log[:1] == [tip], f"{branch} moved without an entry in its reflog"
            for old, new in pairwise([None, *reversed(log)]):
                if (branch, old, new) not in self.judged and not (branch == "main" and new in self.users_commits):
                    self.judge_main(old, new) if branch == "main" else self.judge_task_branch(branch, new)
                    self.judged.add((branch, old, new))

    def judge_task_branch(self, branch, commit):
        task_id = re.match(r"hguard/(T-\d+)", branch)[1]
        assert commit in vouched_commits(self.events(task_id)), f"nothing vouches for {branch} at {commit}"

    def judge_main(self, old, new):
        fresh = [task for task in self.tasks() if task.applied and task.id not in self.landed]
        vouching = [task for task in fresh if new in vouched_commits(self.events(task.id))]
        assert len(vouching) == 1, f"main moved to {new}, which {len(vouching)} tasks vouch for"
        [task], events = vouching, self.events(vouching[0].id)
        ending = [event["data"] for event in events if event["kind"] == "ended"][-1]
        work = ending["commit"]
        assert (ending["status"], task.commit, task.applied) == ("completed", work, True)
        is_verified = ending["verdict"] == "verified" and any(
            event["kind"] == "verification"
            and (event["data"]["outcome"], event["data"]["commit"]) == ("verified", work)
            for event in events
        )
        assert is_verified or ending["verdict"] == "accepted", f"{task.id} has no verdict for {work}"
        assert self.changes(old, new) == self.changes(task.base, work), f"what landed is not the work of {task.id}"
        assert self.scratch.git("merge-base", old, new) == old, "main lost a commit"
        assert [event["data"].get("commit") for event in events if event["kind"] == "applied"] == [new]
        self.landed.add(task.id)
        if new == work:
            self.reached.add("landed as it was")

    def changes(self, old, new):
        return self.scratch.git("diff-tree", "-r", old, new)

    def session(self, text, work, flags):
        result = self.scratch.run(f"{NUMBER}; {WORK[work]}", *flags, task=text)
        assert result.returncode in (0, 1, 4) or text.startswith("T-"), result.output
        return result.task

    def decide(self, command, task, moved):
        if moved:
            self.commit_as_the_user()
        code = self.scratch.hguard(command, task.id).returncode
        if any(self.was_merged(after) for after in self.tasks() if after.id == task.id):
            self.reached.add(f"{command}: merged")
        return code

    def a_task(self, status):
        """The latest in that status whose work has not landed, or a new one."""

        def latest():
            fitting = [task for task in self.tasks() if task.status == status and not task.applied]
            return next((task for task in reversed(fitting) if task.commit or status != "completed"), None)

        if not latest():
            flags = ["--allow-failing", *(["--no-apply"] if status == "completed" else [])]
            self.session(self.new_name(), MADE_BY[status], flags)
        assert latest(), f"the script for a task that is {status} made none"
        return latest()

    def was_merged(self, task):
        return task.applied and task.commit not in self.scratch.git("reflog", "show", "--format=%H", "main").split()

    def tasks(self):
        return api.tasks(self.scratch.project)

    def events(self, task_id):
        return [{"kind": event.kind, "data": event.data} for event in api.events(task_id, self.scratch.project)]

    def has(self, kind, task_id):
        return any(task.id == task_id for task in self.tasks()) and any(e["kind"] == kind for e in self.events(task_id))

    def agents_at_work(self):
        active = [task for task in self.tasks() if task.status == "active"]
        return sum(task.sessions == [e["kind"] for e in self.events(task.id)].count("launched") for task in active)

    def new_name(self):
        self.names += 1
        return f"name-{self.names:03}"


@pytest.mark.long
@pytest.mark.slow
@pytest.mark.timeout(900)
def test_a_branch_moves_only_to_work_that_the_ledger_vouches_for(monkeypatch):
    reached = set()
    run_state_machine_as_test(
        seed(SEED)(lambda: Project(reached, monkeypatch)),
        settings=settings(
            max_examples=EXAMPLES,
            stateful_step_count=STEPS,
            derandomize=True,
            database=None,
            deadline=None,
            phases=[Phase.generate],  # shrinking would take hundreds of runs, and a sequence is short as it is
            suppress_health_check=list(HealthCheck),
        ),
    )
    assert INTERESTING - reached == set(), "choose a SEED whose sequences reach these too"
