"""Clones that borrow the part of a repository that a sandbox may read: what its branches, tags and HEAD reach.

That is packed once for a project, in layers that each add to those before. A task gets hard links to the packs, so
what it has been lent stays whole whatever becomes of the layers or of the project's own objects.
"""

import hashlib
import os
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from urllib.parse import quote, unquote

from ...rules.paths import CACHES, DEPENDENCY_FOLDERS
from ...sandbox.files import remove_tree
from ...sandbox.policy import Mount
from ..base.files import has_git, locked, read_or_empty, write_atomically
from ..store.project import TaskFolder
from . import lfs
from .git import NO_USER_CONFIG, Git, GitError, alternates, revisions
from .lfs import Filters, link_or_copy
from .repository import Repository, exclude_lines, make_git_dir

_MOST_LAYERS = 20
_TIPS = "info/tips"


def tips_of(objects: Path) -> set[str]:
    """What this folder of packs holds with all its history."""
    return set(read_or_empty(objects / _TIPS).decode().split())


def add_tips(objects: Path, tips: Iterable[str]) -> None:
    (objects / "info").mkdir(exist_ok=True)
    write_atomically(objects / _TIPS, revisions(sorted({*tips_of(objects), *tips})))


def lend_history(source: Repository, pool: Path, tips: set[str], lent: Path) -> bool:
    """Make `lent` hold all that `tips` reach. Returns whether that took anything new."""
    # A deeper fetch, or a partial clone's later one, adds objects behind tips that have not moved.
    facts = (source.object_format, read_or_empty(source.common / "shallow"), _promised(source))
    shape = hashlib.sha256(repr(facts).encode()).hexdigest()[:16]
    if tips <= tips_of(lent) and (lent / shape).exists():
        return False
    with locked(pool / "lock"):
        for layer in _layers(source, pool, shape, tips):
            for file in sorted((layer / "pack").iterdir(), key=lambda file: file.suffix == ".idx"):
                link_or_copy(file, lent / "pack" / file.name)
        add_tips(lent, tips)
        (lent / shape).touch()
    return True


def pack(
    source: Repository, target: Path, wanted: Collection[str], known: Collection[str], more: Sequence[Path] = ()
) -> None:
    """Write what `wanted` reach and `known` do not into the object folder `target`."""
    (target / "pack").mkdir(parents=True, exist_ok=True)
    folders = {"GIT_OBJECT_DIRECTORY": str(target), **alternates([source.objects, *more])}
    git, asked = source.git.with_env(folders), revisions(wanted, known)
    # Deltas that git has found already are used again. Looking for more would take most of the time.
    command = ("pack-objects", "-q", "--window=0", "--compression=1", "--non-empty", str(target / "pack" / "pack"))
    if _promised(source):  # only rev-list passes over a tree that was never fetched
        git(*command, stdin=git.raw("rev-list", "--objects", "--missing=allow-any", "--stdin", stdin=asked))
    else:
        git(*command, "--revs", "--delta-base-offset", "--missing=allow-any", stdin=asked)


def _layers(source: Repository, pool: Path, shape: str, tips: set[str]) -> list[Path]:
    layers: list[Path] = []
    while (layer := pool / f"{shape}-{len(layers)}").is_dir():
        layers.append(layer)
    lost = _unreachable(source, {tip for layer in layers for tip in tips_of(layer)} - tips, tips)
    del layers[next((number for number, layer in enumerate(layers) if tips_of(layer) & lost), len(layers)) :]
    if len(layers) >= _MOST_LAYERS:
        del layers[1:]
    # From the top down, so that a kill never leaves a layer without those that it rests on.
    for path in sorted(pool.glob("*-*"), key=lambda path: (len(path.name), path.name), reverse=True):
        if path not in layers:
            remove_tree(pool / "draft")
            path.rename(pool / "draft")
    remove_tree(pool / "draft")
    known = {tip for layer in layers for tip in tips_of(layer)}
    if new := tips - known:
        pack(source, pool / "draft", new, known)
        add_tips(pool / "draft", new)
        layers.append((pool / "draft").rename(pool / f"{shape}-{len(layers)}"))
    return layers


def _unreachable(source: Repository, old: set[str], tips: set[str]) -> set[str]:
    flags = ("--objects", "--no-object-names", "--filter=tree:0", "--missing=allow-any", "--stdin")
    try:
        return old & set(source.git("rev-list", *flags, stdin=revisions(old, tips)).split()) if old else set()
    except GitError:  # the user's git gc has removed one
        return old


def _promised(source: Repository) -> list[str]:
    return sorted(file.name for folder in source.object_folders() for file in folder.glob("pack/*.promisor"))


_LENT_REFS = ("refs/heads/", "refs/tags/", "refs/remotes/")


class LentObjects:
    """The object folders that a task's clones read, and its sandboxes see: one for the project and each submodule.

    They hold what branches and tags reach, and the task's base.
    """

    def __init__(self, repository: Repository, folder: TaskFolder) -> None:
        self._repository = repository
        self.folder = folder
        self.filters = Filters(repository)
        self.exported: set[str] = set()  # commits that the task's repository holds whole, given what is lent
        folder.lfs.parent.mkdir(parents=True, exist_ok=True)
        self._lent = {folder.lfs.parent: None}
        self.own = self.borrow(".")
        for path in self.submodules():
            self.borrow(path)

    def submodules(self) -> list[str]:
        names = (name[2:] for name in os.listdir(self.folder.objects) if name.startswith("0-") and name != "0-.")
        return [unquote(name, errors="surrogateescape") for name in names]

    def borrow(self, path: str) -> Path:
        """The folder for the project's repository, or for its submodule at `path`."""
        lent = self.folder.objects / f"0-{_quoted(path)}"
        (lent / "pack").mkdir(parents=True, exist_ok=True)
        self._lent[lent] = None
        return lent

    def source(self, path: str) -> Repository:
        return self._repository if path == "." else Repository(self._repository.root / path, self.folder.scratch)

    def mounts(self) -> tuple[Mount, ...]:
        """To swap one for another folder would do no more than to edit the clone's alternates, which anyone may."""
        return tuple(Mount(place, place, is_pinned=False) for place in self._lent)

    def known(self) -> set[str]:
        """The tips of all that is the project's, and so not the agent's."""
        return tips_of(self.own)

    def lent_task_git(self) -> Git:
        """The task's repository as a sandbox sees them, without the rest of the project's objects."""
        git_dir = self.folder.task_git
        if not (git_dir / "objects/info/alternates").exists():
            make_git_dir(git_dir, self._repository.object_format, "ref: refs/heads/work", "[core]\n\tbare = true\n")
            _lend(git_dir, self._repository, [self.own])
        return Git(git_dir, {"GIT_DIR": str(git_dir), **NO_USER_CONFIG})

    def provide(self, source: Repository, path: str, tips: set[str], commit: str, checkout: Path) -> bool:
        """See that a clone finds all that `tips` and `commit` reach. Returns whether more history is lent for it."""
        lent, pool = self.borrow(path), self.folder.history / f"of-{_quoted(path)}"
        has_grown = lend_history(source, pool, tips, lent)
        if commit not in self.exported and commit not in tips_of(lent):
            # What only a check needs goes into its own clone, where the agent never looks.
            is_base, imported = checkout == self.folder.workspace, self.folder.task_git / "objects"
            more = [imported] if path == "." and imported.is_dir() else []
            pack(source, lent if is_base else checkout / ".git" / "objects", [commit], tips, more)
            if is_base:
                add_tips(lent, [commit])
        return has_grown


def clone(
    objects: LentObjects,
    target: Path,
    commit: str,
    *,
    branch: str | None = None,
    ignored: Sequence[str] = (),
    more_objects: Sequence[Path] = (),
    path: str = ".",
) -> Git:
    """Check `commit` out at `target`, with the project's branches and tags, and its submodules at their pins."""
    source, git_dir = objects.source(path), target / ".git"
    filters, uses_lfs = objects.filters if path == "." else Filters(source), lfs.is_installed() and not source.is_shadow
    head = f"ref: refs/heads/{branch}" if branch else commit
    make_git_dir(git_dir, source.object_format, head, lfs.clone_config(uses_lfs))
    _lend(git_dir, source, [objects.borrow(path), *more_objects])
    refs = lent_refs(source)
    has_grown = objects.provide(source, path, set(refs.values()), commit, target)
    packed = "".join(f"{tip} {name}\n" for name, tip in refs.items() if name != "HEAD")
    (git_dir / "packed-refs").write_bytes(os.fsencode(packed))
    for name in ("hguard-base", *([f"heads/{branch}"] if branch else [])):
        (git_dir / "refs" / name).parent.mkdir(parents=True, exist_ok=True)
        (git_dir / "refs" / name).write_text(f"{commit}\n")
    untracked = "".join(f"{name}\n" for name in (*CACHES, *DEPENDENCY_FOLDERS)).encode()
    own_rules = read_or_empty(source.common / "info/exclude") + b"\n"
    (git_dir / "info/exclude").write_bytes(untracked + own_rules + exclude_lines([*source.record_files, *ignored]))
    (git_dir / "info" / "attributes").write_bytes(filters.own_attributes())
    # Without git-lfs, nothing in the sandbox could turn content back into a pointer, so no store is looked in.
    store = filters.lfs_store() if uses_lfs else Path(os.devnull)
    settings = {"checkout.workers": "0", **({} if source.is_shadow else lfs.checkout_settings(objects.folder, store))}
    git = Git(target, NO_USER_CONFIG).with_settings(settings)
    if has_grown and store.is_dir():
        lfs.lend(store, objects.folder.lfs, git, source.object_format)
    git("read-tree", "--reset", "-u", commit)
    if (target / ".gitmodules").exists():
        _clone_submodules(objects, git, path)
    return git


def lent_refs(source: Repository) -> dict[str, str]:
    listed = source.git.found("show-ref", "--head")  # which also fails when any is broken
    listed = listed or source.git("for-each-ref", "--format=%(objectname) %(refname)", *_LENT_REFS)
    pairs = (line.partition(" ") for line in listed.split("\n"))
    return {name: tip for tip, _, name in pairs if name == "HEAD" or name.startswith(_LENT_REFS)}


def _quoted(path: str) -> str:
    return quote(path, safe="", errors="surrogateescape")


def _clone_submodules(objects: LentObjects, git: Git, parent: str) -> None:
    root = objects.source(parent).root
    for record in git.records("ls-files", "--stage"):
        facts, _, name = record.partition("\t")
        mode, commit, _ = facts.split()
        # One that the user never checked out stays empty, as it is for them.
        if mode == "160000" and has_git(root / name) and (root / name).resolve() == root / name:
            path = os.path.normpath(f"{parent}/{name}")
            if objects.source(path).git.has(commit):
                clone(objects, git.folder / name, commit, path=path)


def _lend(git_dir: Path, source: Repository, objects: Sequence[Path]) -> None:
    if shallow := read_or_empty(source.common / "shallow"):
        (git_dir / "shallow").write_bytes(shallow)
    write_atomically(git_dir / "objects/info/alternates", b"".join(os.fsencode(path) + b"\n" for path in objects))
