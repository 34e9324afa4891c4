"""Which checks a change concerns, by their `paths`."""

from collections.abc import Collection, Iterable, Sequence

from ..ecosystems.commands import names_dependencies
from ..ecosystems.selection import runs_tests
from ..findings import Finding
from ..formats.procedure import Check
from ..globs import Globs
from ..text import listing
from .contract import Base, is_manifest, is_only_a_test, other_names


def concerned(checks: Sequence[Check], changed: Collection[str], altered: Collection[str], base: Base) -> list[Check]:
    """`altered` are those of the changed paths that decide how tests run, or are tests."""

    def touches(check: Check, paths: Iterable[str]) -> bool:
        # A link gives a file a second name, and a link or a submodule stands for a folder.
        names = (one for path in paths for one in (path, *map("".join, other_names(path, base.links))))
        globs = Globs(check.paths)
        return any(globs.match(name) or globs.match(f"{name}/") for name in names)

    def is_of_one_check(path: str) -> bool:
        return is_only_a_test(path, base.scripts) and any(runs_tests(one) and touches(one, [path]) for one in checks)

    if not any(check.paths for check in checks):
        return list(checks)
    if any(is_manifest(path) or names_dependencies(path) for path in changed) or not all(map(is_of_one_check, altered)):
        return list(checks)
    return [check for check in checks if not check.paths or touches(check, changed)]


def judge_not_run(untouched: Sequence[str], waiting: Sequence[str]) -> list[Finding]:
    reasons = (
        (untouched, "not run, since the change touches none of their paths"),
        (waiting, "not run yet, since they wait for the end of the queue"),
    )
    return [Finding("checks", "note", f"{why}: {listing(names, 20)}") for names, why in reasons if names]
