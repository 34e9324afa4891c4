"""What a queue file holds: the tasks that will run, and all that will not."""

from typing import NamedTuple

from .marks import State

REASONS: dict[State | None, str] = {
    "done": "it is done",
    "dropped": "it was dropped",
    "waiting": "it is marked as neither open nor done",
}


class Entry(NamedTuple):
    text: str
    line: int


class LeftOut(NamedTuple):
    text: str  # its first line
    line: int
    why: str


class QueueFile(NamedTuple):
    tasks: list[Entry]  # in the order that they run
    left_out: list[LeftOut]
