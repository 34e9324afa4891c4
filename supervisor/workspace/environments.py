"""Installed environments, kept under a digest of all that their installer saw. No sandbox sees this folder."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from ...sandbox.files import remove_tree
from ..base.files import Busy, disk_use, locked

MOST_KEPT = 8
MOST_BYTES = 5 * 1024**3  # but the latest stays, whatever its size
FAILURE_LASTS = 12 * 3600  # seconds: a night


class Environments:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def holding(
        self, key: str, cancel: threading.Event | None, wait: float | None = None
    ) -> AbstractContextManager[int]:
        """While this lasts, nobody else makes or removes that one. Keys share locks, so that none need be deleted."""
        return locked(self._folder / f".lock-{key[0]}", wait, cancel)

    def find(self, key: str) -> Path | None:
        try:
            os.utime(self._folder / key)
        except FileNotFoundError:
            return None
        return self._folder / key / "files"

    def add(self, key: str, made: Path) -> None:
        """Move it in, whole or not at all."""
        draft = made.with_name(key)
        draft.mkdir()
        (draft / "size").write_text(str(sum(disk_use(made))))
        made.rename(draft / "files")
        draft.rename(self._folder / key)

    def failures(self) -> dict[str, str]:
        files = sorted(self._folder.glob(".failures/*"))
        return {file.name: file.read_text() for file in files if time.time() - file.stat().st_mtime < FAILURE_LASTS}

    def add_failure(self, key: str, cause: str) -> None:
        (self._folder / ".failures").mkdir(exist_ok=True)
        (self._folder / ".failures" / key).write_text(cause)

    def size(self) -> int:
        return sum(size for _, size in self._latest_first())

    def trim(self) -> None:
        total = 0
        for number, (key, size) in enumerate(self._latest_first()):
            total += size
            if number >= MOST_KEPT or (number and total > MOST_BYTES):
                self._remove(key)

    def clear(self) -> int:
        """Returns how many went. One that is being copied stays."""
        remove_tree(self._folder / ".failures")
        return sum(self._remove(key) for key, _ in self._latest_first())

    def _remove(self, key: str) -> bool:
        with suppress(Busy, FileNotFoundError), self.holding(key, None, wait=0):
            remove_tree(gone := self._folder / f".gone-{key[0]}")
            (self._folder / key).rename(gone)  # so that a half-removed one is never found
            remove_tree(gone)
            return True
        return False

    def _latest_first(self) -> Iterator[tuple[str, int]]:
        found = []
        for entry in self._folder.glob("[0-9a-f]*"):
            with suppress(OSError, ValueError):
                found.append((entry.stat().st_mtime_ns, entry.name, int((entry / "size").read_text())))
        return ((key, size) for _, key, size in sorted(found, reverse=True))
