"""Reading a change for the rules of doubt, within bounds."""

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path

from ...rules.ecosystems.syntax import ecosystem_for
from ...rules.folders import CACHES, DEPENDENCY_FOLDERS
from ...rules.record import RECORD_FILES
from ...rules.verdict.claim import Change
from ...rules.verdict.harness import LOCK_FILES
from ...rules.verdict.work import Edit, Version, Work
from ..workspace.git import Git, GitError

_MAX_FILE = 2 * 2**20
_MAX_SOURCES, _MAX_OTHERS = 4 * 2**20, 8 * 2**20  # in all
_MAX_LISTING = 2**20
_MOST_WALKED = 100_000
_NO_WORK = frozenset((".git", "target", *CACHES, *DEPENDENCY_FOLDERS))


def read_work(git: Git, base: str, commit: str, changes: Sequence[Change]) -> Work:
    before, after = (
        {path: blob for path, (mode, blob) in git.entries(one).items() if mode.startswith("100")}
        for one in (base, commit)
    )
    moved = _moved(changes, before, after)
    wanted = [change.path for change in changes if change.path not in moved and not change.path.endswith(LOCK_FILES)]
    contents = _read(git, {path: [side[path] for side in (before, after) if path in side] for path in wanted})
    unread = set(wanted) - contents.keys()

    def version(path: str, side: dict[str, str]) -> Version:
        return Version(path, contents.get(path, {}).get(side.get(path, ""), b""))

    def read(paths: Sequence[str]) -> list[Version]:
        found = _read(git, {path: [after[path]] for path in paths if path in after})
        return [Version(path, blobs[after[path]]) for path, blobs in found.items()]

    edits = [
        Edit(path, status, version(path, before), version(path, after), size, path in moved, path in unread)
        for path, status, _, size, *_ in changes
    ]
    return Work(edits, paths=after, read=read, find=partial(_find, git, commit))


def _moved(changes: Sequence[Change], before: dict[str, str], after: dict[str, str]) -> set[str]:
    """Both ends of each move that changes no byte, and keeps the kind of file."""
    gone: dict[tuple[str, str], list[str]] = {}
    for path in (change.path for change in changes if change.status == "D" and change.path in before):
        gone.setdefault((before[path], os.path.splitext(path)[1]), []).append(path)
    moved = set()
    for path in (change.path for change in changes if change.status == "A" and change.path in after):
        if origins := gone.get((after[path], os.path.splitext(path)[1])):
            moved |= {path, origins.pop()}
    return moved


def _read(git: Git, files: dict[str, list[str]]) -> dict[str, dict[str, bytes]]:
    """Each file's blobs, or none of them. The small go first, so that a large one crowds nothing out."""
    if not (blobs := list({blob: None for own in files.values() for blob in own})):
        return {path: {} for path in files}
    answers = git("cat-file", "--batch-check=%(objectsize)", stdin=_asking(blobs)).split("\n")
    sizes = {blob: int(size) if size.isdecimal() else _MAX_FILE + 1 for blob, size in zip(blobs, answers, strict=True)}
    room, taken = {True: _MAX_SOURCES, False: _MAX_OTHERS}, []
    for size, path in sorted((sum(map(sizes.__getitem__, own)), path) for path, own in files.items()):
        if size <= room[is_source := bool(ecosystem_for(path))] and all(sizes[b] <= _MAX_FILE for b in files[path]):
            room[is_source] -= size
            taken.append(path)
    contents = dict.fromkeys((blob for path in taken for blob in files[path]), b"")
    output, end = git.raw("cat-file", "--batch", stdin=_asking(contents)), 0
    for blob in contents:
        start = output.index(b"\n", end) + 1
        contents[blob], end = output[start : start + sizes[blob]], start + sizes[blob] + 1
    return {path: {blob: contents[blob] for blob in files[path]} for path in taken}


def _asking(blobs: Iterable[str]) -> bytes:
    return "".join(f"{blob}\n" for blob in blobs).encode()


def _find(git: Git, commit: str, words: Collection[str]) -> list[str]:
    patterns = [part for word in words if "\0" not in word for part in ("-e", word)]
    try:
        listed = git.head_of_output(_MAX_LISTING, "grep", "--no-color", "-lzwF", *patterns, commit, "--")
    except GitError:  # as it is when there are none
        return []
    return [name.partition(":")[2] for name in os.fsdecode(listed).split("\0")[:-1]]


def left_behind(workspace: Path, project: Path, delivered: Collection[str]) -> list[str]:
    """The agent's files that neither the commit nor the user has. Only names are read, and no link is followed."""
    found = islice(_files(workspace), _MOST_WALKED)
    return sorted(p for p in found if p not in delivered and p not in RECORD_FILES and not os.path.lexists(project / p))


def _files(top: Path) -> Iterator[str]:
    if top.is_symlink() or not (top.is_dir() and os.access(top, os.R_OK | os.X_OK)):
        return
    for parent, folders, names, _ in os.fwalk(top):
        is_apart = "pyvenv.cfg" in names or (parent != str(top) and ".git" in (*folders, *names))
        is_deep = parent.count("/") > len(top.parts) + 30
        folders[:] = [] if is_apart or is_deep else [name for name in folders if name not in _NO_WORK]
        prefix = f"{parent}/".removeprefix(f"{top}/")
        yield from () if is_apart else (prefix + name for name in names)
