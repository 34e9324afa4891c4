"""Keeps a sandbox within its memory, process and file size limits."""

import os
import re
import resource
import signal
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from ..policy import Limits
from .host import read_setting
from .inside.kernel import descendants, read_proc, stat_fields

_ROOT = Path("/sys/fs/cgroup")
_DEFAULT_PROCESSES = 4096  # threads count too, as they do for the kernel
_DEFAULT_FILE_SIZE = 32 << 30
_FASTEST_GROWTH = 4 << 30  # bytes a second; the watcher looks again before a hog could use up the room that is left
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.01, 0.5
_MORE_PROCESSES = "Allow more with --max-processes."
_PAGE = resource.getpagesize()


def _make_cgroup(memory: int, processes: int) -> Path | None:
    """Of version 2, if this user may. Beside the supervisor's, since one that holds processes cannot limit children."""
    own = _own()
    if own is None or _memory_limit(own / "memory.max"):  # moving out would escape a limit set on hguard
        return None
    parent = own if own == _ROOT else own.parent
    if not {"memory", "pids"} <= set((read_setting(parent / "cgroup.subtree_control") or "").split()):
        return None
    for left in parent.glob("hguard-*-*"):  # by a supervisor that was killed
        if not os.path.exists(f"/proc/{left.name.split('-')[1]}"):
            _remove(left)
    cgroup = parent / f"hguard-{os.getpid()}-{os.urandom(4).hex()}"
    try:
        cgroup.mkdir()
        (cgroup / "memory.max").write_text(str(memory))
        (cgroup / "pids.max").write_text(str(processes))
    except OSError:
        _remove(cgroup)
        return None
    with suppress(OSError):  # there only where swap is counted
        (cgroup / "memory.swap.max").write_text("0")
    return cgroup


def _remove(cgroup: Path) -> None:
    with suppress(OSError):
        cgroup.rmdir()


def _own() -> Path | None:
    paths = re.findall(r"(?m)^0::/(.*)", read_setting("/proc/self/cgroup") or "")
    return next((_ROOT / path for path in paths if ".." not in path), None)


def _memory_limit(path: Path) -> int | None:
    return int(value) if (value := read_setting(path) or "").isdigit() else None


def memory_limit(limits: Limits) -> int:
    """The default heeds the limits that hguard itself is under, such as a container's."""
    files = [folder / "memory.max" for folder in (own, *own.parents)[:-3]] if (own := _own()) else []
    ceilings = filter(None, map(_memory_limit, (*files, _ROOT / "memory/memory.limit_in_bytes")))
    return limits.memory or min([os.sysconf("SC_PHYS_PAGES") * _PAGE, *ceilings]) * 3 // 4


def limits_in_words(limits: Limits) -> str:
    memory, processes = memory_limit(limits), limits.processes or _DEFAULT_PROCESSES
    if cgroup := _make_cgroup(memory, processes):
        _remove(cgroup)
    how = "a cgroup" if cgroup else "rlimits and a watcher, since there is no cgroup to use"
    return f"{format_size(memory)} of memory and {processes} processes, kept by {how}"


class Limiter:
    def __init__(self, limits: Limits, has_namespaces: bool) -> None:
        self._memory, self._processes = memory_limit(limits), limits.processes or _DEFAULT_PROCESSES
        self._file_size = limits.file_size or _DEFAULT_FILE_SIZE
        # The kernel's caps lie above the watcher's, which can then say what happened. They hold between its looks.
        cap = 2 * self._processes + 16
        self._cgroup = _make_cgroup(self._memory, cap)
        kernel = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
        counts_apart = has_namespaces and kernel >= (5, 14)  # else RLIMIT_NPROC counts all of the user's
        others = 0 if counts_apart else int(read_proc("loadavg").split()[3].split(b"/")[1]) + 1024
        self.rlimits = {
            resource.RLIMIT_FSIZE: self._file_size,
            resource.RLIMIT_CORE: 0,
            resource.RLIMIT_NPROC: cap + others,
        }
        self._out_of_memory = f"It used more than {format_size(self._memory)} of memory. Allow more with --max-memory."
        self._breach: str | None = None
        self._closed = threading.Event()
        self._watcher: threading.Thread | None = None

    def watch(self, launcher: int, end_sandbox: Callable[[], None]) -> None:
        """Call this before the launcher has started the command."""
        if self._cgroup:
            try:
                (self._cgroup / "cgroup.procs").write_text(str(launcher))
            except OSError:
                _remove(self._cgroup)
                self._cgroup = None
        with suppress(OSError), open(f"/proc/{launcher}/oom_score_adj", "w") as score:
            score.write("500")  # when the whole machine runs out, the kernel picks from the sandbox first
        self._watcher = threading.Thread(target=self._watch, args=(launcher, end_sandbox), name="limits", daemon=True)
        self._watcher.start()

    def exceeded(self, exit_code: int | None) -> str | None:
        if self._cgroup and re.search(r"(?m)^oom_kill [1-9]", read_setting(self._cgroup / "memory.events") or ""):
            self._breach = self._out_of_memory
        if exit_code == 128 + signal.SIGXFSZ:
            return f"It wrote a file larger than {format_size(self._file_size)}. Allow more with --max-file-size."
        return self._breach

    def close(self) -> None:
        self._closed.set()
        if self._watcher:
            self._watcher.join()
        if self._cgroup:
            self.exceeded(None)  # while it can still tell
            _remove(self._cgroup)

    def _watch(self, launcher: int, end_sandbox: Callable[[], None]) -> None:
        pause = _SHORTEST_PAUSE
        while not self._closed.wait(pause):
            processes = {pid: fields for pid in descendants(launcher) if (fields := stat_fields(pid))}
            memory = _PAGE * sum(int(fields[21]) for fields in processes.values())
            if sum(int(fields[17]) for fields in processes.values()) > self._processes:
                self._breach = f"It ran more than {self._processes} processes and threads. {_MORE_PROCESSES}"
            elif not self._cgroup and memory > self._memory and _own_memory(list(processes)) > self._memory:
                self._breach = self._out_of_memory
            if self.exceeded(None):
                end_sandbox()
                return
            pause = min(max(abs(self._memory - memory) / _FASTEST_GROWTH, _SHORTEST_PAUSE), _LONGEST_PAUSE)


def _own_memory(pids: Sequence[int]) -> int:
    """Resident sizes count mapped files, and shared pages once for each process. This does neither, but is slower."""
    kilobytes = 0
    for pid in pids:
        found = re.findall(rb"(?:Pss_Anon|Pss_Shmem|SwapPss): *(\d+)", read_proc(f"{pid}/smaps_rollup"))
        # A process can make that file unreadable, but not this one.
        found = found or re.findall(rb"(?:RssAnon|RssShmem|VmSwap):\s*(\d+)", read_proc(f"{pid}/status"))
        kilobytes += sum(map(int, found))
    return kilobytes << 10


def format_size(count: int) -> str:
    power = min(max((count.bit_length() - 1) // 10, 1), 3)
    return f"{round(count / 1024**power, 1):g}{'KMG'[power - 1]}"
