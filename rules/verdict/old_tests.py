"""What running the base's tests cannot show: old tests that were weakened out of sight, and new ones that never ran."""

import posixpath
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

from ..ecosystems.edits import stem
from ..ecosystems.syntax import Test, ecosystem_for, walk
from ..findings import Doubt, Finding
from ..text import counted, listing
from .answers import Literal, literal
from .checks import CheckRun
from .diff import Diff, Edit, Version
from .doubts.idle_tests import is_switched_off
from .harness import LOCK_FILES, is_harness, is_test
from .proof import sources_of, written
from .same_tests import renamed_tests

_ASSERTION = re.compile(r"assert|expect|should|require\.|t\.(?:Error|Fatal)|^(?:\[\[?|test|diff|cmp) ", re.IGNORECASE)


def never_ran(diff: Diff, runs: Sequence[CheckRun]) -> list[Doubt]:
    """`runs` are of the checks that run tests. One without a report may have run any."""
    if not runs or any(run.tests is None or run.exit_code for run in runs):
        return []
    edits = [edit for edit in _test_files(diff) if not re.search("fixtures?/|testdata/", edit.path)]
    ids, known, doubts = _ids(runs), {test.name for edit in edits for test in edit.old.tests}, []
    for edit in (edit for edit in edits if any(test.name not in known for test in edit.new.tests)):
        unreported = [test for test in edit.new.tests if not _is_reported(edit.new, test, ids)]
        # In a file that ran, a test with a computed title or with rows is reported under other names.
        if len(unreported) < len(edit.new.tests):
            unreported = [test for test in unreported if edit.path.endswith(".py") and not test.marks]
        elif _is_named(diff, edit, ids):
            continue
        if new := [test.name for test in unreported if test.name not in known]:
            why = f"{counted(len(new), 'new test')} never ran, since no check picks that up: {listing(new, 3)}"
            doubts.append(Doubt("never-ran", edit.path, why))
    return doubts


def judge_weakened(
    diff: Diff, runs: Sequence[CheckRun], is_approved: Callable[[str, str], bool]
) -> tuple[list[Finding], list[Doubt]]:
    """Where a report shows that the base's test still passes, its assertions may be reworded, but not dropped."""
    edits, ids, unseen, thinned = _test_files(diff), _ids(runs), [], []
    (before, after), (old_values, new_values) = _in_all(edits, _assertions), _in_all(edits, _values)
    lost, lost_values, is_fewer = set(before - after), set(old_values - new_values), after.total() < before.total()
    for edit in (edit for edit in edits if not is_approved(edit.path, "")):
        if not edit.old.source and edit.is_code and _loses_assertion(diff, edit) and not _is_named(diff, edit, ids):
            unseen.append(edit.path)
        tests = {test.name: test for test in edit.new.tests}
        for test in (test for test in edit.old.tests if not is_approved(edit.path, test.name)):
            had, now = list(_assertions(edit.old, test)), tests.get(test.name)
            is_off = now and is_switched_off(edit.new, now) and not is_switched_off(edit.old, test)
            values = Counter(_values(edit.old, test)) - Counter(_values(edit.new, now)) if now else ()
            if lost.isdisjoint(had) and lost_values.isdisjoint(values) and not is_off:
                continue
            if not _is_reported(edit.old, test, ids):
                unseen.append(f"{edit.path} ({test.name})")
            elif now and is_fewer and len(list(_assertions(edit.new, now))) < len(had):
                thinned.append(Doubt("weakened", edit.path, f"the old test {test.name} has lost assertions"))
    why = f"old tests on which no check reports were changed, removed or switched off: {listing(unseen)}"
    return [Finding("old_tests", "review", why)] if unseen else [], thinned[:3]


def judge_next_contract(diff: Diff) -> list[Finding]:
    """This task was held to the base's tests. The next is held to whatever lands."""
    edits = _test_files(diff)
    before, after = _in_all(edits, _assertions)
    lost = set(before - after)
    cut = [e.path for e in edits if (lost & {*_assertions(e.old)} if e.old.source else _loses_assertion(diff, e))]
    harness = [edit.path for edit in diff.edits if is_harness(edit.path) and not edit.path.endswith(LOCK_FILES)]
    found = (("assertions were removed or changed in", cut), ("the harness changed:", harness))
    return [Finding("next_contract", "note", f"{what} {listing(paths)}") for what, paths in found if paths]


def judge_inline_tests(diff: Diff) -> list[Finding]:
    """Those inside source files, where the base's copy cannot be put back."""
    edits = [(edit, find) for edit in diff.changed if (of := ecosystem_for(edit.path)) and (find := of.inline_tests)]
    if not edits:
        return []
    if any(edit.is_unread and edit.status != "A" for edit, _ in edits):
        return [Finding("inline_tests", "review", "too much code changed to compare the tests in it")]
    old = {edit.path: find(edit.old.text) for edit, find in edits}
    new, renames = {edit.path: find(edit.new.text) for edit, find in edits}, renamed_tests(diff)
    anywhere = set().union(*new.values())
    names = {a: b for was, now in renames for a, b in zip(was.split(".")[::-1], now.split(".")[::-1], strict=False)}

    def renamed(text: str) -> str:
        return re.sub(r"\b(fn|mod) (\w+)", lambda match: f"{match[1]} {names.get(match[2], match[2])}", text)

    old = {path: {one if one in anywhere else (renamed(one[0]), renamed(one[1])) for one in old[path]} for path in old}

    def is_weakened(path: str) -> bool:
        before, now = old[path], new.get(path, set())
        if is_test(path):  # it is put back, so only the loss of a whole test would go unseen
            return any(test == line and (test, line) not in anywhere for test, line in before)
        # A test that has moved to another file is no loss.
        lost = any((test, test) in now or (test, line) not in anywhere for test, line in before - now)
        return lost or any((test, test) in before and "return" in line.split() for test, line in now - before)

    weakened = list(filter(is_weakened, old))
    why = f"tests were removed, changed or ignored in {listing(weakened)}"
    return [Finding("inline_tests", "review", why)] if weakened else []


def _test_files(diff: Diff) -> list[Edit]:
    return [edit for edit in diff.changed if is_test(edit.path)]


def _ids(runs: Iterable[CheckRun]) -> str:
    return "\n".join(test for run in runs for test in run.tests or ())


def _is_reported(version: Version, test: Test, ids: str) -> bool:
    return bool(ids and version.source and sources_of(ids, [written(version.source, test.function, False)]))


def _is_named(diff: Diff, edit: Edit, ids: str) -> bool:
    """Whether the ids speak of this file. Where another has the same name, they must give its folder too."""
    name, folder = stem(edit.path), posixpath.basename(posixpath.dirname(edit.path))
    has_twin = name in ("test", "tests") or any(stem(p) == name and p != edit.path and is_test(p) for p in diff.paths)
    wanted = rf"{re.escape(folder)}\W{re.escape(name)}" if has_twin else re.escape(name)
    return bool(re.search(rf"(?<![\w-]){wanted}(?![\w-])", ids))


def _loses_assertion(diff: Diff, edit: Edit) -> bool:
    """By its lines, for a language that is not parsed."""
    return any(map(_ASSERTION.search, diff.removed[edit.path]))


def _in_all(edits: Sequence[Edit], find: Callable[[Version], Iterable[Literal]]) -> list[Counter[Literal]]:
    """Before the change and after it, so that what only moves is not lost."""
    return [Counter(one for edit in edits for one in find(getattr(edit, side))) for side in ("old", "new")]


def _values(version: Version, test: Test | None = None) -> list[Literal]:
    """Its numbers and strings, since what it expects may stand in a variable or a table."""
    if not (source := version.source):
        return []
    tops = [*test.function.marks, test.function.body] if test else [source.root]
    # One that is a statement by itself is a docstring.
    nodes = (node for top in tops for node in walk(top) if node.parent and node.parent.type != "expression_statement")
    return [value for node in nodes if (value := literal(source, node)) is not None]


def _assertions(version: Version, test: Test | None = None) -> Iterator[str]:
    if not (source := version.source):
        return
    end = 0
    for node in walk(test.function.body if test else source.root):
        is_named_so = node.type in source.grammar.calls and _ASSERTION.search(source.callee(node))
        if node.start_byte >= end and (is_named_so or source.is_assertion(node)):
            end = node.end_byte  # expect(1) is a part of expect(1).toBe(1)
            yield source.fingerprint(node)
