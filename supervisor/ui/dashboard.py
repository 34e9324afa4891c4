"""`hguard run` on a terminal: the monitor's page, for this run alone and on a thread of its own."""

import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from ...rules.stored import Event
from ...rules.text import one_line
from ..base.threads import Background
from ..session.view import Controls, View
from ..store.ledger import Ledger
from . import tty
from .board import OwnRun
from .plain import PlainView, event_line

if TYPE_CHECKING:
    from ..tasks.queue import Queue

# The dashboard vanishes with the run. The last of these stay on the terminal, as the closing summary lacks them.
_LASTING = ("note", "violation", "alert", "network")


class Dashboard(View):
    """Draws from the same files as the monitor, so output costs the session nothing here."""

    def __init__(self) -> None:
        self._run = OwnRun()
        self._thread: Background[None] | None = None
        self._fallback = View()
        self._lasting: deque[str] = deque(maxlen=8)

    def size(self) -> tuple[int, int]:
        return tty.agent_size(*tty.terminal_size())

    def open(self, project_id: str, task_id: str, controls: Controls, mask: Callable[[str], str]) -> None:
        def print_lines() -> None:
            plain = PlainView(sys.stdout)
            plain.open(project_id, task_id, controls, mask)
            self._fallback = plain

        self._run = OwnRun(project_id, task=task_id, stop=controls.stop, resize=controls.resize, mask=mask)
        self._thread = Background(lambda: _draw(self._run, print_lines))

    def preparing(self, what: str, done: int, total: int) -> None:
        self._run.preparation = what, done, total

    def output(self, data: bytes) -> None:
        self._fallback.output(data)

    def event(self, event: Event) -> None:
        if event.kind == "launched":
            self._run.preparation = None
        if event.kind in _LASTING and (line := event_line(event)):
            self._lasting.append(line)
        self._fallback.event(event)

    def close(self) -> None:
        self._run.is_over = True
        if self._thread:
            self._thread.wait()
        self._fallback.close()
        tty.write("".join(self._lasting).encode())


@contextmanager
def queue_dashboard(project_id: str, queue: "Queue") -> Iterator[None]:
    on_event, on_notice = queue.on_event, queue.on_notice

    def print_lines() -> None:
        queue.on_event, queue.on_notice = on_event, on_notice

    run = OwnRun(project_id, queue=queue.name, stop=lambda _: queue.interrupt())
    queue.on_event, queue.on_notice = bool, run.notices.append
    thread = Background(lambda: _draw(run, print_lines))
    try:
        yield
    finally:
        run.is_over = True
        thread.wait()
        for notice in run.notices:
            on_notice(notice)


def _draw(run: OwnRun, print_lines: Callable[[], None]) -> None:
    try:
        # Rich and pyte are slow to import, so that is done here while the run prepares.
        from .monitor import Monitor

        with closing(Ledger()) as ledger:
            if not run.is_over:
                Monitor(ledger, run).show()
    except Exception as error:  # hours of an agent's work must not end for the sake of a picture
        print(f"The dashboard failed, and the run goes on: {one_line(run.mask(repr(error)))}", file=sys.stderr)
    if not run.is_over:
        print_lines()
