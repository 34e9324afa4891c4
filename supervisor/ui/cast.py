"""Reading asciicast v2. A recording may come from anywhere, so nothing in it is trusted."""

from __future__ import annotations

import json
import re
from array import array
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from ...rules.text import BadFile, one_line
from ..reports.timeline import SYMBOLS

_MOST_BYTES = 128 * 1024 * 1024
_MOST_LINE_BYTES = 2 * 1024 * 1024
_MOST_EVENTS = 1_500_000
_MOST_MARKS = 20_000  # markers and new sizes
_MOST_SECONDS = 1e9
_TONES = {symbol: tone for tone, symbol in SYMBOLS.items()}


class Cue(NamedTuple):
    time: float
    code: str  # "o" for output, "r" for a new size, "m" for a marker
    text: str

    def marker(self) -> tuple[str, str]:
        """Its tone and line."""
        symbol, _, line = self.text.partition(" ")
        tone, line = (_TONES[symbol], line) if symbol in _TONES else ("info", self.text)
        return tone, one_line(line, 500) or "Marker"

    def size(self) -> tuple[int, int]:
        columns, rows = self.text.split("x")
        return int(columns), int(rows)


class Cast:
    """Cues in the order of time, of which the first gives the size. An object for each would take far more room."""

    def __init__(self) -> None:
        self.title = ""
        self.times = array("d")
        self.marks: dict[int, Cue] = {}  # all but the output, by index
        self._output = bytearray()
        self._starts = array("I", [0])  # of each cue in the output, and then its end

    def __len__(self) -> int:
        return len(self.times)

    def __iter__(self) -> Iterator[Cue]:
        for index, time in enumerate(self.times):
            yield self.marks.get(index) or Cue(time, "o", self.output(index, index + 1).decode())

    def add(self, time: float, code: str, text: str) -> None:
        if code == "o":
            self._output += text.encode(errors="replace")
        else:
            self.marks[len(self)] = Cue(time, code, text[:1000])
        self.times.append(time)
        self._starts.append(len(self._output))

    def output(self, first: int, end: int, most: int = _MOST_BYTES) -> bytes:
        """What these cues print, or the last so many bytes of it."""
        return bytes(self._output[max(self._starts[first], self._starts[end] - most) : self._starts[end]])


def read_casts(paths: Sequence[Path]) -> Cast:
    """One after the other, as the sessions of a task follow each other."""
    cast, size, events = Cast(), 0, 0
    for path in paths:
        name = one_line(str(path), 500)
        try:
            with path.open("rb") as file:
                if file.seekable():  # so that the refusal comes at once
                    _check_limits(name, cast, *_measured(file, size, events))
                size, events = _read(file, name, path.name, cast, size, events)
        except OSError as error:
            raise BadFile(name, f"cannot be read: {error.strerror}.") from None
    return cast


def position_text(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02d}:{rest:02d}" if minutes >= 60 else f"{minutes:02d}:{rest:02d}"


def _measured(file: BinaryIO, size: int, events: int) -> tuple[int, int]:
    while size <= _MOST_BYTES and (chunk := file.read(1 << 20)):
        size, events = size + len(chunk), events + chunk.count(b"\n")
    file.seek(0)
    return size, events


def _check_limits(name: str, cast: Cast, size: int, events: int) -> None:
    if size > _MOST_BYTES or events > _MOST_EVENTS or len(cast.marks) > _MOST_MARKS:
        limits = f"{_MOST_BYTES >> 20} MB, {_MOST_EVENTS:,} events or {_MOST_MARKS:,} markers"
        raise BadFile(name, f"is over {limits}, which is too large to replay. Play a part, or one --session.")


def _read(file: BinaryIO, name: str, title: str, cast: Cast, size: int, events: int) -> tuple[int, int]:
    """Add the file to the cast. Takes and returns how many bytes and events have been read."""
    latest = start = cast.times[-1] + 1 if cast else 0
    if cast:
        cast.add(start, "o", "\x18\x1b[?1049l\x1bc\r\n")
    header = _header(file.readline(_MOST_LINE_BYTES), name)
    cast.title = cast.title or one_line(str(header.get("title") or title))
    cast.add(start, "r", f"{header['width']}x{header['height']}")
    for number, line in enumerate(iter(lambda: file.readline(_MOST_LINE_BYTES), b""), 2):
        size, events = size + len(line), events + 1
        _check_limits(name, cast, size, events)
        match _parsed(line):
            case [int(time) | float(time), str(code), str(text)] if 0 <= time < _MOST_SECONDS:
                latest = max(latest, start + time)
                if code in ("o", "m") or (code == "r" and _is_size(text)):
                    cast.add(latest, code, text)
            case _ if len(line) == _MOST_LINE_BYTES:
                raise BadFile(name, f"this event is over {_MOST_LINE_BYTES >> 20} MB. Split it.", number)
            # A last line without its newline is still being written, or its writer was killed.
            case _ if line.strip() and line.endswith(b"\n"):
                raise BadFile(name, 'this is no event. Each must look like [1.5, "o", "text"].', number)
    return size, events


def _header(line: bytes, name: str) -> dict[str, Any]:
    match header := _parsed(line):
        case {"version": 2, "width": int(columns), "height": int(rows)} if _is_size(f"{columns}x{rows}"):
            return dict(header)
        case {"version": 1 | 3}:
            raise BadFile(name, "only asciicast v2 can be replayed. Convert it with asciinema first.", 1)
    raise BadFile(name, 'this is no asciicast v2. It must begin like {"version": 2, "width": 80, "height": 24}.', 1)


def _parsed(line: bytes) -> Any:
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return None


def _is_size(text: str) -> bool:
    return bool(re.fullmatch("[0-9]{1,9}x[0-9]{1,9}", text))
