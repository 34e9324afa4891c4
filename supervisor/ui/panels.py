"""The panels of one task's page, and where they go at any size. The dashboard, the monitor and replay share them."""

import time
from collections.abc import Callable, Sequence

from ...rules.formats.units import format_duration
from ...rules.text import counted, one_line
from ..reports.proof import proof_label
from ..reports.summary import next_command
from ..reports.timeline import SYMBOLS, clock
from ..reports.waits import waiting_now
from .board import Entry, Watched
from .draw import TONES, Line, bar, beside, box, centred, fit, graph, size_text, span, spread, width_of, wrap
from .emulator import Emulator
from .tty import shares

# A failure of these is no fault: the task is there to mend the base, and the others show that the tests can fail.
_MAY_FAIL = ("base", "accepted", "hidden")
_SHOULD_FAIL = ("witness", "gutting", "canary", "new-tests")


def state_label(watched: Watched) -> tuple[str, str]:
    """Its text and style."""
    _, word, tone = watched.state
    return f"{'●' if tone == 'info' else SYMBOLS[tone]} {word}", f"bold {TONES[tone] or 'cyan'}"


def heading(name: str, title: str, state: tuple[str, str], facts: Sequence[str], width: int) -> Line:
    right = [span(" "), span(*state), span("".join(f" · {fact}" for fact in facts) + " ", "dim")]
    return spread([span(f" {name} ", "bold reverse cyan"), span(f" {one_line(title)}", "bold")], right, width)


def head(watched: Watched, width: int) -> list[Line]:
    task, started = watched.task, watched.history.started
    facts = [f"attempt {task.attempt}/{task.attempts}"] if task.attempt else []
    if watched.running and started:
        facts.append(_since(started.time))
    first = heading(task.id, task.title, state_label(watched), facts, width)
    return [first, _steps(watched, width), _gauges(watched, width), *_banner(watched, width)]


def _since(moment: float) -> str:
    return format_duration(max(int(time.time() - moment), 0))


def _steps(watched: Watched, width: int) -> Line:
    task = watched.task
    line: Line = []
    for step in task.steps:
        done = step in task.advanced or task.verdict in ("verified", "needs-review")
        mark, style = ("✓", "green") if done else ("●", "bold cyan") if step == task.step else ("○", "dim")
        joint = span(" ── ", "green" if done or step == task.step else "bright_black") if line else span(" ")
        line += [joint, span(f"{mark} {step}", style)]
    if width_of(line) > width - 14:
        done_count = task.steps.index(task.step) if task.step else len(task.steps)
        progress = f" {done_count}/{len(task.steps)} {task.step or ''}"
        line = [span(" "), *bar(done_count / max(len(task.steps), 1), 16, "green"), span(progress, "bold cyan")]
    checker = watched.history.checking if watched.running else None
    facts = [f"proof: {proof_label(task)}" if task.verdict else "", f"checker: {checker.phase}" if checker else ""]
    facts += [
        task.agent or "",
        f"{task.tokens:,} tokens" if task.tokens else "",
        f"${task.cost:.2f}" if task.cost else "",
    ]
    facts = [fact for fact in facts if fact]
    while facts and width_of(line) + len(" · ".join(facts)) + 3 > width:
        facts.pop()
    return spread(line, [span(" · ".join(facts) + " ", "dim")], width)


def quiet_style(quiet_for: float, limit: float) -> str:
    return "green" if quiet_for < limit / 2 else "yellow" if quiet_for < limit else "red"


def _gauges(watched: Watched, width: int) -> Line:
    """How a running task is doing, or what is left to do about one that is not."""
    task, vitals = watched.task, watched.vitals
    is_open = task.status != "active" and watched.state.tone in ("warn", "info")
    left = [span(" Next ", "dim"), span(next_command(task))] if is_open else []
    if vitals:
        quiet_for, length = watched.quiet_for, min(max((width - 66) // 2, 2), 7 + width // 12)
        style = quiet_style(quiet_for, vitals.stall_limit)
        left += [span(" Since progress " if width >= 110 else " Quiet ", "dim")]
        left += bar(quiet_for / max(vitals.stall_limit, 0.001), length, style)
        left += [
            span(f" {format_duration(int(quiet_for))}", style),
            span(f"/{format_duration(vitals.stall_limit)}", "dim"),
        ]
        left += [span("  CPU ", "dim"), *graph(vitals.cpu, length)[0], span(f" {cpu_text(vitals.cpu):>4}")]
        left += [span("  Mem ", "dim"), span(size_text(vitals.memory))]
    count = task.violations
    violations = span(f" ✗ {counted(count, 'violation')} ", "bold red") if count else span(" no violations ", "dim")
    return spread(left, [violations], width)


def cpu_text(samples: Sequence[float]) -> str:
    return f"{samples[-1] if samples else 0:.0%}"


def _banner(watched: Watched, width: int) -> list[Line]:
    """The newest alert that still stands."""
    task, style = watched.task, "bold white on red"
    if watched.lost:
        text = f"✗ Its supervisor is gone. To resume: hguard run {task.id}"
    elif limit := waiting_now(task):
        text, style = f"! The task {limit}", "black on yellow"
    elif watched.running and task.alerts:
        text = "✗ " + watched.history.alerts.get(task.alerts[-1], f"Alert {task.alerts[-1]}")
    else:
        return []
    return [fit([span(f" {text}".ljust(width), style)], width)]


def timeline(
    entries: Sequence[Entry], width: int, height: int, most_lines: int, stamp: Callable[[float], str] = clock
) -> list[Line]:
    """The newest that fit, each wrapped to at most so many lines."""
    lines: list[Line] = []
    for entry in reversed(entries):
        if len(lines) >= height:
            break
        style = TONES[entry.tone]
        parts = wrap(entry.line, width - 11)
        shown = min(most_lines, height - len(lines))
        if len(parts) > shown:
            parts = [*parts[: shown - 1], " ".join(parts[shown - 1 :])]
        first = [span(stamp(entry.time), "dim"), span(f" {SYMBOLS[entry.tone]} {parts[0]}", style)]
        lines[:0] = [first, *([span(" " * 11 + part, style)] for part in parts[1:])]
    return lines


def _checks(watched: Watched, width: int) -> list[Line]:
    lines = []
    for (name, run), (began, check) in watched.history.checks.items():
        mark, style, took = "·", "dim", format_duration(check.seconds or 0)
        if check.state == "running" and watched.running:
            mark, style, took = "●", "cyan", f"running {_since(began)}" if width >= 36 else _since(began)
        elif check.state == "running":
            took = "stopped"
        elif check.state == ("failed" if run in _SHOULD_FAIL else "passed"):
            mark, style = "✓", "green"
        elif run in (*_MAY_FAIL, *_SHOULD_FAIL):
            took = check.state
        else:
            mark, style = "✗", "red"
        label = [span(f"{mark} {name}", style), span("" if run == "change" else f" ({run})", "dim")]
        lines.append(spread(label, [span(f" {took}", "dim")], width))
    return lines


def overview(watched: Watched, screen: Emulator | tuple[str, int, int], width: int, height: int) -> list[Line]:
    top, vitals = head(watched, width), watched.vitals
    side, low = shares(width, height)
    room = max(height - len(top), 0)
    low = min(low, room)
    left = width - (side or (width // 3 if width >= 70 else 0))
    screen_box = agent(screen, width - side, room - low)
    events = box("Timeline", timeline(watched.history.notable, left - 4, low - 2, 2 if low > 6 else 1), left, low)
    if not side:
        return top + screen_box + beside(events, _checks_and_files(watched, width - left, low))
    activity = []
    if vitals and room >= 20:
        note = f"CPU {cpu_text(vitals.cpu)} · {size_text(vitals.memory)}"
        activity = box("Activity", graph(vitals.cpu, side - 4, room // 7), side, room // 7 + 2, note)
    return top + beside(screen_box + events, activity + _checks_and_files(watched, side, room - len(activity)))


def agent(screen: Emulator | tuple[str, int, int], width: int, height: int) -> list[Line]:
    if not isinstance(screen, Emulator):
        what, done, total = screen
        progress = [*bar(done / max(total, 1), min(width - 12, 50), "cyan"), span(f" {done}/{total}", "dim")]
        return box("Preparing", centred([[span(one_line(what, 50))], progress], width - 4, height - 2), width, height)
    return box("Agent", screen.lines(width - 4, height - 2) or [[span("No output yet", "dim")]], width, height)


def _checks_and_files(watched: Watched, width: int, height: int) -> list[Line]:
    runs, vitals = _checks(watched, width - 4), watched.vitals
    # Checks take what they need. Where both cannot fit, the files give way.
    taken = 0 if not runs else len(runs) + 2 if len(runs) + 5 <= height else height
    names = [one_line(name, 1000) for name in (vitals.files if vitals else watched.history.files)[:height]]
    files = [[span(name if len(name) <= width - 4 else f"…{name[5 - width :]}")] for name in names]
    files = files or [[span("Nothing yet" if watched.running else "Nothing", "dim")]]
    count = counted(vitals.changed, "file") if vitals else ""
    return box("Checks", runs[2 - taken :], width, taken) + box("Changed", files, width, height - taken, count)
