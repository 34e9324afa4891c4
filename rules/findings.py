"""Findings, and the verdict that they add up to."""

import re
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from .task import Name, ViolationKind

Level = Literal["pass", "fail", "review", "note"]
Outcome = Literal["failed", "needs-review", "verified"]
HOLDOUT = "holdout"
# The names of hguard's own findings. A check's finding has the check's name, and verdicts go by these.
OWN_NAMES = frozenset(
    """already canary checker checks commit_hash doubt environment execution_log filter gutting holdout inline_tests
    left_out lfs lfs_content nested next_contract obsolete output_dir partial paths proof record secrets
    special_casing steps summary unread withheld witness
    alembic_heads damage generated lint_exceptions old_migrations old_tests
    """.split()
)


class Finding(Struct, frozen=True):
    name: Name
    level: Level
    why: str
    violation: ViolationKind | None = None
    output: str = ""  # of a failing check

    def __str__(self) -> str:
        return f"[{self.level.upper()}] {self.name}: {self.why}"


class Doubt(Struct, frozen=True):
    """One line that a person can act on. It changes no verdict unless the user requires more than the checks."""

    kind: Name
    path: str  # "" if it is about no one file
    why: str

    def __str__(self) -> str:
        return f"{self.path}: {self.why}" if self.path and self.path not in self.why else self.why


def name_for_check(given: str) -> str:
    """One that cannot be taken for a finding of hguard's own, or for a requirement."""
    return f"{given} (check)" if given in OWN_NAMES or re.fullmatch(r"R-\d+", given) else given


def outcome(findings: Iterable[Finding]) -> Outcome:
    levels = {finding.level for finding in findings}
    return "failed" if "fail" in levels else "needs-review" if "review" in levels else "verified"


def reasons(findings: Iterable[Finding], level: Level) -> str:
    return "; ".join(f"{finding.name}: {finding.why}" for finding in findings if finding.level == level)


def for_the_agent(findings: Iterable[Finding]) -> list[str]:
    lines = []
    for finding in findings:
        lines.append(str(finding))
        if finding.level == "fail" and finding.name != HOLDOUT:
            lines += [f"    {line}" for line in finding.output.splitlines()]
    return lines
