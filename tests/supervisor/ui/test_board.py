import re
import time

import pytest
from rich.cells import cell_len

from hguard.rules.incidents import STALLED
from hguard.supervisor.store.recording import Recorder
from hguard.supervisor.ui.board import Board
from hguard.supervisor.ui.monitor import DOCUMENTS, Detail, table
from support.boards import STEPS, Staged


def text_of(frame):
    return ["".join(segment.text for segment in line) for line in frame]


def states(board):
    board.refresh()
    return [(watched.task.title, watched.state.word) for watched in board.tasks]


def test_tasks_that_need_the_user_come_first_and_move_as_they_change(ledger):
    Staged(ledger, "a", "done").add("ended", status="completed", verdict="verified")
    busy = Staged(ledger, "a", "busy", at=time.time() - 60)
    Staged(ledger, "b", "stopped").add("ended", status="incomplete")
    Staged(ledger, "b", "review").add("ended", status="needs-review")
    board = Board(ledger)
    Staged(ledger, "c", "orphan", at=time.time() - 60).lock.close()
    assert states(board) == [
        ("orphan", "lost"),
        ("review", "to review"),
        ("stopped", "failed"),
        ("busy", "working"),
        ("done", "completed"),
    ]
    busy.add("alert", rule=STALLED, state="raised")
    assert states(board)[0] == ("busy", "stalled")
    busy.add("alert", rule=STALLED, state="recovered")
    busy.add("verifying", commit="abc")
    assert states(board)[3] == ("busy", "verifying")


def test_an_agent_that_waits_for_its_user_is_listed_so_until_it_goes_on(ledger):
    task = Staged(ledger, "a", "chat")
    task.add("alert", rule="needs-you", state="notice")
    task.vitals(quiet_for=40)
    assert Board(ledger).tasks[0].state.needs_user
    task.vitals(quiet_for=0)
    assert not Board(ledger).tasks[0].state.needs_user


def test_old_finished_tasks_are_left_out_but_no_unfinished_one(ledger):
    with ledger.transaction():
        for status in ["incomplete"] * 15 + ["completed"] * 15:
            Staged(ledger, "a", status).add("ended", status=status)
    assert [title for title, _ in states(Board(ledger))] == ["incomplete"] * 15 + ["completed"] * 10


def test_vitals_that_are_damaged_or_an_earlier_sessions_are_not_shown(ledger):
    task = Staged(ledger, "a", "t")
    task.vitals()
    assert Board(ledger).tasks[0].vitals.memory == 120 << 20
    task.vitals(time=time.time() - 500)
    assert Board(ledger).tasks[0].vitals is None
    task.folder.vitals.write_text("{")
    assert Board(ledger).tasks[0].vitals is None


def test_a_flood_of_tool_calls_does_not_bury_a_violation(ledger):
    task = Staged(ledger, "a", "t")
    task.add("violation", violation="step-order", detail="too early")
    early = Board(ledger)
    with ledger.transaction():
        for _ in range(600):
            task.add("tool", name="shell", input="ls")
    early.refresh()
    for board in (early, Board(ledger)):
        assert "Violation step-order: too early" in "".join(text_of(Detail(board.tasks[0]).frame(120, 30)))


@pytest.mark.parametrize(
    ("run", "state", "mark"),
    [
        *((run, "failed", "✓") for run in ("witness", "gutting", "canary", "new-tests")),
        *((run, "failed", "·") for run in ("base", "hidden")),
        ("gutting", "passed", "·"),
        ("holdout", "failed", "✗"),
        ("holdout", "passed", "✓"),
    ],
)
def test_a_wanted_failure_is_not_shown_as_a_fault(ledger, run, state, mark):
    Staged(ledger, "a", "t").add("check", name="tests", run=run, state=state)
    shown = "".join(text_of(Detail(Board(ledger).tasks[0]).frame(160, 40)))
    assert (
        f"│ {mark} tests " in shown
        and not re.search("witness|canary|gutting", shown)
        and ("✗" in shown) == (mark == "✗")
    )


def test_no_command_is_offered_for_work_that_its_session_is_still_landing(ledger):
    def shown():
        return "".join(text_of(Detail(Board(ledger).tasks[0]).frame(120, 30)))

    task = Staged(ledger, "a", "t")
    task.add("ended", status="completed", verdict="verified", commit="c" * 40)
    assert "hguard apply" not in shown()
    task.lock.close()
    assert "Next hguard apply T-001" in shown()


def test_the_activity_graph_shows_the_latest_load_on_a_narrow_terminal_too(ledger):
    Staged(ledger, "a", "t").vitals(cpu=[1] * 100 + [0, 0.45, 3])
    assert "Activity █████▁▄█ " in "".join(text_of(Detail(Board(ledger).tasks[0]).frame(80, 24)))


@pytest.mark.parametrize("steps", [STEPS, [f"第{number}步" for number in range(30)]], ids=["usual", "many"])
def test_every_tab_fills_every_size_exactly(ledger, steps, monkeypatch):
    hostile = "修复 결제 [bold]\x1b[2J\x1b]0;x\x07\t\n\u202e" * 20
    task = Staged(ledger, "项目", hostile)
    task.add("started", pid=1, agent=hostile, steps=steps, attempts=3)
    task.add("check", name=hostile, run="base", state="running")
    task.add("alert", rule=STALLED, state="raised", detail=hostile)
    task.vitals(files=[hostile])
    recorder = Recorder(task.folder, 2, "t", (120, 40))
    recorder.output(hostile.replace("2J", "m").encode())
    recorder.close()
    tasks = Board(ledger).tasks
    for name in DOCUMENTS:
        monkeypatch.setitem(DOCUMENTS, name, lambda *_: f"+{hostile}\n" * 3)
    detail = Detail(tasks[0])
    for tab in detail.tabs:
        detail.open_tab(tab)
        detail.refresh()
        if detail._job:
            detail._job.wait()
        for width in (1, 9, 20, 41, 79, 80, 131, 200):
            for height in (4, 5, 7, 9, 12, 24, 50):
                for frame in (detail.frame(width, height), table(tasks, tasks[0], width, height)):
                    rows = text_of(frame)
                    assert [cell_len(row) for row in rows] == [width] * height, (tab, width, height)
                    assert "".join(rows).isprintable()
