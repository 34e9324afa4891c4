"""Whether a project holds a piece of work. It goes by content, so that a squash, a rebase or a revert counts."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple
from zlib import crc32

from msgspec import Struct

NOTHING = ""
"""The version of a file that is not there. Any other is its mode and its object, as in "100644 9daeafb"."""

Lines = Counter[int]
LinesOf = Callable[[str], Lines]


class Mark(Struct, frozen=True, array_like=True):
    """What the work did to one file, in a form that outlasts its commits."""

    path: str
    before: str
    after: str
    added: dict[int, int] = {}  # each line that it made more frequent, and how often that stood there before
    removed: dict[int, int] = {}


class Marks(Struct, frozen=True):
    commit: str  # that has the verdict
    files: list[Mark]
    results: list[Mark]


class Step(NamedTuple):
    """One commit of the project's, seen backwards."""

    older: dict[str, str]  # the versions that it replaced
    renamed: list[str]


def lines_in(text: bytes) -> Lines:
    """Blank lines and lone brackets come and go with every change, so they tell nothing."""
    return Counter() if b"\0" in text else Counter(map(crc32, re.findall(rb"(?m)^[^\w\n]*\w[^\r\n]*", text)))


def mark_of(path: str, before: str, after: str, lines_of: LinesOf) -> Mark:
    old, new = lines_of(before), lines_of(after)
    return Mark(path, before, after, {line: old[line] for line in new - old}, {line: old[line] for line in old - new})


class Search:
    """For one task's work. `built_on_it` has, by path, the versions that later tasks made out of its own."""

    def __init__(self, marks: Sequence[Mark], built_on_it: Mapping[str, set[str]], lines_of: LinesOf) -> None:
        self._marks, self._built_on_it, self._lines_of = marks, built_on_it, lines_of

    def finds(self, now: Mapping[str, str], steps: Callable[[], Iterable[Step]], was_undone: bool) -> bool | None:
        """It is there, or once was and has only been built on. None if `steps`, back from `now`, do not tell."""
        versions = {mark.path: now.get(mark.path, NOTHING) for mark in self._marks}
        if self._is_whole(versions):
            return True
        for step in steps():
            older = {path: step.older.get(path, version) for path, version in versions.items()}
            is_moved = not versions.keys().isdisjoint(step.renamed)
            if not is_moved and self._is_gone(versions) and (was_undone or self._is_not_rewritten(older, versions)):
                return False
            if self._is_whole(versions := older):
                return True
        return None

    def finds_most(self, now: Mapping[str, str]) -> bool:
        """For work that the user has edited before any commit held it."""
        if any(now.get(mark.path, NOTHING) == mark.before for mark in self._marks):
            return False
        there = [
            line in self._lines_of(now.get(mark.path, NOTHING))
            for mark in self._marks
            for line, count in mark.added.items()
            if not count
        ]
        return any(there) and 2 * sum(there) >= len(there)

    def _is_whole(self, versions: Mapping[str, str]) -> bool:
        return all(self._has(mark, versions[mark.path]) for mark in self._marks)

    def _has(self, mark: Mark, version: str) -> bool:
        if version == mark.before:
            return False
        if version == mark.after or version in self._built_on_it.get(mark.path, ()):
            return True
        lacks_mode = mark.after[:6] not in (mark.before[:6], version[:6])
        if lacks_mode or NOTHING in (version, mark.after) or not (mark.added or mark.removed):
            return False
        return all(self._shows(mark, version))

    def _is_gone(self, versions: Mapping[str, str]) -> bool:
        def lacks(mark: Mark, version: str) -> bool:
            if version == mark.before:
                return True
            is_told_by_lines = (mark.added or mark.removed) and NOTHING not in (mark.before, version)
            return bool(is_told_by_lines) and not any(self._shows(mark, version))

        return all(lacks(mark, versions[mark.path]) for mark in self._marks)

    def _shows(self, mark: Mark, version: str) -> Iterable[bool]:
        lines = self._lines_of(version)
        yield from (lines[line] > count for line, count in mark.added.items())
        yield from (lines[line] < count for line, count in mark.removed.items())

    def _is_not_rewritten(self, older: Mapping[str, str], newer: Mapping[str, str]) -> bool:
        """The files are as before the work, or this step has taken its lines out and put no others in their place."""
        changed = [mark for mark in self._marks if newer[mark.path] != mark.before]
        if changed and self._is_gone(older):
            return False
        return all(
            self._lines_of(newer[mark.path]).keys() - self._lines_of(older[mark.path]).keys() <= mark.removed.keys()
            for mark in changed
        )


def successors(works: Sequence[Sequence[Mark]]) -> list[dict[str, set[str]]]:
    """For each work, oldest first, the versions of its files that later ones went on to make out of them."""
    made_from: dict[tuple[str, str], set[str]] = {}
    found = []
    for marks in reversed(works):
        found.append({mark.path: made_from.get((mark.path, mark.after), set()) for mark in marks})
        for mark in marks:
            key = mark.path, mark.before
            made_from[key] = {mark.after, *found[-1][mark.path], *made_from.get(key, ())}
    return found[::-1]
