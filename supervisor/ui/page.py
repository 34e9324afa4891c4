"""A full-screen page on the user's terminal: its frames, as lists of Rich segments, and its footer.

Rich's tables and panels measure everything anew for each frame, which takes 40 times as long (docs/benchmarks.md).
All text enters through `span`, so no markup is ever parsed and no control character is ever drawn.
"""

import signal
import sys
import threading
import time
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple, Protocol

from rich.cells import cell_len
from rich.console import Console
from rich.segment import Segment, SegmentLines, Segments
from rich.style import Style

from ...rules.text import plain
from ..base.errors import HguardError, explained
from ..base.threads import Background
from ..reports.night_text import wrapped
from ..reports.timeline import SYMBOLS
from . import tty

Line = list[Segment]
TONES = {"info": "", "good": "green", "warn": "yellow", "bad": "red", "quiet": "dim"}
_BORDER = "bright_black"
_cells = lru_cache(maxsize=4096)(cell_len)
Hints = Sequence[tuple[str, str]]
_LONGEST_TEXT = 4000
_TICK, _NOTICE_SECONDS = 0.08, 6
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


def bar(fraction: float, width: int, style: str) -> Line:
    full = round(min(max(fraction, 0), 1) * width)
    return [span("━" * full, style), span("─" * (width - full), _BORDER)]


def key_hints(hints: Hints) -> Line:
    return [part for key, does in hints for part in (span(f" {key} ", "bold cyan"), span(f"{does} ", "dim"))]


class Page(Protocol):
    """Of each new frame, only the rows that differ are sent to the terminal."""

    finished: bool = False

    def refresh(self) -> bool:
        """Catch up, and say whether the frame may have changed."""

    def press(self, key: str) -> None: ...

    def frame(self, width: int, height: int) -> list[Line]: ...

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


def print_frame(lines: Sequence[Line]) -> None:
    """As ordinary output, in colour if that is a terminal."""
    Console().print(SegmentLines(lines, new_lines=True), crop=False)


class _Question(NamedTuple):
    text: str
    then: Callable[..., None]
    typed: str | None  # None where the answer is yes or no


class Footer:
    def __init__(self, help: Hints = ()) -> None:
        self._help, self.is_helping = help, False
        self.job: Background[tuple[str, str]] | None = None
        self._question: _Question | None = None
        self._notice, self._notice_until = ("", ""), 0.0

    def confirm(self, question: str, then: Callable[[], None]) -> None:
        self._question = _Question(question, then, None)

    def ask(self, question: str, then: Callable[[str], None]) -> None:
        self._question = _Question(question, then, "")

    def tell(self, tone: str, text: str) -> None:
        """A warning stays until the next key."""
        self._notice = tone, text
        self._notice_until = time.monotonic() + _NOTICE_SECONDS if tone in ("good", "info") else float("inf")

    def run(self, doing: str, work: Callable[[], str]) -> None:
        if self.job:
            self.tell("warn", "The last action is still running. Try again when it has finished.")
        else:
            self.tell("quiet", f"{doing}…")
            self.job = Background(lambda: attempt(work), must_finish=True)

    def refresh(self) -> None:
        if self.job and self.job.is_done:
            self.tell(*self.job.result())
            self.job = None

    def take(self, key: str) -> bool:
        """Whether the key was meant for a question, or for the help."""
        question, self._question, self._notice_until = self._question, None, 0
        if not question:
            was_helping, self.is_helping = self.is_helping, key == "?" and not self.is_helping
            return key != "ctrl-c" and (was_helping or self.is_helping)
        if key in ("escape", "ctrl-c"):
            return True
        if question.typed is None:
            if key in ("y", "Y"):
                question.then()
        elif key == "enter" and question.typed.strip():
            question.then(question.typed.strip())
        else:
            typed, pasted = question.typed, key.removeprefix(tty.PASTE).replace("\r", "\n")
            added = " ".join(plain(pasted).split()) if key.startswith(tty.PASTE) else key if len(key) == 1 else ""
            edits = {"backspace": typed[:-1], "ctrl-u": "", "ctrl-w": typed[: typed.rstrip().rfind(" ") + 1]}
            self._question = question._replace(typed=edits.get(key, typed + added)[:_LONGEST_TEXT])
        return True

    def under(self, body: list[Line], hints: Hints, width: int, height: int, right: Line | None = None) -> list[Line]:
        """The whole frame. A long notice covers the end of the body, so that nothing moves."""
        if self.is_helping:
            keys = [[span(f"{key:>12}  ", "bold cyan"), span(does)] for key, does in self._help]
            body = box("Keys", keys, width, height - 1, "any key closes this")
        bottom = key_hints(hints)
        if right and width_of(bottom + right) <= width:
            bottom = spread(bottom, right, width)
        lines = self._lines(width)[: max(height // 2, 1)] or [bottom]
        return body[: height - len(lines)] + [fit(line, width) for line in lines]

    def _lines(self, width: int) -> list[Line]:
        question = self._question
        if question and question.typed is None:
            parts = wrap(f"{question.text} [y/N]", width - 2)
            return [[span(f" {part}".ljust(width), "bold reverse yellow")] for part in parts]
        if question and question.typed is not None:
            typed = question.typed[-width:]
            while typed and width_of([span(typed)]) > width - 5:
                typed = typed[1:]
            label = [span(f" {question.text}  ", "bold"), *key_hints([("enter", "confirm"), ("esc", "cancel")])]
            return [label, [span(" > ", "bold cyan"), span(typed), span(" ", "reverse")]]
        if time.monotonic() < self._notice_until:
            tone, text = self._notice
            parts = [part for line in text.splitlines() for part in wrap(line, width - 4)]
            return [[span(f" {' ' if row else SYMBOLS[tone]} {part}", TONES[tone])] for row, part in enumerate(parts)]
        return []


def attempt(work: Callable[[], str]) -> tuple[str, str]:
    """A tone, and what the work returned or why it failed."""
    try:
        with explained():
            return "good", work()
    except HguardError as error:
        return "bad", str(error)
    except Exception as error:  # a traceback would be drawn over
        return "bad", f"hguard failed: {error!r}"


def moved(key: str, position: int, page: int, last: int) -> int:
    """Where a key takes a selection, or the top of a text."""
    steps = {"up": -1, "k": -1, "down": 1, "j": 1, "page-up": -page, "page-down": page, " ": page}
    steps |= {"home": -last, "g": -last, "end": last, "G": last}
    return min(max(position + steps.get(key, 0), 0), last)
