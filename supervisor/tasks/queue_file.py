"""A queue's file, which its user may edit while the queue runs."""

from pathlib import Path

from ...rules.formats.items import Item, Items
from ..base.errors import UsageError, explained
from ..reports.pending import read_queue_file
from ..session.settings import checked_text, is_id
from ..store.project import Project
from ..store.queues import stamp_of

_SETTLES_IN = 2.0  # seconds. An editor may save in parts, or in the middle of a word


def read_or_refuse(file: Path) -> Items:
    with explained():
        if (found := read_queue_file(file, str(file))) is None:
            raise UsageError(f"There is no file {file}. Write the tasks into it, one to a line.")
    return found


class FollowedFile:
    def __init__(self, project: Project, path: Path) -> None:
        self._project, self._path = project, path
        self.stamp: list[int] = []  # as it was last read
        self._noticed: tuple[list[int], float] = [], 0.0

    def read(self) -> list[Item]:
        self.stamp = stamp_of(self._path)
        items = read_or_refuse(self._path).items
        for item in items:
            if item.state == "open" and is_id(item.text):
                self._project.task(item.text)
        return [item._replace(text=checked_text(item.text)) for item in items]

    @property
    def has_changed(self) -> bool:
        return stamp_of(self._path) != self.stamp

    def has_settled(self, now: float) -> bool:
        if (stamp := stamp_of(self._path)) != self._noticed[0]:
            self._noticed = stamp, now
        return abs(now - self._noticed[1]) >= _SETTLES_IN
