"""What the dashboard draws, and its keys."""

from collections.abc import Callable
from typing import Protocol

from ...rules.text import one_line
from ..session.view import Controls
from ..tasks.steer import send_message
from .board import Board
from .detail import Detail, evidence
from .draw import Line, bar, centred, key_hints, span, spread, width_of
from .footer import Footer, help_page
from .layout import agent_size


class Run(Protocol):
    preparation: tuple[str, int, int] | None
    closed: bool


_HINTS = (("m", "message"), ("s", "stop"), ("?", "help"))
_HELP = (
    ("1 to 4, tab", "overview, screen, timeline, evidence"),
    ("↑ ↓ j k", "scroll; also PgUp, PgDn, g and G"),
    ("m", "send a message to the agent"),
    ("s or q", "stop the session; the task can be resumed"),
    ("ctrl-c", "stop without being asked"),
)


class DashboardPage:
    tick = 0.05

    def __init__(self, dashboard: Run, board: Board, controls: Controls, mask: Callable[[str], str]) -> None:
        self._dashboard, self._board, self._controls, self._mask = dashboard, board, controls, mask
        self._detail = Detail(board.tasks[0], {"evidence": evidence})
        self._footer = Footer()
        self._helping = False
        self._preparation = dashboard.preparation
        self._size = 0, 0

    @property
    def finished(self) -> bool:
        return self._dashboard.closed

    def refresh(self) -> bool:
        before, self._preparation = self._preparation, self._dashboard.preparation
        return self._board.refresh() | self._detail.refresh() | self._footer.refresh() | (before != self._preparation)

    def press(self, key: str) -> None:
        if self._footer.take(key):
            return
        if key == "ctrl-c":
            self._stop(interrupted=True)
        elif self._helping or key == "?":
            self._helping = not self._helping
        elif key in ("s", "q"):
            self._footer.confirm(f"Stop {self._detail.watched.task.id}? It can be resumed.", self._stop)
        elif key == "m":
            self._footer.ask("Message to the agent", self._send)
        elif key == "escape":
            self._detail.open_tab("overview")
        else:
            self._detail.press(key)

    def frame(self, width: int, height: int) -> list[Line]:
        if self._size != (size := agent_size(width, height)):
            self._size = size
            self._controls.resize(*size)
        self._detail.preparation = self._preparation and _progress(*self._preparation, *size)
        body = help_page(_HELP, width, height - 1) if self._helping else self._detail.frame(width, height - 1)
        hints, tabs = key_hints(_HINTS, width), self._detail.tab_bar()
        bottom = spread(hints, tabs if width_of(hints + tabs) <= width else [], width)
        return self._footer.under(body, bottom, width, height)

    def _stop(self, interrupted: bool = False) -> None:
        self._footer.tell("quiet", "Stopping…")
        self._controls.stop(interrupted)

    def _send(self, text: str) -> None:
        watched = self._detail.watched
        self._footer.run("Sending", lambda: send_message(watched.project, watched.task.id, self._mask(text)))


def _progress(what: str, done: int, total: int, width: int, height: int) -> list[Line]:
    progress = [*bar(done / max(total, 1), min(width - 8, 50), "cyan"), span(f" {done}/{total}", "dim")]
    return centred([[span(one_line(what, 50))], progress], width, height)
