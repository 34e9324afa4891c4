"""The monitor's list of tasks."""

import time
from collections.abc import Sequence
from datetime import datetime
from functools import lru_cache

from ...rules.text import one_line
from ..reports.proof import proof_label
from . import panels
from .board import Board, Watched
from .draw import TONES, Line, box, centred, fit, size_text, span, spread, width_of

# Each column's name and width, and the table's width from which it is shown. Those without a width share what is left.
_COLUMNS = (
    ("STATE", 14, 0),
    ("PROJECT", 12, 56),
    ("TASK", 6, 0),
    ("TITLE", 0, 0),
    ("PROOF", 11, 76),
    ("DOUBTS", 6, 110),
    ("AGENT", 8, 120),
    ("STEP", 8, 70),
    ("QUIET", 5, 70),
    ("CPU", 4, 96),
    ("MEM", 5, 96),
    ("VIOL", 4, 46),
    ("AGE", 3, 88),
    ("LATEST", 0, 140),
)
_NUMBERS = ("QUIET", "CPU", "MEM", "VIOL", "AGE", "DOUBTS")


def totals(board: Board, width: int, right: Line) -> Line:
    needy = sum(watched.state.needs_user for watched in board.tasks)
    running = sum(watched.running for watched in board.tasks)
    needs = span(f" {needy} {'needs' if needy == 1 else 'need'} you", "bold yellow" if needy else "dim")
    left = [span(" hguard ", "bold reverse"), needs, span(f" · {running} running", "cyan" if running else "dim")]
    return spread(left if width_of(left + right) < width else left[:2], right, width)


def table(tasks: Sequence[Watched], selected: Watched | None, first: int, width: int, height: int) -> list[Line]:
    """From the task with the index `first` on."""
    if not tasks:
        hint = [[span("No tasks yet. Start one in any project:")], [], [span('  hguard run "Fix the tests"', "cyan")]]
        return box("Tasks", centred(hint, width - 4, height - 2), width, height)
    shown = tasks[first : first + height - 3]
    lines = [_row(tuple((name, "bold dim") for name, _, _ in _COLUMNS), width - 4, False)]
    lines += [_row(_cells(watched), width - 4, watched is selected) for watched in shown]
    return box("Tasks", lines, width, height, _which(first, len(shown), len(tasks)))


def pending_table(board: Board, width: int, height: int) -> list[Line]:
    """Nothing, unless there are such tasks and room for one."""
    lines = []
    for root, one in board.pending[: max(height - 2, 0)]:
        title = span(one_line(one.title, max(width - 30 - len(one.why), 12)))
        why = span(one.why, "red" if one.is_blocked else "yellow" if one.needs_user else "dim")
        lines.append(spread([span(one_line(root.name, 20) + "  ", "dim"), title], [why], width - 4))
    return box("Pending", lines, width, len(lines) + 2, _which(0, len(lines), len(board.pending))) if lines else []


def _which(first: int, shown: int, count: int) -> str:
    return f"{first + 1}-{first + shown} of {count}" if shown < count else str(count)


def _age(seconds: float) -> str:
    """In its largest unit alone."""
    unit, name = next((pair for pair in ((86400, "d"), (3600, "h"), (60, "m")) if seconds >= pair[0]), (1, "s"))
    return f"{int(max(seconds, 0) // unit)}{name}"


def _cells(watched: Watched) -> tuple[tuple[str, str], ...]:
    """The text and the style for each of _COLUMNS."""
    task, vitals, history, quiet_for = watched.task, watched.vitals, watched.history, watched.quiet_for
    latest = history.notable[-1] if history.notable else None
    calm = "dim" if watched.state.rank == 4 else ""
    return (
        panels.state_label(watched),
        (watched.project.root.name, calm),
        (task.id, calm or "bold"),
        (task.title, calm),
        (proof_label(task, False) if task.verdict else "", "green" if task.proof in ("tests", "checker") else "yellow"),
        (str(len(task.doubts)) if task.verdict and task.doubts else "", "yellow"),
        (f"{task.agent}+{history.checker}" if history.checker else task.agent or "", "dim"),
        ("" if calm else task.step or "", ""),
        (_age(quiet_for), panels.quiet_style(quiet_for, vitals.stall_limit)) if vitals else ("", ""),
        (panels.cpu_text(vitals.cpu) if vitals else "", ""),
        (size_text(vitals.memory) if vitals else "", ""),
        (str(task.violations), "bold red" if task.violations else "dim"),
        (_age(time.time() - datetime.fromisoformat(task.last_update).timestamp()) if task.last_update else "", "dim"),
        (latest.line, calm or TONES[latest.tone]) if latest else ("", ""),
    )


@lru_cache(maxsize=512)
def _row(cells: tuple[tuple[str, str], ...], width: int, selected: bool) -> Line:
    shown = [(*column, *cell) for column, cell in zip(_COLUMNS, cells, strict=True) if max(width, 0) >= column[2]]
    sizes, gap, line = [column[1] for column in shown], "  " if width >= 160 else " ", Line()
    share = (width - sum(sizes) - len(gap) * (len(sizes) - 1)) // sizes.count(0)
    for name, size, _, text, style in shown:
        text = one_line(text, 300).rjust(size if name in _NUMBERS else 0)
        line += [span(gap), *fit([span(text, style)], size or share)]
    line = fit(line[1:], width)
    return [span("".join(segment.text for segment in line), "bold reverse cyan")] if selected else line
