"""`hguard run` on a terminal."""

import sys
from collections import deque
from collections.abc import Callable
from contextlib import closing

from ...rules.stored import Event
from ...rules.text import one_line
from ..base.threads import Background
from ..reports.timeline import clock, describe
from ..session.view import Controls, View
from ..store.ledger import Ledger
from . import tty
from .board import Board
from .layout import agent_size
from .plain import PlainView, own_line

# The dashboard vanishes with the run. The last of these stay on the terminal, as the closing summary lacks them.
_LASTING = ("note", "violation", "alert", "network")


class Dashboard(View):
    """Draws on a thread of its own, from the same files as the monitor. So output costs the session nothing here."""

    def __init__(self) -> None:
        self.preparation: tuple[str, int, int] | None = None
        self.closed = False
        self._thread: Background[None] | None = None
        self._fallback = View()
        self._lasting: deque[str] = deque(maxlen=8)

    def size(self) -> tuple[int, int]:
        return agent_size(*tty.terminal_size())

    def open(self, project_id: str, task_id: str, controls: Controls, mask: Callable[[str], str]) -> None:
        self._thread = Background(lambda: self._draw(project_id, task_id, controls, mask))

    def preparing(self, what: str, done: int, total: int) -> None:
        self.preparation = what, done, total

    def output(self, data: bytes) -> None:
        self._fallback.output(data)

    def event(self, event: Event) -> None:
        if event.kind == "launched":
            self.preparation = None
        tone, line = describe(event) or ("quiet", "")
        if event.kind in _LASTING and tone != "quiet":
            self._lasting.append(own_line(f"{clock(event.time)} {event.task}", tone, line))
        self._fallback.event(event)

    def close(self) -> None:
        self.closed = True
        if self._thread:
            self._thread.wait()
        self._fallback.close()
        tty.write("".join(self._lasting).encode())

    def _draw(self, project_id: str, task_id: str, controls: Controls, mask: Callable[[str], str]) -> None:
        try:
            # Rich and pyte are slow to import, so that is done here while the session prepares.
            from . import display
            from .dashboard_page import DashboardPage

            with closing(Ledger()) as ledger:
                display.show(DashboardPage(self, Board(ledger, only=(project_id, task_id)), controls, mask))
        except Exception as error:  # hours of an agent's work must not end for the sake of a picture
            print(f"The dashboard failed, and the session goes on: {one_line(mask(repr(error)))}", file=sys.stderr)
            plain = PlainView(sys.stdout)
            plain.open(project_id, task_id, controls, mask)
            self._fallback = plain
