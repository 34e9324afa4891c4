"""Playing asciicast v2, through the emulator or as lines. A recording may come from anywhere, and is not trusted."""

import json
import re
import time
from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, chain, pairwise
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from ...rules.formats.lines import Lines
from ...rules.text import BadFile, one_line
from ..reports.timeline import SYMBOLS
from . import tty
from .board import Moment
from .emulator import Emulator
from .monitor import heading, latest_events, screen_panel
from .page import TONES, Footer, Line, Page, print_frame, span
from .views import agent_lines, own_line

_MOST_BYTES = 128 * 1024 * 1024
_MOST_LINE_BYTES = 2 * 1024 * 1024
_MOST_EVENTS = 1_500_000
_MOST_MARKS = 20_000  # markers and new sizes
_MOST_SECONDS = 1e9
_SIZE = re.compile("[0-9]{1,9}x[0-9]{1,9}")
_HEADER = '{"version": 2, "width": 80, "height": 24}'
_TONES = {symbol: tone for tone, symbol in SYMBOLS.items()}
_READING_TIME = {"good": 0.4, "warn": 1.2, "bad": 1.2}  # a scripted agent is refused and gone within a blink
_JUMP = 5.0
# What came before so much output, or so many new sizes, has long been overdrawn.
_MOST_OUTPUT, _MOST_SIZES = 128 * 1024, 8
_KEYS = (
    ("space", "pause", "pause, or go on"),
    ("←→", "seek", "five seconds back or ahead; g and G go to the start and the end"),
    ("n p", "event", "the next or the previous event, paused"),
    ("+ -", "speed", "twice or half the speed"),
    ("?", "help", "this help"),
    ("q", "quit", "quit"),
)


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
        for index, moment in enumerate(self.times):
            yield self.marks.get(index) or Cue(moment, "o", self.output(index, index + 1).decode())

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


def _position_text(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02d}:{rest:02d}" if minutes >= 60 else f"{minutes:02d}:{rest:02d}"


def transcript(cast: Cast) -> Iterator[str]:
    lines, stamp = Lines(), ""
    for cue in cast:
        stamp = _position_text(cue.time)
        if cue.code == "o":
            yield agent_lines(stamp, lines.feed(cue.text.encode(errors="replace")))
        elif cue.code == "m":
            yield agent_lines(stamp, lines.finish()) + own_line(stamp, *cue.marker())
    yield agent_lines(stamp, lines.finish())


class Player(Page):
    """`idle` is the longest silence kept, and `pause` waits at each refusal."""

    def __init__(self, cast: Cast, speed: float, idle: float, pause: bool, clock: Callable[[], float] = time.monotonic):
        self._cast, self._times, self._speed, self._clock = cast, cast.times, speed, clock
        self._markers = {index: Moment(cue.time, *cue.marker()) for index, cue in cast.marks.items() if cue.code == "m"}
        self._sizes = [index for index, cue in cast.marks.items() if cue.code == "r"]
        self._halts = [index for index, entry in self._markers.items() if pause and entry.tone in ("warn", "bad")]
        # When each cue is played, and then when the last has been seen.
        gaps = (min(later - time, idle) for time, later in pairwise(chain(cast.times, cast.times[-1:])))
        reading = {index: _READING_TIME.get(entry.tone, 0) for index, entry in self._markers.items()}
        self._due = array("d", accumulate((max(gap, reading.get(n, 0)) for n, gap in enumerate(gaps)), initial=0))
        self._position, self._played, self._last_tick = 0.0, 0, clock()
        self._emulator, self._footer = Emulator(80, 24), Footer([(keys, does) for keys, _, does in _KEYS])
        self._paused = self.ended = False

    def show(self) -> None:
        """Played to its end, it leaves its last frame behind."""
        super().show()
        if self.ended:
            width, height = tty.terminal_size()
            print_frame(self.frame(width, height - 1)[:-1])

    def refresh(self) -> bool:
        before, self._last_tick = self._last_tick, self._clock()
        if is_playing := not (self._paused or self._footer.is_helping):
            self._position += (self._last_tick - before) * self._speed
            due = bisect_right(self._due, self._position)
            if (halt := next((index for index in self._halts if self._played <= index < due), None)) is not None:
                self._pause_after(halt)
            else:
                self._play_up_to(due)
                self.ended = self.finished = due > len(self._times)
        return is_playing

    def press(self, key: str) -> None:
        if self._footer.take(key):
            return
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

    def frame(self, width: int, height: int) -> list[Line]:
        at = self._times[max(self._played - 1, 0)] + self._position - self._due[max(self._played - 1, 0)]
        at = min(at, self._times[min(self._played, len(self._times) - 1)])
        state = "ended" if self.ended else "paused" if self._paused else "playing"
        facts = [f"{_position_text(at)} / {_position_text(self._times[-1])}", f"{self._speed:g}x"]
        top = [heading("replay", self._cast.title, (state, "bold cyan"), facts, width), self._track(width)]
        room = height - 3
        low = max(min(room * 2 // 5, 16), room - self._emulator.size[1] - 2) if self._markers else 0
        passed = [entry for index, entry in self._markers.items() if index < self._played]
        events = latest_events(passed, width, low, lambda time: _position_text(time).rjust(8))
        body = top + screen_panel(self._emulator, width, room - low) + events
        return self._footer.under(body, [key[:2] for key in _KEYS], width, height)

    def _pause_after(self, index: int) -> None:
        self._paused, self._position = True, self._due[index]
        self._play_up_to(index + 1)

    def _play_up_to(self, count: int) -> None:
        if count < self._played:
            self._emulator, self._played = Emulator(80, 24), 0
        count = min(count, len(self._times))
        sizes = [index for index in self._sizes if self._played <= index < count]
        for index in [*sizes[-_MOST_SIZES:], count]:
            self._emulator.feed(self._cast.output(self._played, index, _MOST_OUTPUT))
            self._played = index
            if index < count:
                self._emulator.resize(*map(int, self._cast.marks[index].text.split("x")))

    def _track(self, width: int) -> Line:
        """How far it has played, with each refusal and verdict where it happened."""
        length = max(width - 2, 1)
        scale = (length - 1) / max(self._due[-1], 0.001)
        track = [span("━", "cyan") if n <= self._position * scale else span("─", "bright_black") for n in range(length)]
        for tone in _READING_TIME:
            for index in (index for index, entry in self._markers.items() if entry.tone == tone):
                track[int(self._due[index] * scale)] = span(SYMBOLS[tone], f"bold {TONES[tone]}")
        return [span(" "), *track]
