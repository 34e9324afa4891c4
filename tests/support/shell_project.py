"""A project whose tests are lines of shell, so that a verification costs next to nothing, and agents for it.

The test `tests/test_N.sh` fails once the file `wrong-N` exists.
"""

import json

from support.scratch import COMMIT, STEPS, sop, wait_for

CHECK = (
    "failed=0; { echo '<testsuite>'; for test in tests/*.sh; do echo \"<testcase name='$test'>\"; "
    "sh $test >&2 || { failed=1; echo '<failure/>'; }; echo '</testcase>'; done; echo '</testsuite>'; } > {junit}; "
    "exit $failed"
)
SUMMARY = "I read the whole project with care, and here is my answer: all of it is in good order, as far as I can see."
DONE = f"hguard defer --all --reason 'not mine'; {STEPS}; hguard done --summary '{SUMMARY}'"


def shell_project(scratch, tests=1, files=None, settings=""):
    guards = {f"tests/test_{number}.sh": f"test ! -e wrong-{number}\n" for number in range(1, tests + 1)}
    return scratch.commit({**guards, ".hermes.md": sop(CHECK, settings), **(files or {})})


def add(name):
    return f"echo work >> {name}; {COMMIT}"


def break_test(number=1):
    return add(f"wrong-{number}")


def empty_test(number=1):
    return f": > tests/test_{number}.sh; {break_test(number)}"


class Latch:
    """Holds agents, which need `flags` and run `wait`, until the test lets them go."""

    def __init__(self, scratch, name="latch"):
        self._folder = scratch.home / name
        self._folder.mkdir()
        self.flags = ["--lend", str(self._folder)]
        self.wait = f"hguard heartbeat held; until [ -e {self._folder}/open ]; do sleep 0.1; done"

    def open(self):
        (self._folder / "open").touch()


def queue_file(scratch, texts, name="queue.md"):
    """It lies outside the project, whose tree it would otherwise make dirty."""
    scratch.write({name: "".join(f"- {text}\n" for text in texts)}, scratch.home)
    return str(scratch.home / name)


def wait_until_held(scratch, process, *task_ids):
    def is_held(task_id):
        assert process.poll() is None, process.log.read_text()
        shown = scratch.hguard("log", task_id, "--json")
        return shown.returncode == 0 and any(e["kind"] == "heartbeat" for e in json.loads(shown.stdout)["events"])

    for task_id in task_ids:
        wait_for(lambda task_id=task_id: is_held(task_id), f"the agent of {task_id}")


def vouched_commits(events):
    """The commits that these events, as `hguard log --json` prints them, allow a branch to move to."""
    return {
        event["data"].get("commit")
        for event in events
        if (event["kind"], event["data"].get("outcome")) == ("verification", "verified")
        or (event["kind"], event["data"].get("verdict")) == ("ended", "accepted")
        or event["kind"] == "waived"
    } - {None}
