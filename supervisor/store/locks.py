"""File locks. The kernel releases them when their holder dies, so none is ever stale."""

import fcntl
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..base.errors import Cancelled


class Busy(Exception):
    """Another process holds the lock."""


@contextmanager
def locked(path: Path, wait: float | None = None, cancel: threading.Event | None = None) -> Iterator[int]:
    """Hold the lock, waiting for it without end or for `wait` seconds. Yields its descriptor."""
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(path, os.O_RDONLY | os.O_CREAT, 0o600)
    try:
        give_up = time.monotonic() + (wait or 0)
        while True:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait is None and not cancel else fcntl.LOCK_NB))
                break
            except BlockingIOError:
                if cancel and cancel.is_set():
                    raise Cancelled from None
                if wait is not None and time.monotonic() >= give_up:
                    raise Busy(path) from None
                time.sleep(0.02)
        yield descriptor
    finally:
        os.close(descriptor)


def is_held(path: Path) -> bool:
    """By someone who means to keep it: another look like this one does not count."""
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except BlockingIOError:
        return True
    return False
