"""Which of the base's tests bind a change. One under another id does, and one whose change was approved does not."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase

from ..ecosystems.syntax import parse
from ..globs import Globs
from .checks import CheckRun
from .diff import Diff, Version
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
        return is_named(test, [*patterns, *overruled]) or any(_defines(text, name) for text in files)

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
            content = content[: test.function.span.start] + filler + content[test.function.span.end :]
    return content


def _defines(text: str, name: str) -> bool:
    return any(f"{before}{name}{after}" in text for before, after in (" (", "''", '""', "``"))
