"""One task's page: its panels, where they go at any size, and its tabs. The monitor and replay share the panels."""

import os
import time
from collections.abc import Callable, Sequence
from functools import lru_cache

from ...rules.formats.units import format_duration, format_size
from ...rules.text import counted, one_line
from ..base.threads import Background
from ..reports.task_text import evidence_text
from ..reports.timeline import SYMBOLS, check_words, clock, describe
from ..reports.view import TaskView
from ..reports.words import outcome_of, proof_label, spent, waiting_now
from ..store.project import Project, TaskFolder
from ..store.recording import read_tail
from ..tasks import work
from .board import Moment, Watched
from .emulator import Emulator
from .page import TONES, Line, attempt, bar, beside, box, centred, fit, graph, moved, span, spread, width_of, wrap
from .tty import shares

_REST = 9  # times the cost of catching up, so that a flood takes at most a tenth of a core
_LONGEST_REST = 1.0
DOCUMENTS: dict[str, Callable[[Project, str], str]] = {  # the tabs whose text is fetched in the background
    "evidence": lambda project, task: evidence_text(TaskView(project, project.task(task))),
    "diff": work.diff,
}
_MOST_CHARACTERS = 1_000_000
_LINE_STYLES = {
    "diff": {"diff ": "bold yellow", "+++ ": "bold", "--- ": "bold", "@@": "cyan", "+": "green", "-": "red"},
    "evidence": {"[PASS]": "green", "[FAIL]": "red", "[REVIEW]": "yellow"},
}


def state_label(watched: Watched) -> tuple[str, str]:
    """Its text and style."""
    _, word, tone = watched.state
    return f"{'●' if tone == 'info' else SYMBOLS[tone]} {word}", f"bold {TONES[tone] or 'cyan'}"


def heading(name: str, title: str, state: tuple[str, str], facts: Sequence[str], width: int) -> Line:
    right = [span(" "), span(*state), span("".join(f" · {fact}" for fact in facts) + " ", "dim")]
    return spread([span(f" {name} ", "bold reverse cyan"), span(f" {one_line(title)}", "bold")], right, width)


def task_head(watched: Watched, width: int) -> list[Line]:
    task = watched.task
    facts = [f"attempt {task.attempt}/{task.attempts}"] if task.attempt else []
    if watched.running:
        facts.append(_since(watched.history.time_of("started")))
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
    checker = watched.checking and f"checker: {watched.checking['phase']}"
    cost = (task.tokens or task.cost) and spent(task.tokens, task.cost)
    facts = [fact for fact in (task.verdict and f"proof: {proof_label(task)}", checker, task.agent, cost) if fact]
    while facts and width_of(line) + len(" · ".join(facts)) + 3 > width:
        facts.pop()
    return spread(line, [span(" · ".join(facts) + " ", "dim")], width)


def quiet_style(quiet_for: float, limit: float) -> str:
    return "green" if quiet_for < limit / 2 else "yellow" if quiet_for < limit else "red"


def _gauges(watched: Watched, width: int) -> Line:
    """How a running task is doing, or what is left to do about one that is not."""
    task, vitals = watched.task, watched.vitals
    is_open = task.status != "active" and watched.state.tone in ("warn", "bad", "info")
    left = [span(" Next ", "dim"), span(outcome_of(task).advice(task))] if is_open else []
    if vitals:
        quiet_for, length = watched.quiet_for, min(max((width - 66) // 2, 2), 7 + width // 12)
        style = quiet_style(quiet_for, limit := vitals.stall_limit)
        left += [span(" Since progress " if width >= 110 else " Quiet ", "dim")]
        left += bar(quiet_for / max(limit, 0.001), length, style)
        left += [span(f" {format_duration(int(quiet_for))}", style), span(f"/{format_duration(limit)}", "dim")]
        left += [span("  CPU ", "dim"), graph(vitals.cpu, length), span(f" {cpu_text(vitals.cpu):>4}")]
        left += [span("  Mem ", "dim"), span(format_size(vitals.memory))]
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
    elif watched.running and task.alerts and (alert := watched.history.latest.get(task.alerts[-1])):
        text = "✗ " + (describe(alert) or ("", ""))[1]
    else:
        return []
    return [fit([span(f" {text}".ljust(width), style)], width)]


def timeline(
    entries: Sequence[Moment], width: int, height: int, most_lines: int, stamp: Callable[[float], str] = clock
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
    for began, check in watched.history.checks.values():
        tone, what = check_words(check)
        mark, style, took = SYMBOLS[tone], TONES[tone], format_duration(check.seconds or 0)
        if check.state == "running" and watched.running:
            mark, style, took = "●", "cyan", f"running {_since(began)}" if width >= 36 else _since(began)
        elif tone == "info":
            mark, style, took = "·", "dim", "stopped" if check.state == "running" else check.state
        lines.append(spread([span(f"{mark} {what}", style)], [span(f" {took}", "dim")], width))
    return lines


def overview(watched: Watched, screen: Emulator | tuple[str, int, int], width: int, height: int) -> list[Line]:
    top = task_head(watched, width)
    side, low = shares(width, height)
    room = max(height - len(top), 0)
    low = min(low, room)
    left = width - (side or (width // 3 if width >= 70 else 0))
    screen_box = screen_panel(screen, width - side, room - low)
    events = box("Timeline", timeline(watched.history.notable, left - 4, low - 2, 2 if low > 6 else 1), left, low)
    if side:
        return top + beside(screen_box + events, _checks_and_files(watched, side, room))
    return top + screen_box + beside(events, _checks_and_files(watched, width - left, low))


def screen_panel(screen: Emulator | tuple[str, int, int], width: int, height: int) -> list[Line]:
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


class Follower:
    """A session's screen, followed from any process."""

    def __init__(self, folder: TaskFolder) -> None:
        self._folder = folder
        self.emulator = Emulator(80, 24)
        self._session = self._position = 0
        self._file: tuple[int, ...] = ()
        self._rest_until = 0.0

    def refresh(self) -> bool:
        """Whether there was new output."""
        try:
            status = os.stat(self._folder.screen)
        except OSError:
            return False
        file = status.st_ino, status.st_size, status.st_mtime_ns
        if file == self._file or time.monotonic() < self._rest_until or not (tail := read_tail(self._folder)):
            return False
        self._file, began = file, time.thread_time()
        if tail.session != self._session or not tail.start <= self._position <= tail.start + len(tail.data):
            self.emulator, self._position = Emulator(tail.columns, tail.rows), tail.start
        self.emulator.resize(tail.columns, tail.rows)
        self.emulator.feed(tail.data[self._position - tail.start :])
        self._session, self._position = tail.session, tail.start + len(tail.data)
        self._rest_until = time.monotonic() + min((time.thread_time() - began) * _REST, _LONGEST_REST)
        return True


class Detail:
    def __init__(self, watched: Watched) -> None:
        self.watched, self.tab = watched, "overview"
        self._maker, self._checker = Follower(watched.folder), Follower(watched.folder.checker())
        self._job: Background[tuple[str, str]] | None = None  # fetches the tab's document
        self._text, self._fetched_at = "", watched.task
        self._top: int | None = 0  # the first line in sight; None follows the end
        self._page, self._end = 1, 0

    @property
    def tabs(self) -> list[str]:
        has_checker = "phase-began" in self.watched.history.latest
        return ["overview", "screen", "timeline", *DOCUMENTS, *(["checker"] if has_checker else [])]

    def refresh(self) -> bool:
        return (self._checker if self.tab == "checker" else self._maker).refresh() or bool(self._job)

    def open_tab(self, tab: str) -> None:
        self.tab, self._top, self._job, self._text = tab, None if tab == "timeline" else 0, None, "Loading…"
        if tab in DOCUMENTS:
            self._fetch()

    def press(self, key: str) -> None:
        turns = {"tab": 1, "right": 1, "back-tab": -1, "left": -1}
        if key in turns:
            self.open_tab(self.tabs[(self.tabs.index(self.tab) + turns[key]) % len(self.tabs)])
        elif key in list("123456789"[: len(self.tabs)]):
            self.open_tab(self.tabs[int(key) - 1])
        else:
            top = moved(key, self._end if self._top is None else self._top, self._page, self._end)
            self._top = None if self.tab == "timeline" and top == self._end else top

    def tab_bar(self) -> Line:
        tabs = (span(f"{n} {tab}", "bold reverse" if tab == self.tab else "dim") for n, tab in enumerate(self.tabs, 1))
        return [part for tab in tabs for part in (tab, span(" "))]

    def frame(self, width: int, height: int, preparation: tuple[str, int, int] | None = None) -> list[Line]:
        follower, history = self._checker if self.tab == "checker" else self._maker, self.watched.history
        if self.tab == "overview":
            return overview(self.watched, preparation or follower.emulator, width, height)
        head = task_head(self.watched, width)
        height -= len(head)
        if self.tab in ("screen", "checker"):
            return head + screen_panel(follower.emulator, width, height)
        if self.tab == "timeline":
            entries = sorted([*history.notable, *history.quiet], key=lambda entry: entry.time)
            lines = timeline(entries, width - 4, 100_000, 20)
        else:
            lines = _styled(self._document(), self.tab, width - 4)
        self._page, self._end = max(height - 3, 1), max(len(lines) - height + 2, 0)
        first = self._end if self._top is None else min(self._top, self._end)
        note = f"{first + 1}-{first + height - 2} of {len(lines)}" if self._end else ""
        return head + box(self.tab.title(), lines[first : first + height], width, height, note)

    def _fetch(self) -> None:
        document, self._fetched_at = DOCUMENTS[self.tab], self.watched.task
        self._job = Background(lambda: attempt(lambda: document(self.watched.project, self.watched.task.id)))

    def _document(self) -> str:
        if self._job and self._job.is_done:
            self._text, self._job = self._job.result()[1] or "Nothing to show", None
            if len(self._text) > _MOST_CHARACTERS:
                command = f"hguard {'diff' if self.tab == 'diff' else 'status'} {self.watched.task.id}"
                self._text = f"{self._text[:_MOST_CHARACTERS]}\n\nCut short. For all of it: {command}"
        # Evidence follows the task. A diff is costly, and one that moved while it was read would mislead.
        if self.tab == "evidence" and not self._job and self._fetched_at != self.watched.task:
            self._fetch()
        return self._text


@lru_cache(maxsize=1)
def _styled(text: str, tab: str, width: int) -> list[Line]:
    """Wrapped and never cropped: the end of a long line may be just what a review must see."""

    def style(line: str) -> str:
        line = line if tab == "diff" else line.lstrip()
        return next((style for start, style in _LINE_STYLES[tab].items() if line.startswith(start)), "")

    return [[span(part, style(line))] for line in text.removesuffix("\n").split("\n") for part in wrap(line, width)]
