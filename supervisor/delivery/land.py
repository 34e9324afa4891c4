"""How verified or accepted work reaches the user's project: whole, or not at all."""

import os
import re
import shutil
from collections.abc import Sequence

from ...rules.delivery import TreeState, fate, reason_to_wait, refusal
from ...rules.events import Applied, Based, Undone
from ...rules.text import listing
from ...sandbox.files import remove_tree
from ..base.errors import HguardError, MachineError
from ..store.journal import Journal
from ..workspace import outputs, untracked
from ..workspace.export import changes, hand_over
from ..workspace.git import GitError
from ..workspace.workspace import Workspace
from .intent import Intent, Move
from .survey import Plan, Survey
from .swap import look, place_to_save, save


class Conflict(HguardError):
    def __init__(self, paths: Sequence[str]) -> None:
        super().__init__(f"it conflicts with changes in {listing(paths)}")


class Blocked(HguardError):
    """It can land once the user has done what the message says. A merge by hand is no remedy."""


class Landing:
    """One task's work, and the project that it goes to."""

    def __init__(self, workspace: Workspace, base: Based, commit: str, undoes: bool = False) -> None:
        self.undoes, self._has_branch = undoes, False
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
        self._repository.set_own_ref(f"refs/heads/{free}", self.commit)
        self._has_branch = True
        return free

    def has_changes(self) -> bool:
        return self._imports.tree(self._base.base) != self._imports.tree(self.commit)

    def is_as_planned(self, plan: Plan, now: TreeState) -> bool:
        tree = self._imports.tree(self._repository.snapshot(now, with_untracked=True))
        was = (self._imports.tree(plan.ours), plan.state.head, plan.state.branch, None)
        return (tree, now.head, now.branch, now.operation) == was

    def is_as_the_task_found_it(self, plan: Plan) -> bool:
        theirs, root = untracked.kept(self._folder), self._repository.root
        differing = set(self._imports.records("diff-tree", "-r", "--name-only", self._base.base, plan.ours))
        return differing <= set(theirs.paths) and all(
            look(theirs.folder.resolve(), path) == look(root, path) for path in theirs.paths
        )

    def plan(self, state: TreeState, message: str, again: bool = False) -> Plan:
        """Work out the result, and change nothing. `again` goes by content, whatever the history says."""
        if wait := reason_to_wait(state):
            raise Blocked(wait)
        ours, base = self._repository.snapshot(state, with_untracked=True), self._base.base
        descends = self._imports.is_ancestor(base, self.commit)  # accepted work need not
        holds_it = ours == self.commit or (ours != base and self._imports.is_ancestor(self.commit, ours))
        is_in_history = descends and bool(state.head) and holds_it
        if is_in_history and not again:
            return Plan(state, ours, ours)
        # The snapshot of the user's uncommitted work is kept out of their history.
        keeps_commits = descends and not self._base.dirty and not is_in_history
        if keeps_commits and (ours == base or not (state.head or state.dirty)):
            return Plan(state, ours, self.commit)
        tree = self._combine(ours)
        if tree == self._imports.tree(ours):
            return Plan(state, ours, ours)
        merges = keeps_commits and self._imports.is_ancestor(base, ours)
        return Plan(state, ours, self._imports.commit(tree, [ours, self.commit] if merges else [ours], message))

    def hand_over(self, plan: Plan) -> None:
        if plan.result != plan.ours and not (self._has_branch and plan.result == self.commit):
            hand_over(self._workspace, self._git, plan.result, [plan.ours, self._base.base])

    def how(self, plan: Plan) -> str:
        if self.undoes:
            is_commit = plan.moves_branch and not self._repository.is_shadow
            return f"reverted on {plan.state.branch or 'HEAD'}" if is_commit else "taken out of your files"
        if plan.result == plan.ours:
            return (
                "written to the folder"
                if self._folder.outputs.is_dir() and not plan.state.is_elsewhere
                else "the project holds the work"
            )
        if self._repository.is_shadow:
            return "written to the folder"
        if not plan.is_clean:
            return "added to the uncommitted work"
        return f"{'fast-forwarded' if plan.result == self.commit else 'merged into'} {plan.state.branch or 'HEAD'}"

    def carry_out(self, plan: Plan, journal: Journal, how: str, moves_to: str | None) -> list[str]:
        """Land what has been handed over, and record it. Returns what the user should know of their files."""
        if plan.state.is_elsewhere:
            if moves_to:
                self._repository.set_own_ref(f"refs/heads/{plan.state.branch}", moves_to, plan.ours)
            journal.record((Undone if self.undoes else Applied)(how, moves_to))
            return []
        root, changed = self._repository.root, changes(self._imports, plan.ours, plan.result)
        if shutil.disk_usage(root).free < 3 * sum(change.size + 4096 for change in changed) + 2**20:
            raise MachineError(
                f"There is too little disk space to apply the work to {root}. Free some, then try again."
            )
        with self._repository.settled() as lock, self._workspace.scratch("landing") as staging:
            survey = Survey(self._workspace, plan, changed, staging.resolve())
            if why := refusal(survey.occupants):
                raise Blocked(why)
            swaps, saved, state = survey.swaps(), place_to_save(self._folder), plan.state
            outputs.keep_diff(self._workspace)
            try:
                save(root, swaps, saved)
            except BaseException:
                remove_tree(saved)
                raise
            before = len(journal.events(Applied, Undone))
            intent = Intent(
                journal.task_id, how, state.head, state.branch, moves_to, saved.name, swaps, before, self.undoes
            )
            try:
                Move(self._repository, self._folder, journal, intent, lock).carry_out(staging)
            except PermissionError as error:
                raise Blocked(f"{os.path.dirname(error.filename)} cannot be written. Put that right") from None
        kept = {one.path for one in survey.occupants if one.holding == "untracked" and fate(one) == "keep"}
        kept.update(path for path in untracked.removed(self._folder) if os.path.lexists(root / path))
        remarks = [f"The agent removed {listing(sorted(kept))}. That is untracked, so it was kept."] if kept else []
        if replaced := sorted(swap.path for swap in swaps if swap.is_only_copy):
            remarks.append(f"What was replaced is saved in {saved}: {listing(replaced)}")
        return remarks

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
