"""The files that hguard keeps for a queue. What became of its tasks is in the ledger alone."""

import hashlib
import os
from pathlib import Path

import msgspec

from ...rules.formats.items import Item
from ..base.files import read_or_empty, write_atomically
from .folders import project_folder
from .locks import is_held


class QueuePlan(msgspec.Struct, frozen=True):
    """A queue's file as it was last read, with secrets masked."""

    name: str  # the file's path from the project's root
    items: list[Item]
    stamp: list[int]
    began: int  # the id of the last event before the queue's own
    jobs: int = 1
    stopped: str | None = None  # why it starts no more tasks
    is_over: bool = False  # it ended in good order
    cost: float | None = None  # its budget


class QueueFolder:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.lock = root / "lock"  # held by the queue's process
        self.taking = root / "taking"  # held for as long as it would start a task
        self.stop = root / "stop"  # a request
        self.request = root / "request.json"  # the flags to resume with
        self.log = root / "log"  # what a detached queue prints
        self.branch = root / "branch"  # the user's, when it started
        self.plan = root / "plan.json"

    def read(self) -> QueuePlan | None:
        try:
            return msgspec.json.decode(read_or_empty(self.plan), type=QueuePlan)
        except msgspec.DecodeError:  # the next run writes it anew
            return None

    def write(self, plan: QueuePlan) -> None:
        write_atomically(self.plan, msgspec.json.encode(plan), mode=0o600, durable=True)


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
