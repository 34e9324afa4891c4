"""The one way by which a branch moves: for `run`, queues, `apply` and `accept` alike."""

from collections.abc import Callable

from ...rules import events
from ...rules.delivery import APPROVALS, may_land, obstacle_to_landing_unasked
from ...rules.events import Ended
from ...rules.verdict.findings import reasons
from ...sandbox.files import remove_tree
from ..base.errors import Cancelled, HguardError
from ..store.journal import Journal
from ..verifier.verify import Verifier
from ..workspace.workspace import Workspace
from .land import Landing, Plan


class RedCombination(HguardError):
    """The work and the project's newer commits do not pass together."""


class Delivery:
    def __init__(self, journal: Journal, workspace: Workspace, verifier: Callable[[], Verifier]) -> None:
        self._journal, self._workspace, self._verifier = journal, workspace, verifier
        based = journal.last(events.Based)
        assert based
        self._based = based

    def land_unasked(self, no_apply: bool, may_have_moved: bool) -> None:
        """After a session: only onto the project as the user left it or, for a queue, onto newer commits."""
        repository, landing = self._workspace.repository, self._landing(self._journal.task.commit)
        self._make_branch(landing)
        if no_apply:
            return
        try:
            with landing.alone():
                state = repository.state()
                if obstacle := obstacle_to_landing_unasked(
                    self._based, state, may_have_moved, not repository.is_shadow
                ):
                    raise HguardError(obstacle)
                self._carry_out(landing, self._checked(landing, landing.plan(state, self._message()), accepted=False))
        except (HguardError, Cancelled) as error:
            self._journal.record(events.Unapplied(str(error) or "the session ended first"))

    def apply(self, force: bool, accepting: Ended | None = None) -> str:
        """The user has asked, so the work is combined with whatever is there now. Returns how it landed.

        `accepting` is recorded even if the work cannot land for now, but not if it is red together with the project.
        """
        task = self._journal.task
        landing = self._landing(accepting.commit if accepting else task.commit)
        is_accepted = bool(accepting) or task.verdict == "accepted"
        with landing.alone():
            if self._journal.task.applied:
                return "it was applied already"
            try:
                plan = landing.plan(self._workspace.repository.state(), self._message())
                plan = plan if force else self._checked(landing, plan, is_accepted)
            except HguardError as error:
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

    def _checked(self, landing: Landing, plan: Plan, accepted: bool) -> Plan:
        """Work that only joins the user's uncommitted work moves no branch, and is theirs to test."""
        if plan.result in (landing.commit, plan.ours) or (not plan.is_clean and plan.state.head == self._based.head):
            return plan
        self._journal.note("Newer commits have landed, so the work is checked again together with them.")
        evidence = self._verifier().recheck(plan.ours, plan.result, landing.commit if accepted else None)
        self._journal.record(evidence)
        if evidence.outcome != "verified":
            why = reasons(evidence.findings, "fail") or reasons(evidence.findings, "review")
            raise RedCombination(f"together with newer commits it does not pass ({self._journal.mask(why)})")
        if not landing.is_as_planned(plan):
            raise HguardError("the project changed again while the work was checked")
        return plan

    def _make_branch(self, landing: Landing) -> None:
        if not self._journal.task.branch and landing.has_changes():
            self._permit(landing.commit)
            self._journal.record(events.Branched(landing.make_branch(self._journal.task_id)))

    def _carry_out(self, landing: Landing, plan: Plan) -> str:
        moves_to = plan.result if plan.is_clean and plan.result != plan.ours else None
        self._permit(moves_to or landing.commit)
        how = landing.carry_out(plan)
        self._journal.record(events.Applied(how, moves_to))
        remove_tree(self._workspace.folder.outputs)
        return how

    def _permit(self, commit: str) -> None:
        task, history = self._journal.task, (event.body for event in self._journal.events(*APPROVALS))
        if not may_land(task, commit, history):
            raise HguardError(f"The ledger does not show {commit[:12]} as verified or accepted for {task.id}")

    def _landing(self, commit: str | None) -> Landing:
        assert commit
        return Landing(self._workspace, self._based, commit)

    def _message(self) -> str:
        return f"{self._journal.task_id}: {self._journal.task.title}"
