"""How a run is shown: as lines for a log, on the monitor's page, or with -i in the agent's own interface."""

import os
import re
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from queue import SimpleQueue
from typing import AnyStr, Generic, TextIO

from ...rules.events import Alert
from ...rules.stored import Event
from ...rules.text import Lines, one_line
from ..base.worker import Background
from ..reports.timeline import SYMBOLS, clock, describe
from ..reports.words import disarmed
from ..session.console import Console, View
from ..store.ledger import Ledger
from . import tty
from .board import OwnRun

_BACKLOG = 4_000_000  # characters that may wait for a slow reader before the agent's are left out
_FIRST_WAIT, _LONGEST_WAIT = 1.0, 60.0  # before an unfinished line is shown; it doubles, so a spinner fills no log


def own_line(stamp: str, tone: str, line: str) -> str:
    return disarmed(f"{stamp} hguard {SYMBOLS[tone]} {line}\n")


def event_line(event: Event) -> str:
    """Nothing for one that is routine."""
    tone, line = describe(event) or ("quiet", "")
    return "" if tone == "quiet" else own_line(f"{clock(event.time)} {event.task}", tone, line)


def agent_lines(stamp: str, lines: str) -> str:
    """Each of the finished lines behind a mark that hguard's own never have."""
    mark = f"{stamp}  agent | "
    return disarmed(mark + lines[:-1].replace("\n", f"\n{mark}") + "\n") if lines else ""


def write_or_drop(stream: TextIO, text: str) -> None:
    try:
        encoding = stream.encoding or "utf-8"
        stream.write(text if text.isascii() else text.encode(encoding, "replace").decode(encoding))
        stream.flush()
    except (OSError, ValueError):
        # The reader has gone. Whatever else is printed there, at exit too, must not fail in turn.
        with suppress(OSError, ValueError), open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())


class Outlet(Generic[AnyStr]):
    """Writes from a thread of its own, because a reader that stops reading must not stop the supervisor."""

    def __init__(self, write: Callable[[AnyStr], None]) -> None:
        self._queue: SimpleQueue[AnyStr | None] = SimpleQueue()
        self._sent = self._written = 0
        self._thread = Background(lambda: self._pass_on(write))

    @property
    def backlog(self) -> int:
        return self._sent - self._written

    def send(self, data: AnyStr) -> None:
        self._sent += len(data)
        self._queue.put(data)

    def close(self) -> None:
        self._queue.put(None)
        self._thread.wait()

    def _pass_on(self, write: Callable[[AnyStr], None]) -> None:
        while (data := self._queue.get()) is not None:
            write(data)
            self._written += len(data)


class PlainView(View):
    def __init__(self, stream: TextIO) -> None:
        self._outlet: Outlet[str] = Outlet(lambda text: write_or_drop(stream, text))
        self._mask: Callable[[str], str] = str
        self._task, self._lines, self._left_out = "", Lines(), 0
        self._shown, self._wait, self._since = "", _FIRST_WAIT, time.monotonic()  # of the unfinished line
        self._lock, self._closed = threading.Lock(), threading.Event()
        Background(self._show_unfinished_lines)

    def open(self, project_id: str, task_id: str, controls: Console, mask: Callable[[str], str]) -> None:
        self._mask, self._task = mask, task_id and f" {task_id}"

    def preparing(self, what: str, done: int, total: int) -> None:
        with self._lock:
            self._say("quiet", one_line(f"Preparing ({min(done + 1, total)}/{total}): {what}"))

    def output(self, data: bytes) -> None:
        with self._lock:
            self._finished(self._lines.feed(data))

    def event(self, event: Event) -> None:
        with self._lock:
            if event.kind in ("exited", "ended"):
                self._finished(self._lines.finish())
            # The agent's adapter has printed a line for each tool call already.
            if event.kind != "tool" and (described := describe(event)):
                self._say(*described)

    def close(self) -> None:
        self._closed.set()
        with self._lock:
            self._finished(self._lines.finish())
            self._count_left_out()
        self._outlet.close()

    def _finished(self, lines: str) -> None:
        if lines:
            self._quote(lines.removeprefix(f"{self._shown}\n") if self._shown else lines)
            self._shown, self._wait = "", _FIRST_WAIT

    def _show_unfinished_lines(self) -> None:
        while not self._closed.wait(_FIRST_WAIT / 4):
            with self._lock:
                line = self._lines.unfinished()
                if not line.strip() or line == self._shown:
                    self._since = time.monotonic()
                elif time.monotonic() - self._since >= self._wait:
                    self._quote(f"{line}\n")
                    self._shown, self._wait = line, min(self._wait * 2, _LONGEST_WAIT)

    def _quote(self, lines: str) -> None:
        self._since = time.monotonic()
        if self._outlet.backlog > _BACKLOG:
            self._left_out += lines.count("\n")
        elif lines:
            self._count_left_out()
            # Masked again, because taking escape codes out can join the halves of a secret.
            self._outlet.send(agent_lines(clock(time.time()) + self._task, self._mask(lines)))

    def _say(self, tone: str, line: str) -> None:
        self._count_left_out()
        self._outlet.send(own_line(clock(time.time()) + self._task, tone, self._mask(line)))

    def _count_left_out(self) -> None:
        count, self._left_out = self._left_out, 0
        if count:
            self._say("warn", f"Left out {count} of the agent's lines: they came faster than this log was read")


# The dashboard vanishes with the run. The last of these stay on the terminal, as the closing summary lacks them.
_LASTING = ("note", "violation", "alert", "network")


class Dashboard(View):
    """Draws from the same files as the monitor, so output costs the session nothing here."""

    def __init__(self) -> None:
        self._run = OwnRun()
        self._thread: Background[None] | None = None
        self._lasting: deque[str] = deque(maxlen=8)

    def size(self) -> tuple[int, int]:
        return tty.agent_size(*tty.terminal_size())

    def open(self, project_id: str, task_id: str, controls: Console, mask: Callable[[str], str]) -> None:
        self.show(OwnRun(project_id, task=task_id, stop=controls.stop, resize=controls.resize, mask=mask))

    def show(self, run: OwnRun) -> None:
        self._run, self._thread = run, Background(lambda: _draw(run))

    def preparing(self, what: str, done: int, total: int) -> None:
        self._run.preparation = f"Preparing ({min(done + 1, total)}/{total}): {what}"

    def event(self, event: Event) -> None:
        if event.kind == "launched":
            self._run.preparation = None
        if event.kind in _LASTING and (line := event_line(event)):
            self._lasting.append(line)

    def close(self) -> None:
        self._run.is_over = True
        if self._thread:
            self._thread.wait()
        notices = [own_line("queue", "warn", one_line(text, 700)) for text in self._run.notices]
        tty.write("".join([*self._lasting, *notices]).encode())


def _draw(run: OwnRun) -> None:
    try:
        # Rich and pyte are slow to import, so that is done here while the run prepares.
        from .monitor import Monitor

        with closing(Ledger()) as ledger:
            if not run.is_over:
                Monitor(ledger, run).show()
    except Exception as error:  # hours of an agent's work must not end for the sake of a picture
        why = one_line(run.mask(repr(error)))
        print(f"The dashboard failed ({why}). The run goes on, and hguard log -f follows it.", file=sys.stderr)


_TERMINAL_BACKLOG = 1024 * 1024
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

    def open(self, project_id: str, task_id: str, controls: Console, mask: Callable[[str], str]) -> None:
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
        while self._outlet.backlog > _TERMINAL_BACKLOG and time.monotonic() < give_up:
            time.sleep(0.01)
        self._stuck = self._outlet.backlog > _TERMINAL_BACKLOG
        if not self._stuck:
            self._outlet.send(data)

    def _forward_keys(self) -> None:
        # The size is polled: a handler for SIGWINCH would run on the session's thread, in the middle of anything.
        while self._handed_over and (keys := tty.read(0.05)) is not None:
            if self._size != tty.terminal_size():
                self._controls.resize(*self.size())
            if keys:
                self._controls.type(keys)
