"""The checks that the user holds out, which the agent never sees."""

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
from ..runner import File, Needs, Runner

_SCRIPT = "check"
_OWN_FOLDER = ".holdout"
SCRIPT_CHECK = Check("holdout", f"{_OWN_FOLDER}/{_SCRIPT}")


def read_holdout(folder: Path, root: Path, own: Sequence[Check]) -> tuple[list[Check], list[File]]:
    """A folder with an executable `check` is run as it is. Any other is laid over the checkout, for the `own` ones."""
    if (has_script := (folder / _SCRIPT).is_file()) and not os.access(folder / _SCRIPT, os.X_OK):
        raise UsageError(f"{folder / _SCRIPT} is not executable. Run chmod +x on it.")
    if not (held := [SCRIPT_CHECK] if has_script else list(filter(runs_tests, own))):
        raise UsageError(f"The project has no check to run {folder} with. Put an executable named {_SCRIPT} in it.")
    tests = next((name for name in ("tests", "test") if (root / name).is_dir()), None)

    def place(path: Path) -> str:
        if has_script:
            return f"{_OWN_FOLDER}/{path}"
        # A loose file goes where the runner looks, unless the project has one of its name at the top.
        return f"{tests}/{path}" if tests and len(path.parts) == 1 and not (root / path).exists() else str(path)

    files = (file for file in sorted(folder.rglob("*")) if file.is_file() and not set(file.parts) & set(CACHES))
    return held, [(place(one.relative_to(folder)), one.read_bytes(), one.stat().st_mode & 0o777) for one in files]


def find_holdout(runner: Runner) -> tuple[list[Check], list[File]]:
    folder = runner.workspace.options.holdout
    return read_holdout(Path(folder), runner.workspace.repository.root, runner.rulebook.checks) if folder else ([], [])


def holdout(case: Case, so_far: Found) -> Found:
    if not case.options.holdout or so_far.has_failed:
        return Found()
    (held, files), root = find_holdout(case.runner), case.workspace.repository.root
    commit, needs = case.contract.with_base_tests if so_far.passes_base_tests else (case.commit, case.contract.needs())
    runs = case.run(commit, "holdout", held, needs, files)
    replaces_tests = SCRIPT_CHECK in held or any((root / path).exists() for path, _, _ in files)
    did_run = replaces_tests or rules.ran_more(runs.values(), [*so_far.runs.values(), *case.baseline.values()])
    return Found([rules.judge_holdout([case.judge(name, run) for name, run in runs.items()], did_run)])


def held_out_witness(case: Case, so_far: Found) -> list[Finding]:
    """Held-out tests that pass on the commit show the task done, if they fail on the base."""
    if (HOLDOUT, "pass") not in [(one.name, one.level) for one in so_far.findings]:
        return []
    held, files = find_holdout(case.runner)
    runs = case.runner.run(case.claim.base, "holdout", held, Needs(), files)
    if not any(rules.fails_anew(run, case.baseline.get(name, CheckRun(0))) for name, run in runs.items()):
        return []
    return [Finding("witness", "pass", "the held-out checks fail on the base, and pass with the change")]


def holdout_as_accepted(case: Case, so_far: Found, accepted: str) -> Found:
    """They count against the combination only if the accepted work passes them alone."""
    if outcome((together := holdout(case, so_far)).findings) == "verified":
        return together
    alone = holdout(Case(case.runner, case.baseline, case.claim, accepted), Found())
    return together if outcome(alone.findings) == "verified" else Found()
