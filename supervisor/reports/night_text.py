"""The morning's report for a terminal, for a pull request, and for an alert's card."""

import re
from collections.abc import Callable, Iterator
from itertools import groupby

from ...rules.text import counted, listing, one_line
from .night import Group, Night, Row, apply_command
from .state import inert, markdown_text
from .summary import few, holding, without_price

_SCREEN = 40  # lines
_MOST_PENDING = 8  # for one reason
_INDENT = " " * 6
_TITLES: dict[Group, str] = {"needs_you": "Needs you", "failed": "Failed", "running": "Running", "done": "Done"}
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
        f"need{'s' * (needy == 1)} you": needy,
        "failed": len(night.group("failed")),
        "not started": len(night.pending),
        "running": len(night.group("running")),
        "undone": (undone := sum(row.outcome == "undone" for row in night.rows)),
        "done": len(night.group("done")) - undone,
    }
    parts = ", ".join(f"{number} {what}" for what, number in counts.items() if number)
    return f"{counted(len(night.rows) + len(night.pending), 'task')}: {parts}" if parts else "No task to report"


def total(night: Night, quote: Callable[[str], str] = str) -> str:
    unpriced = without_price(sorted({model for row in night.rows for model in row.unpriced}))
    return f"Total cost: {_spent(night.tokens, night.cost, both=True) or 'none reported'}{quote(unpriced)}"


def _keys(night: Night) -> list[str]:
    held = sorted({name for row in night.rows for name in row.holds})
    return [f"Keys: {holding(held)}"] if held else []


def _refused(night: Night) -> list[str]:
    reasons = dict.fromkeys(why for row in night.rows for why in row.refused)
    return [f"Refused: {one_line(why, 400)}" for why in few(list(reasons))]


def card_lines(night: Night, most: int = 10) -> list[str]:
    """One for each task, the most pressing first."""

    def line(row: Row) -> str:
        detail = row.why or (f'agent: "{row.agent_says}"' if row.outcome == "asks" else _facts(row))
        return f"{row.id} {row.outcome}: {one_line(row.title, 60)}" + f" ({one_line(detail, 110)})" * bool(detail)

    lines = [line(row) for row in night.rows if row.group != "done"]
    lines += [f"not started: {one_line(one.title, 60)} ({one.why})" for one, _ in night.pending]
    lines += [line(row) for row in night.group("done")]
    return lines if len(lines) <= most else [*lines[: most - 1], f"and {len(lines) - most + 1} more"]


def night_markdown(night: Night, with_commands: bool = True) -> str:
    def command(text: str) -> list[str]:
        return [f"  - Next: `` {text} ``" if "`" in text else f"  - Next: `{text}`"] * with_commands

    def section(group: Group) -> Iterator[str]:
        yield from ["", f"### {_TITLES[group]}", ""] * bool(night.group(group))
        for row in night.group(group):
            yield f"- **{row.id} {row.outcome}**: {inert(row.title)}"
            yield from [f"  - {inert(_facts(row))}"] * bool(_facts(row))
            yield from [f"  - Why: {inert(row.why, 1000)}"] if row.why else []
            yield from (f"  - Doubt: {inert(doubt, 500)}" for doubt in row.doubts[:8])
            yield from [f'  - In the agent\'s own words: "{inert(row.agent_says, 1000)}"'] if row.agent_says else []
            yield from command(row.command)

    lines = [f"## {tally(night)}", *section("needs_you"), *section("failed")]
    lines += ["", "### Not started", ""] * bool(night.pending)
    for one, resume in night.pending:
        lines += [f"- {inert(one.title)}: {markdown_text(one.why)}", *command(resume)]
    lines += [*section("running"), *section("done"), "", f"{total(night, markdown_text)}."]
    lines += [part for line in (*_keys(night), *_refused(night)) for part in ("", f"{markdown_text(line)}.")]
    for branch, ids in night.branches.items() if with_commands else ():
        lines += ["", f"- On the branch {inert(branch)}: {listing(ids)}", *command(apply_command(branch))]
    return "\n".join(lines)


def _lines(night: Night, width: int, paint: Paint, is_tight: bool) -> Iterator[str]:
    gap = [""] * (not is_tight)

    def section(group: Group) -> Iterator[str]:
        rows = night.group(group)
        yield from [*gap, _TITLES[group]] * bool(rows)
        for row in rows:
            yield from _row_lines(row, width, paint, is_tight)
        yield from [_OTHER_WAYS] * any(row.outcome == "to review" for row in rows)

    yield tally(night)
    yield from section("needs_you")
    yield from section("failed")
    yield from [*gap, "Never started"] * bool(night.pending)
    for command, of_a_queue in groupby(night.pending, key=lambda pair: pair[1]):
        reasons: dict[str, list[str]] = {}
        for one, _ in of_a_queue:
            reasons.setdefault(one.why, []).append(one.title)
        for why, titles in reasons.items():
            for title in titles[:_MOST_PENDING]:
                yield f"{_INDENT}not started: {_cut(title, max(width - 22 - _columns(why), 20))} ({why})"
            yield from [f"{_INDENT}and {len(titles) - _MOST_PENDING} more"] * (len(titles) > _MOST_PENDING)
        yield _with_command(f"{_INDENT}To go on with the queue", command, width)
    yield from section("running")
    yield from section("done")
    yield from [*gap, total(night), *_keys(night), *_refused(night)] * bool(night.rows)
    for command in dict.fromkeys(command for row in night.rows for command in row.to_run):
        tasks = listing(row.id for row in night.rows if command in row.to_run)
        yield f"Since {tasks} landed, run once: {one_line(command)}"
    for branch, ids in night.branches.items():
        are = "is" if len(ids) == 1 else "are"
        left = f"{counted(len(ids), 'task')} {are} on the branch {one_line(branch)}, and not yet on yours"
        yield _with_command(left, apply_command(branch), width)


def _row_lines(row: Row, width: int, paint: Paint, is_tight: bool) -> Iterator[str]:
    head = _with_command(f"{row.id} {row.outcome:<10}  {one_line(row.title)}", row.command, width)
    yield head.replace(row.outcome, paint(row.outcome, _COLOURS.get(row.outcome, "yellow")), 1)
    room = width - len(_INDENT)
    details = [part for part in (_facts(row), row.why, *(f"doubt: {doubt}" for doubt in row.doubts[:2])) if part]
    joined = " · ".join(details)
    for line in [joined] if is_tight or _columns(joined) <= room else details:
        yield from [_INDENT + _cut(line, room)] * bool(line)
    if row.agent_says:
        label, text = "agent asks" if row.outcome == "asks" else "agent says", row.agent_says
        yield f'{_INDENT}{label}: "{_cut(text, room - len(label) - 4)}"'


def _with_command(left: str, command: str, width: int) -> str:
    room = max(width - max(_columns(command), 20) - 4, 30)
    return f"{_fitted(_cut(left, room), room)}  $ {command}"


def _cut(text: str, width: int) -> str:
    text = re.sub(r"##(?=\w*\[)", "# # ", text)  # a CI service would take that for a command
    return text if _columns(text) <= width else _fitted(text, width - 1).rstrip() + "…"


def _columns(text: str) -> int:
    from rich.cells import cell_len  # `hguard run` imports this module, and Rich would slow its start

    return cell_len(text)


def _fitted(text: str, width: int) -> str:
    from rich.cells import set_cell_size

    return set_cell_size(text, width)


def _facts(row: Row) -> str:
    lines = f" +{row.added} -{row.removed}" if row.added or row.removed else ""
    parts = [
        row.proof and f"proof: {row.proof}" + f", {counted(len(row.doubts), 'doubt')}" * bool(row.doubts),
        row.files and f"{counted(row.files, 'file')}{lines}",
        _spent(row.tokens, row.cost),
        *row.waits,
    ]
    return " · ".join(part for part in parts if part)


def _spent(tokens: int, cost: float, both: bool = False) -> str:
    parts = [f"${cost:.2f}"] * bool(cost) + [f"{tokens:,} tokens"] * bool(tokens)
    return ", ".join(parts if both else parts[:1])
