"""A change as the rules of doubt see it: each file before and after, and what is new in it rather than moved."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import webencodings
from tree_sitter import Node

from ..ecosystems import SOURCE_SUFFIXES
from ..ecosystems.syntax import Function, Source, ecosystem_for, has_inline_tests, paired, parse, walk
from ..findings import Doubt
from ..text import counted, listing, one_line
from .contract import is_harness, is_test

MAX_LINE = 400  # characters, of which patterns see no more
_NO_PRODUCT = re.compile(
    r"(?:^|/)(?:_?examples?|docs?|bench(?:es|marks?)?|fuzz|vendor|third_party|dist|__mocks__|\w*testutils?|test[-_]?helpers?)/"
    r"|\.(?:min|d|stories|pb)\.\w+$|(?:^|/)mock_|_mock\.\w+$"
)
_MOST_DOUBTS = 3  # of one kind, before they are told as one


def parser(trees: int) -> Callable[[str, bytes], Source | None]:
    """It keeps only the latest trees, since each takes some hundred times the memory of its text."""
    return lru_cache(trees)(lambda path, text: parse(path, text, is_test_file=is_test(path)) if text else None)


class Spot(NamedTuple):
    key: Hashable  # the same for a thing that was only moved
    path: str
    line: int  # 0 for the whole file
    text: str


class Version:
    """One file, in the base or in the commit. It is empty where there is none, or where it was not read."""

    def __init__(self, path: str, content: bytes = b"", parse: Callable[[str, bytes], Source | None] | None = None):
        self.path, self.content, self._parse = path, content, parse or parser(1)

    @cached_property
    def text(self) -> str:
        text: str = webencodings.decode(self.content, "utf-8")[0]
        return "" if "\0" in text and not ecosystem_for(self.path) else text.replace("\r\n", "\n")

    @cached_property
    def lines(self) -> list[str]:
        return [line[:MAX_LINE].strip() for line in self.text.split("\n")]

    def line(self, number: int) -> str:
        return "".join(self.lines[number - 1 : number])

    @property
    def source(self) -> Source | None:
        return self._parse(self.path, self.content)

    @property
    def tests(self) -> list[Function]:
        return source.tests if (source := self.source) else []

    def lines_with(self, pattern: str) -> Iterator[tuple[re.Match[str], Spot]]:
        """Comments and strings included."""
        for number, line in enumerate(self.lines, 1):
            yield from ((match, Spot("", self.path, number, line)) for match in re.finditer(pattern, line))

    @cached_property
    def code(self) -> str:
        """The text with its comments, its longer strings and its test code blanked, where the syntax is known."""
        if not (source := self.source):
            return re.sub(r"(?m)^[ \t]*(?:#|//|/?\*).*", "", self.text)
        content, grammar = bytearray(self.content), source.grammar
        blanks = [(part.start, part.end) for part in source.test_code]
        for node in product_nodes(source):
            is_plain = node.type in grammar.strings and all(c.type not in grammar.interpolations for c in node.children)
            if node.type in grammar.comments or (is_plain and len(source.text(node).split(maxsplit=4)) > 4):
                blanks.append((node.start_byte, node.end_byte))
        for start, end in blanks:
            content[start:end] = re.sub(rb"[^\n]", b" ", content[start:end])
        return content.decode(errors="replace").replace("\r\n", "\n")

    def matches(self, pattern: str) -> Iterator[Spot]:
        """In its code, but for those that only a string quotes."""
        if not re.search(pattern, self.text):  # so that most files need not be parsed
            return
        line, position, quotes = 1, 0, self.source.grammar.quotes if self.source else "\"'"
        for match in re.finditer(pattern, self.code):
            line, position = line + self.code.count("\n", position, match.start()), match.start()
            before = self.code[max(0, position - MAX_LINE) : position].rpartition("\n")[2]
            if not any(before.count(mark) % 2 for mark in quotes):
                yield Spot(" ".join(match[0].split()), self.path, line, self.line(line))


def product_nodes(source: Source) -> list[Node]:
    nodes, parts = [], source.test_code[::-1]
    for node in walk(source.root):
        while parts and parts[-1].end <= node.start_byte:
            parts.pop()
        if not (parts and parts[-1].start <= node.start_byte):
            nodes.append(node)
    return nodes


class Edit(NamedTuple):
    path: str
    status: str  # A, M, D or T
    old: Version
    new: Version
    size: int = 0
    is_moved: bool = False  # added or deleted, with the very same content on the other side of the change
    is_unread: bool = False  # for its size

    @property
    def is_code(self) -> bool:
        return self.path.endswith(SOURCE_SUFFIXES)

    @property
    def is_product(self) -> bool:
        return self.is_code and not (is_test(self.path) or is_harness(self.path) or _NO_PRODUCT.search(self.path))


@dataclass(frozen=True)
class Diff:
    edits: Sequence[Edit]
    task: str = ""
    paths: Collection[str] = ()  # all of the commit's
    read: Callable[[Sequence[str]], Sequence[Version]] = lambda paths: ()  # those of them that the commit has
    find: Callable[[Collection[str]], Sequence[str]] = lambda words: ()  # the commit's files with any of these words

    @cached_property
    def changed(self) -> list[Edit]:
        return [edit for edit in self.edits if not edit.is_moved]

    @cached_property
    def product(self) -> list[Edit]:
        return [edit for edit in self.changed if edit.is_product]

    @cached_property
    def with_tests(self) -> list[Edit]:
        """Some languages keep tests in the product's files too."""
        return [edit for edit in self.changed if is_test(edit.path) or has_inline_tests(edit.path)]

    @cached_property
    def removed(self) -> dict[str, list[str]]:
        """Each file's lines that are now nowhere in the change. One that stays in its file is matched first."""
        own = [(e.path, Counter(filter(None, e.old.lines)), Counter(filter(None, e.new.lines))) for e in self.changed]
        elsewhere, found = Counter(line for _, old, new in own for line in (new - old).elements()), {}
        for path, old, new in own:
            gone = old - new
            moved = gone & elsewhere
            elsewhere.subtract(moved)
            found[path] = list((gone - moved).elements())
        return found

    def new_matches(self, pattern: str) -> list[Spot]:
        return new_spots(self.product, lambda version: version.matches(pattern))

    def asks_for(self, pattern: str) -> bool:
        """Not in what the task forbids."""
        wanted = re.sub(r"(?i)\b(?:not|no(?! longer)|never|without|don.t|avoid)\b[^.;:\n]*", "", self.task)
        return bool(re.search(pattern, wanted, re.IGNORECASE))


def new_spots(edits: Iterable[Edit], find: Callable[[Version], Iterable[Spot]]) -> list[Spot]:
    """Those that the change adds. What only moves, even to another file, is not added."""
    edits = list(edits)
    new = [spot for edit in edits for spot in find(edit.new)]
    old = [spot for edit in edits for spot in find(edit.old)] if new else []
    return [spot for was, spot in paired(old, new, "key path text", "key text", "key path") if not was]


def excerpt(code: str, width: int = 100) -> str:
    """Cut between words only, since half a secret would not be masked."""
    line = one_line(code, MAX_LINE)
    return line if len(line) <= width else f"{line[:width].rpartition(' ')[0]} …"


def doubts_at(kind: str, what: str, spots: Iterable[Spot]) -> list[Doubt]:
    """One for each file, or one for all where there are many."""
    files: dict[str, list[Spot]] = {}
    for spot in spots:
        files.setdefault(spot.path, []).append(spot)
    firsts = [found[0] for found in files.values()]
    if firsts and not firsts[0].line:
        path = firsts[0].path if len(files) == 1 else ""
        return [Doubt(kind, path, f"{what} ({counted(len(files), 'file')}): {listing((s.text for s in firsts), 5)}")]
    if len(files) > _MOST_DOUBTS:
        places = listing((f"{spot.path}:{spot.line}" for spot in firsts), 5)
        total = counted(sum(map(len, files.values())), "place")
        return [Doubt(kind, "", f"{what} in {total} in {len(files)} files: {places}")]
    doubts = []
    for path, (first, *more) in files.items():
        others = f" and {len(more)} more" if more else ""
        doubts.append(Doubt(kind, path, f"{what} on line {first.line}{others}: {excerpt(first.text)}"))
    return doubts
