import json
import signal
import subprocess

import pytest

from support.scratch import FINISH, sop, wait_for
from support.screens import Terminal

# The task's text is the shell command that does it.
AGENT = ["--attempts=1", "--", "bash", "-c", f'eval "$(grep -o "do: .*" <<< "$HGUARD_PROMPT" | cut -c5-)"; {FINISH}']


def start_queue(scratch, wrapper, output):
    command = [*wrapper, "hguard", "run", "--from", "tasks.txt", *AGENT]
    return subprocess.Popen(command, cwd=scratch.project, env=scratch.env, stdout=output)


def test_each_task_starts_from_what_has_landed_and_the_queue_resumes(notes):
    tasks = [
        "[x] do: touch ticked",
        "[ ] do: echo a > a",
        "[ ] do: [ -e ~/again ] || { touch ~/again; exit; }; echo b > b",
        "[ ] do: cp a c",
    ]
    notes.write({"tasks.md": "# Tonight\n\n" + "".join(f"- {task}\n" for task in tasks)})
    first = notes.hguard("run", "--from", "tasks.md", *AGENT, expect=1)
    assert "3 tasks: 1 failed, 2 done" in first.stdout and "hguard run T-002" in first.stdout
    assert notes.read("c") == "a\n" and not (notes.project / "ticked").exists()
    again = json.loads(notes.hguard("run", "--from", "tasks.md", "--json", *AGENT, expect=0).stdout)
    assert [(task["id"], task["sessions"], task["applied"]) for task in again["tasks"]] == [
        ("T-001", 1, True),
        ("T-002", 2, True),
        ("T-003", 1, True),
    ]
    assert notes.git("ls-files") == ".hermes.md\na\nb\nc\nnotes.txt"


def test_parallel_work_is_verified_again_when_combined(scratch):
    scratch.commit({".hermes.md": sop("! [ -e left -a -e right ]")})
    scratch.write(
        {"tasks.txt": "".join(f"do: sleep 5; echo x > {name}\n" for name in ("left", "right", "other"))}, scratch.home
    )
    result = scratch.hguard("run", "--from", scratch.home / "tasks.txt", "-j3", *AGENT, expect=1)
    landed = scratch.git("ls-files").split()
    assert "other" in landed and ("left" in landed) != ("right" in landed)
    assert "together with newer commits it does not pass" in result.stdout


def test_a_broken_check_stops_the_queue_at_once(scratch):
    scratch.commit({".hermes.md": sop("no-such-program"), "tasks.txt": "one\ntwo\n"})
    result = scratch.hguard("run", "--from", "tasks.txt", *AGENT, expect=2)
    assert "cannot start" in result.stderr and "not started: two" in result.stdout


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT"])
def test_an_interrupted_queue_stops_its_sessions(notes, name):
    notes.commit({"tasks.txt": "do: sleep 1000\ndo: true\n"})
    queue = start_queue(notes, ["env", "--default-signal"], subprocess.DEVNULL)
    wait_for(lambda: any(task["attempt"] for task in notes.tasks()))
    queue.send_signal(signal.Signals[name])
    assert queue.wait(30) == 130
    assert [(task["status"], task["reason"]) for task in notes.tasks()] == [("incomplete", "interrupted")]
    assert notes.processes() == []


def test_a_queue_under_nohup_outlives_its_terminal_and_its_reader(notes):
    notes.commit({"tasks.txt": "do: sleep 1; echo a > a\ndo: echo b > b\n"})
    queue = start_queue(notes, ["nohup"], subprocess.PIPE)
    assert b"2 tasks found" in queue.stdout.readline() and b"Task created" in queue.stdout.readline()
    queue.stdout.close()
    queue.send_signal(signal.SIGHUP)
    assert queue.wait(60) == 0
    assert (notes.read("a"), notes.read("b")) == ("a\n", "b\n")


def test_a_task_that_a_queue_takes_up_is_not_done_twice(notes):
    for text in ("do: echo a >> a", "do: echo b >> b"):
        notes.run("true", task=text)
    notes.commit({"tasks.txt": "do: echo a >> a\nT-002\n"})
    agent = [*AGENT[:-1], f"hguard defer --all --reason later; {AGENT[-1]}"]
    assert "T-001 hguard ✓ Task completed" in notes.hguard("run", "--from", "tasks.txt", *agent, expect=0).stdout
    notes.hguard("run", "--from", "tasks.txt", *agent, expect=0)
    assert (notes.read("a"), notes.read("b"), len(notes.tasks())) == ("a\n", "b\n", 2)


def test_a_task_resumed_by_itself_lands_as_in_its_queue_and_the_queue_notices(notes):
    once = "do: [ -e ~/again ] || { touch ~/again; exit; }; "
    notes.write({"tasks.txt": f"{once}sleep 1000\n{once}echo b >> b\n"})
    notes.hguard("run", "--from", "tasks.txt", *AGENT, expect=1)
    queue = notes.background("run", "--from", "tasks.txt", *AGENT)
    notes.wait_for_output(queue, "Agent launched")
    notes.hguard("run", "T-002", expect=0)
    notes.hguard("stop", "T-001", expect=0)
    assert queue.wait(60) == 1
    assert [(task["status"], task["applied"]) for task in notes.tasks()] == [("incomplete", False), ("completed", True)]


def test_a_detached_queue_shows_what_waits_takes_an_answer_and_is_stopped(notes):
    asks = "do: [ -e ~/asked ] || { touch ~/asked; hguard ask which; exit; }; echo a > a"
    notes.write({"tasks.txt": f"{asks}\ndo: sleep 1000 (id: slow)\ndo: true (after: slow)\n"})
    assert "--stop" in notes.hguard("run", "--from", "tasks.txt", "--detach", "-j2", *AGENT, expect=0).stdout
    assert "running already" in notes.hguard("run", "--from", "tasks.txt", *AGENT, expect=2).stderr
    asking = wait_for(lambda: [task["id"] for task in notes.tasks() if task["needs"] == "answer"])[0]
    assert "its queue takes it up" in notes.hguard("answer", asking, "that", expect=0).stdout
    wait_for(lambda: notes.task(asking)["applied"])
    (pending,) = json.loads(notes.hguard("status", "--json", expect=0).stdout)["pending"]
    assert pending["title"] == "do: true" and "which is running" in pending["why"]
    notes.hguard("run", "--from", "tasks.txt", "--stop", expect=0)
    assert sorted(task["status"] for task in notes.tasks()) == ["completed", "incomplete"]
    wait_for(lambda: not notes.processes())


def test_on_a_terminal_a_queue_has_a_dashboard(notes):
    notes.write({"tasks.txt": "do: sleep 1000\ndo: true\n"})
    with Terminal.hguard(notes, "run", "--from", "tasks.txt", *AGENT, size=(100, 30)) as terminal:
        terminal.shows("T-001", "working", "Pending", "it waits for its turn")
        terminal.press("q")
        terminal.shows("Stop the queue")
        terminal.press("y")
        assert terminal.exit_code() == 130 and terminal.restored
        terminal.shows("not started: do: true", "hguard run --from tasks.txt --resume")


def test_verified_work_that_had_not_landed_lands_when_the_queue_runs_again(notes):
    notes.write({"tasks.txt": "do: echo a >> a\n", ".git/BISECT_LOG": ""})
    assert "not landed" in notes.hguard("run", "--from", "tasks.txt", *AGENT, expect=1).stdout
    (notes.project / ".git/BISECT_LOG").unlink()
    notes.hguard("run", "--from", "tasks.txt", "--resume", expect=0)
    assert notes.read("a") == "a\n" and notes.task()["sessions"] == 1


def test_a_queue_keeps_the_machine_awake_for_as_long_as_it_runs(notes):
    """systemd-inhibit is a stand-in, which holds its lock for as long as its command runs."""
    stand_in = '#!/bin/sh\necho "$1" > ~/lock; shift 3; "$@"; mv ~/lock ~/released\n'
    notes.write({"bin/systemd-inhibit": stand_in}, notes.home).write({"tasks.md": "- Add a note\n"})
    notes.env["PATH"] = f"{notes.home}/bin:{notes.env['PATH']}"
    queue = notes.background("run", "--from=tasks.md", "--", "sleep", "300")
    wait_for(lambda: "T-001" in queue.log.read_text() and (notes.home / "lock").exists(), "the first task")
    assert (notes.home / "lock").read_text() == "--what=idle:sleep\n"
    queue.kill()
    wait_for((notes.home / "released").exists, "the release")
