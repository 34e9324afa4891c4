"""What keeps a queue's branch from the user's own: a check with `when: last` that has not passed."""

import shlex
from typing import NamedTuple

from ...rules.delivery import last_failure
from ...rules.events import LastChecks
from ...rules.text import listing
from ..store.project import Journal, Project


class HeldBack(NamedTuple):
    why: str
    command: str
    culprit: str | None = None  # the task with which it began to fail
    output: str = ""


def held_back(project: Project, branch: str) -> HeldBack | None:
    tasks = [task for task in project.ledger.tasks(project.id, ["completed"]) if task.applied and task.onto == branch]
    if not (names := [*dict.fromkeys(name for task in tasks for name in task.postponed)]):
        return None
    apply, ids = f"hguard apply {shlex.quote(branch)}", {task.id for task in tasks}
    # What was found with other tasks on the branch no longer holds.
    runs = [run for run in Journal(project, tasks[-1].id).all(LastChecks) if set(run.tasks) == ids and run.failure]
    if not runs:
        return HeldBack(f"{listing(names)} has not passed there yet, and runs before the work reaches you", apply)
    run = runs[-1]
    command = f"hguard undo {run.culprit}" if run.culprit else f"{apply} --force" if run.is_old else apply
    return HeldBack(last_failure(run), command, run.culprit, run.output)
