"""Reading asciicast v2. A recording may come from anywhere, so nothing in it is trusted."""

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
_SIZE = re.compile("[0-9]{1,9}x[0-9]{1,9}")
_HEADER = '{"version": 2, "width": 80, "height": 24}'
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


class Cast:
    """Cues in the order of time, of which the first gives the size. An object for each would take far more room."""

    def __init__(self, paths: Sequence[Path]) -> None:
        """One after the other, as the sessions of a task follow each other."""
        self.title, self._size, self._events = "", 0, 0
        self.times = array("d")
        self.marks: dict[int, Cue] = {}  # all but the output, by index
        self._output = bytearray()
        self._starts = array("I", [0])  # of each cue in the output, and then its end
        for path in paths:
            self._name = one_line(str(path), 500)
            try:
                with path.open("rb") as file:
                    self._read(file, path.name)
            except OSError as error:
                raise BadFile(self._name, f"cannot be read: {error.strerror}.") from None

    def __iter__(self) -> Iterator[Cue]:
        for index, time in enumerate(self.times):
            yield self.marks.get(index) or Cue(time, "o", self.output(index, index + 1).decode())

    def output(self, first: int, end: int, most: int = _MOST_BYTES) -> bytes:
        """What these cues print, or the last so many bytes of it."""
        return bytes(self._output[max(self._starts[first], self._starts[end] - most) : self._starts[end]])

    def _add(self, time: float, code: str, text: str) -> None:
        if code == "o":
            self._output += text.encode(errors="replace")
        else:
            self.marks[len(self.times)] = Cue(time, code, text[:1000])
        self.times.append(time)
        self._starts.append(len(self._output))

    def _check_limits(self, size: int, events: int) -> None:
        if self._size + size > _MOST_BYTES or self._events + events > _MOST_EVENTS or len(self.marks) > _MOST_MARKS:
            limits = f"{_MOST_BYTES >> 20} MB, {_MOST_EVENTS:,} events or {_MOST_MARKS:,} markers"
            raise BadFile(self._name, f"is over {limits}, which is too large to replay. Play a part, or one --session.")

    def _read(self, file: BinaryIO, title: str) -> None:
        if file.seekable():  # so that the refusal comes at once
            events = 0
            while chunk := file.read(1 << 20):
                self._check_limits(file.tell(), events := events + chunk.count(b"\n"))
            file.seek(0)
        latest = start = self.times[-1] + 1 if self.times else 0
        if self.times:
            self._add(start, "o", "\x18\x1b[?1049l\x1bc\r\n")
        match header := _parsed(file.readline(_MOST_LINE_BYTES)):
            case {"version": 2, "width": int(columns), "height": int(rows)} if _SIZE.fullmatch(f"{columns}x{rows}"):
                self.title = self.title or one_line(str(header.get("title") or title))
                self._add(start, "r", f"{columns}x{rows}")
            case {"version": 1 | 3}:
                raise BadFile(self._name, "only asciicast v2 can be replayed. Convert it with asciinema first.", 1)
            case _:
                raise BadFile(self._name, f"this is no asciicast v2. It must begin like {_HEADER}.", 1)
        for number, line in enumerate(iter(lambda: file.readline(_MOST_LINE_BYTES), b""), 2):
            self._check_limits(len(line), 1)
            self._size, self._events = self._size + len(line), self._events + 1
            match _parsed(line):
                case [int(time) | float(time), str(code), str(text)] if 0 <= time < _MOST_SECONDS:
                    latest = max(latest, start + time)
                    if code in ("o", "m") or (code == "r" and _SIZE.fullmatch(text)):
                        self._add(latest, code, text)
                case _ if len(line) == _MOST_LINE_BYTES:
                    raise BadFile(self._name, f"this event is over {_MOST_LINE_BYTES >> 20} MB. Split it.", number)
                # A last line without its newline is still being written, or its writer was killed.
                case _ if line.strip() and line.endswith(b"\n"):
                    raise BadFile(self._name, 'this is no event. Each must look like [1.5, "o", "text"].', number)


def _parsed(line: bytes) -> Any:
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return None
