import json

from hguard.supervisor.base.files import is_held
from support.scratch import FINISH, wait_for

TASKS = "# Tonight\n- [x] Add the importer\n- [ ] Add the exporter\n\n## Learned\n- the cache is cold\n"


def test_a_dry_run_lists_both_and_needs_no_agent(notes):
    notes.write({"tasks.md": TASKS})
    assert notes.hguard("run", "--from", "tasks.md", "--dry-run", expect=0).stdout.splitlines() == [
        "tasks.md: 1 task found, 2 left out.",
        "",
        "Tasks, in order:",
        "  line 3: Add the exporter",
        "",
        "Left out:",
        "  line 2: [x] Add the importer (it is done)",
        "  line 6: the cache is cold (it is a note)",
    ]
    found = json.loads(notes.hguard("run", "--from", "tasks.md", "--dry-run", "--json", expect=0).stdout)
    assert found["tasks"] == [{"text": "Add the exporter", "line": 3}]
    assert found["left_out"][1] == {"text": "the cache is cold", "line": 6, "why": "it is a note"}
    assert "goes with --from" in notes.hguard("run", "Add a", "--dry-run", "--", "true", expect=2).stderr
    assert json.loads(notes.hguard("status", "--json", expect=0).stdout)["tasks"] == []


def test_a_run_says_first_what_it_found_and_nothing_open_is_no_error(notes):
    notes.write({"tasks.md": TASKS})
    result = notes.hguard("run", "--from", "tasks.md", "--", "bash", "-c", f"echo a > a; {FINISH}", expect=0)
    assert result.stdout.startswith("tasks.md: 1 task found, 2 left out.") and "1 task: 1 done\n" in result.stdout
    notes.write({"tasks.md": TASKS.replace("[ ]", "[x]")})
    result = notes.hguard("run", "--from", "tasks.md", "--json", expect=0)
    assert "0 tasks found, 3 left out. Nothing is open." in result.stderr and json.loads(result.stdout)["tasks"] == []


def test_tasks_come_through_a_pipe_and_the_same_ones_do_not_run_again(notes):
    notes.commit({"tasks.md": TASKS})
    run = f"cat tasks.md | hguard run --from - --json \"$@\" -- bash -c 'echo a > a; {FINISH}'"
    assert notes.call(["bash", "-c", run, "-", "--detach"], expect=0).stderr.startswith("-: 1 task found, 2 left out.")
    wait_for(lambda: not is_held(next(notes.state.glob("projects/*/queues/*/lock"))))
    again = json.loads(notes.call(["bash", "-c", run], expect=0).stdout)
    assert [(task["id"], task["queue"], task["sessions"]) for task in again["tasks"]] == [("T-001", "-", 1)]
    assert "1 task found" in notes.call(["bash", "-c", "hguard run --dry-run --from <(cat tasks.md)"], expect=0).stdout
    assert "No tasks came through the pipe" in notes.hguard("run", "--from", "-", expect=2).stderr
