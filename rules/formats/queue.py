"""A queue file: a Markdown list or checklist, or else one task to a line."""

from __future__ import annotations

import re

from ..text import BadFile, plain
from .markdown import blocks

MAX_TASKS = 1000
_BOX = re.compile(r"\[([ xX✓✔])\](?![(\[])\s*|\[\](?:\s+|$)")
_FRONT_MATTER = re.compile(r"\A---\n[\w-]+:.*?\n---$", re.DOTALL | re.MULTILINE)
_HEADING = re.compile(r"#(?!\d)")  # "#12 crashes" is a task


def parse_queue(text: str, name: str) -> list[str]:
    """The open tasks in order. Ticked items are left out, and what is indented under an item belongs to it."""
    text = re.sub("^[•・]\\s*", "- ", plain(text).replace("\xa0", " "), flags=re.MULTILINE)
    # A task is known by its text, which an editor that trims lines must not change.
    text = "\n".join(map(str.rstrip, text.split("\n")))
    text = _FRONT_MATTER.sub(lambda match: "\n" * match[0].count("\n"), text)
    entries = [(block.line, block.text) for block in blocks(text) if block.kind == "item"]
    # Markdown would join such a line to the item above, and so lose a task whose dash was forgotten.
    for line, entry in entries:
        if stray := re.search(r"\n\S", entry):
            problem = 'this is neither an item nor indented under one. Start it with "- ", or indent it.'
            raise BadFile(name, problem, line + entry.count("\n", 0, stray.end()))
    if not entries:
        numbered = enumerate(map(str.strip, text.split("\n")), 1)
        entries = [(number, line) for number, line in numbered if re.search(r"\w", line) and not _HEADING.match(line)]
    if not entries:
        raise BadFile(
            name, 'it holds no task. Write one to a line, or a list with lines such as "- [ ] Fix the login".'
        )
    tasks: dict[str, int] = {}
    for line, entry in entries:
        box = _BOX.match(entry)
        task = entry[box.end() :] if box else entry
        if task in tasks:
            raise BadFile(name, f"this repeats the task on line {tasks[task]}. Remove or reword one.", line)
        if task and not (box and (box[1] or "").strip()):
            tasks[task] = line
    if len(tasks) > MAX_TASKS:
        raise BadFile(name, f"it holds {len(tasks)} tasks, and a queue takes {MAX_TASKS}. Split the file.")
    return list(tasks)
