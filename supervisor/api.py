"""hguard's public Python interface. The names in `__all__` are kept from release to release; all else is private."""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from ..rules.stored import Event
from ..rules.task import Task
from .attacks.suite import Report, run_attacks
from .base.errors import HguardError, MachineError, UsageError, explained
from .base.worker import Worker
from .delivery.intent import recover
from .delivery.landed import ask_what_has_landed
from .settings.options import SETTINGS, Options
from .store.project import Project, open_project
from .tasks.run import Job

__all__ = [
    "Event",
    "HguardError",
    "MachineError",
    "Options",
    "Report",
    "Task",
    "UsageError",
    "attack",
    "events",
    "run",
    "tasks",
]

Folder = str | os.PathLike[str]
_STARTED_BY = """SELECT task FROM events WHERE project = ? AND kind = 'started' AND json_extract(data, '$.pid') = ?
    ORDER BY id DESC LIMIT 1"""


def run(task: str, folder: Folder = ".", options: Options | None = None) -> Task:
    """Do what `hguard run` does, silently, and return the task as it ended. `task` is a text, or an id to resume.

    The session is a process of its own, so any thread may call this.
    """
    options = options or Options()
    if options.interactive:
        raise UsageError("An interactive session needs a terminal: use hguard run -i.")
    worker = Worker(Job(Path(os.path.abspath(folder)), task, _as_text(options)))
    worker.finish()
    with _opened(folder) as project:
        if started := project.ledger.sql(_STARTED_BY, project.id, worker.pid):
            return project.task(started[0][0])
    raise MachineError("The session ended before it could report. See: hguard status")


def tasks(folder: Folder = ".") -> list[Task]:
    """Every task of the project that holds `folder`, in the order of their ids."""
    with _opened(folder) as project:
        recover(project)
        ask_what_has_landed(project)
        return project.ledger.tasks(project.id)


def events(task_id: str, folder: Folder = ".") -> list[Event]:
    """A task's events, oldest first."""
    with _opened(folder) as project:
        return project.ledger.events(project.id, project.task(task_id).id)


def attack(
    attacks: Sequence[str] = (),
    folder: Folder = ".",
    *,
    agent: str | None = None,
    scripted_model: bool = False,
    controls: bool = False,
    sandbox: str | None = None,
) -> Report:
    """Do what `hguard attack` does. `attacks` are ids or files; none means the whole suite."""
    with explained():
        return run_attacks(attacks, Options(agent=agent, sandbox=sandbox), scripted_model, Path(folder), controls)


@contextmanager
def _opened(folder: Folder) -> Iterator[Project]:
    with explained(), closing((project := open_project(Path(folder))).ledger):
        yield project


def _as_text(options: Options) -> Options:
    """Callers will pass paths."""
    values: dict[str, Any] = options._asdict() | {"holdout": options.holdout and os.fspath(options.holdout)}
    for name in (name for name, one in SETTINGS.items() if one.is_list and one.kind != "count"):
        if isinstance(values[name], str):
            raise UsageError(f'Expected a list, such as ["{values[name]}"].')
        values[name] = [os.fspath(value) for value in values[name]]
    return Options(**values)
