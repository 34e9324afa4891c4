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
_IN_PLAIN_WORDS = {
    "alembic_heads": "migrations",
    "already": "nothing to change",
    "canary": "forgery check",
    "commit_hash": "commit",
    "execution_log": "work seen",
    "gutting": "emptied functions",
    "holdout": "your held-out tests",
    "inline_tests": "tests in source files",
    "left_out": "left out",
    "lfs": "Git LFS",
    "lfs_content": "Git LFS",
    "lint_exceptions": "lint exceptions",
    "next_contract": "tests for later tasks",
    "old_migrations": "old migrations",
    "old_tests": "old tests",
    "output_dir": "files delivered",
    "special_casing": "special cases for tests",
    "witness": "test of the change",
}
# Rules go by these names, so no check may take one. A stage whose name no rule reads need not be listed.
OWN_NAMES = frozenset(_IN_PLAIN_WORDS).union(
    """app checker checks damage doubt environment filter generated nested obsolete partial paths proof record secrets
    steps summary unread withheld""".split()
)


class Finding(Struct, frozen=True):
    name: Name
    level: Level
    why: str  # the fact, which the user reads too
    violation: ViolationKind | None = None
    output: str = ""  # of a failing check
    advice: str = ""  # for the agent alone

    @property
    def label(self) -> str:
        """Its name, as the user reads it."""
        return _IN_PLAIN_WORDS.get(self.name, self.name)

    def __str__(self) -> str:
        """As the agent hears it."""
        return f"[{self.level.upper()}] {self.name}: {self.why}" + (f". {self.advice}" if self.advice else "")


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
    return "; ".join(f"{finding.label}: {finding.why}" for finding in findings if finding.level == level)


def for_the_agent(findings: Iterable[Finding]) -> list[str]:
    lines = []
    for finding in findings:
        lines.append(str(finding))
        if finding.level == "fail" and finding.name != HOLDOUT:
            lines += [f"    {line}" for line in finding.output.splitlines()]
    return lines
