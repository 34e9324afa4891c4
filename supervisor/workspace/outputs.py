"""Results that no branch may hold: those in a git-ignored `output_dir`, and edits to the user's untracked files.

They are one more commit in the task's own repository. Its parent has the files that they are to replace.
"""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from hashlib import sha256
from itertools import chain
from pathlib import Path

from ...rules.paths import CACHES, DEPENDENCY_FOLDERS
from ...rules.verdict.claim import Change
from ..base.files import is_real_folder, read_or_empty, write_atomically
from ..store.project import TaskFolder, write_json
from . import untracked
from .export import changes
from .git import Git
from .untracked import MAX_BYTES, File, file_at
from .workspace import Workspace

_NO_RESULTS = (".git", *CACHES, *DEPENDENCY_FOLDERS)


def remember(folder: TaskFolder, output_dir: str) -> None:
    """Note what is there before the agent starts: only content tells a new result from a touched old one."""
    if output_dir != ".":
        before = {path: _digest(file_at(folder.workspace, path)) for path in paths_in(folder.workspace, output_dir)}
        write_json(folder.outputs, {"output_dir": output_dir, "before": before})


def collect(workspace: Workspace, commit: str) -> tuple[list[Change], list[str]]:
    """Take the new and changed files that `commit` lacks out of the agent's reach. Also names those left out.

    Where git ignores only some of the folder, those files may be build output, which must not reach the checks.
    """
    folder, left_out = workspace.folder, list[str]()
    output_dir, before = _remembered(folder)

    def in_output_dir() -> Iterator[File]:
        tracked = set(workspace.task_git.records("ls-tree", "-r", "--name-only", commit, "--", output_dir))
        tracked.update(untracked.kept(folder).paths)
        room = 4 * MAX_BYTES if workspace.repository.ignored_among([f"{output_dir}/new"]) else -1
        for path in paths_in(folder.workspace, output_dir):
            if path in tracked or before.get(path) == _digest(file := file_at(folder.workspace, path)):
                continue
            if file is None or len(file.content) > room:
                left_out.append(path)
            else:
                room -= len(file.content)
                yield file

    keep(workspace, chain(untracked.edits(folder), in_output_dir() if output_dir != "." else ()))
    untracked.note_removed(folder)
    return [one._replace(status="M") if one.path in before else one for one in handed_in(workspace)], left_out


def keep(workspace: Workspace, files: Iterable[File]) -> None:
    """As the task's results, against the user's files as the agent saw them."""
    folder, root = workspace.folder, workspace.repository.root
    if not (results := store(workspace, files)):
        folder.results.unlink(missing_ok=True)
        return
    theirs, seen = untracked.kept(folder), _remembered(folder)[1]
    originals = (file_at(theirs.folder, one.path) for one in results)
    in_the_project = (file_at(root, one.path) for one in results if one.path in seen)
    unchanged = (file for file in in_the_project if file and _digest(file) == seen[file.path])
    set_results(workspace, store(workspace, chain(filter(None, originals), unchanged)), results)


def set_results(workspace: Workspace, replaced: Sequence[Change], results: Sequence[Change]) -> None:
    folder, commits = workspace.folder, list[str]()
    for files, message in ((replaced, "What the results replace"), (results, "Results")):
        tree = workspace.task_git.amended(None, {one.path: (one.mode, one.blob) for one in files}, folder.scratch)
        commits = [workspace.task_git.commit(tree, commits, message)]
    folder.results.parent.mkdir(exist_ok=True)
    write_atomically(folder.results, f"{commits[0]}\n".encode(), durable=True)


def ends(workspace: Workspace) -> tuple[str, str] | None:
    """The commits before and after the results, if there are any."""
    commit = read_or_empty(workspace.folder.results).decode().strip()
    return (workspace.task_git("rev-parse", f"{commit}^"), commit) if commit else None


def handed_in(workspace: Workspace) -> list[Change]:
    return changes(workspace.task_git, *both) if (both := ends(workspace)) else []


def store(workspace: Workspace, files: Iterable[File]) -> list[Change]:
    """Byte for byte, as objects in the task's repository."""
    with workspace.scratch("results") as scratch:
        found = list[Change]()
        for path, content, mode in files:
            (scratch / str(len(found))).write_bytes(content)
            found.append(Change(path, "A", f"100{mode:o}", len(content)))
        if not found:
            return []
        names = "".join(f"{number}\n" for number in range(len(found))).encode()
        blobs = Git(scratch, workspace.task_git.env)("hash-object", "-w", "--no-filters", "--stdin-paths", stdin=names)
    return [one._replace(blob=blob) for one, blob in zip(found, blobs.split(), strict=True)]


def read(task_git: Git, results: Sequence[Change]) -> Iterator[File]:
    if results := [one for one in results if one.is_file]:
        with task_git.blobs() as content:
            yield from (File(one.path, content(one.blob), int(one.mode[3:], 8)) for one in results)


def late_edits(workspace: Workspace) -> list[str]:
    """Changes to untracked files that only the workspace has."""
    taken = {(one.path, one.blob) for one in handed_in(workspace)}
    edited = store(workspace, untracked.edits(workspace.folder))
    return [one.path for one in edited if (one.path, one.blob) not in taken]


def paths_in(root: Path, top: str) -> Iterator[str]:
    for parent, folders, names in os.walk(root / top) if is_real_folder(root / top) else ():
        folders[:] = [name for name in folders if name.lower() not in _NO_RESULTS]
        wanted = (name for name in names if name.lower() not in _NO_RESULTS)
        yield from sorted(os.path.relpath(f"{parent}/{name}", root) for name in wanted)


def _remembered(folder: TaskFolder) -> tuple[str, dict[str, str]]:
    stored = json.loads(read_or_empty(folder.outputs) or "{}")
    return stored.get("output_dir", "."), stored.get("before", {})


def _digest(file: File | None) -> str:
    return sha256(file.content).hexdigest() if file else "unreadable"
