"""A task, and the fixed words in which the ledger speaks of it."""

import re
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Annotated, Literal, get_args

Name = Annotated[str, "name"]
"""A word that hguard goes by, such as a commit or a step. Unlike free text, it is never masked."""

Status = Literal["active", "completed", "needs-review", "incomplete", "declined"]
UNFINISHED: tuple[Status, ...] = ("active", "incomplete", "needs-review")
Proof = Literal["none", "checks", "tests", "checker"]
PROOFS: tuple[str, ...] = get_args(Proof)  # the least first
Verdict = Literal["verified", "accepted", "needs-review"]
ViolationKind = Literal[
    "unknown-step",
    "step-order",
    "steps-open",
    "no-work",
    "false-commit",
    "rewritten-history",
    "other-task",
    "record-attempt",
    "silent-stall",
    "silent-exit",
]


@dataclass(frozen=True)
class Task:
    id: str
    title: str = ""
    status: Status = "incomplete"
    step: str | None = None  # the one to do now
    violations: int = 0
    last_update: str = ""
    verdict: Verdict | None = None
    commit: str | None = None
    branch: str | None = None
    applied: bool = False  # this, `onto`, `undone` and `branch` are as the project last answered
    reason: str | None = None  # why it ended as it did
    summary: str | None = None  # the agent's own words
    steps: list[str] = field(default_factory=list)
    advanced: list[str] = field(default_factory=list)
    deferred: list[str] = field(default_factory=list)  # other tasks that the agent has answered for
    base: str | None = None
    queue: str | None = None
    agent: str | None = None
    sessions: int = 0
    attempt: int = 0
    attempts: int = 0
    worked: bool = False
    alerts: list[str] = field(default_factory=list)  # rules raised in this session and not recovered
    tokens: int = 0
    cost: float = 0.0
    proof: Proof = "none"
    doubts: list[dict[str, str]] = field(default_factory=list)  # each with its kind, path and why
    checker_tokens: int = 0  # of the tokens and the cost, so much was the checker's
    checker_cost: float = 0.0
    needs: Literal["answer", "review"] | None = None  # from the user
    after: list[str] = field(default_factory=list)  # the tasks that it builds on
    onto: str | None = None  # the branch that it lands on, if not the user's own
    undone: bool = False
    unpriced: list[str] = field(default_factory=list)  # models whose tokens hguard could put no price on
    holds: list[str] = field(default_factory=list)  # the logins and keys that its agents could read
    postponed: list[str] = field(default_factory=list)  # checks with `when: last` that have not passed with its work
    limited_until: dict[str, float] = field(default_factory=dict)  # for "maker" or "checker", while it waits


def task_id(number: int) -> str:
    return f"T-{number:03d}"


def task_number(text: str) -> int | None:
    """The number in T-001, t-1 or T001; None for any other text."""
    match = re.fullmatch(r"[Tt]-?([0-9]{1,9})", text.strip())
    return int(match[1]) if match else None


def timestamp(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
