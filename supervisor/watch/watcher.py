"""Observes a task's processes, files and disk, for the exception rules to judge."""

import json
import os
import shutil
import stat
import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from typing import NamedTuple

from ...rules import events, incidents
from ...rules.incidents import SPENT, Activity, Incident
from ...rules.paths import RECORD_FILES
from ...rules.text import format_size
from ...sandbox.linux.host import boot_clock
from ..agents.base import ToolFinished
from ..base.files import NOT_WORK, disk_use, walk, write_atomically
from ..base.worker import Background
from ..store.project import Journal, TaskFolder

_WORK_SPACING = 10.0  # between two "work" events
_REQUEST_CPU = 0.06  # about what a gate request or hook costs inside, which is no work
_MOST_FILES = 20_000
DEFAULT_LIMIT = 50 * 1024**3
_LOOK_EVERY = 0.5
_COUNT_EVERY = 300.0  # at the least, since what others free can hide what the task takes


class Vitals(NamedTuple):
    """A running session's passing state. It is no part of the record, and is kept as JSON in `TaskFolder.vitals`."""

    time: float  # on the wall clock, when these were taken
    quiet_for: float  # seconds since the last progress
    stall_limit: float
    cpu: Sequence[float]  # the latest samples, oldest first; 1.0 is one core
    memory: int  # bytes
    files: Sequence[str]  # the most recently changed, newest first
    changed: int  # how many files have changed in this session
    columns: int  # of the agent's terminal
    rows: int


class ProcessWatcher:
    def __init__(self, pids: Callable[[], list[int]], agent_from: int, tools_from: int) -> None:
        """The depths below the first of `pids` at which the agent begins, and its tools."""
        self._pids, self._agent_from, self._tools_from = pids, agent_from, tools_from
        self._total = self._tools = 0.0
        self._own: dict[int, float] = {}

    def sample(self, older_than: float) -> tuple[float, float, float, int]:
        """New CPU seconds of all, of the tools, and of tools older than this moment on `boot_clock`; and memory."""
        import psutil  # a session that ends at once should not wait for it

        depths, tree = dict[int, int](), {}
        for pid in (pids := self._pids()):  # parents come first
            with suppress(psutil.Error):
                process = psutil.Process(pid)
                depths[pid] = 0 if pid == pids[0] else depths.get(process.ppid(), self._tools_from) + 1
                tree[process] = depths[pid]
        # A tool's orphan is adopted beside the agent, which is the oldest at that depth.
        beside = [process for process, depth in tree.items() if depth == self._agent_from]
        tree |= dict.fromkeys(sorted(beside, key=lambda one: (one.create_time(), one.pid))[1:], self._tools_from)
        total = tools = background = 0.0
        memory, own_by_pid, booted = 0, {}, psutil.boot_time()
        for process, depth in tree.items():
            with suppress(psutil.Error), process.oneshot():
                times = process.cpu_times()
                # A compiler that came and went between two samples shows only in its parent's children.
                own, reaped = times.user + times.system, times.children_user + times.children_system
                total += own + reaped
                tools += reaped
                if depth >= self._agent_from:
                    memory += process.memory_info().rss
                if depth >= self._tools_from:
                    tools += own
                    own_by_pid[process.pid] = own
                    if process.create_time() - booted < older_than:
                        background += own - self._own.get(process.pid, 0.0)
        sample = max(total - self._total, 0), max(tools - self._tools, 0), background, memory
        self._total, self._tools, self._own = total, tools, own_by_pid
        return sample


class Watcher:
    """For the main thread. Times are on the loop's clock."""

    def __init__(
        self,
        journal: Journal,
        folder: TaskFolder,
        stall_after: float,
        recovered: Callable[[str], None],
        laid_over: Collection[str],
    ) -> None:
        self.size = (80, 24)
        self.calls = deque[int](maxlen=incidents.LOOP_REPEATS * incidents.LONGEST_LOOP)
        self.last_progress = self.quiet_until = self._last_heartbeat = self._last_call_ended = 0.0
        self.model_pending = self._is_declared = False
        self._journal, self._folder, self._stall_after, self._on_recovery = journal, folder, stall_after, recovered
        self._not_work = {*RECORD_FILES, *laid_over}  # each launch makes their mount points
        self._changed, self._unrecorded = dict[str, None](), dict[str, None]()  # the latest last
        self._scanned, self._file_count, self._scan_at, self._record_at = self._file_clock(), 0, _LOOK_EVERY, 0.0
        self._sampled_at, self._shown_at, self._requests, self._heartbeats, self._memory = 0.0, 0.0, 0, 0, 0
        self._cpu = deque[float](maxlen=120)

    @property
    def activity(self) -> Activity:
        calls = tuple(self.calls)
        return Activity(self.last_progress, self._last_heartbeat, self.model_pending, calls, self.quiet_until)

    def launched(self, now: float, pids: Callable[[], list[int]], agent_from: int, tools_from: int) -> None:
        self.calls.clear()
        self.last_progress, self.quiet_until, self.model_pending, self._is_declared = now, 0, False, False
        self._processes, self._sampled_at = ProcessWatcher(pids, agent_from, tools_from), now
        self._scan_at = now + _LOOK_EVERY

    def tool_finished(self, call: ToolFinished) -> None:
        self.calls.append(hash(call))
        self._last_call_ended = boot_clock()

    def saw_event(self, now: float, body: events.Body) -> None:
        if isinstance(body, events.Advanced):
            self._moved_on(now, f"the step {body.step} is finished")
        elif isinstance(body, events.Verifying | events.Check):
            self.last_progress = now
        elif isinstance(body, events.Heartbeat) and body.seconds:
            self.quiet_until = now + body.seconds

    def look(self, now: float, requests: int, heartbeats: int) -> Incident | None:
        """`requests` and `heartbeats` count those at the gate so far."""
        if heartbeats != self._heartbeats:
            self._heartbeats, self._last_heartbeat = heartbeats, now
        # Before an incident is declared, the last scan and sample may be too old.
        is_suspect = not self._is_declared and self._incident(now)
        if is_suspect or now >= self._scan_at:
            self._scan(now)
        if now - self._sampled_at >= (0.25 if is_suspect else min(max(self._stall_after / 8, 0.45), 2.9)):
            self._sample(now, requests)
        if now >= self._record_at:
            self._record_work(now)
        if now - self._shown_at >= 0.95:
            self._show_vitals(now)
        self._is_declared = bool(incident := self._incident(now))
        return incident

    def time_left(self, now: float, at_most: float) -> float:
        """Until the stall limit, so that a slow tick does not delay the alert."""
        left = self.last_progress + incidents.stall_limit(self.activity, self._stall_after) - now
        return left if 0 < left < at_most else at_most

    def flush(self, now: float) -> None:
        self._record_work(now)
        self._show_vitals(now)

    def _incident(self, now: float) -> Incident | None:
        return incidents.looping(self.activity) or incidents.stalled(self.activity, self._stall_after, now)

    def _moved_on(self, now: float, what: str) -> None:
        self.calls.clear()
        self.last_progress = now
        self._on_recovery(what)

    def _file_clock(self) -> int:
        """Now, on the file system's own coarse clock."""
        (marker := self._folder.root / "watched").touch()
        return marker.stat().st_ctime_ns

    def _scan(self, now: float) -> None:
        """By change times, which no process can set. It takes a hundredth of a core."""
        began, count, changed, top = time.thread_time(), 0, list[str](), f"{self._folder.workspace}/"
        since, self._scanned = self._scanned, self._file_clock()
        for path, status in walk(self._folder.workspace, NOT_WORK):
            if not stat.S_ISDIR(status.st_mode) and (name := path.removeprefix(top)) not in self._not_work:
                count += 1
                if status.st_ctime_ns >= since and len(changed) < _MOST_FILES:  # the same tick may be later
                    changed.append(name)
        if changed or count < self._file_count:
            self._moved_on(now, "the workspace is changing again")
        for name in changed:
            self._changed.pop(name, None)
            self._changed[name] = self._unrecorded[name] = None
        self._changed = dict.fromkeys(list(self._changed)[-_MOST_FILES:])
        self._file_count, self._scan_at = count, now + max(_LOOK_EVERY, 100 * (time.thread_time() - began))

    def _record_work(self, now: float) -> None:
        if self._unrecorded:
            self._journal.record(events.Worked(list(self._unrecorded)[-5:], len(self._unrecorded)))
            self._unrecorded, self._record_at = {}, now + _WORK_SPACING

    def _sample(self, now: float, requests: int) -> None:
        cpu, tool_cpu, background_cpu, self._memory = self._processes.sample(self._last_call_ended)
        window = now - self._sampled_at
        if incidents.is_busy(tool_cpu - _REQUEST_CPU * (requests - self._requests), window):
            self.last_progress = now
        # Asking again and again whether a running build has finished is no loop.
        if incidents.is_busy(background_cpu, window):
            self.calls.clear()
        self._cpu.append(round(cpu / window, 2))
        self._sampled_at, self._requests = now, requests

    def _show_vitals(self, now: float) -> None:
        self._shown_at = now
        newest = [self._journal.mask(path) for path in islice(reversed(self._changed), 30)]
        quiet, limit = now - self.last_progress, incidents.stall_limit(self.activity, self._stall_after)
        vitals = Vitals(time.time(), quiet, limit, [*self._cpu], self._memory, newest, len(self._changed), *self.size)
        with suppress(OSError):
            write_atomically(self._folder.vitals, json.dumps(vitals._asdict()).encode())


@contextmanager
def watching_disk(folder: TaskFolder, limit: int | None, on_excess: Callable[[Incident], None]) -> Iterator[None]:
    """Adding up what a task takes is slow, so the file system's own count says when it is worth doing."""
    closed, most = threading.Event(), limit or DEFAULT_LIMIT

    def watch() -> None:
        used, pause = shutil.disk_usage(folder.root).used, _LOOK_EVERY
        at_most, due = 0, time.monotonic() + (0 if limit else _COUNT_EVERY)
        while at_most <= most and not closed.wait(pause):
            before, used, began = used, shutil.disk_usage(folder.root).used, time.monotonic()
            at_most, pause = at_most + max(used - before, 0), _LOOK_EVERY
            if at_most > most or began >= due:
                # The borrowed history is the project's.
                parts = [folder.root / name for name in os.listdir(folder.root) if name != folder.objects.name]
                at_most = sum(sum(disk_use(part)) for part in parts)
                took = time.monotonic() - began
                pause, due = max(_LOOK_EVERY, 10 * took), began + max(_COUNT_EVERY, 500 * took)
        if not closed.is_set():
            sizes = f"{format_size(at_most)} of disk, and the limit is {format_size(most)}"
            on_excess(Incident(SPENT, f"the task takes {sizes}. Its work is kept; resume it with a higher --max-disk"))

    Background(watch)  # an error ends it in silence, as when the task's folder is gone
    try:
        yield
    finally:
        closed.set()
