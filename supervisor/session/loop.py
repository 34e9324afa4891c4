"""A session's waiting: it keeps the clock and the deadline, shows each new event, and hears a request to stop."""

import math
import os
import select
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from ...rules import incidents
from ...rules.events import Stop
from ...rules.incidents import Budget, Ending, after_spending
from ...rules.stored import Event
from ..base.worker import Background, Result
from ..store.project import Journal

TICK = 0.5
INTERRUPTED, STOPPED = Ending("interrupted", is_final=True), Ending("stopped by the user", is_final=True)


def stop_signals() -> list[signal.Signals]:
    """Under nohup, a closed terminal is no request to stop."""
    hangup = [] if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else [signal.SIGHUP]
    return [signal.SIGINT, signal.SIGTERM, signal.SIGQUIT, *hangup]


class Loop:
    """All of a session's waiting goes through `wait`, so that nothing outlasts a stop or the deadline."""

    def __init__(self, journal: Journal, lock: Path, deadline: float | None, seen: int) -> None:
        """`seen` is the id of the last event that is not to be shown."""
        self.now = 0.0  # seconds that the machine has been awake since the session began
        self.task = journal.task  # as of the last event shown
        self.ending: Ending | None = None  # why it is stopping
        self.stopping = threading.Event()  # which ends every check
        self.agent_can_work = False  # it runs, and is not waiting for the gate
        self.viewers: list[Callable[[Event], None]] = []
        self._journal, self._lock, self._deadline, self._seen = journal, lock, deadline, seen
        self._ticked = time.monotonic()
        self._touched_at = 0.0
        self._excused = 0.0  # spent waiting for the model, which the deadline does not count
        self._error: BaseException | None = None
        self._woken, self._waker = os.pipe()
        os.set_blocking(self._waker, False)
        self._closed = False
        self._must_stop: Callable[[], bool] = bool
        self.parent: Loop | None = None  # that this one runs beside

    def time_left(self) -> float:
        return self._deadline + self._excused - self.now if self._deadline else math.inf

    def wake(self) -> None:
        if not self._closed:
            with suppress(OSError):
                os.write(self._waker, b"!")

    def stop(self, ending: Ending = STOPPED) -> None:
        self.ending = self.ending or ending
        self.stopping.set()
        self.wake()

    def fail(self, error: BaseException) -> None:
        """Raise, in the waiting thread, what another met. After a stop, work is cut short on purpose."""
        if not self.ending:
            self._error = self._error or error
            self.wake()

    def wait(self, timeout: float = TICK, reading: Sequence[int] = ()) -> set[int]:
        """Returns the descriptors that are ready."""
        poller = select.poll()
        for descriptor in (self._woken, *reading):
            poller.register(descriptor, select.POLLIN)
        if (left := self.time_left()) > 0:
            timeout = min(timeout, left)
        ready = {descriptor for descriptor, _ in poller.poll(max(timeout, 0) * 1000)}
        if self._woken in ready:
            os.read(self._woken, 65536)
        ticked = time.monotonic()
        passed, self._ticked = incidents.awake_time(ticked - self._ticked), ticked
        self.now += passed
        self._excused += passed if self.task.limited_until and not self.agent_can_work else 0
        if not self.ending and (late := incidents.spent(Budget(self._deadline), self.now - self._excused, 0, 0)):
            self.stop(after_spending(late))
        if not self.ending and self._must_stop():
            self.stop()
        if self.now - self._touched_at >= 1:
            self._touched_at = self.now
            with suppress(OSError):
                os.utime(self._lock)  # by which `hguard check` tells a frozen supervisor
        if error := self._error:
            self._error = None
            raise error
        return ready

    def show_events(self) -> None:
        news, self._seen = self._journal.since(self._seen)
        self.task = self._journal.task if news else self.task
        for event in news:
            for show in self.viewers:
                show(event)
            if event.kind == Stop.kind:
                self.stop()

    def until(self, condition: Callable[[], object]) -> None:
        self.show_events()
        while not condition():
            self.wait()
            self.show_events()

    def meanwhile(self, work: Callable[[], Result]) -> Result:
        """Do slow work in another thread, and keep showing events."""
        background = Background(work, then=self.wake)
        self.until(lambda: background.is_done)
        return background.result()

    @contextmanager
    def beside(self, journal: Journal, closing: threading.Event) -> Iterator["Loop"]:
        """A loop for another thread. It stops with this one, or when `closing` is set."""
        other = Loop(journal, self._lock, None, journal.since(self._seen)[1])
        other.parent = self
        other._must_stop = lambda: self.stopping.is_set() or closing.is_set()
        with other._listening():
            yield other

    @contextmanager
    def running(self) -> Iterator[None]:
        """While this lasts, each event wakes the loop, and a signal ends the session in good order."""
        before = {number: signal.signal(number, lambda *_: self.stop(INTERRUPTED)) for number in stop_signals()}
        try:
            with self._listening():
                yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    @contextmanager
    def _listening(self) -> Iterator[None]:
        try:
            with self._journal.listening(self.wake):
                yield
        finally:
            self._closed = True
            os.close(self._woken)
            os.close(self._waker)
