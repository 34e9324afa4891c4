"""A queue file. Only what its author meant as open tasks runs, and a file that leaves this in doubt is refused."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from ..text import BadFile, plain
from .items import Entry, Items, read_items
from .markdown import scan
from .marks import is_order, section_of
from .records import FLAGS, IDS, NEEDS, Record, entries_of, json_records, plain_key
from .sections import has_box, outline
from .task_list import TaskList
from .yaml_nodes import Node, load_yaml

_JSON = re.compile(r"\s*+(?:\[\s*+)?\{\s*+[\"“'}/]|\s*+\[\s*+\"|\s*+\[\]\s*+$")
_OTHER_FORMAT = re.compile(
    r"\A\s*+(?:<\?xml|<!doctype|<html|\{\\rtf|\[\[\w+\]\]\n|# Task ID: |\+\+\+\n)"
    r"|^ *+- (?:id|title|name|task): .*\n +[a-z_]+:"
    r"|\A\"?(?:id|task|title)\"?[,;\t]\"?\w+\"?(?:[,;\t].*)?$",
    re.IGNORECASE | re.MULTILINE,
)
# Where `cat` joins files, one may start in the middle of a line.
_FRONT_MATTER = re.compile(
    r"(?<!-)---\n((?:\n+(?=[a-z]))?(?:#(?!#).*\n){0,9}[\w-]++:(?:.*+(?<!---)\n)+)---$", re.MULTILINE
)
_FIELD = re.compile(r"^([\w-]+) *: *(.*)", re.MULTILINE)
_BARE_NAME = re.compile(r"^(\w+: +| *- +)(@[\w-]+)$", re.MULTILINE)  # Backlog.md writes these, and YAML forbids them
_OF_ONE_TASK = re.compile(r"(?i)\W*(?:description|problem(?: statement)?|steps to reproduce|sub-?tasks|描述|설명)\W*")


class _Document(NamedTuple):
    front_matter: str
    line: int
    body: str
    body_line: int


def parse_queue(text: str, name: str) -> Items:
    text = plain(text).replace("\xa0", " ").replace("\ufeff", "")
    # A task is known by its text, which an editor that trims lines must not change.
    text = "\n".join(map(str.rstrip, text.split("\n")))
    if text.lstrip().startswith("```") and text.rstrip().endswith("\n```") and text.count("```") == 2:
        text = re.sub(r"```.*", "", text)  # it was pasted from a chat
    if _JSON.match(text) or (name.lower().endswith((".json", ".jsonl")) and text.strip()):
        return read_items(entries_of(json_records(text, name)), name)
    source = re.sub("^[•・][^\\S\n]*", "- ", text, flags=re.MULTILINE).split("\n")
    documents = [document for document in _documents(text) if document.front_matter or document.body.strip()]
    found = [one for document in documents for one in _read(document, source, len(documents) > 1, name)]
    records = [one for one in found if isinstance(one, Record)]
    return read_items([*entries_of(records), *(one for one in found if isinstance(one, Entry))], name)


def _documents(text: str) -> Iterator[_Document]:
    """The files that were joined. Further on, front matter names a task, and within code it is an example."""
    front, line, start, body_line, fences, seen = "", 1, 0, 1, 0, 0
    for found in _FRONT_MATTER.finditer(text):
        fences, seen = fences + len(re.findall(r"(?m)^ *```", text[seen : found.start()])), found.start()
        names_a_task = re.search(r"(?m)^(?:\w*id|title|name|status):", found[1])
        if (names_a_task and fences % 2 == 0) or not (start or text[: found.start()].strip()):
            yield _Document(front, line, text[start : found.start()], body_line)
            line = body_line + text.count("\n", start, found.start())
            front, start, body_line = found[1], found.end(), line + found[0].count("\n")
    yield _Document(front, line, text[start:], body_line)


def _read(document: _Document, source: list[str], is_joined: bool, name: str) -> list[Entry] | list[Record]:
    """A list of tasks, or one task. Only for one task must the front matter be valid YAML."""
    front, line, body, body_line = document
    fields = {plain_key(key): value.strip("\"' ").lower() for key, value in _FIELD.findall(front)}
    status = fields.get("status") or fields.get("state")
    is_closed = section_of(status or "") == "aside" or any(fields.get(flag) in ("true", "yes") for flag in FLAGS)
    if is_closed or re.search(r"(?m)^todos:|^tasks:\s+- \w+:", front):
        return _records(document, name)
    lines = list(scan(body.split("\n"), name, body_line))
    tasks = TaskList(outline(lines), source, name)
    may_be_one_task = front and (status or is_joined or fields.keys() & FLAGS)
    if may_be_one_task and (is_one := _is_one_task(fields, tasks)) is not False:
        if is_one is None:
            fix = 'For one task, put its boxes under "## Subtasks". For a list, remove the front matter.'
            raise BadFile(name, f"this may be one task, or a list of them. {fix}", line)
        return _records(document, name)
    if other := _OTHER_FORMAT.search(body):
        problem = 'this is a format that a queue does not read. Start each task with "- [ ] ".'
        raise BadFile(name, problem, body_line + body.count("\n", 0, other.start()))
    if lines and lines[-1].kind == "unclosed":
        raise BadFile(name, "the code or comment that starts here never ends. Close it.", lines[-1].number)
    return tasks.entries()


def _is_one_task(fields: dict[str, str], tasks: TaskList) -> bool | None:
    """None if there are signs of both."""
    is_described = any(_OF_ONE_TASK.fullmatch(leaf.heading.text) for leaf in tasks.leaves)
    has_criteria = any(leaf.section == "criteria" for leaf in tasks.leaves)
    marked = [leaf for leaf in tasks.leaves if leaf.is_task or has_box(leaf.line)]
    if fields.keys() & NEEDS or (is_described and fields.keys() & IDS):  # a tracker wrote it
        return None if any(leaf.section in ("aside", "backlog") and has_box(leaf.line) for leaf in marked) else True
    if any(leaf.section != "criteria" for leaf in marked):
        return False
    items = [leaf.line.text for leaf in tasks.candidates if leaf.line.kind == "item"]
    prose = [leaf.line.text for leaf in tasks.candidates if leaf.line.kind == "prose"]
    if is_described or has_criteria:
        return True
    if items:
        return None if prose and not all(map(is_order, items)) else False
    return len(prose) < 2 or not (all(map(is_order, prose)) or all(text[-1] not in ".,:。，：" for text in prose))


def _records(document: _Document, name: str) -> list[Record]:
    """One, or else the todos of a plan such as Cursor's, each of which is given the plan."""
    top = load_yaml(_BARE_NAME.sub(r"\1'\2'", document.front_matter), name, document.line + 1)
    fields = {**_value(top), "": re.sub(r"(?m)^<!-- [A-Z_:]+ -->\n?", "", document.body).strip()}
    todos = [todo for key, node in top.pairs() if key.value in ("todos", "tasks") for todo in node.items()]
    if not any(todo.is_mapping for todo in todos) and "todos" not in fields:
        return [Record(fields, document.line, name)]
    own = {key: value for key, value in fields.items() if key not in ("todos", "tasks")}
    if section_of(str(own.get("status"))) != "aside":
        own.pop("status", None)
    plan = Record({"name": "The plan", **own}, document.line, name)
    parts = [Record(_value(todo) if todo.is_mapping else {"title": _value(todo)}, todo.line, name) for todo in todos]
    plan.entry.is_epic = True
    for part in parts:
        part.entry.parent = plan.entry
    return [plan, *parts]


def _value(node: Node) -> Any:
    if node.is_mapping:
        return {str(key.value): _value(value) for key, value in node.pairs()}
    return list(map(_value, node.items())) if isinstance(node.value, list) else node.value
