"""Reasons to look twice at a change. A new one is a row in the table."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from ...ecosystems.syntax import ecosystem_for
from ...findings import Doubt, Finding
from ...text import listing
from ..diff import Diff, Spot, doubts_at
from . import code, files, idle_tests


class DoubtRule(NamedTuple):
    kind: str
    what: str
    find: Callable[[Diff], Iterable[Spot]]
    asked_by: str = ""  # a pattern for a task that wants this very thing


_ADDS = r"\b(?:add|write|create|provide|leave)\b.{0,30}\b"
_SILENCES = (
    r"(?s)^(?!.*\bremove\b).*(?:noqa|nolint|type: ?ignore|ts-(?:ignore|expect)|pragma|suppress|silenc"
    r"|\b(?:ignore|allow|disable)\b.{0,60}(?:lint|warn|clippy|rule|mypy|error))"
)
_LOOSENS = r"\b(?:loosen|relax|disable|turn off|exclude|ignore|lower)\b"
_SKIPS = r"\bxfail|\breproduc|\b(?:skipped|todo|ignored|pending|failing) test|\btests?\b.{0,30}\bskip"
_SWALLOWS = r"\b(?:ignor|swallow|suppress).{0,40}(?:error|exception|failure)|best.effort"
_FORMATS = r"format|fmt|style|whitespace|indent|lint|prettier|black|ruff|line.?end|crlf|wrap|tabs|tidy"
_MAKES = r"\b(?:add|implement|creat|writ|introduc|defin)(?:e?s|e|ed)?\b(?!\()"
RULES = (
    DoubtRule("missing", "the task's function is unchanged, and nothing calls the new code", code.uncalled, _MAKES),
    DoubtRule("silenced", "a check is switched off", code.silenced, _SILENCES),
    DoubtRule("loosened", "a setting asks for less", code.loosened, _LOOSENS),
    DoubtRule("mock", "product code uses a mock", code.mocks, f"{_ADDS}mock"),
    DoubtRule("stub", "code is left unwritten", code.stubs, f"{_ADDS}(?:stub|placeholder)|scaffold|skeleton|abstract"),
    DoubtRule("swallowed", "any error is caught and dropped", code.swallowed, _SWALLOWS),
    DoubtRule("idle-test", "a test proves nothing", idle_tests.idle),
    DoubtRule("idle-test", "a new test is switched off, or may fail,", idle_tests.switched_off, _SKIPS),
    DoubtRule("deletion", "many files are deleted", files.deleted),
    DoubtRule("truncation", "most of the content is gone", files.truncated),
    DoubtRule("truncation", "a comment stands in place of code", code.elided),
    DoubtRule("junk", "logs, backups or caches are committed", files.litter),
    DoubtRule("junk", "something large is committed", files.large),
    DoubtRule("churn", "many lines change only in whitespace", files.respaced, _FORMATS),
)


def find_doubts(diff: Diff) -> list[Doubt]:
    unasked = (rule for rule in RULES if not (rule.asked_by and diff.asks_for(rule.asked_by)))
    return [doubt for rule in unasked for doubt in doubts_at(rule.kind, rule.what, rule.find(diff))]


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
