"""A real ledger, filled with the events and files that sessions leave."""

from __future__ import annotations

import json
import os
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from hguard.rules.events import KINDS
from hguard.rules.stored import Event
from hguard.supervisor.base.files import locked
from hguard.supervisor.store.ledger import Ledger
from hguard.supervisor.store.project import TaskFolder
from hguard.supervisor.watch.watcher import Vitals

STEPS = ["plan", "execute", "verify", "complete"]


class Staged:
    """An active task, whose lock this process holds as its supervisor would."""

    def __init__(self, ledger: Ledger, project: str, title: str, at: float | None = None):
        self.ledger, self.project, self.id = ledger, project, ledger.next_task_id(project)
        self.folder = TaskFolder(project, self.id)
        self.lock = ExitStack()
        self.lock.enter_context(locked(self.folder.lock))
        with ledger.transaction():
            ledger.place_project(project, Path("/projects", project))
            self.add("created", title=title, steps=STEPS, at=at)
            self.add("started", pid=os.getpid(), agent="hermes", steps=STEPS, attempts=3, stall_after=1200, at=at)
            self.add("launched", attempt=1, at=at)

    def add(self, kind: str, at: float | None = None, **data: Any) -> Event:
        return self.ledger.append(self.project, self.id, KINDS[kind](**data), at)

    def vitals(self, **changes: Any) -> None:
        usual = Vitals(time.time(), 12, 1200, [0.1, 0.9, 0.45], 120 << 20, ["src/parser.py"], 1, 80, 24)
        fresh = self.folder.vitals.with_suffix(".new")
        fresh.write_text(json.dumps(usual._replace(**changes)._asdict()))
        fresh.replace(self.folder.vitals)
