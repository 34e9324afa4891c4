"""Keeping all of a sandbox's processes stopped."""

import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from .host import descendants, is_stopped

_LOOK_EVERY = 0.02  # a process can have set a timer that wakes it


class Freezer:
    """For the descendants of one process. Several threads may hold them, and they run again when the last lets go."""

    def __init__(self, root: int) -> None:
        self._root: int | None = root
        self._lock = threading.Lock()
        self._holders = 0
        self._stopped: set[int] = set()

    @contextmanager
    def holding(self) -> Iterator[None]:
        with self._lock:
            self._holders += 1
        released = threading.Event()

        def keep_stopped() -> None:
            while not released.wait(_LOOK_EVERY):
                self._stop_all()

        for _ in range(200):
            if not self._stop_all():
                break
            time.sleep(0.002)
        (keeper := threading.Thread(target=keep_stopped, name="freezer", daemon=True)).start()
        try:
            yield
        finally:
            released.set()
            keeper.join()
            self._release()

    def close(self) -> None:
        """Before the root is reaped, after which its id may be another's."""
        with self._lock:
            self._root = None

    def _stop_all(self) -> bool:
        with self._lock:
            running = [pid for pid in self._processes() if not is_stopped(pid)]
            self._stopped.update(running)
            _send(running, signal.SIGSTOP)
        return bool(running)

    def _release(self) -> None:
        with self._lock:
            self._holders -= 1
            if not self._holders:  # children first, so that no shell finds its job stopped
                _send([pid for pid in reversed(self._processes()) if pid in self._stopped], signal.SIGCONT)
                self._stopped.clear()

    def _processes(self) -> list[int]:
        return descendants(self._root) if self._root else []


def _send(processes: list[int], number: int) -> None:
    for pid in processes:
        with suppress(OSError):
            os.kill(pid, number)
