"""The morning's report, of what needs the user, failed or never started: as data, text, Markdown and a card."""

import os
import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from itertools import groupby
from pathlib import Path
from typing import Literal, NamedTuple

from rich.cells import cell_len, set_cell_size

from ...rules.delivery import is_waiting
from ...rules.events import Asked, Evidence, Started
from ...rules.findings import Doubt, Finding
from ...rules.task import Task, task_number, timestamp
from ...rules.text import counted, listing, one_line
from ..store.project import Journal, Project
from ..store.recording import last_lines
from .pending import Pending, pending_tasks
from .state import inert, markdown_text
from .summary import few, holding, own_evidence, refusals_of, to_run_after, why_not_landed, without_price
from .words import outcome_of, proof_label, waits_of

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


_SCREEN = 40  # lines
_MOST_PENDING = 8  # for one reason
_INDENT = " " * 6
_TITLES: dict[Group | None, str] = {"needs_you": "Needs you", "failed": "Failed", None: "Never started"}
_TITLES |= {"running": "Running", "done": "Done"}
_OTHER_WAYS = 'Before you accept: hguard diff ID. Or: hguard run ID --feedback "TEXT", hguard decline ID'
_COLOURS = {"landed": "green", "completed": "green", "accepted": "magenta", "on branch": "cyan", "running": "cyan"}
_COLOURS |= {"failed": "red", "declined": "white", "undone": "white"}
Paint = Callable[[str, str], str]


def night_text(night: Night, width: int = 100, paint: Paint = lambda text, _: text) -> str:
    """A command follows `$`, at the end of a line that holds no word of an agent's."""
    lines = list(_lines(night, width, paint, is_tight=False))
    if len(lines) > _SCREEN and len(night.rows) <= 10:
        lines = list(_lines(night, width, paint, is_tight=True))
    return "\n".join(lines)


def tally(night: Night) -> str:
    needy = len(night.group("needs_you"))
    counts = {
        "needs you" if needy == 1 else "need you": needy,
        "failed": len(night.group("failed")),
        "not started": len(night.pending),
        "running": len(night.group("running")),
        "undone": (undone := sum(row.outcome == "undone" for row in night.rows)),
        "done": len(night.group("done")) - undone,
    }
    parts = ", ".join(f"{number} {what}" for what, number in counts.items() if number)
    return f"{counted(len(night.rows) + len(night.pending), 'task')}: {parts}" if parts else "No task to report"


def total(night: Night) -> str:
    spent = filter(None, [night.cost and f"${night.cost:.2f}", night.tokens and f"{night.tokens:,} tokens"])
    unpriced = without_price(sorted({model for row in night.rows for model in row.unpriced}))
    return f"Total cost: {', '.join(map(str, spent)) or 'none reported'}{unpriced}"


def _footnotes(night: Night) -> Iterator[str]:
    if held := sorted({name for row in night.rows for name in row.holds}):
        yield f"Keys: {holding(held)}"
    for why in few([*dict.fromkeys(why for row in night.rows for why in row.refused)]):
        yield f"Refused: {one_line(why, 400)}"
    for command in dict.fromkeys(command for row in night.rows for command in row.to_run):
        tasks = listing(row.id for row in night.rows if command in row.to_run)
        yield f"Since {tasks} landed, run once: {one_line(command)}"


def _sections(night: Night) -> list[tuple[Group | None, str, list[Row]]]:
    """The one without a group is of the tasks that never started."""
    every = ((group, title, night.group(group) if group else []) for group, title in _TITLES.items())
    return [(group, title, rows) for group, title, rows in every if (rows if group else night.pending)]


def card_lines(night: Night, most: int = 10) -> list[str]:
    """One for each task, the most pressing first."""

    def line(row: Row) -> str:
        detail = row.why or (f'agent: "{row.agent_says}"' if row.outcome == "asks" else _facts(row))
        return f"{row.id} {row.outcome}: {one_line(row.title, 60)}" + (f" ({one_line(detail, 110)})" if detail else "")

    lines = [line(row) for row in night.rows if row.group != "done"]
    lines += [f"not started: {one_line(one.title, 60)} ({one.why})" for one, _ in night.pending]
    lines += [line(row) for row in night.group("done")]
    return lines if len(lines) <= most else [*lines[: most - 1], f"and {len(lines) - most + 1} more"]


def night_markdown(night: Night, with_commands: bool = True) -> str:
    def item(head: str, details: Iterable[str | None], command: str) -> list[str]:
        code = f"`` {command} ``" if "`" in command else f"`{command}`"
        return [f"- {head}", *(f"  - {one}" for one in (*details, with_commands and f"Next: {code}") if one)]

    lines = [f"## {tally(night)}"]
    for group, title, rows in _sections(night):
        lines += ["", f"### {title}", ""]
        for row in rows:
            details = [inert(_facts(row)), row.why and f"Why: {inert(row.why, 1000)}"]
            details += [f"Doubt: {inert(doubt, 500)}" for doubt in row.doubts[:8]]
            details += [row.agent_says and f'In the agent\'s own words: "{inert(row.agent_says, 1000)}"']
            lines += item(f"**{row.id} {row.outcome}**: {inert(row.title)}", details, row.command)
        for one, resume in () if group else night.pending:
            lines += item(f"{inert(one.title)}: {markdown_text(one.why)}", (), resume)
    for line in (total(night), *_footnotes(night)):
        lines += ["", f"{markdown_text(line, 500)}."]
    for branch, ids in night.branches.items() if with_commands else ():
        lines += ["", *item(f"On the branch {inert(branch)}: {listing(ids)}", (), apply_command(branch))]
    return "\n".join(lines)


def _lines(night: Night, width: int, paint: Paint, is_tight: bool) -> Iterator[str]:
    gap = [] if is_tight else [""]
    yield tally(night)
    for group, title, rows in _sections(night):
        yield from (*gap, title)
        if not group:
            yield from _pending_lines(night, width)
        for row in rows:
            yield from _row_lines(row, width, paint, is_tight)
        if any(row.outcome == "to review" for row in rows):
            yield _OTHER_WAYS
    if night.rows:
        yield from (*gap, total(night), *_footnotes(night))
    for branch, ids in night.branches.items():
        are = "is" if len(ids) == 1 else "are"
        left = f"{counted(len(ids), 'task')} {are} on the branch {one_line(branch)}, and not yet on yours"
        yield _with_command(left, apply_command(branch), width)


def _pending_lines(night: Night, width: int) -> Iterator[str]:
    for command, of_a_queue in groupby(night.pending, key=lambda pair: pair[1]):
        reasons: dict[str, list[str]] = {}
        for one, _ in of_a_queue:
            reasons.setdefault(one.why, []).append(one.title)
        for why, titles in reasons.items():
            for title in titles[:_MOST_PENDING]:
                yield f"{_INDENT}not started: {_cut(title, max(width - 22 - cell_len(why), 20))} ({why})"
            if len(titles) > _MOST_PENDING:
                yield f"{_INDENT}and {len(titles) - _MOST_PENDING} more"
        yield _with_command(f"{_INDENT}To go on with the queue", command, width)


def _row_lines(row: Row, width: int, paint: Paint, is_tight: bool) -> Iterator[str]:
    head = _with_command(f"{row.id} {row.outcome:<10}  {one_line(row.title)}", row.command, width)
    yield head.replace(row.outcome, paint(row.outcome, _COLOURS.get(row.outcome, "yellow")), 1)
    room = width - len(_INDENT)
    details = [part for part in (_facts(row), row.why, *(f"doubt: {doubt}" for doubt in row.doubts[:2])) if part]
    joined = " · ".join(details)
    for line in [joined] if joined and (is_tight or cell_len(joined) <= room) else details:
        yield _INDENT + _cut(line, room)
    if row.agent_says:
        label, text = "agent asks" if row.outcome == "asks" else "agent says", row.agent_says
        yield f'{_INDENT}{label}: "{_cut(text, room - len(label) - 4)}"'


def _with_command(left: str, command: str, width: int) -> str:
    room = max(width - max(cell_len(command), 20) - 4, 30)
    return f"{set_cell_size(_cut(left, room), room)}  $ {command}"


def _cut(text: str, width: int) -> str:
    text = re.sub(r"##(?=\w*\[)", "# # ", text)  # a CI service would take that for a command
    return text if cell_len(text) <= width else set_cell_size(text, width - 1).rstrip() + "…"


def _facts(row: Row) -> str:
    lines = f" +{row.added} -{row.removed}" if row.added or row.removed else ""
    parts = [
        row.proof and f"proof: {row.proof}" + (f", {counted(len(row.doubts), 'doubt')}" if row.doubts else ""),
        row.files and f"{counted(row.files, 'file')}{lines}",
        f"${row.cost:.2f}" if row.cost else row.tokens and f"{row.tokens:,} tokens",
        *row.waits,
    ]
    return " · ".join(part for part in parts if part)
