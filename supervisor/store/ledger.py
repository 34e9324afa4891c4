"""The ledger: an append-only table of events in SQLite, with each task's fold kept beside it."""

import json
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import reduce
from pathlib import Path
from typing import Any, TypeVar

from msgspec import ValidationError, to_builtins

from ...rules.events import Body
from ...rules.stored import Event, fold, upgraded
from ...rules.task import Status, Task, task_id, task_number
from ..base.errors import MachineError
from ..base.files import locked, state_home

FORMAT_VERSION = 3
_NO_UPDATE = "CREATE TRIGGER no_update BEFORE UPDATE ON events BEGIN SELECT RAISE(ABORT, 'events are append-only'); END"
_SCHEMA = (
    "CREATE TABLE projects (id TEXT PRIMARY KEY, path TEXT NOT NULL UNIQUE)",
    """CREATE TABLE events (id INTEGER PRIMARY KEY, project TEXT NOT NULL, task TEXT NOT NULL,
        time REAL NOT NULL, kind TEXT NOT NULL, data TEXT NOT NULL)""",
    "CREATE INDEX events_by_task ON events (project, task, kind)",
    _NO_UPDATE,
    "CREATE TRIGGER no_delete BEFORE DELETE ON events BEGIN SELECT RAISE(ABORT, 'events are append-only'); END",
    """CREATE TABLE tasks (project TEXT NOT NULL, number INTEGER NOT NULL, status TEXT NOT NULL,
        last_event INTEGER NOT NULL, state TEXT NOT NULL, PRIMARY KEY (project, number))""",
    "CREATE INDEX tasks_by_status ON tasks (status, project, last_event)",
    "CREATE INDEX tasks_by_age ON tasks (project, last_event)",
    # One row for each alert event and channel. `channel` is a name, never an address.
    """CREATE TABLE outbox (alert INTEGER NOT NULL, channel TEXT NOT NULL, state TEXT NOT NULL,
        tries INTEGER NOT NULL, due REAL NOT NULL, tried REAL, result TEXT, PRIMARY KEY (alert, channel))""",
    "CREATE INDEX outbox_by_state ON outbox (state, due)",
)
_BUSY_SECONDS = 60
AnyBody = TypeVar("AnyBody", bound=Body)


class Ledger:
    """One connection, safe to share between threads."""

    def __init__(self, path: Path | None = None) -> None:
        self.path = path or state_home() / "ledger.db"
        self.listeners: list[Callable[[Event], object]] = []  # each hears of this connection's events, once on disk
        self._unheard: list[Event] = []
        self._lock = threading.RLock()
        self.path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        self.path.parent.chmod(0o700)
        with self._explained():
            self._db = sqlite3.connect(self.path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False)
        if self._version() < FORMAT_VERSION:
            self._create_or_upgrade()
        self.sql("PRAGMA synchronous = FULL")

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def sql(self, statement: str, *values: object) -> list[Any]:
        with self._lock, self._explained():
            return self._db.execute(statement, values).fetchall()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All or nothing, and no other writer in between. May be nested."""
        with self._lock:
            if self._db.in_transaction:
                yield
                return
            self.sql("BEGIN IMMEDIATE")
            try:
                yield
                self.sql("COMMIT")
            finally:
                self._db.rollback()
                news, self._unheard = self._unheard, []
        for event in news:
            for listener in list(self.listeners):
                listener(event)

    def append(self, project: str, task: str, body: Body, at: float | None = None) -> Event:
        """Record an event. It is on disk when this returns, or else when the enclosing transaction ends."""
        now, kind, data = time.time() if at is None else at, body.kind, to_builtins(body)
        with self.transaction():
            self.sql("INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?)", project, task, now, kind, json.dumps(data))
            event = Event(self.sql("SELECT last_insert_rowid()")[0][0], project, task, now, kind, data)
            self._keep(fold(self.task(project, task) or Task(task), event), event)
            self._unheard.append(event)
        return event

    def amend(self, project: str, old: Task, new: Task) -> None:
        """Keep what the project says of a task, unless an event has changed it meanwhile."""
        with self.transaction():
            if self.task(project, old.id) == old:
                row = json.dumps(vars(new)), project, task_number(new.id)
                self.sql("UPDATE tasks SET state = ? WHERE project = ? AND number = ?", *row)

    def next_task_id(self, project: str) -> str:
        return task_id(self.sql("SELECT coalesce(max(number), 0) + 1 FROM tasks WHERE project = ?", project)[0][0])

    def task(self, project: str, task: str) -> Task | None:
        rows = self.sql("SELECT state FROM tasks WHERE project = ? AND number = ?", project, task_number(task))
        return self._task(rows[0][0]) if rows else None

    def tasks(self, project: str, statuses: Sequence[Status] = (), latest: int = -1) -> list[Task]:
        """In the order of their ids. `latest` keeps only so many of the most recently changed."""
        query = f"SELECT number, state FROM tasks WHERE project = ? {_among('status', statuses)}"
        rows = self.sql(f"{query} ORDER BY last_event DESC LIMIT ?", project, *statuses, latest)
        return [self._task(state) for _, state in sorted(rows)]

    def task_ids(self, project: str, statuses: Sequence[Status] = ()) -> list[str]:
        query = f"SELECT number FROM tasks WHERE project = ? {_among('status', statuses)} ORDER BY number"
        return [task_id(number) for (number,) in self.sql(query, project, *statuses)]

    def ids_with_text(self, project: str, text: str, statuses: Sequence[Status] = ()) -> list[str]:
        query = f"""SELECT events.task FROM tasks CROSS JOIN events ON events.project = tasks.project
            AND events.task = printf('T-%03d', number) AND kind = 'created'
            WHERE tasks.project = ? {_among("status", statuses)} AND json_extract(data, '$.text') = ? ORDER BY number"""
        return [task for (task,) in self.sql(query, project, *statuses, text)]

    def queued(self, project: str, queue: str) -> dict[str, str]:
        """The ids of the tasks that a queue has created or taken up, by their texts. Of twins, the later."""
        query = """SELECT json_extract(data, '$.text'), task FROM events WHERE project = ? AND kind = 'created'
            AND task IN (SELECT task FROM events WHERE project = ? AND kind IN ('created', 'queued')
            AND json_extract(data, '$.queue') = ?) ORDER BY id"""
        return dict(self.sql(query, project, project, queue))

    def count(self, project: str, statuses: Sequence[Status] = ()) -> int:
        query = f"SELECT count(*) FROM tasks WHERE project = ? {_among('status', statuses)}"
        return int(self.sql(query, project, *statuses)[0][0])

    def events(
        self, project: str, task: str, kinds: Sequence[type[Body]] = (), after: int = 0, latest: int = -1
    ) -> list[Event]:
        """Oldest first. `after` is an event's id."""
        names = [kind.kind for kind in kinds]
        query = f"SELECT * FROM events WHERE project = ? AND task = ? AND id > ? {_among('kind', names)}"
        rows = self.sql(f"{query} ORDER BY id DESC LIMIT ?", project, task, after, *names, latest)
        return [self._event(row) for row in reversed(rows)]

    def events_by_task(self, project: str, kinds: Sequence[type[Body]]) -> dict[str, list[Event]]:
        names, found = [kind.kind for kind in kinds], dict[str, list[Event]]()
        query = f"SELECT * FROM events WHERE project = ? {_among('kind', names)} ORDER BY id"
        for row in self.sql(query, project, *names):
            found.setdefault(row[2], []).append(self._event(row))
        return found

    def bodies(self, project: str, task: str, kind: type[AnyBody], latest: int = -1) -> list[AnyBody]:
        found = self.events(project, task, [kind], latest=latest)
        return [body for event in found if isinstance(body := event.body, kind)]

    def last(self, project: str, task: str, kind: type[AnyBody]) -> AnyBody | None:
        return next(reversed(self.bodies(project, task, kind, latest=1)), None)

    def since(self, after: int) -> list[Event]:
        """The events of every project after the one with this id. Cheap enough to poll."""
        return [self._event(row) for row in self.sql("SELECT * FROM events WHERE id > ? ORDER BY id", after)]

    def event(self, event_id: int) -> Event:
        return self._event(self.sql("SELECT * FROM events WHERE id = ?", event_id)[0])

    def newest_event_id(self) -> int:
        return int(self.sql("SELECT coalesce(max(id), 0) FROM events")[0][0])

    def projects(self) -> dict[str, Path]:
        return {project: Path(path) for project, path in self.sql("SELECT id, path FROM projects")}

    def project_at(self, path: Path) -> str | None:
        return next((str(row[0]) for row in self.sql("SELECT id FROM projects WHERE path = ?", str(path))), None)

    def place_project(self, project: str, path: Path) -> None:
        self.sql("INSERT OR REPLACE INTO projects VALUES (?, ?)", project, str(path))

    def _keep(self, task: Task, latest: Event) -> None:
        row = latest.project, task_number(task.id), task.status, latest.id, json.dumps(vars(task))
        self.sql("INSERT OR REPLACE INTO tasks VALUES (?, ?, ?, ?, ?)", *row)

    def _task(self, state: str) -> Task:
        with self._explained():
            return Task(**json.loads(state))

    def _event(self, row: Sequence[Any]) -> Event:
        with self._explained():
            return Event(row[0], row[1], row[2], row[3], row[4], json.loads(row[5]))

    def _version(self) -> int:
        version, tables = self.sql(
            "SELECT user_version, (SELECT count(*) FROM sqlite_master) FROM pragma_user_version"
        )[0]
        if version > FORMAT_VERSION:
            raise MachineError(
                f"The ledger {self.path} has format {version}, and this hguard reads up to {FORMAT_VERSION}. "
                "It was left as it is. Upgrade hguard."
            )
        if version == 0 and tables:
            raise self._damaged("it holds other tables")
        return int(version)

    def _create_or_upgrade(self) -> None:
        # SQLite does not wait for a busy database while it switches to WAL.
        with locked(self.path.with_suffix(".lock")), self._explained():
            if (version := self._version()) == FORMAT_VERSION:
                return
            self.sql("PRAGMA journal_mode = WAL")
            with self.transaction():
                for statement in _SCHEMA if version == 0 else ():
                    self.sql(statement)
                self.sql("DROP TRIGGER no_update")
                for project, task in self.sql("SELECT DISTINCT project, task FROM events"):
                    history = list(upgraded(old := self.events(project, task)))
                    for new in (new for new, was in zip(history, old, strict=True) if new != was):
                        self.sql(
                            "UPDATE events SET kind = ?, data = ? WHERE id = ?", new.kind, json.dumps(new.data), new.id
                        )
                    with suppress(ValidationError):  # one odd event must not lock every project out
                        self._keep(reduce(fold, history, Task(task)), history[-1])
                self.sql(_NO_UPDATE)
                self.sql(f"PRAGMA user_version = {FORMAT_VERSION}")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_ERROR:
                raise self._damaged(str(error)) from error
            advice = "Check that its disk has room and is writable, then try again."
            raise MachineError(f"The ledger {self.path} cannot be used: {error}. {advice}") from error
        except (sqlite3.DatabaseError, json.JSONDecodeError, ValidationError) as error:
            raise self._damaged(str(error)) from error

    def _damaged(self, why: str) -> MachineError:
        return MachineError(
            f"The ledger {self.path} is damaged ({why}) and was left as it is. Restore it from a backup, "
            "salvage it with sqlite3's .recover, or move its folder away to start an empty one."
        )


def _among(column: str, values: Sequence[str]) -> str:
    return f"AND {column} IN ({', '.join('?' * len(values))})" if values else ""
