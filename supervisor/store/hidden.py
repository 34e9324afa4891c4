"""The checker's hidden tests, as the task's folder keeps them.

Each phase that registers requirements freezes one numbered batch of files, and a requirement runs with its own batch
for good. Only the bindings, which are laid over every batch, may change later.
"""

import os
from collections.abc import Mapping
from pathlib import Path

from ...rules.paths import CACHES
from ...rules.verdict.contract import is_test
from ...sandbox.files import read_inside, remove_tree, write_inside
from .project import TaskFolder

MAX_BYTES, MAX_FILES = 16 * 1024 * 1024, 1000
Files = Mapping[str, tuple[bytes, int]]  # the content and mode of each path


def is_binding(path: str) -> bool:
    """A test of key bindings is none."""
    return (name := os.path.basename(path)).startswith("binding") and not is_test(name)


class Hidden:
    def __init__(self, folder: TaskFolder) -> None:
        self._root = folder.root / "hidden"

    def batch(self, number: int) -> Files:
        return read_files(self._root / str(number))

    def bindings(self) -> Files:
        return read_files(self._root / "bindings")

    def bound(self, number: int) -> Files:
        return {**self.batch(number), **self.bindings()}

    def freeze(self, number: int, files: Files) -> None:
        write_files(self._root / str(number), files)

    def bind(self, files: Files) -> None:
        write_files(self._root / "bindings", {path: file for path, file in files.items() if is_binding(path)})

    def latest(self) -> Files:
        numbers = sorted(int(path.name) for path in self._root.glob("[0-9]*"))
        return {**{path: file for number in numbers for path, file in self.batch(number).items()}, **self.bindings()}


def read_files(root: Path) -> Files:
    """The regular files below a folder that an agent could write. Raises ValueError if they are too many or large."""
    files, room = dict[str, tuple[bytes, int]](), MAX_BYTES
    for parent, folders, names in os.walk(root):
        folders[:] = [name for name in folders if name not in CACHES]
        for file in (Path(parent, name) for name in sorted(names)):
            if not file.is_symlink() and file.is_file():
                content = read_inside(root, file.relative_to(root), room)
                if content is None or len(files) == MAX_FILES:
                    raise ValueError(f"the hidden tests may be {MAX_FILES:,} readable files and {MAX_BYTES >> 20} MB")
                files[str(file.relative_to(root))] = content, 0o755 if file.lstat().st_mode & 0o100 else 0o644
                room -= len(content)
    return files


def write_files(root: Path, files: Files) -> None:
    remove_tree(root)
    root.mkdir(parents=True)
    for path, (content, mode) in files.items():
        write_inside(root, path, content, mode)
