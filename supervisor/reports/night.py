"""The morning's report, as data: what needs the user, what failed, what never started, and what to trust."""

import os
import re
import shlex
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Literal, NamedTuple

from ...rules.delivery import is_waiting
from ...rules.events import Asked, Evidence, Started
from ...rules.findings import Doubt, Finding
from ...rules.task import Task, task_number, timestamp
from ...rules.text import listing, one_line
from ..store.journal import Journal
from ..store.project import Project
from ..store.recording import last_lines
from .outcome import outcome_of
from .pending import Pending, pending_tasks
from .proof import proof_label
from .summary import own_evidence, refusals_of, to_run_after, why_not_landed
from .waits import waits_of

Group = Literal["needs_you", "failed", "running", "done"]
_FAILED_TESTS = re.compile(r"\d+ tests? failed: (.*?)( and \d+ more)?(, as on the base\..*)?")
_COMPLAINT = re.compile(r"\b(?:FAIL|FAILED|failed|[Ee]rror|ERROR|panicked|not ok)\b|Error\b")
_SAYS_NOTHING = ("the agent exited with code", "the checks failed")


class Row(NamedTuple):
    id: str
    title: str
    group: Group
    outcome: str
    onto: str | None
    proof: str | None
    doubts: list[str]
    files: int | None
    added: int
    removed: int
    why: str | None  # in hguard's words
    agent_says: str | None  # its summary, its question, or its last output
    tokens: int
    cost: float
    command: str
    unpriced: Sequence[str] = ()
    holds: Sequence[str] = ()
    waits: Sequence[str] = ()
    to_run: Sequence[str] = ()  # since it has landed
    refused: Sequence[str] = ()


class Night(NamedTuple):
    rows: list[Row]
    pending: list[tuple[Pending, str]]  # each with its command
    branches: dict[str, list[str]]  # the tasks that are stacked on each

    @property
    def tokens(self) -> int:
        return sum(row.tokens for row in self.rows)

    @property
    def cost(self) -> float:
        return sum(row.cost for row in self.rows)

    def group(self, name: Group) -> list[Row]:
        return [row for row in self.rows if row.group == name]

    def as_json(self) -> dict[str, object]:
        return {
            "tasks": [row._asdict() for row in self.rows],
            "pending": [{**one._asdict(), "command": command} for one, command in self.pending],
            "branches": [
                {"branch": branch, "tasks": ids, "command": apply_command(branch)}
                for branch, ids in self.branches.items()
            ],
            "tokens": self.tokens,
            "cost": self.cost,
        }


def recent_night(project: Project, folder: Path, since: float | None) -> Night:
    """Without `since`: the day up to the latest change, and whatever still waits for the user, however old."""
    tasks = project.ledger.tasks(project.id)
    latest = max((task.last_update for task in tasks), default=timestamp(86400))
    start = timestamp(datetime.fromisoformat(latest).timestamp() - 86400 if since is None else max(since, 0))

    def waits(task: Task) -> bool:
        return task.status in ("active", "needs-review") or _is_stacked(task) or is_waiting(task)

    shown = [task for task in tasks if task.last_update >= start or (since is None and waits(task))]
    return night_of(project, shown, pending_tasks(project), folder)


def night_of(project: Project, tasks: Sequence[Task], pending: Sequence[Pending], folder: Path) -> Night:
    """The commands work in `folder`, and in the order given: a task comes after those that it builds on."""
    tasks = sorted(tasks, key=lambda task: task_number(task.id) or 0)
    rows = [_row(project, task) for task in tasks]
    rows.sort(key=lambda row: (["needs_you", "failed", "running", "done"].index(row.group), row.outcome != "asks"))
    branches: dict[str, list[str]] = {}
    for task in filter(_is_stacked, tasks):
        branches.setdefault(task.onto or "", []).append(task.id)

    def command(one: Pending) -> str:
        is_file = one.queue != "-" and "://" not in one.queue
        file = shlex.quote(os.path.relpath(project.root / one.queue, folder) if is_file else one.queue)
        return "hguard monitor" if one.queue_is_running else f"hguard run --from {file} --resume"

    return Night(rows, [(one, command(one)) for one in pending], branches)


def apply_command(branch: str) -> str:
    return f"hguard apply {shlex.quote(branch)}"


def _is_stacked(task: Task) -> bool:
    return bool(task.onto and task.applied)


def _row(project: Project, task: Task) -> Row:
    journal = Journal(project, task.id)
    evidence = own_evidence(journal) if task.verdict else _of_the_last_session(journal)
    group, verb, why, said = _what_next(project, journal, evidence)
    return Row(
        task.id,
        task.title,
        group,
        outcome_of(task).word,
        task.onto,
        proof_label(task, with_doubts=False) if task.verdict else None,
        [one_line(str(Doubt(**doubt)), 500) for doubt in task.doubts] if task.verdict else [],
        evidence.file_count if evidence and evidence.commit else None,
        evidence.added if evidence else 0,
        evidence.removed if evidence else 0,
        one_line(why, 1000) if why else None,
        one_line(said, 2000) if said else None,
        task.tokens,
        task.cost,
        f"hguard {verb} {task.id}",
        task.unpriced,
        task.holds,
        waits_of(journal),
        to_run_after(journal),
        refusals_of(journal),
    )


def _what_next(
    project: Project, journal: Journal, evidence: Evidence | None
) -> tuple[Group, str, str | None, str | None]:
    """The group, the command's verb, hguard's reason, and the agent's words."""
    task = journal.task
    match task.status:
        case "active":
            return "running", "log -f", None, None
        case "needs-review" if task.needs == "answer":
            return "needs_you", "answer", None, asked.question if (asked := journal.last(Asked)) else None
        case "needs-review" if task.needs:
            held = (
                [_in_its_own_words(found) for found in evidence.findings if found.level == "review"] if evidence else []
            )
            return "needs_you", "accept" if task.commit else "status", "; ".join(held) or task.reason, task.summary
        case "needs-review":
            return "needs_you", "run", "it has your reply, and waits for its next session", None
        case "incomplete":
            reason, cause = task.reason or "", _cause(evidence)
            if not reason.startswith(_SAYS_NOTHING):
                return "failed", "run", "; then ".join(filter(None, [cause, reason])), None
            return "failed", "run", cause or reason, None if cause else "".join(last_lines(project.folder(task.id), 1))
        case "declined":
            return "failed", "status", "; ".join(filter(None, [_cause(evidence), f'given up: "{task.reason}"'])), None
    if is_waiting(task):
        return "needs_you", "apply", why_not_landed(journal), task.summary
    return "done", "diff" if task.commit and not task.undone else "status", None, task.summary


def _of_the_last_session(journal: Journal) -> Evidence | None:
    latest = [event.body for event in journal.events(Started, Evidence, latest=1)]
    return next((body for body in latest if isinstance(body, Evidence)), None)


def _cause(evidence: Evidence | None) -> str:
    return "; ".join(cause_of(found) for found in evidence.findings if found.level == "fail") if evidence else ""


def cause_of(finding: Finding) -> str:
    """The tests by their own names, or else the line in which the check complained."""
    if failed := _FAILED_TESTS.fullmatch(finding.why):
        names = (name.rpartition("::")[2] for name in failed[1].split(", "))
        return f"{listing(names)}{failed[2] or ''} failed{failed[3] or ''}"
    return f"{finding.name}: {_in_its_own_words(finding)}"


def _in_its_own_words(finding: Finding) -> str:
    lines = [line for line in finding.output.splitlines() if line.strip()]
    said = one_line(next(filter(_COMPLAINT.search, lines), lines[-1])) if lines else None
    return re.sub(r"exit code \d+", lambda code: said or code[0], finding.why, count=1)
