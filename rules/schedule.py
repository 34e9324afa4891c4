"""Which of a queue's tasks starts next, why the others wait, and when a queue starts no more."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from graphlib import CycleError, TopologicalSorter
from typing import Literal, NamedTuple

from .task import Task

Standing = Literal["due", "running", "built", "asking", "in review", "failed", "declined", "undone", "left out"]
"""`due` wants a session, and `built` is work that another task may build on."""


class Obstacle(NamedTuple):
    key: str  # of a parent, or of the ancestor that holds the parent up
    standing: Standing

    @property
    def is_final(self) -> bool:
        return self.standing in ("failed", "declined", "undone", "left out")


class QueueLimits(NamedTuple):
    until: float | None = None  # in seconds since the epoch
    cost: float | None = None
    tokens: int | None = None


def standing_of(task: Task | None, is_held: bool, was_tried: bool) -> Standing:
    """`is_held`: some process has the task, if only to land it. `was_tried`: it has had its turn in this run."""
    if is_held:
        return "running"
    if not task or task.status in ("incomplete", "active") or (task.status == "needs-review" and not task.needs):
        return "failed" if was_tried else "due"
    if task.undone:
        return "undone"
    if task.status == "needs-review":
        return "asking" if task.needs == "answer" else "built" if task.commit else "in review"
    return "built" if task.status == "completed" else "declined"


class Schedule:
    """`parents` has every task, in the file's order."""

    def __init__(self, parents: Mapping[str, Sequence[str]]) -> None:
        self.parents = {key: list(dict.fromkeys(own)) for key, own in parents.items()}
        self.standings: dict[str, Standing] = dict.fromkeys(parents, "due")

    def next(self) -> str | None:
        due = (key for key, standing in self.standings.items() if standing == "due")
        return next((key for key in due if all(self.standings[one] == "built" for one in self.parents[key])), None)

    def obstacles(self) -> dict[str, Obstacle | None]:
        """For each task that is due, what holds it up most; None if it only waits for its turn."""
        found: dict[str, Obstacle | None] = {}
        for key in order(self.parents):
            if self.standings[key] == "due":
                own = [Obstacle(parent, self.standings[parent]) for parent in self.parents[key]]
                own += [above for one in own if (above := found.get(one.key)) and _weight(above)]
                found[key] = max((one for one in own if one.standing != "built"), key=_weight, default=None)
        return found


def _weight(obstacle: Obstacle) -> int:
    return 2 if obstacle.is_final else int(obstacle.standing in ("asking", "in review"))


def order(parents: Mapping[str, Sequence[str]]) -> list[str]:
    """As they would run, one at a time. Those in a cycle, or after one, are missing."""
    sorter, places = TopologicalSorter(parents), {key: place for place, key in enumerate(parents)}
    with suppress(CycleError):  # it still gives all that can run
        sorter.prepare()
    ready, found = list[str](), []
    while ready := sorted([*ready, *sorter.get_ready()], key=places.__getitem__):
        found.append(ready.pop(0))
        sorter.done(found[-1])
    return found


def cycle(parents: Mapping[str, Sequence[str]]) -> list[str]:
    """Tasks of which each waits for the next, and the last for the first; or none."""
    can_run = set(order(parents))
    path: dict[str, int] = {}
    key = next((key for key in parents if key not in can_run), None)
    while key is not None and key not in path:
        path[key] = len(path)
        key = next(parent for parent in parents[key] if parent not in can_run)
    return [] if key is None else list(path)[path[key] :]


def next_time(present: datetime, hour: int, minute: int) -> datetime:
    """By the clock on the wall, so that a change to summer time does not shift it."""
    today = present.replace(hour=hour, minute=minute, second=0, microsecond=0)
    return today if today > present else today + timedelta(days=1)


def limit_reached(limits: QueueLimits, now: float, tokens: int, cost: float) -> str | None:
    if limits.until is not None and now >= limits.until:
        return "the time given by --until had come"
    if limits.cost is not None and round(cost, 6) >= limits.cost:
        return f"the queue had spent ${cost:.2f} of its ${limits.cost:.2f}"
    if limits.tokens is not None and tokens >= limits.tokens:
        return f"the queue had spent {tokens:,} of its {limits.tokens:,} tokens"
    return None
