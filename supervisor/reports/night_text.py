"""The morning's report on a terminal. A command follows `$`, at the end of a line that holds no word of an agent's."""

import re
from collections.abc import Callable, Iterator

from rich.cells import cell_len, chop_cells, set_cell_size

from ...rules.text import one_line
from .night import Night
from .words import disarmed

_MOST_PENDING = 20  # of one queue
_INDENT = " " * 6
_OTHER_WAYS = 'Before you accept: hguard diff ID. Or: hguard run ID --feedback "TEXT", hguard decline ID'


def night_text(night: Night, width: int = 100, paint: Callable[[str, str], str] = lambda text, _: text) -> str:
    """`paint` is given a text and its tone."""

    def with_command(left: str, command: str) -> str:
        room, left = max(width - max(cell_len(command), 20) - 4, 30), disarmed(left)
        left = left if cell_len(left) <= room else set_cell_size(left, room - 1).rstrip() + "…"
        return f"{set_cell_size(left, room)}  $ {command}"

    def below(*texts: str | None) -> Iterator[str]:
        """Wrapped and never cut, since the warning may come last."""
        for text in filter(None, texts):
            first, *rest = wrapped(disarmed(one_line(text, 3000)), width - len(_INDENT) - 2)
            yield from (_INDENT + first, *(f"{_INDENT}| {line}" for line in rest))

    lines = [night.tally()]
    for group in night.groups():
        lines += ["", group.title]
        for view in group.views:
            word = view.outcome.word
            head = with_command(f"{view.task.id} {word:<10}  {one_line(view.task.title)}", view.command)
            lines.append(head.replace(word, paint(word, view.outcome.tone), 1))
            lines += below(" · ".join(view.figures), *view.warnings, *view.sights, view.quotation())
            if view.preview:
                lines.append(with_command(f"{_INDENT}To try it", view.preview))
        if any(view.outcome.word == "to review" for view in group.views):
            lines.append(_OTHER_WAYS)
        for command, waiting in group.queues.items():
            lines += below(*(f"not started: {one.title} ({one.why})" for one in waiting[:_MOST_PENDING]))
            if waiting[_MOST_PENDING:]:
                lines += below(f"and {len(waiting) - _MOST_PENDING} more")
            lines.append(with_command(f"{_INDENT}To go on with the queue", command))
    if notes := night.footnotes():
        lines += ["", *(disarmed(one_line(note, 500)) for note in notes)]
    for branch in night.branches:
        lines += [with_command(one_line(str(branch)), branch.command), *below(branch.held_back)]
        if branch.preview:
            lines.append(with_command(f"{_INDENT}To try them together", branch.preview))
    return "\n".join(lines)


def wrapped(text: str, width: int) -> list[str]:
    """Broken at spaces where it can be, and what is indented stays so."""
    if cell_len(text) <= width or width < 2:
        return [text]
    lines, depth = [""], len(text) - len(text.lstrip(" "))
    hang = " " * (depth and depth + 2)
    for word in re.findall(r" *[^ ]+", text):
        if cell_len(lines[-1] + word) <= width:
            lines[-1] += word
        elif cell_len(next_line := hang + word.lstrip()) <= width:
            lines.append(next_line)
        else:
            lines[-1:] = chop_cells(lines[-1] + word, width)
    return lines
