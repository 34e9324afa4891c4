"""Clones that borrow the project's objects instead of copying them."""

import os
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote, unquote

from ...rules.folders import CACHES, DEPENDENCY_FOLDERS
from ...rules.record import RECORD_FILES
from ...sandbox.files import link_inside
from ...sandbox.policy import Mount
from ..base.files import read_or_empty, write_atomically
from ..base.places import has_git
from ..store.paths import TaskFolder
from .git import NO_USER_CONFIG, Git
from .repository import Repository, exclude_lines, make_git_dir


class ObjectLinks:
    """The object folders that a task's clones read.

    The workspace covers the project's path, so clones name them by links in the task's folder. In the sandbox,
    each folder is mounted where its link is.
    """

    def __init__(self, repository: Repository, folder: TaskFolder) -> None:
        self._repository = repository
        self._folder = folder
        self._mounts: dict[Path, Mount] = {}
        # Linked anew in each session, since the project may have moved.
        self.own = self.borrow(".")
        for name in os.listdir(folder.objects):
            path = unquote(name.partition("-")[2], errors="surrogateescape")
            if path != "." and has_git(repository.root / path):
                self.borrow(path)

    def borrow(self, path: str) -> list[Path]:
        """The links for the project's repository, or for its submodule at `path`."""
        links = []
        for number, source in enumerate(self.source(path).object_folders()):
            link = self._folder.objects / f"{number}-{quote(path, safe='', errors='surrogateescape')}"
            link_inside(self._folder.objects, link.name, source)
            links.append(link)
            self._mounts[link] = Mount(source, link)
            if number and not source.is_relative_to(self._repository.root):
                self._mounts[source] = Mount(source, source)  # where the project's own alternates point
        return links

    def source(self, path: str) -> Repository:
        return self._repository if path == "." else Repository(self._repository.root / path, self._folder.scratch)

    def mounts(self) -> tuple[Mount, ...]:
        return tuple(self._mounts.values())

    def imports(self) -> Git:
        """The bare repository that takes in the agent's commits, so that the project sees none before its time."""
        git_dir = self._folder.imports
        if not (git_dir / "objects/info/alternates").exists():
            make_git_dir(git_dir, self._repository.object_format, "ref: refs/heads/work", "[core]\n\tbare = true\n")
            _lend(git_dir, self._repository, self.own)
        return Git(git_dir, {"GIT_DIR": str(git_dir), **NO_USER_CONFIG})


def clone(
    objects: ObjectLinks,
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
    make_git_dir(git_dir, source.object_format, f"ref: refs/heads/{branch}" if branch else commit)
    _lend(git_dir, source, [*(objects.own if path == "." else objects.borrow(path)), *more_objects])
    refs = source.git.raw(
        "for-each-ref", "--format=%(objectname) %(refname)", "refs/heads", "refs/tags", "refs/remotes"
    )
    (git_dir / "packed-refs").write_bytes(refs)
    for name in ("hguard-base", *([f"heads/{branch}"] if branch else [])):
        (git_dir / "refs" / name).parent.mkdir(parents=True, exist_ok=True)
        (git_dir / "refs" / name).write_text(f"{commit}\n")
    untracked = "".join(f"{name}\n" for name in (*CACHES, *DEPENDENCY_FOLDERS)).encode()
    own_rules = read_or_empty(source.common / "info" / "exclude")
    (git_dir / "info" / "exclude").write_bytes(untracked + own_rules + b"\n" + exclude_lines([*RECORD_FILES, *ignored]))
    git = Git(target, {**NO_USER_CONFIG, "GIT_CONFIG_PARAMETERS": "'checkout.workers=0'"})
    git("read-tree", "--reset", "-u", commit)
    if (target / ".gitmodules").exists():
        _clone_submodules(objects, git, path)
    return git


def _clone_submodules(objects: ObjectLinks, git: Git, parent: str) -> None:
    root = objects.source(parent).root
    for record in git.records("ls-files", "--stage"):
        facts, _, name = record.partition("\t")
        mode, commit, _ = facts.split()
        # One that the user never checked out stays empty, as it is for them.
        if mode == "160000" and has_git(root / name) and (root / name).resolve() == root / name:
            path = os.path.normpath(f"{parent}/{name}")
            if objects.source(path).git.succeeds("cat-file", "-e", commit):
                clone(objects, git.folder / name, commit, path=path)


def _lend(git_dir: Path, source: Repository, objects: Sequence[Path]) -> None:
    if shallow := read_or_empty(source.common / "shallow"):
        (git_dir / "shallow").write_bytes(shallow)
    write_atomically(git_dir / "objects/info/alternates", b"".join(os.fsencode(path) + b"\n" for path in objects))
