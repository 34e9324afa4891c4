"""A session as timestamped lines, fit for a CI log."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import AnyStr, Generic, TextIO

from ...rules.formats.lines import Lines
from ...rules.stored import Event
from ...rules.text import one_line
from ..base.threads import Background
from ..reports.harmless import disarmed
from ..reports.timeline import SYMBOLS, clock, describe
from ..session.view import Controls, View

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

    def open(self, project_id: str, task_id: str, controls: Controls, mask: Callable[[str], str]) -> None:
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
