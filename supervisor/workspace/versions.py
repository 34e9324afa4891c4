"""Reading what `rules/landed.py` goes by: a task's marks, and the versions and lines of files."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

import msgspec

from ...rules.landed import NOTHING, Fingerprint, LinesOf, Marks, lines_in
from ..base.files import is_real_folder, read_or_empty
from ..store.folders import TaskFolder
from .git import Git
from .repository import Repository

T = TypeVar("T")
_MOST_BYTES = 2 * 1024 * 1024  # a larger file is known by its object alone


def stored_marks(folder: TaskFolder) -> Marks | None:
    return read_cache(folder.marks, Marks)


def read_cache(file: Path, kind: type[T]) -> T | None:
    """By way of `json`, since msgspec's own refuses a name that is not UTF-8."""
    with suppress(ValueError):
        return msgspec.convert(json.loads(read_or_empty(file)), kind, str_keys=True)
    return None


@contextmanager
def lines_reader(git: Git) -> Iterator[LinesOf]:
    with git.blobs(_MOST_BYTES) as content:

        @lru_cache(2048)
        def lines_of(version: str) -> Fingerprint:
            return lines_in(content(version[7:]) if version.startswith("100") else b"")

        yield lines_of


def version_on_disk(repository: Repository, path: str) -> str:
    """Of a result, which passes through no filter."""
    file = repository.root / path
    with suppress(OSError):
        if is_real_folder(file.parent) and file.is_file() and not file.is_symlink():
            digest = hashlib.new(repository.object_format, b"blob %d\0" % file.stat().st_size)
            with file.open("rb") as content:
                blob = hashlib.file_digest(content, lambda: digest).hexdigest()
            return f"100{755 if file.stat().st_mode & 0o100 else 644} {blob}"
    return NOTHING
