"""Whether work may land."""

from collections.abc import Iterable
from typing import NamedTuple

from . import events
from .events import Based, Body
from .task import Task

APPROVALS = (events.Evidence, events.Ended, events.Waived)


class TreeState(NamedTuple):
    """The user's working tree at one moment."""

    head: str | None
    branch: str | None
    dirty: list[str]  # changed or new, less the record
    ignored: list[str]  # by git; and untracked dependencies, caches, secrets and nested repositories
    unmerged: bool


def is_waiting(task: Task) -> bool:
    """It has work that may land, and has not."""
    return task.status == "completed" and bool(task.commit) and not task.applied


def may_land(task: Task, commit: str, history: Iterable[Body]) -> bool:
    """Only if the record shows both the task's own commit and this one, which holds it, as verified or accepted."""
    approved = set()
    for body in history:
        match body:
            case events.Evidence(outcome="verified") | events.Ended(verdict="accepted") | events.Waived():
                approved.add(body.commit)
    return task.status == "completed" and task.commit is not None and {task.commit, commit} <= approved


def obstacle_to_landing_unasked(based: Based, now: TreeState, may_have_moved: bool, has_git: bool) -> str | None:
    """Unless the user asks, work lands only on the project as they left it."""
    if based.dirty:
        return "there was uncommitted work when the task began, and the branch holds a snapshot of it"
    if now.dirty:
        return "there is uncommitted work"
    if now.branch != based.start_branch:
        return "another branch is checked out now"
    if now.head != based.head and not may_have_moved:
        return "the branch has moved meanwhile" if has_git else "the folder has changed meanwhile"
    return None
