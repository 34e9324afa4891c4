"""Whether a project holds a piece of work. It goes by content, so that a squash, a rebase or a revert counts."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple
from zlib import crc32

from msgspec import Struct

from .events import Applied, Based, Branched, Conflicted, Started, Undone
from .stored import Event
from .task import Task

NOTHING = ""
"""The version of a file that is not there. Any other is its mode and its object, as in "100644 9daeafb"."""

_ANCHORS = 3
_WORD = re.compile(r"\w")


class Fingerprint(NamedTuple):
    """Each line as a number. That is negative for a blank or a lone bracket, which come and go with every change."""

    numbers: list[int]
    first: dict[int, int]  # where each stands


LinesOf = Callable[[str], Fingerprint]


class Hunk(Struct, frozen=True, array_like=True):
    """One place that the work changed. It is found by the nearest lines that stand only once in the file."""

    above: list[int]
    old: list[int]
    new: list[int]
    below: list[int]

    def place(self, lines: Fingerprint) -> list[int]:
        start = next((lines.first[line] + 1 for line in self.above if line in lines.first), 0)
        end = next((lines.first[line] for line in self.below if lines.first.get(line, -1) >= start), None)
        return lines.numbers[start:end]

    def is_in(self, lines: Fingerprint) -> bool:
        rest = iter(self.place(lines))
        return all(line in rest for line in self.new) and all(self.traces(lines).values())

    def traces(self, lines: Fingerprint) -> dict[int, bool]:
        """For each line that it added or removed, whether that shows."""
        old, new, now = Counter(self.old), Counter(self.new), Counter(self.place(lines))
        return {line: now[line] > old[line] for line in new - old} | {line: now[line] < old[line] for line in old - new}


class Mark(Struct, frozen=True, array_like=True):
    """What the work did to one file, in a form that outlasts its commits."""

    path: str
    before: str
    after: str
    hunks: list[Hunk] = []


class Marks(Struct, frozen=True):
    commit: str  # that has the verdict
    files: list[Mark]
    results: list[Mark]


class Step(NamedTuple):
    """One commit of the project's, seen backwards."""

    older: dict[str, str]  # the versions that it replaced
    renamed: list[str]


def lines_in(text: bytes) -> Fingerprint:
    lines = [] if b"\0" in text else text.splitlines()
    numbers = [crc32(line) if _WORD.search(line.decode(errors="ignore")) else ~crc32(line) for line in lines]
    return Fingerprint(numbers, {line: at for at, line in reversed(list(enumerate(numbers)))})


def mark_of(path: str, before: str, after: str, lines_of: LinesOf) -> Mark:
    old, new = lines_of(before).numbers, lines_of(after).numbers
    anchors, hunks = _anchors(old, lines_of(after)), []
    lines = [old[at] for at, _ in anchors]
    for count, (start, end) in enumerate(pairwise([(-1, -1), *anchors, (len(old), len(new))])):
        if (was := old[start[0] + 1 : end[0]]) != (now := new[start[1] + 1 : end[1]]):
            hunks.append(Hunk(lines[max(count - _ANCHORS, 0) : count][::-1], was, now, lines[count : count + _ANCHORS]))
    return Mark(path, before, after, hunks if after != NOTHING else [])


def _anchors(old: Sequence[int], new: Fingerprint) -> list[tuple[int, int]]:
    """The places, in both, of lines that stand once in each and have kept their order."""
    in_old, in_new = Counter(old), Counter(new.numbers)
    pairs = [(at, new.first[line]) for at, line in enumerate(old) if line >= 0 and in_old[line] == in_new[line] == 1]
    # One that has moved is not at the same rank in both orders, and nor are those that it has passed.
    return [pair for pair, place in zip(pairs, sorted(at for _, at in pairs), strict=True) if pair[1] == place]


class Search:
    """For one task's work. `built_on_it` has, by path, the versions that later tasks made out of its own."""

    def __init__(self, marks: Sequence[Mark], built_on_it: Mapping[str, set[str]], lines_of: LinesOf) -> None:
        self._marks, self._built_on_it, self._lines_of = marks, built_on_it, lines_of

    def finds(self, now: Mapping[str, str], steps: Callable[[], Iterable[Step]], was_undone: bool) -> bool | None:
        """It is there, or once was and has only been built on. None if `steps`, back from `now`, do not tell."""
        versions = {mark.path: now.get(mark.path, NOTHING) for mark in self._marks}
        if self._is_whole(versions):
            return True
        if was_undone:
            return False
        for step in steps():
            older = {path: step.older.get(path, version) for path, version in versions.items()}
            is_moved = not versions.keys().isdisjoint(step.renamed)
            if not is_moved and self._is_gone(versions) and self._is_not_rewritten(older, versions):
                return False
            if self._is_whole(versions := older):
                return True
        return None

    def finds_most(self, now: Mapping[str, str]) -> bool:
        """For work that the user has edited before any commit held it."""
        if any(now.get(mark.path, NOTHING) == mark.before for mark in self._marks):
            return False
        there = [shows for mark in self._marks for shows in self._traces(mark, now.get(mark.path, NOTHING))]
        return any(there) and 2 * sum(there) >= len(there)

    def _is_whole(self, versions: Mapping[str, str]) -> bool:
        return all(self._has(mark, versions[mark.path]) for mark in self._marks)

    def _has(self, mark: Mark, version: str) -> bool:
        if version == mark.before:
            return False
        if version == mark.after or version in self._built_on_it.get(mark.path, ()):
            return True
        lacks_mode = mark.after[:6] not in (mark.before[:6], version[:6])
        if lacks_mode or NOTHING in (version, mark.after) or not mark.hunks:
            return False
        return all(hunk.is_in(self._lines_of(version)) for hunk in mark.hunks)

    def _is_gone(self, versions: Mapping[str, str]) -> bool:
        def lacks(mark: Mark, version: str) -> bool:
            if version == mark.before:
                return True
            is_told_by_lines = mark.hunks and NOTHING not in (mark.before, version)
            return bool(is_told_by_lines) and not (self._has(mark, version) or any(self._traces(mark, version)))

        return all(lacks(mark, versions[mark.path]) for mark in self._marks)

    def _traces(self, mark: Mark, version: str) -> list[bool]:
        lines = self._lines_of(version)
        return [shows for hunk in mark.hunks for line, shows in hunk.traces(lines).items() if line >= 0]

    def _is_not_rewritten(self, older: Mapping[str, str], newer: Mapping[str, str]) -> bool:
        """The files are as before the work, or this step has taken its lines out and put no others in their place."""
        changed = [mark for mark in self._marks if newer[mark.path] != mark.before]
        if changed and self._is_gone(older):
            return False
        for mark in changed:
            put_in = self._lines_of(newer[mark.path]).first.keys() - self._lines_of(older[mark.path]).first.keys()
            if any(line >= 0 for line in put_in.difference(*(hunk.old for hunk in mark.hunks))):
                return False
        return True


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


TRAIL_EVENTS = (Started, Based, Branched, Conflicted, Applied, Undone)


class Trail(NamedTuple):
    """Where a task's work was meant to go, and where it was put."""

    began: int = 0  # the id of the event that gave it its base
    branch: str | None = None  # its own
    onto: str | None = None
    home: str | None = None  # the user's branch that it began on, or last landed on
    last: Applied | Undone | None = None
    is_delivered: bool = False  # into the user's files
    stacked: tuple[int, str] | None = None  # the id and the commit of its last move of `onto`
    is_reverted: bool = False  # by the user: the commit that landed is in their history, and its change is not

    @property
    def was_undone(self) -> bool:
        return isinstance(self.last, Undone)


def trail_of(history: Iterable[Event]) -> Trail:
    trail = Trail()
    for event in history:
        match body := event.body:
            case Started():
                trail = trail._replace(onto=body.onto)
            case Based():
                trail = trail._replace(began=event.id, home=None if trail.onto else body.start_branch)
            case Branched() | Conflicted():
                trail = trail._replace(branch=body.branch if isinstance(body, Branched) else None)
            case Applied() | Undone():
                is_delivered = isinstance(body, Applied) if body.in_files else trail.is_delivered
                trail = trail._replace(last=body, is_delivered=is_delivered)
                if not trail.onto or (body.in_files and body.branch != trail.onto):
                    trail = trail._replace(home=body.branch or trail.home)
                elif body.commit:
                    trail = trail._replace(stacked=(event.id, body.commit))
    return trail


def standing(
    task: Task, trail: Trail, branches: Collection[str], marks: Marks, is_own: bool, is_stacked: bool, has_results: bool
) -> Task:
    """The change of its commits `is_own` if the user's files or branch hold it, and `is_stacked` if `onto` does."""
    task = replace(task, branch=trail.branch if trail.branch in branches else None)
    last, onto = trail.last, trail.onto if trail.onto in branches else None
    is_last_on_the_stack = bool(last and trail.onto and (last.branch == trail.onto or not last.in_files))
    is_own = is_own and (bool(marks.files) or not is_last_on_the_stack or not trail.was_undone)
    if is_own and has_results:
        return replace(task, applied=True, undone=False, onto=None)
    is_taken_out = trail.was_undone or trail.is_reverted or (trail.is_delivered and not marks.files)
    if is_taken_out and not is_last_on_the_stack:
        return replace(task, applied=False, undone=True, onto=None)
    if is_stacked and (marks.files or (is_last_on_the_stack and not trail.was_undone)):
        return replace(task, applied=True, undone=False, onto=onto)
    return replace(task, applied=False, undone=is_taken_out, onto=None if is_own and marks.files else onto)
