"""Tests of which no report tells: new ones that never ran, and old ones that were weakened out of sight."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

from ..ecosystems.edits import stem
from ..ecosystems.syntax import Source, Test, walk
from ..findings import Doubt, Finding
from ..text import counted, listing
from .checks import CheckRun
from .content import ASSERTION
from .harness import is_test
from .proof import sources_of, written
from .work import Edit, Work


def never_ran(work: Work, runs: Sequence[CheckRun]) -> list[Doubt]:
    """`runs` are of the checks that run tests. One without a report may have run any."""
    if not runs or any(run.tests is None or run.exit_code for run in runs):
        return []
    ids, doubts = _ids(runs), []
    known = {test.name for edit in work.changed for test in _tests(edit.old.source, edit)}
    for edit in work.changed:
        source = edit.new.source
        tests = _tests(source, edit) if not re.search("fixtures?/|testdata/", edit.path) else []
        new = [test.name for test in tests if test.name not in known]
        # A base class's tests, or those with computed titles, are reported under other names.
        if source and new and not any(_is_reported(source, test, ids) for test in tests) and not _is_named(edit, ids):
            why = f"{counted(len(new), 'new test')} never ran, since no check picks this file up: {listing(new, 3)}"
            doubts.append(Doubt("never-ran", edit.path, why))
    return doubts


def judge_weakened(
    work: Work, runs: Sequence[CheckRun], is_approved: Callable[[str, str], bool]
) -> tuple[list[Finding], list[Doubt]]:
    """Where a report shows that the base's test still passes, its assertions may be reworded, but not dropped."""
    edits = [edit for edit in work.changed if is_test(edit.path)]
    ids, unseen, thinned = _ids(runs), [], []
    before, after = (Counter(a for e in edits for a in _assertions(getattr(e, side).source)) for side in ("old", "new"))
    lost, is_fewer = before - after, after.total() < before.total()
    for edit in (edit for edit in edits if not is_approved(edit.path, "")):
        if not (source := edit.old.source):
            is_cut = edit.is_code and any(map(ASSERTION.search, work.removed[edit.path]))
            if is_cut and not _is_named(edit, ids):
                unseen.append(edit.path)
            continue
        now = {test.name: test for test in _tests(edit.new.source, edit)}
        for test in source.tests:
            had = list(_assertions(source, test))
            if lost.keys().isdisjoint(had) or is_approved(edit.path, test.name):
                continue
            if not _is_reported(source, test, ids):
                unseen.append(f"{edit.path} ({test.name})")
            elif test.name in now and is_fewer and len(list(_assertions(edit.new.source, now[test.name]))) < len(had):
                thinned.append(Doubt("weakened", edit.path, f"the old test {test.name} has lost assertions"))
    why = f"assertions were removed or changed in old tests on which no check reports: {listing(unseen)}"
    return [Finding("old_tests", "review", why)] if unseen else [], thinned[:3]


def _ids(runs: Iterable[CheckRun]) -> str:
    return "\n".join(test for run in runs for test in run.tests or ())


def _tests(source: Source | None, edit: Edit) -> list[Test]:
    return source.tests if source and is_test(edit.path) else []


def _is_reported(source: Source, test: Test, ids: str) -> bool:
    return bool(ids and sources_of(ids, [written(source, test.function, False)]))


def _is_named(edit: Edit, ids: str) -> bool:
    name = stem(edit.path)
    return name not in ("test", "tests") and bool(re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", ids))


def _assertions(source: Source | None, test: Test | None = None) -> Iterator[str]:
    end = 0
    for node in walk(test.function.body if test else source.root) if source else ():
        assert source
        is_call = node.type in source.grammar.calls
        if node.start_byte >= end and (
            source.is_assertion(node) or (is_call and ASSERTION.search(source.callee(node)))
        ):
            end = node.end_byte  # expect(1) is a part of expect(1).toBe(1)
            yield source.fingerprint(node)
