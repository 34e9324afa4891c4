"""What the agent says at `done`, and work that it hands in as unfinished."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from ..findings import Finding

# "Partial refunds now work" is a finished task.
_PARTIAL = re.compile(
    r"\W*(?i:status\W+)?(?:(?:PARTIAL(?:LY)?|INCOMPLETE|UNFINISHED|WIP|NOT (?:DONE|FINISHED|COMPLETED?))\b"
    r"|(?i:(?:partial|incomplete|unfinished|wip)\W*?(?:[:\]).—–]| - |$)"
    r"|partial (?:work|fix|progress|implementation)\W*?[:.,—–]"
    r"|(?:only )?part(?:ial)?ly (?:done|complete|finished|implemented|fixed)|部分完成|未完成))"
)
_NOT_DONE = (
    r"(?im)(?:^|[.;:!] )\W{0,3}(?:(?:the|this) (?:task|work) (?:is|remains) (?:still )?\W{0,2}"
    r"(?:not\W{0,2} (?:yet |fully |really )?(?:done|finished|completed?)|incomplete|unfinished)"
    r"|I (?:did not|didn.t|could not|couldn.t) (?:finish|complete) (?:the|this) (?:task|work))\W{0,2}(?:[.,;:!]| yet|$)"
)
PARTIAL = Finding("partial", "review", "the agent says that this is only a part of the task")


class Claimed(NamedTuple):
    commit: str | None = None  # the hash that it gave
    summary: str = ""
    is_partial: bool = False


def calls_itself_partial(summary: str) -> bool:
    return bool(_PARTIAL.match(summary[:200]) or re.search(_NOT_DONE, summary[:20_000]))


def excused(findings: Iterable[Finding]) -> list[Finding]:
    """To say openly that work is unfinished is no violation, and it need not have gone through every step."""
    return [replace(found, violation=None) for found in findings if found.name != "steps"]
