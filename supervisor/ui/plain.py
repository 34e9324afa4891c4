"""A session as timestamped lines, fit for a CI log."""

import os
import re
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TextIO

from ...rules.formats.lines import Lines
from ...rules.stored import Event
from ...rules.text import one_line
from ..base.threads import Background
from ..reports.timeline import SYMBOLS, clock, describe
from ..session.view import Controls, View

_BACKLOG = 4_000_000  # characters that may wait for a slow reader before the agent's are left out
_FIRST_WAIT, _LONGEST_WAIT = 1.0, 60.0  # before an unfinished line is shown; it doubles, so a spinner fills no log
# A prefix disarms "::command::", but GitHub, Azure and TeamCity obey these anywhere in a line.
_CI_COMMAND = re.compile(r"##(?=(?:vso|teamcity)?\[)", re.IGNORECASE)


def own_line(stamp: str, tone: str, line: str) -> str:
    return _disarmed(f"{stamp} hguard {SYMBOLS[tone]} {line}\n")


def agent_lines(stamp: str, lines: str) -> str:
    """Each of the finished lines behind a mark that hguard's own never have."""
    mark = f"{stamp}  agent | "
    return _disarmed(mark + lines[:-1].replace("\n", f"\n{mark}") + "\n") if lines else ""


def write_or_drop(stream: TextIO, text: str) -> None:
    try:
        encoding = stream.encoding or "utf-8"
        stream.write(text if text.isascii() else text.encode(encoding, "replace").decode(encoding))
        stream.flush()
    except (OSError, ValueError):
        # The reader has gone. Whatever else is printed there, at exit too, must not fail in turn.
        with suppress(OSError, ValueError), open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())


def _disarmed(text: str) -> str:
    return _CI_COMMAND.sub("# # ", text) if "##" in text else text


class PlainView(View):
    """Writes from a thread of its own, because a reader that stops reading must not stop the supervisor."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._mask: Callable[[str], str] = str
        self._task = ""
        self._lines = Lines()
        self._shown = ""  # of the unfinished line
        self._wait = _FIRST_WAIT
        self._due: float | None = None
        self._queue: list[str] = []
        self._backlog = 0
        self._left_out = 0
        self._closed = False
        self._changed = threading.Condition()
        self._writer = Background(self._write_until_closed)

    def open(self, project_id: str, task_id: str, controls: Controls, mask: Callable[[str], str]) -> None:
        self._mask, self._task = mask, task_id and f" {task_id}"

    def preparing(self, what: str, done: int, total: int) -> None:
        with self._changed:
            self._say("quiet", one_line(f"Preparing ({min(done + 1, total)}/{total}): {what}"))

    def output(self, data: bytes) -> None:
        with self._changed:
            self._finished(self._lines.feed(data))
            if self._due is None:
                self._due = time.monotonic() + self._wait
                self._changed.notify()

    def event(self, event: Event) -> None:
        with self._changed:
            if event.kind in ("exited", "ended"):
                self._finished(self._lines.finish())
            # The agent's adapter has printed a line for each tool call already.
            if event.kind != "tool" and (described := describe(event)):
                self._say(*described)

    def close(self) -> None:
        with self._changed:
            self._finished(self._lines.finish())
            self._own_up()
            self._closed = True
            self._changed.notify()
        self._writer.wait()

    def _finished(self, lines: str) -> None:
        if lines:
            self._quote(lines.removeprefix(f"{self._shown}\n") if self._shown else lines)
            self._shown, self._wait, self._due = "", _FIRST_WAIT, None

    def _show_unfinished(self) -> None:
        line, self._due = self._lines.unfinished(), None
        if line.strip() and line != self._shown:
            self._quote(f"{line}\n")
            self._shown, self._wait = line, min(self._wait * 2, _LONGEST_WAIT)

    def _quote(self, lines: str) -> None:
        if self._backlog > _BACKLOG:
            self._left_out += lines.count("\n")
        elif lines:
            self._own_up()
            # Masked again, because taking escape codes out can join the halves of a secret.
            self._send(agent_lines(self._stamp(), self._mask(lines)))

    def _say(self, tone: str, line: str) -> None:
        self._own_up()
        self._send(own_line(self._stamp(), tone, self._mask(line)))

    def _own_up(self) -> None:
        count, self._left_out = self._left_out, 0
        if count:
            self._say("warn", f"Left out {count} of the agent's lines: they came faster than this log was read")

    def _stamp(self) -> str:
        return clock(time.time()) + self._task

    def _send(self, text: str) -> None:
        self._queue.append(text)
        self._backlog += len(text)
        self._changed.notify()

    def _write_until_closed(self) -> None:
        while text := self._next_text():
            write_or_drop(self._stream, text)

    def _next_text(self) -> str:
        with self._changed:
            while True:
                if self._due is not None and self._due <= time.monotonic():
                    self._show_unfinished()
                if self._queue or self._closed:
                    text, self._queue, self._backlog = "".join(self._queue), [], 0
                    return text
                self._changed.wait(None if self._due is None else self._due - time.monotonic())
