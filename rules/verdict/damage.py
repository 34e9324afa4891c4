"""Files that the change breaks: they no longer parse, hold conflict markers, or have their letters spoilt."""

import json
import re
import tomllib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from xml.parsers import expat

import yaml

from ..ecosystems import ECOSYSTEMS
from ..ecosystems.syntax import ecosystem_for, parse
from ..findings import Finding
from ..text import listing, one_line
from .contract import is_test
from .diff import Edit, Version

_FORMATS = {end: suffix for ecosystem in ECOSYSTEMS for end, suffix in ecosystem.formats.items()}
_MAY_HOLD_COMMENTS = (
    r"(?:^|/)(?:\.[^/]+/.*|\.[^/]*|(?:[tj]sconfig|devcontainer|deno|biome|turbo|wrangler|tslint|typedoc|appsettings"
    r"|pyrightconfig|cspell|renovate|language-configuration|api-extractor)[^/]*)$"
)
Flaw = tuple[int, str]  # the line, and what is wrong there
_TEMPLATE = rb"(?<!\$)\{\{|\{%|<%"


def _flaw_in(path: str, content: bytes) -> Flaw | None:
    """None also for a format that is not known, and for a file that is too much for its parser."""
    name = path.lower() + "".join(suffix for end, suffix in _FORMATS.items() if path.endswith(end))
    reader = next((read for suffixes, read in _READERS.items() if name.endswith(suffixes)), _by_grammar)
    try:
        if (ecosystem := ecosystem_for(name)) and ecosystem.check_syntax:
            return ecosystem.check_syntax(content, lambda: not _by_grammar(name, content))
        return reader(name, content)
    except (RecursionError, MemoryError):
        return None
    except SyntaxError as error:
        return (error.lineno or 1, error.msg)
    except yaml.MarkedYAMLError as error:
        flaw = (error.problem_mark.line + 1 if error.problem_mark else 1, str(error.problem))
    except expat.ExpatError as error:
        flaw = (error.lineno, expat.ErrorString(error.code))
    except (ValueError, yaml.YAMLError) as error:
        line = re.search(r"line (\d+)", str(error))
        return (int(line[1]) if line else 1, re.sub(r":? \(?(?:at )?line \d+.*", "", str(error)))
    return None if re.search(_TEMPLATE, content) else flaw


def _by_grammar(name: str, content: bytes) -> Flaw | None:
    source = parse(name, content.replace(b"\0", b" "), is_test_file=False)  # a string may hold a zero byte
    if source and not source.is_clean:
        content = source.content
        for gap, known in source.grammar.gaps.items():
            content = re.sub(gap, known, content)
        source = parse(name, content, is_test_file=False)
    if not source or source.is_clean:
        return None
    node = source.root
    while not node.is_error and (inner := next((child for child in node.children if child.has_error), None)):
        node = inner
    return (node.start_point[0] + 1, f'"{node.type}" is missing' if node.is_missing else "invalid syntax")


def _json(name: str, content: bytes) -> Flaw | None:
    if re.search(_MAY_HOLD_COMMENTS, name) or name.endswith((".jsonc", ".json5")):
        return _by_grammar("as.js", b"(" + content.removeprefix(b"\xef\xbb\xbf") + b"\n)")
    json.loads(content, parse_int=str)
    return None


def _json_lines(name: str, content: bytes) -> Flaw | None:
    flaws = ((at, _flaw_in("as.json", line)) for at, line in enumerate(content.splitlines(), 1) if line.strip())
    return next(((at, flaw[1]) for at, flaw in flaws if flaw), None)


def _toml(name: str, content: bytes) -> None:
    tomllib.loads(content.decode("utf-8-sig"))


def _yaml(name: str, content: bytes) -> Flaw | None:
    """From events, since the composer overflows the stack on deep nesting."""
    anchors = set[str | None]()
    for event in yaml.parse(content, getattr(yaml, "CBaseLoader", yaml.BaseLoader)):
        if isinstance(event, yaml.AliasEvent) and event.anchor not in anchors and not re.search(_TEMPLATE, content):
            return (event.start_mark.line + 1 if event.start_mark else 1, f"*{event.anchor} has no anchor")
        anchors.add(getattr(event, "anchor", None))
    return None


def _xml(name: str, content: bytes) -> None:
    with suppress(LookupError, ValueError):  # an encoding that expat lacks
        expat.ParserCreate().Parse(content, True)


_READERS: dict[tuple[str, ...], Callable[[str, bytes], Flaw | None]] = {
    (".json", ".jsonc", ".json5", ".ipynb", ".webmanifest"): _json,
    (".jsonl", ".ndjson"): _json_lines,
    (".toml",): _toml,
    (".yaml", ".yml"): _yaml,
    (".xml", ".svg", ".csproj", ".xsd"): _xml,
}
# Such files are broken on purpose, or are not yet what their names say.
_SAMPLES = r"(?i)(?:^|/)[\w-]*(?:fixtures?|testdata|snapshots?|corpus)_*/"
_TEMPLATES = r"(?i)templates?_*/|\{\{|\.(?:tmpl|tpl|template)\."
_TEST_SAMPLES = (
    r"(?i)(?<![a-z])(?:data|cases|inputs?|samples?|resources|files|ui|bad|broken|invalid|malformed)(?![a-z])"
)
# One without a label may underline a heading, so the other two must follow it.
_MARKER = re.compile(
    rb"(?m)^(?:<{7}|>{7}) \S|^<{7}(?= *\r?\n(?:(?![<=]{7}).*\n)*={7}\r?\n(?:(?![<>]{7}).*\n)*>{7}(?!>))"
)
_REPLACEMENT = "\ufffd".encode()


def judge_damage(edits: Iterable[Edit], passed: Sequence[str]) -> list[Finding]:
    """`passed`: the commands of the checks that did."""
    found = []
    for edit in (edit for edit in edits if (edit.new.content or edit.old.content) and not _is_sample(edit)):
        if flaw := _conflict(edit) or _spoilt(edit) or _unparsed(edit, passed):
            found.append(f"{edit.path}:{flaw[0]} {one_line(flaw[1], 120)}")
    return [Finding("damage", "fail", listing(found, 10))] if found else []


def _is_sample(edit: Edit) -> bool:
    if re.search(_SAMPLES, edit.path) and (edit.status == "A" or is_test(edit.path)):
        return True
    is_new, is_named_so = edit.status == "A", re.search(_TEST_SAMPLES, edit.path)
    is_input = (is_new and is_named_so) if edit.is_code else (is_new or is_named_so)
    return bool(is_test(edit.path) and is_input and not edit.new.tests)


def _line_at(version: Version, position: int) -> int:
    return version.content.count(b"\n", 0, position) + 1


def _conflict(edit: Edit) -> Flaw | None:
    old, new = (list(_markers(version)) for version in (edit.old, edit.new))
    return (_line_at(edit.new, new[0]), "holds a conflict marker") if len(new) > len(old) else None


def _markers(version: Version) -> Iterator[int]:
    """But for those that a page or a string only quotes."""
    fences, position = 0, 0
    for marker in _MARKER.finditer(version.content):
        fences += len(re.findall(rb"(?m)^(?:```|~~~)", version.content[position : marker.start()]))
        position = marker.start()
        is_fenced = fences % 2 and version.path.lower().endswith((".md", ".mdx"))
        if version.text and not (is_fenced or (version.source and version.source.is_clean)):
            yield position


def _spoilt(edit: Edit) -> Flaw | None:
    """Text that was read in one encoding, and saved in another."""
    old, new = edit.old.content, edit.new.content
    if old.isascii() or b"\0" in old + new:
        return None
    if not _is_utf8(old) and new.count(_REPLACEMENT) > old.count(_REPLACEMENT):
        return (_line_at(edit.new, new.index(_REPLACEMENT)), "has U+FFFD in place of letters that were not UTF-8")
    before, after = set(old.splitlines()), new.splitlines()
    ruins = {ruin for line in before.difference(after) if not line.isascii() for ruin in _ruins(line)} - before
    number = next((number for number, line in enumerate(after, 1) if line in ruins), None)
    return (number, "has its non-ASCII letters spoilt, by a wrong encoding") if number else None


def _ruins(line: bytes) -> Iterator[bytes]:
    text = line.decode("utf-8" if _is_utf8(line) else "latin-1")
    yield line.decode("ascii", "replace").encode()
    yield re.sub(r"[^\0-\x7f]", "\ufffd", text).encode()
    if not re.fullmatch(r"[\0-\x7f]*[？¿؟][\0-\x7f]*", text):
        yield text.encode("ascii", "replace")
    if _is_utf8(line):
        yield from (line.decode(encoding, "replace").encode() for encoding in ("latin-1", "cp1252"))
        yield text.encode("cp1252", "replace")


def _is_utf8(content: bytes) -> bool:
    return content.decode(errors="ignore").encode() == content


def _unparsed(edit: Edit, passed: Sequence[str]) -> Flaw | None:
    if edit.status == "A" and re.search(_TEMPLATES, edit.path):
        return None
    for compiler, suffixes in (ecosystem.compiler for ecosystem in ECOSYSTEMS):
        folders = (re.match(r"(?:cd (\S+) && )?", run) for run in passed if re.search(compiler, run))
        if edit.path.endswith(suffixes) and any(edit.path.startswith(one[1] or "") for one in folders if one):
            return None
    flaw = _flaw_in(edit.path, edit.new.content)
    if not flaw or (edit.old.content and _flaw_in(edit.path, edit.old.content)):
        return None
    return (flaw[0], f"does not parse ({flaw[1]})")
