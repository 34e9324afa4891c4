"""What became of a task and its work, in the same word wherever it is shown."""

from typing import NamedTuple

from ...rules.delivery import is_waiting
from ...rules.task import Task


class Outcome(NamedTuple):
    word: str
    tone: str


def outcome_of(task: Task) -> Outcome:
    match task.status:
        case "active":
            return Outcome("running", "info")
        case "needs-review":
            return Outcome({"answer": "asks", "review": "to review", None: "replied"}[task.needs], "warn")
        case "incomplete":
            return Outcome("failed", "bad")
        case "declined":
            return Outcome("declined", "quiet")
    if task.undone:
        return Outcome("undone", "quiet")
    if is_waiting(task):
        return Outcome("not landed", "warn")
    if task.applied and task.onto:
        return Outcome("on branch", "info")
    return Outcome("accepted" if task.verdict == "accepted" else "landed" if task.applied else "completed", "good")
