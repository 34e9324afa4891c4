"""The checks' results on the base, which the agent's commit is held against."""

import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from hashlib import sha256
from itertools import islice
from pathlib import Path

from ...rules.folders import CACHES
from ...rules.formats.procedure import Check
from ...rules.verdict.checks import CheckRun, cannot_start, is_inconclusive, left_out, passed
from ...sandbox.environment import allowed_variables
from .. import VERSION
from ..base.errors import UsageError
from ..base.files import walk, write_atomically
from ..store.locks import locked
from ..workspace.checkout import dependencies
from ..workspace.environments import Environments
from ..workspace.workspace import Workspace
from .case import Case, Found
from .causes import Cause, causes, run_on_base, withheld_hint
from .runner import Runner

_KEPT = 50
_MOST_STAMPED = 200_000  # files


def baseline(runner: Runner, base: str) -> dict[str, CheckRun]:
    """It also settles the runner's checks: an optional one that fails here is left out."""
    runs = _take(runner, base, runner.all_checks) if runner.all_checks else {}
    kept = tuple(check for check in runner.all_checks if not check.optional or passed(runs[check.name]))
    runner.rulebook = runner.rulebook._replace(checks=kept)
    return {check.name: runs[check.name] for check in kept}


def _take(runner: Runner, base: str, checks: Sequence[Check]) -> dict[str, CheckRun]:
    runner.surroundings = _surroundings(runner)
    if not runner.surroundings:
        return run_on_base(runner, base, checks)
    if len(known := _load(runner, base)) == len(checks):
        return known
    # Tasks that start together wait for the first one's results.
    with locked(
        runner.workspace.folder.root.with_name("baseline-locks") / runner.surroundings[:2], cancel=runner.cancel
    ):
        runs = _load(runner, base)
        # What an earlier task left out is not among the results that it handed on.
        if missing := [check for check in checks if check.name not in runs]:
            runs |= run_on_base(runner, base, missing)
            _store(runner, base, runs)
    return runs


def hand_on(case: Case, found: Found) -> None:
    """Keep a verified commit's results for whichever task starts from it, if a baseline would be the very same run."""
    differs = case.outputs() or any(doubt.kind == "canary" for doubt in found.doubts)
    if found.runs and case.runner.surroundings and not differs:
        _store(case.runner, case.commit, found.runs)


def _file(runner: Runner, commit: str) -> Path:
    """A run that followed a failed install holds only until that is tried again."""
    workspace = runner.workspace
    seen = runner.surroundings, workspace.imports.tree(commit), Environments(workspace.folder.environments).failures()
    return workspace.folder.root.with_name("baselines") / sha256(json.dumps(seen).encode()).hexdigest()


def _load(runner: Runner, commit: str) -> dict[str, CheckRun]:
    with suppress(FileNotFoundError, ValueError, TypeError):
        runs = {name: CheckRun(*fields) for name, fields in json.loads(_file(runner, commit).read_bytes()).items()}
        # A failure may have had a passing cause, so only one that is seen now excuses anything.
        if not (runner.workspace.options.allow_failing and any(run.exit_code for run in runs.values())):
            return runs
    return {}


def _surroundings(runner: Runner) -> str | None:
    """A digest of all that a check can see beside the commit. None if some of that cannot be known."""
    workspace, options = runner.workspace, runner.workspace.options
    paths = [*(workspace.repository.root / path for path in dependencies(workspace)), *map(Path, options.lend)]
    stamps = [(str(path), _last_change(path)) for path in paths]
    if options.forward_ports or options.network == "host" or any(stamp is None for _, stamp in stamps):
        return None
    seen = (
        (VERSION, runner.all_checks, runner.rulebook.procedure.setup, stamps),
        (sorted(allowed_variables(os.environ, options.env).items()), os.environ.get("PATH"), workspace.backend.name),
        (options.network, options.allow_hosts, options.max_memory, options.max_processes, options.max_file_size),
    )
    return sha256(json.dumps(seen).encode()).hexdigest()


def _last_change(top: Path) -> int | None:
    """The latest change time in it, which no process can set back. None if there is too much to look at."""
    times = [status.st_ctime_ns for _, status in islice(walk(top.resolve(), CACHES), _MOST_STAMPED)]
    return max(times, default=0) if len(times) < _MOST_STAMPED else None


def warnings(runner: Runner, runs: Mapping[str, CheckRun]) -> list[str]:
    workspace, notes = runner.workspace, left_out(runner.all_checks, runner.rulebook.checks)
    for check in runner.rulebook.checks:
        run = runs[check.name]
        found = causes(workspace, check, run)
        if not workspace.options.allow_failing and (why := obstacle(run, found)):
            first = f'The check "{check.name}" {why}, so no agent was run.'
            said = "\n  ".join([first, *particulars(workspace, check, run, found)])
            raise UsageError(f"{said}\nIf mending this is the task, add --allow-failing.")
        notes += [f'The check "{check.name}" fails on the base. {cause.advice}' for cause in found[:3]]
        if is_inconclusive(run):
            why = run.stopped or run.report_problem
            notes.append(f'The check "{check.name}" gave no result on the base ({why}), so lost tests cannot be told.')
    return notes


def obstacle(run: CheckRun, found: Sequence[Cause]) -> str | None:
    """What no agent can mend."""
    if cannot_start(run):
        return "cannot start"
    return "fails for want of something outside the code" if any(cause.is_certain for cause in found) else None


def particulars(workspace: Workspace, check: Check, run: CheckRun, found: Sequence[Cause]) -> list[str]:
    lines = [run.stopped or f"$ {check.run}", *run.output.splitlines()[-8:], *(cause.advice for cause in found)]
    if cannot_start(run) and not any(cause.is_certain for cause in found):
        lines.append(
            "Checks run on a clean checkout, with your dependency folders. Install what is missing, "
            "or set checks and setup in .hermes.md. To show them a path from elsewhere, add --lend PATH."
        )
    return [*lines, *filter(None, [withheld_hint(workspace)])]


def _store(runner: Runner, commit: str, runs: Mapping[str, CheckRun]) -> None:
    # A run that was cut short, missed something or failed with no report may go otherwise next time.
    needed = [runs[check.name] for check in runner.all_checks if not check.optional]
    if any(cannot_start(run) or is_inconclusive(run) or run.signs for run in needed):
        return
    with suppress(OSError):
        (file := _file(runner, commit)).parent.mkdir(exist_ok=True)
        write_atomically(file, json.dumps(runs).encode())
        for old in sorted(file.parent.iterdir(), key=os.path.getmtime)[:-_KEPT]:
            old.unlink()
