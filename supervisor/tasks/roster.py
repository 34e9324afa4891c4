"""A queue's lines, the task that each has become, and which may start next."""

from collections.abc import Callable

from ...rules.formats.items import Item, parents_of
from ...rules.schedule import Schedule
from ...rules.task import Task
from ..reports.pending import known_tasks, masked_item
from ..store.project import Project


class Roster:
    """A line is known by its item's key."""

    def __init__(self, project: Project, name: str, mask: Callable[[str], str]) -> None:
        self.mask = mask
        self.items: dict[str, Item] = {}
        self.ids: dict[str, str] = {}  # of the items' tasks
        self.keys: dict[str, str] = {}  # the other way round
        self.schedule = Schedule({})
        self._project, self._name = project, name

    def take_up(self, items: list[Item], running: list[str]) -> list[Item]:
        """An item that has begun stays, whatever has become of its line. Returns all of them, masked."""
        listed = {item.key: item for item in items}
        begun = (key for key in self.items if key not in listed and (key in self.ids or key in running))
        self.items = {key: self.items[key]._replace(id=None, after=()) for key in begun} | listed
        hidden = {key: masked_item(item, self.mask) for key, item in self.items.items()}
        known = known_tasks(self._project, self._name, [*hidden.values()])
        for key, item in hidden.items():
            if item.key in known:
                self.link(key, known[item.key])
        self.schedule = Schedule(parents_of([*self.items.values()]))
        return [*hidden.values()]

    def link(self, key: str, task_id: str) -> None:
        self.ids[key], self.keys[task_id] = task_id, key

    def task(self, key: str) -> Task | None:
        return self._project.task(self.ids[key]) if key in self.ids else None

    def parents(self, key: str) -> list[str]:
        return [self.ids[parent] for parent in self.schedule.parents[key] if parent in self.ids]

    def entries(self) -> list[tuple[str, Task | None]]:
        return [(self.mask(item.text), self.task(key)) for key, item in self.items.items() if item.state == "open"]
