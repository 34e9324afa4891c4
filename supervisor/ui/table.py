"""The monitor's list of tasks."""

from collections.abc import Sequence
from datetime import datetime
from functools import lru_cache
from pathlib import Path

from rich.segment import Segment
from rich.style import Style

from ...rules.text import one_line
from ..reports.pending import Pending
from ..reports.proof import proof_label
from . import panels
from .board import Watched
from .draw import TONES, Line, age_text, box, centred, fit, size_text, span, spread, width_of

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
_SELECTED = Style(reverse=True, bold=True, color="cyan")
_Cells = tuple[tuple[str, str], ...]


def totals(tasks: Sequence[Watched], width: int, right: Line) -> Line:
    needy = sum(watched.state.needs_user for watched in tasks)
    running = sum(watched.running for watched in tasks)
    left = [
        span(" hguard ", "bold reverse"),
        span(f" {needy} {'needs' if needy == 1 else 'need'} you", "bold yellow" if needy else "dim"),
        span(" · ", "dim"),
        span(f"{running} running", "cyan" if running else "dim"),
    ]
    return spread(left if width_of(left + right) < width else left[:2], right, width)


def table(
    tasks: Sequence[Watched], selected: Watched | None, first: int, width: int, height: int, now: float
) -> list[Line]:
    """From the task with the index `first` on."""
    if not tasks:
        hint = [[span("No tasks yet. Start one in any project:")], [], [span('  hguard run "Fix the tests"', "cyan")]]
        return box("Tasks", centred(hint, width - 4, height - 2), width, height)
    shown = tasks[first : first + height - 3]
    lines = [_row(tuple((name, "bold dim") for name, _, _ in _COLUMNS), width - 4, False)]
    lines += [_row(_cells(watched, now), width - 4, watched is selected) for watched in shown]
    note = f"{first + 1}-{first + len(shown)} of {len(tasks)}" if len(shown) < len(tasks) else str(len(tasks))
    return box("Tasks", lines, width, height, note)


def pending_table(pending: Sequence[tuple[Path, Pending]], width: int, height: int) -> list[Line]:
    """Nothing, unless there are such tasks and room for one."""
    shown = pending[: max(height - 2, 0)]
    lines = [
        spread(
            [
                span(one_line(root.name, 20) + "  ", "dim"),
                span(one_line(one.title, max(width - 30 - len(one.why), 12))),
            ],
            [span(one.why, "red" if one.is_blocked else "yellow" if one.needs_user else "dim")],
            width - 4,
        )
        for root, one in shown
    ]
    note = f"1-{len(shown)} of {len(pending)}" if len(shown) < len(pending) else str(len(pending))
    return box("Pending", lines, width, len(lines) + 2, note) if lines else []


def _cells(watched: Watched, now: float) -> _Cells:
    task, state, vitals, history = watched.task, watched.state, watched.vitals, watched.history
    quiet_for = watched.quiet_for(now)
    latest = history.notable[-1] if history.notable else None
    calm = "dim" if state.rank == 4 else ""
    return (
        (panels.state_label(state)[0].text, TONES[state.tone] or "cyan"),
        (watched.root.name, calm),
        (task.id, calm or "bold"),
        (task.title, calm),
        (proof_label(task, False) if task.verdict else "", "green" if task.proof in ("tests", "checker") else "yellow"),
        (str(len(task.doubts)) if task.verdict and task.doubts else "", "yellow"),
        (f"{task.agent}+{history.checker.agent}" if history.checker else task.agent or "", "dim"),
        ("" if calm else task.step or "", ""),
        (age_text(quiet_for), panels.quiet_style(quiet_for, vitals.stall_limit)) if vitals else ("", ""),
        (panels.cpu_text(vitals.cpu) if vitals else "", ""),
        (size_text(vitals.memory) if vitals else "", ""),
        (str(task.violations), "bold red" if task.violations else "dim"),
        (age_text(now - datetime.fromisoformat(task.last_update).timestamp()) if task.last_update else "", "dim"),
        (latest.line, calm or TONES[latest.tone]) if latest else ("", ""),
    )


@lru_cache(maxsize=512)
def _row(cells: _Cells, width: int, selected: bool) -> Line:
    shown = [
        (name, size, cell) for (name, size, least), cell in zip(_COLUMNS, cells, strict=True) if max(width, 0) >= least
    ]
    gap = "  " if width >= 160 else " "
    share = (width + len(gap) - sum(size + len(gap) for _, size, _ in shown)) // sum(not size for _, size, _ in shown)
    parts = ([span(gap), *_cell(*cell, size or share, name in _NUMBERS)] for name, size, cell in shown)
    line = fit([segment for part in parts for segment in part][1:], width)
    return [Segment("".join(segment.text for segment in line), _SELECTED)] if selected else line


@lru_cache(maxsize=2048)
def _cell(text: str, style: str, width: int, to_right: bool) -> Line:
    text = one_line(text, 300)
    return fit([span(text.rjust(width) if to_right else text, style)], width)
