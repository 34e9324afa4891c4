"""Reading asciicast v2. A recording may come from anywhere, so nothing in it is trusted."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ...rules.text import BadFile, one_line
from ..reports.timeline import SYMBOLS

_MOST_BYTES = 128 * 1024 * 1024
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


class Cast(NamedTuple):
    title: str
    cues: list[Cue]  # in the order of time, and the first gives the size


def read_casts(paths: Sequence[Path]) -> Cast:
    """One after the other, as the sessions of a task follow each other."""
    first, *others = map(_read, paths)
    for other in others:
        start = first.cues[-1].time + 1
        first.cues.append(Cue(start, "o", "\x18\x1b[?1049l\x1bc\r\n"))
        first.cues.extend(cue._replace(time=start + cue.time) for cue in other.cues)
    return first


def position_text(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02d}:{rest:02d}" if minutes >= 60 else f"{minutes:02d}:{rest:02d}"


def _read(path: Path) -> Cast:
    name = one_line(str(path), 500)
    try:
        with path.open("rb") as file:
            raw = file.read(_MOST_BYTES + 1)
    except OSError as error:
        raise BadFile(name, f"cannot be read: {error.strerror}.") from None
    if len(raw) > _MOST_BYTES:
        raise BadFile(name, f"is over {_MOST_BYTES >> 20} MB, which is too large to replay.")
    first, *lines = raw.split(b"\n")
    match _parsed(first):
        case {"version": 2, "width": int(columns), "height": int(rows), **more} if _is_size(f"{columns}x{rows}"):
            cues = [Cue(0, "r", f"{columns}x{rows}"), *_cues(name, lines)]
            return Cast(one_line(str(more.get("title") or path.name)), cues)
        case {"version": 1 | 3}:
            raise BadFile(name, "only asciicast v2 can be replayed. Convert it with asciinema first.", 1)
    raise BadFile(name, 'this is no asciicast v2. It must begin like {"version": 2, "width": 80, "height": 24}.', 1)


def _cues(name: str, lines: list[bytes]) -> Iterator[Cue]:
    latest = 0.0
    for number, line in enumerate(lines, 2):
        match _parsed(line):
            case [int(time) | float(time), str(code), str(text)] if 0 <= time < _MOST_SECONDS:
                latest = max(latest, time)
                if code in ("o", "m") or (code == "r" and _is_size(text)):
                    yield Cue(latest, code, text)
            # A last line without its newline is still being written, or its writer was killed.
            case _ if line.strip() and number <= len(lines):
                raise BadFile(name, 'this is no event. Each must look like [1.5, "o", "text"].', number)


def _parsed(line: bytes) -> Any:
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return None


def _is_size(text: str) -> bool:
    return bool(re.fullmatch("[0-9]{1,9}x[0-9]{1,9}", text))
