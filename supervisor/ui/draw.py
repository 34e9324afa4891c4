"""Frames as lists of Rich segments.

Rich's tables and panels measure everything anew for each frame, which takes 40 times as long (docs/benchmarks.md).
All text enters through `span`, so no markup is ever parsed and no control character is ever drawn.
"""

import re
from collections.abc import Sequence
from functools import lru_cache

from rich.cells import cell_len, chop_cells
from rich.segment import Segment
from rich.style import Style

from ...rules.text import plain

Line = list[Segment]
TONES = {"info": "", "good": "green", "warn": "yellow", "bad": "red", "quiet": "dim"}
_BORDER = "bright_black"
_LEVELS = " ▁▂▃▄▅▆▇█"
_cells = lru_cache(maxsize=4096)(cell_len)


@lru_cache(maxsize=4096)
def span(text: str, style: str = "") -> Segment:
    return Segment(plain(text).replace("\n", " ").replace("\t", "    "), Style.parse(style) if style else None)


def width_of(line: Line) -> int:
    return sum([_cells(segment.text) for segment in line])


def fit(line: Line, width: int) -> Line:
    """Exactly so many cells wide."""
    spare = width - width_of(line)
    if spare >= 0:
        return [*line, Segment(" " * spare)] if spare else line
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


def beside(left: Sequence[Line], right: Sequence[Line]) -> list[Line]:
    return [one + other for one, other in zip(left, right, strict=True)]


def centred(lines: Sequence[Line], width: int, height: int) -> list[Line]:
    """As one block, in the middle."""
    indent = span(" " * ((width - max(map(width_of, lines))) // 2))
    return [[] for _ in range((height - len(lines)) // 2)] + [[indent, *line] for line in lines]


@lru_cache(maxsize=4096)
def wrap(text: str, width: int) -> list[str]:
    """Broken at spaces where it can be, and what is indented stays so."""
    text = span(text).text
    if cell_len(text) <= width or width < 2:
        return [text]
    lines, depth = [""], len(text) - len(text.lstrip(" "))
    hang = " " * (depth and depth + 2)
    for word in re.findall(r" *[^ ]+", text):
        if cell_len(lines[-1] + word) <= width:
            lines[-1] += word
        elif cell_len(next_line := hang + word.lstrip()) <= width:
            lines.append(next_line)
        else:
            lines[-1:] = chop_cells(lines[-1] + word, width)
    return lines


def bar(fraction: float, width: int, style: str) -> Line:
    full = round(min(max(fraction, 0), 1) * width)
    return [span("━" * full, style), span("─" * (width - full), _BORDER)]


def graph(samples: Sequence[float], width: int, height: int = 1) -> list[Line]:
    """The latest samples, newest on the right. The top is 1.0, or the highest of them."""
    shown = [0.0] * (width - len(samples)) + list(samples[-width:])
    top = max(1.0, *shown)
    eighths = [max(round(sample / top * 8 * height), 1) for sample in shown]
    return [
        [span("".join(_LEVELS[min(max(level - 8 * row, 0), 8)] for level in eighths), "cyan")]
        for row in reversed(range(height))
    ]


def key_hints(hints: Sequence[tuple[str, str]], width: int) -> Line:
    """Those that fit, and always the last two."""
    parts = [[span(f" {key} ", "bold cyan"), span(f"{does} ", "dim")] for key, does in hints]
    while len(parts) > 2 and sum(map(width_of, parts)) > width:
        del parts[-3]
    return [segment for part in parts for segment in part]


def size_text(count: int) -> str:
    return f"{count / 2**30:.1f}G" if count >= 1000 * 2**20 else f"{count / 2**20:.0f}M"
