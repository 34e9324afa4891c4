"""Results that no commit carries: those in a git-ignored `output_dir`, and changes to the user's untracked files."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from ...rules.folders import CACHES, DEPENDENCY_FOLDERS
from ...rules.verdict.claim import Change
from ...sandbox.files import read_inside, remove_tree, write_inside
from ..base.files import is_real_folder, read_or_empty, write_atomically
from ..store.paths import TaskFolder
from . import untracked
from .git import Git, GitError, nul_separated
from .workspace import Workspace

MAX_OUTPUT_BYTES = 256 * 1024 * 1024
_MAX_DIFF = 32 * 1024 * 1024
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
    taken, left_out = untracked.collect(folder), []
    if output_dir == ".":
        return taken, []
    tracked = set(workspace.imports.records("ls-tree", "-r", "--name-only", commit, "--", output_dir))
    tracked.update(untracked.kept(folder).paths)
    room = 4 * MAX_OUTPUT_BYTES if workspace.repository.ignored_among([f"{output_dir}/new"]) else -1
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


def to_deliver(workspace: Workspace) -> Iterator[tuple[str, bytes | None]]:
    """Each with the content that the user is to get, or None if that would undo what they wrote meanwhile."""
    folder, root = workspace.folder, workspace.repository.root
    before, theirs = _remembered(folder)[1], untracked.kept(folder)
    for path, content in collected(folder):
        current = _read(root, path)
        if not os.path.lexists(root / path) or current == content:
            yield path, content
        elif current is not None and (theirs.folder / path).is_file():
            yield path, _merged(workspace, root / path, theirs.folder / path, folder.outputs / path, content)
        else:
            yield path, content if current is not None and _digest(current) == before.get(path) else None


def _merged(workspace: Workspace, users: Path, original: Path, agents: Path, content: bytes) -> bytes | None:
    if users.read_bytes() == original.read_bytes():
        return content
    with suppress(GitError):
        return workspace.imports.raw("merge-file", "-p", str(users), str(original), str(agents))
    return None


def diff_text(workspace: Workspace) -> str:
    """A patch of the results against what they would replace, or did. It is not yet fit for a terminal."""
    folder, root = workspace.folder, workspace.repository.root
    if not folder.outputs.is_dir():
        return read_or_empty(_delivered_diff(folder)).decode(errors="replace")
    theirs, paths, trees = untracked.kept(folder).folder, list(_paths(folder.outputs, ".")), []
    originals = [path for path in paths if (theirs / path).is_file()]
    replaced = [path for path in set(paths).difference(originals) if _read(root, path) is not None]
    for side in ({theirs: originals, root: replaced}, {folder.outputs: paths}):
        with workspace.imports.own_index(None, folder.scratch) as git:
            for place, names in side.items():
                if names:
                    there = Git(place, {**git.env, "GIT_WORK_TREE": str(place)})
                    there("update-index", "--add", "--replace", "-z", "--stdin", stdin=nul_separated(names))
            trees.append(git("write-tree"))
    return workspace.imports.head_of_output(_MAX_DIFF, "diff-tree", "-r", "-p", *trees).decode(errors="replace")


def keep_diff(workspace: Workspace) -> None:
    """Before they are delivered, after which there is nothing to compare."""
    if workspace.folder.outputs.is_dir():
        write_atomically(_delivered_diff(workspace.folder), diff_text(workspace).encode(), 0o600)


def _delivered_diff(folder: TaskFolder) -> Path:
    return folder.root / "outputs.diff"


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
