"""The panels of one task's page, and where they go at any size. The dashboard and the monitor share them."""

from collections.abc import Callable, Sequence

from ...rules.formats.units import format_duration
from ...rules.text import counted, one_line
from ..reports.proof import proof_label
from ..reports.timeline import SYMBOLS, clock
from ..reports.waits import waiting_now
from .board import Entry, State, Watched
from .draw import TONES, Line, bar, beside, box, centred, fill, graph, size_text, span, spread, width_of, wrap
from .emulator import Emulator
from .layout import shares

Preparation = tuple[str, int, int] | None
# A failure of these is no fault: the task is there to mend the base, and the others show that the tests can fail.
_MAY_FAIL = ("base", "accepted", "hidden")
_SHOULD_FAIL = ("witness", "gutting", "canary", "new-tests")


def state_label(state: State) -> Line:
    mark = "●" if state.tone == "info" else SYMBOLS[state.tone]
    return [span(f"{mark} {state.word}", f"bold {TONES[state.tone] or 'cyan'}")]


def heading(watched: Watched, width: int, now: float) -> Line:
    task, started = watched.task, watched.history.started
    facts = [f"attempt {task.attempt}/{task.attempts}"] if task.attempt else []
    if watched.running and started:
        facts.append(format_duration(max(int(now - started.time), 0)))
    right = [span(" "), *state_label(watched.state), span("".join(f" · {fact}" for fact in facts) + " ", "dim")]
    return spread([span(f" {task.id} ", "bold reverse cyan"), span(f" {one_line(task.title)}", "bold")], right, width)


def steps(watched: Watched, width: int) -> Line:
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
    checker = watched.history.checker if watched.running and watched.history.is_checking else None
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


def gauges(watched: Watched, width: int, now: float) -> Line:
    """How a running task is doing, or what is left to do about one that is not."""
    count, vitals = watched.task.violations, watched.vitals
    violations = span(f" ✗ {counted(count, 'violation')} ", "bold red") if count else span(" no violations ", "dim")
    if not vitals:
        return spread([span(f" {_next_command(watched)}")], [violations], width)
    quiet_for, length = watched.quiet_for(now), min(max((width - 66) // 2, 2), 7 + width // 12)
    style = quiet_style(quiet_for, vitals.stall_limit)
    left = [
        *(
            span(" Since progress " if width >= 110 else " Quiet ", "dim"),
            *bar(quiet_for / max(vitals.stall_limit, 0.001), length, style),
        ),
        *(span(f" {format_duration(int(quiet_for))}", style), span(f"/{format_duration(vitals.stall_limit)}", "dim")),
        *(span("  CPU ", "dim"), *graph(vitals.cpu, length)[0], span(f" {cpu_text(vitals.cpu):>4}")),
        *(span("  Mem ", "dim"), span(size_text(vitals.memory))),
    ]
    return spread(left, [violations], width)


def cpu_text(samples: Sequence[float]) -> str:
    return f"{samples[-1] if samples else 0:.0%}"


def banner(watched: Watched, width: int) -> list[Line]:
    """The newest alert that still stands."""
    if watched.lost:
        text = "Its supervisor is gone"
    elif limit := waiting_now(watched.task):
        return [spread([span(f" ! The task {limit}".ljust(width), "black on yellow")], [], width)]
    elif watched.running and watched.task.alerts:
        rule = watched.task.alerts[-1]
        text = watched.history.alerts[rule].line if rule in watched.history.alerts else f"Alert {rule}"
    else:
        return []
    return [spread([span(f" ✗ {text}".ljust(width), "bold white on red")], [], width)]


def timeline(
    entries: Sequence[Entry], width: int, height: int, most_lines: int, stamp: Callable[[float], str] = clock
) -> list[Line]:
    """The newest that fit, each wrapped to at most so many lines."""
    lines: list[Line] = []
    for entry in reversed(entries):
        if len(lines) >= height:
            break
        style = TONES[entry.tone]
        parts = wrap(entry.line, width - 11) if most_lines > 1 else [entry.line]
        shown = min(most_lines, height - len(lines))
        parts[shown - 1 :] = [" ".join(parts[shown - 1 :])] if len(parts) >= shown else []
        first = [span(stamp(entry.time), "dim"), span(f" {SYMBOLS[entry.tone]} {parts[0]}", style)]
        lines[:0] = [first, *([span(" " * 11 + part, style)] for part in parts[1:])]
    return lines


def checks(watched: Watched, width: int, now: float) -> list[Line]:
    lines = []
    for (name, run), (began, check) in watched.history.checks.items():
        mark, style, took = "·", "dim", format_duration(check.seconds or 0)
        if check.state == "running" and watched.running:
            running = format_duration(max(int(now - began), 0))
            mark, style, took = "●", "cyan", f"running {running}" if width >= 36 else running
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


def files(watched: Watched, width: int) -> list[Line]:
    names = [one_line(name, 1000) for name in (watched.vitals.files if watched.vitals else watched.history.files)]
    return [[span(name if len(name) <= width else f"…{name[1 - width :]}")] for name in names]


def _next_command(watched: Watched) -> str:
    task = watched.task
    if watched.running:
        return ""
    if task.status in ("active", "incomplete"):
        return f"To resume: hguard run {task.id}"
    if task.needs == "answer":
        return f"It has a question: hguard answer {task.id}"
    if task.undone:
        return f"The work is undone. To bring it back: hguard apply {task.id}"
    if task.applied and task.onto:
        return f"The work is {task.verdict}, and on the branch {task.onto}"
    if task.status == "needs-review":
        return f"Yours to decide: hguard accept {task.id}, or hguard decline {task.id}"
    if task.status == "completed" and task.applied:
        return f"The work is {task.verdict}, and applied"
    if task.status == "completed" and task.branch:
        return f"The work is {task.verdict}. To bring it in: hguard apply {task.id}"
    return one_line(task.reason or "")


def head(watched: Watched, width: int, now: float) -> list[Line]:
    return [
        heading(watched, width, now),
        steps(watched, width),
        gauges(watched, width, now),
        *banner(watched, width),
    ]


def overview(
    watched: Watched, screen: Emulator | tuple[str, int, int], width: int, height: int, now: float
) -> list[Line]:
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


def agent(screen: Emulator | tuple[str, int, int], width: int, height: int) -> list[Line]:
    if not isinstance(screen, Emulator):
        what, done, total = screen
        progress = [*bar(done / max(total, 1), min(width - 12, 50), "cyan"), span(f" {done}/{total}", "dim")]
        return box("Preparing", centred([[span(one_line(what, 50))], progress], width - 4, height - 2), width, height)
    return box("Agent", screen.lines(width - 4, height - 2) or [[span("No output yet", "dim")]], width, height)


def _timeline(watched: Watched, width: int, height: int) -> list[Line]:
    entries = watched.history.timeline(everything=False)
    return box("Timeline", timeline(entries, width - 4, height - 2, 2 if height > 6 else 1), width, height)


def _column(watched: Watched, width: int, height: int, now: float) -> list[Line]:
    vitals = watched.vitals
    activity = []
    if vitals and height >= 20:
        note = f"CPU {cpu_text(vitals.cpu)} · {size_text(vitals.memory)}"
        activity = box("Activity", graph(vitals.cpu, width - 4, height // 7), width, height // 7 + 2, note)
    return activity + _checks_and_files(watched, width, height - len(activity), now)


def _checks_and_files(watched: Watched, width: int, height: int, now: float) -> list[Line]:
    if not width:
        return fill([], 0, height)
    runs = checks(watched, width - 4, now)
    # Checks take what they need. Where both cannot fit, the files give way.
    taken = 0 if not runs else len(runs) + 2 if len(runs) + 5 <= height else height
    changed = counted(watched.vitals.changed, "file") if watched.vitals else ""
    names = files(watched, width - 4) or [[span("Nothing yet" if watched.running else "Nothing", "dim")]]
    return box("Checks", runs[2 - taken :], width, taken) + box("Changed", names, width, height - taken, changed)
