"""Showing a project's files to the rules that tell its checks."""

import os
import shutil
import subprocess
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path

from ...rules.ecosystems.detection import checks_of, lints_in
from ...rules.formats.procedure import Check
from ...sandbox.files import read_inside

LARGEST = 32 * 1024 * 1024  # of a manifest or a lock file
_MOST_FOUND = 5000


def decoded(content: bytes | None) -> str:
    is_wide = (content or b"")[:2] in (b"\xff\xfe", b"\xfe\xff")  # as PowerShell saves `pip freeze`, and pip reads it
    return (content or b"").decode("utf-16" if is_wide else "utf-8-sig", "replace").replace("\r\n", "\n")


class Folder:
    def __init__(self, root: Path, without: Collection[str] = ()) -> None:
        self._root, self._without = root, without

    def exists(self, path: str) -> bool:
        return path not in self._without and os.path.exists(self._root / path)

    def real_path(self, path: str) -> str:
        return os.path.realpath(self._root / path)

    def content(self, path: str) -> bytes:
        folder, name = os.path.split(self.real_path(path))
        return (self.exists(path) and read_inside(Path(folder), name, LARGEST)) or b""

    def text(self, path: str) -> str:
        return decoded(self.content(path))

    def modified(self, path: str) -> float:
        return os.path.getmtime(self._root / path) if self.exists(path) else 0

    def glob(self, pattern: str, folder: str = "") -> Iterator[str]:
        with suppress(OSError, ValueError):  # a manifest may give any pattern
            for path in islice((self._root / folder).glob(pattern), _MOST_FOUND):
                yield str(path.relative_to(self._root))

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
    without = _left_out(root, ["go.work"]) if (root / "go.work").exists() else ()  # Go advises against committing it
    files, left_out = Folder(root, without), partial(_left_out, root)
    tests = checks_of(files, left_out)
    return (*tests, *lints_in(files, tests, left_out))


def _left_out(root: Path, folders: Sequence[str]) -> list[str]:
    links = [folder for folder in folders if (root / folder).resolve() != root.resolve() / folder]
    asked = os.fsencode("\0".join(folder for folder in folders if folder not in links))
    with suppress(OSError):
        command = ["git", "-c", "core.fsmonitor=", "check-ignore", "-z", "--stdin"]
        links += os.fsdecode(subprocess.run(command, cwd=root, input=asked, capture_output=True).stdout).split("\0")
    return links
