"""Source files as trees: their functions, tests and fingerprints, in any language whose file gives a grammar."""

from __future__ import annotations

import re
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from hashlib import blake2b
from itertools import count
from operator import attrgetter
from pkgutil import resolve_name
from typing import NamedTuple, TypeVar

from tree_sitter import Language, Node, Parser

from . import ECOSYSTEMS
from .ecosystem import Ecosystem, Grammar


def combined(parts: Iterable[str]) -> str:
    return blake2b(ascii(list(parts)).encode(), digest_size=12).hexdigest()


MAX_SOURCE_BYTES = 512 * 1024
_CHUNK, _MAX_READS = 1024, 32 * 1024
_MAX_NESTING = 32  # of names. What lies deeper is only a part of what holds it
_MAX_NAME = 300


class Span(NamedTuple):
    start: int  # in bytes, as for a slice
    end: int
    first_line: int  # from 1
    last_line: int


class Function(NamedTuple):
    name: str  # such as Class.method, or "suite > title" for a test that is a call
    span: Span  # with its decorators or attributes
    body_span: Span  # with its braces, if it has any
    is_test: bool
    in_test_code: bool
    signature: str  # a fingerprint of all but the body
    fingerprint: str  # of the whole
    node: Node
    body: Node
    marks: tuple[Node, ...]  # decorators, attributes, it.skip or a test's options, its own and those around it


class _Place(NamedTuple):
    in_test_code: bool
    names: tuple[str, ...] = ()
    marks: tuple[Node, ...] = ()
    in_function: bool = False


class _Label(NamedTuple):
    """What a node gets from the code before it."""

    marks: tuple[Node, ...] = ()
    name: str = ""
    binding: Node | None = None


def ecosystem_for(path: str) -> Ecosystem | None:
    """None for a language whose syntax is not known."""
    return next((one for one in ECOSYSTEMS if one.grammar and path.endswith(tuple(one.grammar.wheels))), None)


def has_inline_tests(path: str) -> bool:
    """Whether its language keeps tests in the product's files too."""
    return bool((ecosystem := ecosystem_for(path)) and ecosystem.inline_tests)


def parse(path: str, content: bytes, *, is_test_file: bool) -> Source | None:
    """None for another language, for more than MAX_SOURCE_BYTES, and for text that would take too long."""
    ecosystem = ecosystem_for(path)
    if not (ecosystem and ecosystem.grammar) or len(content) > MAX_SOURCE_BYTES:
        return None
    load = resolve_name(ecosystem.grammar.wheels["." + path.rpartition(".")[2]])
    # On some text, such as thousands of unclosed comments, a grammar reads ahead to the end again and again.
    reads, is_parsing = count(), True

    def read(start: int, _: object) -> bytes:
        return b"" if is_parsing and next(reads) >= _MAX_READS else content[start : start + _CHUNK]

    tree = Parser(Language(load())).parse(read)
    is_parsing = False  # the tree keeps `read`, for its nodes' text
    return Source(content, ecosystem.grammar, tree.root_node, is_test_file) if next(reads) <= _MAX_READS else None


def walk(top: Node) -> Iterator[Node]:
    """The node and the named nodes within it, in the file's order."""
    pending = [top]
    while pending:
        yield (node := pending.pop())
        pending += reversed(node.named_children)


def span(first: Node, last: Node | None = None) -> Span:
    last = last or first
    return Span(first.start_byte, last.end_byte, first.start_point[0] + 1, last.end_point[0] + 1)


def changed_functions(old: Source | None, new: Source | None) -> list[tuple[Function | None, Function | None]]:
    """Each as it was and as it is, with None where it is new or gone. One changes with any that it holds."""
    before, after = (source.functions if source else [] for source in (old, new))
    pairs = paired(before, after, "name fingerprint", "name signature", "name")
    kept = {was.span for was, _ in pairs if was}
    changed = [(was, now) for was, now in pairs if not was or was.fingerprint != now.fingerprint]
    return [*changed, *((was, None) for was in before if was.span not in kept)]


class Source:
    def __init__(self, content: bytes, grammar: Grammar, root: Node, is_test_file: bool) -> None:
        self.content, self.grammar, self.root, self._is_test_file = content, grammar, root, is_test_file
        self.is_clean = not root.has_error  # if not, functions and tests may be missing
        self._known: dict[int, str] = {}  # each node's fingerprint

    def text(self, node: Node) -> str:
        return self.content[node.start_byte : node.end_byte].decode(errors="replace")

    def callee(self, call: Node) -> str:
        """What is called, without arguments or spaces: `expect(a).not.toBe(b)` gives expect.not.toBe."""
        names, node = [], call
        for _ in range(_MAX_NESTING):
            if not (inner := _field(node, self.grammar.callee_fields)):
                break
            if member := _field(node, self.grammar.member_fields):
                names.append(self._name(member))
            node = inner
        return ".".join([self._name(node), *reversed(names)])

    def is_assertion(self, node: Node) -> bool:
        is_call = node.type in self.grammar.calls
        return node.type in self.grammar.assertions or (
            is_call and bool(re.fullmatch(self.grammar.asserting_calls, self.callee(node)))
        )

    @property
    def tests(self) -> list[Function]:
        return [function for function in self.functions if function.is_test]

    @cached_property
    def functions(self) -> list[Function]:
        """All that have a name and a body, in the file's order."""
        return [function for function, _ in self._definitions if function]

    @cached_property
    def test_code(self) -> list[Span]:
        """The outermost parts that serve only tests, such as a module under #[cfg(test)], or a whole test file."""
        return [span(self.root)] if self._is_test_file else [part for _, part in self._definitions if part]

    @cached_property
    def _definitions(self) -> list[tuple[Function | None, Span | None]]:
        """Each function, and each part with which test code begins."""
        found = []
        pending = [(self.root, _Place(self._is_test_file), _Label())]
        while pending:
            node, place, label = pending.pop()
            function, inner = self._visit(node, place, label)
            begins_tests = inner.in_test_code and not place.in_test_code
            if function or begins_tests:
                found.append((function, span([*label.marks, node][0], node) if begins_tests else None))
            if len(inner.names) < _MAX_NESTING:
                pending += reversed([(child, inner, own) for child, own in self._children(node, label)])
        return found

    def _children(self, node: Node, label: _Label) -> Iterator[tuple[Node, _Label]]:
        name_field, value_field = self.grammar.bindings.get(node.type, ("", ""))
        value, marks = _field(node, value_field), []
        for child in node.named_children:
            if child.type in self.grammar.marks:
                marks.append(child)
            elif child == value:
                name = self._name(_field(node, name_field)) or "default"
                yield child, _Label((*label.marks, *marks), name, node)
            elif child.type not in self.grammar.comments:
                if child.child_count:
                    yield child, label if node.type in self.grammar.wrappers else _Label(tuple(marks))
                # Within a binding, they wait for its value.
                marks = marks if value else []

    def _visit(self, node: Node, place: _Place, label: _Label) -> tuple[Function | None, _Place]:
        """The function that this node is, if any, and the place of what it holds."""
        grammar, kind = self.grammar, node.type
        if kind in grammar.calls and (call := self._test_call(node, place)):
            return call
        inner_marks = [c for c in node.named_children if c.type in grammar.inner_marks] if grammar.inner_marks else []
        is_function = kind in grammar.functions
        if not (is_function or kind in grammar.scopes or label.marks or inner_marks):
            return None, place
        own = (*label.marks, *inner_marks, *(c for c in node.named_children if is_function and c.type in grammar.marks))
        owner = self._owner(node) or ("" if is_function else label.name) if kind in grammar.scopes else ""
        name = label.name or self._name(_field(node, "name")) if is_function else ""
        is_named_so = self._is_test_file and not place.in_function and re.fullmatch(grammar.test_names, name)
        is_test = self._has(own, grammar.test_marks) or bool(is_named_so and not self._has(own, grammar.helper_marks))
        names = (*place.names, *filter(None, [owner, name]))
        in_test_code = place.in_test_code or is_test or self._has(own, grammar.test_code_marks)
        inner = _Place(in_test_code, names, self._marks(place, own), place.in_function or is_function)
        if not (name and _field(node, "body")):
            return None, inner
        first = min((*label.marks, label.binding or node), key=lambda part: part.start_byte)
        return self._function(".".join(names), span(first, node), node, own, is_test, inner), inner

    def _test_call(self, call: Node, place: _Place) -> tuple[Function | None, _Place] | None:
        """A test or a suite in the manner of it("title", () => {})."""
        grammar, callee, arguments = self.grammar, _field(call, self.grammar.callee_fields), _field(call, "arguments")
        if not (callee and arguments) or arguments.type in grammar.strings:
            return None
        given = [child for child in arguments.named_children if child.type not in grammar.comments]
        code = next((child for child in given[1:] if child.type in grammar.functions), None)
        if not code and len(given) > 1 and given[0].type in grammar.strings:
            code = next((child for child in given[1:] if child.type not in grammar.maps), None)
        if not (code and re.fullmatch(f"{grammar.test_calls}|{grammar.suite_calls}", name := self.callee(call))):
            return None
        own = (callee, *(child for child in given[1:] if child != code))
        inner = _Place(True, (*place.names, self._name(given[0])), self._marks(place, own), True)
        if not re.fullmatch(grammar.test_calls, name):
            return None, inner
        return self._function(" > ".join(inner.names), span(call), code, own, True, inner), inner

    def _marks(self, place: _Place, own: Sequence[Node]) -> tuple[Node, ...]:
        return (*place.marks, *(one for one in own if not self._has([one], self.grammar.plain_marks)))[-_MAX_NESTING:]

    def _function(self, name: str, whole: Span, node: Node, own: Sequence[Node], is_test: bool, at: _Place) -> Function:
        body = _field(node, "body") or node
        signature = combined(filter(None, (self.fingerprint(part) for part in (*own, *node.children) if part != body)))
        both = combined([signature, self.fingerprint(body)])
        return Function(name, whole, span(body), is_test, at.in_test_code, signature, both, node, body, at.marks)

    def _owner(self, scope: Node) -> str:
        """Its bare name: Stack, for a receiver `(s *Stack[T])` or for `impl<T> Show for &a::Stack<T>`."""
        named = _field(scope, self.grammar.scopes[scope.type])
        return self._name(named and next((node for node in walk(named) if node.type == "type_identifier"), named))

    def _name(self, node: Node | None) -> str:
        if not node:
            return ""
        text = self.content[node.start_byte : min(node.end_byte, node.start_byte + _MAX_NAME)].decode(errors="replace")
        is_string = node.type in self.grammar.strings
        return re.sub(r"""\\(['"`])""", r"\1", text[1:-1]) if is_string else "".join(text.split())

    def _has(self, marks: Sequence[Node], pattern: str) -> bool:
        return any(re.fullmatch(pattern, self._name(mark)) for mark in marks)

    def fingerprint(self, top: Node) -> str:
        """Without layout, comments, quote style or trailing commas, so empty for what is only that."""
        pending = [(top, False)]
        while pending:
            node, has_children_done = pending.pop()
            if has_children_done:
                self._known[node.id] = self._fingerprint(node)
            elif node.id not in self._known:
                pending += [(node, True), *((child, False) for child in node.children)]
        return self._known[top.id]

    def _fingerprint(self, node: Node) -> str:
        grammar, kind = self.grammar, node.type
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
        children, is_punctuated = node.children, node.type in self.grammar.punctuated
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
                is_kept = is_punctuated and self.content.startswith(b";", child.start_byte)
                yield from filter(None, [";" if is_kept else self._known[child.id]])
            end = child.end_byte if child else end

    def _string_parts(self, node: Node) -> Iterator[str]:
        opening, *children, closing = node.children
        prefix = "".join(sorted(re.sub("[^a-tv-z]", "", self._text(opening.start_byte, opening.end_byte).lower())))
        is_raw, start = "r" in prefix or node.type.startswith("raw"), opening.end_byte
        yield f"string {prefix.replace('r', '')}"
        for stop in (*(child for child in children if child.type in self.grammar.interpolations), closing):
            text = self._text(start, stop.start_byte)
            yield text.replace("\\", "\\\\") if is_raw else re.sub(r"""(\\\\)|\\(['"`])""", r"\1\2", text)
            yield "" if stop is closing else self._known[stop.id]
            start = stop.end_byte

    def _is_docstring(self, node: Node) -> bool:
        if not (self.grammar.has_docstrings and node.type == "expression_statement" and node.child_count == 1):
            return False
        (only,) = node.children
        return only.type in self.grammar.strings and self.grammar.interpolations.isdisjoint(
            child.type for child in only.children
        )

    def _text(self, start: int, end: int) -> str:
        return self.content[start:end].decode(errors="surrogateescape").replace("\r\n", "\n")


def _field(node: Node, names: str) -> Node | None:
    return next(filter(None, map(node.child_by_field_name, names.split())), None)


T = TypeVar("T")


def paired(old: Sequence[T], new: Sequence[T], *likenesses: str) -> list[tuple[T | None, T]]:
    """Each new one, with the old one that it is. A likeness names the fields that must agree; the closest go first."""
    partners: dict[int, int] = {}
    for likeness in (attrgetter(*fields.split()) for fields in likenesses):
        waiting: dict[object, deque[int]] = defaultdict(deque)
        for index in sorted(set(range(len(old))).difference(partners.values())):
            waiting[likeness(old[index])].append(index)
        for index, one in enumerate(new):
            if index not in partners and (alike := waiting[likeness(one)]):
                partners[index] = alike.popleft()
    return [(old[partners[index]] if index in partners else None, one) for index, one in enumerate(new)]
