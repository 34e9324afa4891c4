"""Playing asciicast v2, through the emulator or as lines. A recording may come from anywhere, and is not trusted."""

import json
import re
import time
from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from io import BytesIO
from itertools import accumulate, chain, pairwise
from pathlib import Path
from typing import Any

from ...rules.text import BadFile, Lines, one_line
from ..reports.timeline import SYMBOLS
from . import tty
from .board import Moment
from .emulator import Emulator
from .monitor import heading, latest_events, screen_panel
from .page import TONES, Line, Page, key_hints, print_frame, span
from .views import agent_lines, own_line

_MOST_BYTES = 128 * 1024 * 1024
_MOST_LINE_BYTES = 2 * 1024 * 1024
_MOST_EVENTS = 1_500_000
_MOST_MARKS = 20_000  # markers and new sizes
_TOO_LARGE = "a replay takes 128 MB, 1,500,000 events of up to 2 MB, and 20,000 markers. Play a part, or one --session."
_MOST_SECONDS = 1e9
_SIZE = re.compile("[0-9]{1,9}x[0-9]{1,9}")
_HEADER = '{"version": 2, "width": 80, "height": 24}'
_TONES = {symbol: tone for tone, symbol in SYMBOLS.items()}
_READING_TIME = {"good": 0.4, "warn": 1.2, "bad": 1.2}  # a scripted agent is refused and gone within a blink
_JUMP = 5.0
_MOST_OUTPUT = 128 * 1024  # what came before has long been overdrawn
_KEYS = (("space", "pause"), ("← → g G", "seek"), ("n p", "event"), ("+ -", "speed"), ("q", "quit"))


class Cast:
    """Cues in the order of time, of which the first gives the size. An object for each would take far more room."""

    def __init__(self, paths: Sequence[Path]) -> None:
        """One after the other, as the sessions of a task follow each other."""
        self.title, self.times = "", array("d")
        self.markers: dict[int, Moment] = {}  # by the cue's index
        self.sizes: dict[int, str] = {}
        self._output = bytearray()
        self._starts = array("I", [0])  # of each cue in the output, and then its end
        room = _MOST_BYTES
        for path in paths:
            name = one_line(str(path), 500)
            try:
                with path.open("rb") as file:
                    content = file.read(room + 1)
            except OSError as error:
                raise BadFile(name, f"cannot be read: {error.strerror}.") from None
            if (room := room - len(content)) < 0 or len(self.times) + content.count(b"\n") > _MOST_EVENTS + 1:
                raise BadFile(name, _TOO_LARGE)
            self._read(BytesIO(content), name)

    def output(self, first: int, end: int, most: int = _MOST_BYTES) -> bytes:
        """What these cues print, or the last so many bytes of it."""
        return bytes(self._output[max(self._starts[first], self._starts[end] - most) : self._starts[end]])

    def _add(self, time: float, code: str, text: str) -> None:
        if code == "o":
            self._output += text.encode(errors="replace")
        elif code == "r" and _SIZE.fullmatch(text):
            self.sizes[len(self.times)] = text
        elif code == "m":
            symbol, _, line = text[:1000].partition(" ")
            tone, line = (_TONES[symbol], line) if symbol in _TONES else ("info", text[:1000])
            self.markers[len(self.times)] = Moment(time, _position_text(time), tone, one_line(line, 500) or "Marker")
        self.times.append(time)
        self._starts.append(len(self._output))

    def _read(self, file: BytesIO, name: str) -> None:
        start = self.times[-1] + 1 if self.times else 0
        if self.times:
            self._add(start, "o", "\x18\x1b[?1049l\x1bc\r\n")
        match header := _parsed(file.readline(_MOST_LINE_BYTES)):
            case {"version": 2, "width": int(columns), "height": int(rows)} if _SIZE.fullmatch(f"{columns}x{rows}"):
                self.title = self.title or one_line(str(header.get("title") or name))
                self._add(start, "r", f"{columns}x{rows}")
            case _:
                raise BadFile(name, f"this is no asciicast v2. It must begin like {_HEADER}.", 1)
        for number, line in enumerate(file, 2):
            if len(line) > _MOST_LINE_BYTES or len(self.markers) + len(self.sizes) > _MOST_MARKS:
                raise BadFile(name, _TOO_LARGE, number)
            match _parsed(line):
                case [int(time) | float(time), str(code), str(text)] if 0 <= time < _MOST_SECONDS:
                    self._add(max(self.times[-1], start + time), code, text)
                # A last line without its newline is still being written, or its writer was killed.
                case _ if line.strip() and line.endswith(b"\n"):
                    raise BadFile(name, 'this is no event. Each must look like [1.5, "o", "text"].', number)


def _parsed(line: bytes) -> Any:
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return None


def _position_text(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02d}:{rest:02d}" if minutes >= 60 else f"{minutes:02d}:{rest:02d}"


def transcript(cast: Cast) -> Iterator[str]:
    lines = Lines()
    for index, stamp in enumerate(map(_position_text, cast.times)):
        yield agent_lines(stamp, lines.feed(cast.output(index, index + 1)))
        if marker := cast.markers.get(index):
            yield agent_lines(stamp, lines.finish()) + own_line(stamp, marker.tone, marker.line)
    yield agent_lines(_position_text(cast.times[-1]), lines.finish())


class Player(Page):
    """`idle` is the longest silence kept, and `pause` waits at each refusal."""

    def __init__(self, cast: Cast, speed: float, idle: float, pause: bool, clock: Callable[[], float] = time.monotonic):
        super().__init__(_KEYS)
        self._cast, self._times, self._markers, self._speed, self._clock = cast, cast.times, cast.markers, speed, clock
        self._halts = [index for index, entry in self._markers.items() if pause and entry.tone in ("warn", "bad")]
        # When each cue is played, and then when the last has been seen.
        gaps = (min(later - time, idle) for time, later in pairwise(chain(cast.times, cast.times[-1:])))
        reading = {index: _READING_TIME.get(entry.tone, 0) for index, entry in self._markers.items()}
        self._due = array("d", accumulate((max(gap, reading.get(n, 0)) for n, gap in enumerate(gaps)), initial=0))
        self._position, self._played, self._last_tick = 0.0, 0, clock()
        self._emulator, self._paused, self.ended = Emulator(80, 24), False, False

    def show(self) -> None:
        """Played to its end, it leaves its last frame behind."""
        super().show()
        if self.ended:
            width, height = tty.terminal_size()
            print_frame(self.frame(width, height - 1)[:-1])

    def refresh(self) -> bool:
        before, self._last_tick = self._last_tick, self._clock()
        if is_playing := not (self._paused or self.is_helping):
            self._position += (self._last_tick - before) * self._speed
            due = bisect_right(self._due, self._position)
            if (halt := next((index for index in self._halts if self._played <= index < due), None)) is not None:
                self._pause_after(halt)
            else:
                self._play_up_to(due)
                self.ended = self.finished = due > len(self._times)
        return is_playing

    def act(self, key: str) -> None:
        if key in ("ctrl-c", "q", "escape"):
            self.finished = True
        elif key == " ":
            self._paused = not self._paused
        elif key in ("+", "=", "-"):
            self._speed = min(max(self._speed * (0.5 if key == "-" else 2), 1 / 16), 1024)
        elif key in ("left", "right", "g", "home"):
            position = {"left": self._position - _JUMP, "right": self._position + _JUMP}.get(key, 0)
            self._position = min(max(position, 0), self._due[-1])
            self._play_up_to(bisect_right(self._due, self._position))
        elif key in ("n", "G", "end"):
            later = (index for index in self._markers if key == "n" and index >= self._played)
            self._pause_after(min(later, default=len(self._times) - 1))
        elif key == "p":
            self._pause_after(max((index for index in self._markers if index < self._played - 1), default=0))

    def rows(self, width: int, height: int) -> list[Line]:
        at = self._times[max(self._played - 1, 0)] + self._position - self._due[max(self._played - 1, 0)]
        at = min(at, self._times[min(self._played, len(self._times) - 1)])
        state = "ended" if self.ended else "paused" if self._paused else "playing"
        facts = [f"{_position_text(at)} / {_position_text(self._times[-1])}", f"{self._speed:g}x"]
        top = [heading("replay", self._cast.title, (state, "bold cyan"), facts, width), self._track(width)]
        room = height - 3
        low = max(min(room * 2 // 5, 16), room - self._emulator.size[1] - 2) if self._markers else 0
        passed = [entry for index, entry in self._markers.items() if index < self._played]
        screen = screen_panel(self._emulator, width, room - low)
        return [*top, *screen, *latest_events(passed, width, low), key_hints(_KEYS)]

    def _pause_after(self, index: int) -> None:
        self._paused, self._position = True, self._due[index]
        self._play_up_to(index + 1)

    def _play_up_to(self, count: int) -> None:
        if count < self._played:
            self._emulator, self._played = Emulator(80, 24), 0
        count = min(count, len(self._times))
        # Whatever is skipped over is drawn at the last size, which keeps a jump quick.
        if sizes := [size for index, size in self._cast.sizes.items() if self._played <= index < count]:
            self._emulator.resize(*map(int, sizes[-1].split("x")))
        self._emulator.feed(self._cast.output(self._played, count, _MOST_OUTPUT))
        self._played = count

    def _track(self, width: int) -> Line:
        """How far it has played, with each refusal and verdict where it happened."""
        length = max(width - 2, 1)
        scale = (length - 1) / max(self._due[-1], 0.001)
        track = [span("━", "cyan") if n <= self._position * scale else span("─", "bright_black") for n in range(length)]
        for tone in _READING_TIME:
            for index in (index for index, entry in self._markers.items() if entry.tone == tone):
                track[int(self._due[index] * scale)] = span(SYMBOLS[tone], f"bold {TONES[tone]}")
        return [span(" "), *track]
