"""Everything that a landing would write, remove or replace in the user's folder. Nothing changes there yet."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ...rules.delivery import NO_COPY, Holding, TreeState, fate, merge_lines, refusal
from ...rules.text import listing
from ...rules.verdict.claim import Change
from ...sandbox.files import write_inside
from ..base.errors import HguardError
from ..base.files import has_git
from ..workspace import outputs, untracked
from ..workspace.git import Git, GitError, nul_separated
from ..workspace.repository import stored_marks, version_on_disk
from ..workspace.untracked import File, file_at
from ..workspace.workspace import Workspace
from .intent import FOLDER, NOTHING, Swap, look
from .work import Conflict, Work


class Blocked(HguardError):
    """It can land once the user has done what the message says. A merge by hand is no remedy."""


class Results:
    """Those of these tasks, one after the other. They go into the user's folder, and into no branch."""

    def __init__(self, works: Sequence[Work], undoes: bool) -> None:
        self.files: dict[str, File | None] = {}  # what each path is to hold
        self.seen: dict[str, File | None] = {}  # and what it held when this was worked out
        self.remarks: list[str] = []
        self.are_merged = False  # with what the user has written, so that no check has seen them
        self._replaced: list[tuple[Work, list[File]]] = []
        for work in works:
            if undoes:
                self._undo(work)
            elif work.workspace.folder.results.exists():
                self._add(work)

    def note_what_they_replace(self) -> None:
        """For an undo and a diff, where that is no longer what the agent saw."""
        for work, files in self._replaced:
            workspace = work.workspace
            outputs.set_results(workspace, outputs.store(workspace, files), outputs.handed_in(workspace))
            work.marks(anew=True)

    def _add(self, work: Work) -> None:
        root, edits = work.project.root, set(untracked.kept(work.workspace.folder).paths)
        replaced, in_the_way, is_as_seen = [], [], True
        for before, after in work.results():
            path, new = after.path, after
            now = self.files.get(path) or self.seen.setdefault(path, file_at(root, path))
            if now is None and os.path.lexists(root / path):
                in_the_way.append(path)
            elif now and now.content not in (after.content, before and before.content):
                if path in edits and before and (merged := _merged(work, before, now, after)):
                    new, self.are_merged = merged, True
                elif path not in edits and (path in self.files or _is_a_result(work, path)):
                    self.remarks.append(f"{path} of {work.id} takes the place of an earlier task's.")
                else:
                    in_the_way.append(path)
            if path not in edits and now not in (before, after):
                before, is_as_seen = now, False
            replaced += [before] if before else []
            if new != now:
                self.files[path] = new
        if in_the_way:
            raise Blocked(NO_COPY.format(listing(in_the_way)))
        if not is_as_seen:
            self._replaced.append((work, replaced))

    def _undo(self, work: Work) -> None:
        edits, changed = set(untracked.kept(work.workspace.folder).paths), []
        for before, after in work.results():
            now = self.seen[after.path] = file_at(work.project.root, after.path)
            if now is None or now == before:
                continue
            if now.content == after.content:
                self.files[after.path] = before
            elif after.path not in edits or not before:
                changed.append(after.path)
            elif merged := _merged(work, after, now, before):
                self.files[after.path] = merged
            else:
                raise Conflict([after.path])
        cleaned = (one for one in work.marks().results if one.path not in self.seen)
        if stay := [one.path for one in cleaned if version_on_disk(work.workspace.repository, one.path) == one.after]:
            raise Blocked(f"since hguard clean, you have the only copy of {listing(stay)}. Move that away first")
        if changed:
            self.remarks.append(f"{listing(changed)} has changed since, so that stays.")


def _merged(work: Work, base: File, ours: File, theirs: File) -> File | None:
    with work.workspace.scratch("merge") as scratch, suppress(GitError):
        names = [str(scratch / name) for name in ("ours", "base", "theirs")]
        for name, file in zip(names, (ours, base, theirs), strict=True):
            (scratch / name).write_bytes(file.content)
        mode = ours.mode if theirs.mode == base.mode else theirs.mode
        return File(ours.path, work.workspace.task_git.raw("merge-file", "-p", *names), mode)
    return None


def _is_a_result(work: Work, path: str) -> bool:
    """What lies there is another task's, and not the user's."""
    project, version = work.project, version_on_disk(work.workspace.repository, path)
    every = (stored_marks(project.folder(task)) for task in project.ledger.task_ids(project.id, ["completed"]))
    return any((one.path, one.after) == (path, version) for marks in every if marks for one in marks.results)


_SUBMODULE = "160000"


class Plan(NamedTuple):
    state: TreeState
    ours: str  # the user's working tree, as a commit
    result: str  # the same with the change
    results: Results
    in_files: bool
    undoes: bool
    is_fast_forward: bool

    @property
    def is_empty(self) -> bool:
        return self.result == self.ours and not self.results.files

    @property
    def is_clean(self) -> bool:
        return self.ours == self.state.head or not (self.state.head or self.state.dirty)

    @property
    def moves_branch(self) -> bool:
        return self.is_clean and self.result != self.ours


class Survey:
    """The new files are written into `staging`, as git would check them out. Raises Blocked."""

    def __init__(self, workspace: Workspace, plan: Plan, changed: Sequence[Change], staging: Path) -> None:
        self._repository, self._plan, self._staging = workspace.repository, plan, staging
        self._root, self._git, self._task_git = workspace.repository.root, workspace.repository.git, workspace.task_git
        self._old: dict[str, str] = {}
        self._new: dict[str, str] = {}
        self._holdings: dict[str, Holding] = {}
        self._in_the_way: set[str] = set()
        if changed:
            self._add_changes(self._within_checkout(changed))
        self._add_results()
        for path in [path for path, new in self._new.items() if new]:
            self._make_room(path)
        if plan.moves_branch and plan.state.head and changed:
            self._find_staged({change.path for change in changed})
        self._fates = fates = {path: fate(held, path in self._in_the_way) for path, held in self._holdings.items()}
        if refused := {path: held for path, held in self._holdings.items() if fates[path] == "refuse"}:
            raise Blocked(refusal(refused))
        self.kept = {path for path, held in self._holdings.items() if held == "untracked"}  # though the work drops them

    def swaps(self) -> list[Swap]:
        wanted = {path: new for path, new in self._new.items() if self._fates.get(path) != "keep"}
        needed = {folder for path, new in wanted.items() if new for folder in (path, *_above(path))}
        emptied = {folder for path, new in wanted.items() if not new for folder in _above(path)} - needed
        # Whoever stands in a folder that is removed is left nowhere.
        wanted |= {path: NOTHING for path in emptied if self._look(path) == FOLDER and not _is_here(self._root / path)}
        return [
            Swap(path, old, new, self._fates.get(path) == "save" and old not in (new, FOLDER))
            for path, new in wanted.items()
            if (old := self._look(path)) != new or new not in (FOLDER, NOTHING)
        ]

    def _look(self, path: str) -> str:
        if path not in self._old:
            self._old[path] = look(self._root, path)
        return self._old[path]

    def _within_checkout(self, changed: Sequence[Change]) -> list[Change]:
        if absent := {change.path for change in changed if not self._look(change.path)}:
            absent &= {record[2:] for record in self._git.records("ls-files", "-t") if record[0] == "S"}
        if absent and not self._plan.is_clean:
            raise HguardError(
                f"{listing(sorted(absent))} is outside your sparse checkout. Commit or stash your work first."
            )
        return [change for change in changed if change.path not in absent]

    def _add_changes(self, changed: Sequence[Change]) -> None:
        self._check_out(changed)
        ours, state = self._task_git.entries(self._plan.ours), self._plan.state
        submodules = {path for path, (mode, _) in ours.items() if mode == _SUBMODULE}
        there = {c.path: ours[c.path] for c in changed if c.status != "A" and self._look(c.path)}
        # What an undo removes is the task's own, whether or not git tracks it.
        spared = {change.path for change in changed if change.status == "D" and not self._plan.undoes}
        layers: list[tuple[Holding, Sequence[str]]] = [  # the later one holds
            ("committed", list(there)),
            ("newly ignored", self._repository.ignored_among(sorted(spared), self._staging)),
            ("edited", state.dirty),
            ("untracked", [path for path in state.untracked if path in spared]),
            ("overlooked", self._differing({path: there[path] for path in there.keys() - submodules})),
        ]
        self._holdings = {path: held for held, paths in layers for path in paths if path in there}
        for change in changed:
            if change.path in submodules and change.mode != _SUBMODULE and self._look(change.path) == FOLDER:
                self._remove_submodule(change.path)
        for change in changed:
            if change.status == "D":
                self._new[change.path] = NOTHING
            elif change.mode == _SUBMODULE:
                self._new[change.path] = FOLDER
            else:
                if self._holdings.get(change.path) == "overlooked" and change.path in self._repository.own_files:
                    self._merge_uncommitted(change.path)
                self._write(change.path)

    def _merge_uncommitted(self, path: str) -> None:
        """Edits to a queue's own file do not make the tree dirty. They stay uncommitted, beside the work's."""
        committed, staged = self._git.raw("cat-file", "--filters", f"{self._plan.ours}:{path}"), self._staging / path
        users, works = file_at(self._root, path), file_at(self._staging, path)
        if not (users and works) or (merged := merge_lines(committed, users.content, works.content)) is None:
            raise Conflict([path])
        staged.write_bytes(merged)
        self._holdings[path] = "edited"

    def _check_out(self, changed: Sequence[Change]) -> None:
        """With every .gitignore, to tell what git will ignore afterwards."""
        paths = {change.path for change in changed if change.status != "D" and change.mode != _SUBMODULE}
        # Git goes by the .gitattributes of its working tree if it finds any, and runs the user's filters there.
        is_outdated = any(os.path.basename(change.path) == ".gitattributes" for change in changed)
        tree = self._repository.git_in(self._staging) if is_outdated else self._git
        paths.update(path for path in self._task_git.entries(self._plan.result) if f"/{path}".endswith("/.gitignore"))
        with tree.own_index(self._plan.result, self._repository.scratch) as git:
            git("checkout-index", f"--prefix={self._staging}/", "-z", "--stdin", stdin=nul_separated(sorted(paths)))

    def _differing(self, entries: dict[str, tuple[str, str]]) -> list[str]:
        """By content, in an index that has no flags and remembers no times."""
        with self._git.own_index(None, self._repository.scratch) as git:
            lines = [f"{mode} {blob}\t{path}" for path, (mode, blob) in entries.items()]
            git("-c", "core.ignoreStat=false", "update-index", "-z", "--index-info", stdin=nul_separated(lines))
            git.succeeds("update-index", "-q", "--refresh")
            return git.records("diff-files", "--name-only")

    def _remove_submodule(self, top: str) -> None:
        is_checked_out = has_git(self._root / top)
        self._holdings[top] = "submodule"
        for path in _below(self._root, top):
            self._new[path] = NOTHING
            self._holdings[path] = "submodule" if is_checked_out or self._look(path) == FOLDER else "foreign"
        if is_checked_out:
            self._holdings.update(dict.fromkeys(_work_in_submodule(self._root, top), "submodule work"))

    def _add_results(self) -> None:
        for path, file in self._plan.results.files.items():
            if file_at(self._root, path) != self._plan.results.seen[path]:
                raise HguardError(f"{path} changed just as the work was landing, so it did not land.")
            if file:
                write_inside(self._staging, *file)
                self._write(path)
            else:
                self._new[path] = NOTHING
            if self._look(path):
                self._holdings[path] = "result"

    def _write(self, path: str) -> None:
        self._new[path] = look(self._staging, path)
        if self._look(path).startswith("file") and self._new[path].startswith("file"):
            # A private file stays private. Only whether it runs is the work's to say.
            old, file = (self._root / path).stat().st_mode, self._staging / path
            runs = old & 0o111 or (old & 0o444) >> 2
            file.chmod(old & 0o666 | (runs if file.stat().st_mode & 0o100 else 0))

    def _make_room(self, path: str) -> None:
        for folder in _above(path):
            self._new[folder] = FOLDER
        replaces_folder = self._look(path) == FOLDER != self._new[path]
        for place in (path, *_above(path), *(_below(self._root, path) if replaces_folder else ())):
            self._in_the_way.add(place)
            if self._look(place) not in (self._new.setdefault(place, NOTHING), NOTHING, FOLDER):
                self._holdings.setdefault(place, "foreign")

    def _find_staged(self, changed: set[str]) -> None:
        folders = {folder for path in changed for folder in _above(path)}
        for path in self._git.records("diff-index", "--cached", "--name-only", self._plan.ours):
            if path in folders or not changed.isdisjoint((path, *_above(path))):
                self._holdings[path] = "staged"


def _work_in_submodule(root: Path, top: str) -> Iterator[str]:
    git = Git(root / top)
    flags = ("--porcelain", "--no-renames", "--untracked-files=all", "--ignored=matching", "--ignore-submodules=none")
    yield from (f"{top}/{record[3:]}" for record in git.records("status", *flags))
    unpushed = git("rev-list", "--abbrev-commit", "-n3", "--all", "--not", "--remotes", "--tags")
    yield from (f"the commit {commit} in {top}" for commit in unpushed.split())


def _above(path: str) -> Iterator[str]:
    while path := os.path.dirname(path):
        yield path


def _below(root: Path, top: str) -> Iterator[str]:
    for parent, folders, files in os.walk(root / top):
        yield from (os.path.relpath(f"{parent}/{name}", root) for name in (*folders, *files))


def _is_here(folder: Path) -> bool:
    with suppress(OSError):
        return folder.samefile(".")
    return False
