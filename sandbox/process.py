"""Runs a command in a sandbox to its end, with its output in files."""

import os
import select
import subprocess
import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import NamedTuple

from .backend import Backend, Launch
from .policy import Policy, Report

_CANCEL_INTERVAL = 0.05  # an Event has no descriptor to wait on; the exit itself is seen at once
_CHUNK = 1 << 16


class Outcome(NamedTuple):
    exit_code: int  # 127 if the program was not found, 128+n after signal n
    timed_out: bool = False
    overflowed: bool = False
    exceeded: str | None = None  # a sentence, when a limit ended it


def run(
    backend: Backend,
    policy: Policy,
    argv: Sequence[str],
    *,
    timeout: float,
    stdout: Path,
    stderr: Path | None = None,
    max_output: int,
    cancel: threading.Event | None = None,
    on_connection: Report | None = None,
) -> Outcome:
    """With `stderr`, standard output is data, and more than `max_output` of it ends the command.

    Without, both go to `stdout` as a log, of which the head and the tail are kept.
    """
    deadline = time.monotonic() + timeout
    with ExitStack() as stack:
        sinks = [stack.enter_context(closing(_Sink(stdout, max_output, is_data=stderr is not None)))]
        if stderr is not None:
            sinks.append(stack.enter_context(closing(_Sink(stderr, max_output, is_data=False))))
        streams = {"stdin": subprocess.DEVNULL, "stdout": sinks[0].inlet, "stderr": sinks[-1].inlet}
        with Launch(backend, policy, argv, on_connection, sinks[-1].read, **streams) as launch:
            timed_out = _collect(launch, sinks, deadline, cancel)
        for sink in sinks:
            while sink.pump():
                pass
        return Outcome(launch.exit_code() or 0, timed_out, any(sink.overflowed for sink in sinks), launch.exceeded)


def _collect(launch: Launch, sinks: Sequence["_Sink"], deadline: float, cancel: threading.Event | None) -> bool:
    """Returns whether time ran out."""
    poller = select.poll()
    for descriptor in (launch.exit_fileno(), *(sink.outlet for sink in sinks)):
        poller.register(descriptor, select.POLLIN)
    while not (cancel and cancel.is_set()) and not (sinks[0].is_data and sinks[0].overflowed):
        left = deadline - time.monotonic()
        if left <= 0:
            return True
        if launch.exit_fileno() in dict(poller.poll(1000 * min(left, _CANCEL_INTERVAL if cancel else 3600))):
            break
        for sink in sinks:
            sink.pump()
    return False


class _Sink:
    """A pipe into a file of bounded size. The command never holds the file itself."""

    def __init__(self, path: Path, limit: int, *, is_data: bool) -> None:
        self.is_data = is_data
        self._file = open(path, "wb", buffering=0)  # noqa: SIM115
        self._limit = limit
        self._head = limit if is_data else limit // 2
        self._tail = bytearray()
        self._total = 0
        self.outlet, self.inlet = os.pipe()
        os.set_blocking(self.outlet, False)

    @property
    def overflowed(self) -> bool:
        return self._total > self._limit

    def read(self) -> bytes:
        with suppress(BlockingIOError):
            return os.read(self.outlet, _CHUNK)
        return b""

    def pump(self) -> bool:
        data = self.read()
        room = max(0, self._head - self._total)
        self._total += len(data)
        self._file.write(data[:room])
        self._tail += data[room:]
        del self._tail[: max(0, len(self._tail) - (self._limit - self._head))]
        return bool(data)

    def close(self) -> None:
        os.close(self.inlet)
        os.close(self.outlet)
        with self._file:
            if self.overflowed and not self.is_data:
                self._file.write(f"\n[{self._total - self._limit} bytes left out]\n".encode())
            self._file.write(self._tail)
