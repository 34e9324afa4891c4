"""The live page: every task of every project, or those of this process's own run, and the keys that act on them."""

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ...rules.formats.units import format_duration
from ...rules.text import counted, one_line
from ..reports.timeline import clock
from ..reports.words import outcome_of, proof_label
from ..store.ledger import Ledger
from ..tasks import decide, steer
from ..tasks.queue_control import reply_in_the_background
from .board import Board, OwnRun, Watched
from .detail import Detail, state_label
from .page import Footer, Line, Page, box, fit, moved, span, spread
from .tty import agent_size

_WAIVER = "Accept and apply {}, unverified? Your waiver is recorded."
_MOVES = (
    ("↑ ↓ j k", "select a task, or scroll; also PgUp, PgDn, g and G"),
    ("enter, esc", "open the task; go back"),
    ("1 to 6, tab", "overview, screen, timeline, evidence, diff, checker"),
)
_OFFERS = {"asks": "rd", "not landed": "pf", "completed": "f", "declined": "", "undone": ""}
_OFFERS |= dict.fromkeys(("landed", "on branch", "accepted"), "uf")
_WITH_TEXT = "mrdf"  # the others are answered yes or no
_LEAST_PREVIEW = 14  # rows


def totals(board: Board, width: int, right: Line) -> Line:
    needy = sum(watched.state.needs_user for watched in board.tasks)
    running = sum(watched.running for watched in board.tasks)
    needs = span(f" {needy} {'needs' if needy == 1 else 'need'} you", "bold yellow" if needy else "dim")
    return spread([span(" hguard ", "bold reverse"), needs, span(f" · {running} running", "dim")], right, width)


def table(tasks: Sequence[Watched], selected: Watched | None, first: int, width: int, height: int) -> list[Line]:
    """From the task with the index `first` on."""
    lines = [_row(watched, width - 4, watched is selected) for watched in tasks[first : first + height - 2]]
    hint = [[span('No tasks yet. Start one in any project: hguard run "TASK"')]]
    return box("Tasks", lines or hint, width, height, str(len(tasks)))


def _row(watched: Watched, width: int, is_selected: bool) -> Line:
    task = watched.task
    facts = (
        task.verdict and proof_label(task),
        watched.running and task.step,
        watched.vitals and f"quiet {format_duration(int(watched.quiet_for))}",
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
    help: str


_ACTIONS = {
    "m": _Action("message", steer.send_message, "Message to {}", "send a message to the agent"),
    "s": _Action("stop", steer.stop, "Stop {}? It can be resumed.", "stop the session; the task can be resumed"),
    "r": _Action("answer", reply_in_the_background, "Answer to {}", "answer the agent's question"),
    "a": _Action("accept", decide.accept, _WAIVER, "accept and apply"),
    "p": _Action("apply", decide.apply, "Apply {}?", "apply completed work to the project"),
    "u": _Action("undo", decide.undo, "Undo {}? A new commit takes its work back.", "undo landed work"),
    "d": _Action("decline", decide.decline, "Your reason to decline {}", "decline the task, with a reason"),
    "f": _Action("feedback", reply_in_the_background, "Feedback on {}", "give feedback, for another round"),
}


class Monitor(Page):
    def __init__(self, ledger: Ledger, run: OwnRun | None = None) -> None:
        self._run = run or OwnRun()
        self._is_single = self._opened = bool(self._run.task)
        actions = [(key, action.help) for key, action in _ACTIONS.items() if key in "ms" or not self._is_single]
        leaving = "stop, after asking; ctrl-c does not ask" if run else "quit; every session goes on"
        self.footer = Footer([*_MOVES, *actions, ("q", leaving)])
        self._board = Board(ledger, run)
        self._detail: Detail | None = None  # of the selected task
        self._first, self._page, self._told, self._size = 0, 1, 0, (0, 0)

    def refresh(self) -> bool:
        self.finished |= self._run.is_over
        changed = self._board.refresh() or bool(self.footer.job)
        self.footer.refresh()
        for notice in self._run.notices[self._told :]:
            self.footer.tell("warn", notice)
            self._told += 1
        if self._detail and self._detail.watched not in self._board.tasks:  # another queue has taken it
            self._detail, self._opened = None, False
        if not self._detail and self._board.tasks:
            self._detail = Detail(self._board.tasks[0])
        return bool(self._detail and self._detail.refresh()) or changed

    def press(self, key: str) -> None:
        stop = self._run.stop
        if self.footer.take(key):
            return
        if stop and key == "ctrl-c":
            self._stop(stop, interrupted=True)
        elif stop and (key == "q" or (key == "s" and self._is_single)):
            question = f"Stop {self._run.task or 'the queue and its sessions'}? It can be resumed."
            self.footer.confirm(question, lambda: self._stop(stop, interrupted=False))
        elif key in ("q", "ctrl-c"):
            self.finished = True
        # Even if the task has just ended, or the message would be taken for keys, and its "okay" accept the work.
        elif self._detail and key in [*("m" if self._is_single else "mfr"), *self._offers(self._detail.watched)]:
            self._ask(key, self._detail.watched)
        elif self._detail:
            self._navigate(key, self._detail)

    def frame(self, width: int, height: int) -> list[Line]:
        detail = self._detail
        hints = [(key, _ACTIONS[key].word) for key in self._offers(detail.watched)] if detail else []
        hints = [("?", "help"), ("q", "quit"), *hints]
        if detail and self._is_single:
            if self._run.resize and self._size != (size := agent_size(width, height)):
                self._size = size
                self._run.resize(*size)
            body = detail.frame(width, height - 1, self._run.preparation)
            return self.footer.under(body, hints, width, height, detail.tab_bar())
        if detail and self._opened:
            hints, right, body = [*hints, ("esc", "back")], detail.tab_bar(), detail.frame(width, height - 2)
        else:
            right, pending = [span(f"{clock(time.time())} ", "dim")], pending_table(self._board, width, height // 4)
            body = self._list(width, height - 2 - len(pending)) + pending
        return self.footer.under([totals(self._board, width, right), *body], hints, width, height)

    def _list(self, width: int, height: int) -> list[Line]:
        """With the selected task's overview below it, where there is room."""
        tasks, detail = self._board.tasks, self._detail
        if not detail:
            return table(tasks, None, 0, width, height)
        rows = min(len(tasks) + 2, height * 3 // 5 if height >= 40 else height)
        preview = detail.frame(width, height - rows) if height - rows >= _LEAST_PREVIEW else []
        rows = height - len(preview)
        index, self._page = tasks.index(detail.watched), max(rows - 2, 1)
        self._first = max(min(self._first, index, len(tasks) - self._page), index - self._page + 1, 0)
        return table(tasks, detail.watched, self._first, width, rows) + preview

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
        self.footer.tell("quiet", "Stopping…")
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
                self.footer.tell("warn", f"{name} changed while you were asked, so nothing was done.")
            else:
                words = [self._run.mask(one) for one in text]
                self.footer.run(f"{name}: {action.word}", lambda: action.run(watched.project, seen.id, *words))

        ask = self.footer.ask if key in _WITH_TEXT else self.footer.confirm
        ask(action.question.format(name), act)
