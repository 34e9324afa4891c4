"""Who descends from whom, read from /proc."""

import os

_HAS_CHILDREN_FILES = os.path.exists("/proc/thread-self/children")


def stat_fields(pid: int) -> list[bytes]:
    """/proc/PID/stat from the state on: [1] is the parent, [2] the group, [3] the session. Empty once it is gone."""
    return read_proc(f"{pid}/stat").rpartition(b")")[2].split()


def children(parent: int) -> list[int]:
    return _listed_children(parent) if _HAS_CHILDREN_FILES else _scanned_children().get(parent, [])


def descendants(root: int) -> list[int]:
    children_of = _listed_children if _HAS_CHILDREN_FILES else _scanned_children().get
    found = [root]
    for pid in found:
        found.extend(children_of(pid) or ())
    return found[1:]


def read_proc(name: str) -> bytes:
    try:
        with open(f"/proc/{name}", "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return b""


def _listed_children(pid: int) -> list[int]:
    try:
        threads = os.listdir(f"/proc/{pid}/task")
    except OSError:
        return []
    return [int(child) for thread in threads for child in read_proc(f"{pid}/task/{thread}/children").split()]


def _scanned_children() -> dict[int, list[int]]:
    children: dict[int, list[int]] = {}
    for name in os.listdir("/proc"):
        if name.isdigit() and (fields := stat_fields(int(name))):
            children.setdefault(int(fields[1]), []).append(int(name))
    return children
