"""Whether a file still parses, by a parser of its language or data format."""

import ast
import json
import re
import tomllib
import warnings
from collections.abc import Callable
from typing import NamedTuple
from xml.parsers import expat

import yaml

from ..ecosystems.syntax import parse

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
