"""Runs that only test: which checks have tests, their commands without linters, and the test files that they need."""

import posixpath
import re
from collections.abc import Callable, Collection, Iterable

from ..formats.procedure import Check
from . import ECOSYSTEMS, RECIPES
from .base import stem
from .syntax import ecosystem_for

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
