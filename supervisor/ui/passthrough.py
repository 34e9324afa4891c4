"""`hguard run -i`: the agent's own interface, on the user's terminal."""

import re
import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack

from ...rules.events import Alert
from ...rules.stored import Event
from ...rules.text import one_line
from ..base.threads import Background
from ..session.view import Controls, View
from . import tty
from .plain import Outlet, event_line, own_line

_BACKLOG = 1024 * 1024
_PATIENCE = 1.0  # seconds to wait for a terminal that takes nothing, before output is dropped instead
_ALTERNATE_SCREEN = re.compile(rb"\x1b\[\?(?:[0-9]+;){0,8}(?:47|1047|1049)(?:;[0-9]+){0,8}([hl])")
_END_SEQUENCE = b"\x18\x1b\\"  # the agent may have died in the middle of one
_KEYBOARD_RESET = b"\x1b[<99u\x1b[>4m"  # kitty's protocol, which each screen keeps for itself, and xterm's
_RESET = (
    # Whole-screen scrolling. That moves the cursor, so the cursor is saved around it.
    b"\x1b7\x1b[r" + _KEYBOARD_RESET + b"\x1b8"
    # Off: application keys, inverse screen, the mouse in each dialect, focus, paste marks, held updates, reports.
    + b"".join(b"\x1b[?%dl" % n for n in (1, 5, 9, 1000, 1002, 1003, 1004, 1005, 1006, 1015, 1016, 2004, 2026, 2031))
    # Wrapping, the cursor and its shape, the keypad, replace mode, the character set and the colours.
    + b"\x1b[?7h\x1b[?25h\x1b[0 q\x1b>\x1b[4l\x1b(B\x0f\x1b[0m"
)  # fmt: skip


class Passthrough(View):
    """While the agent runs, the terminal is its alone: events wait until it exits, and an alert rings the bell."""

    def __init__(self) -> None:
        self._mask: Callable[[str], str] = str
        self._handed_over: ExitStack | None = None  # what gives the terminal back
        self._held: deque[str] = deque(maxlen=50)
        self._alternate, self._recent, self._stuck = False, b"", False
        self._size = tty.terminal_size()

    def size(self) -> tuple[int, int]:
        self._size = tty.terminal_size()
        return self._size

    def open(self, project_id: str, task_id: str, controls: Controls, mask: Callable[[str], str]) -> None:
        self._controls, self._mask, self._task = controls, mask, task_id

    def preparing(self, what: str, done: int, total: int) -> None:
        self._say(own_line(f"[{min(done + 1, total)}/{total}]", "quiet", one_line(what)))

    def output(self, data: bytes) -> None:
        self._hand_over()
        recent = self._recent + data
        if b"\x1b[?" in recent and (switches := _ALTERNATE_SCREEN.findall(recent)):
            self._alternate = switches[-1] == b"h"
        self._recent = recent[-64:]
        self._send(data)

    def event(self, event: Event) -> None:
        if event.kind == "exited":
            self._take_back()
        if line := event_line(event):
            self._say(self._mask(line))
        if event.kind == "launched":
            self._hand_over()
        elif isinstance(body := event.body, Alert) and body.state == "raised" and self._handed_over:
            self._send(b"\a")

    def close(self) -> None:
        self._take_back()

    def _say(self, line: str) -> None:
        if self._handed_over:
            self._held.append(line)
        else:
            tty.write(line.encode())

    def _hand_over(self) -> None:
        if self._handed_over:
            return
        self._handed_over = stack = ExitStack()
        stack.enter_context(tty.raw_mode())
        self._outlet = Outlet(tty.write)
        stack.callback(self._outlet.close)
        stack.callback(Background(self._forward_keys).wait)

    def _take_back(self) -> None:
        if not self._handed_over:
            return
        with self._handed_over:
            leave = _KEYBOARD_RESET + b"\x1b[?1049l" if self._alternate else b""
            self._outlet.send(_END_SEQUENCE + leave + _RESET + b"\r\n")
            self._handed_over, self._alternate, self._recent = None, False, b""
        while self._held:
            self._say(self._held.popleft())

    def _send(self, data: bytes) -> None:
        """A slow terminal slows the agent, as it would without hguard. A frozen one must not stop the supervisor."""
        give_up = time.monotonic() + (0 if self._stuck else _PATIENCE)
        while self._outlet.backlog > _BACKLOG and time.monotonic() < give_up:
            time.sleep(0.01)
        self._stuck = self._outlet.backlog > _BACKLOG
        if not self._stuck:
            self._outlet.send(data)

    def _forward_keys(self) -> None:
        # The size is polled: a handler for SIGWINCH would run on the session's thread, in the middle of anything.
        while self._handed_over and (keys := tty.read(0.05)) is not None:
            if self._size != tty.terminal_size():
                self._controls.resize(*self.size())
            if keys:
                self._controls.type(keys)
