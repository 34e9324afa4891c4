"""A changed file of the product: its changed functions, and the versions of it that put the tests to the proof."""

import posixpath
import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import NamedTuple

from .probes import Body, Way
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
    def __init__(self, path: str, old: bytes | None, new: bytes | None) -> None:
        self.path, self.old, self.new = path, old, new
        self._was, self._now = (parse(path, text or b"", is_test_file=False) for text in (old, new))
        self.has_syntax = bool(self._was and self._now)
        self.is_data = bool(_DATA.fullmatch(path))
        self._pairs = changed_functions(self._was, self._now) if self.has_syntax else []

    @cached_property
    def matters(self) -> bool:
        """Whether more than prose, comments, layout or tests has changed."""
        if not (self._was and self._now):
            return self.old != self.new and not _PROSE.fullmatch(self.path)
        was, now = (parse(self.path, _without(s, s.test_code), is_test_file=False) for s in (self._was, self._now))
        return not (was and now) or _fingerprints(was) != _fingerprints(now)

    @cached_property
    def targets(self) -> list[Target]:
        """The outermost, but for those with nothing to take out."""
        found: list[Target] = []
        for old, new in self._pairs:
            if new and not new.in_test_code and not (found and new.span.start < found[-1].span.end):
                found += self._target(old, new)
        return found

    @property
    def adds_functions(self) -> bool:
        return any(new and not (old or new.in_test_code) for old, new in self._pairs)

    @cached_property
    def other_lines(self) -> set[bytes]:
        """What has changed besides its functions and imports."""
        was, now = (_outside_functions(s) for s in (self._was, self._now)) if self.has_syntax else (self.old, self.new)
        lines = set((was or b"").splitlines()) ^ set((now or b"").splitlines())
        return {line for line in lines if re.search(rb"\w", line)} or (set() if self.has_syntax else {b"their order"})

    @property
    def changes_more(self) -> bool:
        """Than its functions, imports or version."""
        is_version = self.path.lower().endswith(("version", "version.txt"))
        return not (is_version or all(map(_VERSION.search, self.other_lines)))

    @property
    def changes_tests(self) -> bool:
        return self._test_code(self._was) != self._test_code(self._now)

    def as_it_was(self) -> bytes | None:
        """With the tests that now stand in it."""
        if not (self._was and self.old is not None and self.changes_tests):
            return self.old
        return b"\n".join([_without(self._was, self._was.test_code), *self._test_code(self._now), b""])

    def rewritten(self, ways: Iterable[tuple[Target, Way]]) -> bytes:
        content = self.new or b""
        for target, way in sorted(ways, key=lambda pair: pair[0].body, reverse=True):
            content = content[: target.body.start] + target.bodies[way] + content[target.body.end :]
        return content

    def _test_code(self, source: Source | None) -> list[bytes]:
        return [source.content[part.start : part.end] for part in source.test_code] if source else []

    def _target(self, old: Function | None, new: Function) -> list[Target]:
        ecosystem, was, now = ecosystem_for(self.path), self.old or b"", self.new or b""
        assert ecosystem and ecosystem.probes and self._now
        first = next(iter(new.body.named_children), None)
        has_docstring = self._now.grammar.has_docstrings and first and not self._now.fingerprint(first)
        same = old if old and old.signature == new.signature else None
        body = Body(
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
        ways: tuple[Way, ...] = ("old", "empty", "raise", "same")
        bodies = {way: text.encode("latin-1") for way in ways if (text := ecosystem.probes.rewrite(body, way))}
        return [Target(self.path, new.name, new.span, new.body_span, old is None, bodies)]


def stem(path: str) -> str:
    return posixpath.basename(path).partition(".")[0]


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


def _fingerprints(source: Source) -> list[str]:
    return list(filter(None, map(source.fingerprint, source.root.children)))


def _without(source: Source, parts: Iterable[Span]) -> bytes:
    kept, end = [], 0
    for part in sorted(parts):
        kept.append(source.content[end : part.start])
        end = max(end, part.end)
    return b"".join([*kept, source.content[end:]])


def _outside_functions(source: Source | None) -> bytes:
    assert source
    grammar = source.grammar
    idle = [
        Span(node.start_byte, node.end_byte, 0, 0)
        for node in walk(source.root)
        if node.type in grammar.imports or not source.fingerprint(node)
    ]
    return _without(source, [*idle, *source.test_code, *(function.span for function in source.functions)])
