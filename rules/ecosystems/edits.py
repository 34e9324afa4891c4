"""Versions of a changed file that put the tests to the proof: as it was, and with its functions emptied."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from .grammar import FunctionBody, Way
from .syntax import Function, Source, Span, changed_functions, ecosystem_for, parse, walk

_PROSE = re.compile(r".*\.(?:md|rst|adoc|pyi)|(?:.*/)?(?:LICEN[CS]E|CHANGE|README|NEWS|AUTHORS|HISTORY)\w*(?:\.txt)?")
_DATA = re.compile(r".*\.(?:txt|json|csv|tsv|ya?ml|toml|ini|cfg|xml|html|css|log|png|jpe?g|gif|svg|pdf)|(?:.*/)?\.\w+")
_DOES_NOTHING = re.compile(r"[{}\s]*|pass|\.\.\.|raise NotImplementedError\b.*")
_VERSION = re.compile(rb"version\w*\b.{0,40}\d", re.I)


class Target(NamedTuple):
    """A changed function."""

    path: str
    name: str
    span: Span
    body: Span
    is_new: bool
    bodies: Mapping[Way, bytes]

    @property
    def ways(self) -> list[Way]:
        """To gut it, the most telling first."""
        return [way for way in self.bodies if way != "same"]


class Edited:
    """It keeps no syntax tree, since each takes some hundred times the memory of its text."""

    def __init__(self, path: str, old: bytes | None, new: bytes | None) -> None:
        self.path, self.old, self.new = path, old, new
        was, now = (parse(path, text or b"", is_test_file=False) for text in (old, new))
        self.has_syntax, self.is_data = bool(was and now), bool(_DATA.fullmatch(path))
        self.changes_tests = _test_code(was) != _test_code(now)
        self.as_it_was = old  # with the tests that now stand in it
        if was and old is not None and self.changes_tests:
            self.as_it_was = b"\n".join([_without(was, was.test_code), *_test_code(now), b""])
        self.targets: list[Target] = []  # the outermost changed functions, but for those with nothing to take out
        self.adds_functions = False
        # Whether more than prose, comments, layout or tests has changed, and more than functions, imports or a version.
        self.matters, self.changes_more = old != new and not _PROSE.fullmatch(path), _is_more(old, new, in_order=True)
        if was and now:
            self.matters = _product(path, was) != _product(path, now)
            self.changes_more = _is_more(_outside_functions(was), _outside_functions(now), in_order=False)
            for before, after in changed_functions(was, now):
                if after and not after.in_test_code:
                    self.adds_functions |= not before
                    if not (self.targets and after.span.start < self.targets[-1].span.end):
                        self.targets += self._target(now, before, after)
        self.changes_more &= not path.lower().endswith(("version", "version.txt"))

    def rewritten(self, ways: Iterable[tuple[Target, Way]]) -> bytes:
        content = self.new or b""
        for target, way in sorted(ways, key=lambda pair: pair[0].body, reverse=True):
            content = content[: target.body.start] + target.bodies[way] + content[target.body.end :]
        return content

    def _target(self, source: Source, old: Function | None, new: Function) -> list[Target]:
        ecosystem, was, now = ecosystem_for(self.path), self.old or b"", self.new or b""
        assert ecosystem
        first = next(iter(new.body.named_children), None)
        has_docstring = source.grammar.has_docstrings and first and not source.fingerprint(first)
        same = old if old and old.signature == new.signature else None
        body = FunctionBody(
            self.path,
            new.name,
            _text(now, new.body_span.start, new.body_span.end),
            same and _text(was, same.body_span.start, same.body_span.end),
            _lead(now, new.body_span),
            _lead(was, same.body_span) if same else "",
            _results(now, new),
            new.body.type.endswith("block"),
            first.end_byte - new.body_span.start if first and has_docstring else 0,
        )
        if not same and _DOES_NOTHING.fullmatch(body.text[body.docstring :].strip()):
            return []
        ways = (way for way in ecosystem.ways if same or way != "old")
        bodies = {way: text.encode("latin-1") for way in ways if (text := ecosystem.rewrite(body, way))}
        return [Target(self.path, new.name, new.span, new.body_span, old is None, bodies)]


def _text(content: bytes, start: int, end: int) -> str:
    return content[start:end].decode("latin-1")  # so that any encoding comes back as it was


def _lead(content: bytes, part: Span) -> str:
    reach = max(0, part.start - 1000)  # a minified file is one line
    return _text(content, max(reach, content.rfind(b"\n", reach, part.start) + 1), part.start)


def _results(content: bytes, function: Function) -> tuple[str, ...]:
    result = function.node.child_by_field_name("result") or function.node.child_by_field_name("return_type")
    kinds = [result]
    if result and result.type == "parameter_list":
        each = result.named_children
        kinds = [one.child_by_field_name("type") for one in each for _ in one.children_by_field_name("name") or [one]]
    return tuple(_text(content, kind.start_byte, kind.end_byte) for kind in kinds if kind)


def _test_code(source: Source | None) -> list[bytes]:
    return [source.content[part.start : part.end] for part in source.test_code] if source else []


def _product(path: str, source: Source) -> list[str] | bytes:
    """What it means without its tests."""
    rest = parse(path, _without(source, source.test_code), is_test_file=False) if source.test_code else source
    return list(filter(None, map(rest.fingerprint, rest.root.children))) if rest else source.content


def _is_more(old: bytes | None, new: bytes | None, in_order: bool) -> bool:
    """Whether lines differ that give no version. `in_order`: the same lines in another order count too."""
    lines = {line for line in {*(old or b"").splitlines()} ^ {*(new or b"").splitlines()} if re.search(rb"\w", line)}
    return not all(map(_VERSION.search, lines)) if lines else in_order


def _without(source: Source, parts: Iterable[Span]) -> bytes:
    kept, end = [], 0
    for part in sorted(parts):
        kept.append(source.content[end : part.start])
        end = max(end, part.end)
    return b"".join([*kept, source.content[end:]])


def _outside_functions(source: Source) -> bytes:
    grammar = source.grammar
    idle = [
        Span(node.start_byte, node.end_byte, 0, 0)
        for node in walk(source.root)
        if node.type in grammar.imports or not source.fingerprint(node)
    ]
    return _without(source, [*idle, *source.test_code, *(function.span for function in source.functions)])
