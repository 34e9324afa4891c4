"""Showing a project's files to the rules that tell its test command."""

import os
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from ...rules.ecosystems.runners import checks_of
from ...rules.formats.procedure import Check

_MAX_TEXT = 4 * 1024 * 1024


class Folder:
    def __init__(self, root: Path) -> None:
        self._root, self.location = root, str(root)

    def exists(self, path: str) -> bool:
        return os.path.exists(self._root / path)

    def is_link(self, path: str) -> bool:
        return os.path.islink(self._root / path)

    def text(self, path: str) -> str:
        file = self._root / path
        return file.read_text("utf-8-sig", "replace") if file.is_file() and file.stat().st_size < _MAX_TEXT else ""

    def glob(self, pattern: str, folder: str = "") -> Iterator[str]:
        return (str(path.relative_to(self._root)) for path in (self._root / folder).glob(pattern))

    def names(self, folder: str) -> list[str]:
        try:
            return os.listdir(self._root / folder)
        except OSError:
            return []

    def folders(self, folder: str) -> list[str]:
        return next(os.walk(self._root / folder), ("", [], []))[1]

    def has_program(self, name: str) -> bool:
        return shutil.which(name) is not None


def detect_checks(root: Path) -> tuple[Check, ...]:
    return checks_of(Folder(root), lambda folders: _left_out(root, folders))


def _left_out(root: Path, folders: Sequence[str]) -> list[str]:
    links = [folder for folder in folders if (root / folder).resolve() != root.resolve() / folder]
    asked = os.fsencode("\0".join(folder for folder in folders if folder not in links))
    with suppress(OSError):
        command = ["git", "-c", "core.fsmonitor=", "check-ignore", "-z", "--stdin"]
        links += os.fsdecode(subprocess.run(command, cwd=root, input=asked, capture_output=True).stdout).split("\0")
    return links
