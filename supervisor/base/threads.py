"""Work in another thread."""

import atexit
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Generic, NoReturn, TypeVar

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
