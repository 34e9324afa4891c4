"""How verified or accepted work reaches the user's project: whole, or not at all."""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from ...rules.delivery import TreeState
from ...rules.events import Based
from ...rules.text import listing
from ...rules.verdict.claim import Change
from ..base.errors import HguardError, MachineError
from ..store.locks import locked
from ..workspace import outputs
from ..workspace.export import changes, hand_over
from ..workspace.git import GitError, nul_separated
from ..workspace.workspace import Workspace


class Conflict(HguardError):
    def __init__(self, paths: Sequence[str]) -> None:
        super().__init__(f"it conflicts with changes in {listing(paths)}")


class Plan(NamedTuple):
    state: TreeState
    ours: str  # the user's working tree, as a commit
    result: str  # the same with the task's changes

    @property
    def is_clean(self) -> bool:
        return self.ours == self.state.head or not (self.state.head or self.state.dirty)


class Landing:
    """One task's work, and the project that it goes to."""

    def __init__(self, workspace: Workspace, base: Based, commit: str) -> None:
        self._repository, self._folder, self._imports = workspace.repository, workspace.folder, workspace.imports
        self._workspace, self._base, self.commit, self._git = workspace, base, commit, workspace.repository.git

    def make_branch(self, task_id: str) -> str:
        """Never moves a branch that is there already, as after a ledger was removed."""
        hand_over(self._workspace, self._git, self.commit, [self._base.base])
        taken = self._git("for-each-ref", "--format=%(refname:lstrip=2) %(objectname)", "refs/heads/hguard")
        branches = dict(line.split(" ") for line in taken.splitlines())
        name = f"hguard{'-' if 'hguard' in branches else '/'}{task_id}"
        names = (name, *(f"{name}-{number}" for number in range(2, len(branches) + 2)))
        free = next(name for name in names if branches.get(name, self.commit) == self.commit)
        self._git("update-ref", f"refs/heads/{free}", self.commit)
        return free

    @contextmanager
    def alone(self) -> Iterator[None]:
        """One landing at a time in a project."""
        with locked(self._repository.lock) as lock:
            self._git = self._repository.git._replace(holding=[lock])
            try:
                yield
            finally:
                self._git = self._repository.git

    def has_changes(self) -> bool:
        return self._imports.tree(self._base.base) != self._imports.tree(self.commit)

    def is_as_planned(self, plan: Plan) -> bool:
        now = self._repository.state()
        is_same_tree = self._imports.tree(self._repository.snapshot(now)) == self._imports.tree(plan.ours)
        return is_same_tree and (now.head, now.branch) == (plan.state.head, plan.state.branch)

    def plan(self, state: TreeState, message: str) -> Plan:
        """Work out the result, and change nothing. Raises Conflict."""
        if state.unmerged:
            raise Conflict(["a merge that is not finished"])
        ours, base = self._repository.snapshot(state), self._base.base
        descends = self._imports.is_ancestor(base, self.commit)  # accepted work need not
        if descends and state.head and self._imports.is_ancestor(self.commit, state.head):
            return Plan(state, ours, ours)
        if descends and (ours == base or not (state.head or state.dirty or self._base.dirty)):
            return Plan(state, ours, self.commit)
        tree = self._combine(ours)
        if tree == self._imports.tree(ours):
            return Plan(state, ours, ours)
        # The snapshot of the user's uncommitted work is kept out of their history.
        merges = descends and not self._base.dirty and self._imports.is_ancestor(base, ours)
        return Plan(state, ours, self._imports.commit(tree, [ours, self.commit] if merges else [ours], message))

    def carry_out(self, plan: Plan) -> str:
        """Returns how the work was applied."""
        root = self._repository.root
        changed = changes(self._imports, plan.ours, plan.result)
        if in_the_way := self._untracked_in_the_way(changed) + outputs.conflicts(self._folder, root):
            # No Conflict, whose remedy is git merge: that would overwrite them.
            raise HguardError(
                f"The work would overwrite {listing(in_the_way)}, of which git has no copy. "
                "Move that away, then run hguard apply."
            )
        absent = [change.path for change in changed if change.status != "A" and not _stamp(root / change.path)]
        if absent and not plan.is_clean:
            raise HguardError(f"{listing(absent)} is outside your sparse checkout. Commit or stash your work first.")
        if shutil.disk_usage(root).free < 3 * sum(change.size + 4096 for change in changed) + 2**20:
            raise MachineError(
                f"There is too little disk space to apply the work to {root}. Free some, then try again."
            )
        with self._repository.settled(), outputs.delivered(self._folder, root):
            if plan.result == plan.ours:
                return "the project holds the work"
            hand_over(self._workspace, self._git, plan.result, [plan.ours, self._base.base])
            before = {change.path: _stamp(root / change.path) for change in changed}
            modes = {change.path: outputs.mode(root / change.path) for change in changed}
            try:
                how = self._move(plan)
            except HguardError:
                self._roll_back(plan.ours, [c for c in changed if _stamp(root / c.path) != before[c.path]])
                raise
            # "Stop tracking .env" must not take the user's file away.
            gone = [c.path for c in changed if c.status == "D" and outputs.is_vacant(root / c.path)]
            self._restore(plan.ours, untracked := self._repository.ignored_among(gone))
            for path in (*untracked, *(c.path for c in changed if c.status == "M" and c.is_file)):
                _keep_permissions(root / path, modes[path])
            return how

    def _move(self, plan: Plan) -> str:
        if plan.is_clean:
            self._git("merge", "--ff-only", "--quiet", "--no-autostash", "--no-verify-signatures", plan.result)
            if self._repository.is_shadow:
                return "written to the folder"
            return f"{'fast-forwarded' if plan.result == self.commit else 'merged into'} {plan.state.branch or 'HEAD'}"
        with self._git.own_index(plan.ours, self._repository.scratch) as git:
            git.succeeds("update-index", "-q", "--refresh")
            git("read-tree", "-m", "-u", "--no-sparse-checkout", plan.ours, plan.result)
        return "added to the uncommitted work"

    def _combine(self, ours: str) -> str:
        patch = self._imports.raw("diff-tree", "-r", "-p", "--binary", "--full-index", self._base.base, self.commit)
        with self._imports.own_index(ours, self._repository.scratch) as git:
            try:
                if patch:
                    git("apply", "--cached", "--3way", "--whitespace=nowarn", stdin=patch)
            except GitError as error:
                unmerged = [record.partition("\t")[2] for record in git.records("ls-files", "--unmerged")]
                named = re.findall(r"error: ([^:]+): (?:patch does not|does not exist|already exists)", str(error))
                named += re.findall(r"'(.+?)' appears as both a file and as a directory", str(error))
                raise Conflict(sorted({*unmerged, *named}) or ["the project"]) from None
            return git("write-tree")

    def _untracked_in_the_way(self, changed: Sequence[Change]) -> list[str]:
        """git overwrites ignored files without asking, and the user's .env is one."""
        root, removed = self._repository.root, {change.path for change in changed if change.status == "D"}

        def occupants(path: str) -> list[str]:
            if outputs.is_real_folder(root / path):
                return [str(file.relative_to(root)) for file in (root / path).rglob("*") if not file.is_dir()]
            nearest = next(file for file in (root / path, *(root / path).parents) if os.path.lexists(file))
            return [] if outputs.is_real_folder(nearest) else [str(nearest.relative_to(root))]

        return [
            name for change in changed if change.status == "A" for name in occupants(change.path) if name not in removed
        ]

    def _roll_back(self, ours: str, changed: Sequence[Change]) -> None:
        """Undo what a failed checkout wrote, and nothing that the user wrote meanwhile."""
        root, restore = self._repository.root, []
        for change in changed:
            file = root / change.path
            with suppress(OSError):
                if change.is_file and file.resolve() == file and file.is_file():
                    written = self._imports.raw("cat-file", "blob", change.blob).startswith(file.read_bytes())
                else:
                    written = change.link is not None and file.is_symlink() and os.readlink(file) == change.link
                if written:
                    file.unlink()
            if change.status != "A" and not os.path.lexists(file):
                restore.append(change.path)
        self._restore(ours, restore)

    def _restore(self, ours: str, paths: Sequence[str]) -> None:
        if paths:
            with self._git.own_index(ours, self._repository.scratch) as git:
                git("checkout-index", "-q", "-z", "--stdin", stdin=nul_separated(paths))


def _keep_permissions(file: Path, old: int) -> None:
    """git writes a file anew, which would let everyone read a private one. Only whether it runs is git's to say."""
    with suppress(OSError):
        if old and (new := outputs.mode(file)) != old and not file.is_symlink():
            runs = old & 0o111 or (old & 0o444) >> 2
            file.chmod(old & 0o666 | (runs if new & 0o100 else 0))


def _stamp(path: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        status = path.lstat()
        return status.st_ino, status.st_ctime_ns
    return None
