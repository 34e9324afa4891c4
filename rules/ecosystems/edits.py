"""What puts the tests to the proof: versions of a changed file, and runs with no linters and the likeliest tests."""

import posixpath
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import NamedTuple

from ..formats.procedure import Check
from . import ECOSYSTEMS, RECIPES
from .base import stem
from .ecosystem import Bodies, Way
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
        body = Bodies(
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


_LINTERS = "|".join(ecosystem.linters for ecosystem in ECOSYSTEMS)
_CALLERS = "|".join(recipes.callers for recipes in RECIPES.values())
_LAUNCHER = r"(?:(?:uv|poetry|pdm|pipenv) run|uvx|npx|(?:pnpm|yarn)(?: exec)?|\S*python[\d.]* -m) +"
_LINTING = rf"(?m)(^|&&|;)([ \t@]*)(?:{_LAUNCHER})*(?:[\w./-]*/)?(?:{_LINTERS})(?![\w./=:-])(?:>&|\\\n|[^&;|\n])*"
_NO_TESTS = r"(?:\w+[-_ :])?(?:lint\w*|format\w*|fmt|style|types?|typing|type-?check|vet|clippy|build|docs?)"


def without_linters(commands: str) -> str:
    return re.sub(_LINTING, r"\1\2true ", commands)


def without_early_stop(commands: str) -> str:
    for start, flag in (ecosystem.keep_going for ecosystem in ECOSYSTEMS):
        commands = re.sub(start, rf"\g<0> {flag}", commands)
    return commands


def runs_tests(check: Check) -> bool:
    """As far as its name and command tell."""
    if check.kind or check.wants_report:
        return check.kind != "lint"
    rest = re.sub(rf"\b(?:{_CALLERS}) {_NO_TESTS}(?!\S)", "", without_linters(check.run))
    is_named_otherwise = re.fullmatch(_NO_TESTS, check.name.lower()) and "test" not in rest
    return not (is_named_otherwise or re.fullmatch(r"(?:true|[\s&;])*", rest))


def is_test_file(path: str) -> bool:
    """One that a runner finds by itself, unlike a helper."""
    ecosystem = ecosystem_for(path)
    return bool(ecosystem and re.fullmatch(ecosystem.test_files, path))


def files_of(test: str, files: Iterable[str]) -> list[str]:
    """Those that a test's id may point to."""
    words = set(re.findall(r"[\w-]+", test))
    return [path for path in files if stem(path) in words]


def needless_files(
    files: Collection[str], wanted: Collection[str], commands: str, read: Callable[[str], str]
) -> list[str]:
    """The test files that a run of the wanted ones can do without. Taking them away selects under any runner."""
    kept, named = set(wanted), set(re.findall(r"[\w-]+", commands))
    folders = {posixpath.dirname(p) for p in wanted if (e := ecosystem_for(p)) and e.shares_folder}
    pending, by_name = list(wanted), dict[str, list[str]]()
    for path in files:
        by_name.setdefault(posixpath.splitext(posixpath.basename(path))[0], []).append(path)
    while pending:
        imports = re.findall(r"(?m)^.*\b(?:import|require|from|mod)\b.*", read(pending.pop()))
        words = set(re.findall(r"[\w.-]+", "\n".join(imports))) | set(re.findall(r"\w+", "\n".join(imports)))
        pending += (needed := [path for word in words for path in by_name.pop(word, ()) if path not in kept])
        kept.update(needed)
    return [p for p in files if p not in kept and stem(p) not in named and posixpath.dirname(p) not in folders]
