"""The base's tests after a change: renamed, approved to change, or weakened out of sight. New ones that never ran."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase

from ..ecosystems.base import stem
from ..ecosystems.syntax import Function, ecosystem_for, parse, walk
from ..findings import Doubt, Finding
from ..paths import Globs
from ..text import counted, listing
from .answers import Literal, literal
from .checks import CheckRun
from .contract import LOCK_FILES, is_harness, is_test
from .diff import Diff, Edit, Version
from .doubts import is_switched_off
from .proof import sources_of, written
from .requirements import is_named

Rename = tuple[str, str]  # the old name and the new
_PLACEHOLDER = re.compile(r"%[sdifjop#]|\$[\w{]")  # in a title, which each row of a table fills in
_MOST_WORDS = 60


def renamed_tests(diff: Diff) -> list[Rename]:
    """Those with the same body, parameters and marks. Each new one stands for one old one."""
    old, new = (Counter(t for edit in diff.with_tests for t in _tests(getattr(edit, side))) for side in ("old", "new"))
    waiting = defaultdict(list)
    for name, likeness in reversed(list((new - old).elements())):
        waiting[likeness].append(name)
    return [(name, waiting[likeness].pop()) for name, likeness in (old - new).elements() if waiting[likeness]]


def _tests(version: Version) -> Iterator[tuple[str, tuple[str, ...]]]:
    if source := version.source:
        for test in source.tests:
            taken = test.node.child_by_field_name("parameters")
            given = re.findall(r"\w+", source.text(taken)) if taken else []
            yield test.name, (*map(source.fingerprint, (test.body, *test.marks)), *(w for w in given if w != "self"))


def under_old_names(run: CheckRun, base: CheckRun, renames: Sequence[Rename]) -> CheckRun:
    """The run, with each renamed test under the id that the base's run gave it."""
    if not (run.tests and base.tests):
        return run
    gone = _by_name((test for test in base.tests if test not in run.tests), [old for old, _ in renames])
    new = _by_name((test for test in run.tests if test not in base.tests), [name for _, name in renames])
    back: dict[str, str] = {}
    for old, name in renames:
        before, now = gone.get(_words(old), []), new.get(_words(name), [])
        if len(now) == len(before):
            back |= zip(now, before, strict=True)
            before.clear()
            now.clear()
    return run._replace(tests={back.get(test, test): result for test, result in run.tests.items()})


def _words(name: str) -> tuple[str, ...]:
    return tuple(re.findall(r"\w+", _PLACEHOLDER.split(name)[0]))


def _by_name(ids: Iterable[str], names: Sequence[str]) -> Mapping[tuple[str, ...], list[str]]:
    """Runners join a test's name with its file, its suites and its parameters, each in its own way."""
    is_open = {_words(name): bool(_PLACEHOLDER.search(name)) for name in names}
    found = defaultdict(list)
    for test in ids:
        text = re.sub(r" \(\d+\)$", "", test).replace("::test::", "::")
        words = list(re.finditer(r"\w+", text))[:_MOST_WORDS]
        fitting = [
            key
            for end, last in enumerate(words, 1)
            for start in range(end)
            if (key := tuple(word[0] for word in words[start:end])) in is_open
            if is_open[key] or end == len(words) or text.startswith(("[", "/", "::"), last.end())
        ]
        if fitting:
            found[max(fitting, key=len)].append(test)
    return found


def steadied(base: CheckRun, second: CheckRun) -> tuple[CheckRun, list[str]]:
    """The base without the tests that its `second` run did not choose, and the ids of those that it titled anew.

    A runner may choose its tests by what git says has changed, and a title may hold the time.
    """
    is_cut_short = (
        second.stopped or (second.exit_code and second.tests is None) or second.named("broken") != base.named("broken")
    )
    if not base.tests or is_cut_short:
        return base, []
    unsteady = [test for test in base.tests if test not in (second.tests or {})]
    retitled = unsteady[: len((second.tests or {}).keys() - base.tests.keys())]
    unchosen = set(unsteady[len(retitled) :])
    return base._replace(tests={test: one for test, one in base.tests.items() if test not in unchosen}), retitled


def under_old_titles(run: CheckRun, base: CheckRun, retitled: Sequence[str]) -> CheckRun:
    """Any passing test that the base does not know may be one of those, so only their number is held to."""
    if not (run.tests and base.tests):
        return run
    new = [test for test in run.named("passed") if test not in base.tests]
    back = dict(zip(new, (test for test in retitled if test not in run.tests), strict=False))
    return run._replace(tests={back.get(test, test): result for test, result in run.tests.items()})


def approved_files(patterns: Sequence[str], paths: Iterable[str]) -> list[str]:
    spec = Globs(pattern.removeprefix("./") for pattern in patterns)
    return [path for path in paths if spec.match(path)]


def approval(patterns: Sequence[str], overruled: Sequence[str], files: Sequence[str]) -> Callable[[str], bool]:
    """`files` are the texts of the base's approved files. Not every runner's ids say which file a test is in."""

    def is_approved(test: str) -> bool:
        name = test.split("[")[0].rpartition("::")[2]
        if any(fnmatchcase(name, pattern) or fnmatchcase(test, pattern) for pattern in patterns):
            return True
        definitions = [f"{before}{name}{after}" for before, after in (" (", "''", '""', "``")]
        return is_named(test, [*patterns, *overruled]) or any(one in text for text in files for one in definitions)

    return is_approved


def without(run: CheckRun, is_approved: Callable[[str], bool]) -> CheckRun:
    """The run as it would have been without those tests."""
    if run.tests is None:
        return run
    rest = run._replace(tests={test: result for test, result in run.tests.items() if not is_approved(test)})
    only_those_failed = run.named("failed", "broken") and not rest.named("failed", "broken")
    return rest._replace(exit_code=0) if only_those_failed else rest


def with_tests_cut(path: str, content: bytes, overruled: Sequence[str]) -> bytes:
    """A test file without the overruled tests, for a check whose failures have no names."""
    source = parse(path, content, is_test_file=True)
    for test in reversed(source.tests if source else []):
        if is_named(f"{path}::{test.name}", overruled):
            filler = b"pass" if path.endswith(".py") else b""  # a class may have held nothing else
            content = content[: test.span.start] + filler + content[test.span.end :]
    return content


_ASSERTION = re.compile(r"assert|expect|should|require\.|t\.(?:Error|Fatal)|^(?:\[\[?|test|diff|cmp) ", re.IGNORECASE)


def never_ran(diff: Diff, runs: Sequence[CheckRun]) -> list[Doubt]:
    """`runs` are of the checks that run tests. One without a report may have run any."""
    if not runs or any(run.tests is None or run.exit_code for run in runs):
        return []
    edits = [edit for edit in _test_files(diff) if not re.search("fixtures?/|testdata/", edit.path)]
    ids, known, doubts = _ids(runs), {test.name for edit in edits for test in edit.old.tests}, []
    for edit in (edit for edit in edits if any(test.name not in known for test in edit.new.tests)):
        unreported = [test for test in edit.new.tests if not _is_reported(diff, edit.new, test, ids)]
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
            if not _is_reported(diff, edit.old, test, ids):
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


def _is_reported(diff: Diff, version: Version, test: Function, ids: str) -> bool:
    # A method may be inherited, but a function that ran in another module is that module's own.
    if f"\ndef {test.name}(" in f"\n{version.text}" and stem(version.path) not in ids:
        modules = {stem(path) for path in diff.paths if path.endswith(".py") and is_test(path)}
        ids = "\n".join(one for one in ids.split("\n") if modules.isdisjoint(re.findall(r"\w+", one.split("::")[0])))
    return bool(ids and version.source and sources_of(ids, [written(version.source, test, False)]))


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


def _values(version: Version, test: Function | None = None) -> list[Literal]:
    """Its numbers and strings, since what it expects may stand in a variable or a table."""
    if not (source := version.source):
        return []
    tops = [*test.marks, test.body] if test else [source.root]
    # One that is a statement by itself is a docstring.
    nodes = (node for top in tops for node in walk(top) if node.parent and node.parent.type != "expression_statement")
    return [value for node in nodes if (value := literal(source, node)) is not None]


def _assertions(version: Version, test: Function | None = None) -> Iterator[str]:
    if not (source := version.source):
        return
    end = 0
    for node in walk(test.body if test else source.root):
        is_named_so = node.type in source.grammar.calls and _ASSERTION.search(source.callee(node))
        if node.start_byte >= end and (is_named_so or source.is_assertion(node)):
            end = node.end_byte  # expect(1) is a part of expect(1).toBe(1)
            yield source.fingerprint(node)
