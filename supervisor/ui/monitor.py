"""`hguard monitor`: every task of every project, and the keys that decide about them."""

import time
from collections.abc import Callable

from ..reports.timeline import clock
from ..store.ledger import Ledger
from ..tasks import decide, steer, work
from .board import Board, Watched
from .detail import Detail, Document, evidence
from .draw import Line, key_hints, span
from .footer import Footer, help_page
from .table import table, totals

_HELP = (
    ("↑ ↓ j k", "select a task, or scroll; also PgUp, PgDn, g and G"),
    ("enter", "open the task; esc goes back"),
    ("1 to 5, tab", "overview, screen, timeline, evidence, diff"),
    ("m", "send a message to the agent"),
    ("s", "stop the session; the task can be resumed"),
    ("a", "accept and apply the work, waiving what was not verified"),
    ("p", "apply completed work to the project"),
    ("d", "decline the task, with a reason"),
    ("q", "quit; every session goes on"),
)
_DOCUMENTS: dict[str, Document] = {"evidence": evidence, "diff": lambda one: work.diff(one.project, one.task.id)}
_LEAST_PREVIEW = 14  # rows


class Monitor:
    tick = 0.1

    def __init__(self, ledger: Ledger) -> None:
        self.finished = False
        self.footer = Footer()
        self._board = Board(ledger)
        self._detail: Detail | None = None  # of the selected task
        self._opened = self._helping = False
        self._previewing = True
        self._first, self._page = 0, 1

    def refresh(self) -> bool:
        changed = self._board.refresh() | self.footer.refresh()
        if not self._detail and self._board.tasks:
            self._select(0)
        return changed | bool(self._detail and (self._opened or self._previewing) and self._detail.refresh())

    def press(self, key: str) -> None:
        if self.footer.take(key):
            return
        if self._helping and key != "ctrl-c":
            self._helping = False
        elif key in ("q", "ctrl-c"):
            self.finished = True
        elif key == "?":
            self._helping = True
        # Even if the task has just ended, or the message would be taken for keys, and its "okay" accept the work.
        elif self._detail and (key == "m" or key in self._offers(self._detail.watched)):
            self._ask(key, self._detail.watched)
        elif self._detail:
            self._navigate(key, self._detail)

    def frame(self, width: int, height: int) -> list[Line]:
        now, detail = time.time(), self._detail
        hints = [("esc", "back")] if self._opened else [("↑↓", "select"), ("enter", "open")] if detail else []
        hints += [*(self._offers(detail.watched).items() if detail else ()), ("?", "help"), ("q", "quit")]
        right = detail.tab_bar() if detail and self._opened else [span(f"{clock(now)} ", "dim")]
        if self._helping:
            body = help_page(_HELP, width, height - 2)
        elif detail and self._opened:
            body = detail.frame(width, height - 2)
        else:
            body = self._list(width, height - 2, now)
        top = totals(self._board.tasks, width, right)
        return self.footer.under([top, *body], key_hints(hints, width), width, height)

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
        count = len(self._board.tasks)
        moves = {"up": -1, "k": -1, "down": 1, "j": 1, "page-up": -self._page, "page-down": self._page}
        moves |= {"home": -count, "g": -count, "end": count, "G": count}
        if self._opened and key == "escape":
            self._opened = False
            detail.open_tab("overview")
        elif self._opened or key in ("enter", "tab", *"12345"):
            self._opened = True
            detail.press(key)
        elif key in moves:
            self._select(min(max(self._board.tasks.index(detail.watched) + moves[key], 0), count - 1))

    def _select(self, index: int) -> None:
        if not self._detail or self._detail.watched is not self._board.tasks[index]:
            self._detail = Detail(self._board.tasks[index], _DOCUMENTS)

    def _offers(self, watched: Watched) -> dict[str, str]:
        task = watched.task
        if watched.running:
            return {"m": "message", "s": "stop"}
        if task.status == "completed":
            return {"p": "apply"} if task.branch and not task.applied else {}
        return {} if task.status == "declined" else {"a": "accept", "d": "decline"}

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
                self.footer.ask(f"Message to {name}", lambda text: act("Sending to", steer.send_message, text))
            case "d":
                self.footer.ask(f"Decline {name}? Say why", lambda reason: act("Declining", decide.decline, reason))
            case "s":
                self.footer.confirm(f"Stop {name}? It can be resumed.", lambda: act("Stopping", steer.stop))
            case "a":
                question = f"Accept and apply {name}, unverified? Your waiver is recorded."
                self.footer.confirm(question, lambda: act("Accepting", decide.accept))
            case "p":
                self.footer.confirm(f"Apply {seen.id} to {watched.root}?", lambda: act("Applying", decide.apply))
