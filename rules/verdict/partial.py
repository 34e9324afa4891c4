"""What the agent says at `done`, and work that it hands in as unfinished."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from ..findings import Finding

PARTIAL = Finding("partial", "review", "the agent says that this is only a part of the task")


class Claimed(NamedTuple):
    commit: str | None = None  # the hash that it gave
    summary: str = ""
    is_partial: bool = False
    is_already: bool = False  # the base does all that the task asks


def excused(findings: Iterable[Finding]) -> list[Finding]:
    """To say openly that work is unfinished is no violation, and it need not have gone through every step."""
    return [replace(found, violation=None) for found in findings if found.name != "steps"]
