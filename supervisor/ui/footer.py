"""What every page has: key hints and help, a question, a line being typed, or what came of an action."""

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from rich.cells import cell_len

from ...rules.text import plain
from ..base.errors import HguardError, explained
from ..base.threads import Background
from ..reports.timeline import SYMBOLS
from .draw import TONES, Line, box, centred, fit, key_hints, span, spread, width_of, wrap
from .tty import PASTE

Hints = Sequence[tuple[str, str]]
_LONGEST_TEXT = 4000
_NOTICE_SECONDS = 6


class _Question(NamedTuple):
    text: str
    then: Callable[[str], None]
    typed: str | None  # None where the answer is yes or no


class Footer:
    def __init__(self, help: Hints = ()) -> None:
        self._help, self.is_helping = help, False
        self.job: Background[tuple[str, str]] | None = None
        self._question: _Question | None = None
        self._notice: tuple[str, str] | None = None
        self._notice_until = 0.0

    def confirm(self, question: str, then: Callable[[], None]) -> None:
        self._question = _Question(question, lambda _: then(), None)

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
            self.job = Background(lambda: outcome(work), must_finish=True)

    def refresh(self) -> bool:
        if self.job and self.job.is_done:
            self.tell(*self.job.result())
            self.job = None
            return True
        if self._notice and time.monotonic() > self._notice_until:
            self._notice = None
            return True
        return False

    def take(self, key: str) -> bool:
        """Whether the key was meant for a question, or for the help."""
        question, self._question, self._notice = self._question, None, None
        if not question:
            was_helping, self.is_helping = self.is_helping, key == "?" and not self.is_helping
            return key != "ctrl-c" and (was_helping or self.is_helping)
        if key in ("escape", "ctrl-c"):
            return True
        if question.typed is None:
            if key in ("y", "Y"):
                question.then("")
        elif key == "enter" and question.typed.strip():
            question.then(question.typed.strip())
        else:
            self._question = question._replace(typed=_edited(question.typed, key)[:_LONGEST_TEXT])
        return True

    def under(self, body: list[Line], hints: Hints, width: int, height: int, right: Line | None = None) -> list[Line]:
        """The whole frame. A long notice covers the end of the body, so that nothing moves."""
        if self.is_helping:
            keys = [[span(f"{key:>12}  ", "bold cyan"), span(does)] for key, does in self._help]
            body = box("Keys", centred(keys, width - 4, height - 3), width, height - 1, "any key closes this")
        bottom = key_hints(hints, width - width_of(right or []))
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
            while typed and cell_len(typed) > width - 5:
                typed = typed[1:]
            label = span(f" {question.text}", "bold"), *key_hints([("enter", "confirm"), ("esc", "cancel")], width)
            return [[label[0], span("  "), *label[1:]], [span(" > ", "bold cyan"), span(typed), span(" ", "reverse")]]
        if self._notice:
            tone, text = self._notice
            parts = [part for line in text.splitlines() for part in wrap(line, width - 4)]
            return [[span(f" {' ' if row else SYMBOLS[tone]} {part}", TONES[tone])] for row, part in enumerate(parts)]
        return []


def outcome(work: Callable[[], str]) -> tuple[str, str]:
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


def _edited(typed: str, key: str) -> str:
    if key.startswith(PASTE):
        return typed + " ".join(plain(key.removeprefix(PASTE).replace("\r", "\n")).split())
    edits = {"backspace": typed[:-1], "ctrl-u": "", "ctrl-w": typed[: typed.rstrip().rfind(" ") + 1]}
    return edits.get(key, typed + key if len(key) == 1 else typed)
