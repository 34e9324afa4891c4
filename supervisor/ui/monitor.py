"""The live page: one task's panels and tabs, the list of every task or of one run's, and the keys that act on them."""

import os
import time
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, partial
from operator import add
from typing import NamedTuple

from ...rules.text import counted, format_duration, format_size, one_line
from ..base.errors import HguardError, explained
from ..base.worker import Background
from ..reports.text import evidence_text
from ..reports.timeline import SYMBOLS, check_words, describe
from ..reports.view import TaskView
from ..reports.words import outcome_of, proof_label, spent, waiting_now
from ..store.ledger import Ledger
from ..store.project import Project, TaskFolder
from ..store.recording import read_tail
from ..tasks import decide, steer, work
from ..tasks.queue_control import reply_in_the_background
from .board import Board, Moment, OwnRun, Watched
from .emulator import Emulator
from .page import TONES, Line, Page, Question, box, fit, key_hints, moved, span, spread, wrap
from .tty import agent_size

_REST = 9  # times the cost of catching up, so that a flood takes at most a tenth of a core
_LONGEST_REST = 1.0
DOCUMENTS: dict[str, Callable[[Project, str], str]] = {  # the tabs whose text is fetched in the background
    "evidence": lambda project, task: evidence_text(TaskView(project, project.task(task))),
    "diff": work.diff,
}
_MOST_CHARACTERS = 1_000_000
_STYLES = {"diff ": "bold yellow", "@@": "cyan", "+": "green", "-": "red"}
_STYLES |= {"  [PASS]": "green", "  [FAIL]": "red", "  [REVIEW]": "yellow"}


def _attempt(work: Callable[[], str]) -> tuple[str, str]:
    """A tone, and what the work returned or why it failed."""
    try:
        with explained():
            return "good", work()
    except Exception as error:  # a traceback would be drawn over
        return "bad", str(error) if isinstance(error, HguardError) else f"hguard failed: {error!r}"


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
    violations = span(f" {counted(task.violations, 'violation')} ", "bold red" if task.violations else "dim")
    first = heading(task.id, task.title, state_label(watched), facts, width)
    lines = [first, fit(_steps(watched), width), spread(_gauges(watched, width), [violations], width)]
    if watched.running and task.alerts and (alert := watched.history.latest.get(task.alerts[-1])):
        _, text = describe(alert) or ("", "")
        lines.append(fit([span(f" ✗ {text}".ljust(width), "bold white on red")], width))
    return lines


def _steps(watched: Watched) -> Line:
    task, line = watched.task, Line()
    for step in task.steps:
        done = step in task.advanced or task.verdict in ("verified", "needs-review")
        mark, style = ("✓", "green") if done else ("●", "bold cyan") if step == task.step else ("○", "dim")
        line.append(span(f" {mark} {step} ", style))
    checker = watched.checking and f"checker: {watched.checking['phase']}"
    cost = (task.tokens or task.cost) and spent(task.tokens, task.cost)
    facts = (task.verdict and f"proof: {proof_label(task)}", checker, task.agent, cost)
    return [*line, *(span(f" · {fact}", "dim") for fact in facts if fact)]


def _gauges(watched: Watched, width: int) -> Line:
    """How a running task is doing, or what is left to do about one that is not."""
    task, vitals = watched.task, watched.vitals
    if watched.lost:
        return [span(f" Its supervisor is gone. To resume: hguard run {task.id}", "red")]
    if limit := waiting_now(task):
        return [span(f" ! The task {limit}", "yellow")]
    if not vitals:
        is_open = task.status != "active" and watched.state.tone in ("warn", "bad", "info")
        return [span(" Next ", "dim"), span(outcome_of(task).advice(task))] if is_open else []
    quiet = f"{format_duration(int(vitals.quiet_for))}/{format_duration(vitals.stall_limit)}"
    load = f"  CPU {vitals.cpu[-1] if vitals.cpu else 0:.0%}  Mem {format_size(vitals.memory)}  Activity "
    graph = "".join("▁▂▃▄▅▆▇█"[round(min(max(share, 0), 1) * 7)] for share in vitals.cpu[-width // 10 :])
    return [span(" Since progress ", "dim"), span(quiet), span(load, "dim"), span(graph, "cyan")]


def timeline(moments: Iterable[Moment], width: int) -> list[Line]:
    lines = []
    for _, stamp, tone, text in moments:
        first, *rest = wrap(text, width - 11)
        lines.append([span(stamp.rjust(8), "dim"), span(f" {SYMBOLS[tone]} {first}", TONES[tone])])
        lines += [[span(" " * 11 + part, TONES[tone])] for part in rest]
    return lines


def latest_events(moments: list[Moment], width: int, height: int) -> list[Line]:
    return box("Timeline", timeline(moments[-height:], width - 4)[2 - height :], width, height)


def screen_panel(screen: Emulator, width: int, height: int, preparation: str | None = None) -> list[Line]:
    lines = [[span(preparation)]] if preparation else screen.lines(width - 4, height - 2)
    return box("Agent", lines or [[span("No output yet", "dim")]], width, height)


def _checks_and_files(watched: Watched, width: int, height: int) -> list[Line]:
    lines = []
    for check in list(watched.history.checks.values())[2 - height :]:
        tone, what = check_words(check)
        mark = "●" if check.state == "running" else "·" if tone == "info" else SYMBOLS[tone]
        took = check.state if tone == "info" else format_duration(check.seconds or 0)
        lines.append(spread([span(f"{mark} {what}", TONES[tone])], [span(f" {took}", "dim")], width - 4))
    files = watched.vitals.files if watched.vitals else []
    count = counted(watched.vitals.changed, "file") if watched.vitals else ""
    return box("Checks, changes", [*lines, *([span(name)] for name in files)], width, height, count)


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

    def frame(self, width: int, height: int, preparation: str | None = None) -> list[Line]:
        follower, history = self._checker if self.tab == "checker" else self._maker, self.watched.history
        head = task_head(self.watched, width)
        height -= len(head)
        if self.tab == "overview":
            rows, left = height * 3 // 5, width * 2 // 3
            events = latest_events([*history.notable], left, height - rows)
            low = map(add, events, _checks_and_files(self.watched, width - left, height - rows))
            return [*head, *screen_panel(follower.emulator, width, rows, preparation), *low]
        if self.tab in ("screen", "checker"):
            return head + screen_panel(follower.emulator, width, height)
        if self.tab == "timeline":
            lines = timeline(sorted([*history.notable, *history.quiet], key=lambda one: one.time), width - 4)
        else:
            lines = _styled(self._document(), width - 4)
        self._page, self._end = max(height - 3, 1), max(len(lines) - height + 2, 0)
        first = self._end if self._top is None else min(self._top, self._end)
        note = f"{first + 1}-{first + height - 2} of {len(lines)}" if self._end else ""
        return head + box(self.tab.title(), lines[first : first + height], width, height, note)

    def _fetch(self) -> None:
        document, self._fetched_at = DOCUMENTS[self.tab], self.watched.task
        self._job = Background(lambda: _attempt(lambda: document(self.watched.project, self.watched.task.id)))

    def _document(self) -> str:
        if self._job and self._job.is_done:
            self._text, self._job = self._job.result()[1] or "Nothing to show", None
            if len(self._text) > _MOST_CHARACTERS:
                self._text = f"{self._text[:_MOST_CHARACTERS]}\n\nCut short. hguard diff and status show it all."
        # Evidence follows the task. A diff is costly, and one that moved while it was read would mislead.
        if self.tab == "evidence" and not self._job and self._fetched_at != self.watched.task:
            self._fetch()
        return self._text


@lru_cache(maxsize=1)
def _styled(text: str, width: int) -> list[Line]:
    """Wrapped and never cropped: the end of a long line may be just what a review must see."""
    lines = []
    for line in text.removesuffix("\n").split("\n"):
        style = next((style for start, style in _STYLES.items() if line.startswith(start)), "")
        lines += [[span(part, style)] for part in wrap(line, width)]
    return lines


_OFFERS = {"asks": "rd", "not landed": "pf", "completed": "f", "declined": "", "undone": ""}
_OFFERS |= dict.fromkeys(("landed", "on branch", "accepted"), "uf")
_LEAST_PREVIEW = 14  # rows


def totals(board: Board, width: int, right: Line) -> Line:
    needy = sum(watched.state.needs_user for watched in board.tasks)
    running = sum(watched.running for watched in board.tasks)
    needs = span(f" {needy} {'needs' if needy == 1 else 'need'} you", "bold yellow" if needy else "dim")
    others = span(f" · {running} running · {counted(len(board.tasks), 'task')}", "dim")
    return spread([span(" hguard ", "bold reverse"), needs, others], right, width)


def table(tasks: Sequence[Watched], selected: Watched | None, width: int, height: int) -> list[Line]:
    lines = [_row(watched, width - 4, watched is selected) for watched in tasks[: height - 2]]
    hint = [[span('No tasks yet. Start one in any project: hguard run "TASK"')]]
    return box("Tasks", lines or hint, width, height)


def _row(watched: Watched, width: int, is_selected: bool) -> Line:
    task = watched.task
    facts = (
        task.verdict and proof_label(task),
        watched.running and task.step,
        watched.vitals and not task.limited_until and f"quiet {format_duration(int(watched.vitals.quiet_for))}",
        task.violations and counted(task.violations, "violation"),
    )
    left = [*fit([span(*state_label(watched))], 14), *fit([span(watched.project.root.name, "dim")], 12)]
    left += [span(f" {task.id} ", "bold"), span(one_line(task.title))]
    line = spread(left, [span(f"  {fact}", "dim") for fact in facts if fact], width)
    return [span("".join(segment.text for segment in line), "bold reverse cyan")] if is_selected else line


def pending_table(board: Board, width: int, height: int) -> list[Line]:
    """Nothing, unless there are such tasks and room for one."""
    lines = [
        spread([span(f"{root.name}  ", "dim"), span(one.title)], [span(f" {one.why}", "dim")], width - 4)
        for root, one in board.pending[: max(height - 2, 0)]
    ]
    return box("Pending", lines, width, len(lines) + 2, str(len(board.pending))) if lines else []


class _Action(NamedTuple):
    word: str
    run: Callable[..., str]  # given the project, the task's id, and the text if it takes one
    question: str
    typed: str | None = None  # empty if it takes a text


_ACTIONS = {
    "m": _Action("message", steer.send_message, "Message to {}", ""),
    "s": _Action("stop", steer.stop, "Stop {}? It can be resumed."),
    "r": _Action("answer", reply_in_the_background, "Answer to {}", ""),
    "a": _Action("accept", decide.accept, "Accept and apply {}, unverified? Your waiver is recorded."),
    "p": _Action("apply", decide.apply, "Apply {}?"),
    "u": _Action("undo", decide.undo, "Undo {}? A new commit takes its work back."),
    "d": _Action("decline", decide.decline, "Your reason to decline {}", ""),
    "f": _Action("feedback", reply_in_the_background, "Feedback on {}", ""),
}
_MOVES = (
    ("↑ ↓ j k", "select a task, or scroll; also PgUp, PgDn, g and G"),
    ("enter, esc", "open the task; go back"),
    ("1 to 6, tab", "overview, screen, timeline, evidence, diff, checker"),
)


class Monitor(Page):
    def __init__(self, ledger: Ledger, run: OwnRun | None = None) -> None:
        self._run = run or OwnRun()
        self._is_single = self._opened = bool(self._run.task)
        actions = [(key, action.word) for key, action in _ACTIONS.items() if key in "ms" or not self._is_single]
        leaving = "stop, after asking; ctrl-c does not ask" if run else "quit; every session goes on"
        super().__init__([*_MOVES, *actions, ("q", leaving)])
        self.job: Background[tuple[str, str]] | None = None  # the action under way
        self._board = Board(ledger, run)
        self._detail: Detail | None = None  # of the selected task
        self._page, self._told, self._size = 1, 0, (0, 0)

    def refresh(self) -> bool:
        self.finished |= self._run.is_over
        changed = self._board.refresh() or bool(self.job)
        if self.job and self.job.is_done:
            self.notice, self.job = self.job.result(), None
        if self._told < (count := len(self._run.notices)):
            self.notice, self._told = ("warn", self._run.notices[-1]), count
        if self._detail and self._detail.watched not in self._board.tasks:  # another queue has taken it
            self._detail, self._opened = None, False
        if not self._detail and self._board.tasks:
            self._detail = Detail(self._board.tasks[0])
        return bool(self._detail and self._detail.refresh()) or changed

    def act(self, key: str) -> None:
        stop = self._run.stop
        if stop and key == "ctrl-c":
            self._stop(stop, interrupted=True)
        elif stop and (key == "q" or (key == "s" and self._is_single)):
            question = f"Stop {self._run.task or 'the queue and its sessions'}? It can be resumed."
            self.question = Question(question, lambda: self._stop(stop, interrupted=False))
        elif key in ("q", "ctrl-c"):
            self.finished = True
        # Even if the task has just ended, or the message would be taken for keys, and its "okay" accept the work.
        elif self._detail and key in [*("m" if self._is_single else "mfr"), *self._offers(self._detail.watched)]:
            self._ask(key, self._detail.watched)
        elif self._detail:
            self._navigate(key, self._detail)

    def rows(self, width: int, height: int) -> list[Line]:
        detail = self._detail
        hints = [("?", "help")] if self._run.stop else [("?", "help"), ("q", "quit")]
        hints += [(key, _ACTIONS[key].word) for key in self._offers(detail.watched)] if detail else []
        if detail and self._is_single:
            if self._run.resize and self._size != (size := agent_size(width, height)):
                self._size = size
                self._run.resize(*size)
            body = detail.frame(width, height - 1, self._run.preparation)
            return [*body, spread(key_hints(hints), detail.tab_bar(), width)]
        if detail and self._opened:
            hints, right, body = [*hints, ("esc", "back")], detail.tab_bar(), detail.frame(width, height - 2)
        else:
            right, pending = [], pending_table(self._board, width, height // 4)
            body = self._list(width, height - 2 - len(pending)) + pending
        return [totals(self._board, width, right), *body, key_hints(hints)]

    def _list(self, width: int, height: int) -> list[Line]:
        """With the selected task's overview below it, where there is room."""
        tasks, detail = self._board.tasks, self._detail
        if not detail:
            return table(tasks, None, width, height)
        rows = min(len(tasks) + 2, height * 3 // 5 if height >= 40 else height)
        preview = detail.frame(width, height - rows) if height - rows >= _LEAST_PREVIEW else []
        rows = height - len(preview)
        self._page = max(rows - 2, 1)
        first = max(tasks.index(detail.watched) + 1 - self._page, 0)
        return table(tasks[first:], detail.watched, width, rows) + preview

    def _navigate(self, key: str, detail: Detail) -> None:
        tasks = self._board.tasks
        if key == "escape":
            self._opened = self._is_single
            detail.open_tab("overview")
        elif self._opened or key in ("enter", "tab", *"123456"):
            self._opened = True
            detail.press(key)
        elif (chosen := tasks[moved(key, tasks.index(detail.watched), self._page, len(tasks) - 1)]) != detail.watched:
            self._detail = Detail(chosen)

    def _stop(self, stop: Callable[[bool], None], interrupted: bool) -> None:
        self.notice = "quiet", "Stopping…"
        stop(interrupted)

    def _offers(self, watched: Watched) -> str:
        """The keys that fit the task."""
        if watched.running or self._is_single:
            return "ms"
        return _OFFERS.get(outcome_of(watched.task).word, "adf")

    def _ask(self, key: str, watched: Watched) -> None:
        action, seen = _ACTIONS[key], watched.task
        name = f"{seen.id} of {watched.project.root.name}"

        def act(*text: str) -> None:
            # The user's answer was about the work as they saw it.
            if (watched.task.sessions, watched.task.status) != (seen.sessions, seen.status):
                self.notice = "warn", f"{name} changed while you were asked, so nothing was done."
            elif self.job:
                self.notice = "warn", "The last action is still running. Try again when it has finished."
            else:
                work = partial(action.run, watched.project, seen.id, *map(self._run.mask, text))
                self.notice = "quiet", f"{name}: {action.word}…"
                self.job = Background(lambda: _attempt(work), must_finish=True)

        self.question = Question(action.question.format(name), act, action.typed)
