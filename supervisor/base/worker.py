"""Work apart: in a thread, or in a process of its own, such as a session, a detached queue or an attack."""

import atexit
import gc
import os
import pickle
import subprocess
import sys
import threading
from base64 import b64decode, b64encode
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Generic, NoReturn, TypeVar

from .errors import HguardError, MachineError, UsageError, explained

Result = TypeVar("Result")


class Background(Generic[Result]):
    """Starts at once, and calls `then` when it is done. Only work that `must_finish` keeps the program from exiting."""

    def __init__(self, work: Callable[[], Result], then: Callable[[], object] = bool, must_finish: bool = False):
        self.is_done = False
        self._error: BaseException | None = None
        self._thread = threading.Thread(target=self._run, args=(work, then), daemon=not must_finish)
        self._thread.start()

    def wait(self, timeout: float | None = None) -> bool:
        self._thread.join(timeout)
        return self.is_done

    def result(self) -> Result:
        """What the work returned. What it raised is raised here."""
        self.wait()
        if self._error:
            raise self._error
        return self._result

    def _run(self, work: Callable[[], Result], then: Callable[[], object]) -> None:
        try:
            self._result = work()
        except BaseException as error:
            self._error = error
        self.is_done = True
        then()


def leave(code: int) -> NoReturn:
    """Exit without the C libraries' own clean-up, which crashes a daemon thread that is still inside OpenSSL."""

    @atexit.register  # so that work which must finish has done so
    def at_once() -> None:
        for stream in filter(None, (sys.stdout, sys.stderr)):
            with suppress(OSError, ValueError):
                stream.flush()
        os._exit(code)

    sys.exit(code)


Work = Callable[[], int | None]
"""It must be fit to pickle, and may return an exit code."""

COMMAND = (sys.executable, "-P", "-m", __name__)  # -P: the current folder must not stand in for a module


def order(work: Work) -> bytes:
    """The line that COMMAND reads first."""
    return b64encode(pickle.dumps(work)) + b"\n"


class Worker(subprocess.Popen[bytes]):
    """By itself it prints only the error that ended it. Its input stays open until it is stopped."""

    def __init__(self, work: Work, **how: Any) -> None:
        how = {"stdout": subprocess.PIPE, "cwd": "/", **how}
        super().__init__(COMMAND, stdin=subprocess.PIPE, start_new_session=True, **how)
        assert self.stdin
        self.stdin.write(order(work))
        self.stdin.flush()

    def stop(self) -> None:
        assert self.stdin
        with suppress(OSError):
            self.stdin.close()

    def finish(self) -> int:
        """Waits for its end, and returns its exit code. Raises its error, unless that went to a file."""
        with self:
            try:
                error = self.stdout.read() if self.stdout else b""
            finally:  # after Ctrl-C too, it stops in good order
                self.stop()
                self.wait()
        if error:
            kind = {2: UsageError, 3: MachineError}.get(self.returncode, HguardError)
            raise kind(error.decode(errors="replace").strip())
        return self.returncode


if __name__ == "__main__":
    gc.set_threshold(50_000)  # as in the command: what imports make is no garbage
    try:
        with explained():
            leave(pickle.loads(b64decode(sys.stdin.buffer.readline()))() or 0)
    except HguardError as problem:
        with suppress(OSError):  # nobody need be listening
            os.write(1, f"{problem}\n".encode(errors="replace")[:32_000])  # which a pipe holds until it is read
        leave(problem.exit_code)
