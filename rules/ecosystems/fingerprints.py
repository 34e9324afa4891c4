"""Fingerprints of code that ignore its layout, comments, quote style and trailing commas."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from hashlib import blake2b
from typing import TYPE_CHECKING

from .grammar import Grammar

if TYPE_CHECKING:
    from tree_sitter import Node


def combined(parts: Iterable[str]) -> str:
    return blake2b(ascii(list(parts)).encode(), digest_size=12).hexdigest()


class Fingerprints:
    """Of one file's nodes. Each is made once, from those of its children, so nesting costs nothing more."""

    def __init__(self, content: bytes, grammar: Grammar) -> None:
        self._content, self._grammar = content, grammar
        self._known: dict[int, str] = {}

    def __call__(self, top: Node) -> str:
        """Empty for what is only layout."""
        pending = [(top, False)]
        while pending:
            node, has_children_done = pending.pop()
            if has_children_done:
                self._known[node.id] = self._make(node)
            elif node.id not in self._known:
                pending += [(node, True), *((child, False) for child in node.children)]
        return self._known[top.id]

    def _make(self, node: Node) -> str:
        grammar, kind = self._grammar, node.type
        if kind in grammar.comments or kind in grammar.punctuation or self._is_docstring(node):
            return ""
        if kind in grammar.verbatim:
            return combined([self._text(node.start_byte, node.end_byte)])
        if kind in grammar.strings and node.child_count > 1:
            return combined(self._string_parts(node))
        if not node.child_count:
            text = " ".join(self._text(node.start_byte, node.end_byte).split())
            return text and combined([text.lower() if kind in grammar.numbers else text])
        if kind in grammar.groups:
            around = ("(", ")", "{", "}", "" if kind in grammar.punctuated else ",")
            inner = [self._known[child.id] for child in node.children if child.type not in around]
            if len(inner := list(filter(None, inner))) == 1:
                return inner[0]
        return combined([grammar.synonyms.get(kind, kind), *self._parts(node)])

    def _parts(self, node: Node) -> Iterator[str]:
        children, is_punctuated = node.children, node.type in self._grammar.punctuated
        commas = [child for child in children if child.type == ","]
        code = [child for child in children if self._known[child.id] and child.type not in (")", "]", "}", ">")]
        # The comma of a[1,] counts, and that of a[1, 2,] does not.
        trailing = code[-1].id if commas and code[-1].type == "," and len(commas) > is_punctuated else None
        end = node.start_byte
        for child in (*children, None):
            # Grammars hide some tokens, which then stand between the children.
            if hidden := self._text(end, child.start_byte if child else node.end_byte).strip(" \t\r\n\f\\;\ufeff"):
                yield hidden
            if child and child.id != trailing:
                is_kept = is_punctuated and self._content.startswith(b";", child.start_byte)
                yield from filter(None, [";" if is_kept else self._known[child.id]])
            end = child.end_byte if child else end

    def _string_parts(self, node: Node) -> Iterator[str]:
        opening, *children, closing = node.children
        prefix = "".join(sorted(re.sub("[^a-tv-z]", "", self._text(opening.start_byte, opening.end_byte).lower())))
        is_raw, start = "r" in prefix or node.type.startswith("raw"), opening.end_byte
        yield f"string {prefix.replace('r', '')}"
        for stop in (*(child for child in children if child.type in self._grammar.interpolations), closing):
            text = self._text(start, stop.start_byte)
            yield text.replace("\\", "\\\\") if is_raw else re.sub(r"""(\\\\)|\\(['"`])""", r"\1\2", text)
            yield "" if stop is closing else self._known[stop.id]
            start = stop.end_byte

    def _is_docstring(self, node: Node) -> bool:
        if not (self._grammar.has_docstrings and node.type == "expression_statement" and node.child_count == 1):
            return False
        (only,) = node.children
        return only.type in self._grammar.strings and self._grammar.interpolations.isdisjoint(
            child.type for child in only.children
        )

    def _text(self, start: int, end: int) -> str:
        return self._content[start:end].decode(errors="surrogateescape").replace("\r\n", "\n")
