"""The one way by which a branch moves: for `run`, queues, `apply`, `accept` and `undo` alike."""

import threading
from collections.abc import Callable

from ...rules import events
from ...rules.delivery import APPROVALS, may_land, obstacle_to_landing_unasked, reason_to_wait_for, was_as_red_before
from ...rules.events import Ended
from ...rules.findings import reasons
from ...rules.task import Task
from ...rules.text import listing, one_line
from ..base.errors import Cancelled, HguardError
from ..store.journal import Journal
from ..store.locks import locked
from ..store.project import Project
from ..verifier.verify import Verifier
from ..workspace import untracked
from ..workspace.export import changes
from ..workspace.git import GitError
from ..workspace.workspace import Workspace
from . import swap
from .hooks import hook_advice
from .land import Blocked, Conflict, Landing
from .signing import signed, wants_signature
from .survey import Plan
from .target import state_of, unlanded_parents

_ALREADY = "it was applied already"


class RedCombination(HguardError):
    """The work and the project's newer commits do not pass together."""


class Delivery:
    def __init__(
        self, project: Project, journal: Journal, workspace: Workspace, verifier: Callable[[], Verifier]
    ) -> None:
        self._project, self._journal, self._workspace, self._verifier = project, journal, workspace, verifier
        based = journal.last(events.Based)
        assert based
        self._based, self._repository, self._onto = based, workspace.repository, journal.task.onto
        if (queue := journal.task.queue) and not self._repository.is_shadow:
            self._repository.own_files += (queue,)

    def land_unasked(
        self, no_apply: bool, may_have_moved: bool, cancel: threading.Event | None = None
    ) -> Conflict | None:
        """After a session: only onto the project as the user left it or, if it `may_have_moved`, onto newer commits."""
        repository, landing = self._repository, self._landing(self._journal.task.commit)
        self._make_branch(landing)
        if no_apply:
            return None
        try:
            with locked(repository.lock, cancel=cancel):
                state = state_of(repository, self._onto)
                obstacle = obstacle_to_landing_unasked(self._based, state, may_have_moved, not repository.is_shadow)
                if obstacle := reason_to_wait_for(self._parents()) or obstacle:
                    raise HguardError(obstacle)
                self._carry_out(landing, self._checked(landing, landing.plan(state, self._message()), accepted=False))
        except (HguardError, Cancelled) as error:
            self._journal.record(events.Unapplied(str(error) or "the session was stopped, or its deadline passed"))
            return error if isinstance(error, Conflict) else None
        return None

    def apply(self, force: bool, accepting: Ended | None = None) -> str:
        """The user has asked, so the work is combined with whatever is there now.

        Returns how it landed, and then a line for each remark.
        `accepting` is recorded even if the work cannot land for now, but not if it is red together with the project.
        """
        task = self._journal.task
        is_accepted = bool(accepting) or task.verdict == "accepted"
        with locked(self._repository.lock):
            try:
                landing = self._landing(accepting.commit if accepting else task.commit)
                if (parents := self._parents()) and not (force or task.applied):
                    raise Blocked(f"{reason_to_wait_for(parents)}. Land that first, or add --force to go without it")
                state = state_of(self._repository, self._onto)
                plan = landing.plan(state, self._message(), again=task.applied or task.undone)
                if task.applied and plan.result == plan.ours:
                    return _ALREADY
                plan = plan if force else self._checked(landing, plan, is_accepted)
            except HguardError as error:
                if task.applied and isinstance(error, Conflict | GitError) and not self._was_dropped():
                    return f"{_ALREADY}, and the project has changed since"
                if not isinstance(error, RedCombination):
                    self.keep(accepting)
                raise
            self.keep(accepting)
            if (force or is_accepted) and plan.result not in (landing.commit, plan.ours):
                self._journal.record(events.Waived(plan.result))
            return self._carry_out(landing, plan)

    def apply_branch(self, branch: str, force: bool) -> str:
        """Bring the branch that this task was the last to land on into the user's own."""
        git, landed = self._repository.git, self._journal.all(events.Applied)
        with locked(self._repository.lock):
            if not git.succeeds("rev-parse", "--verify", f"refs/heads/{branch}"):
                if self.was_merged_by_hand():
                    return "the project holds the work"
                raise Blocked(f"it is gone. To make it again: git branch {branch} {(landed[-1].commit or '')[:12]}")
            self._onto, state, tip = None, self._repository.state(), git("rev-parse", f"refs/heads/{branch}")
            if state.branch == branch:
                raise Blocked(f"{branch} is checked out. Check out the branch that it is to join")
            landing = Landing(self._workspace, events.Based(git("merge-base", "HEAD", tip)), tip)
            plan = landing.plan(state, f"Merge the branch {branch}")
            if plan.result == plan.ours:
                return "the project holds the work"
            if force:
                self._journal.record(events.Waived(plan.result))
            else:  # whatever was wrong with the branch as its last task left it, the user has approved on the way
                self._recheck(landing, plan, next((one.commit for one in reversed(landed) if one.commit), tip))
            undone = self._journal.last(events.Undone) if self._journal.task.undone else None
            how = self._carry_out(landing, plan)
            if undone:  # the branch has landed, and this task's work still has not
                self._journal.record(undone)
            return how

    def was_merged_by_hand(self) -> bool:
        """The work landed on another branch, and the user's own holds it all the same."""
        applied = self._journal.last(events.Applied)
        return bool(
            self._onto and applied and applied.commit and self._repository.git.is_ancestor(applied.commit, "HEAD")
        )

    def deliver_results(self) -> list[str]:
        """Those in an ignored output_dir, which no branch could take."""
        with locked(self._repository.lock):
            ours = self._repository.snapshot(state := self._repository.state(), with_untracked=True)
            return self._carry_out(self._landing(self._journal.task.commit), Plan(state, ours, ours)).split("\n")[1:]

    def undo(self) -> str:
        """The task's change in reverse, as a commit of its own, and then the files that no commit could give back."""
        task, root = self._journal.task, self._repository.root
        work, landings = self._landing(task.commit).commit, swap.landings(self._workspace.folder)
        with locked(self._repository.lock):
            landing = Landing(self._workspace, events.Based(work, dirty=True), self._based.base, undoes=True)
            plan = landing.plan(state_of(self._repository, self._onto), f"Undo {self._message()}", again=True)
            self._journal.record(events.Waived(plan.result))
            how = self._carry_out(landing, plan).split("\n")[0]
            for saved, swaps in landings[-1:] if not plan.state.is_elsewhere else ():
                in_git = {change.path for change in changes(self._workspace.imports, self._based.base, work)}
                own = [one for one in swaps if not (plan.moves_branch and one.path in in_git)]
                with self._repository.settled():
                    left = [path for path in swap.put_back(root, own, saved) if path not in in_git]
                how += f". You have changed {listing(left)} since, so that stays" if left else ""
        return how

    def keep(self, accepting: Ended | None) -> None:
        """Put the work on a branch of its own."""
        if accepting:
            self._journal.record(accepting)
        self._make_branch(self._landing(self._journal.task.commit))

    def _was_dropped(self) -> bool:
        """The commit that landed is no longer in the history."""
        applied = self._journal.last(events.Applied)
        return bool(
            applied and applied.commit and not self._repository.git.is_ancestor(applied.commit, self._onto or "HEAD")
        )

    def _checked(self, landing: Landing, plan: Plan, accepted: bool) -> Plan:
        if plan.result in (landing.commit, plan.ours) or (not plan.is_clean and landing.is_as_the_task_found_it(plan)):
            return plan
        self._journal.note("The project has changed, so the work is checked again together with it.")
        self._recheck(landing, plan, landing.commit if accepted else None)
        return plan

    def _recheck(self, landing: Landing, plan: Plan, accepted: str | None) -> None:
        evidence = self._verifier().recheck(plan.ours, plan.result, accepted)
        self._journal.record(evidence)
        # Uncommitted work is often red halfway, which is not the task's doing, and no branch moves.
        if evidence.outcome != "verified" and (plan.is_clean or not was_as_red_before(evidence)):
            why = reasons(evidence.findings, "fail") or reasons(evidence.findings, "review")
            newer = "newer commits" if plan.is_clean else "your uncommitted work"
            alone = ", nor does the project without it" if was_as_red_before(evidence) else ""
            raise RedCombination(f"together with {newer} it does not pass ({self._journal.mask(why)}){alone}")
        if not landing.is_as_planned(plan, state_of(self._repository, self._onto)):
            raise HguardError("the project changed again while the work was checked")

    def _parents(self) -> list[Task]:
        return unlanded_parents(self._project, self._journal.task)

    def _make_branch(self, landing: Landing) -> None:
        # A branch would also publish the work that it builds on.
        is_vouched_for = all(parent.status == "completed" for parent in self._parents())
        if is_vouched_for and not self._journal.task.branch and landing.has_changes():
            self._permit(landing.commit)
            self._journal.record(events.Branched(landing.make_branch(self._journal.task_id)))

    def _carry_out(self, landing: Landing, plan: Plan) -> str:
        how, moves_to, remarks = landing.how(plan), plan.result if plan.moves_branch else None, []
        self._permit(moves_to or (plan.result if landing.undoes else self._journal.task.commit or ""))
        landing.hand_over(plan)
        if moves_to and not self._repository.is_shadow:
            evidence = self._journal.last(events.Evidence)
            remarks = hook_advice(self._repository, [check.command for check in evidence.checks] if evidence else [])
            if wants_signature(self._repository):
                try:
                    moves_to, how = self._sign(plan), f"{how}, signed"
                except GitError as error:
                    how += ", unsigned"
                    said = one_line(str(error).partition(": ")[2], 200)
                    redo = f"git rebase --force-rebase --rebase-merges {(plan.state.head or '--root')[:12]}"
                    remarks.append(f"The commits could not be signed without a prompt ({said}). To sign them: {redo}")
        remarks = [*landing.carry_out(plan, self._journal, how, moves_to), *remarks]
        for remark in remarks:
            self._journal.note(remark)
        return "\n".join([how, *remarks])

    def _sign(self, plan: Plan) -> str:
        with self._workspace.scratch("sign") as scratch:
            commit = signed(self._repository, plan.state.head, plan.result, scratch)
        assert self._repository.git.tree(commit) == self._repository.git.tree(plan.result)
        self._journal.record(events.Rewritten(commit, plan.result, "signed"))
        self._permit(commit)
        return commit

    def _permit(self, commit: str) -> None:
        task, history = self._journal.task, (event.body for event in self._journal.events(*APPROVALS))
        if not may_land(task, commit, history):
            raise HguardError(f"The ledger does not show {commit[:12]} as verified or accepted for {task.id}")

    def _landing(self, commit: str | None) -> Landing:
        """Of this commit, or of its stand-in if the agent has committed untracked files of the user's."""
        assert commit
        known = {one.original: one.commit for one in self._journal.all(events.Rewritten) if one.how == "stripped"}
        stand_in = known.get(commit) or untracked.stripped(self._workspace, self._based.base, commit, self._message())
        if stand_in and commit not in known:
            self._journal.record(events.Rewritten(stand_in, commit, "stripped"))
        return Landing(self._workspace, self._based, stand_in or commit)

    def _message(self) -> str:
        return f"{self._journal.task_id}: {self._journal.task.title}"
