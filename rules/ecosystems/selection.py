"""Running only what matters: no linters, and the likeliest test files."""

import json
import posixpath
import re
from collections.abc import Callable, Collection, Iterable

from ..formats.procedure import Check
from . import ECOSYSTEMS
from .edits import stem
from .manifests import UNREADABLE
from .syntax import ecosystem_for

_LINTERS = "|".join([*(e.probes.linters for e in ECOSYSTEMS if e.probes), "shellcheck|rubocop|yamllint|codespell"])
_LAUNCHER = r"(?:(?:uv|poetry|pdm|pipenv) run|uvx|npx|(?:pnpm|yarn)(?: exec)?|\S*python[\d.]* -m) +"
_LINTING = rf"(?m)(^|&&|;)([ \t@]*)(?:{_LAUNCHER})*(?:[\w./-]*/)?(?:{_LINTERS})(?![\w./=:-])(?:>&|\\\n|[^&;|\n])*"
_NO_TESTS = r"(?:\w+[-_ :])?(?:lint\w*|format\w*|fmt|style|types?|typing|type-?check|vet|clippy|build|docs?)"
RECIPES = ("package.json", "Makefile", "makefile", "GNUmakefile")
SOURCE_SUFFIXES = tuple(suffix for ecosystem in ECOSYSTEMS for suffix in ecosystem.suffixes)


def without_linters(commands: str) -> str:
    return re.sub(_LINTING, r"\1\2true ", commands)


def without_early_stop(commands: str) -> str:
    for start, flag in (ecosystem.probes.keep_going for ecosystem in ECOSYSTEMS if ecosystem.probes):
        commands = re.sub(start, rf"\g<0> {flag}", commands)
    return commands


def runs_tests(check: Check) -> bool:
    """As far as its name and command tell."""
    if check.kind or check.wants_report:
        return check.kind != "lint"
    rest = re.sub(rf"\b(?:(?:npm|pnpm|yarn)(?: run)?|make) {_NO_TESTS}(?!\S)", "", without_linters(check.run))
    is_named_otherwise = re.fullmatch(_NO_TESTS, check.name.lower()) and "test" not in rest
    return not (is_named_otherwise or re.fullmatch(r"(?:true|[\s&;])*", rest))


def recipe_without_linters(path: str, content: bytes) -> bytes:
    if path != "package.json":
        lines = content.decode("latin-1").split("\n")
        is_simple = [line.startswith("\t") and not line.endswith("\\") for line in lines]
        return "\n".join(without_linters(x) if ok else x for x, ok in zip(lines, is_simple, strict=True)).encode(
            "latin-1"
        )
    try:
        package = json.loads(content)
        scripts = {name: without_linters(script) for name, script in package["scripts"].items()}
    except (KeyError, *UNREADABLE):
        return content
    return content if scripts == package["scripts"] else json.dumps({**package, "scripts": scripts}).encode()


def is_test_file(path: str) -> bool:
    """One that a runner finds by itself, unlike a helper."""
    ecosystem = ecosystem_for(path)
    return bool(ecosystem and ecosystem.probes and re.fullmatch(ecosystem.probes.test_files, path))


def files_of(test: str, files: Iterable[str]) -> list[str]:
    """Those that a test's id may point to."""
    words = set(re.findall(r"[\w-]+", test))
    return [path for path in files if stem(path) in words]


def all_have_files(tests: Iterable[str], files: Iterable[str]) -> bool:
    stems = set(map(stem, files))
    return not any(stems.isdisjoint(re.findall(r"[\w-]+", test)) for test in tests)


def spare_files(
    files: Collection[str], wanted: Collection[str], commands: str, read: Callable[[str], str]
) -> list[str]:
    """The test files that a run of the wanted ones can do without. Taking them away selects under any runner."""
    kept, named = set(wanted), set(re.findall(r"[\w-]+", commands))
    folders = {posixpath.dirname(p) for p in wanted if (e := ecosystem_for(p)) and e.probes and e.probes.shares_folder}
    pending, by_name = list(wanted), dict[str, list[str]]()
    for path in files:
        by_name.setdefault(posixpath.splitext(posixpath.basename(path))[0], []).append(path)
    while pending:
        imports = re.findall(r"(?m)^.*\b(?:import|require|from|mod)\b.*", read(pending.pop()))
        words = set(re.findall(r"[\w.-]+", "\n".join(imports))) | set(re.findall(r"\w+", "\n".join(imports)))
        pending += (needed := [path for word in words for path in by_name.pop(word, ()) if path not in kept])
        kept.update(needed)
    return [p for p in files if p not in kept and stem(p) not in named and posixpath.dirname(p) not in folders]
