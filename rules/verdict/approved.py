"""Changes to tests that the user approved in advance, or that the checker named as overruled by the task."""

from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatchcase

from ..ecosystems.syntax import parse
from ..globs import Globs
from .checks import CheckRun
from .requirements import is_named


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
