"""The user's untracked files. The workspace and the checks get them as plain files, so that no commit holds them."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ...sandbox.files import read_inside, remove_tree
from ..store.project import TaskFolder, read_list, write_json
from .workspace import Workspace

MAX_BYTES = 256 * 1024 * 1024


class File(NamedTuple):
    path: str
    content: bytes
    mode: int


def file_at(root: Path, path: str) -> File | None:
    """None unless it is a plain file that can be read, with no link on the way."""
    if (content := read_inside(root, path, MAX_BYTES)) is None:
        return None
    return File(path, content, 0o755 if (root / path).lstat().st_mode & 0o100 else 0o644)


class Untracked(NamedTuple):
    folder: Path
    paths: Sequence[str]

    def lay_into(self, target: Path) -> None:
        """Only where nothing else is, and never through a link."""
        for path in self.paths:
            file = target / path
            nearest = next(place for place in (file, *file.parents) if os.path.lexists(place))
            if (
                nearest != file
                and nearest.is_dir()
                and nearest.resolve() == target.resolve() / nearest.relative_to(target)
            ):
                file.parent.mkdir(parents=True, exist_ok=True)
                with suppress(FileNotFoundError, PermissionError):  # an editor's swap file; a container's output
                    shutil.copy2(self.folder / path, file, follow_symlinks=False)


def take(workspace: Workspace, paths: Sequence[str]) -> Untracked:
    """Keep them as they are when the task begins, out of the agent's reach."""
    copies = kept(workspace.folder).folder
    remove_tree(copies)
    copies.mkdir(parents=True)
    Untracked(workspace.repository.root, paths).lay_into(copies)
    write_json(workspace.folder.untracked_paths, [path for path in paths if os.path.lexists(copies / path)])
    return kept(workspace.folder)


def kept(folder: TaskFolder) -> Untracked:
    return Untracked(folder.root / "untracked", read_list(folder.untracked_paths))


def for_checks(workspace: Workspace) -> Untracked:
    """The baseline is taken before the workspace is made. Commits that no session made are judged on their own."""
    repository, folder = workspace.repository, workspace.folder
    if workspace.checks_get_untracked and folder.workspace.is_dir():
        return kept(folder)
    is_starting = workspace.checks_get_untracked and folder.request.exists() and not repository.is_shadow
    return Untracked(repository.root, repository.state().untracked if is_starting else ())


def edits(folder: TaskFolder) -> Iterator[File]:
    theirs = kept(folder)
    for path in theirs.paths:
        if (file := file_at(folder.workspace, path)) and file != file_at(theirs.folder, path):
            yield file


def beyond_delivery(folder: TaskFolder) -> list[str]:
    """Those that have become links, or have grown too large."""

    def is_beyond(file: Path, original: Path) -> bool:
        if os.path.islink(file):
            return not original.is_symlink() or file.readlink() != original.readlink()
        return os.path.isfile(file) and file.stat().st_size > MAX_BYTES

    theirs = kept(folder)
    return [path for path in theirs.paths if is_beyond(folder.workspace / path, theirs.folder / path)]


def note_removed(folder: TaskFolder) -> None:
    if paths := kept(folder).paths:
        write_json(folder.untracked_removed, [path for path in paths if not os.path.lexists(folder.workspace / path)])


def removed(folder: TaskFolder) -> list[str]:
    """By the agent, in its workspace."""
    return read_list(folder.untracked_removed)


def stripped(workspace: Workspace, base: str, commit: str, message: str) -> str | None:
    """The same work as one commit without them, if any of its commits has one, as after `git add -f`."""
    task_git, paths = workspace.task_git, kept(workspace.folder).paths
    flags = ("--format=", "--name-only", "--no-renames", "--diff-filter=d", "-m")
    if not paths or set(paths).isdisjoint(task_git.records("log", *flags, f"{base}..{commit}")):
        return None
    return task_git.commit(task_git.amended(commit, dict.fromkeys(paths), workspace.folder.scratch), [base], message)
