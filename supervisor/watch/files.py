"""Changes in the workspace, gathered between two looks."""

import os
import threading
import time
import warnings
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

from ...rules.record import RECORD_FILES
from ..base.files import NOT_WORK, changed_since

_MOST_PATHS = 1000
_START_AFTER = 1.0  # an agent that ends at once should not wait for watchdog to load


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
        observer, pause = None, 0.0
        with suppress(OSError):
            observer = self._observe()
        while not self._closed.wait(None if self._is_observing else pause):
            began = time.monotonic()
            with suppress(OSError):  # the session is over and its folder gone, or the disk is full
                self.catch_up()
            self._is_observing = observer is not None
            pause = max(1.0, 200 * (time.monotonic() - began))  # half a percent of a core
        if observer:
            observer.stop()

    def _observe(self) -> Any:
        import logging

        from watchdog import events, observers

        # It remarks on folders that are moved as it looks, and on lost events. Catching up makes good for both.
        warnings.filterwarnings("ignore", module=r"watchdog\.")
        logging.getLogger("watchdog").setLevel(logging.CRITICAL)
        observer: Any = observers.Observer()
        wanted = [events.FileCreatedEvent, events.FileModifiedEvent, events.FileDeletedEvent, events.FileMovedEvent]
        observer.schedule(self, self._prefix[:-1], recursive=True, event_filter=[*wanted, events.DirCreatedEvent])
        observer.start()
        return observer
