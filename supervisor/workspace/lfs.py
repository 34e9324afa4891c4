"""Git LFS. A task has a store of its own: objects come into it from the user's and from the workspace, and go from it
to the user's when the work lands. git-lfs itself runs only in a sandbox, or in the user's own repository.
"""

import hashlib
import os
import re
import shlex
import shutil
import sys
import tempfile
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO

from ...sandbox.files import read_part_inside
from ..base.errors import HguardError
from ..store.folders import TaskFolder
from . import smudge
from .filters import Filters, Written, new_commits, written
from .git import Git, revisions
from .smudge import MAX_POINTER_BYTES, parse_pointer, place

MAX_NEW_BYTES = 20 * 1024**3
_CHUNK = 8 * 1024 * 1024
Pointer = tuple[str, int]  # an object's name and size


class TooLarge(HguardError):
    pass


def is_installed() -> bool:
    return bool(shutil.which("git-lfs"))


def clone_config(is_used: bool) -> str:
    """Either way it overrides the system's, which a sandbox sees."""
    if not is_used:
        return '[filter "lfs"]\n\tprocess =\n\tclean =\n\tsmudge =\n\trequired = false\n'
    return (
        '[filter "lfs"]\n\tprocess = git-lfs filter-process\n\tclean = git-lfs clean -- %f\n'
        "\tsmudge = git-lfs smudge -- %f\n\trequired = true\n[lfs]\n\tskipdownloaderrors = true\n"
    )


def checkout_settings(folder: TaskFolder, users_store: Path) -> dict[str, str]:
    words = [sys.executable, "-IS", smudge.__file__, *map(str, (folder.lfs_missing, folder.lfs, users_store))]
    return {"filter.lfs.process": shlex.join(words), "filter.lfs.required": "false"}


def lend(users_store: Path, store: Path, lent: Git, object_format: str) -> None:
    """Link the objects whose pointers are in the lent history. One that only a stash holds stays out."""
    by_blob = {}
    for file in users_store.glob("??/??/" + "[0-9a-f]" * 64):
        with suppress(OSError):
            text = _pointer_text((file.name, file.stat().st_size))
            by_blob[hashlib.new(object_format, b"blob %d\0%b" % (len(text), text)).hexdigest()] = file
    for file in (by_blob[blob] for blob in lent.sizes(by_blob)):
        # On another file system this fails, and only what is checked out gets copied.
        with suppress(OSError):
            place(store, file.name).parent.mkdir(parents=True, exist_ok=True)
            os.link(file, place(store, file.name))


def pointers(git: Git, blobs: Collection[str]) -> dict[str, Pointer]:
    """Those of the blobs that are pointers."""
    if not (small := [blob for blob, size in git.sizes(blobs).items() if size < MAX_POINTER_BYTES]):
        return {}
    with git.blobs() as content:
        return {blob: pointer for blob in small if (pointer := parse_pointer(content(blob)))}


def new_pointers(git: Git, wanted: Collection[str], known: Collection[str]) -> set[Pointer]:
    flags = ("--ignore-missing", "--objects", "--no-object-names", f"--filter=blob:limit={MAX_POINTER_BYTES}")
    listed = git("rev-list", *flags, "--missing=allow-any", "--stdin", stdin=revisions(wanted, known))
    return set(pointers(git, listed.split()).values())


def take_in(wanted: Iterable[Pointer], sources: Sequence[tuple[Path, str]], store: Path) -> None:
    """From stores that the agent could write, each given as a trusted root and a path below it."""
    found = [
        (pointer, root, path)
        for pointer in wanted
        for root, below in sources
        if not place(store, pointer[0]).exists()
        and read_part_inside(root, path := place(Path(below), pointer[0]), 0, 1) is not None
    ]
    _make_room(store, sum(size for _, size in {pointer for pointer, _, _ in found}))
    for pointer, root, path in found:
        _add(store, partial(_copy, root, path, pointer[1]), pointer)


def holds(folder: TaskFolder, path: str, pointer: Pointer) -> bool:
    """Whether a file in the workspace has this content."""
    return _add(folder.lfs, partial(_copy, folder.workspace, Path(path), pointer[1]), pointer) == pointer


def deliver(wanted: Iterable[Pointer], store: Path, users_store: Path) -> None:
    for name, size in wanted:
        if (own := place(store, name)).exists():
            if (theirs := place(users_store, name)).exists() and theirs.stat().st_size != own.stat().st_size == size:
                theirs.unlink()  # a download that was cut off
            link_or_copy(own, theirs)


def raw_versions(imports: Git, filters: Filters, head: str, versions: Collection[Written]) -> set[Written]:
    """Those that belong in LFS, and hold their content instead of a pointer."""
    names = filters.of((version.path for version in versions), head, imports)
    blobs = {version.blob for version in versions if names.get(version.path) == "lfs"}
    raw = {blob for blob, size in imports.sizes(blobs).items() if size} - set(pointers(imports, blobs))
    # A pointer with an extension names an object that hguard cannot check, but it is no content.
    starts = {blob: imports.head_of_output(MAX_POINTER_BYTES, "cat-file", "blob", blob) for blob in raw}
    raw -= {blob for blob, start in starts.items() if re.match(rb"version https://git-lfs\S+\next-", start)}
    return {version for version in versions if version.blob in raw and names.get(version.path) == "lfs"}


def as_pointers(
    imports: Git, filters: Filters, folder: TaskFolder, head: str, known: Collection[str]
) -> tuple[dict[str, str], dict[str, Pointer]]:
    """Make the new commits again with pointers for raw content, the same each time.

    Returns each replaced commit's successor, and the pointer of each path that was raw in `head`.
    """
    commits = new_commits(imports, head, known)
    if not (raw := raw_versions(imports, filters, head, written(imports, commits))):
        return {}, {}
    sizes = imports.sizes({version.blob for version in raw})
    _make_room(folder.lfs, sum(sizes.values()))
    stored = {blob: _add(folder.lfs, partial(imports.raw, "cat-file", "blob", blob)) for blob in sizes}
    blobs = {blob: imports("hash-object", "-w", "--stdin", stdin=_pointer_text(stored[blob])) for blob in stored}
    successors: dict[str, str] = {}
    for commit in commits:
        found = {path: entry for path, entry in imports.entries(commit).items() if (path, entry[1]) in raw}
        with imports.own_index(commit, folder.scratch) as git:
            lines = "".join(f"{mode} {blobs[blob]}\t{path}\0" for path, (mode, blob) in found.items())
            git("update-index", "-z", "--index-info", stdin=os.fsencode(lines))
            if (successor := _with_tree(imports, commit, git("write-tree"), successors)) != commit:
                successors[commit] = successor
    return successors, {path: stored[blob] for path, (_, blob) in found.items()}


def link_or_copy(source: Path, target: Path) -> None:
    """For files that never change, and are named after their content."""
    if target.exists():
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        os.link(source, target)
    except OSError:
        with tempfile.TemporaryDirectory(prefix=".", dir=target.parent) as drafts:
            os.replace(shutil.copy(source, drafts), target)


def _with_tree(imports: Git, commit: str, tree: str, successors: Mapping[str, str]) -> str:
    old = os.fsdecode(imports.raw("cat-file", "commit", commit))
    header, gap, message = old.partition("\n\n")
    header = re.sub(r"(?m)^parent (\w+)$", lambda line: f"parent {successors.get(line[1], line[1])}", header)
    header = re.sub(r"^tree \w+", f"tree {tree}", header)
    if header + gap + message == old:
        return commit
    unsigned = re.sub(r"\ngpgsig.*(?:\n .*)*", "", header)
    return imports("hash-object", "-w", "-t", "commit", "--stdin", stdin=os.fsencode(unsigned + gap + message))


def _add(store: Path, write: Callable[..., object], expected: Pointer | None = None) -> Pointer:
    """What `write` puts into its `stdout`, unless that is not the object which was expected."""
    with tempfile.NamedTemporaryFile(prefix=".", dir=store) as draft:
        write(stdout=draft)
        draft.seek(0)
        pointer = hashlib.file_digest(draft.file, "sha256").hexdigest(), draft.tell()  # type: ignore[arg-type]
        if expected in (None, pointer):
            os.chmod(draft.name, 0o644)
            link_or_copy(Path(draft.name), place(store, pointer[0]))
    return pointer


def _copy(root: Path, path: Path, size: int, stdout: IO[bytes]) -> None:
    """One byte more than `size`, if the file has it, so that a longer file does not pass."""
    for start in range(0, size + 1, _CHUNK):
        if not stdout.write(read_part_inside(root, path, start, min(_CHUNK, size + 1 - start)) or b""):
            return


def _make_room(store: Path, size: int) -> None:
    store.mkdir(parents=True, exist_ok=True)
    if size > (room := min(MAX_NEW_BYTES, shutil.disk_usage(store).free // 2)):
        raise TooLarge(f"the new Git LFS files take more than the {room >> 20:,} MB there is room for. Take some out.")


def _pointer_text(pointer: Pointer) -> bytes:
    return f"version https://git-lfs.github.com/spec/v1\noid sha256:{pointer[0]}\nsize {pointer[1]}\n".encode()
