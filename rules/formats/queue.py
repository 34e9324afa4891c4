"""A queue file. Only what its author meant as open tasks runs, and a file that leaves this in doubt is refused."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from operator import methodcaller
from typing import Any

import msgspec

from ..text import BadFile, one_line, plain
from .items import REASONS, Candidate, Items, State, read_items
from .markdown import is_order, scan, section_of, state_of
from .task_list import TaskList, has_box, outline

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
_OF_ONE_TASK = re.compile(r"(?i)\W*(?:description|problem(?: statement)?|steps to reproduce|sub-?tasks|描述|설명)\W*")
_NEEDS = ("dependencies", "dependson", "blockedby", "after")
_IDS = ("number", "id", "taskid", "issueid", "ticketid")
_FLAGS = ("passes", "passed", "done", "complete", "completed", "finished", "closed", "checked", "resolved")
_LISTS = ("userstories", "stories", "tasks", "todos", "features", "items", "issues")
_TITLES, _OTHER_TITLES = ("title", "name", "task", "story"), ("subject", "summary", "content", "text")
_LISTED = {"Steps": ("steps",), "Acceptance criteria": ("acceptancecriteria", "acceptance", "criteria")}
_FLAGGED: dict[str, State] = {"true": "done", "yes": "done", "1": "done", "false": "open", "no": "open", "0": "open"}
_LOOSE_LINKS = ("related", "relates-to", "discovered-from", "duplicates", "supersedes", "tracks")
_PRIORITIES = ("critical urgent highest", "high must", "medium normal should", "low could", "lowest")
_RANKS = {word: rank for rank, words in enumerate(_PRIORITIES) for word in words.split()}
_NOT_READ = 'this is a format that a queue does not read. Start each task with "- [ ] ".'
_WHOLE = methodcaller("removesuffix", ".0")
_SHAPE = 'Write it as {"userStories": [{"title": "Fix the login", "passes": false}]}.'


class Record:
    """One task. Each field is taken once: what is left over goes into the task's text as it was written."""

    def __init__(self, fields: dict[str, Any], line: int, file: str) -> None:
        self._line, self._file = line, file
        self._left = {_plain_key(key): (key, value) for key, value in fields.items() if value not in (None, "", [], {})}
        self.id = _id(self._peek(*_IDS))
        self.parent = _id(self._peek("parenttaskid", "parentid", "parent"))
        needs = list(self._needs())
        has_marks = not ("number" in fields or "body" in fields)  # or else it is an issue, and its words are anyone's
        state, why = self._state()
        self.needs, self.rank = (needs, self._rank()) if state == "open" else ([], math.inf)
        self.entry = Candidate(self._text(), line, state, why, self.id, has_marks=has_marks)
        self.entry.is_epic = str(self._peek("issuetype")).lower() == "epic"
        left = {key: v if isinstance(v, str) else json.dumps(v, ensure_ascii=False) for key, v in self._left.values()}
        self.entry.details = plain("\n".join(f"{key}: {v.strip()}".replace("\n", "\n  ") for key, v in left.items()))

    def error(self, problem: str) -> BadFile:
        return BadFile(self._file, problem, self._line)

    def _peek(self, *keys: str) -> Any:
        return next((self._left[key][1] for key in keys if key in self._left), None)

    def _take(self, *keys: str) -> list[Any]:
        return [self._left.pop(key)[1] for key in keys if key in self._left]

    def _state(self) -> tuple[State, str]:
        flags = [str(flag).strip().lower() for flag in self._take(*_FLAGS)]
        said = {_FLAGGED.get(flag, "done" if re.match(r"\d{4}-", flag) else None) for flag in flags}  # or a date
        statuses = [one_line(_named(status), 30) for status in self._take("status", "state")]
        said |= set(map(state_of, statuses))
        if not said and self._peek("closedat", "completedat"):
            said.add("done")
        if None in said or {"open", "done"} <= said:
            its = "".join(f' Its status is "{status}".' for status in statuses[:1])
            raise self.error(f'it is unclear whether this task is open.{its} Give it one status, "open" or "done".')
        if self._peek("pullrequest"):
            return "waiting", "it is a pull request"
        if state_of(str(self._peek("statereason"))) == "dropped":
            said = {"dropped"}
        if any(self._peek(key) in (True, "true") for key in ("blocked", "skip", "skipped", "archived", "draft")):
            said.add("waiting")
        state: State = next((state for state in REASONS if state in said), "open")
        if state == "waiting" and statuses and state_of(statuses[0]) == state:
            return state, f'its status is "{statuses[0]}"'
        return state, REASONS.get(state, "")

    def _rank(self) -> float:
        word = "".join(map(_named, self._take("priority"))).lower()
        if word in ("", "none", *_RANKS):
            return _RANKS.get(word, math.inf)
        if not re.fullmatch(r"p?-?[0-9]+(?:\.[0-9]+)?", word):
            raise self.error(f'"{one_line(word, 20)}" is not a priority. Write a number: the lowest runs first.')
        return float(word.removeprefix("p"))

    def _needs(self) -> Iterator[str]:
        """beads gives each link a type, and only some types hold a task up."""
        for links in filter(None, map(self._peek, _NEEDS)):
            links = links.get("nodes", links) if isinstance(links, dict) else links  # as GraphQL gives a list
            for link in links.split(",") if isinstance(links, str) else _list(links):
                fields = {_plain_key(key): value for key, value in link.items()} if isinstance(link, dict) else {}
                kind = fields.get("type") or fields.get("dependencytype")
                if kind == "parent-child":
                    self.parent = _id(link)
                elif kind not in _LOOSE_LINKS and state_of(_named(fields.get("status", fields.get("state")))) != "done":
                    yield _id(link)

    def _text(self) -> str:
        titles = self._texts(*_TITLES) or self._texts(*_OTHER_TITLES)
        if not (parts := list(dict.fromkeys([*titles, *self._texts("description", "details", "body")]))):
            raise self.error(f"this task has no title or description. {_SHAPE}")
        if "number" in self._left:
            parts[0] = f"#{one_line(str(*self._take('number')))}: {parts[0]}"
        elif isinstance(self._peek("id"), str) and not self.id.isdecimal():
            parts[0] = f"{one_line(*self._take('id'))}: {parts[0]}"
        for title, keys in _LISTED.items():
            if listed := self._texts(*keys, join=False):
                parts.append("\n- ".join([f"{title}:", *listed]))
        return "\n\n".join(parts)

    def _texts(self, *keys: str, join: bool = True) -> list[str]:
        """A field that holds more than texts is also left over, whole."""
        found: list[str] = []
        names = ("text", "description", "criterion", "title")
        for key in keys:
            values = _list(self._peek(key) or [])
            if all(isinstance(value, str) for value in values):
                self._take(key)
            inner = [next(filter(None, map(one.get, names)), None) if isinstance(one, dict) else one for one in values]
            texts = [plain(text).strip() for text in inner if isinstance(text, str)]
            found += ["\n".join(filter(None, texts))] if join else texts
        return list(filter(None, found))


def parse_queue(text: str, name: str) -> Items:
    text = plain(text).replace("\xa0", " ").replace("\ufeff", "")
    # A task is known by its text, which an editor that trims lines must not change.
    text = "\n".join(map(str.rstrip, text.split("\n")))
    if text.lstrip().startswith("```") and text.rstrip().endswith("\n```") and text.count("```") == 2:
        text = re.sub(r"```.*", "", text)  # it was pasted from a chat
    if _JSON.match(text) or (name.lower().endswith((".json", ".jsonl")) and text.strip()):
        return read_items(_entries_of(_json_records(text, name)), name)
    return read_items(_markdown(text, name), name)


def _markdown(text: str, name: str) -> list[Candidate]:
    """Its front matter need not be valid YAML."""
    found = _FRONT_MATTER.match(text, len(text) - len(text.lstrip()))
    front, body = (found[1], text[found.end() :]) if found else ("", text)
    body_line = text.count("\n") - body.count("\n") + 1
    line = body_line - found[0].count("\n") if found else 1
    further = "".join(_FRONT_MATTER.findall(re.sub(r"(?ms)^ *```.*?^ *```", "", body)))
    if re.search(r"(?m)^(?:\w*id|title|name|status):", further):
        raise BadFile(name, "it joins several files, each with its front matter. Run them one by one.")
    if re.search(r"(?m)^todos:|^tasks:\s+- \w+:", front):
        raise BadFile(name, _NOT_READ, line)
    fields = {_plain_key(key): value.strip("\"' ").lower() for key, value in _FIELD.findall(front)}
    status = fields.get("status") or fields.get("state")
    if section_of(status or "") == "aside" or any(fields.get(flag) in ("true", "yes") for flag in _FLAGS):
        return [Candidate(name, line, None, "its front matter says that it is not open")]
    lines = list(scan(body.split("\n"), name, body_line))
    tasks = TaskList(outline(lines), re.sub(r"(?m)^[•・][^\S\n]*", "- ", text).split("\n"), name)
    if (status or fields.keys() & _FLAGS) and _may_be_one_task(fields, tasks):
        fix = 'Remove the front matter and, if it is one task, put a line "# [ ] TITLE" in its place.'
        raise BadFile(name, f"this may be one task, or a list of them. {fix}", line)
    if other := _OTHER_FORMAT.search(body):
        raise BadFile(name, _NOT_READ, body_line + body.count("\n", 0, other.start()))
    if lines and lines[-1].kind == "unclosed":
        raise BadFile(name, "the code or comment that starts here never ends. Close it.", lines[-1].number)
    return tasks.entries()


def _may_be_one_task(fields: dict[str, str], tasks: TaskList) -> bool:
    is_described = any(_OF_ONE_TASK.fullmatch(leaf.heading.text) for leaf in tasks.leaves)
    if fields.keys() & _NEEDS or (is_described and fields.keys() & _IDS):  # a tracker wrote it
        return True
    if any(leaf.section != "criteria" and (leaf.is_task or has_box(leaf.line)) for leaf in tasks.leaves):
        return False
    if is_described or any(leaf.section == "criteria" for leaf in tasks.leaves):
        return True
    prose = [leaf.line.text for leaf in tasks.candidates if leaf.line.kind == "prose"]
    if items := [leaf.line.text for leaf in tasks.candidates if leaf.line.kind == "item"]:
        return bool(prose) and not all(map(is_order, items))
    return len(prose) < 2 or not (all(map(is_order, prose)) or all(text[-1] not in ".,:。，：" for text in prose))


def _entries_of(records: list[Record]) -> list[Candidate]:
    """By priority, with their links resolved. A task that is given alone is wanted as it is."""
    by_id: dict[str, list[Candidate]] = {}
    for record in (record for record in records if record.id):
        by_id.setdefault(record.id, []).append(record.entry)

    def named(id: str, by: Record) -> Candidate | None:
        """Task Master's "3.2" is a part of task 3."""
        found = by_id.get(id) or by_id.get(id.partition(".")[0])
        if found and len(found) > 1:
            raise by.error(f'lines {found[0].line} and {found[1].line} both have the id "{one_line(id, 40)}".')
        return found[0] if found else None

    for record in records:
        if (parent := named(record.parent, record)) and parent is not record.entry:
            record.entry.parent = parent
        for id in record.needs:
            if need := named(id, record):
                record.entry.needs.append(need)
            elif len(records) > 1:
                problem = f'this task depends on "{one_line(id, 40)}", which is not in the file.'
                raise record.error(f"{problem} Add that task, or remove the link if it is done.")
    return [record.entry for record in sorted(records, key=lambda record: record.rank)]


def _json_records(text: str, name: str) -> list[Record]:
    source, records, line, position = text.encode(), [], 1, 0

    def without_twins(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if twins := [key for key, count in Counter(_plain_key(key) for key, _ in pairs).items() if count > 1]:
            raise BadFile(name, f'this task has the same key twice: "{one_line(twins[0], 40)}". Keep one.', line)
        return dict(pairs)

    try:
        for raw in _objects(source, name):
            start = source.index(raw, position)
            line += source.count(b"\n", position, start)
            # Numbers stay text: Task Master writes one id now as 2, and now as "2".
            fields = json.loads(raw, object_pairs_hook=without_twins, parse_int=str, parse_float=_WHOLE)
            if not isinstance(fields, dict):
                raise BadFile(name, f"this task is not an object. {_SHAPE}", line)
            records.append(Record(fields, line, name))
            line, position = line + raw.count(b"\n"), start + len(raw)
    except RecursionError:
        raise BadFile(name, f"it is nested too deeply. {_SHAPE}") from None
    return records


def _objects(source: bytes, name: str, line: int = 1) -> list[bytes]:
    """Each task as it is written, so that its line can be found."""
    try:
        top = msgspec.json.decode(source, type=list[msgspec.Raw] | dict[str, msgspec.Raw])
    except msgspec.DecodeError as error:
        if "trailing characters" in str(error) and b"\n" in source and re.match(rb"\s*+[{\[].*[}\]]\n", source):
            lines = enumerate(source.split(b"\n"), 1)
            return [raw for number, one in lines if one.strip() for raw in _objects(one, name, number)]
        place = re.search(r"byte (\d+)", str(error))
        problem = f"this is not valid JSON ({error}). Use plain double quotes, and no comments or trailing commas."
        raise BadFile(name, problem, line + source.count(b"\n", 0, int(place[1]) if place else None)) from None
    if isinstance(top, list):
        return list(map(bytes, top))
    fields = {key: bytes(value) for key, value in top.items()}
    lists = [key for key, value in fields.items() if _plain_key(key) in _LISTS and value.startswith(b"[")]
    if not lists and any(_plain_key(key) in ("title", "subject") for key in fields):
        return [source.strip()]
    tags = [key for key, value in fields.items() if value.startswith(b"{") and re.search(rb'"tasks"\s*:\s*\[', value)]
    found = {key: _objects(fields[key], name) for key in lists or tags}
    if len(filled := [key for key in found if found[key]]) > 1:
        raise BadFile(name, f"it has tasks under {one_line(' and '.join(filled))}. Pipe in one list, as by jq.", line)
    if not found:
        raise BadFile(name, f"this JSON must hold exactly one list of tasks. {_SHAPE}", line)
    return found[filled[0]] if filled else []


def _plain_key(key: str) -> str:
    return re.sub("[-_ ]", "", re.sub("^is(?=[-_A-Z])", "", key).lower())


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _named(value: Any) -> str:
    """Some trackers give a status or a priority as an object."""
    return str(value.get("name") if isinstance(value, dict) else value).strip()


def _id(value: Any) -> str:
    if isinstance(value, dict):
        value = value.get("depends_on_id") or value.get("number") or value.get("id")
    return "" if value is None else str(value).strip().lstrip("#").casefold()
