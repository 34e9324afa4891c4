"""A full-screen page on the user's terminal."""

import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol

from rich.console import COLOR_SYSTEMS, Console

from . import tty
from .draw import Line
from .tty import Keys

# The alternate screen, no cursor, marked pastes, and no wrapping in case the terminal finds a character wider.
_ENTER = b"\x1b[?1049h\x1b[?25l\x1b[?2004h\x1b[?7l"
_LEAVE = b"\x1b[0m\x1b[?7h\x1b[?2004l\x1b[?25h\x1b[?1049l"


class Page(Protocol):
    tick: float  # seconds between calls of `refresh`

    @property
    def finished(self) -> bool: ...

    def refresh(self) -> bool:
        """Catch up, and say whether there is anything new to draw."""

    def press(self, key: str) -> None: ...

    def frame(self, width: int, height: int) -> list[Line]: ...


def show(page: Page) -> None:
    """Until the page is finished or the terminal closes. However it ends, the terminal is restored."""
    if page.finished:
        return
    with _exit_on_signals(), tty.raw_mode():
        try:
            tty.write(_ENTER)
            _run(page)
        finally:
            tty.write(_LEAVE)


def print_frame(lines: Sequence[Line]) -> None:
    """As ordinary output, in colour if that is a terminal."""
    console = Console()
    text = "".join(_rendered(console, line).rstrip(" ") + "\n" for line in lines)
    sys.stdout.write(text.encode(console.encoding, "replace").decode(console.encoding))


def _run(page: Page) -> None:
    console, keys = Console(force_terminal=True), Keys()
    drawn: list[Line] = []
    size = (0, 0)
    pressed: list[str] = []
    while not page.finished:
        if size != tty.terminal_size() or "ctrl-l" in pressed:
            size, drawn = tty.terminal_size(), []
        if page.refresh() or pressed or not drawn:
            frame = page.frame(*size)[: size[1]]
            changed = (row for row, line in enumerate(frame) if row >= len(drawn) or line != drawn[row])
            text = "".join(f"\x1b[{row + 1};1H\x1b[2K{_rendered(console, frame[row])}" for row in changed)
            if text:  # between the marks of a synchronized update, against flicker
                tty.write(f"\x1b[?2026h{text}\x1b[?2026l".encode(console.encoding, "replace"))
            drawn = frame
        if (typed := tty.read(page.tick)) is None:
            return
        for key in (pressed := keys.feed(typed)):
            page.press(key)


def _rendered(console: Console, line: Line) -> str:
    if not console.color_system:
        return "".join(segment.text for segment in line)
    colours = COLOR_SYSTEMS[console.color_system]
    return "".join(
        (style.without_color if console.no_color else style).render(text, color_system=colours) if style else text
        for text, style, _ in line
    )


@contextmanager
def _exit_on_signals() -> Iterator[None]:
    """A dashboard draws from a thread, and leaves signals to its session."""
    in_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT) if in_main else ()
    previous = {number: signal.signal(number, lambda number, _: sys.exit(128 + number)) for number in numbers}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
