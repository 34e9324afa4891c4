"""A test that was only renamed, moved or reformatted is the same test."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from ..ecosystems.syntax import walk
from .checks import CheckRun
from .content import ASSERTION
from .harness import is_test
from .work import Version, Work

Rename = tuple[str, str]  # the old name and the new
_PLACEHOLDER = re.compile(r"%[sdifjop#]|\$[\w{]")  # in a title, which each row of a table fills in
_MOST_WORDS = 60


def renamed_tests(work: Work) -> list[Rename]:
    """Those with the same body, parameters and marks. Each new one stands for one old one."""
    old, new = (Counter(t for edit in work.changed for t in _tests(getattr(edit, side))) for side in ("old", "new"))
    waiting = defaultdict(list)
    for name, likeness in reversed(list((new - old).elements())):
        waiting[likeness].append(name)
    return [(name, waiting[likeness].pop()) for name, likeness in (old - new).elements() if waiting[likeness]]


def _tests(version: Version) -> Iterator[tuple[str, tuple[str, ...]]]:
    if (is_test(version.path) or version.path.endswith(".rs")) and (source := version.source):
        for test in source.tests:
            taken = test.function.node.child_by_field_name("parameters")
            given = re.findall(r"\w+", source.text(taken)) if taken else []
            yield test.name, (test.fingerprint, test.marks, *(word for word in given if word != "self"))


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


def with_all_assertions(work: Work) -> set[str]:
    """The changed test files of which every assertion still stands somewhere, in whatever layout."""
    tests = [edit for edit in work.changed if is_test(edit.path)]
    left, kept = Counter(one for edit in tests for one in _assertions(edit.new)), set()
    for edit in tests:
        had = Counter(_assertions(edit.old))
        if had and all(left[one] >= count for one, count in had.items()):
            kept.add(edit.path)
        left.subtract(had)
    return kept | {edit.path for edit in work.edits if edit.is_moved}


def _assertions(version: Version) -> Iterator[str]:
    if source := version.source:
        for node in walk(source.root):
            is_call = node.type in source.grammar.calls
            if source.is_assertion(node) or (is_call and ASSERTION.search(source.callee(node))):
                yield source.fingerprint(node)
