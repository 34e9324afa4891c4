"""A queue in JSON, such as Ralph's prd.json: one task for each open story."""

import json
import math
import re
from collections.abc import Iterator
from typing import Any

from ..text import BadFile, one_line, plain
from .entries import REASONS, Entry, LeftOut, QueueFile
from .marks import State, state_of

_LISTS = ("userstories", "stories", "tasks", "features", "items")
_FLAGS = ("passes", "passed", "done", "complete", "completed")
_RANKS = {
    "critical": 0,
    "urgent": 0,
    "highest": 0,
    "high": 1,
    "must": 1,
    "medium": 2,
    "normal": 2,
    "should": 2,
    "low": 3,
}
_SHAPE = 'Write it as {"userStories": [{"title": "Fix the login", "passes": false}]}.'


class _Object(dict[str, Any]):
    """With its line, and with keys in which case, dashes and underscores do not count."""

    __slots__ = ("line",)
    line: int


def parse_stories(text: str, name: str) -> QueueFile:
    ranked, left_out = [], []
    for story in _stories(_load(text, name), name):
        try:
            task, state = _text(story), _state(story)
            if state == "open":
                ranked.append((_rank(story.get("priority")), Entry(task, story.line)))
            else:
                left_out.append(LeftOut(task.partition("\n")[0], story.line, REASONS[state]))
        except ValueError as error:
            raise BadFile(name, str(error), story.line) from None
    return QueueFile([entry for _, entry in sorted(ranked, key=lambda pair: pair[0])], left_out)


def _load(text: str, name: str) -> Any:
    lines = _object_lines(text)

    def make(pairs: list[tuple[str, Any]]) -> _Object:
        made = _Object((re.sub("[-_ ]", "", key.lower()), value) for key, value in pairs)
        made.line = next(lines)
        if len(made) < len(pairs):
            raise BadFile(name, "this object has the same key twice. Keep one.", made.line)
        return made

    try:
        return json.loads(text, object_pairs_hook=make, parse_int=float)
    except json.JSONDecodeError as error:
        problem = f"this is not valid JSON ({error.msg}). Use plain double quotes, and no comments or trailing commas."
        raise BadFile(name, problem, error.lineno) from None
    except RecursionError:
        raise BadFile(name, f"it is nested too deeply. {_SHAPE}") from None


def _object_lines(text: str) -> Iterator[int]:
    """The line on which each object starts, in the order that they end, which is how the parser hands them over."""
    line, opened = 1, []
    for token in re.finditer(r'"(?:[^"\\]++|\\.)*+"|[{}\n]', text):
        if token[0] == "\n":
            line += 1
        elif token[0] == "{":
            opened.append(line)
        elif token[0] == "}":
            yield opened.pop()


def _stories(top: Any, name: str) -> Iterator[_Object]:
    lists = [top[key] for key in _LISTS if key in top] if isinstance(top, dict) else [top]
    if len(lists) != 1 or not isinstance(lists[0], list):
        raise BadFile(name, f"this JSON must hold exactly one list of stories. {_SHAPE}", 1)
    for number, story in enumerate(lists[0], 1):
        if not isinstance(story, _Object):
            raise BadFile(name, f"story {number} is not an object. {_SHAPE}", getattr(top, "line", 1))
        yield story


def _text(story: _Object) -> str:
    """Without the notes and the flags, which change as work goes on: a task is known by its text."""
    keys = ("title", "name", "task", "story", "description", "details")
    parts = list(dict.fromkeys(part for key in keys if (part := "\n".join(_texts(story, key)))))
    if not parts:
        raise ValueError(f"this story has no title or description. {_SHAPE}")
    label = story.get("id")
    if isinstance(label, str) and label.strip():
        parts[0] = f"{one_line(label)}: {parts[0]}"
    for title, names in (
        ("Steps", ("steps",)),
        ("Acceptance criteria", ("acceptancecriteria", "acceptance", "criteria")),
    ):
        if listed := [f"- {text}" for key in names for text in _texts(story, key)]:
            parts.append("\n".join([f"{title}:", *listed]))
    return "\n\n".join(parts)


def _texts(story: _Object, key: str) -> list[str]:
    value = story.get(key) or []
    texts = []
    for item in value if isinstance(value, list) else [value]:
        if isinstance(item, dict):
            item = next((item[name] for name in ("text", "description", "criterion", "title") if name in item), None)
        if not isinstance(item, str):
            raise ValueError(f"this story's {key} must be text, or a list of texts.")
        texts.append(plain(item).strip())
    return [text for text in texts if text]


def _state(story: _Object) -> State:
    said: set[State | None] = set()
    for key in _FLAGS:
        if (flag := story.get(key)) is not None:
            word = str(flag).strip().lower()
            said.add("done" if word in ("true", "yes", "1.0") else "open" if word in ("false", "no", "0.0") else None)
    if status := story.get("status"):
        said.add(state_of(status) if isinstance(status, str) else None)
    if any(story.get(key) is True for key in ("blocked", "skip", "skipped")):
        said.add("waiting")
    if None in said or {"open", "done"} <= said:
        raise ValueError('it is unclear whether this story is open. Give it "passes": true or false, and no status.')
    return next((state for state in REASONS if state and state in said), "open")


def _rank(priority: Any) -> float:
    word = str(priority).strip().lower()
    if priority is None or not word:
        return math.inf
    if word in _RANKS:
        return _RANKS[word]
    if not re.fullmatch(r"p?-?[0-9]+(?:\.[0-9]+)?", word):
        raise ValueError(f'"{one_line(word, 20)}" is not a priority. Write a number: the lowest runs first.')
    return float(word.removeprefix("p"))
