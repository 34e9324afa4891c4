"""The tasks that wait in a queue, and why: worked out from its plan and the ledger, so a crash loses nothing."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ...rules.formats.items import Item, Items, known_by, parents_of
from ...rules.schedule import Obstacle, Schedule, Standing, standing_of
from ...rules.task import task_id, task_number
from ...rules.text import BadFile, one_line
from ..base.files import read_text
from ..base.masking import Masker, secrets_in
from ..store.locks import is_held
from ..store.project import Project, QueueFolder, QueuePlan, queue_folders, stamp_of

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
