"""A queue file. Only what its author meant as open tasks runs, and a file that leaves this in doubt is refused."""

import re
from collections.abc import Iterable
from typing import Any

from ..text import plain
from .items import Entry, Items, read_items
from .records import Record, entries_of, json_records
from .task_list import parse_task_list
from .yaml_nodes import Node, load_yaml

_JSON = re.compile(r"\s*+(?:\[\s*+)?\{\s*+[\"“'}/]|\s*+\[\s*+\"|\s*+\[\]\s*+$")
# Where `cat` joins files, one may start in the middle of a line.
_FRONT_MATTER = re.compile(r"(?<!-)---\n((?:\n+(?=[a-z]))?(?:#.*\n){0,9}[\w-]++:(?:.*+(?<!---)\n)+)---$", re.MULTILINE)
_STATE = re.compile(r"^(?:status|state|done|completed) *: *\S", re.MULTILINE | re.IGNORECASE)
_BARE_NAME = re.compile(r"^(\w+: +| *- +)(@[\w-]+)$", re.MULTILINE)  # Backlog.md writes these, and YAML forbids them
_ID = re.compile(r"^(?:(?:task|issue|ticket)[_-]?)?id *:", re.MULTILINE | re.IGNORECASE)


def parse_queue(text: str, name: str) -> Items:
    text = plain(text).replace("\xa0", " ").replace("\ufeff", "")
    # A task is known by its text, which an editor that trims lines must not change.
    text = "\n".join(map(str.rstrip, text.split("\n")))
    if text.lstrip().startswith("```") and text.rstrip().endswith("\n```") and text.count("```") == 2:
        text = re.sub(r"```.*", "", text)  # it was pasted from a chat
    if _JSON.match(text) or (name.lower().endswith((".json", ".jsonl")) and text.strip()):
        return read_items(entries_of(json_records(text, name)), name)
    return read_items(_markdown_entries(text, name), name)


def _markdown_entries(text: str, name: str) -> Iterable[Entry]:
    """Front matter with a state makes the file one task, unless it is an open checklist with no id of its own."""
    if not (front := _FRONT_MATTER.match(text, len(text) - len(text.lstrip()))):
        return parse_task_list(text, name)
    body = "\n" * text.count("\n", 0, front.end()) + text[front.end() :]
    if not _STATE.search(front[1]):
        return parse_task_list(body, name)
    records = _markdown_records(text, name)
    may_be_list = len(records) == 1 and records[0].state == "open" and re.search(r"\[[ xX]\]", body)
    entries = parse_task_list(body, name, may_be_one_task=True) if may_be_list and not _ID.search(front[1]) else ()
    if any(entry.state == "open" for entry in entries):
        return parse_task_list(body, name)
    return entries_of(records)


def _markdown_records(text: str, name: str) -> list[Record]:
    """Front matter within code is an example."""
    fronts: list[tuple[re.Match[str], int]] = []
    line, position, fences = 1, 0, 0
    for front in _FRONT_MATTER.finditer(text):
        passed, position = text[position : front.start()], front.start()
        line, fences = line + passed.count("\n"), fences + len(re.findall(r"^ *```", passed, re.MULTILINE))
        if not fronts or (_STATE.search(front[1]) and re.search(r"(?mi)^(?:id|title):", front[1]) and fences % 2 == 0):
            fronts.append((front, line))
    records = []
    for (front, line), end in zip(fronts, [*(front.start() for front, _ in fronts[1:]), None], strict=True):
        body = re.sub(r"(?m)^<!--.*-->\n?", "", text[front.end() : end]).strip()
        fields = _BARE_NAME.sub(r"\1'\2'", front[1])
        records.append(Record({**_value(load_yaml(fields, name, line + 1)), "body": body}, line, name))
    return records


def _value(node: Node) -> Any:
    if node.is_mapping:
        return {str(pair[0].value): _value(pair[1]) for pair in node.value or () if isinstance(pair, tuple)}
    if isinstance(node.value, list):
        return list(map(_value, node.items()))
    return {"true": True, "false": False}.get(str(node.value), node.value)
