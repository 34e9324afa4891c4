"""Runs a command in a sandbox on a terminal that the caller owns."""

import os
import signal
import termios
import time
import warnings
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from typing import Any, Self

import pexpect

from .interface import Backend, launcher_environment
from .linux.freezer import Freezer
from .linux.launch import Launch
from .policy import Policy, Report


class Terminal:
    """The command has started when this is made. Closing it, or this process dying, ends the sandbox."""

    def __init__(
        self,
        backend: Backend,
        policy: Policy,
        argv: Sequence[str],
        size: tuple[int, int] = (80, 24),
        on_connection: Report | None = None,
    ) -> None:
        self.wrapper_depth = backend.wrapper_depth
        self._final: tuple[int | None, str | None] | None = None
        self._launch = Launch(backend, policy, argv, on_connection)
        try:
            self._pty = _Pty(self._launch, size)
        except BaseException:
            self._launch.close()
            raise
        self.pid: int = self._pty.ptyproc.pid
        self._freezer = Freezer(self.pid)
        try:
            os.set_blocking(self.fileno(), False)
            self._launch.attach(self.pid, self._read)
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def fileno(self) -> int:
        """The terminal's master, non-blocking. Reading it fails with EIO once the sandbox is gone."""
        return self._pty.child_fd

    def exit_fileno(self) -> int:
        """Readable once the command has exited and every other process of the sandbox is gone."""
        return self._launch.exit_descriptor

    def exit_code(self) -> int | None:
        return self._final[0] if self._final else self._launch.exit_code()

    @property
    def exceeded(self) -> str | None:
        """A sentence, when a limit ended the command."""
        return self._final[1] if self._final else self._launch.limiter.exceeded(self.exit_code())

    def resize(self, columns: int, rows: int) -> None:
        self._pty.setwinsize(rows, columns)

    def frozen(self) -> AbstractContextManager[None]:
        """Meanwhile none of the command's processes runs."""
        return self._freezer.holding()

    def close(self, grace: float = 0) -> None:
        """End every process. With `grace`, the command first gets SIGTERM and that many seconds."""
        if self._final:
            return
        try:
            if grace > 0:
                self._launch.say(b"term")
                deadline = time.monotonic() + grace
                while time.monotonic() < deadline and not self._launch.wait(0.01):
                    self._read()  # its last words must not block it on a full terminal
        finally:
            self._launch.end()
            self._freezer.close()
            self._final = (self.exit_code(), self.exceeded)
            self._pty.close()
            self._launch.close()

    def _read(self) -> bytes:
        with suppress(OSError):
            return os.read(self.fileno(), 1 << 16)
        return b""


class _Pty(pexpect.spawn):  # type: ignore[type-arg]
    ptyproc: Any

    def __init__(self, launch: Launch, size: tuple[int, int]) -> None:
        self._descriptors = launch.descriptors
        program, *rest = launch.argv
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # of fork, which execs at once
            super().__init__(
                program, rest, env=launcher_environment(), cwd="/", dimensions=size[::-1], preexec_fn=self._before_exec
            )
        os.set_inheritable(self.child_fd, False)
        self.ptyproc.delayafterclose = 0

    def _spawnpty(self, args: list[str], **options: Any) -> Any:
        return super()._spawnpty(args, pass_fds=self._descriptors, **options)  # type: ignore[misc]

    def _before_exec(self) -> None:
        for descriptor in self._descriptors:
            os.set_inheritable(descriptor, True)
        modes = termios.tcgetattr(0)
        modes[6][termios.VSUSP] = b"\0"  # there is no shell to come back from Ctrl-Z
        termios.tcsetattr(0, termios.TCSANOW, modes)
        # Ctrl-C before the command has taken the foreground would kill its wrappers. The launcher restores these.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGQUIT, signal.SIG_IGN)
