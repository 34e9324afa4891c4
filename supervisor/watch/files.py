"""A task's files: the changes in its workspace between two looks, and the disk that it takes."""

import os
import shutil
import threading
import time
import warnings
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ...rules.formats.units import format_size
from ...rules.incidents import SPENT, Incident
from ...rules.record import RECORD_FILES
from ..base.files import NOT_WORK, changed_since, disk_use
from ..base.threads import Background
from ..store.project import TaskFolder

_MOST_PATHS = 1000
_START_AFTER = 1.0  # an agent that ends at once should not wait for watchdog to load
DEFAULT_LIMIT = 50 * 1024**3
_LOOK_EVERY = 0.5
_COUNT_EVERY = 300.0  # at the least, since what others free can hide what the task takes


class FileWatcher:
    """Uses inotify through watchdog. Where that has run out, and for what it missed, it compares change times."""

    def __init__(self, workspace: Path, marker: Path, laid_over: Collection[str] = ()) -> None:
        self._not_work = {*RECORD_FILES, *laid_over}  # each launch makes their mount points
        self._is_observing = False
        self._prefix = f"{workspace}/"
        self._marker = marker
        self._changed: dict[str, None] = {}
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._looked = self._mark()
        threading.Thread(target=self._watch, name="file watcher", daemon=True).start()

    def take(self) -> list[str]:
        """The paths that changed since the last call; of a flood, only the first."""
        with self._lock:
            changed, self._changed = self._changed, {}
        if changed and self._is_observing:
            self._looked = self._mark()  # or the next catching up would report these again
        return list(changed)

    def still_there(self, paths: list[str]) -> list[str]:
        """Tools write temporary files, which are a sign of life but not worth naming."""
        return [path for path in paths if os.path.lexists(self._prefix + path) and "pytest-cache-files-" not in path]

    def catch_up(self) -> None:
        """Look at every file, for changes that were not reported."""
        since, self._looked = self._looked, self._mark()
        for path in changed_since(self._prefix, since):
            self._note(path)

    def close(self) -> None:
        self._closed.set()

    def _mark(self) -> int:
        """Now, on the file system's own coarse clock."""
        self._marker.touch()
        return self._marker.stat().st_ctime_ns

    def _note(self, path: str) -> None:
        relative = path.removeprefix(self._prefix)
        if len(self._changed) < _MOST_PATHS and relative != path and NOT_WORK.isdisjoint(relative.split("/")):
            with self._lock:
                if relative not in self._not_work:
                    self._changed[relative] = None

    def dispatch(self, event: Any) -> None:
        """watchdog calls this."""
        if not event.is_directory:
            self._note(os.fsdecode(event.dest_path or event.src_path))

    def _watch(self) -> None:
        if self._closed.wait(_START_AFTER):
            return
        import logging

        from watchdog import events, observers

        # It remarks on folders that are moved as it looks, and on lost events. Catching up makes good for both.
        warnings.filterwarnings("ignore", module=r"watchdog\.")
        logging.getLogger("watchdog").setLevel(logging.CRITICAL)
        observer: Any = observers.Observer()
        wanted = [events.FileCreatedEvent, events.FileModifiedEvent, events.FileDeletedEvent, events.FileMovedEvent]
        with suppress(OSError):
            observer.schedule(self, self._prefix[:-1], recursive=True, event_filter=[*wanted, events.DirCreatedEvent])
            observer.start()
        pause = 0.0
        while not self._closed.wait(None if self._is_observing else pause):
            began = time.monotonic()
            with suppress(OSError):  # the session is over and its folder gone, or the disk is full
                self.catch_up()
            self._is_observing = observer.is_alive()
            pause = max(1.0, 200 * (time.monotonic() - began))  # half a percent of a core
        if observer.is_alive():
            observer.stop()


@contextmanager
def watching_disk(folder: TaskFolder, limit: int | None, on_excess: Callable[[Incident], None]) -> Iterator[None]:
    """Adding up what a task takes is slow, so the file system's own count says when it is worth doing."""
    closed, most = threading.Event(), limit or DEFAULT_LIMIT

    def watch() -> None:
        used, pause = shutil.disk_usage(folder.root).used, _LOOK_EVERY
        at_most, due = 0, time.monotonic() + (0 if limit else _COUNT_EVERY)
        while at_most <= most and not closed.wait(pause):
            before, used, began = used, shutil.disk_usage(folder.root).used, time.monotonic()
            at_most, pause = at_most + max(used - before, 0), _LOOK_EVERY
            if at_most > most or began >= due:
                # The borrowed history is the project's.
                parts = [folder.root / name for name in os.listdir(folder.root) if name != folder.objects.name]
                at_most = sum(sum(disk_use(part)) for part in parts)
                took = time.monotonic() - began
                pause, due = max(_LOOK_EVERY, 10 * took), began + max(_COUNT_EVERY, 500 * took)
        if not closed.is_set():
            sizes = f"{format_size(at_most)} of disk, and the limit is {format_size(most)}"
            on_excess(Incident(SPENT, f"the task takes {sizes}. Its work is kept; resume it with a higher --max-disk"))

    Background(watch)  # an error ends it in silence, as when the task's folder is gone
    try:
        yield
    finally:
        closed.set()
