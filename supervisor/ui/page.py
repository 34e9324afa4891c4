"""The one full-screen page, on which a run, the monitor and a replay are shown. A frame is lists of Rich segments.

Rich's tables and panels measure everything anew for each frame, which is far slower.
All text enters through `span`, so no markup is ever parsed and no control character is ever drawn.
"""

import signal
import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

from rich.cells import cell_len
from rich.console import Console
from rich.segment import Segment, SegmentLines, Segments
from rich.style import Style

from ...rules.text import plain
from ..reports.text import wrapped
from ..reports.timeline import SYMBOLS
from . import tty

Line = list[Segment]
TONES = {"info": "", "good": "green", "warn": "yellow", "bad": "red", "quiet": "dim"}
_BORDER = "bright_black"
_cells = lru_cache(maxsize=4096)(cell_len)
Hints = Sequence[tuple[str, str]]
_LONGEST_TEXT = 4000
_TICK = 0.08
# The alternate screen, no cursor, marked pastes, and no wrapping in case the terminal finds a character wider.
_ENTER = b"\x1b[?1049h\x1b[?25l\x1b[?2004h\x1b[?7l"
_LEAVE = b"\x1b[0m\x1b[?7h\x1b[?2004l\x1b[?25h\x1b[?1049l"


@lru_cache(maxsize=4096)
def span(text: str, style: str = "") -> Segment:
    return Segment(plain(text).replace("\n", " ").replace("\t", "    "), Style.parse(style) if style else None)


def width_of(line: Line) -> int:
    return sum([_cells(segment.text) for segment in line])


def fit(line: Line, width: int) -> Line:
    """Exactly so many cells wide."""
    room = width - width_of(line)
    if room >= 0:
        return [*line, Segment(" " * room)]
    return [*Segment.adjust_line_length(line, width - 1), span("…", "dim")] if width > 0 else []


def spread(left: Line, right: Line, width: int) -> Line:
    """One at each end. The left gives way."""
    right = fit(right, min(width_of(right), width))
    return fit(left, width - width_of(right)) + right


def box(title: str, lines: Sequence[Line], width: int, height: int, note: str = "") -> list[Line]:
    """A titled frame, which leaves `width - 4` by `height - 2` for the lines."""
    if height < 2 or width < 8:
        return [fit([], width)] * height
    label = fit([span(f" {title} ", "bold")], min(len(title) + 2, width - 4))
    aside = [span(f" {note} ", "dim")] if note and cell_len(note) + width_of(label) + 7 <= width else []
    rule = span("─" * (width - 4 - width_of(label + aside)), _BORDER)
    left, right = span("│ ", _BORDER), span(" │", _BORDER)
    return [
        [span("╭─", _BORDER), *label, rule, *aside, span("─╮", _BORDER)],
        *([left, *fit(line, width - 4), right] for line in [*lines, *[[]] * height][: height - 2]),
        [span(f"╰{'─' * (width - 2)}╯", _BORDER)],
    ]


@lru_cache(maxsize=4096)
def wrap(text: str, width: int) -> list[str]:
    return wrapped(span(text).text, width)


def key_hints(hints: Hints) -> Line:
    return [part for key, does in hints for part in (span(f" {key} ", "bold cyan"), span(f"{does} ", "dim"))]


class Question(NamedTuple):
    text: str
    then: Callable[..., None]
    typed: str | None = None  # so far. None where the answer is yes or no


class Page(ABC):
    """Its last lines offer keys, ask or tell. Of each new frame, only the rows that differ are sent to the terminal."""

    def __init__(self, help: Hints) -> None:
        self._help, self.is_helping, self.finished = help, False, False
        self.question: Question | None = None
        self.notice: tuple[str, str] | None = None  # a tone and a text, until the next key

    @abstractmethod
    def refresh(self) -> bool:
        """Catch up, and say whether the frame may have changed."""

    @abstractmethod
    def act(self, key: str) -> None:
        """On a key that is meant neither for a question nor for the help."""

    @abstractmethod
    def rows(self, width: int, height: int) -> list[Line]:
        """The last of them offers keys."""

    def press(self, key: str) -> None:
        question, self.question, self.notice = self.question, None, None
        if question:
            self._answer(question, key)
        elif key == "?" or (self.is_helping and key != "ctrl-c"):
            self.is_helping = not self.is_helping
        else:
            self.act(key)

    def frame(self, width: int, height: int) -> list[Line]:
        """A long notice covers the end of the rows, so that nothing moves."""
        *body, offers = self.rows(width, height)
        if self.is_helping:
            keys = [[span(f"{key:>12}  ", "bold cyan"), span(does)] for key, does in self._help]
            body = box("Keys", keys, width, height - 1, "any key closes this")
        footer = self._footer(width)[: max(height // 2, 1)] or [offers]
        return body[: height - len(footer)] + [fit(line, width) for line in footer]

    def show(self) -> None:
        """Until it is finished or the terminal closes. However it ends, the terminal is restored."""
        if threading.current_thread() is threading.main_thread():  # a dashboard leaves signals to its session
            for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT):
                signal.signal(number, lambda number, _: sys.exit(128 + number))
        with tty.raw_mode():
            try:
                tty.write(_ENTER)
                self._draw_and_listen()
            finally:
                tty.write(_LEAVE)

    def _draw_and_listen(self) -> None:
        console, keys = Console(force_terminal=True), tty.Keys()
        drawn, size, pressed = list[Line](), (0, 0), list[str]()
        while not self.finished:
            if size != tty.terminal_size() or "ctrl-l" in pressed:
                size, drawn = tty.terminal_size(), []
            frame = self.frame(*size)[: size[1]] if self.refresh() or pressed or not drawn else drawn
            if rows := [row for row, line in enumerate(frame) if [line] != drawn[row : row + 1]]:
                parts = [part for row in rows for part in (Segment(f"\x1b[{row + 1};1H\x1b[2K"), *frame[row])]
                with console.capture() as text:
                    console.print(Segments(parts), crop=False)
                # Between the marks of a synchronized update, against flicker.
                tty.write(f"\x1b[?2026h{text.get()}\x1b[?2026l".encode(console.encoding, "replace"))
            drawn = frame
            if (typed := tty.read(_TICK)) is None:
                return
            for key in (pressed := keys.feed(typed)):
                self.press(key)

    def _answer(self, question: Question, key: str) -> None:
        if question.typed is None:
            if key in ("y", "Y"):
                question.then()
        elif key == "enter" and question.typed.strip():
            question.then(question.typed.strip())
        elif key not in ("escape", "ctrl-c"):
            typed, pasted = question.typed, key.removeprefix(tty.PASTE).replace("\r", "\n")
            added = " ".join(plain(pasted).split()) if key.startswith(tty.PASTE) else key if len(key) == 1 else ""
            edits = {"backspace": typed[:-1], "ctrl-u": "", "ctrl-w": typed[: typed.rstrip().rfind(" ") + 1]}
            self.question = question._replace(typed=edits.get(key, typed + added)[:_LONGEST_TEXT])

    def _footer(self, width: int) -> list[Line]:
        match self.question, self.notice:
            case Question(text, _, str(typed)), _:
                label = [span(f" {text}  ", "bold"), *key_hints([("enter", "confirm"), ("esc", "cancel")])]
                return [label, *([span(part)] for part in wrap(f" > {typed}▏", width)[-3:])]
            case Question(text), _:
                return [[span(part, "bold reverse yellow")] for part in wrap(f" {text} [y/N] ", width)]
            case _, (tone, text):
                lines = f" {SYMBOLS[tone]} {text}".splitlines()
                return [[span(part, TONES[tone])] for line in lines for part in wrap(line, width)]
        return []


def print_frame(lines: Sequence[Line]) -> None:
    """As ordinary output, in colour if that is a terminal."""
    Console().print(SegmentLines(lines, new_lines=True), crop=False)


def moved(key: str, position: int, page: int, last: int) -> int:
    """Where a key takes a selection, or the top of a text."""
    steps = {"up": -1, "k": -1, "down": 1, "j": 1, "page-up": -page, "page-down": page, " ": page}
    steps |= {"home": -last, "g": -last, "end": last, "G": last}
    return min(max(position + steps.get(key, 0), 0), last)
