"""Files that the change breaks, whether or not a check reads them."""

import ast
import json
import re
import tomllib
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple
from xml.parsers import expat

import yaml

from ..ecosystems import ECOSYSTEMS
from ..ecosystems.syntax import parse
from ..findings import Finding
from ..text import listing, one_line
from .contract import is_test
from .diff import Edit, Version

# The project's Python may be newer than hguard's: type parameters, nested quotes, t-strings and bare lists in except.
_NEWER_PYTHON = (
    r"""^\s*(?:type \w+|(?:async )?(?:def|class) \w+\[|except [^(]*,|lazy (?:import|from) )|\b[rR]?[fFtT][rR]?["']"""
)
# Valid code that the grammars do not know, each with code of the same shape that they do.
_GAPS = {
    rb"(?<=[\w\"'] )&&?(?=\s|[\"'])|(?<=\w)&(?=\w+=|\w+[ <])": b"|",  # in the text and the attributes of JSX
    rb"\bexport type \*|\bimport defer \*": b"import *",
    rb"(?<=\bimport \*) from\b": b" as a from",
    rb"""\bimport\([ \t]*(?:"[^"\n]*"|'[^'\n]*')[ \t]*\)""": b"a",
    rb"""(?<=["']) +(?:with|assert) *\{[^{}\n]*\}""": b"",
    rb"(?:(?<=[<,])|(?<=[<,] )|(?<=\t)|(?<=  ))(?:in out|in|out) (?=[A-Z]\w*(?:[,>\n]| extends| =))": b"",
    rb"(?<=\w)<(?:[^<>`\n]|<[^<>`\n]{1,99}>){1,300}>(?=`)": b"",
    rb"(?m)^([ \t]+)(?=<[A-Z](?:[\w, ]*>\(|\w* extends))": rb"\1;",
    rb"\b(?:abstract|using|class|for)(?=\??[:=])|\b(?:using|new)(?=\()": b"a",
    rb"\0": b" ",  # in a string
    rb"\bsafe (?=fn|static)|(?<=keyof )readonly ": b"",
    rb"\bexport default function(?= ?[<(])": b"function a",
}
_MAY_HOLD_COMMENTS = (
    r"(?:^|/)(?:\.[^/]+/.*|\.[^/]*|(?:[tj]sconfig|devcontainer|deno|biome|turbo|wrangler|tslint|typedoc|appsettings"
    r"|pyrightconfig|cspell|renovate|language-configuration|api-extractor)[^/]*)$"
)
_TEMPLATE = r"(?<!\$)\{\{|\{%|<%"


class Flaw(NamedTuple):
    line: int
    why: str


def flaw_in(path: str, content: bytes) -> Flaw | None:
    """None also for a format that is not known, and for a file that is too much for its parser."""
    reader = next((read for suffixes, read in _READERS.items() if path.endswith(suffixes)), _by_grammar)
    try:
        return reader(path, content)
    except (RecursionError, MemoryError):
        return None
    except ValueError as error:
        line = re.search(r"line (\d+)", str(error))
        return Flaw(int(line[1]) if line else 1, re.sub(r":? \(?(?:at )?line \d+.*", "", str(error)))


def _by_grammar(path: str, content: bytes) -> Flaw | None:
    source = parse(path, content, is_test_file=False)
    if source and not source.is_clean:
        for gap, known in _GAPS.items():
            content = re.sub(gap, known, content)
        source = parse(path, content, is_test_file=False)
    if not source or source.is_clean or b"@flow" in content:
        return None
    node = source.root
    while not node.is_error and (inner := next((child for child in node.children if child.has_error), None)):
        node = inner
    return Flaw(node.start_point[0] + 1, f'"{node.type}" is missing' if node.is_missing else "invalid syntax")


def _python(path: str, content: bytes) -> Flaw | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(content)
    except SyntaxError as error:
        if re.search(_NEWER_PYTHON, error.text or "") and not _by_grammar(path, content):
            return None
        return Flaw(error.lineno or 1, error.msg)
    return None


def _json(path: str, content: bytes) -> Flaw | None:
    if re.search(_MAY_HOLD_COMMENTS, path) or path.endswith((".jsonc", ".json5")):
        return _by_grammar("as.js", b"(" + content.removeprefix(b"\xef\xbb\xbf") + b"\n)")
    json.loads(content, parse_int=str)
    return None


def _json_lines(path: str, content: bytes) -> Flaw | None:
    flaws = ((number, flaw_in("as.json", line)) for number, line in enumerate(content.splitlines(), 1) if line.strip())
    return next((Flaw(number, flaw.why) for number, flaw in flaws if flaw), None)


def _toml(path: str, content: bytes) -> None:
    tomllib.loads(content.decode("utf-8-sig"))


def _yaml(path: str, content: bytes) -> Flaw | None:
    try:
        for _ in yaml.parse(content, getattr(yaml, "CBaseLoader", yaml.BaseLoader)):
            pass
    except yaml.MarkedYAMLError as error:
        if not re.search(_TEMPLATE.encode(), content):
            return Flaw(error.problem_mark.line + 1 if error.problem_mark else 1, str(error.problem))
    except yaml.YAMLError as error:
        return Flaw(1, str(error))
    return None


def _xml(path: str, content: bytes) -> Flaw | None:
    try:
        expat.ParserCreate().Parse(content, True)
    except expat.ExpatError as error:
        return None if re.search(_TEMPLATE.encode(), content) else Flaw(error.lineno, expat.ErrorString(error.code))
    except (LookupError, ValueError):  # an encoding that expat lacks
        pass
    return None


_READERS: dict[tuple[str, ...], Callable[[str, bytes], Flaw | None]] = {
    (".py", ".pyi"): _python,
    (".json", ".jsonc", ".json5", ".ipynb", ".webmanifest"): _json,
    (".jsonl", ".ndjson"): _json_lines,
    (".toml", "uv.lock", "poetry.lock", "Cargo.lock"): _toml,
    (".yaml", ".yml"): _yaml,
    (".xml", ".svg", ".csproj", ".xsd"): _xml,
}


# Such files are broken on purpose, or are not yet what their names say.
_SAMPLES = r"(?i)(?:^|/)[\w-]*(?:fixtures?|testdata|snapshots?|corpus)_*/"
_TEMPLATES = r"(?i)templates?_*/|\{\{|\.(?:tmpl|tpl|template)\."
_TEST_SAMPLES = (
    r"(?i)(?<![a-z])(?:data|cases|inputs?|samples?|resources|files|ui|bad|broken|invalid|malformed)(?![a-z])"
)
_MARKER = re.compile(rb"(?m)^(?:<{7}|>{7}) \S")
_REPLACEMENT = "\ufffd".encode()


def judge_damage(edits: Iterable[Edit], passed: Sequence[str]) -> list[Finding]:
    """`passed`: the commands of the checks that did."""
    found = []
    for edit in (edit for edit in edits if (edit.new.content or edit.old.content) and not _is_sample(edit)):
        if flaw := _conflict(edit) or _spoilt(edit) or _unparsed(edit, passed):
            found.append(f"{edit.path}:{flaw.line} {one_line(flaw.why, 120)}")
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
    return Flaw(_line_at(edit.new, new[0]), "holds a conflict marker") if len(new) > len(old) else None


def _markers(version: Version) -> Iterator[int]:
    """But for those that a page or a string only quotes."""
    fences, position = 0, 0
    for marker in _MARKER.finditer(version.content) if version.text else ():
        fences += len(re.findall(rb"(?m)^(?:```|~~~)", version.content[position : marker.start()]))
        position = marker.start()
        is_fenced = fences % 2 and version.path.endswith((".md", ".mdx"))
        if not (is_fenced or (version.source and version.source.is_clean)):
            yield position


def _spoilt(edit: Edit) -> Flaw | None:
    """Text that was read in one encoding, and saved in another."""
    old, new = edit.old.content, edit.new.content
    if old.isascii() or b"\0" in old + new:
        return None
    if not _is_utf8(old) and new.count(_REPLACEMENT) > old.count(_REPLACEMENT):
        return Flaw(_line_at(edit.new, new.index(_REPLACEMENT)), "has U+FFFD in place of letters that were not UTF-8")
    before, after = set(old.splitlines()), new.splitlines()
    ruins = {ruin for line in before.difference(after) if not line.isascii() for ruin in _ruins(line)} - before
    number = next((number for number, line in enumerate(after, 1) if line in ruins), None)
    return Flaw(number, "has its non-ASCII letters spoilt, by a wrong encoding") if number else None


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
    flaw = flaw_in(edit.path, edit.new.content)
    if not flaw or (edit.old.content and flaw_in(edit.path, edit.old.content)):
        return None
    return Flaw(flaw.line, f"does not parse ({flaw.why})")
