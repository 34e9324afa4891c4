"""A queue's items with their marks read: (id: a), (after: a, b) and (require: tests)."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from typing import Literal, NamedTuple

from ..schedule import cycle, order
from ..task import PROOFS
from ..text import BadFile, one_line, suggestion

State = Literal["open", "done", "dropped", "waiting", "unclear"]
DETAILS = "\n\nOther fields:\n"  # what follows may change as work goes on, and the task is still the same one
REASONS: dict[State, str] = {
    "done": "it is done",
    "dropped": "it was dropped",
    "waiting": "it is marked as neither open nor done",
}
_MAX_TASKS, _MAX_TASK_BYTES, _MAX_DEPTH = 1000, 24 * 1024, 10
_KEYS = ("id", "after", "require")
_FOR_AFTER = "depends on|depends|dependency|dependencies|deps?|needs|blocked by|follows|before|parent|requires?|依赖"
_CODE = r"^ *(?:```|~~~)(?s:.*?)(?:^ *(?:```|~~~)|\Z)|``[^\n]{1,500}?``|`[^`\n]*+`"
_BRACKET = re.compile(
    rf"{_CODE}|(?P<lead>[*_`]{{0,2}})(?P<open>[(（\[【{{])(?P<inner>[^()（）\[\]【】{{}}]{{1,20000}}+)"
    r"(?P<close>[)）\]】}]?)(?P=lead)",
    re.MULTILINE,
)
_KEY = re.compile(r"(?:^|[\s,;、|])([^\W\d]{1,20}) ?:")
_NAME = re.compile(r"[\w][\w.-]{0,63}")
_HOW = "Write (id: a), (after: a, b) or (require: tests). If it is part of the task, put it in `backticks`."


@dataclass(eq=False)
class Candidate:
    """What a reader found on a line of the file. From `id` on, the fields are a tracker's own, or an outline's."""

    text: str
    line: int
    state: State | None  # None: it is no task
    why: str = ""  # it does not run
    id: str = ""
    details: str = ""
    needs: "list[Candidate]" = field(default_factory=list)
    parent: "Candidate | None" = None
    is_epic: bool = False  # it only groups its parts, even when none of them is open
    has_marks: bool = True

    def parents(self) -> "list[Candidate]":
        """The nearest first. They may form a ring."""
        found: list[Candidate] = []
        while len(found) < _MAX_DEPTH and (parent := (found or [self])[-1].parent):
            found.append(parent)
        return found


class Item(NamedTuple):
    text: str  # without its marks
    line: int
    id: str | None = None
    after: tuple[str, ...] = ()
    require: str | None = None
    state: Literal["open", "done", "left out"] = "open"

    @property
    def key(self) -> str:
        return self.text.partition(DETAILS)[0] if self.state == "open" else f"\0{self.id}"


class LeftOut(NamedTuple):
    text: str  # its first line
    line: int
    why: str


class Items(NamedTuple):
    items: list[Item]  # in the order that they would run. Of those that are not open, only such as are waited for
    left_out: list[LeftOut]


def read_items(entries: Sequence[Candidate], name: str) -> Items:
    items: list[Item] = []
    closed, left_out = [], []
    for entry, after in _without_labels(entries, name):
        item = Item(entry.text, entry.line, entry.id or None, after)
        if entry.state == "open":
            items.append(_with_marks(item, name) if entry.has_marks else item)
        else:
            with suppress(BadFile):
                item = _with_marks(item, name) if entry.state and entry.has_marks else item
            left_out.append(LeftOut(entry.text.partition("\n")[0], entry.line, entry.why))
            closed.append(item._replace(after=(), state="done" if entry.state == "done" else "left out"))
        if len(items) > _MAX_TASKS:
            raise BadFile(name, f"it holds too many open tasks: a queue takes {_MAX_TASKS}. Split the file.")
    wanted, own = {id for item in items for id in item.after}, {entry.id for entry in entries}
    items = [item._replace(id=None) if item.id in own and item.id not in wanted else item for item in items]
    wanted -= {item.id for item in items}
    items[:0] = [item for item in closed if item.id in wanted]
    _check(items, {entry.line for entry in entries if entry.has_marks}, name)
    by_key = {item.key: item for item in items}
    return Items([by_key[key] for key in order(parents_of(items))], sorted(left_out, key=lambda left: left.line))


def parents_of(items: Sequence[Item]) -> dict[str, list[str]]:
    keys = {item.id: item.key for item in items if item.id}
    return {item.key: [keys[parent] for parent in item.after] for item in items}


def known_by(text: str) -> str:
    """What tells a task from the others of its queue, however its marks and details change."""
    item = Item(text, 0)
    with suppress(BadFile):
        item = _with_marks(item, "")
    return item.key


def _without_labels(entries: Sequence[Candidate], name: str) -> Iterator[tuple[Candidate, tuple[str, ...]]]:
    """Each with the ids that it waits for. A parent of open tasks is their label: they take its text and its waits."""
    parts: dict[Candidate, list[Candidate]] = defaultdict(list)
    for entry in entries:
        for parent in entry.parents():
            parts[parent].append(entry)
    for entry in entries:
        parents = entry.parents()
        if entry.state != "open":
            yield entry, ()
        elif any(entry.is_epic or part.state == "open" for part in parts[entry]):
            if entry.has_marks and known_by(entry.text) != entry.text:
                raise BadFile(name, "this only groups other tasks. Put its marks on them.", entry.line)
            yield replace(entry, state="done", why="it only groups other tasks"), ()
        elif held := next((one for one in parents if one.state in ("waiting", "dropped")), None):
            yield replace(entry, state="waiting", why=f"it is part of line {held.line}, which is not open"), ()
        else:
            labels = (f"part of: {one.text}\n{one.details}".strip().replace("\n", "\n  ") for one in parents)
            more = "\n".join([entry.details, *labels]).strip()
            text = f"{entry.text}{DETAILS}{more}" if more else entry.text
            if len(text.encode()) > _MAX_TASK_BYTES:
                problem = f"this task is over {_MAX_TASK_BYTES // 1024} KB. Put the rest in a file, and name that file."
                raise BadFile(name, problem, entry.line)
            needs = [need for one in (entry, *parents) for need in one.needs if need not in parents]
            needs += [part for need in needs for part in parts[need] if part.state == "open"]
            after = dict.fromkeys(one.id for one in needs if one.id and one is not entry)
            yield replace(entry, text=text), tuple(after)


def _with_marks(item: Item, name: str) -> Item:
    text, *details = item.text.partition(DETAILS)
    marks: dict[str, list[str]] = {}
    kept, end = [], 0
    for bracket in _BRACKET.finditer(text):
        try:
            found = _marks(bracket)
        except ValueError as error:
            raise BadFile(name, f"in {one_line(bracket[0], 60)}, {error} {_HOW}", item.line) from None
        for key, values in found:
            marks.setdefault(key, []).extend(values)
        if found:
            kept.append(text[end : bracket.start()].rstrip(" \t"))
            end = bracket.end()
    if not marks:
        return item
    for key in ("id", "require"):
        if len(set(marks.get(key, ()))) > 1:
            raise BadFile(name, f'this task has more than one "{key}". Keep one.', item.line)
    if not re.search(r"\w", rest := "".join([*kept, text[end:]]).strip()):
        raise BadFile(name, "this item has marks and no task. Put them on the line of their task.", item.line)
    own, require = (marks[key][0] if key in marks else None for key in ("id", "require"))
    after = tuple(dict.fromkeys([*item.after, *marks.get("after", ())]))
    return Item("".join([rest, *details]), item.line, own or item.id, after, require)


def _marks(bracket: re.Match[str]) -> list[tuple[str, list[str]]]:
    """None of an ordinary bracket."""
    if not bracket["open"] or bracket["open"] not in "(（":
        return []
    lead, *parts = _KEY.split(_normal(bracket["inner"]))
    keys, pairs = parts[::2], [(key, _names(value)) for key, value in zip(parts[::2], parts[1::2], strict=True)]
    if lead or not set(keys) & set(_KEYS):
        return []
    strange = [key for key in keys if key not in _KEYS]
    is_call = re.fullmatch(r"[A-Za-z0-9_]\(", bracket.string[max(bracket.start() - 1, 0) : bracket.start() + 1])
    if not ({"after", "require"} & set(keys) or any(map(_meant, strange))) and (strange or is_call):
        return []  # get(id: int), or (id: int, name: str)
    if strange:
        raise ValueError(f'"{strange[0]}" is no mark.')
    if keys == ["require"] and len(words := pairs[0][1]) > 1 and not set(words) & set(PROOFS):
        return []  # (require: Python 3.11)
    if not bracket["close"] or bracket["close"] not in ")）":
        raise ValueError("the bracket is not closed.")
    for key, values in pairs:
        if not values or not all(map(_NAME.fullmatch, values)) or (key != "after" and len(values) > 1):
            raise ValueError(f'"{key}" needs {"ids, each of" if key == "after" else "a value of"} one word.')
        if key == "require" and values[0] not in PROOFS[1:]:
            raise ValueError(f'"{values[0]}" is no proof. {suggestion(values[0], PROOFS[1:])}')
    return pairs


def _check(items: Sequence[Item], with_marks: Collection[int], name: str) -> None:
    lines: dict[str, int] = {}
    texts: dict[str, int] = {}
    for item in sorted(items, key=lambda item: item.line):
        if item.id in lines:
            raise BadFile(name, f'line {lines[item.id]} has the id "{item.id}" too. Rename one.', item.line)
        if item.key in texts:
            raise BadFile(name, f"this repeats the task on line {texts[item.key]}. Remove or reword one.", item.line)
        texts[item.key] = item.line
        lines |= {item.id: item.line} if item.id else {}
    for item in items:
        if unknown := next((parent for parent in item.after if parent not in lines), None):
            hint = "".join(f' Did you mean "{close}"?' for close in get_close_matches(unknown, lines, n=1))
            raise BadFile(name, f'no task has the id "{unknown}".{hint} {_HOW}', item.line)
        for bracket in _BRACKET.finditer(item.key):
            if item.line in with_marks and bracket["open"] and _is_near_miss(bracket, lines.keys() - item.after):
                raise BadFile(name, f"{one_line(bracket[0], 60)} is almost a mark. {_HOW}", item.line)
    by_key = {item.key: item for item in items}
    if ring := [by_key[key] for key in cycle(parents_of(items))]:
        chain = one_line(" after ".join(str(item.id) for item in (*ring, ring[0])))
        raise BadFile(name, f"these tasks wait for each other: {chain}. Remove one of those links.", ring[0].line)


def _is_near_miss(bracket: re.Match[str], ids: Collection[str]) -> bool:
    """A word like a mark's, before nothing but this file's ids or a proof."""
    inner = _normal(bracket["inner"])
    found = re.fullmatch(rf"((?:{_FOR_AFTER})\b|[^\W\d]+) ?[:=;-]? ?(.+)", inner)
    if not found or not (values := _names(found[2])):
        return False
    is_proof = len(values) == 1 and values[0] in PROOFS[1:] and _meant(found[1]) and re.search("[:=]", inner)
    is_bare_proof = found[1] == "require" and values[0] in PROOFS[1:]
    return bool(is_proof or is_bare_proof or (_meant(found[1]) and all(value in ids for value in values)))


def _meant(word: str) -> bool:
    return bool(re.fullmatch(_FOR_AFTER, word) or get_close_matches(word, _KEYS[1:], cutoff=0.75))


def _normal(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def _names(text: str) -> list[str]:
    words = [word.strip("`\"'“”‘’#.") for word in re.split(r"[\s,;、|&+]+", text)]
    return [word for word in words if word and (word != "and" or len(words) < 3)]
