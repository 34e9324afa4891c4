"""The live page: every task of every project, or those of this process's own run, and the keys that act on them."""

import time
from collections.abc import Callable

from ..reports.timeline import clock
from ..store.ledger import Ledger
from ..tasks import decide, steer
from ..tasks.queue_control import reply_in_the_background
from . import display
from .board import Board, OwnRun, Watched
from .detail import Detail
from .draw import Line, span
from .footer import Footer, moved
from .layout import agent_size
from .table import pending_table, table, totals

_MOVES = (
    ("↑ ↓ j k", "select a task, or scroll; also PgUp, PgDn, g and G"),
    ("enter, esc", "open the task; go back"),
    ("1 to 6, tab", "overview, screen, timeline, evidence, diff, checker"),
)
_ACTIONS = {
    "m": ("message", "send a message to the agent"),
    "s": ("stop", "stop the session; the task can be resumed"),
    "r": ("answer", "answer the agent's question"),
    "a": ("accept", "accept and apply the work, waiving what was not verified"),
    "p": ("apply", "apply completed work to the project"),
    "u": ("undo", "undo landed work, with a new commit"),
    "d": ("decline", "decline the task, with a reason"),
    "f": ("feedback", "give feedback, for another round in the background"),
}
_LEAST_PREVIEW = 14  # rows


def watch(ledger: Ledger, run: OwnRun | None = None) -> tuple[str, str] | None:
    """Returns the tone and the words of an action that ended after the page."""
    page = Monitor(ledger, run)
    display.show(page)
    return page.footer.job.result() if page.footer.job else None


class Monitor:
    def __init__(self, ledger: Ledger, run: OwnRun | None = None) -> None:
        self._run = run or OwnRun()
        self._is_single = self._opened = bool(self._run.task)
        self.tick = 0.05 if self._is_single else 0.1
        actions = [(key, does) for key, (_, does) in _ACTIONS.items() if key in "ms" or not self._is_single]
        leaving = "stop, after asking; ctrl-c does not ask" if run else "quit; every session goes on"
        self.footer = Footer([*_MOVES, *actions, ("q", leaving)])
        self._board = Board(ledger, run)
        self._detail: Detail | None = None  # of the selected task
        self._previewing = True
        self._first, self._page, self._told = 0, 1, 0
        self._size = 0, 0

    @property
    def finished(self) -> bool:
        return self._run.is_over

    def refresh(self) -> bool:
        changed = self._board.refresh() | self.footer.refresh()
        for notice in self._run.notices[self._told :]:
            self.footer.tell("warn", notice)
            self._told, changed = self._told + 1, True
        if self._detail and self._detail.watched not in self._board.tasks:  # another queue has taken it
            self._detail, self._opened = None, False
        if not self._detail and self._board.tasks:
            self._detail = Detail(self._board.tasks[0])
        if self._detail and (self._opened or self._previewing):
            changed |= self._detail.refresh(self._run.preparation)
        return changed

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
            self._run.is_over = True
        # Even if the task has just ended, or the message would be taken for keys, and its "okay" accept the work.
        elif self._detail and key in [*("m" if self._is_single else "mfr"), *self._offers(self._detail.watched)]:
            self._ask(key, self._detail.watched)
        elif self._detail:
            self._navigate(key, self._detail)

    def frame(self, width: int, height: int) -> list[Line]:
        now, detail = time.time(), self._detail
        hints = [(key, _ACTIONS[key][0]) for key in self._offers(detail.watched)] if detail else []
        hints += [("?", "help")] if self._is_single else [("?", "help"), ("q", "quit")]
        if detail and self._is_single:
            if self._run.resize and self._size != (size := agent_size(width, height)):
                self._size = size
                self._run.resize(*size)
            return self.footer.under(detail.frame(width, height - 1), hints, width, height, detail.tab_bar())
        if detail and self._opened:
            hints, right, body = [("esc", "back"), *hints], detail.tab_bar(), detail.frame(width, height - 2)
        else:
            hints = [("↑↓", "select"), ("enter", "open"), *hints] if detail else hints
            right, pending = [span(f"{clock(now)} ", "dim")], pending_table(self._board.pending, width, height // 4)
            body = self._list(width, height - 2 - len(pending), now) + pending
        return self.footer.under([totals(self._board.tasks, width, right), *body], hints, width, height)

    def _list(self, width: int, height: int, now: float) -> list[Line]:
        """With the selected task's overview below it, where there is room."""
        tasks, detail = self._board.tasks, self._detail
        if not detail:
            return table(tasks, None, 0, width, height, now)
        rows = min(len(tasks) + 3, height * 3 // 5 if height >= 40 else height)
        self._previewing = height - rows >= _LEAST_PREVIEW
        rows = rows if self._previewing else height
        index, self._page = tasks.index(detail.watched), max(rows - 3, 1)
        self._first = max(min(self._first, index, len(tasks) - self._page), index - self._page + 1, 0)
        preview = detail.frame(width, height - rows) if self._previewing else []
        return table(tasks, detail.watched, self._first, width, rows, now) + preview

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
        project, seen = watched.project, watched.task
        name = f"{seen.id} of {watched.root.name}"

        def act(doing: str, action: Callable[..., str], *arguments: str) -> None:
            # The user's answer was about the work as they saw it.
            if (watched.task.sessions, watched.task.status) != (seen.sessions, seen.status):
                self.footer.tell("warn", f"{name} changed while you were asked, so nothing was done.")
            else:
                self.footer.run(f"{doing} {name}", lambda: action(project, seen.id, *arguments))

        match key:
            case "m":
                mask = self._run.mask
                self.footer.ask(f"Message to {name}", lambda text: act("Sending to", steer.send_message, mask(text)))
            case "f" | "r":
                label = f"Answer to {name}" if seen.needs == "answer" else f"Feedback on {name}"
                self.footer.ask(label, lambda text: act("Sending to", reply_in_the_background, text))
            case "u":
                self.footer.confirm(
                    f"Undo {name}? A new commit takes its work back.", lambda: act("Undoing", decide.undo)
                )
            case "d":
                self.footer.ask(f"Decline {name}? Say why", lambda reason: act("Declining", decide.decline, reason))
            case "s":
                self.footer.confirm(f"Stop {name}? It can be resumed.", lambda: act("Stopping", steer.stop))
            case "a":
                question = f"Accept and apply {name}, unverified? Your waiver is recorded."
                self.footer.confirm(question, lambda: act("Accepting", decide.accept))
            case "p":
                self.footer.confirm(f"Apply {seen.id} to {watched.root}?", lambda: act("Applying", decide.apply))
