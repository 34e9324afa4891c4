"""`hguard run --from FILE` on a terminal: the monitor's page, for this queue's tasks alone."""

import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager

from ...rules.text import one_line
from ..base.threads import Background
from ..store.ledger import Ledger
from ..tasks.queue import Queue


@contextmanager
def queue_dashboard(project_id: str, queue: Queue) -> Iterator[None]:
    """It draws on a thread of its own. If it fails, the queue prints its lines again."""
    from . import display  # Rich and pyte are slow to import
    from .monitor import Monitor

    on_event, on_notice, notices = queue.on_event, queue.on_notice, []

    def tell(text: str) -> None:
        notices.append(text)
        page.footer.tell("warn", text)

    def draw() -> None:
        try:
            display.show(page)
        except Exception as error:  # a night's work must not end for the sake of a picture
            print(f"The dashboard failed, and the queue goes on: {one_line(repr(error))}", file=sys.stderr)
        queue.on_event, queue.on_notice = on_event, on_notice

    with closing(Ledger()) as ledger:
        page = Monitor(ledger, (project_id, queue.name), queue.interrupt)
        queue.on_event, queue.on_notice = bool, tell
        thread = Background(draw)
        try:
            yield
        finally:
            page.finished = True
            thread.wait()
            if page.footer.job:
                page.footer.job.wait()
            for notice in notices:
                on_notice(notice)
