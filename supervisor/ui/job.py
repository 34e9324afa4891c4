"""Slow work, kept off the thread that draws."""

from __future__ import annotations

import threading
from collections.abc import Callable

from ...rules.text import BadFile
from ..base.errors import HguardError


class Job:
    def __init__(self, work: Callable[[], str], finish: bool) -> None:
        """With `finish`, the program does not exit before the work is done."""
        self.done = self.failed = False
        self.text = ""  # what the work returned, or why it failed
        self._thread = threading.Thread(target=self._run, args=[work], daemon=not finish)
        self._thread.start()

    def wait(self) -> None:
        self._thread.join()

    def _run(self, work: Callable[[], str]) -> None:
        try:
            self.text = work()
        except (HguardError, BadFile) as error:
            self.text, self.failed = str(error), True
        except Exception as error:  # a traceback would be drawn over, and the page would wait for ever
            self.text, self.failed = f"hguard failed: {error!r}", True
        self.done = True
