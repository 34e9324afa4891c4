"""How a session is shown, and how its user reaches the agent."""

from collections.abc import Callable
from typing import Protocol

from ...rules.stored import Event


class Controls(Protocol):
    """A running session, as a view may steer it. Safe to call from any thread."""

    def type(self, keys: bytes) -> None:
        """Send keys to the agent's terminal as they are."""

    def say(self, text: str) -> None:
        """Type one message in the agent's own way, once it is ready for input."""

    def resize(self, columns: int, rows: int) -> None: ...

    def stop(self, interrupted: bool = False) -> None:
        """End the run as `hguard stop` does, or as Ctrl-C does."""


class View:
    """Shows nothing. A session calls these from its main thread, `event` in the ledger's order; none may block."""

    def size(self) -> tuple[int, int]:
        """Columns and rows for the agent's terminal."""
        return 120, 40

    def open(self, project_id: str, task_id: str, controls: Controls, mask: Callable[[str], str]) -> None:
        """The task is locked, and preparation begins. `mask` hides the secrets in a text."""

    def preparing(self, what: str, done: int, total: int) -> None:
        """One stage of the preparation begins; `done` of `total` are behind it."""

    def output(self, data: bytes) -> None:
        """The agent's terminal output: secrets masked unless the session is interactive, escape codes and all."""

    def event(self, event: Event) -> None:
        """One of this task's events was recorded."""

    def close(self) -> None:
        """The run is over. Called after a crash too, and whether or not `open` was."""
