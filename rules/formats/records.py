"""Tasks as a tracker stores them: JSON, JSON Lines, or Markdown under front matter. No field of a task is dropped."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import msgspec

from ..text import BadFile, one_line, plain
from .items import DETAILS, REASONS, Entry
from .marks import State, state_of

_LISTS = ("userstories", "stories", "tasks", "features", "items", "issues")
_TEXTS = ("title", "name", "task", "story", "description", "details")
_LISTED = {"Steps": ("steps",), "Acceptance criteria": ("acceptancecriteria", "acceptance", "criteria")}
_FLAGS = ("passes", "passed", "done", "complete", "completed", "finished", "closed", "checked", "resolved")
_FLAGGED: dict[str, State] = {"true": "done", "yes": "done", "1": "done", "false": "open", "no": "open", "0": "open"}
_NEEDS = ("dependencies", "dependson", "blockedby", "after")
_LOOSE_LINKS = ("related", "relates-to", "discovered-from", "duplicates", "supersedes", "tracks")
_OF_A_TRACKER = ("body", "number", "dependencies", "issuetype")
_RANKS: dict[str, float] = {
    "critical": 0,
    "urgent": 0,
    "highest": 0,
    "high": 1,
    "must": 1,
    "medium": 2,
    "normal": 2,
    "should": 2,
}
_RANKS |= {"low": 3, "could": 3, "lowest": 4, "none": math.inf}
_MAX_DEPTH = 10  # of parents, which may form a ring
_SHAPE = 'Write it as {"userStories": [{"title": "Fix the login", "passes": false}]}.'


class Record:
    """One task. Each field is taken once: what is left over goes into the task's text as it was written."""

    def __init__(self, fields: dict[str, Any], line: int, file: str) -> None:
        self.line, self._file = line, file
        self._left = {_key(key): (key, value) for key, value in fields.items() if value not in (None, "", [], {})}
        self.has_marks = not any(_key(key) in _OF_A_TRACKER for key in fields)  # or else its words may be anyone's
        self.is_epic = str(self._peek("issuetype")).lower() == "epic"
        self.id = _id(self._peek("id") if self._peek("number") is None else self._peek("number"))
        self.state, self.why = self._state()
        self.rank = self._rank() if self.state == "open" else math.inf
        self.parent = _id(self._peek("parenttaskid") or self._peek("parentid") or self._peek("parent"))
        self.needs = list(self._needs())
        self.text = self._text()
        self.details = "\n".join(_shown(key, value) for key, value in self._left.values())

    def error(self, problem: str) -> BadFile:
        return BadFile(self._file, problem, self.line)

    def _peek(self, key: str) -> Any:
        return self._left.get(key, (key, None))[1]

    def _take(self, key: str) -> Any:
        return self._left.pop(key, (key, None))[1]

    def _state(self) -> tuple[State, str]:
        flags = [str(self._take(key)).strip().lower() for key in _FLAGS if key in self._left]
        said = {_FLAGGED.get(flag, "done" if re.match(r"\d{4}-", flag) else None) for flag in flags}  # or a date
        statuses = [_named(self._take(key)) for key in ("status", "state") if key in self._left]
        said |= set(map(state_of, statuses))
        if not said and (self._peek("closedat") or self._peek("completedat")):
            said.add("done")
        if None in said or {"open", "done"} <= said:
            its = "".join(f' Its status is "{one_line(status, 30)}".' for status in statuses[:1])
            raise self.error(f'it is unclear whether this task is open.{its} Give it one status, "open" or "done".')
        if self._peek("pullrequest"):
            return "waiting", "it is a pull request"
        if state_of(str(self._peek("statereason"))) == "dropped":
            said = {"dropped"}
        if any(self._peek(key) is True for key in ("blocked", "skip", "skipped", "archived", "draft")):
            said.add("waiting")
        state: State = next((state for state in REASONS if state in said), "open")
        if state == "waiting" and statuses and state_of(statuses[0]) == state:
            return state, f'its status is "{one_line(statuses[0], 30)}"'
        return state, REASONS.get(state, "")

    def _rank(self) -> float:
        word = _named(self._take("priority") if "priority" in self._left else "").lower()
        if not word or word in _RANKS:
            return _RANKS.get(word, math.inf)
        if not re.fullmatch(r"p?-?[0-9]+(?:\.[0-9]+)?", word):
            raise self.error(f'"{one_line(word, 20)}" is not a priority. Write a number: the lowest runs first.')
        return float(word.removeprefix("p"))

    def _needs(self) -> Iterator[str]:
        """beads gives each link a type, and only some types hold a task up."""
        for key in _NEEDS:
            links = self._peek(key) if key in self._left else []
            links = links.get("nodes", links) if isinstance(links, dict) else links  # as GraphQL gives a list
            for link in links.split(",") if isinstance(links, str) else _list(links):
                fields = {_key(key): value for key, value in link.items()} if isinstance(link, dict) else {}
                kind = fields.get("type") or fields.get("dependencytype")
                if kind == "parent-child":
                    self.parent = _id(link)
                elif kind not in _LOOSE_LINKS and state_of(_named(fields.get("status", fields.get("state")))) != "done":
                    yield _id(link)

    def _text(self) -> str:
        parts = list(dict.fromkeys(part for key in _TEXTS if (part := "\n".join(self._texts(key)))))
        if isinstance(self._peek("body"), str):
            parts += self._texts("body")
        parts = parts or [text for key in ("subject", "summary", "content", "text") for text in self._texts(key)]
        if not parts:
            raise self.error(f"this task has no title or description. {_SHAPE}")
        if "number" in self._left:
            parts[0] = f"#{one_line(str(self._take('number')))}: {parts[0]}"
        elif isinstance(self._peek("id"), str) and not self.id.isdecimal():
            parts[0] = f"{one_line(self._take('id'))}: {parts[0]}"
        for title, keys in _LISTED.items():
            if listed := [f"- {text}" for key in keys for text in self._texts(key)]:
                parts.append("\n".join([f"{title}:", *listed]))
        return "\n\n".join(parts)

    def _texts(self, key: str) -> list[str]:
        """A field that holds more than texts is also left over, whole."""
        values = _list(self._peek(key) or [])
        if all(isinstance(value, str) for value in values):
            self._take(key)
        names = ("text", "description", "criterion", "title")
        texts = [next(filter(None, map(one.get, names)), None) if isinstance(one, dict) else one for one in values]
        return [text for text in (plain(text).strip() for text in texts if isinstance(text, str)) if text]


def entries_of(records: list[Record]) -> Iterator[Entry]:
    """By priority. A task whose subtasks are tasks too is their label: they take its text, and wait as it does."""
    family = _Family(records)
    for record in sorted(records, key=lambda record: record.rank):
        entry = Entry(record.text, record.line, record.state, record.why, record.id, has_marks=record.has_marks)
        parents = family.parents[record]
        if record.state != "open":
            yield entry
        elif family.is_label(record):
            yield entry._replace(state="done", why="it only groups other tasks")
        elif held := next((one for one in parents if one.state in ("waiting", "dropped")), None):
            yield entry._replace(state="waiting", why=f"it is part of line {held.line}, which is not open")
        else:
            details = [record.details, *(_shown("part of", f"{one.text}\n{one.details}") for one in parents)]
            more = "\n".join(filter(None, details))
            yield entry._replace(text=record.text + DETAILS + more if more else record.text, after=family.after(record))


class _Family:
    """How records name each other."""

    def __init__(self, records: list[Record]) -> None:
        self._is_alone = len(records) == 1
        self._by_id: dict[str, list[Record]] = defaultdict(list)
        for record in records:
            self._by_id[record.id].append(record)
        self.parents: dict[Record, list[Record]] = {record: [] for record in records}  # the nearest first
        self._parts: dict[Record, list[Record]] = defaultdict(list)
        for record, line in self.parents.items():
            while len(line) < _MAX_DEPTH and (parent := self._named((line or [record])[-1].parent, record)):
                line.append(parent)
                self._parts[parent].append(record)

    def is_label(self, record: Record) -> bool:
        return any(record.is_epic or part.state == "open" for part in self._parts[record])

    def after(self, record: Record) -> tuple[str, ...]:
        """A task that is given alone is wanted as it is. Its text still names what it depends on."""
        after: list[Record] = []
        for id in dict.fromkeys(id for one in (record, *self.parents[record]) for id in one.needs):
            needed = self._named(id, record)
            if not (needed or self._is_alone or id.partition(".")[0] == record.id):
                problem = f'this task depends on "{one_line(id, 40)}", which is not in the file.'
                raise record.error(f"{problem} Add that task, or remove the link if it is done.")
            if needed and needed not in self.parents[record]:
                after += [needed, *(part for part in self._parts[needed] if part.state == "open")]
        return tuple(one.id for one in after if one.id and one is not record)

    def _named(self, id: str, by: Record) -> Record | None:
        """Task Master's "3.2" is a part of task 3."""
        found = self._by_id.get(id) or self._by_id.get(id.partition(".")[0]) if id else None
        if found and len(found) > 1:
            raise by.error(f'lines {found[0].line} and {found[1].line} both have the id "{one_line(id, 40)}".')
        return found[0] if found and found[0] is not by else None


def json_records(text: str, name: str) -> list[Record]:
    source = text.encode()
    records: list[Record] = []
    try:
        line, position = 1, 0
        for raw in _objects(source, name):
            start = source.index(raw, position)
            line, position = line + source.count(b"\n", position, start), start
            fields = json.loads(raw, object_pairs_hook=_without_twins, parse_int=str, parse_float=_number)
            if not isinstance(fields, dict):
                raise BadFile(name, f"task {len(records) + 1} is not an object. {_SHAPE}", line)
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
    lists = [key for key, value in fields.items() if _key(key) in _LISTS and value.startswith(b"[")]
    if not lists and any(_key(key) == "title" for key in fields):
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
    seen = set()
    for key, _ in pairs:
        if _key(key) in seen:
            raise KeyError(key)
        seen.add(_key(key))
    return dict(pairs)


def _number(written: str) -> str:
    """Numbers stay text: Task Master writes one id now as 2, and now as "2"."""
    return written.removesuffix(".0")


def _key(key: str) -> str:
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


def _shown(key: str, value: Any) -> str:
    """As indented lines, which read better than JSON."""
    if isinstance(value, dict):
        text = "\n" + "\n".join(_shown(f"{k}", v) for k, v in value.items() if v not in (None, "", [], {}))
    elif isinstance(value, list) and any(isinstance(one, dict | list) or "," in str(one) for one in value):
        text = "\n" + "\n".join(_shown(str(number), one) for number, one in enumerate(value, 1))
    else:
        text = " " + ", ".join(map(str, _list(value))).strip()
    return plain(f"{key}:{text}").replace("\n", "\n  ")
