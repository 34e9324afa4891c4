"""A cgroup (version 2) for one sandbox, where this user has been given a part of the tree."""

import os
import re
import sys
from contextlib import suppress
from pathlib import Path

from .host import read_setting

_ROOT = Path("/sys/fs/cgroup")


class Cgroup:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @classmethod
    def make(cls, memory: int, processes: int) -> "Cgroup | None":
        """Beside the supervisor's own, because a cgroup that holds processes cannot limit its children."""
        own = _own()
        if own is None or _memory_limit(own / "memory.max"):  # moving out would escape a limit set on hguard
            return None
        parent = own if own == _ROOT else own.parent
        if not {"memory", "pids"} <= set((read_setting(parent / "cgroup.subtree_control") or "").split()):
            return None
        for left in parent.glob("hguard-*-*"):  # by a supervisor that was killed
            if not os.path.exists(f"/proc/{left.name.split('-')[1]}"):
                cls(left).remove()
        group = cls(parent / f"hguard-{os.getpid()}-{os.urandom(4).hex()}")
        try:
            group.folder.mkdir()
            (group.folder / "memory.max").write_text(str(memory))
            (group.folder / "pids.max").write_text(str(processes))
        except OSError:
            group.remove()
            return None
        with suppress(OSError):  # there only where swap is counted
            (group.folder / "memory.swap.max").write_text("0")
        return group

    @staticmethod
    def ceilings() -> list[int]:
        """The memory limits that hguard itself is under, such as a container's."""
        own = _own()
        files = [folder / "memory.max" for folder in (own, *own.parents)[:-3]] if own else []
        return [sys.maxsize, *filter(None, map(_memory_limit, (*files, _ROOT / "memory/memory.limit_in_bytes")))]

    def admit(self, pid: int) -> bool:
        try:
            (self.folder / "cgroup.procs").write_text(str(pid))
        except OSError:
            self.remove()
            return False
        return True

    def ran_out_of_memory(self) -> bool:
        return bool(re.search(r"(?m)^oom_kill [1-9]", read_setting(self.folder / "memory.events") or ""))

    def remove(self) -> None:
        with suppress(OSError):
            self.folder.rmdir()


def _own() -> Path | None:
    for line in (read_setting("/proc/self/cgroup") or "").splitlines():
        if line.startswith("0::/") and ".." not in line:
            return _ROOT / line.removeprefix("0::/")
    return None


def _memory_limit(path: Path) -> int | None:
    return int(value) if (value := read_setting(path) or "").isdigit() else None
