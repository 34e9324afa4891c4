"""How a session is shown, and how its user reaches the agent."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from ...rules.task import Event


class Vitals(NamedTuple):
    """A running session's passing state. It is no part of the record, and is kept as JSON in `TaskFolder.vitals`."""

    time: float  # on the wall clock, when these were taken
    quiet_for: float  # seconds since the last progress
    stall_limit: float
    cpu: Sequence[float]  # the latest samples, oldest first; 1.0 is one core
    memory: int  # bytes
    files: Sequence[str]  # the most recently changed, newest first
    changed: int  # how many files have changed in this session
    columns: int  # of the agent's terminal
    rows: int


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
