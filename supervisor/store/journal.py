"""Recording one task's events."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

from ...rules.task import Event, Kind, Task
from ..base.masking import Masker
from ..reports.state import write_state
from .project import Project

_SHOWN_TO_THE_USER = ("started", "violation", "ended")  # in STATE.md
_SHOWN_TO_THE_AGENT = (*_SHOWN_TO_THE_USER, "advanced", "message")
_VERBATIM = ("base", "head", "commit", "start_branch", "branch", "mounted", "steps", "step", "ids", "queue")


class Journal:
    """Masks secrets on the way into the ledger, and keeps STATE.md current. Safe to share between threads."""

    def __init__(self, project: Project, task_id: str, masker: Masker) -> None:
        self.project = project
        self.task_id = task_id
        self.folder = project.folder(task_id)
        self.masker = masker
        self.on_event: Callable[[], None] = lambda: None
        self.on_state: Callable[[], object] = lambda: None
        self._rendering = threading.Lock()

    @property
    def task(self) -> Task:
        return self.project.task(self.task_id)

    def record(self, kind: Kind, /, **data: Any) -> Event:
        event = self.append(kind, **data)
        self.publish(kind)
        return event

    def append(self, kind: Kind, /, **data: Any) -> Event:
        """For use inside a transaction, with `publish` after it."""
        masked: dict[str, Any] = {
            key: value if key in _VERBATIM else self._masked(value) for key, value in data.items()
        }
        return self.project.ledger.append(self.project.id, self.task_id, kind, **masked)

    def publish(self, kind: Kind) -> None:
        if kind in _SHOWN_TO_THE_AGENT:
            with self._rendering:
                self.on_state()
                if kind in _SHOWN_TO_THE_USER and self.project.root.is_dir():
                    write_state(self.project)
        self.on_event()

    def last(self, kind: Kind) -> Event | None:
        return self.project.ledger.last(self.project.id, self.task_id, kind)

    def _masked(self, value: object) -> object:
        if isinstance(value, str):
            return self.masker.text(value)
        if isinstance(value, dict):
            return {key: self._masked(item) for key, item in value.items()}
        return [self._masked(item) for item in value] if isinstance(value, list | tuple) else value
