"""The disk that a task takes. Adding that up is slow, so the file system's own count says when it is worth doing."""

import os
import shutil
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from ...rules.formats.units import format_size
from ...rules.incidents import SPENT, Incident
from ..base.files import disk_use
from ..store.paths import TaskFolder

DEFAULT_LIMIT = 50 * 1024**3
_LOOK_EVERY = 0.5
_COUNT_EVERY = 300.0  # at the least, since what others free can hide what the task takes


@contextmanager
def watching_disk(folder: TaskFolder, limit: int | None, on_excess: Callable[[Incident], None]) -> Iterator[None]:
    closed = threading.Event()

    def watch() -> None:
        with suppress(OSError):  # the task's folder is gone
            if taken := _wait_for_excess(folder, limit, closed):
                sizes = f"{format_size(taken)} of disk, and the limit is {format_size(limit or DEFAULT_LIMIT)}"
                detail = f"the task takes {sizes}. Its work is kept; resume it with a higher --max-disk"
                on_excess(Incident(SPENT, detail))

    threading.Thread(target=watch, name="disk watcher", daemon=True).start()
    try:
        yield
    finally:
        closed.set()


def _wait_for_excess(folder: TaskFolder, limit: int | None, closed: threading.Event) -> int | None:
    most, used, pause = limit or DEFAULT_LIMIT, shutil.disk_usage(folder.root).used, _LOOK_EVERY
    at_most, due = 0, time.monotonic() + (0 if limit else _COUNT_EVERY)
    while not closed.wait(pause):
        before, used, began = used, shutil.disk_usage(folder.root).used, time.monotonic()
        at_most, pause = at_most + max(used - before, 0), _LOOK_EVERY
        if at_most > most or began >= due:
            # The borrowed history is the project's.
            parts = [folder.root / name for name in os.listdir(folder.root) if name != folder.objects.name]
            at_most = sum(sum(disk_use(part)) for part in parts)
            if at_most > most and not closed.is_set():
                return at_most
            took = time.monotonic() - began
            pause, due = max(_LOOK_EVERY, 10 * took), began + max(_COUNT_EVERY, 500 * took)
    return None
