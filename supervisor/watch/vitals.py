"""What the watcher leaves for other terminals to show."""

from collections.abc import Sequence
from typing import NamedTuple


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
