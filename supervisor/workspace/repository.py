"""The user's repository. A folder without git gets a shadow one in the state folder."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path

from ...rules.delivery import CUT_OFF, QUEUE_BRANCHES, TreeState
from ...rules.formats.state_table import parse_kept_state
from ...rules.landed import NOTHING, Fingerprint, LinesOf, Marks, lines_in
from ...rules.paths import CACHES, DEPENDENCY_FOLDERS, RECORD_FILES, is_secret
from ...rules.text import BadFile, one_line
from ..base.errors import HguardError, MachineError, UsageError
from ..base.files import has_git, is_real_folder, locked, read_or_empty, read_text, write_atomically
from ..store.project import Project, TaskFolder, marked_id, project_folder, read_json
from .git import NO_USER_CONFIG, Git, GitError, nul_separated

_LARGE_FILE = 50 * 1024 * 1024  # untracked data, which would bloat the user's repository
SHADOW_BRANCH = "main"
INTENT = "landing.json"  # in the project's state folder, from before a landing changes anything until it is over
# What git leaves in its folder meanwhile. A rebase comes first, since it may be in the middle of one of the others.
_OPERATIONS = {
    "rebase-apply/applying": "am",
    "rebase-apply": "rebase",
    "rebase-merge": "rebase",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "BISECT_LOG": "bisect",
}


@lru_cache(8)
def repository_of(project: Project) -> Repository:
    if not project.root.is_dir():
        raise UsageError(f"The project is no longer at {project.root}. Run hguard status in its new place.")
    return Repository(project.root, project_folder(project.id))


class Repository:
    def __init__(self, root: Path, state: Path) -> None:
        self.root = root
        self.record_files = tuple(name for name in RECORD_FILES if name != "STATE.md" or not _keeps_own_state(root))
        self.own_files = self.record_files  # which never make the tree dirty
        self.scratch = state / "scratch"
        self.lock = state / "repository.lock"
        self.tree_lock, self.intent = state / "tree.lock", state / INTENT
        self.is_shadow = not has_git(root)
        self.git = self._shadow(state / "shadow.git") if self.is_shadow else Git(root)
        asked = "--show-object-format", "--git-path", "objects", "--git-common-dir", "--git-dir"
        try:
            self.object_format, objects, common, git_dir = self.git("rev-parse", *asked).split("\n")
        except GitError as error:
            raise UsageError(str(error)) from None
        self.objects, self.common = (root / objects).resolve(), (root / common).resolve()
        self.git_dir = (root / git_dir).resolve()  # a linked worktree has its own

    def state(self) -> TreeState:
        """For a folder without git, this also records it as it is now, so that it is never dirty."""
        if not self.is_shadow:
            return self._status()
        with locked(self.lock.with_name("shadow.lock")) as lock:
            state, git = self._status(), self.git._replace(holding=(*self.git.holding, lock))
            if (state.dirty or not state.head) and not state.operation:
                for name in ("index", "HEAD", f"refs/heads/{SHADOW_BRANCH}"):  # a living git would hold our lock
                    (self.git_dir / f"{name}.lock").unlink(missing_ok=True)
                tree = self._tree_with(git, state.dirty)
                head = git.commit(tree, [state.head] if state.head else [], "The folder as hguard found it")
                git("update-ref", "HEAD", head)
                return state._replace(head=head, dirty=[], untracked=())
            return state

    def snapshot(self, state: TreeState, with_untracked: bool = False) -> str:
        """A commit that holds the working tree: HEAD itself when there is nothing else.

        One with untracked files must never get into a branch.
        """
        left_out = () if with_untracked else state.untracked
        if state.head and len(state.dirty) == len(left_out):
            return state.head
        with self.git.own_index(state.head, self.scratch) as git:
            tree = self._tree_with(git, state.dirty, left_out)
        if state.head and tree == self.git.tree(state.head):
            return state.head
        message = "Uncommitted work, as hguard found it" if len(state.dirty) > len(left_out) else "Start"
        return self.git.commit(tree, [state.head] if state.head else [], message)

    @contextmanager
    def settled(self) -> Iterator[int]:
        """Held while work is written into the tree, and by whoever must not see that half done."""
        with locked(self.tree_lock) as lock:
            if self.intent.exists():
                raise HguardError(f"In {self.root}, {CUT_OFF}.")
            yield lock

    def pin(self, task_id: str, base: str) -> None:
        """Keep the base from the user's `git gc`."""
        if not os.access(self.common / "refs", os.W_OK):
            raise MachineError(f"{self.common} is read-only, so no work could land. Use a clone that you may write to.")
        if not self.git.has(base):
            raise UsageError(
                f"{task_id} began from a commit that this repository does not have, as when it was made anew. "
                f"See its work: hguard diff {task_id}. To start again, first: hguard decline {task_id}"
            )
        self.set_own_ref(f"refs/hguard/{task_id}/base", base)

    def unpin(self, task_id: str) -> None:
        self.delete_own_ref(f"refs/hguard/{task_id}/base")

    def branches(self) -> dict[str, str]:
        listed = self.git("for-each-ref", "--format=%(refname:lstrip=2) %(objectname)", "refs/heads")
        return {name: tip for name, _, tip in (line.partition(" ") for line in listed.split("\n") if line)}

    def delete_own_ref(self, ref: str) -> None:
        # To delete any ref git locks all packed ones, and a kill would leave that lock for the user to find.
        for file in (self.common / ref, self.common / "logs" / ref):
            if file.is_file():
                file.unlink()
        if self.git.succeeds("show-ref", "--verify", ref):
            self.git("update-ref", "-d", ref)

    def set_own_ref(self, ref: str, commit: str) -> None:
        """For a ref that only the holder of one of our locks writes. So git's lock on it is from a kill."""
        if (lock := self.common / f"{ref}.lock").is_file():
            lock.unlink(missing_ok=True)
        self.git("update-ref", ref, commit)

    def setting(self, name: str, kind: str = "path") -> str:
        """As the user's configuration has it, whatever hguard lays over it."""
        fields = self.git.found("config", "-z", "--show-scope", f"--type={kind}", "--get-all", name).split("\0")[:-1]
        pairs = reversed([*zip(fields[::2], fields[1::2], strict=True)])
        return next((value for scope, value in pairs if (scope, value) != ("command", os.devnull)), "")

    def object_folders(self) -> list[Path]:
        """Its own, and those that it borrows in turn."""
        folders = [self.objects]
        for folder in folders:
            lines = os.fsdecode(read_or_empty(folder / "info" / "alternates")).splitlines()
            borrowed = ((folder / line).resolve() for line in lines if line and not line.startswith("#"))
            folders += [other for other in borrowed if other not in folders and other.is_dir()]
        return folders

    def ignored_among(self, paths: list[str], tree: Path | None = None) -> list[str]:
        """By the .gitignore files in `tree`, if one is given."""
        git = (self.git_in(tree) if tree else self.git).with_patterns()
        asked = nul_separated([f"./{path}" for path in paths])
        found = git.found("check-ignore", "-z", "--no-index", "--stdin", stdin=asked) if paths else ""
        return [path.removeprefix("./") for path in found.split("\0")[:-1]]

    def git_in(self, tree: Path) -> Git:
        """This repository with another folder as its working tree."""
        return Git(tree, {**self.git.env, "GIT_DIR": str(self.git_dir), "GIT_WORK_TREE": str(tree)})

    def exclude(self, name: str) -> None:
        """Keep one of hguard's own files out of `git status`."""
        file = self.common / "info" / "exclude"
        known = read_or_empty(file)
        if f"/{name}".encode() not in known.splitlines():
            file.parent.mkdir(exist_ok=True)
            with file.open("ab") as out:
                out.write((b"" if known.endswith(b"\n") or not known else b"\n") + f"/{name}\n".encode())

    def _shadow(self, git_dir: Path) -> Git:
        with locked(git_dir.with_name("shadow.lock")):
            if not (git_dir / "HEAD").exists():
                make_git_dir(git_dir, "sha1", f"ref: refs/heads/{SHADOW_BRANCH}")
        return Git(self.root, {"GIT_DIR": str(git_dir), "GIT_WORK_TREE": str(self.root), **NO_USER_CONFIG})

    def _status(self) -> TreeState:
        flags = "--porcelain=v2 --branch --no-ahead-behind --no-renames --ignore-submodules=dirty"
        # Only "matching" never names an unignored folder for the sake of the ignored secret in it.
        records = self.git.records("status", *flags.split(), "--untracked-files=all", "--ignored=matching")
        facts = dict(record[2:].split(" ", 1) for record in records if record.startswith("# branch."))
        dirty: list[str] = []
        untracked: list[str] = []
        ignored: dict[str, None] = {}
        for record in records:
            kind, path = record[0], record.split(" ", {"1": 8, "u": 10}.get(record[0], 1))[-1]
            if kind == "#" or path in self.own_files:
                continue
            if kind in "?!" and (apart := self._kept_apart(path) or (kind == "!" and path)):
                ignored[apart.rstrip("/")] = None
            else:
                dirty.append(path)
                untracked += [path] if kind == "?" else []
        head = None if facts["branch.oid"] == "(initial)" else facts["branch.oid"]
        branch = None if facts["branch.head"] == "(detached)" else facts["branch.head"]
        unmerged = any(record.startswith("u ") for record in records)
        return TreeState(head, branch, dirty, list(ignored), unmerged, untracked, self._operation())

    def _operation(self) -> str | None:
        if self.intent.exists():
            return "landing"
        # Between two commits of a series, only the list of those to come is there.
        series = {b"pick": "cherry-pick", b"reve": "revert"}.get(read_or_empty(self.git_dir / "sequencer/todo")[:4])
        return next((name for file, name in _OPERATIONS.items() if (self.git_dir / file).exists()), series)

    def _kept_apart(self, path: str) -> str | None:
        """The leading part of an untracked path that must not go into a snapshot, even if git would take it."""
        parts = path.split("/")
        for end, name in enumerate(parts, 1):
            is_folder = end < len(parts)
            lead = "/".join(parts[:end])
            if name in DEPENDENCY_FOLDERS or name in CACHES or not name:
                return lead
            if is_secret(name) and (not is_folder or not self.git("ls-files", "--", lead)):
                return lead
            if is_folder and os.path.exists(f"{self.root}/{lead}/pyvenv.cfg"):
                return lead
        file = self.root / path
        return path if not (os.path.islink(file) or os.access(file, os.R_OK)) or is_large(file) else None

    def _tree_with(self, git: Git, paths: list[str], left_out: Sequence[str] = ()) -> str:
        def is_there(path: str) -> bool:
            file = self.root / path
            return os.path.lexists(file) and os.path.realpath(file.parent) == str(file.parent)

        there = sorted(filter(is_there, set(paths).difference(left_out)))
        if gone := sorted(set(paths) - set(there)):
            git("update-index", "--force-remove", "-z", "--stdin", stdin=nul_separated(gone))
        git("update-index", "--add", "--remove", "--replace", "-z", "--stdin", stdin=nul_separated(there))
        git("mktree")  # git takes the empty tree for granted and does not store it, but fsck misses it
        return git("write-tree")


def _keeps_own_state(root: Path) -> bool:
    """A tracked STATE.md that is neither hguard's nor a table of tasks is a file of the project's like any other."""
    file = root / "STATE.md"
    if file.is_symlink() or not file.is_file() or marked_id(root, (file.name,)):
        return False
    if has_git(root) and not Git(root).succeeds("ls-files", "--error-unmatch", file.name):
        return False
    try:
        return not parse_kept_state(read_text(file, file.name, 2**22) or "")
    except BadFile:
        return False


def is_large(file: Path) -> bool:
    return not file.is_symlink() and file.is_file() and file.stat().st_size > _LARGE_FILE


def make_git_dir(git_dir: Path, object_format: str, head: str, config: str = "") -> None:
    """What `git init` would write, without templates or a process. HEAD comes last, and marks it whole."""
    for name in ("objects/info", "objects/pack", "refs/heads", "refs/tags", "info", "hooks"):
        (git_dir / name).mkdir(parents=True, exist_ok=True)
    extension = "" if object_format == "sha1" else f"[extensions]\n\tobjectformat = {object_format}\n"
    core = f"[core]\n\trepositoryformatversion = {1 if extension else 0}\n\tfilemode = true\n"
    (git_dir / "config").write_text(core + extension + config)
    write_atomically(git_dir / "HEAD", os.fsencode(f"{head}\n"))


def exclude_lines(paths: Iterable[str]) -> bytes:
    escaped = (re.sub(r"([\\*?\[ ])", r"\\\1", path).replace("\n", "?") for path in paths)
    return os.fsencode("".join(f"/{path}\n" for path in escaped))


# While one of these is under way, its worktree has no branch checked out, and this file names the one to go back to.
_HOLDING = {"rebase-merge/head-name": "rebase", "rebase-apply/head-name": "rebase", "BISECT_START": "bisect"}


def check_branch(repository: Repository, name: str) -> None:
    if repository.is_shadow:
        raise UsageError("--onto needs a git repository. Make one with git init and a first commit.")
    is_ours = name == "hguard" or name.startswith(("hguard/T-", "-")) or name == "HEAD"
    if is_ours or not repository.git.succeeds("check-ref-format", f"refs/heads/{name}"):
        raise UsageError(f'--onto: "{one_line(name, 60)}" cannot name a branch here. Choose one such as night.')
    if not repository.git.succeeds("rev-parse", "--verify", "HEAD"):
        raise UsageError("--onto needs a commit to start from. Make a first one.")


def state_of(repository: Repository, branch: str | None, may_make: bool = False) -> TreeState:
    """The user's own tree, unless `branch` is another.

    With `may_make`, a new one starts where they stand, and a queue's own at the branch that it is to join.
    """
    state = repository.state()
    if not branch or branch == state.branch:
        return state
    if not (tip := (tips := repository.branches()).get(branch)):
        if not may_make:
            return state
        tip = tips.get(branch.removeprefix(QUEUE_BRANCHES), state.head)
        repository.git("update-ref", f"refs/heads/{branch}", tip or "HEAD", "")
    use = "landing" if state.operation == "landing" else use_of(repository, branch)
    return TreeState(tip, branch, [], state.ignored, False, (), use, is_elsewhere=True)


def use_of(repository: Repository, branch: str) -> str | None:
    """What a worktree is doing with it, so that it must not be moved from outside."""
    ref = f"refs/heads/{branch}"
    is_bare = repository.git_dir != repository.common and repository.setting("core.bare", "bool") == "true"
    for git_dir in (*([] if is_bare else [repository.common]), *repository.common.glob("worktrees/*")):
        for file, use in {**_HOLDING, "HEAD": "worktree"}.items():
            if read_or_empty(git_dir / file).decode(errors="surrogateescape").strip() in (ref, branch, f"ref: {ref}"):
                return use
    return None


_MOST_BYTES = 2 * 1024 * 1024  # a larger file is known by its object alone


def stored_marks(folder: TaskFolder) -> Marks | None:
    return read_json(folder.marks, Marks)


@contextmanager
def lines_reader(git: Git) -> Iterator[LinesOf]:
    with git.blobs(_MOST_BYTES) as content:

        @lru_cache(2048)
        def lines_of(version: str) -> Fingerprint:
            return lines_in(content(version[7:]) if version.startswith("100") else b"")

        yield lines_of


def version_on_disk(repository: Repository, path: str) -> str:
    """Of a result, which passes through no filter."""
    file = repository.root / path
    with suppress(OSError):
        if is_real_folder(file.parent) and file.is_file() and not file.is_symlink():
            digest = hashlib.new(repository.object_format, b"blob %d\0" % file.stat().st_size)
            with file.open("rb") as content:
                blob = hashlib.file_digest(content, lambda: digest).hexdigest()
            return f"100{755 if file.stat().st_mode & 0o100 else 644} {blob}"
    return NOTHING
