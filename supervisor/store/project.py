"""A project as hguard keeps it: how it is found, its tasks' and queues' files, and each task's part of the ledger."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import to_builtins

from ...rules.events import Body, Note, OfTheChecker, Phase, Stop
from ...rules.formats.items import Item
from ...rules.stored import Event, masked
from ...rules.task import Task, task_id, task_number
from ...rules.text import one_line
from ..base.errors import UsageError
from ..base.files import has_git, is_held, read_or_empty, state_home, write_atomically
from .ledger import AnyBody, Ledger

T = TypeVar("T")


def project_folder(project_id: str) -> Path:
    return state_home() / "projects" / project_id


def format_mark(project_id: str) -> Path:
    """It is there once the project's task folders all have this format."""
    return project_folder(project_id) / "format-3"


class TaskFolder:
    """One task's files. Everything in `workspace` and `home` was within the agent's reach."""

    def __init__(self, project_id: str, task_id: str) -> None:
        self.root = project_folder(project_id) / task_id
        self.lock = self.root / "lock"  # held by the supervisor that runs the task
        self.request = self.root / "request.json"  # the text and flags to resume with
        self.workspace = self.root / "workspace"
        self.home = self.root / "home"
        self.lent = self.root / "lent"  # read-only to the agent: context, rules, client and gate socket
        self.objects = self.root / "objects"  # the git objects that the task's clones borrow
        self.history = project_folder(project_id) / "history"  # the packs that those are links to, for all tasks
        self.environments = project_folder(project_id) / "environments"  # installed from manifests, for all tasks
        self.pool = project_folder(project_id) / "pool"  # the files that idle workspaces share
        self.sharing = self.root / "sharing.json"  # the workspace's folders that may hold such files
        self.lfs = self.objects / "lfs" / "objects"  # where git-lfs looks, given a folder of borrowed objects
        self.lfs_missing = self.root / "lfs-missing"  # the paths that stayed pointers
        self.task_git = self.root / "imports.git"  # the agent's commits, once checked on import
        self.results = self.task_git / "refs/hguard/results"  # the commit of those that no branch may hold
        self.outputs = self.root / "outputs.json"  # what output_dir held before the agent started
        self.apart = self.root / "nested.json"  # what is copied in, and can leave in no commit
        self.untracked_paths = self.root / "untracked-paths.json"
        self.untracked_removed = self.root / "untracked-removed.json"  # by the agent, in its workspace
        self.landed_as = self.root / "landed-as"  # the project before and after its landing, as two commits
        self.marks = self.root / "marks.json"  # by which the work is known in the project
        self.conversation = self.root / "conversation"  # holds the home of a completed task, for a follow-up
        self.scratch = self.root / "scratch"
        self.vitals = self.root / "vitals.json"
        self.screen = self.root / "screen"  # the agent's latest terminal output, secrets masked
        self.recordings = self.root / "recordings"
        self.pictures = self.root / "pictures"  # of pages, which hguard took
        self.attached = self.root / "attached"  # by the agent

    def checker(self, home: str = "home") -> "TaskFolder":
        folder = TaskFolder(self.root.parent.name, f"{self.root.name}/checker")
        folder.home = folder.root / home
        return folder


def read_list(file: Path) -> list[str]:
    return list(json.loads(read_or_empty(file) or "[]"))


def read_json(file: Path, kind: type[T]) -> T | None:
    """For what can be made anew. By way of `json`, since msgspec's own refuses a name that is not UTF-8."""
    with suppress(ValueError, msgspec.ValidationError):
        return msgspec.convert(json.loads(read_or_empty(file)), kind, str_keys=True)
    return None


def write_json(file: Path, value: object, mode: int = 0o644, durable: bool = False) -> None:
    write_atomically(file, json.dumps(to_builtins(value)).encode(), mode, durable)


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


class QueuePlan(msgspec.Struct, frozen=True):
    """A queue's file as it was last read, with secrets masked."""

    name: str  # the file's path from the project's root
    items: list[Item]
    stamp: list[int]
    began: int  # the id of the last event before the queue's own
    jobs: int = 1
    cost: float | None = None  # its budget
    branch: str | None = None  # the user's, when it started
    stopped: str | None = None  # why it starts no more tasks
    is_over: bool = False  # it ended in good order


class QueueFolder:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.lock = root / "lock"  # held by the queue's process
        self.taking = root / "taking"  # held for as long as it would start a task
        self.stop = root / "stop"  # a request
        self.request = root / "request.json"  # the flags to resume with
        self.log = root / "log"  # what a detached queue prints
        self.plan = root / "plan.json"

    def read(self) -> QueuePlan | None:
        return read_json(self.plan, QueuePlan)


def queue_folder(project_id: str, name: str) -> QueueFolder:
    return QueueFolder(project_folder(project_id) / "queues" / hashlib.sha256(os.fsencode(name)).hexdigest()[:16])


def running_plan(project_id: str, name: str | None) -> QueuePlan | None:
    folder = queue_folder(project_id, name or "")
    return folder.read() if is_held(folder.lock) else None


def queue_folders(project_id: str) -> list[QueueFolder]:
    return [QueueFolder(plan.parent) for plan in sorted(project_folder(project_id).glob("queues/*/plan.json"))]


def stamp_of(file: Path) -> list[int]:
    """Changes whenever the file does. Empty if there is none."""
    try:
        found = file.stat()
    except OSError:
        return []
    return [found.st_ino, found.st_size, found.st_mtime_ns]
