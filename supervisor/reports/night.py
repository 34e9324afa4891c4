"""The morning's report, in any medium: which tasks are in it and in what order, and what is said of them all."""

import os
import shlex
from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from ...rules.task import Task, task_number, timestamp
from ...rules.text import counted, listing, one_line
from ..store.project import Project
from .pending import Pending, pending_tasks
from .view import TaskView, held_back
from .words import few, holding, outcome_of, spent

_TITLES = {"needs_you": "Needs you", "failed": "Failed", "pending": "Never started", "running": "Running"}
_TITLES |= {"done": "Done"}
_DAY = 86400


class Branch(NamedTuple):
    """One that `--onto` made, with work that is not yet the user's."""

    branch: str
    tasks: list[str]
    held_back: str | None  # why
    command: str
    preview: str | None

    def __str__(self) -> str:
        are = "is" if len(self.tasks) == 1 else "are"
        return f"{counted(len(self.tasks), 'task')} {are} on the branch {self.branch}, and not yet on yours"


class Group(NamedTuple):
    title: str
    views: list[TaskView]
    queues: dict[str, list[Pending]]  # by the command that goes on with them


class Night:
    """The commands work in `folder`, and in the order given: a task comes after those that it builds on."""

    def __init__(self, project: Project, tasks: Sequence[Task], pending: Sequence[Pending], folder: Path) -> None:
        self.project, self._pending, self._folder = project, pending, folder
        views = [TaskView(project, task) for task in sorted(tasks, key=lambda task: task_number(task.id) or 0)]
        self.views = sorted(views, key=lambda view: ([*_TITLES].index(view.outcome.group), view.outcome.word != "asks"))
        stacked = [view for view in views if view.task.onto and view.task.applied]
        names = dict.fromkeys(view.task.onto or "" for view in stacked)
        self.branches = [self._branch(name, [view for view in stacked if view.task.onto == name]) for name in names]
        self.tokens, self.cost = sum(task.tokens for task in tasks), sum(task.cost for task in tasks)

    def _branch(self, name: str, views: Sequence[TaskView]) -> Branch:
        held, word = held_back(self.project, name), shlex.quote(name)
        preview = f"hguard preview {word}" if any(view.preview for view in views) else None
        command = held.command if held else f"hguard apply {word}"
        return Branch(name, [view.task.id for view in views], held and held.why, command, preview)

    def _resume(self, one: Pending) -> str:
        is_file = one.queue != "-" and "://" not in one.queue
        file = shlex.quote(os.path.relpath(self.project.root / one.queue, self._folder) if is_file else one.queue)
        return "hguard monitor" if one.queue_is_running else f"hguard run --from {file} --resume"

    def groups(self) -> list[Group]:
        groups = {name: Group(title, [], {}) for name, title in _TITLES.items()}
        for view in self.views:
            groups[view.outcome.group].views.append(view)
        for one in self._pending:
            groups["pending"].queues.setdefault(self._resume(one), []).append(one)
        return [group for group in groups.values() if group.views or group.queues]

    def tally(self) -> str:
        found = Counter("undone" if view.task.undone else view.outcome.group for view in self.views)
        found["pending"] = len(self._pending)
        words = {"needs_you": "needs you" if found["needs_you"] == 1 else "need you", "pending": "not started"}
        order = ("needs_you", "failed", "pending", "running", "undone", "done")
        parts = ", ".join(f"{found[name]} {words.get(name, name)}" for name in order if found[name])
        return f"{counted(found.total(), 'task')}: {parts}" if parts else "No task to report"

    def total(self) -> str:
        unpriced = sorted({model for view in self.views for model in view.task.unpriced})
        return f"Total cost: {spent(self.tokens, self.cost, unpriced)}"

    def footnotes(self) -> list[str]:
        if not (views := self.views):
            return []
        lines = [self.total()]
        if keys := holding(sorted({name for view in views for name in view.task.holds})):
            lines.append(f"Keys: {keys}")
        lines += [f"Refused: {why}" for why in few([*dict.fromkeys(why for view in views for why in view.refusals)])]
        wanted: dict[str, list[str]] = {}
        for view in views:
            for command in view.to_run:
                wanted.setdefault(command, []).append(view.task.id)
        return lines + [f"Since {listing(ids)} landed, run once: {command}" for command, ids in wanted.items()]

    def card_lines(self, most: int = 10) -> list[str]:
        """One for each task, the most pressing first."""
        lines = [f"{one.branch} is held back: {one_line(one.held_back)}" for one in self.branches if one.held_back]
        for group in self.groups():
            for view in group.views:
                detail = view.quotation() if view.outcome.word == "asks" else "; ".join(view.reasons or view.figures)
                head = f"{view.task.id} {view.outcome.word}: {one_line(view.task.title, 60)}"
                lines.append(f"{head} ({one_line(detail, 160)})" if detail else head)
            lines += [f"not started: {one_line(one.title, 60)} ({one.why})" for one in self._pending if group.queues]
        return lines if len(lines) <= most else [*lines[: most - 1], f"and {len(lines) - most + 1} more"]

    def as_json(self) -> dict[str, object]:
        return {
            "tasks": [view.as_row() for view in self.views],
            "pending": [{**one._asdict(), "command": self._resume(one)} for one in self._pending],
            "branches": [branch._asdict() for branch in self.branches],
            "tokens": self.tokens,
            "cost": self.cost,
        }


def recent_night(project: Project, folder: Path, since: float | None) -> Night:
    """Without `since`: the day up to the latest change, and whatever still waits for the user, however old."""
    tasks = project.ledger.tasks(project.id)
    latest = max((task.last_update for task in tasks), default=timestamp(_DAY))
    start = timestamp(datetime.fromisoformat(latest).timestamp() - _DAY if since is None else max(since, 0))

    def waits(task: Task) -> bool:
        return outcome_of(task).group in ("running", "needs_you") or bool(task.onto and task.applied)

    shown = [task for task in tasks if task.last_update >= start or (since is None and waits(task))]
    return Night(project, shown, pending_tasks(project), folder)
