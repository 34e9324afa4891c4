"""Tasks as a tracker stores them: JSON, JSON Lines, or Markdown under front matter. No field of a task is dropped."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import msgspec

from ..text import BadFile, one_line, plain
from .items import REASONS, Entry
from .marks import State, state_of

NEEDS = ("dependencies", "dependson", "blockedby", "after")
IDS = ("number", "id", "taskid", "issueid", "ticketid")
FLAGS = ("passes", "passed", "done", "complete", "completed", "finished", "closed", "checked", "resolved")
_LISTS = ("userstories", "stories", "tasks", "todos", "features", "items", "issues")
_TITLES = (
    ("title", "name", "task", "story"),
    ("subject", "summary", "content", "text"),
)  # the second, for want of those
_LISTED = {"Steps": ("steps",), "Acceptance criteria": ("acceptancecriteria", "acceptance", "criteria")}
_FLAGGED: dict[str, State] = {"true": "done", "yes": "done", "1": "done", "false": "open", "no": "open", "0": "open"}
_LOOSE_LINKS = ("related", "relates-to", "discovered-from", "duplicates", "supersedes", "tracks")
_PRIORITIES = ("critical urgent highest", "high must", "medium normal should", "low could", "lowest")
_RANKS = {word: rank for rank, words in enumerate(_PRIORITIES) for word in words.split()}
_SHAPE = 'Write it as {"userStories": [{"title": "Fix the login", "passes": false}]}.'


class Record:
    """One task. Each field is taken once: what is left over goes into the task's text as it was written."""

    def __init__(self, fields: dict[str, Any], line: int, file: str) -> None:
        self._line, self._file = line, file
        self._left = {plain_key(key): (key, value) for key, value in fields.items() if value not in (None, "", [], {})}
        self.id = _id(self._peek(*IDS))
        self.parent = _id(self._peek("parenttaskid", "parentid", "parent"))
        self.needs = list(self._needs())
        has_marks = not ("number" in fields or "body" in fields)  # or else it is an issue, and its words are anyone's
        state, why = self._state()
        self.rank = self._rank() if state == "open" else math.inf
        self.entry = Entry(self._text(), line, state, why, self.id, has_marks=has_marks)
        self.entry.is_epic = str(self._peek("issuetype")).lower() == "epic"
        self.entry.details = plain("\n".join(f"{key}: {_shown(value)}" for key, value in self._left.values()))

    def error(self, problem: str) -> BadFile:
        return BadFile(self._file, problem, self._line)

    def _peek(self, *keys: str) -> Any:
        return next((self._left[key][1] for key in keys if key in self._left), None)

    def _take(self, *keys: str) -> list[Any]:
        return [self._left.pop(key)[1] for key in keys if key in self._left]

    def _state(self) -> tuple[State, str]:
        flags = [str(flag).strip().lower() for flag in self._take(*FLAGS)]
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
        for links in filter(None, map(self._peek, NEEDS)):
            links = links.get("nodes", links) if isinstance(links, dict) else links  # as GraphQL gives a list
            for link in links.split(",") if isinstance(links, str) else _list(links):
                fields = {plain_key(key): value for key, value in link.items()} if isinstance(link, dict) else {}
                kind = fields.get("type") or fields.get("dependencytype")
                if kind == "parent-child":
                    self.parent = _id(link)
                elif kind not in _LOOSE_LINKS and state_of(_named(fields.get("status", fields.get("state")))) != "done":
                    yield _id(link)

    def _text(self) -> str:
        titles = self._texts(*_TITLES[0]) or self._texts(*_TITLES[1])
        if not (parts := list(dict.fromkeys([*titles, *self._texts("description", "details", "body", "")]))):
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


def entries_of(records: list[Record]) -> list[Entry]:
    """By priority, with their links resolved. A task that is given alone is wanted as it is."""
    by_id: dict[str, list[Entry]] = {}
    for record in (record for record in records if record.id):
        by_id.setdefault(record.id, []).append(record.entry)

    def named(id: str, by: Record) -> Entry | None:
        """Task Master's "3.2" is a part of task 3."""
        found = by_id.get(id) or by_id.get(id.partition(".")[0])
        if found and len(found) > 1:
            raise by.error(f'lines {found[0].line} and {found[1].line} both have the id "{one_line(id, 40)}".')
        return found[0] if found else None

    for record in records:
        if (parent := named(record.parent, record)) and parent is not record.entry:
            record.entry.parent = parent
        for id in record.needs if record.entry.state == "open" else ():
            if need := named(id, record):
                record.entry.needs.append(need)
            elif len(records) > 1:
                problem = f'this task depends on "{one_line(id, 40)}", which is not in the file.'
                raise record.error(f"{problem} Add that task, or remove the link if it is done.")
    return [record.entry for record in sorted(records, key=lambda record: record.rank)]


def json_records(text: str, name: str) -> list[Record]:
    source, records, line, position = text.encode(), [], 1, 0
    try:
        for raw in _objects(source, name):
            start = source.index(raw, position)
            line += source.count(b"\n", position, start)
            fields = json.loads(raw, object_pairs_hook=_without_twins, parse_int=str, parse_float=_number)
            if not isinstance(fields, dict):
                raise BadFile(name, f"this task is not an object. {_SHAPE}", line)
            records.append(Record(fields, line, name))
            line, position = line + raw.count(b"\n"), start + len(raw)
    except KeyError as error:
        raise BadFile(name, f"this task has the same key twice: {one_line(str(error), 40)}. Keep one.", line) from None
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
    lists = [key for key, value in fields.items() if plain_key(key) in _LISTS and value.startswith(b"[")]
    if not lists and any(plain_key(key) in ("title", "subject") for key in fields):
        return [source.strip()]
    tags = [key for key, value in fields.items() if value.startswith(b"{") and re.search(rb'"tasks"\s*:\s*\[', value)]
    found = {key: _objects(fields[key], name) for key in lists or tags}
    if len(filled := [key for key in found if found[key]]) > 1:
        command = f"jq '.[\"{one_line(filled[0], 40)}\"]' FILE | hguard run --from -"
        raise BadFile(name, f"it has tasks under {one_line(' and '.join(filled))}. Choose one list: {command}", line)
    if not found:
        raise BadFile(name, f"this JSON must hold exactly one list of tasks. {_SHAPE}", line)
    return found[filled[0]] if filled else []


def _without_twins(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if twins := [key for key, count in Counter(plain_key(key) for key, _ in pairs).items() if count > 1]:
        raise KeyError(twins[0])
    return dict(pairs)


def _number(written: str) -> str:
    """Numbers stay text: Task Master writes one id now as 2, and now as "2"."""
    return written.removesuffix(".0")


def plain_key(key: str) -> str:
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


def _shown(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text.strip().replace("\n", "\n  ")
