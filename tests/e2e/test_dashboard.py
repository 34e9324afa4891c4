"""`hguard run` on a real terminal, with shell scripts as agents."""

import re
import shlex
import signal

import pytest

from support.scratch import FINISH, NOTE, sop, wait_for
from support.screens import Terminal

ALTERNATE_SCREEN = b"\x1b[?1049h"


def run(scratch, script, *flags, task="the task", **options):
    return Terminal.hguard(scratch, "run", task, *flags, "--", "bash", "-c", script, **options)


def say(terminal, text):
    """The scripts wait with `read`, so that each state stays until the test has seen it."""
    terminal.press(f"m{text}\r")


def test_a_refusal_the_work_the_checks_and_the_verdict_each_appear(scratch):
    scratch.commit({"notes.txt": "one\n", ".hermes.md": sop("sleep 1.5")})
    script = f'hguard advance verify >/dev/null; read heard; echo "heard: $heard"; {NOTE}; read; {FINISH}; read'
    with run(scratch, script, size=(160, 40)) as terminal:
        terminal.shows("Preparing", "running the checks on the base", "/3)")
        terminal.shows("T-001", "the task", "attempt 1/3", "● plan", "Violation step-order", "1 violation")
        terminal.shows("Since progress", "/20m", "CPU", "Mem", "Activity")
        say(terminal, "请继续 x\x7fnow")
        terminal.shows("heard: 请继续 now", "│ notes.txt", "1 file")
        say(terminal, "finish")
        terminal.shows("● verifying", "● tests", "running")
        terminal.shows("✓ completed", "✓ tests", "Task completed (verified)")
        terminal.press("4")
        terminal.shows("[PASS] commit:")
        terminal.press("\x03")
        assert terminal.exit_code() == 0 and terminal.restored
        assert b"T-001 completed (verified)" in terminal.raw.rpartition(b"\x1b[?1049l")[2]
    assert scratch.events("message")[0] == {"text": "请继续 now"}


def test_a_stall_appears_and_is_still_there_to_read_after_the_run(notes):
    with run(notes, "sleep 600", "--stall-after=2s", "--attempts=2") as terminal:
        terminal.shows("✗ stalled", "Alert EXC-001", "attempt 2/2")
        assert terminal.exit_code() == 1 and terminal.restored
        assert b"Alert EXC-001" in terminal.raw.rpartition(b"\x1b[?1049l")[2]


def test_stopping_asks_first_and_a_paste_presses_no_key(notes):
    with run(notes, "echo ready; sleep 600") as terminal:
        terminal.shows("ready")
        assert b"\x1b[?2004h" in terminal.raw, "a terminal marks a paste only when asked to"
        terminal.press("qnsn\x1b[200~sy\x1b[201~?")
        terminal.shows("any key closes this")
        assert notes.task()["status"] == "active"
        terminal.press(" s")
        terminal.shows("Stop T-001?")
        terminal.press("y")
        assert terminal.exit_code() == 1 and terminal.restored
    assert notes.task()["reason"] == "stopped by the user"


@pytest.mark.parametrize("how", ["ctrl-c", "SIGTERM", "SIGQUIT"])
def test_an_interrupt_restores_the_terminal(notes, how):
    with run(notes, "echo ready; sleep 600") as terminal:
        terminal.shows("ready")
        assert not terminal.restored
        terminal.press("\x03") if how == "ctrl-c" else terminal.process.send_signal(signal.Signals[how])
        assert terminal.exit_code() == 130 and terminal.restored


def sabotaged(scratch, target, script, *words):
    """The real command, in which calling `target` fails once the file `crash` exists in the home."""
    module, owner, name = target.rsplit(".", 2)
    program = (
        f"import os, sys; from hguard.supervisor.{module} import {owner} as owner\n"
        f"def crashing(*arguments, real=owner.{name}):\n"
        "    if os.path.exists(os.path.expanduser('~/crash')): raise ZeroDivisionError('a bug')\n"
        "    return real(*arguments)\n"
        f"owner.{name} = crashing\n"
        "from hguard.supervisor.cli.main import main; main()"
    )
    argv = [scratch.bin / "python", "-c", program, "run", *words, "--", "bash", "-c", script]
    return Terminal(argv, scratch.env, scratch.project)


@pytest.mark.parametrize("flags", [[], ["-i"]], ids=["dashboard", "interactive"])
def test_a_crash_of_the_session_restores_the_terminal(notes, flags):
    script = r"printf '\e[?1049h\e[?25l\e[?1000hready'; sleep 600"
    with sabotaged(notes, "watch.watcher.Watcher.look", script, "the task", *flags) as terminal:
        terminal.shows("ready")
        (notes.home / "crash").touch()
        assert terminal.exit_code() != 0 and terminal.restored
        assert b"a bug" in terminal.raw.rpartition(b"\x1b[?1049l")[2]


@pytest.mark.parametrize(
    ("words", "ending", "code", "status"),
    [(["the task"], "\x03", 130, "incomplete"), (["--from", "tasks.txt"], None, 0, "completed")],
    ids=["a task is still interrupted", "a queue goes on to its end"],
)
def test_a_crash_of_the_dashboard_leaves_the_run_going(notes, words, ending, code, status):
    notes.commit({"tasks.txt": "the task\n"})
    with sabotaged(notes, "ui.monitor.Detail.frame", f"echo ready; read; {NOTE}; {FINISH}", *words) as terminal:
        terminal.shows("ready")
        (notes.home / "crash").touch()
        terminal.shows("The dashboard failed")
        assert terminal.restored and notes.task()["status"] == "active"
        if ending:
            terminal.press(ending)
        else:
            with Terminal.hguard(notes, "monitor") as monitor:
                monitor.shows("ready")
                say(monitor, "go on")
                monitor.shows("landed")
        assert terminal.exit_code() == code and notes.task()["status"] == status
    wait_for(lambda: not notes.processes())


def test_titles_and_output_stay_text_at_every_size_and_the_agent_is_resized(notes):
    title = "修复 결제 [red]x[/] \x1b]0;owned\x07\x1b[2J끝"
    hostile = r"printf '\e]0;owned\a\e]52;c;b3duZWQ=\a\e[?1000h\e[6n\e[99;1H[bold]中文 한글[/]\n'"
    script = f"{hostile}; trap 'echo size $(stty size)' WINCH; while :; do sleep 0.1; done"
    with run(notes, script, task=title, NO_COLOR="1") as terminal:
        for columns, rows, size in [(80, 24, ""), (200, 50, "size 25 196"), (80, 24, "size 10 76")]:
            terminal.resize(columns, rows)
            terminal.shows("修复 결제 [red]x[/] 끝", "[bold]中文 한글[/]", size)
            cells = terminal.screen.buffer
            terminal.until(lambda: all(cells[row][columns - 1].data in "│╮╯" for row in range(3, rows - 1)))  # noqa: B023
            assert "? help" in terminal.rows[-1]
        assert not re.search(rb"\x1b\]|\x1b\[\?1000h|\x1b\[6n|\x1b\[([0-9]+;)*[349][0-8](;[0-9]+)*m", terminal.raw)


def test_a_flood_does_not_freeze_the_keys(notes):
    with run(notes, "yes 'a flood of output'") as terminal:
        terminal.shows("a flood of output")
        terminal.press("?")
        terminal.shows("any key closes this")
        terminal.press("\x03")
        assert terminal.exit_code() == 130 and len(terminal.raw) < 1_000_000


def test_plain_gives_lines_even_on_a_terminal(notes):
    with run(notes, f"printf '\\e[31mred\\n'; {NOTE}; {FINISH}", "--plain") as terminal:
        assert terminal.exit_code() == 0
        assert re.search(rb"\d\d:\d\d:\d\d T-001  agent \| red\r\n", terminal.raw)
        assert ALTERNATE_SCREEN not in terminal.raw and b"\x1b[31mred" not in terminal.raw


def test_a_detached_session_that_is_stopped_while_it_prepares_is_not_said_to_run(scratch):
    scratch.commit({".hermes.md": sop("sleep 600")})
    with Terminal.hguard(scratch, "run", "the task", "--detach", "--", "true") as terminal:
        terminal.shows("Preparing T-001")
        scratch.hguard("stop", "T-001", expect=0)
        assert terminal.exit_code() == 1 and "ended before its agent was launched" in terminal.text


def test_a_background_job_gets_lines_and_is_not_suspended(notes):
    script = f"set -m; hguard run task -- bash -c {shlex.quote(f'{NOTE}; {FINISH}')} & wait $!"
    with Terminal(["bash", "-c", script], notes.env, notes.project) as terminal:
        assert terminal.exit_code() == 0
        assert b"Task completed" in terminal.raw and ALTERNATE_SCREEN not in terminal.raw
