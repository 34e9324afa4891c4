"""Checks that only the verifier sees."""

import os
from collections.abc import Sequence
from pathlib import Path

from ....rules.ecosystems.selection import runs_tests
from ....rules.findings import HOLDOUT, Finding, outcome
from ....rules.folders import CACHES
from ....rules.formats.procedure import Check
from ....rules.verdict import checks as rules
from ....rules.verdict.checks import CheckRun
from ...base.errors import UsageError
from ..case import Case, Found
from ..runner import File, Runner
from ..setup import Needs

_SCRIPT = "check"
_OWN_FOLDER = ".holdout"


class Holdout:
    """A folder with an executable `check` is run as it is. Any other is laid over the checkout."""

    def __init__(self, folder: Path, root: Path, checks: Sequence[Check]) -> None:
        self._folder, self._root = folder, root
        self.has_script = (folder / _SCRIPT).is_file()
        tests = [check for check in checks if runs_tests(check)]
        self.checks = [Check("holdout", f"{_OWN_FOLDER}/{_SCRIPT}")] if self.has_script else tests
        if self.has_script and not os.access(folder / _SCRIPT, os.X_OK):
            raise UsageError(f"{folder / _SCRIPT} is not executable. Run chmod +x on it.")
        if not self.checks:
            raise UsageError(f"The project has no check to run {folder} with. Put an executable named {_SCRIPT} in it.")

    def files(self) -> list[File]:
        found = (
            file for file in sorted(self._folder.rglob("*")) if file.is_file() and not set(file.parts) & set(CACHES)
        )
        return [
            (self._place(file.relative_to(self._folder)), file.read_bytes(), file.stat().st_mode & 0o777)
            for file in found
        ]

    def _place(self, path: Path) -> str:
        if self.has_script:
            return f"{_OWN_FOLDER}/{path}"
        # A loose file goes where the runner looks, unless the project has one of its name at the top.
        tests = next((name for name in ("tests", "test") if (self._root / name).is_dir()), None)
        return f"{tests}/{path}" if tests and len(path.parts) == 1 and not (self._root / path).exists() else str(path)


def find(runner: Runner) -> Holdout | None:
    folder = runner.workspace.options.holdout
    return Holdout(Path(folder), runner.workspace.repository.root, runner.rulebook.checks) if folder else None


def holdout(case: Case, so_far: Found) -> Found:
    if not (held := find(case.runner)) or so_far.has_failed:
        return Found()
    files, root = held.files(), case.workspace.repository.root
    commit, needs = case.contract.with_base_tests if so_far.passes_base_tests else (case.commit, case.contract.needs())
    runs = case.run(commit, "holdout", held.checks, needs, files)
    replaces_tests = held.has_script or any((root / path).exists() for path, _, _ in files)
    did_run = replaces_tests or rules.ran_more(runs.values(), [*so_far.runs.values(), *case.baseline.values()])
    return Found([rules.judge_holdout([case.judge(name, run) for name, run in runs.items()], did_run)])


def witness(case: Case, so_far: Found) -> list[Finding]:
    """Held-out tests that pass on the commit show the task done, if they fail on the base."""
    if not (held := find(case.runner)) or (HOLDOUT, "pass") not in [(one.name, one.level) for one in so_far.findings]:
        return []
    runs = case.runner.run(case.claim.base, "holdout", held.checks, Needs(), held.files())
    if not any(rules.fails_anew(run, case.baseline.get(name, CheckRun(0))) for name, run in runs.items()):
        return []
    return [Finding("witness", "pass", "the held-out checks fail on the base, and pass with the change")]


def no_worse_than_accepted(case: Case, so_far: Found, accepted: str) -> Found:
    """They count against the combination only if the accepted work passes them alone."""
    if outcome((together := holdout(case, so_far)).findings) == "verified":
        return together
    alone = holdout(Case(case.runner, case.baseline, case.claim, accepted), Found())
    return together if outcome(alone.findings) == "verified" else Found()
