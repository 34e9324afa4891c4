"""YAML read into nodes that know their line, so that every complaint can name it. Scalars stay text."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import yaml

from ..text import BadFile, normal_key, one_line, parse_duration, pasting_hint, suggestion

MAX_DEPTH = 16
_COMMENT = re.compile(r"[ \t]++#.*")
_NOTHING = ("", "~", "null", "Null", "NULL")


@dataclass(frozen=True)
class Node:
    file: str
    line: int
    value: str | list[Node] | list[tuple[Node, Node]] | None
    is_mapping: bool = False
    is_quoted: bool = False
    comment: str = ""  # what follows unquoted text on its line, from the space before the "#"
    folded: tuple[str, ...] = ()  # the lines as they were typed, where YAML has joined some

    def error(self, problem: str) -> BadFile:
        return BadFile(self.file, problem, self.line)

    def text(self, what: str) -> str:
        if not isinstance(self.value, str) or not self.value.strip() or "\0" in self.value:
            raise self.error(f"{what} must be text. Put it in quotes if it holds a colon or starts with a bracket.")
        return self.value.strip()

    def whole_number(self, what: str, most: int) -> int:
        text = self.value.strip() if isinstance(self.value, str) else ""
        if not (text.isdecimal() and len(text) < 10 and 1 <= int(text) <= most):
            raise self.error(f"{what} must be a whole number from 1 to {most}.")
        return int(text)

    def amount(self, what: str, parse: Callable[[str], float] = parse_duration) -> float:
        text = self.text(what)
        try:
            return parse(text)
        except ValueError as error:
            raise self.error(one_line(f"{what}: {error}")) from None

    def choice(self, what: str, choices: Collection[str]) -> str:
        if (word := self.text(what).lower()) not in choices:
            raise self.error(f'{what} cannot be "{one_line(word, 40)}". {suggestion(word, choices)}')
        return word

    def switch(self, what: str) -> bool:
        return self.choice(what, ("true", "false")) == "true"

    def items(self) -> list[Node]:
        """A list's items. Anything else counts as a list of one, and nothing as an empty list."""
        if self.is_mapping or isinstance(self.value, str):
            return [self]
        return [item for item in self.value or () if isinstance(item, Node)]

    def pairs(self) -> list[tuple[Node, Node]]:
        return [pair for pair in self.value or () if isinstance(pair, tuple)]

    def fields(
        self, noun: str, known: Collection[str], refused: Mapping[str, str] = {}, tolerated: Collection[str] = ()
    ) -> dict[str, Node]:
        """A mapping's values by key, whatever its case, less the empty ones. `refused` gives reasons, by key."""
        if not self.is_mapping and self.value is not None:
            raise self.error(f'expected lines such as "{next(iter(known))}: ...", with a space after the colon.')
        found: dict[str, Node] = {}
        for key, value in self.pairs():
            written = key.text(f"a {noun}'s name")
            name = normal_key(written)
            if name in refused:
                raise key.error(f'"{name}" {refused[name]}')
            if name not in known and name not in tolerated:
                raise key.error(f'unknown {noun} "{one_line(written, 40)}". {suggestion(name, known)}')
            if name in found:
                raise key.error(f'"{name}" is set twice. Keep one.')
            found[name] = value
        return {name: node for name, node in found.items() if node.value is not None}


def load_yaml(text: str, file: str, first_line: int = 1) -> Node:
    try:
        events = yaml.parse(text, Loader=yaml.BaseLoader)
        documents = [
            _node(next(events), events, text, file, first_line, 0)
            for event in events
            if isinstance(event, yaml.DocumentStartEvent)
        ]
    except yaml.MarkedYAMLError as error:
        line = first_line + error.problem_mark.line if error.problem_mark else None
        hint = pasting_hint(text, "Indent with spaces, and quote text that holds a colon or a brace.")
        raise BadFile(file, f"this is not valid YAML ({one_line(str(error.problem))}). {hint}", line) from None
    except BadFile:
        raise
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        raise BadFile(file, f"this is not valid YAML ({one_line(str(error))}).") from None
    filled = [document for document in documents if document.value is not None]
    if len(filled) > 1:
        raise filled[1].error("a second YAML document starts here. Keep one to a file.")
    return filled[0] if filled else Node(file, first_line, None)


def _node(event: Any, events: Iterator[Any], text: str, file: str, first_line: int, depth: int) -> Node:
    line, start, end = first_line + event.start_mark.line, event.start_mark.index, event.end_mark.index
    # YAML drops a tag or an anchor from the text, and "! grep" without its "!" is the opposite check.
    if event.anchor:
        raise BadFile(file, "YAML anchors and aliases are not read. Put text that starts with & or * in quotes.", line)
    if event.tag:
        raise BadFile(file, "YAML takes a leading ! for a tag. Put text that starts with ! in quotes.", line)
    if isinstance(event, yaml.ScalarEvent):
        style = event.style
        comment = found[0] if not style and (found := _COMMENT.match(text, end)) else ""
        written = text[start:end].replace("\\\n", "") if style == '"' else text[start:end]
        typed = tuple(part.strip() for part in written.split("\n")[style == ">" :] if part.strip())
        is_folded = style != "|" and len(typed) > event.value.strip().count("\n") + 1
        value = None if not style and event.value in _NOTHING else event.value
        return Node(file, line, value, False, bool(style), comment, typed if is_folded else ())
    if depth >= MAX_DEPTH:
        raise BadFile(file, f"this is nested more than {MAX_DEPTH} levels deep.", line)
    children = []
    while not isinstance(child := next(events), yaml.CollectionEndEvent):
        children.append(_node(child, events, text, file, first_line, depth + 1))
    if isinstance(event, yaml.MappingStartEvent):
        return Node(file, line, list(zip(children[::2], children[1::2], strict=True)), is_mapping=True)
    return Node(file, line, children)
