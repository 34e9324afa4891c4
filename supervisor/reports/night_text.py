"""The morning's report for a terminal, for a pull request, and for an alert's card."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby

from rich.cells import cell_len, set_cell_size

from ...rules.text import counted, listing, one_line
from .night import Group, Night, Row, apply_command
from .state import inert, markdown_text
from .summary import few, holding, without_price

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
