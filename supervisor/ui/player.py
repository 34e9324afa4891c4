"""Playing a recording, through the emulator or as plain lines."""

import time
from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterator
from itertools import accumulate, chain, pairwise

from ...rules.formats.lines import Lines
from ..reports.timeline import SYMBOLS
from . import panels, tty
from .board import Entry
from .cast import Cast
from .draw import TONES, Line, box, span
from .emulator import Emulator
from .page import Footer, Page, print_frame
from .plain import agent_lines, own_line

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

    def __init__(
        self, cast: Cast, speed: float, idle: float, pause: bool, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._cast, self._times, self._speed, self._clock = cast, cast.times, speed, clock
        self._markers = {index: Entry(cue.time, *cue.marker()) for index, cue in cast.marks.items() if cue.code == "m"}
        self._sizes = [index for index, cue in cast.marks.items() if cue.code == "r"]
        self._halts = [index for index, entry in self._markers.items() if pause and entry.tone in ("warn", "bad")]
        # When each cue is played, and then when the last has been seen.
        gaps = (min(later - time, idle) for time, later in pairwise(chain(cast.times, cast.times[-1:])))
        self._due = array("d", accumulate((max(gap, self._reading_time(n)) for n, gap in enumerate(gaps)), initial=0))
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
        top = [panels.heading("replay", self._cast.title, (state, "bold cyan"), facts, width), self._track(width)]
        room = height - 3
        low = max(min(room * 2 // 5, 16), room - self._emulator.size[1] - 2) if self._markers else 0
        passed = [entry for index, entry in self._markers.items() if index < self._played]
        events = panels.timeline(passed, width - 4, low - 2, 3, lambda time: _position_text(time).rjust(8))
        body = top + panels.agent(self._emulator, width, room - low) + box("Timeline", events, width, low)
        return self._footer.under(body, [key[:2] for key in _KEYS], width, height)

    def _reading_time(self, index: int) -> float:
        return _READING_TIME.get(self._markers[index].tone, 0) if index in self._markers else 0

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
