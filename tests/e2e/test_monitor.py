"""`hguard monitor` on a real terminal, beside real sessions."""

import json
import signal

import pytest

from support.scratch import FINISH, NOTE, sop, wait_for
from support.screens import Terminal


def test_with_no_tasks_it_says_how_to_start_one(scratch):
    assert "No tasks yet" in scratch.hguard("monitor", expect=0).stdout
    assert json.loads(scratch.hguard("monitor", "--json", expect=0).stdout) == {"tasks": [], "pending": []}
    with Terminal.hguard(scratch, "monitor") as terminal:
        terminal.shows("No tasks yet", "0 running")
        terminal.resize(200, 50)
        terminal.press("j\r3sad?")
        terminal.shows("quit; every session goes on")
        terminal.press(" q")
        assert terminal.exit_code() == 0 and terminal.restored


@pytest.mark.parametrize(("how", "code"), [("ctrl-c", 0), ("SIGTERM", 143)])
def test_an_interrupt_restores_the_terminal(scratch, how, code):
    with Terminal.hguard(scratch, "monitor") as terminal:
        terminal.shows("No tasks yet")
        terminal.press("\x03") if how == "ctrl-c" else terminal.process.send_signal(signal.SIGTERM)
        assert terminal.exit_code() == code and terminal.restored


def test_a_ledger_that_breaks_restores_the_terminal_and_says_so(notes):
    with Terminal.hguard(notes, "monitor") as terminal:
        terminal.shows("No tasks yet")
        notes.sh(
            f"python3 -c \"import sqlite3; sqlite3.connect('{notes.state}/ledger.db').execute('DROP TABLE events')\""
        )
        assert terminal.exit_code() == 3 and terminal.restored
        assert b"is damaged" in terminal.raw.rpartition(b"\x1b[?1049l")[2]


def test_a_running_session_is_watched_messaged_left_alone_and_stopped(notes):
    script = f'{NOTE}; hguard advance coding; echo "한글 [red]ready"; read heard; echo "heard: $heard"; sleep 600'
    with Terminal.hguard(notes, "monitor") as terminal:
        terminal.shows("No tasks yet")
        session = notes.start(script, task="修复 [b]结账")
        terminal.shows("● working", "my project", "修复 [b]结账", "한글 [red]ready", "1 running", "1 violation")
        terminal.press("mgo on\r")
        terminal.shows("heard: go on")
        terminal.press("3")
        terminal.shows("Violation unknown-step", "Message to the agent: go on")
        terminal.press("5")
        terminal.shows("+more")
        terminal.press("q")
        assert terminal.exit_code() == 0
    assert session.poll() is None and notes.task()["status"] == "active"
    with Terminal.hguard(notes, "monitor", size=(200, 50)) as terminal:
        terminal.shows("heard: go on")
        terminal.press("s")
        terminal.shows("Stop T-001 of my project?")
        terminal.press("y")
        terminal.shows("✗ failed", "1 needs you", "Next hguard run T-001 to resume")
    assert session.wait(60) == 1


def test_work_is_reviewed_accepted_declined_and_applied(scratch):
    scratch.commit({"notes.txt": "one\n", ".hermes.md": sop(None, "protected: [notes.txt]")})
    scratch.run(f"echo new > other.txt; {FINISH}", "--no-apply", task="verified", expect=0)
    scratch.run(f"{NOTE}; {FINISH}", task="to review", expect=4)
    scratch.run("true", task="given up", expect=1)
    listed = json.loads(scratch.hguard("monitor", "--json", expect=0).stdout)["tasks"]
    assert [(task["id"], task["needs_user"]) for task in listed] == [("T-002", True), ("T-003", True), ("T-001", False)]
    assert "2 need you" in (frame := scratch.hguard("monitor", "--once", expect=0).stdout) and "\x1b" not in frame

    with Terminal.hguard(scratch, "monitor", size=(120, 40)) as terminal:
        terminal.shows("then hguard accept T-002")
        terminal.press("\r4")
        terminal.shows("[REVIEW]", "notes.txt")
        terminal.press("an5")
        terminal.shows("+more")
        assert scratch.task("T-002")["status"] == "needs-review"
        terminal.press("ay")
        terminal.shows("T-002 is accepted")
        terminal.press("\x1b")
        terminal.shows("Tasks")
        terminal.press("gay")
        terminal.shows("T-003 has no work to accept")
        terminal.press("d\rnot needed\r")
        terminal.shows("T-003 is declined", "0 need you")
        terminal.press("Gp")
        terminal.shows("Apply T-001 of my project?")
        terminal.press("y")
        terminal.shows("Applied T-001")
    assert (scratch.read("notes.txt"), scratch.read("other.txt")) == ("one\nmore\n", "new\n")
    assert (scratch.task("T-002")["verdict"], scratch.task("T-003")["reason"]) == ("accepted", "not needed")


def test_landed_work_is_undone(notes):
    notes.run(f"{NOTE}; {FINISH}", expect=0)
    with Terminal.hguard(notes, "monitor") as terminal:
        terminal.shows("T-001")
        terminal.press("u")
        terminal.shows("Undo T-001 of")
        assert notes.read("notes.txt") == "one\nmore\n"
        terminal.press("y")
        terminal.shows("undone")
    assert notes.read("notes.txt") == "one\n" and notes.task()["undone"]


def test_work_is_accepted_neither_by_a_late_message_nor_after_it_has_changed(notes):
    notes.run(NOTE, expect=1)
    with Terminal.hguard(notes, "monitor") as terminal:
        terminal.shows("✗ failed")
        terminal.press("mokay\r")
        terminal.shows("a task that is running")
        terminal.press("a")
        terminal.shows("Accept and apply T-001")
        notes.run("echo unseen >> notes.txt", expect=1)
        terminal.shows("2 violations")
        terminal.press("y")
        terminal.shows("changed while you were asked")
    assert notes.read("notes.txt") == "one\n"


def test_other_projects_are_listed_and_a_killed_supervisor_shows(notes):
    other = notes.home / "code" / "other"
    notes.write({"a.txt": "a\n", ".hermes.md": sop(None)}, other)
    notes.hguard("run", "elsewhere", "--attempts=1", "--", "true", cwd=other, expect=1)
    session = notes.start("echo ready; sleep 600")
    wait_for(lambda: "ready" in session.log.read_text())
    with Terminal.hguard(notes, "monitor") as terminal:
        terminal.shows("other", "elsewhere", "my project", "1 needs you", "1 running")
        session.kill()
        terminal.shows("2 need you", "0 running")
