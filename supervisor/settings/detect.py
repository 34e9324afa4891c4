"""Showing a project's files to the rules that tell its test command."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from ...rules.ecosystems.commands import checks_of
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

    def has_program(self, name: str) -> bool:
        return shutil.which(name) is not None


def detect_checks(root: Path) -> tuple[Check, ...]:
    return checks_of(Folder(root))
