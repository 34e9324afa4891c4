"""The user's terminal, and putting it back as it was."""

import os
import select
import termios
import tty
from collections.abc import Iterator
from contextlib import contextmanager, suppress

KEYBOARD, DISPLAY = 0, 1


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
