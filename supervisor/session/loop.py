"""The main thread's waiting: it keeps the clock, shows each new event, and hears a request to stop."""

from __future__ import annotations

import os
import select
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TypeVar

from ...rules.incidents import awake_time
from ...rules.task import Event
from ..store.journal import Journal
from .view import View

TICK = 0.5
Result = TypeVar("Result")


def stop_signals() -> list[signal.Signals]:
    """Under nohup, a closed terminal is no request to stop."""
    hangup = [] if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else [signal.SIGHUP]
    return [signal.SIGINT, signal.SIGTERM, signal.SIGQUIT, *hangup]


class Loop:
    def __init__(self, journal: Journal, view: View, after: int) -> None:
        self.now = 0.0  # seconds that the machine has been awake since the session began
        self.stopping = threading.Event()
        self.interrupted = False
        self.on_event: Callable[[Event], None] = lambda _: None
        self._journal, self._view, self._shown = journal, view, after
        self._ticked = time.monotonic()
        self._touched_at = 0.0
        self._error: BaseException | None = None
        self._woken, self._waker = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._closed = False
        journal.on_event = self.wake

    @property
    def why_stopped(self) -> str:
        return "interrupted" if self.interrupted else "stopped by the user"

    def wake(self) -> None:
        if not self._closed:
            with suppress(OSError):
                os.write(self._waker, b"!")

    def stop(self, interrupted: bool = False) -> None:
        self.interrupted |= interrupted
        self.stopping.set()
        self.wake()

    def fail(self, error: BaseException) -> None:
        """Raise, in the main thread, what another thread met. After a stop, work is cut short on purpose."""
        if not self.stopping.is_set():
            self._error = self._error or error
            self.wake()

    def wait(self, timeout: float = TICK, reading: Sequence[int] = (), writing: Sequence[int] = ()) -> set[int]:
        """Returns the descriptors that are ready."""
        poller = select.poll()
        for descriptor in {self._woken, *reading, *writing}:
            poller.register(descriptor, select.POLLIN | (select.POLLOUT if descriptor in writing else 0))
        ready = {descriptor for descriptor, _ in poller.poll(max(timeout, 0) * 1000)}
        if self._woken in ready:
            os.read(self._woken, 65536)
        ticked = time.monotonic()
        self.now, self._ticked = self.now + awake_time(ticked - self._ticked), ticked
        if self.now - self._touched_at >= 1:
            self._touched_at = self.now
            with suppress(OSError):
                os.utime(self._journal.folder.lock)  # by which `hguard check` tells a frozen supervisor
        if error := self._error:
            self._error = None
            raise error
        return ready

    def show_events(self) -> None:
        journal = self._journal
        for event in journal.project.ledger.since(self._shown):
            self._shown = event.id
            if (event.project, event.task) == (journal.project.id, journal.task_id):
                self._view.event(event)
                self.on_event(event)
                if event.kind == "stop":
                    self.stop()

    def until(self, condition: Callable[[], object]) -> None:
        self.show_events()
        while not condition():
            self.wait()
            self.show_events()

    def meanwhile(self, work: Callable[[], Result]) -> Result:
        """Do slow work in another thread, and keep showing events."""
        results: list[Result] = []
        errors: list[BaseException] = []

        def perform() -> None:
            try:
                results.append(work())
            except BaseException as error:
                errors.append(error)
            self.wake()

        threading.Thread(target=perform, name="work", daemon=True).start()
        self.until(lambda: results or errors)
        if errors:
            raise errors[0]
        return results[0]

    @contextmanager
    def running(self) -> Iterator[None]:
        """While this lasts, a signal ends the session in good order."""
        before = {number: signal.signal(number, lambda *_: self.stop(interrupted=True)) for number in stop_signals()}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)
            self._closed = True
            os.close(self._woken)
            os.close(self._waker)
