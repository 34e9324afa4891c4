"""Turns what is observed of one launch into activity, and has the exception rules judge it."""

import json
import threading
import time
from collections import OrderedDict, deque
from collections.abc import Callable, Collection
from contextlib import suppress
from itertools import islice

from ...rules import events, incidents
from ...rules.incidents import Activity, Incident
from ...sandbox.linux.host import boot_clock
from ..agents.base import ToolFinished
from ..base.files import write_atomically
from ..store.journal import Journal
from ..store.paths import TaskFolder
from .files import FileWatcher
from .processes import ProcessWatcher
from .vitals import Vitals

_WORK_SPACING = 1.0  # between two "work" events; it doubles while changes keep coming
_MOST_WORK_SPACING = 30.0
_REQUEST_CPU = 0.06  # about what a gate request or hook costs inside, which is no work
_MOST_FILES = 20_000


class Watcher:
    """For the main thread. Times are on the loop's clock."""

    def __init__(
        self,
        journal: Journal,
        folder: TaskFolder,
        stall_after: float,
        on_recovery: Callable[[str], None],
        laid_over: Collection[str] = (),
    ) -> None:
        self.activity = Activity(0.0)
        self.size = (80, 24)
        self._folder, self._heartbeats = folder, 0
        self._journal, self._stall_after, self._on_recovery = journal, stall_after, on_recovery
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

    def launched(self, now: float, pid: int, agent_from: int, tools_from: int) -> None:
        self.activity = Activity(now)
        self._processes, self._sampled_at = ProcessWatcher(pid, agent_from, tools_from), now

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
            if at_once or now - self._recorded_at >= self._spacing:
                self._record_work(now)

    def _record_work(self, now: float) -> None:
        if self._unrecorded:
            is_steady = now - self._recorded_at < 2 * self._spacing
            self._spacing = min(2 * self._spacing, _MOST_WORK_SPACING) if is_steady else _WORK_SPACING
            self._journal.record(events.Work(list(self._unrecorded)[-5:], len(self._unrecorded)))
            self._unrecorded, self._recorded_at = {}, now

    def _sample(self, now: float, requests: int) -> None:
        sample, window = self._processes.sample(self._last_call_ended), now - self._sampled_at
        if incidents.is_busy(sample.tool_cpu - _REQUEST_CPU * (requests - self._requests), window):
            self.progress(now)
        # Asking again and again whether a running build has finished is no loop.
        if incidents.is_busy(sample.background_cpu, window):
            self.activity = self.activity._replace(calls=())
        self._cpu.append(round(sample.cpu / window, 2))
        self._sampled_at, self._requests, self._memory = now, requests, sample.memory

    def _show_vitals(self, now: float) -> None:
        self._shown_at = now
        with self._taking:
            newest = [self._journal.mask(path) for path in islice(reversed(self._changed), 30)]
        limit = incidents.stall_limit(self.activity, self._stall_after)
        quiet = now - self.activity.last_progress
        vitals = Vitals(
            time.time(), quiet, limit, list(self._cpu), self._memory, newest, len(self._changed), *self.size
        )
        with suppress(OSError):
            write_atomically(self._folder.vitals, json.dumps(vitals._asdict()).encode())
