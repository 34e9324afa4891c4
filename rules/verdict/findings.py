"""Findings, and the verdict that they add up to."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal, NamedTuple

from ..task import Violation

Level = Literal["pass", "fail", "review", "note"]
Outcome = Literal["failed", "needs-review", "verified"]
HOLDOUT = "holdout"


class Finding(NamedTuple):
    name: str
    level: Level
    why: str
    violation: Violation | None = None
    output: str = ""  # of a failing check

    def __str__(self) -> str:
        return f"[{self.level.upper()}] {self.name}: {self.why}"


def outcome(findings: Iterable[Finding]) -> Outcome:
    levels = {finding.level for finding in findings}
    return "failed" if "fail" in levels else "needs-review" if "review" in levels else "verified"


def for_the_agent(findings: Iterable[Finding]) -> list[str]:
    lines = []
    for finding in findings:
        lines.append(str(finding))
        if finding.level == "fail" and finding.name != HOLDOUT:
            lines += [f"    {line}" for line in finding.output.splitlines()]
    return lines
