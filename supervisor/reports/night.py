"""The morning's report, in any medium: its tasks in order, what waits in a queue and why, and the totals."""

import os
import shlex
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from ...rules.formats.items import Item, Items, known_by, parents_of
from ...rules.schedule import Obstacle, Schedule, Standing, standing_of
from ...rules.task import Task, task_id, task_number, timestamp
from ...rules.text import BadFile, counted, listing, one_line
from ..base.files import is_held, read_text
from ..base.masking import Masker, secrets_in
from ..store.project import Project, QueueFolder, QueuePlan, queue_folders, stamp_of
from .view import TaskView, held_back
from .words import few, holding, outcome_of, spent

MAX_QUEUE_BYTES = 1024 * 1024
_WORDS: dict[Standing, str] = {
    "due": "it waits for {}",
    "running": "it waits for {}, which is running",
    "asking": "it waits for your answer to {}",
    "in review": "it waits for your review of {}",
    "failed": "it builds on {}, which failed",
    "declined": "it builds on {}, which was declined",
    "undone": "it builds on {}, which was undone",
    "left out": "it builds on {}, which is neither open nor done",
}


class Pending(NamedTuple):
    queue: str
    line: int
    title: str
    id: str | None  # its mark
    after: Sequence[str]
    why: str
    waits_for: str | None  # a task's id
    is_blocked: bool  # by a task that failed, or the like
    needs_user: bool  # by a task that waits for an answer or a review
    queue_is_running: bool


def read_queue_file(file: Path, name: str) -> Items | None:
    from ...rules.formats.queue import parse_queue  # slow to load, and `status` seldom needs it

    text = read_text(file, name, MAX_QUEUE_BYTES)
    return None if text is None else parse_queue(text, name)


def masked_item(item: Item, mask: Callable[[str], str]) -> Item:
    return item._replace(text=mask(item.text))


def known_tasks(project: Project, name: str, items: Sequence[Item]) -> dict[str, str]:
    """The id of each item's task, by the item's key. The items are masked, as the ledger's texts are."""
    by_text = {known_by(text): task for text, task in project.ledger.queued(project.id, name).items()}
    found = {}
    for item in (item for item in items if item.state == "open"):
        number = task_number(f"T{item.text}" if item.text.isdecimal() else item.text)
        if task := task_id(number) if number is not None else by_text.get(known_by(item.text)):
            found[item.key] = task
    return found


def pending_tasks(project: Project, only: str | None = None) -> list[Pending]:
    """Of every queue of the project, or of the one with this name: the items that have no task yet."""
    plans = ((folder, folder.read()) for folder in queue_folders(project.id))
    return [one for at, plan in plans if plan and only in (None, plan.name) for one in _pending(project, at, plan)]


def _pending(project: Project, folder: QueueFolder, plan: QueuePlan) -> list[Pending]:
    if not plan.items:
        return []
    is_running = is_held(folder.lock)
    items = {item.key: item for item in (plan.items if is_running else _as_it_is_now(project, plan))}
    ids, schedule = known_tasks(project, plan.name, [*items.values()]), Schedule(parents_of([*items.values()]))
    for key, item in items.items():
        if item.state != "open":
            schedule.standings[key] = "built" if item.state == "done" else "left out"
        elif task := key in ids and project.ledger.task(project.id, ids[key]):
            began = project.ledger.events(project.id, task.id, after=plan.began, latest=1)
            was_tried = task.status == "incomplete" and bool(began) and task.reason != "interrupted"
            schedule.standings[key] = standing_of(task, task.status == "active", was_tried)
    idle = plan.stopped or ("it waits for its turn" if is_running else "the queue is not running")

    def described(item: Item, obstacle: Obstacle | None) -> Pending:
        parent = ids.get(obstacle.key) if obstacle else None
        is_blocked = bool(obstacle and obstacle.is_final)
        needs_user = bool(obstacle and obstacle.standing in ("asking", "in review"))
        why = idle
        if obstacle and (is_blocked or needs_user or (is_running and not plan.stopped)):
            why = _WORDS[obstacle.standing].format(parent or f'"{items[obstacle.key].id}"')
        title = one_line(item.text.partition("\n")[0], 120)
        return Pending(
            plan.name, item.line, title, item.id, item.after, why, parent, is_blocked, needs_user, is_running
        )

    planned = {item.key for item in plan.items} - set(ids)
    return [described(items[key], obstacle) for key, obstacle in schedule.obstacles().items() if key in planned]


def _as_it_is_now(project: Project, plan: QueuePlan) -> list[Item]:
    """What the user has ticked or removed since the queue ended no longer waits."""
    file = project.root / plan.name
    if stamp_of(file) != plan.stamp:
        with suppress(BadFile):
            found, mask = read_queue_file(file, plan.name), Masker(secrets_in(os.environ)).text
            return [masked_item(item, mask) for item in found.items] if found else []
    return plan.items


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
