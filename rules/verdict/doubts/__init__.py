"""Reasons to look twice at a change. A new one is a row in the table."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from ...ecosystems.syntax import ecosystem_for
from ...ecosystems.grammar import NEVER
from ...findings import Doubt, Finding
from ...text import listing
from ..diff import Diff, Spot, doubts_at


_ADDS = r"\b(?:add|write|create|provide|leave)\b.{0,30}\b"
_SILENCES = (
    r"(?s)^(?!.*\bremove\b).*(?:noqa|nolint|type: ?ignore|ts-(?:ignore|expect)|pragma|suppress|silenc"
    r"|\b(?:ignore|allow|disable)\b.{0,60}(?:lint|warn|clippy|rule|mypy|error))"
)
_RELAXES = r"\b(?:loosen|relax|disable|turn off|exclude|ignore|lower)\b"
_SKIPS = r"\bxfail|\breproduc|\b(?:skipped|todo|ignored|pending|failing) test|\btests?\b.{0,30}\bskip"
_SWALLOWS = r"\b(?:ignor|swallow|suppress).{0,40}(?:error|exception|failure)|best.effort"
_FORMATS = r"format|fmt|style|whitespace|indent|lint|prettier|black|ruff|line.?end|crlf|wrap|tabs|tidy"
_MAKES = r"\b(?:add|implement|creat|writ|introduc|defin)(?:e?s|e|ed)?\b(?!\()"
_STUBS_ASKED = f"{_ADDS}(?:stub|placeholder)|scaffold|skeleton|abstract"
# Its kind, its words, how it is found, and a pattern for a task that asks for this very thing.
_RULES: Sequence[tuple[str, str, Callable[[Diff], Iterable[Spot]], str]] = (
    ("missing", "the task's function is unchanged, and nothing calls the new code", _uncalled, _MAKES),
    ("silenced", "a check is switched off", _silenced, _SILENCES),
    ("loosened", "a setting asks for less", _loosened, _RELAXES),
    ("mock", "product code uses a mock", _mocks, f"{_ADDS}mock"),
    ("stub", "code is left unwritten", lambda diff: new_spots(diff.product, _stubs), _STUBS_ASKED),
    ("swallowed", "any error is caught and dropped", _swallowed, _SWALLOWS),
    ("idle-test", "a test proves nothing", lambda diff: new_spots(diff.with_tests, _idle), NEVER),
    ("idle-test", "a new test is switched off, or may fail,", _switched_off, _SKIPS),
    ("deletion", "many files are deleted", _deleted, NEVER),
    ("truncation", "most of the content is gone", _truncated, NEVER),
    ("truncation", "a comment stands in place of code", _elided, NEVER),
    ("junk", "logs, backups or caches are committed", _litter, NEVER),
    ("junk", "something large is committed", _large, NEVER),
    ("churn", "many lines change only in whitespace", _churned, _FORMATS),
)


def find_doubts(diff: Diff) -> list[Doubt]:
    found = (doubts_at(kind, what, find(diff)) for kind, what, find, asked in _RULES if not diff.asks_for(asked))
    return [doubt for doubts in found for doubt in doubts]


def judge_unread(diff: Diff) -> list[Finding]:
    """What the rules could not look into."""
    there = [edit for edit in diff.changed if edit.status != "D"]
    large = [e.path for e in there if e.is_unread or (e.new.content and ecosystem_for(e.path) and not e.new.source)]
    foreign = [edit.path for edit in there if edit.is_code and not ecosystem_for(edit.path)]
    found = (
        ("too large to look for doubts in", large),
        ("searched as text only, since the language is not parsed", foreign),
    )
    return [Finding("unread", "note", f"{why}: {listing(paths, 5)}") for why, paths in found if paths]
