"""What a session's terminal showed: an asciicast v2 recording, and the latest output for other terminals."""

import codecs
import json
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ...rules.text import flatten, one_line
from ..base.files import write_atomically
from .project import TaskFolder

SIZE_CAP = 10 * 1024 * 1024
_TAIL = 64 * 1024
_SCREEN_CAP = 4 * _TAIL


class Tail(NamedTuple):
    """`TaskFolder.screen`: the four numbers on its first line, then the output."""

    session: int
    start: int  # how many bytes of the session's output came before these
    columns: int
    rows: int
    data: bytes


class Recorder:
    """For one thread. A full disk costs the recording, never the session."""

    def __init__(
        self, folder: TaskFolder, session: int, title: str, size: tuple[int, int], cap: int = SIZE_CAP
    ) -> None:
        self.path = recording_path(folder, session)
        self._screen = folder.screen
        self._session, self._size, self._room = session, size, cap
        self._began = time.monotonic()
        self._decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        self._tail = bytearray()
        self._total = 0  # bytes of output so far
        self._recorded = 0  # how many of them the recording has
        self._screen_start = self._screen_end = 0  # and which of them the screen file has
        header = {"version": 2, "width": size[0], "height": size[1], "timestamp": int(time.time())}
        self._unwritten = [_line({**header, "title": one_line(title)})]
        with suppress(OSError):
            folder.recordings.mkdir(parents=True, exist_ok=True)
            self.path.unlink(missing_ok=True)
            self._replace_screen()
        self.flush()

    def output(self, data: bytes) -> None:
        """The agent's output, its secrets already masked."""
        self._total += len(data)
        self._tail += data
        if len(self._tail) > 2 * _TAIL:
            del self._tail[:-_TAIL]
        if self._room > 0:
            self._recorded = self._total
            self._add_capped("o", self._decode(data))

    def input(self, text: str) -> None:
        self._add_capped("i", text)

    def resize(self, columns: int, rows: int) -> None:
        if (columns, rows) != self._size:
            self._size = columns, rows
            self._add_capped("r", f"{columns}x{rows}")
            with suppress(OSError):
                self._replace_screen()

    def marker(self, line: str) -> None:
        self._add("m", line)
        self.flush()

    def flush(self) -> None:
        lines, self._unwritten = self._unwritten, []
        with suppress(OSError):
            _append(self.path, b"".join(lines))
        with suppress(OSError):
            fresh = self._total - self._screen_end
            if fresh > len(self._tail) or self._total - self._screen_start > _SCREEN_CAP:
                self._replace_screen()
            elif fresh:
                _append(self._screen, bytes(self._tail[-fresh:]))
                self._screen_end = self._total

    def close(self) -> None:
        # How a session ended matters more than its middle, so a capped recording gets the end too.
        if missing := min(self._total - self._recorded, _TAIL):
            self._recorded = self._total
            self._add("r", f"{self._size[0]}x{self._size[1]}")
            self._add("o", "\x1b[0m\r\n" + self._tail[-missing:].decode(errors="replace"))
        self.flush()

    def _add(self, code: str, text: str) -> None:
        self._unwritten.append(_line([round(time.monotonic() - self._began, 3), code, text]))

    def _add_capped(self, code: str, text: str) -> None:
        if text and self._room > 0:
            self._add(code, text)
            self._room -= len(self._unwritten[-1])
            if self._room <= 0:
                self._add("m", "! The recording is full: only events and the last output follow")

    def _replace_screen(self) -> None:
        start = self._total - len(self._tail)
        write_atomically(self._screen, b"%d %d %d %d\n" % (self._session, start, *self._size) + self._tail)
        self._screen_start, self._screen_end = start, self._total


def recording_path(folder: TaskFolder, session: int) -> Path:
    return folder.recordings / f"{session:03d}.cast"


def read_tail(folder: TaskFolder) -> Tail | None:
    try:
        numbers, _, data = folder.screen.read_bytes().partition(b"\n")
        session, start, columns, rows = map(int, numbers.split())
    except (OSError, ValueError):
        return None
    return Tail(session, start, columns, rows, data)


def last_lines(folder: TaskFolder, count: int) -> list[str]:
    """The agent's last lines as plain text, whether or not its supervisor lives."""
    tail = read_tail(folder)
    text = tail.data[-_TAIL:].decode(errors="replace") if tail else ""
    lines = [line for line in flatten(text).split("\n") if line.strip()]
    return [one_line(line, 300) for line in lines[max(len(lines) - count, 0) :]]


def _line(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False).encode(errors="replace") + b"\n"


def _append(path: Path, data: bytes) -> None:
    if data:
        with path.open("ab") as file:
            file.write(data)
