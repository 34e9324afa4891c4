"""Results in a git-ignored `output_dir`, which no commit can carry."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path

from ...rules.folders import CACHES, DEPENDENCY_FOLDERS
from ...rules.verdict.claim import Change
from ...sandbox.files import read_inside, remove_tree, write_inside
from ..base.files import read_or_empty
from ..store.paths import TaskFolder
from .workspace import Workspace

MAX_OUTPUT_BYTES = 256 * 1024 * 1024
_NO_RESULTS = (".git", *CACHES, *DEPENDENCY_FOLDERS)


def remember(folder: TaskFolder, output_dir: str) -> None:
    """Note what is there before the agent starts: only content tells a new result from a touched old one."""
    if output_dir != ".":
        before = {path: _digest(_read(folder.workspace, path)) for path in _paths(folder.workspace, output_dir)}
        _manifest(folder).write_text(json.dumps({"output_dir": output_dir, "before": before}))


def collect(workspace: Workspace, commit: str) -> tuple[list[Change], list[str]]:
    """Take the new and changed files that `commit` lacks out of the agent's reach. Also names those left out.

    Where git ignores only some of the folder, those files may be build output, which must not reach the checks.
    """
    folder = workspace.folder
    remove_tree(folder.outputs)
    output_dir, before = _remembered(folder)
    if output_dir == ".":
        return [], []
    tracked = set(workspace.imports.records("ls-tree", "-r", "--name-only", commit, "--", output_dir))
    room = 4 * MAX_OUTPUT_BYTES if workspace.repository.ignored_among([f"{output_dir}/new"]) else -1
    taken, left_out = [], []
    for path in _paths(folder.workspace, output_dir):
        if path in tracked or before.get(path) == _digest(content := _read(folder.workspace, path)):
            continue
        if content is None or len(content) > room:
            left_out.append(path)
        else:
            write_inside(folder.outputs, path, content, 0o755 if mode(folder.workspace / path) & 0o100 else 0o644)
            taken.append(Change(path, "M" if path in before else "A", size=len(content)))
            room -= len(content)
    return taken, left_out


def collected(folder: TaskFolder) -> Iterator[tuple[str, bytes]]:
    return ((path, _read(folder.outputs, path) or b"") for path in _paths(folder.outputs, "."))


def conflicts(folder: TaskFolder, root: Path) -> list[str]:
    """Those that the user has written too, since the task began, or that lie behind a link of theirs."""
    _, before = _remembered(folder)

    def is_in_the_way(path: str, content: bytes) -> bool:
        if not os.path.lexists(root / path):
            return not is_vacant(root / path)
        current = _read(root, path)
        return current is None or (current != content and _digest(current) != before.get(path))

    return [path for path, content in collected(folder) if is_in_the_way(path, content)]


@contextmanager
def delivered(folder: TaskFolder, root: Path) -> Iterator[None]:
    """The files are written first, and take their places only if the block succeeds."""
    partial = {}
    try:
        for path, content in collected(folder):
            partial[path] = f"{path}.hguard-new"
            write_inside(root, partial[path], content, mode(root / path) or mode(folder.outputs / path))
        yield
        for path, name in partial.items():
            os.replace(root / name, root / path)
    finally:
        for name in partial.values():
            (root / name).unlink(missing_ok=True)


def is_real_folder(path: Path) -> bool:
    return path.is_dir() and path.resolve() == path


def is_vacant(path: Path) -> bool:
    """Nothing is there, and no file or link stands where a folder above it would."""
    nearest = next(file for file in (path, *path.parents) if os.path.lexists(file))
    return nearest != path and is_real_folder(nearest)


def _paths(root: Path, top: str) -> Iterator[str]:
    for parent, folders, names in os.walk(root / top) if is_real_folder(root / top) else ():
        folders[:] = [name for name in folders if name.lower() not in _NO_RESULTS]
        yield from sorted(
            os.path.relpath(f"{parent}/{name}", root) for name in names if name.lower() not in _NO_RESULTS
        )


def _read(root: Path, path: str) -> bytes | None:
    return read_inside(root, path, MAX_OUTPUT_BYTES)


def mode(file: Path) -> int:
    return file.lstat().st_mode & 0o777 if os.path.lexists(file) else 0


def _remembered(folder: TaskFolder) -> tuple[str, dict[str, str]]:
    stored = json.loads(read_or_empty(_manifest(folder)) or "{}")
    return stored.get("output_dir", "."), stored.get("before", {})


def _manifest(folder: TaskFolder) -> Path:
    return folder.root / "outputs.json"


def _digest(content: bytes | None) -> str:
    return "unreadable" if content is None else sha256(content).hexdigest()
