"""Settings of linters, type checkers and test runners that now ask for less."""

import re
from collections.abc import Iterator

from ...ecosystems import signs
from ..diff import Diff, Edit, Spot, Version, new_spots
from ..harness import LOCK_FILES, is_harness

_SETS_UP = r"add|set ?up|configure|introduce|migrate|switch|use|enable|replace|move|upgrade|update"
_TOOLS = r"ruff|flake8|lint|mypy|pyright|pytest|cov|jest|vitest|tsconfig|biome"


def loosened(diff: Diff) -> list[Spot]:
    files = [e for e in diff.changed if is_harness(e.path) or re.search(signs.SETTINGS, e.path)]
    files = [edit for edit in files if not edit.path.endswith(LOCK_FILES) and edit.status != "D"]
    lowered = [spot for edit in files for spot in _lowered(edit)]
    # A tool's first settings take nothing away, unless it ran without any.
    if diff.asks_for(rf"\b(?:{_SETS_UP})\b.{{0,40}}(?:config|{_TOOLS})"):
        return lowered
    dropped = new_spots([edit._replace(old=edit.new, new=edit.old) for edit in files], _demands)
    return [*new_spots(files, _exemptions), *lowered, *dropped]


def _exemptions(version: Version) -> Iterator[Spot]:
    """Each switch that is off, and each item in a list of what a tool leaves out."""
    section, key, in_ignore_file = "", "", version.path.endswith("lintignore")
    for number, line in enumerate(version.lines, 1):
        if line.startswith(("#", "//")):
            continue
        if match := re.search(signs.LOOSENS, line):
            yield Spot(match[0], version.path, number, line)
        if re.fullmatch(r"\[[\w.:*\[\]-]+\]", line):
            section, key = line, ""
            continue
        items = line
        if setting := re.match(r"""["']?([\w-]+)["']? *[=:](.*)""", line):
            key, items = setting.groups()
        is_listed = in_ignore_file or section.endswith("ignores]") or re.fullmatch(signs.EXEMPTIONS, key)
        if is_listed and re.search(_TOOLS, version.path + section):
            for item in re.findall(r"[\w*./-]*\w[\w*./-]*", items.partition("#")[0]):
                if not re.search(r"node_modules|dist|build|venv|coverage", item):
                    yield Spot(item, version.path, number, line)
        key = "" if line.rstrip(",").endswith(("]", "}")) else key


def _demands(version: Version) -> Iterator[Spot]:
    for number, line in enumerate(version.lines, 1):
        if not line.startswith(("#", "//")) and (match := re.search(signs.TIGHTENS, line)):
            yield Spot(re.sub(r"\W|true", "", match[0].lower()), version.path, number, f"{match[0]} is gone")


def _lowered(edit: Edit) -> Iterator[Spot]:
    before = {name: int(value) for name, value in re.findall(signs.THRESHOLDS, edit.old.text)}
    now = {
        m[1]: (int(m[2]), n) for n, line in enumerate(edit.new.lines, 1) for m in re.finditer(signs.THRESHOLDS, line)
    }
    for name, (value, number) in now.items():
        if value < before.get(name, 0):
            yield Spot(name, edit.path, number, f"{name} was {before[name]}, and is {value}")
