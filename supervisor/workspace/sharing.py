"""Between sessions, workspaces share the files of their dependency folders, as hard links to one pool by content.

No sandbox ever sees the pool, and a workspace gets files of its own again before anything may write to it.
"""

import hashlib
import os
import shutil
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from ...rules.ecosystems.python import LAYER
from ...rules.paths import DEPENDENCY_FOLDERS
from ..base.files import walk
from ..store.project import TaskFolder, read_list, write_json
from . import carry

_LONGEST_PATH = 2000


def share(folder: TaskFolder) -> None:
    """Call it once nothing runs in the workspace. It only saves space, so whatever it cannot do is left."""
    if not (names := list(_dependency_folders(folder.workspace))):
        return
    with suppress(OSError):
        folder.pool.mkdir(exist_ok=True)
        write_json(folder.sharing, [*read_list(folder.sharing), *names], durable=True)
        (draft := folder.root / "sharing.new").unlink(missing_ok=True)
        for path, status in _files(folder.workspace, names):
            if status.st_size and len(path) < _LONGEST_PATH:
                with suppress(OSError):
                    _pool(path, status, str(folder.pool), str(draft))


def make_private(folder: TaskFolder) -> None:
    if not (names := read_list(folder.sharing)):
        return
    (draft := folder.root / "sharing.new").unlink(missing_ok=True)
    for path, status in _files(folder.workspace, names):
        if status.st_nlink > 1 and os.access(path, os.R_OK):
            shutil.copy2(path, draft)
            os.rename(draft, path)
    release(folder)


def release(folder: TaskFolder) -> None:
    """For a workspace that shares nothing any more, or is gone. What no other one has goes from the pool."""
    if folder.sharing.exists():
        folder.sharing.unlink()
        for path, status in walk(folder.pool):
            if status.st_nlink == 1 and stat.S_ISREG(status.st_mode):
                Path(path).unlink(missing_ok=True)


def _pool(path: str, status: os.stat_result, pool: str, draft: str) -> None:
    with open(path, "rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    pooled = f"{pool}/{digest[:40]}-{status.st_mode:o}-{status.st_mtime_ns:x}"
    try:
        os.link(pooled, draft)
    except FileNotFoundError:
        # Through another name for it, the agent could later write to every task's.
        if status.st_nlink == 1:
            os.link(path, pooled)
        return
    try:
        os.rename(draft, path)
    finally:
        with suppress(FileNotFoundError):  # it stays if both were one file already
            os.unlink(draft)


def _files(workspace: Path, names: Sequence[str]) -> Iterator[tuple[str, os.stat_result]]:
    """Those that can be replaced. Their folders keep their times, by which npm tells whether anything has changed."""
    folders: dict[str, os.stat_result] = {}
    for name in dict.fromkeys(names):
        for path, status in walk(workspace / name) if carry.is_plain_folder(workspace, name) else ():
            if stat.S_ISDIR(status.st_mode) and status.st_mode & stat.S_IWUSR:
                folders[path] = status
            elif stat.S_ISREG(status.st_mode) and os.path.dirname(path) in folders:
                yield path, status
    for path, status in folders.items():
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns), follow_symlinks=False)


def _dependency_folders(workspace: Path) -> Iterator[str]:
    """But not within a nested repository, where a new change time would pass for work."""
    pending = [""]
    if carry.is_plain_folder(workspace, LAYER):
        yield LAYER
    while pending:
        folder = pending.pop()
        with suppress(OSError):
            entries = {entry.name: entry.is_dir(follow_symlinks=False) for entry in os.scandir(workspace / folder)}
            if folder and (os.path.basename(folder) in DEPENDENCY_FOLDERS or "pyvenv.cfg" in entries):
                yield folder
            elif not (folder and ".git" in entries):
                inner = (name for name, is_folder in entries.items() if is_folder and name != ".git")
                pending += [os.path.join(folder, name) for name in inner]
