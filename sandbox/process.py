"""Runs a command in a sandbox: to its end, with its output in files; or on a terminal that the caller owns."""

import fcntl
import os
import select
import signal
import subprocess
import termios
import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import NamedTuple

from .backend import Backend, Sandbox
from .policy import Policy, Report

_CANCEL_INTERVAL = 0.05  # an Event has no descriptor to wait on; the exit itself is seen at once
_CHUNK = 1 << 16


class Finish(NamedTuple):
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
) -> Finish:
    """With `stderr`, standard output is data, and more than `max_output` of it ends the command.

    Without, both go to `stdout` as a log, of which the head and the tail are kept.
    """
    deadline, timed_out = time.monotonic() + timeout, False
    with ExitStack() as stack:
        sinks = [stack.enter_context(closing(_Sink(stdout, max_output, is_data=stderr is not None)))]
        if stderr is not None:
            sinks.append(stack.enter_context(closing(_Sink(stderr, max_output, is_data=False))))
        streams = {"stdin": subprocess.DEVNULL, "stdout": sinks[0].inlet, "stderr": sinks[-1].inlet}
        with Sandbox(backend, policy, argv, on_connection, sinks[-1].read, cancel, **streams) as sandbox:
            poller = select.poll()
            for descriptor in (sandbox.exit_fileno(), *(sink.outlet for sink in sinks)):
                poller.register(descriptor, select.POLLIN)
            while not (cancel and cancel.is_set()) and not (sinks[0].is_data and sinks[0].overflowed):
                timed_out = (left := min(deadline - time.monotonic(), _CANCEL_INTERVAL if cancel else 3600)) <= 0
                if timed_out or sandbox.exit_fileno() in dict(poller.poll(1000 * left)):
                    break
                for sink in sinks:
                    sink.pump()
        for sink in sinks:
            while sink.pump():
                pass
        return Finish(sandbox.exit_code() or 0, timed_out, any(sink.overflowed for sink in sinks), sandbox.exceeded)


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


class Terminal(Sandbox):
    def __init__(
        self,
        backend: Backend,
        policy: Policy,
        argv: Sequence[str],
        size: tuple[int, int] = (80, 24),
        on_connection: Report | None = None,
        cancel: threading.Event | None = None,
    ) -> None:
        self._master, inner = os.openpty()
        with open(inner, "rb"), ExitStack() as cleanup:
            cleanup.callback(os.close, self._master)
            os.set_blocking(self._master, False)
            self.resize(*size)
            streams = dict.fromkeys(("stdin", "stdout", "stderr"), inner) | {"preexec_fn": _take_terminal}
            super().__init__(backend, policy, argv, on_connection, self._read, cancel, **streams)
            self._cleanup.push(cleanup.pop_all())

    def fileno(self) -> int:
        """The terminal's master, non-blocking. Reading it fails with EIO once the sandbox is gone."""
        return self._master

    def resize(self, columns: int, rows: int) -> None:
        termios.tcsetwinsize(self._master, (rows, columns))

    def close(self, grace: float = 0) -> None:
        """With `grace`, the command first gets SIGTERM and that many seconds."""
        if grace > 0:
            self._say(b"term")
        deadline = time.monotonic() + grace
        while time.monotonic() < deadline and not self._wait(0.01):
            self._read()  # its last words must not block it on a full terminal
        super().close()

    def _read(self) -> bytes:
        with suppress(OSError):
            return os.read(self._master, 1 << 16)
        return b""


def _take_terminal() -> None:
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    modes = termios.tcgetattr(0)
    modes[6][termios.VSUSP] = b"\0"  # there is no shell to come back from Ctrl-Z
    termios.tcsetattr(0, termios.TCSANOW, modes)
    # Ctrl-C before the command has taken the foreground would kill its wrappers. The launcher restores these.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGQUIT, signal.SIG_IGN)
