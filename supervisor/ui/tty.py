"""The user's terminal: its keys, its screen and the agent's share of it, and putting it back as it was."""

import codecs
import os
import re
import select
import termios
import tty
from collections.abc import Iterator
from contextlib import contextmanager, suppress

KEYBOARD, DISPLAY = 0, 1
_PASTE_START, _PASTE_END = "\x1b[200~", "\x1b[201~"
_LONGEST_PASTE = 100_000
_KEY = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|O[@-~])|.", re.DOTALL)
_UNFINISHED = re.compile(r"\x1b(?:\[[0-?]{0,32}|O)?")
_AFTER_ESCAPE = {"A": "up", "B": "down", "C": "right", "D": "left", "Z": "back-tab", "5~": "page-up", "6~": "page-down"}
_AFTER_ESCAPE |= dict.fromkeys(("H", "1~", "7~"), "home") | dict.fromkeys(("F", "4~", "8~"), "end")
_NAMES = {f"\x1b{lead}{end}": name for lead in "[O" for end, name in _AFTER_ESCAPE.items()}
_NAMES |= {"\t": "tab", "\r": "enter", "\n": "enter", "\x1b": "escape", "\x7f": "backspace", "\b": "backspace"}
_NAMES |= {chr(ord(letter) & 31): f"ctrl-{letter}" for letter in "cluw"}
PASTE = "paste:"
_HEAD = 3  # a task's rows above the agent's screen


def is_terminal() -> bool:
    """Whether a page can be shown. A background job that took the keyboard would be suspended for it."""
    with suppress(OSError):
        if os.tcgetpgrp(KEYBOARD) != os.getpgrp():
            return False
    return os.isatty(KEYBOARD) and os.isatty(DISPLAY) and os.environ.get("TERM") != "dumb"


def terminal_size() -> tuple[int, int]:
    try:
        columns, rows = os.get_terminal_size(DISPLAY)
    except OSError:
        columns = rows = 0
    return columns or 80, rows or 24


def agent_size(width: int, height: int) -> tuple[int, int]:
    """The inside of the agent's panel, on a dashboard of this size. The timeline gets two fifths of the rows."""
    return max(width - 4, 40), max((height - _HEAD - 1) * 3 // 5 - 2, 8)


def write(data: bytes) -> None:
    """All of it, or as much as a closed terminal takes."""
    rest = memoryview(data)
    with suppress(OSError):
        while rest:
            try:
                rest = rest[os.write(DISPLAY, rest) :]
            except BlockingIOError:
                select.select([], [DISPLAY], [])


def read(timeout: float) -> bytes | None:
    """What was typed within the time, or None once the terminal has closed."""
    try:
        return (os.read(KEYBOARD, 65536) or None) if select.select([KEYBOARD], [], [], timeout)[0] else b""
    except BlockingIOError:
        return b""
    except OSError:
        return None


@contextmanager
def raw_mode() -> Iterator[None]:
    saved = None
    with suppress(termios.error):
        saved = termios.tcgetattr(KEYBOARD)
        tty.setraw(KEYBOARD, termios.TCSANOW)
    try:
        yield
    finally:
        # Unread input is dropped: an answer to a program's query would otherwise be typed into the user's shell.
        if saved:
            with suppress(termios.error):
                termios.tcsetattr(KEYBOARD, termios.TCSAFLUSH, saved)


class Keys:
    """A key is one character, a name such as "page-up", or PASTE and a text, which so never acts as commands."""

    def __init__(self) -> None:
        self._decode = codecs.getincrementaldecoder("utf-8")("ignore").decode
        self._rest = ""

    def feed(self, data: bytes) -> list[str]:
        """Feed nothing after a pause: only that tells the Escape key from the start of a sequence."""
        text, keys, at = self._rest + self._decode(data), [], 0
        while (match := _KEY.match(text, at)) and not (data and _UNFINISHED.fullmatch(text, at)):
            if match[0] == _PASTE_START:
                end = text.find(_PASTE_END, at)
                if end < 0 and data:
                    text = text[: at + _LONGEST_PASTE] + text[at + _LONGEST_PASTE :][-len(_PASTE_END) :]
                    break
                end = len(text) if end < 0 else end
                keys.append(PASTE + text[match.end() : end])
                at = end + len(_PASTE_END)
                continue
            if match[0] in _NAMES or match[0].isprintable():
                keys.append(_NAMES.get(match[0], match[0]))
            at = match.end()
        self._rest = text[at:]
        return keys
