"""The live page: every task of every project, or those of this process's own run, and the keys that act on them."""

import time
from collections.abc import Callable
from typing import NamedTuple

from ..reports.timeline import clock
from ..store.ledger import Ledger
from ..tasks import decide, steer
from ..tasks.queue_control import reply_in_the_background
from .board import Board, OwnRun, Watched
from .detail import Detail
from .draw import Line, span
from .page import Footer, Page, moved
from .table import pending_table, table, totals
from .tty import agent_size


class _Action(NamedTuple):
    word: str
    run: Callable[..., str]  # given the project, the task's id, and the text if it takes one
    question: str
    help: str


_ACTIONS = {
    "m": _Action("message", steer.send_message, "Message to {}", "send a message to the agent"),
    "s": _Action("stop", steer.stop, "Stop {}? It can be resumed.", "stop the session; the task can be resumed"),
    "r": _Action("answer", reply_in_the_background, "Answer to {}", "answer the agent's question"),
    "a": _Action(
        "accept", decide.accept, "Accept and apply {}, unverified? Your waiver is recorded.", "accept and apply"
    ),
    "p": _Action("apply", decide.apply, "Apply {}?", "apply completed work to the project"),
    "u": _Action("undo", decide.undo, "Undo {}? A new commit takes its work back.", "undo landed work"),
    "d": _Action("decline", decide.decline, "Your reason to decline {}", "decline the task, with a reason"),
    "f": _Action("feedback", reply_in_the_background, "Feedback on {}", "give feedback, for another round"),
}
_MOVES = (
    ("↑ ↓ j k", "select a task, or scroll; also PgUp, PgDn, g and G"),
    ("enter, esc", "open the task; go back"),
    ("1 to 6, tab", "overview, screen, timeline, evidence, diff, checker"),
)
_WITH_TEXT = "mrdf"  # the others are answered yes or no
_LEAST_PREVIEW = 14  # rows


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
        hints += [("?", "help")] if self._is_single else [("?", "help"), ("q", "quit")]
        if detail and self._is_single:
            if self._run.resize and self._size != (size := agent_size(width, height)):
                self._size = size
                self._run.resize(*size)
            body = detail.frame(width, height - 1, self._run.preparation)
            return self.footer.under(body, hints, width, height, detail.tab_bar())
        if detail and self._opened:
            hints, right, body = [("esc", "back"), *hints], detail.tab_bar(), detail.frame(width, height - 2)
        else:
            hints = [("↑↓", "select"), ("enter", "open"), *hints] if detail else hints
            right, pending = [span(f"{clock(time.time())} ", "dim")], pending_table(self._board, width, height // 4)
            body = self._list(width, height - 2 - len(pending)) + pending
        return self.footer.under([totals(self._board, width, right), *body], hints, width, height)

    def _list(self, width: int, height: int) -> list[Line]:
        """With the selected task's overview below it, where there is room."""
        tasks, detail = self._board.tasks, self._detail
        if not detail:
            return table(tasks, None, 0, width, height)
        rows = min(len(tasks) + 3, height * 3 // 5 if height >= 40 else height)
        preview = detail.frame(width, height - rows) if height - rows >= _LEAST_PREVIEW else []
        rows = height - len(preview)
        index, self._page = tasks.index(detail.watched), max(rows - 3, 1)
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
        task = watched.task
        if watched.running or self._is_single:
            return "ms"
        if task.status == "declined" or (task.status == "completed" and task.undone):
            return ""
        if task.status == "completed":
            return "uf" if task.applied else "pf" if task.branch else "f"
        return "rd" if task.needs == "answer" else "adf"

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
