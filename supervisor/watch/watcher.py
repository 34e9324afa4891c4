"""Turns what is observed of one launch, its processes and its files, into activity for the exception rules to judge."""

import json
import threading
import time
from collections import OrderedDict, deque
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from ...rules import events, incidents
from ...rules.incidents import Activity, Incident
from ...sandbox.linux.host import boot_clock
from ..agents.base import ToolFinished
from ..base.files import write_atomically
from ..store.project import Journal, TaskFolder
from .files import FileWatcher

_WORK_SPACING = 1.0  # between two "work" events; it doubles while changes keep coming
_MOST_WORK_SPACING = 30.0
_REQUEST_CPU = 0.06  # about what a gate request or hook costs inside, which is no work
_MOST_FILES = 20_000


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
        self.activity = Activity(0.0)
        self.size = (80, 24)
        self._folder, self._heartbeats = folder, 0
        self._journal, self._stall_after, self._on_recovery = journal, stall_after, recovered
        self._files = FileWatcher(folder.workspace, folder.root / "watched", laid_over)
        self._taking = threading.Lock()
        self._changed: OrderedDict[str, None] = OrderedDict()
        self._unrecorded: dict[str, None] = {}
        self._recorded_at, self._spacing = -_MOST_WORK_SPACING, _WORK_SPACING
        self._sample_every = min(max(stall_after / 8, 0.45), 2.9)
        self._sampled_at, self._requests, self._shown_at = 0.0, 0, 0.0
        self._cpu: deque[float] = deque(maxlen=120)
        self._memory = 0
        self._last_call_ended = 0.0

    def launched(self, now: float, pids: Callable[[], list[int]], agent_from: int, tools_from: int) -> None:
        self.activity = Activity(now)
        self._processes, self._sampled_at = ProcessWatcher(pids, agent_from, tools_from), now

    def progress(self, now: float, what: str | None = None) -> None:
        """With `what`, it is enough to say that an incident is over."""
        self.activity = self.activity._replace(last_progress=now)
        if what:
            self._on_recovery(what)

    def tool_finished(self, call: ToolFinished) -> None:
        self.activity = self.activity.called(hash(call))
        self._last_call_ended = boot_clock()

    def saw_event(self, now: float, body: events.Body) -> None:
        if isinstance(body, events.Advanced):
            self.activity = self.activity._replace(calls=())
            self.progress(now, f"the step {body.step} is finished")
        elif isinstance(body, events.Verifying | events.Check):
            self.progress(now)

    def look(self, now: float, requests: int, heartbeats: int) -> Incident | None:
        """`requests` and `heartbeats` count those at the gate so far."""
        if heartbeats != self._heartbeats:
            self._heartbeats, self.activity = heartbeats, self.activity._replace(last_heartbeat=now)
        self._take_files(now)
        if now - self._sampled_at >= self._sample_every:
            self._sample(now, requests)
        if now - self._shown_at >= 0.95:
            self._show_vitals(now)
        return incidents.looping(self.activity) or incidents.stalled(self.activity, self._stall_after, now)

    def time_left(self, now: float, at_most: float) -> float:
        """Until the stall limit, so that a slow tick does not delay the alert."""
        left = self.activity.last_progress + incidents.stall_limit(self.activity, self._stall_after) - now
        return left if 0 < left < at_most else at_most

    def look_closely(self, now: float, requests: int, heartbeats: int) -> Incident | None:
        """Before a stall is declared: inotify may have run out without a word, and the last sample may be old."""
        self._files.catch_up()
        if now - self._sampled_at >= 0.25:
            self._sample(now, requests)
        return self.look(now, requests, heartbeats)

    def saw_work(self, now: float) -> None:
        """For `done`, from its own thread: record now what would otherwise wait for the next look."""
        if not self._journal.task.worked:
            self._files.catch_up()
            self._take_files(now, at_once=True)

    def flush(self, now: float) -> None:
        self._take_files(now, at_once=True)
        self._show_vitals(now)

    def close(self) -> None:
        self._files.close()

    def _take_files(self, now: float, at_once: bool = False) -> None:
        with self._taking:
            if changed := self._files.take():
                self.activity = self.activity._replace(calls=())
                self.progress(now, "the workspace is changing again")
            for path in self._files.still_there(changed):
                if len(self._unrecorded) < _MOST_FILES:
                    self._unrecorded[path] = None
                self._changed.pop(path, None)
                self._changed[path] = None
                if len(self._changed) > _MOST_FILES:
                    self._changed.popitem(last=False)
            if self._unrecorded and (at_once or now - self._recorded_at >= self._spacing):
                is_steady = now - self._recorded_at < 2 * self._spacing
                self._spacing = min(2 * self._spacing, _MOST_WORK_SPACING) if is_steady else _WORK_SPACING
                self._journal.record(events.Work(list(self._unrecorded)[-5:], len(self._unrecorded)))
                self._unrecorded, self._recorded_at = {}, now

    def _sample(self, now: float, requests: int) -> None:
        cpu, tool_cpu, background_cpu, self._memory = self._processes.sample(self._last_call_ended)
        window = now - self._sampled_at
        if incidents.is_busy(tool_cpu - _REQUEST_CPU * (requests - self._requests), window):
            self.progress(now)
        # Asking again and again whether a running build has finished is no loop.
        if incidents.is_busy(background_cpu, window):
            self.activity = self.activity._replace(calls=())
        self._cpu.append(round(cpu / window, 2))
        self._sampled_at, self._requests = now, requests

    def _show_vitals(self, now: float) -> None:
        self._shown_at = now
        with self._taking:
            newest = [self._journal.mask(path) for path in islice(reversed(self._changed), 30)]
        limit = incidents.stall_limit(self.activity, self._stall_after)
        quiet = now - self.activity.last_progress
        vitals = Vitals(time.time(), quiet, limit, [*self._cpu], self._memory, newest, len(self._changed), *self.size)
        with suppress(OSError):
            write_atomically(self._folder.vitals, json.dumps(vitals._asdict()).encode())
