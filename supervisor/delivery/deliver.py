"""The landings that there are. They differ only in their tasks and their target."""

import threading
from collections.abc import Callable, Sequence

from ...rules.delivery import obstacle_to_landing_unasked, reason_to_wait_for
from ...rules.events import Ended, Unapplied
from ..base.errors import Cancelled, HguardError
from ..store.locks import locked
from ..verifier.verify import Verifier
from .land import Landing, RedCombination
from .merge import Conflict, Patch
from .results import Blocked
from .target import state_of
from .work import Work, sharing_with, unlanded_parents

MakeVerifier = Callable[[], Verifier]


def land_unasked(
    work: Work, verifier: MakeVerifier, may_have_moved: bool, cancel: threading.Event | None = None
) -> Conflict | None:
    """After a session: only onto the project as the user left it or, if it `may_have_moved`, onto newer commits."""
    task, repository, landing = work.task, work.workspace.repository, Landing([work], verifier)
    try:
        with locked(repository.lock, cancel=cancel):
            branch = task.onto or (work.based.start_branch if task.queue else None)
            state = state_of(repository, branch, may_make=bool(task.onto))
            obstacle = obstacle_to_landing_unasked(work.based, state, may_have_moved, not repository.is_shadow)
            if obstacle := reason_to_wait_for(unlanded_parents(work.project, task)) or obstacle:
                raise HguardError(obstacle)
            landing.land(landing.plan(state, [work.patch], in_files=not (task.onto and state.is_elsewhere)))
    except (HguardError, Cancelled) as error:
        work.journal.record(Unapplied(str(error) or "the session was stopped, or its deadline passed"))
        return error if isinstance(error, Conflict) else None
    return None


def land_task(work: Work, verifier: MakeVerifier, force: bool, accepting: Ended | None = None) -> list[str]:
    """The user has asked, so the work is combined with whatever is there now. Returns nothing if it is there already.

    `accepting` is recorded even if the work cannot land for now, but not if it is red together with the project.
    """
    task, repository, landing = work.task, work.workspace.repository, Landing([work], verifier)
    waived = work.commit if accepting or task.verdict == "accepted" else None
    with locked(repository.lock):
        try:
            if (parents := unlanded_parents(work.project, task)) and not (force or task.applied):
                raise Blocked(f"{reason_to_wait_for(parents)}. Land that first, or add --force to go without it")
            plan = landing.plan(state_of(repository, task.onto, may_make=True), [work.patch])
            if task.applied and plan.is_empty:
                return []
            if not force:
                landing.check(plan, waived)
        except HguardError as error:
            if not isinstance(error, RedCombination):
                keep(work, accepting)
            raise
        keep(work, accepting)
        return landing.carry_out(plan, is_waived=force or bool(waived))


def keep(work: Work, accepting: Ended | None = None) -> None:
    """Put the work on a branch of its own."""
    if accepting:
        work.journal.record(accepting)
    work.make_branch()


def land_branch(
    works: Sequence[Work], verifier: MakeVerifier, patch: Patch, last: str | None, force: bool
) -> list[str]:
    """Whatever was wrong with the branch at `last`, where hguard left it, the user has approved on the way."""
    repository, landing = works[-1].workspace.repository, Landing(works, verifier)
    with locked(repository.lock):
        return landing.land(landing.plan(repository.state(), [patch]), force, last)


def take_back(work: Work, verifier: MakeVerifier, force: bool) -> list[str]:
    """What failed before the task, as the test that it mended did, may fail again."""
    repository, landing = work.workspace.repository, Landing([work], verifier, undoes=True)
    with locked(repository.lock):
        work.take_results_back_in()
        plan = landing.plan(state_of(repository, work.task.onto), [work.reversal], keeping=sharing_with(work))
        if plan.is_empty and (plan.in_files or work.marks().files):
            raise Blocked(
                f"nothing of it is {'in your files' if plan.in_files else f'on {plan.state.branch}'} as it was"
            )
        return landing.land(plan, force, work.patch.before)
