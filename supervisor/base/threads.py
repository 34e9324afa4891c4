"""Work in another thread."""

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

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
