"""Runs a command in a sandbox on a terminal that the caller owns."""

import fcntl
import os
import signal
import termios
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress

from .backend import Backend, Launch
from .policy import Policy, Report


class Terminal(Launch):
    def __init__(
        self,
        backend: Backend,
        policy: Policy,
        argv: Sequence[str],
        size: tuple[int, int] = (80, 24),
        on_connection: Report | None = None,
    ) -> None:
        self._master, inner = os.openpty()
        with open(inner, "rb"), ExitStack() as cleanup:
            cleanup.callback(os.close, self._master)
            os.set_blocking(self._master, False)
            self.resize(*size)
            streams = dict.fromkeys(("stdin", "stdout", "stderr"), inner)
            super().__init__(backend, policy, argv, on_connection, self._read, preexec_fn=_take_terminal, **streams)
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
