"""Playing a recording, through the emulator or as plain lines."""

from __future__ import annotations

import sys
import time
from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterator
from itertools import accumulate, chain, pairwise
from pathlib import Path

from ...rules.formats.lines import Lines
from ..reports.timeline import SYMBOLS
from . import display, panels, tty
from .board import Entry
from .cast import Cast, position_text, read_casts
from .draw import TONES, Line, box, span, spread
from .emulator import Emulator
from .footer import Footer
from .plain import agent_lines, own_line

_READING_TIME = {"good": 0.4, "warn": 1.2, "bad": 1.2}  # a scripted agent is refused and gone within a blink
_JUMP = 5.0
# What came before so much output, or so many new sizes, has long been overdrawn.
_MOST_OUTPUT, _MOST_SIZES = 128 * 1024, 8
_HINTS = (("space", "pause"), ("←→", "seek"), ("n p", "event"), ("+ -", "speed"), ("?", "help"), ("q", "quit"))
_HELP = (
    ("space", "pause, or go on"),
    ("← →", "five seconds back or ahead"),
    ("n p", "the next or the previous event, paused"),
    ("g G", "the start or the end"),
    ("+ -", "twice or half the speed"),
    ("q", "quit"),
)


def play(*paths: Path, speed: float, idle: float, pause: bool, plain: bool) -> None:
    """Play recordings one after the other. `idle` is the longest silence kept, and `pause` waits at each refusal."""
    cast = read_casts(paths)
    if plain or not tty.is_terminal():
        encoding = sys.stdout.encoding or "utf-8"
        sys.stdout.writelines(text.encode(encoding, "replace").decode(encoding) for text in transcript(cast))
        return
    player = Player(cast, speed, idle, pause)
    display.show(player)
    if player.ended:
        width, height = tty.terminal_size()
        display.print_frame(player.frame(width, height - 1)[:-1])


def transcript(cast: Cast) -> Iterator[str]:
    lines, stamp = Lines(), ""
    for cue in cast:
        stamp = position_text(cue.time)
        if cue.code == "o":
            yield agent_lines(stamp, lines.feed(cue.text.encode(errors="replace")))
        elif cue.code == "m":
            yield agent_lines(stamp, lines.finish()) + own_line(stamp, *cue.marker())
    yield agent_lines(stamp, lines.finish())


class Player:
    tick = 0.04

    def __init__(
        self, cast: Cast, speed: float, idle: float, pause: bool, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.finished = self.ended = False
        self._cast, self._times, self._speed, self._clock = cast, cast.times, speed, clock
        self._markers = {index: Entry(cue.time, *cue.marker()) for index, cue in cast.marks.items() if cue.code == "m"}
        self._sizes = [index for index, cue in cast.marks.items() if cue.code == "r"]
        self._halts = [index for index, entry in self._markers.items() if pause and entry.tone in ("warn", "bad")]
        # When each cue is played, and then when the last has been seen.
        gaps = (min(later - time, idle) for time, later in pairwise(chain(cast.times, cast.times[-1:])))
        self._due = array("d", accumulate((max(gap, self._reading_time(n)) for n, gap in enumerate(gaps)), initial=0))
        self._position, self._last_tick = 0.0, clock()
        self._played = 0
        self._emulator = Emulator(80, 24)
        self._paused, self._footer = False, Footer(_HELP)
        self._drawn_at = -1

    def refresh(self) -> bool:
        now, before = self._clock(), (self._played, self._drawn_at)
        passed, self._last_tick = now - self._last_tick, now
        if not (self._paused or self._footer.is_helping):
            self._position += passed * self._speed
            due = bisect_right(self._due, self._position)
            if (halt := next((index for index in self._halts if self._played <= index < due), None)) is not None:
                self._pause_after(halt)
            else:
                self._play_up_to(due)
                self.ended = self.finished = due > len(self._times)
        self._drawn_at = int(self._position * 4)
        return before != (self._played, self._drawn_at)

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
        facts = f" {position_text(at)} / {position_text(self._times[-1])} · {self._speed:g}x "
        left = [span(" replay ", "bold reverse cyan"), span(f" {self._cast.title}", "bold")]
        top = [spread(left, [span(f" {state}", "bold cyan"), span(facts, "dim")], width), self._track(width)]
        room = height - 3
        low = max(min(room * 2 // 5, 16), room - self._emulator.size[1] - 2) if self._markers else 0
        passed = [entry for index, entry in self._markers.items() if index < self._played]
        events = panels.timeline(passed, width - 4, low - 2, 3, lambda time: position_text(time).rjust(8))
        body = box("Agent", self._emulator.lines(width - 4, room - low - 2), width, room - low)
        return self._footer.under(top + body + box("Timeline", events, width, low), _HINTS, width, height)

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
                self._emulator.resize(*self._cast.marks[index].size())

    def _track(self, width: int) -> Line:
        """How far it has played, with each refusal and verdict where it happened."""
        length = max(width - 2, 1)
        scale = (length - 1) / max(self._due[-1], 0.001)
        track = [span("━", "cyan") if n <= self._position * scale else span("─", "bright_black") for n in range(length)]
        for tone in _READING_TIME:
            for index in (index for index, entry in self._markers.items() if entry.tone == tone):
                track[int(self._due[index] * scale)] = span(SYMBOLS[tone], f"bold {TONES[tone]}")
        return [span(" "), *track]
