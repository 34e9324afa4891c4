"""A session's screen, followed from any process."""

import os
import time

from ..store.paths import TaskFolder
from ..store.recording import read_tail
from .emulator import Emulator

_REST = 9  # times the cost of catching up, so that a flood takes at most a tenth of a core
_LONGEST_REST = 1.0


class Follower:
    def __init__(self, folder: TaskFolder) -> None:
        self._folder = folder
        self.emulator = Emulator(80, 24)
        self._session = self._position = 0
        self._file: tuple[int, ...] = ()
        self._rest_until = 0.0

    def refresh(self) -> bool:
        """Whether there was new output."""
        try:
            status = os.stat(self._folder.screen)
        except OSError:
            return False
        file = status.st_ino, status.st_size, status.st_mtime_ns
        if file == self._file or time.monotonic() < self._rest_until or not (tail := read_tail(self._folder)):
            return False
        self._file, began = file, time.thread_time()
        if tail.session != self._session or not tail.start <= self._position <= tail.start + len(tail.data):
            self.emulator, self._position = Emulator(tail.columns, tail.rows), tail.start
        self.emulator.resize(tail.columns, tail.rows)
        self.emulator.feed(tail.data[self._position - tail.start :])
        self._session, self._position = tail.session, tail.start + len(tail.data)
        self._rest_until = time.monotonic() + min((time.thread_time() - began) * _REST, _LONGEST_REST)
        return True
