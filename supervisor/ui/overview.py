"""Where the panels of one task go, at any size."""

from ...rules.text import counted
from . import panels
from .board import Watched
from .draw import Line, beside, box, fill, graph, size_text, span
from .emulator import Emulator
from .layout import shares


def head(watched: Watched, width: int, now: float) -> list[Line]:
    return [
        panels.heading(watched, width, now),
        panels.steps(watched, width),
        panels.gauges(watched, width, now),
        *panels.banner(watched, width),
    ]


def overview(watched: Watched, screen: Emulator | list[Line], width: int, height: int, now: float) -> list[Line]:
    top = head(watched, width, now)
    side, low = shares(width, height)
    low = min(low, max(height - len(top), 0))
    high = max(height - len(top) - low, 0)
    if side:
        main = agent(screen, width - side, high) + _timeline(watched, width - side, low)
        return top + beside(main, _column(watched, side, high + low, now))
    small = width // 3 if width >= 70 else 0
    bottom = beside(_timeline(watched, width - small, low), _checks_and_files(watched, small, low, now))
    return top + agent(screen, width, high) + bottom


def agent(screen: Emulator | list[Line], width: int, height: int) -> list[Line]:
    if isinstance(screen, list):
        return box("Preparing", screen, width, height)
    return box("Agent", screen.lines(width - 4, height - 2) or [[span("No output yet", "dim")]], width, height)


def _timeline(watched: Watched, width: int, height: int) -> list[Line]:
    entries = watched.history.timeline(everything=False)
    return box("Timeline", panels.timeline(entries, width - 4, height - 2, 2 if height > 6 else 1), width, height)


def _column(watched: Watched, width: int, height: int, now: float) -> list[Line]:
    vitals = watched.vitals
    activity = []
    if vitals and height >= 20:
        note = f"CPU {panels.cpu_text(vitals.cpu)} · {size_text(vitals.memory)}"
        activity = box("Activity", graph(vitals.cpu, width - 4, height // 7), width, height // 7 + 2, note)
    return activity + _checks_and_files(watched, width, height - len(activity), now)


def _checks_and_files(watched: Watched, width: int, height: int, now: float) -> list[Line]:
    if not width:
        return fill([], 0, height)
    checks = panels.checks(watched, width - 4, now)
    # Checks take what they need. Where both cannot fit, the files give way.
    taken = 0 if not checks else len(checks) + 2 if len(checks) + 5 <= height else height
    changed = counted(watched.vitals.changed, "file") if watched.vitals else ""
    files = panels.files(watched, width - 4) or [[span("Nothing yet" if watched.running else "Nothing", "dim")]]
    return box("Checks", checks[2 - taken :], width, taken) + box("Changed", files, width, height - taken, changed)
