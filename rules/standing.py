"""Where a completed task's work stands: from what the ledger says was tried, and what the project holds."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from typing import NamedTuple

from .events import Applied, Based, Branched, Conflicted, Started, Undone
from .stored import Event
from .task import Task

TRAIL_EVENTS = (Started, Based, Branched, Conflicted, Applied, Undone)


class Trail(NamedTuple):
    """Where a task's work was meant to go, and where it was put."""

    began: int = 0  # the id of the event that gave it its base
    branch: str | None = None  # its own
    onto: str | None = None
    home: str | None = None  # the user's branch that it began on, or last landed on
    last: Applied | Undone | None = None
    is_delivered: bool = False  # into the user's files
    stacked: tuple[int, str] | None = None  # the id and the commit of its last move of `onto`

    @property
    def was_undone(self) -> bool:
        return isinstance(self.last, Undone)


class Found(NamedTuple):
    """The project's answer."""

    is_own: bool  # the user's files or their branch hold its commits' change
    is_committed: bool  # their branch does
    is_stacked: bool  # the branch of --onto does
    has_files: bool  # it has such a change at all
    has_results: bool  # none of those is missing
    was_reverted: Callable[[], bool]
    branches: Collection[str]


def trail_of(history: Iterable[Event]) -> Trail:
    trail = Trail()
    for event in history:
        match body := event.body:
            case Started():
                trail = trail._replace(onto=body.onto)
            case Based():
                trail = trail._replace(began=event.id, home=None if trail.onto else body.start_branch)
            case Branched() | Conflicted():
                trail = trail._replace(branch=body.branch if isinstance(body, Branched) else None)
            case Applied() | Undone():
                is_delivered = isinstance(body, Applied) if body.in_files else trail.is_delivered
                trail = trail._replace(last=body, is_delivered=is_delivered)
                if not trail.onto or (body.in_files and body.branch != trail.onto):
                    trail = trail._replace(home=body.branch or trail.home)
                elif body.commit:
                    trail = trail._replace(stacked=(event.id, body.commit))
    return trail


def standing(task: Task, trail: Trail, found: Found) -> Task:
    task = replace(task, branch=trail.branch if trail.branch in found.branches else None)
    last, onto = trail.last, trail.onto if trail.onto in found.branches else None
    is_last_on_the_stack = bool(last and trail.onto and (last.branch == trail.onto or not last.in_files))
    is_own = found.is_own and (found.has_files or not is_last_on_the_stack or not trail.was_undone)
    if is_own and found.has_results:
        return replace(task, applied=True, undone=False, onto=None)
    if found.has_files:
        is_taken_out = trail.was_undone or (not is_own and found.was_reverted())
    else:
        is_taken_out = trail.was_undone or trail.is_delivered
    if is_taken_out and not is_last_on_the_stack:
        return replace(task, applied=False, undone=True, onto=None)
    if found.is_stacked and (found.has_files or (is_last_on_the_stack and not trail.was_undone)):
        return replace(task, applied=True, undone=False, onto=onto)
    return replace(task, applied=False, undone=is_taken_out, onto=None if is_own and found.has_files else onto)
