"""A project as hguard keeps it: how it is found, and each task's part of the ledger."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from msgspec import to_builtins

from ...rules.events import Body, Note, OfTheChecker, Phase, Stop
from ...rules.stored import Event, masked
from ...rules.task import Task, task_id, task_number
from ...rules.text import one_line
from ..base.errors import UsageError
from ..base.places import has_git, state_home
from .folders import TaskFolder, format_mark, project_folder
from .ledger import AnyBody, Ledger

STATE_MARK = "<!-- Rendered by hguard from its ledger; edits here change nothing. Project {} -->"
_ID_FILE = ".git/hguard-project"


@dataclass(eq=False)
class Project:
    ledger: Ledger
    id: str
    root: Path

    def folder(self, task: str) -> TaskFolder:
        return TaskFolder(self.id, task)

    def task(self, named: str | None) -> Task:
        """The task with this id, or else the one that changed last."""
        if named is None:
            if latest := self.ledger.tasks(self.id, latest=1):
                return latest[0]
            raise UsageError(f'{self.root} has no task yet. Start one: hguard run "TASK"')
        number = int(named) if named.isdecimal() and len(named) < 10 else task_number(named)
        if task := number is not None and self.ledger.task(self.id, task_id(number)):
            return task
        raise UsageError(f'There is no task "{one_line(named, 40)}" in {self.root}. List them: hguard status')

    def register(self) -> None:
        """Give it a place in the ledger, and a mark by which it is known again after a move."""
        if self.id not in self.ledger.projects():
            project_folder(self.id).mkdir(parents=True, exist_ok=True)
            format_mark(self.id).touch()
        if self.ledger.project_at(self.root) != self.id:
            self.ledger.place_project(self.id, self.root)
        if (self.root / ".git").is_dir() and marked_id(self.root) != self.id:
            (self.root / _ID_FILE).write_text(STATE_MARK.format(self.id) + "\n")


def open_project(folder: Path | None = None, create: bool = False) -> Project:
    """The project that holds `folder`. Only with `create` does an unknown one enter the ledger."""
    ledger = Ledger()
    root = find_root(folder or current_folder(), ledger)
    if create and any(path.is_relative_to(root) for path in (Path.home().resolve(), state_home())):
        raise UsageError(
            f"{root} holds your home or hguard's own state, so it cannot be a project. Go to a folder below it."
        )
    if create and root.is_relative_to(state_home()):
        raise UsageError(f"{root} is inside hguard's own state folder. Go to the project itself.")
    if (known := ledger.project_at(root)) and marked_id(root) in (known, None):
        return Project(ledger, known, root)
    with ledger.transaction():
        moved = _moved_here(ledger, root)
        project = Project(ledger, moved or ledger.project_at(root) or os.urandom(6).hex(), root)
        if create or moved:
            project.register()
    return project


def current_folder() -> Path:
    try:
        return Path.cwd()
    except FileNotFoundError:
        raise UsageError("The current folder no longer exists. Go to the project's folder.") from None


def find_root(folder: Path, ledger: Ledger | None = None) -> Path:
    """The git root; else a plain folder above that hguard has worked in; else the folder itself."""
    folder = folder.resolve()
    above = (folder, *folder.parents)
    in_git = (path for path in above if has_git(path))
    known = (path for path in above if ledger and ledger.project_at(path) and marked_id(path))
    return next(in_git, None) or (folder if (folder / ".hermes.md").exists() else next(known, folder))


def marked_id(root: Path, names: tuple[str, ...] = (_ID_FILE, "STATE.md")) -> str | None:
    for file in (root / name for name in names):
        if os.path.isfile(file) and os.access(file, os.R_OK):
            with file.open(errors="replace") as text:
                if mark := re.match(STATE_MARK.format("([0-9a-f]{12})"), text.readline(200)):
                    return mark[1]
    return None


def _moved_here(ledger: Ledger, root: Path) -> str | None:
    """A copy bears the mark too, so the history moves only when the mark has gone from the old place."""
    mark = marked_id(root)
    old_place = ledger.projects().get(mark or "")
    return mark if old_place and marked_id(old_place) != mark else None


class Journal:
    """Reads a task's events, and masks secrets in new ones. Safe to share between threads."""

    def __init__(self, project: Project, task_id: str, mask: Callable[[str], str] = str) -> None:
        self.task_id, self.mask = task_id, mask
        self._ledger, self._key = project.ledger, (project.id, task_id)

    @property
    def task(self) -> Task:
        return self._ledger.task(*self._key) or Task(self.task_id)

    def record(self, body: Body) -> Event:
        return self._ledger.append(*self._key, masked(body, self.mask))

    def note(self, text: str) -> None:
        self.record(Note(text))

    def transaction(self) -> AbstractContextManager[None]:
        return self._ledger.transaction()

    def last(self, kind: type[AnyBody]) -> AnyBody | None:
        return self._ledger.last(*self._key, kind)

    def all(self, kind: type[AnyBody], latest: int = -1) -> list[AnyBody]:
        return self._ledger.bodies(*self._key, kind, latest)

    def events(self, *kinds: type[Body], after: int = 0, latest: int = -1) -> list[Event]:
        return self._ledger.events(*self._key, kinds, after, latest)

    def since(self, after: int) -> tuple[list[Event], int]:
        """Its events after the one with this id, and the id to ask with next. Cheap enough to poll."""
        news = self._ledger.since(after)
        return [event for event in news if (event.project, event.task) == self._key], news[-1].id if news else after

    @contextmanager
    def listening(self, call: Callable[[], object], *kinds: type[Body]) -> Iterator[None]:
        """Meanwhile, `call` follows each such event of this process's, in the thread that recorded it."""

        def listen(event: Event) -> None:
            if (event.project, event.task) == self._key and (not kinds or isinstance(event.body, kinds)):
                call()

        self._ledger.listeners.append(listen)
        try:
            yield
        finally:
            self._ledger.listeners.remove(listen)


class CheckerJournal(Journal):
    """The same task as the checker's session sees it, in one phase: its own doings, and the user's request to stop."""

    def __init__(self, project: Project, task_id: str, mask: Callable[[str], str], phase: Phase) -> None:
        super().__init__(project, task_id, mask)
        self._phase = phase

    def record(self, body: Body) -> Event:
        return super().record(OfTheChecker(self._phase, body.kind, to_builtins(masked(body, self.mask))))

    def last(self, kind: type[AnyBody]) -> AnyBody | None:
        """An appeal is a conversation of its own."""
        own = (one for one in reversed(self.all(OfTheChecker)) if (one.phase == "appeal") == (self._phase == "appeal"))
        return next((body for one in own if one.event == kind.kind and isinstance(body := one.body, kind)), None)

    def since(self, after: int) -> tuple[list[Event], int]:
        news, seen = super().since(after)
        own = [
            replace(event, kind=one.event, data=one.data)
            for event in news
            if isinstance(one := event.body, OfTheChecker)
        ]
        return own + [event for event in news if event.kind == Stop.kind], seen
