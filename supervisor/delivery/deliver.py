"""The one way by which a branch moves: for `run`, queues, `apply` and `accept` alike."""

from collections.abc import Callable

from ...rules import events
from ...rules.delivery import APPROVALS, may_land, obstacle_to_landing_unasked, was_as_red_before
from ...rules.events import Ended
from ...rules.text import one_line
from ...rules.verdict.findings import reasons
from ..base.errors import Cancelled, HguardError
from ..store.journal import Journal
from ..store.locks import locked
from ..verifier.verify import Verifier
from ..workspace import untracked
from ..workspace.git import GitError
from ..workspace.workspace import Workspace
from .hooks import hook_advice
from .land import Conflict, Landing
from .signing import signed, wants_signature
from .survey import Plan

_ALREADY = "it was applied already"


class RedCombination(HguardError):
    """The work and the project's newer commits do not pass together."""


class Delivery:
    def __init__(self, journal: Journal, workspace: Workspace, verifier: Callable[[], Verifier]) -> None:
        self._journal, self._workspace, self._verifier = journal, workspace, verifier
        based = journal.last(events.Based)
        assert based
        self._based, self._repository = based, workspace.repository
        if (queue := journal.task.queue) and not self._repository.is_shadow:
            self._repository.own_files += (queue,)

    def land_unasked(self, no_apply: bool, may_have_moved: bool) -> None:
        """After a session: only onto the project as the user left it or, for a queue, onto newer commits."""
        repository, landing = self._repository, self._landing(self._journal.task.commit)
        self._make_branch(landing)
        if no_apply:
            return
        try:
            with locked(repository.lock):
                state = repository.state()
                if obstacle := obstacle_to_landing_unasked(
                    self._based, state, may_have_moved, not repository.is_shadow
                ):
                    raise HguardError(obstacle)
                self._carry_out(landing, self._checked(landing, landing.plan(state, self._message()), accepted=False))
        except (HguardError, Cancelled) as error:
            self._journal.record(events.Unapplied(str(error) or "the session ended first"))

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
                plan = landing.plan(self._repository.state(), self._message(), again=task.applied)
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

    def keep(self, accepting: Ended | None) -> None:
        """Put the work on a branch of its own."""
        if accepting:
            self._journal.record(accepting)
        self._make_branch(self._landing(self._journal.task.commit))

    def _was_dropped(self) -> bool:
        """The commit that landed is no longer in the history."""
        applied = self._journal.last(events.Applied)
        return bool(applied and applied.commit and not self._repository.git.is_ancestor(applied.commit, "HEAD"))

    def _checked(self, landing: Landing, plan: Plan, accepted: bool) -> Plan:
        if plan.result in (landing.commit, plan.ours) or (not plan.is_clean and landing.is_as_the_task_found_it(plan)):
            return plan
        self._journal.note("The project has changed, so the work is checked again together with it.")
        evidence = self._verifier().recheck(plan.ours, plan.result, landing.commit if accepted else None)
        self._journal.record(evidence)
        # Uncommitted work is often red halfway, which is not the task's doing, and no branch moves.
        if evidence.outcome != "verified" and (plan.is_clean or not was_as_red_before(evidence)):
            why = reasons(evidence.findings, "fail") or reasons(evidence.findings, "review")
            newer = "newer commits" if plan.is_clean else "your uncommitted work"
            raise RedCombination(f"together with {newer} it does not pass ({self._journal.mask(why)})")
        if not landing.is_as_planned(plan):
            raise HguardError("the project changed again while the work was checked")
        return plan

    def _make_branch(self, landing: Landing) -> None:
        if not self._journal.task.branch and landing.has_changes():
            self._permit(landing.commit)
            self._journal.record(events.Branched(landing.make_branch(self._journal.task_id)))

    def _carry_out(self, landing: Landing, plan: Plan) -> str:
        how, moves_to, remarks = landing.how(plan), plan.result if plan.moves_branch else None, []
        self._permit(moves_to or landing.commit)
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
