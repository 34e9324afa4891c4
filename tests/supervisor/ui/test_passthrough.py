import os
import re
import sys
import time

import pyte

from support.screens import Terminal

# The view alone, with a session that echoes what its controls are given and switches on all that an agent might.
SESSION = r"""
import queue
from hguard.rules.stored import Event
from hguard.supervisor.ui.views import Passthrough

calls = queue.Queue()
class Controls:
    type = calls.put
    def resize(self, columns, rows):
        calls.put(f"{columns}x{rows}".encode())

view = Passthrough()
view.open("p", "T-001", Controls(), str)
view.event(Event(1, "p", "T-001", 0, "launched", {"attempt": 1}))
view.output(b"\x1b[?25l\x1b[?1002;1006h\x1b[?2004h\x1b[?1h\x1b[?10")
view.output(b"49h\x1b[>1u\x1b[4h\x1b[31mready\r\n")
view.event(Event(2, "p", "T-001", 0, "refused", {"action": "done", "why": "too early"}))
view.event(Event(3, "p", "T-001", 0, "alert", {"rule": "EXC-001", "state": "raised"}))
while (keys := calls.get()) != b"!":
    view.output(ascii(keys).encode()[2:-1])
    if keys == b"flood":
        for _ in range(200):
            view.output(b"\0" * 65536)
        open("flooded", "w").close()
view.output(b"\x1b[2;29r\x1b]0;cut short")
view.close()
"""


def test_keys_pass_as_they_are_and_every_mode_is_switched_off_again():
    with Terminal([sys.executable, "-c", SESSION], os.environ) as terminal:
        terminal.shows("ready")
        terminal.press("\x03\x1a\x13\r\x1b[200~a\x1b[201~")
        terminal.shows(r"\x03\x1a\x13\r\x1b[200~a\x1b[201~")
        terminal.resize(100, 30)
        terminal.shows("100x30")
        assert not terminal.restored and "Refused" not in terminal.text and b"\a" in terminal.raw
        terminal.press("!")
        assert terminal.exit_code() == 0
        assert terminal.restored and "Refused done: too early" in terminal.text
        screen, fresh = terminal.screen, pyte.Screen(100, 30)
        assert (screen.margins, screen.mode, screen.cursor.attrs) == (fresh.margins, fresh.mode, fresh.cursor.attrs)
        assert re.search(rb"\x1b\[<99u.*\x1b\[\?1049l.*\x1b\[<99u", terminal.raw), "each screen has its keyboard mode"


def test_unread_input_is_not_left_for_the_users_shell():
    program = (
        "import select; from hguard.supervisor.ui import tty\n"
        "with tty.raw_mode(): print('ready', flush=True); select.select([0], [], [])\n"
        "with tty.raw_mode(): assert not tty.read(0)"
    )
    with Terminal([sys.executable, "-c", program], os.environ) as terminal:
        terminal.shows("ready")
        terminal.press("\x1b[1;1R\n")
        assert terminal.exit_code() == 0


def test_a_frozen_terminal_does_not_hold_the_session_up(tmp_path):
    with Terminal([sys.executable, "-c", SESSION], os.environ, tmp_path) as terminal:
        terminal.shows("ready")
        terminal.press("flood")
        give_up = time.monotonic() + 60
        while not (tmp_path / "flooded").exists() and time.monotonic() < give_up:
            time.sleep(0.05)
        assert (tmp_path / "flooded").exists()
