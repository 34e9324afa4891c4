"""An agent's screen, kept by pyte, so that only characters and colours ever reach the user's terminal."""

import codecs
import re
import time
from contextlib import suppress
from functools import lru_cache
from itertools import accumulate, groupby
from typing import Any

import pyte
from pyte.screens import Char, wcwidth
from rich.cells import cell_len, chop_cells
from rich.color import ANSI_COLOR_NAMES
from rich.segment import Segment
from rich.style import Style

from .page import Line

_MOST_BYTES = 64 * 1024  # of one feed; what comes before has long been overdrawn
_MOST_SECONDS = 0.25  # of CPU for one feed: a few bytes can ask for the whole screen to be redrawn
_MOST_COLUMNS, _MOST_ROWS = 500, 200
# pyte prints the rest of a sequence that it does not know, and collects an unended one for ever.
_TOKEN = re.compile(
    r"(?P<text>[^\x1b]{1,512})"
    r"|(?P<known>\x1b(?:\[[0-9;]{0,64}[@A-HJ-MPXa`d-hlmr]|[78DEMc]))"
    r"|\x1b\[\?(?P<modes>[0-9;]{1,64})(?P<switch>[hl])"
    r"|\x1b\[(?P<scroll>[0-9]{0,4}[ST])"
    r"|\x1b\[(?P<cursor>[su])"
    r"|(?P<unfinished>\x1b(?:\[[ -?]{0,256}|[\]PX^_][^\x07\x1b\n]{0,4096}\x1b?|[ -/]{0,8})\Z)"
    r"|\x1b(?:\[[ -?]*[@-~]?|[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)?|[ -/]*[0-~]?)"
)
_ADDRESSING = re.compile(r"\x1b\[(?:[0-9]*A|[0-9]+;[0-9]+H)")
_C1 = re.compile("[\x80-\x9f]")
_NOT_JUST_SCROLLING = re.compile(rb"\x1b(?!\[[0-9;]*[mK])")


class _Screen(pyte.Screen):
    def draw(self, data: str) -> None:
        # pyte gives up on the rest of a text at a character that has no width, such as a joiner in an emoji.
        if not (data.isascii() and data.isprintable()):
            data = "".join(char for char in data if wcwidth(char) > 0 or "\u0300" <= char <= "\u036f")
        super().draw(data)

    def save_cursor(self) -> None:
        self.savepoints.clear()
        super().save_cursor()

    def restore_cursor(self) -> None:
        if self.savepoints:
            super().restore_cursor()
            self.save_cursor()

    def scroll(self, count: int, up: bool) -> None:
        top, bottom = self.margins or (0, self.lines - 1)
        row, self.cursor.y = self.cursor.y, bottom if up else top
        for _ in range(min(count, self.lines)):
            self.index() if up else self.reverse_index()
        self.cursor.y = row


class Emulator:
    def __init__(self, columns: int, rows: int) -> None:
        self._screen = _Screen(1, 1)
        self._stream = pyte.Stream(self._screen)
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._rest = ""
        self._is_interface = False  # whether it has moved the cursor about
        self._main: tuple[Any, int, int] | None = None  # the buffer and cursor behind the alternate screen
        self._lines: dict[int, Line] = {}
        self.resize(columns, rows)

    @property
    def size(self) -> tuple[int, int]:
        return self._screen.columns, self._screen.lines

    def resize(self, columns: int, rows: int) -> None:
        screen = self._screen
        columns, rows = min(max(columns, 1), _MOST_COLUMNS), min(max(rows, 1), _MOST_ROWS)
        if (columns, rows) == self.size:
            return
        # As a terminal does, keep the cursor's row in sight. pyte's own resize always drops the top rows.
        lost = max(screen.cursor.y + 1 - rows, 0)
        kept = {row - lost: line for row, line in screen.buffer.items() if 0 <= row - lost < rows}
        screen.buffer.clear()
        screen.buffer.update(kept)
        screen.columns, screen.lines, screen.margins = columns, rows, None
        screen.cursor.x, screen.cursor.y = min(screen.cursor.x, columns), screen.cursor.y - lost
        screen.tabstops = set(range(8, columns, 8))
        self._lines.clear()

    def feed(self, data: bytes) -> None:
        text = _C1.sub("", self._decoder.decode(self._worth_drawing(data)))
        text, self._rest = self._rest + text, ""
        give_up = time.thread_time() + _MOST_SECONDS
        for token in _TOKEN.finditer(text):
            if token.start() < len(text) - 512 and time.thread_time() > give_up:
                continue
            # pyte raises these on arguments that it does not expect, and then reads on.
            with suppress(TypeError, ValueError, IndexError, AssertionError, UnboundLocalError):
                self._act(token)

    def lines(self, width: int, height: int) -> list[Line]:
        """As much as fits, ending at the lowest row in use. Lines are wrapped, and an interface is cropped."""
        screen = self._screen
        for row in range(screen.lines):
            if row in screen.dirty or row not in self._lines:
                self._lines[row] = self._line(row)
        screen.dirty.clear()
        used = max((row + 1 for row, line in self._lines.items() if line), default=0)
        lines = [self._lines[row] for row in range(max(used - height, 0), used)]
        if width >= screen.columns or width < 2 or height < 1:
            return lines
        if self._is_interface:
            return [Segment.adjust_line_length(line, width) for line in lines]
        wrapped: list[Line] = []
        for line in lines:
            rows = chop_cells("".join(segment.text for segment in line), width)
            wrapped += Segment.divide(line, accumulate(map(cell_len, rows))) if len(rows) > 1 else [line]
        return wrapped[-height:]

    def _worth_drawing(self, data: bytes) -> bytes:
        """Of a flood, only the end."""
        columns, rows = self.size
        kept = data[-_MOST_BYTES:]
        if not _NOT_JUST_SCROLLING.search(kept):
            # Twice the height, as the cursor may start at the top and the old rows must scroll away.
            lines = kept.rsplit(b"\n", 2 * rows)
            if len(lines) > 2 * rows:
                kept = b"\r" + b"\n" * rows + b"\n".join(lines[-rows - 1 :])
            elif b"\r" not in kept and b"\x1b" not in kept:
                kept = kept[-4 * columns * rows :]
        if kept != data:
            self._rest = ""
            self._decoder.reset()
        return kept

    def _act(self, token: re.Match[str]) -> None:
        screen = self._screen
        match token.lastgroup:
            case "text" | "known":
                self._is_interface |= bool(_ADDRESSING.match(token[0]))
                self._stream.feed(token[0])
            case "unfinished":
                self._rest = token[0]
            case "scroll":
                screen.scroll(int(token["scroll"][:-1] or 1), up=token[0].endswith("S"))
            case "cursor":
                screen.save_cursor() if token["cursor"] == "s" else screen.restore_cursor()
            case "switch":
                modes = set(token["modes"].split(";"))
                if "7" in modes:
                    self._stream.feed(f"\x1b[?7{token['switch']}")
                if modes & {"47", "1047", "1049"}:
                    self._switch_screens(alternate=token["switch"] == "h")

    def _switch_screens(self, alternate: bool) -> None:
        screen = self._screen
        if alternate:
            self._main = self._main or (dict(screen.buffer), screen.cursor.x, screen.cursor.y)
            screen.buffer.clear()
        elif self._main:
            (buffer, x, y), self._main = self._main, None
            screen.buffer.clear()
            screen.buffer.update(buffer)
            screen.cursor_position(y + 1, x + 1)
        self._lines.clear()

    def _line(self, row: int) -> Line:
        cells = self._screen.buffer[row]
        end = min(max(cells, default=-1) + 1, self._screen.columns)
        while end and cells[end - 1].data == " " and cells[end - 1].bg == "default" and not cells[end - 1].reverse:
            end -= 1
        shown: list[tuple[str, tuple[Any, ...]]] = []
        column = 0
        while column < end:
            char: Char = cells[column]
            wide = char.data > "\u1000" and wcwidth(char.data[0]) == 2
            whole = wide and column + 1 < end and not cells[column + 1].data
            # Half of a wide character may have been overwritten, and accents may be piled up without end.
            shown.append((char.data[:3] if char.data and wide == whole else " ", char[1:]))
            column += 2 if whole else 1
        runs = groupby(shown, key=lambda cell: cell[1])
        return [Segment("".join(text for text, _ in run), _style(look)) for look, run in runs]


@lru_cache(maxsize=1024)
def _style(look: tuple[Any, ...]) -> Style | None:
    foreground, background, bold, italic, underline, strike, reverse, _blink = look
    flags = {"bold": bold, "italic": italic, "underline": underline, "strike": strike, "reverse": reverse}
    chosen = {name: True for name, flag in flags.items() if flag}
    return Style(color=_colour(foreground), bgcolor=_colour(background), **chosen) or None  # type: ignore[arg-type]


def _colour(name: str) -> str | None:
    if re.fullmatch("[0-9a-f]{6}", name):
        return f"#{name}"
    # pyte says brown for yellow, and misspells one of the bright backgrounds.
    name = name.replace("brown", "yellow").replace("bfight", "bright").replace("bright", "bright_")
    return name if name in ANSI_COLOR_NAMES and name != "default" else None
