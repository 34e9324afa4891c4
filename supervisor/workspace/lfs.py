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
from functools import cached_property, partial
from pathlib import Path
from typing import IO

from ...sandbox.files import read_part_inside
from ..base.files import read_or_empty
from ..store.project import TaskFolder
from . import smudge
from .git import Git, TooMuchWork, alternates, nul_separated, revisions
from .repository import Repository
from .smudge import MAX_POINTER_BYTES, parse_pointer, place

_MAX_LISTING = 64 * 1024 * 1024
Version = tuple[str, str]  # the path and blob of a regular file, as one commit wrote it


class Filters:
    """Which files the user's git would pass through a filter, such as git-crypt's. None is run to find out."""

    def __init__(self, repository: Repository) -> None:
        self._repository = repository

    @cached_property
    def settings(self) -> dict[str, str]:
        asked = r"^(filter\..*\.(clean|process|required)|lfs\.storage|core\.attributesfile)$"
        found = "" if self._repository.is_shadow else self._repository.git.found("config", "-z", "--get-regexp", asked)
        return {key: value for key, _, value in (record.partition("\n") for record in found.split("\0")[:-1])}

    def configured(self) -> set[str]:
        """Those, other than LFS, that may change what is committed."""
        in_use = (key for key, value in self.settings.items() if value not in ("", "false", "cat"))
        return {key[7:].rpartition(".")[0] for key in in_use if key.startswith("filter.")} - {"lfs"}

    def own_attributes(self) -> bytes:
        """The user's attributes for filters and merges that no commit holds."""
        default = f"{os.environ.get('XDG_CONFIG_HOME') or '~/.config'}/git/attributes"
        everywhere = self._repository.root / os.path.expanduser(self.settings.get("core.attributesfile") or default)
        files = () if self._repository.is_shadow else (everywhere, self._repository.common / "info" / "attributes")
        lines = (line for file in files if os.path.isfile(file) for line in read_or_empty(file).splitlines())
        return b"".join(line + b"\n" for line in lines if b"filter" in line or b"merge" in line)

    def mentions_lfs(self, task_git: Git, commit: str) -> bool:
        search = ("grep", "-qaF", "filter=lfs", commit, "--", ":(glob)**/.gitattributes")
        is_mentioned = b"filter=lfs" in self.own_attributes() or task_git.with_patterns().succeeds(*search)
        return is_mentioned and not self._repository.is_shadow

    def of(self, paths: Iterable[str], commit: str | None, task_git: Git) -> dict[str, str]:
        """Each path's filter, by the attributes in `commit`, or else by those in the user's folder."""
        repository, asked = self._repository, nul_separated(sorted(set(paths)))
        git = repository.git.with_env(alternates([task_git.folder / "objects"]))
        if commit:
            with git.own_index(commit, repository.scratch) as indexed:
                answer = indexed("check-attr", "-z", "--cached", "--stdin", "filter", stdin=asked)
        else:
            answer = git("check-attr", "-z", "--stdin", "filter", stdin=asked)
        fields = answer.split("\0")
        return dict(zip(fields[::3], fields[2::3], strict=False))

    def bypassed(self, task_git: Git, base: str, commit: str, known: Collection[str]) -> list[str]:
        """The files, each with its filter, that any of the new commits wrote without it."""
        if not (configured := self.configured()):
            return []
        paths = {path for path, _ in written(task_git, new_commits(task_git, commit, [base, *known]))}
        # An old commit that is brought back, or a merge that takes one side, writes nothing new.
        paths.update(task_git.records("diff-tree", "-r", "--name-only", "--diff-filter=AMT", base, commit))
        # Dropping a pattern must not free a file of its filter, and the user may have added one meanwhile.
        answers = [self.of(paths, source, task_git) for source in (base, commit, None)]
        return sorted({f"{path} ({name})" for found in answers for path, name in found.items() if name in configured})

    def lfs_store(self) -> Path:
        return self._repository.common / self.settings.get("lfs.storage", "lfs") / "objects"


def new_commits(git: Git, commit: str, known: Collection[str]) -> list[str]:
    """Parents first."""
    flags = ("--ignore-missing", "--reverse", "--topo-order", "--stdin")
    return git("rev-list", *flags, stdin=revisions([commit], known)).split()


def written(git: Git, commits: Sequence[str]) -> set[Version]:
    flags = ("-r", "-z", "-c", "--raw", "--root", "--no-renames", "--no-commit-id", "--stdin")
    listed = git.head_of_output(_MAX_LISTING, "diff-tree", *flags, stdin=revisions(commits))
    if len(listed) == _MAX_LISTING:
        raise TooMuchWork("the commits change too many files")
    # The last mode and the last object are the commit's own; those before are its parents'.
    found = re.findall(r":+(?:\d{6} )+(\d{6}) (?:\w{40,64} )+(\w{40,64}) \w+\0([^\0]+)\0", os.fsdecode(listed))
    return {(path, blob) for mode, blob, path in found if mode.startswith("100")}


MAX_NEW_BYTES = 20 * 1024**3
_CHUNK = 8 * 1024 * 1024
Pointer = tuple[str, int]  # an object's name and size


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


def raw_versions(task_git: Git, filters: Filters, head: str, versions: Collection[Version]) -> set[Version]:
    """Those that belong in LFS, and hold their content instead of a pointer."""
    names = filters.of((path for path, _ in versions), head, task_git)
    blobs = {blob for path, blob in versions if names.get(path) == "lfs"}
    raw = {blob for blob, size in task_git.sizes(blobs).items() if size} - set(pointers(task_git, blobs))
    # A pointer with an extension names an object that hguard cannot check, but it is no content.
    starts = {blob: task_git.head_of_output(MAX_POINTER_BYTES, "cat-file", "blob", blob) for blob in raw}
    raw -= {blob for blob, start in starts.items() if re.match(rb"version https://git-lfs\S+\next-", start)}
    return {(path, blob) for path, blob in versions if blob in raw and names.get(path) == "lfs"}


def as_pointers(
    task_git: Git, filters: Filters, folder: TaskFolder, head: str, known: Collection[str]
) -> tuple[dict[str, str], dict[str, Pointer]]:
    """Make the new commits again with pointers for raw content, the same each time.

    Returns each replaced commit's successor, and the pointer of each path that was raw in `head`.
    """
    commits = new_commits(task_git, head, known)
    if not (raw := raw_versions(task_git, filters, head, written(task_git, commits))):
        return {}, {}
    sizes = task_git.sizes({blob for _, blob in raw})
    _make_room(folder.lfs, sum(sizes.values()))
    stored = {blob: _add(folder.lfs, partial(task_git.raw, "cat-file", "blob", blob)) for blob in sizes}
    blobs = {blob: task_git("hash-object", "-w", "--stdin", stdin=_pointer_text(stored[blob])) for blob in stored}
    successors: dict[str, str] = {}
    for commit in commits:
        found = {path: entry for path, entry in task_git.entries(commit).items() if (path, entry[1]) in raw}
        entries = {path: (mode, blobs[blob]) for path, (mode, blob) in found.items()}
        tree = task_git.amended(commit, entries, folder.scratch)
        if (successor := _with_tree(task_git, commit, tree, successors)) != commit:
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


def _with_tree(task_git: Git, commit: str, tree: str, successors: Mapping[str, str]) -> str:
    old = os.fsdecode(task_git.raw("cat-file", "commit", commit))
    header, gap, message = old.partition("\n\n")
    header = re.sub(r"(?m)^parent (\w+)$", lambda line: f"parent {successors.get(line[1], line[1])}", header)
    header = re.sub(r"^tree \w+", f"tree {tree}", header)
    if header + gap + message == old:
        return commit
    unsigned = re.sub(r"\ngpgsig.*(?:\n .*)*", "", header)
    return task_git("hash-object", "-w", "-t", "commit", "--stdin", stdin=os.fsencode(unsigned + gap + message))


def _add(store: Path, write: Callable[..., object], expected: Pointer | None = None) -> Pointer:
    """What `write` puts into its `stdout`, unless that is not the object which was expected."""
    with tempfile.NamedTemporaryFile(prefix=".", dir=store) as draft:
        write(stdout=draft)
        draft.flush()
        with open(draft.name, "rb") as file:
            pointer = hashlib.file_digest(file, "sha256").hexdigest(), file.tell()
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
        raise TooMuchWork(f"the new Git LFS files take more than the {room >> 20:,} MB there is room for")


def _pointer_text(pointer: Pointer) -> bytes:
    return f"version https://git-lfs.github.com/spec/v1\noid sha256:{pointer[0]}\nsize {pointer[1]}\n".encode()
