"""`hguard run` on a terminal: the monitor's page on a thread of its own, or with `-i` the agent's own interface."""

import re
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import TYPE_CHECKING

from ...rules.events import Alert
from ...rules.stored import Event
from ...rules.text import one_line
from ..base.threads import Background
from ..session.view import Controls, View
from ..store.ledger import Ledger
from . import tty
from .board import OwnRun
from .plain import Outlet, PlainView, event_line, own_line

if TYPE_CHECKING:
    from ..tasks.queue import Queue

# The dashboard vanishes with the run. The last of these stay on the terminal, as the closing summary lacks them.
_LASTING = ("note", "violation", "alert", "network")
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


class Dashboard(View):
    """Draws from the same files as the monitor, so output costs the session nothing here."""

    def __init__(self) -> None:
        self._run = OwnRun()
        self._thread: Background[None] | None = None
        self._fallback = View()
        self._lasting: deque[str] = deque(maxlen=8)

    def size(self) -> tuple[int, int]:
        return tty.agent_size(*tty.terminal_size())

    def open(self, project_id: str, task_id: str, controls: Controls, mask: Callable[[str], str]) -> None:
        def print_lines() -> None:
            plain = PlainView(sys.stdout)
            plain.open(project_id, task_id, controls, mask)
            self._fallback = plain

        self._run = OwnRun(project_id, task=task_id, stop=controls.stop, resize=controls.resize, mask=mask)
        self._thread = Background(lambda: _draw(self._run, print_lines))

    def preparing(self, what: str, done: int, total: int) -> None:
        self._run.preparation = what, done, total

    def output(self, data: bytes) -> None:
        self._fallback.output(data)

    def event(self, event: Event) -> None:
        if event.kind == "launched":
            self._run.preparation = None
        if event.kind in _LASTING and (line := event_line(event)):
            self._lasting.append(line)
        self._fallback.event(event)

    def close(self) -> None:
        self._run.is_over = True
        if self._thread:
            self._thread.wait()
        self._fallback.close()
        tty.write("".join(self._lasting).encode())


@contextmanager
def queue_dashboard(project_id: str, queue: "Queue") -> Iterator[None]:
    on_event, on_notice = queue.on_event, queue.on_notice

    def print_lines() -> None:
        queue.on_event, queue.on_notice = on_event, on_notice

    run = OwnRun(project_id, queue=queue.name, stop=lambda _: queue.interrupt())
    queue.on_event, queue.on_notice = bool, run.notices.append
    thread = Background(lambda: _draw(run, print_lines))
    try:
        yield
    finally:
        run.is_over = True
        thread.wait()
        for notice in run.notices:
            on_notice(notice)


def _draw(run: OwnRun, print_lines: Callable[[], None]) -> None:
    try:
        # Rich and pyte are slow to import, so that is done here while the run prepares.
        from .monitor import Monitor

        with closing(Ledger()) as ledger:
            if not run.is_over:
                Monitor(ledger, run).show()
    except Exception as error:  # hours of an agent's work must not end for the sake of a picture
        print(f"The dashboard failed, and the run goes on: {one_line(run.mask(repr(error)))}", file=sys.stderr)
    if not run.is_over:
        print_lines()


class Passthrough(View):
    """While the agent runs, the terminal is its alone: events wait until it exits, and an alert rings the bell."""

    def __init__(self) -> None:
        self._mask: Callable[[str], str] = str
        self._lent: ExitStack | None = None  # what gives the terminal back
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
        self._lend()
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
            self._lend()
        elif isinstance(body := event.body, Alert) and body.state == "raised" and self._lent:
            self._send(b"\a")

    def close(self) -> None:
        self._take_back()

    def _say(self, line: str) -> None:
        if self._lent:
            self._held.append(line)
        else:
            tty.write(line.encode())

    def _lend(self) -> None:
        if self._lent:
            return
        self._lent = lent = ExitStack()
        lent.enter_context(tty.raw_mode())
        self._outlet = Outlet(tty.write)
        lent.callback(self._outlet.close)
        lent.callback(Background(self._forward_keys).wait)

    def _take_back(self) -> None:
        if not self._lent:
            return
        with self._lent:
            leave = _KEYBOARD_RESET + b"\x1b[?1049l" if self._alternate else b""
            self._outlet.send(_END_SEQUENCE + leave + _RESET + b"\r\n")
            self._lent, self._alternate, self._recent = None, False, b""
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
        while self._lent and (keys := tty.read(0.05)) is not None:
            if self._size != tty.terminal_size():
                self._controls.resize(*self.size())
            if keys:
                self._controls.type(keys)
