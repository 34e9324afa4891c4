"""The checks' results on the base, which the agent's commit is held against."""

import json
import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from hashlib import sha256
from pathlib import Path

from ...rules.folders import CACHES, is_secret
from ...rules.formats.procedure import Check
from ...rules.text import listing
from ...rules.verdict.checks import CheckRun, cannot_start, is_inconclusive, left_out, passed
from ...sandbox.environment import allowed_variables
from .. import VERSION
from ..base.errors import UsageError
from ..base.files import write_atomically
from ..store.locks import Busy, locked
from ..workspace.carry import is_dependency
from ..workspace.checkout import dependencies
from ..workspace.workspace import Workspace
from .case import Case, Found
from .causes import Cause, causes
from .ignored import run_on_base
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
    if not (file := _file(runner, base)):
        return run_on_base(runner, base, checks)
    if len(known := _load(runner, file)) == len(checks):
        return known
    lock = file.parent.with_name("baseline-locks") / file.name[:2]
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(lock, wait=0))
        except Busy:  # tasks that start together wait for the first one's results
            with locked(lock, cancel=runner.cancel):
                pass
        runs = _load(runner, file)
        # What an earlier task left out is not among the results that it handed on.
        if missing := [check for check in checks if check.name not in runs]:
            runs |= run_on_base(runner, base, missing)
            if not runner.supplier.failed:  # next time it may have the right dependencies
                _store(runner, file, runs)
    return runs


def hand_on(case: Case, found: Found) -> None:
    """Keep a verified commit's results for whichever task starts from it, if a baseline would be the very same run."""
    if (
        not found.runs
        or case.runner.supplier.failed
        or case.outputs()
        or any(doubt.kind == "canary" for doubt in found.doubts)
    ):
        return
    if not case.contract.needs().any and (file := _file(case.runner, case.commit)):
        _store(case.runner, file, found.runs)


def _file(runner: Runner, commit: str) -> Path | None:
    workspace = runner.workspace
    if not runner.surroundings:
        return None
    key = sha256(f"{runner.surroundings} {workspace.imports.tree(commit)}".encode()).hexdigest()
    return workspace.folder.root.with_name("baselines") / key


def _load(runner: Runner, file: Path) -> dict[str, CheckRun]:
    with suppress(FileNotFoundError, ValueError, TypeError):
        runs = {name: CheckRun(*fields) for name, fields in json.loads(file.read_bytes()).items()}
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
    latest, pending, looked_at = 0, [str(top)], 0
    with suppress(OSError):
        latest = top.stat().st_ctime_ns
    while pending and looked_at < _MOST_STAMPED:
        with suppress(OSError):
            for entry in (entry for entry in os.scandir(pending.pop()) if entry.name not in CACHES):
                latest, looked_at = max(latest, entry.stat(follow_symlinks=False).st_ctime_ns), looked_at + 1
                pending += [entry.path] if entry.is_dir(follow_symlinks=False) else []
    return None if pending else latest


def warnings(runner: Runner, runs: Mapping[str, CheckRun]) -> list[str]:
    workspace, checks, excused = runner.workspace, runner.rulebook.checks, runner.workspace.options.allow_failing
    notes = left_out(runner.all_checks, checks)
    for check in checks:
        run = runs[check.name]
        found = causes(workspace, check, run)
        if not excused and (cannot_start(run) or any(cause.is_certain for cause in found)):
            raise UsageError(_cannot_start(check, run, workspace, found))
        notes += [f'The check "{check.name}" fails on the base. {cause.advice}' for cause in found[:3]]
        if is_inconclusive(run):
            why = run.stopped or run.report_problem
            notes.append(f'The check "{check.name}" gave no result on the base ({why}), so lost tests cannot be told.')
        elif run.named("broken") and not run.named("passed") and (missing := _build_output(workspace)):
            notes.append(
                f'No test of "{check.name}" loads on the base. Checks do not get ignored files, such as {missing}. '
                "If they need those, make them with setup in .hermes.md, or add --lend PATH."
            )
    return notes


def withheld_hint(workspace: Workspace) -> str | None:
    secrets = [path for path in workspace.ignored if is_secret(os.path.basename(path))]
    names = [path for path in secrets if path not in workspace.lent_files][:3]
    flags = " ".join(f"--lend {name}" for name in names)
    return (
        f"{', '.join(names)} is kept from the sandbox. If the checks need it, the user can add: {flags}"
        if names
        else None
    )


def _build_output(workspace: Workspace) -> str:
    root = workspace.repository.root
    others = (path for path in workspace.ignored if path not in workspace.lent_files)
    return listing(path for path in others if not (is_dependency(root, path) or os.path.basename(path) in CACHES))


def _cannot_start(check: Check, run: CheckRun, workspace: Workspace, found: Sequence[Cause]) -> str:
    what = "cannot start" if cannot_start(run) else "fails for want of something outside the code"
    lines = [f'The check "{check.name}" {what}, so no agent was run.', f"  {run.stopped or f'$ {check.run}'}"]
    lines += [f"  {line}" for line in run.output.splitlines()[-8:]]
    lines += [cause.advice for cause in found]
    if not any(cause.is_certain for cause in found):
        lines.append(
            "Checks run on a clean checkout, with your dependency folders. Install what is missing, "
            "or set checks and setup in .hermes.md. To show them a path from elsewhere, add --lend PATH."
        )
    lines.append("If mending this is the task, add --allow-failing.")
    return "\n".join([*lines, *filter(None, [withheld_hint(workspace)])])


def _store(runner: Runner, file: Path, runs: Mapping[str, CheckRun]) -> None:
    # A run that was cut short, missed something or failed with no report may go otherwise next time.
    needed = [runs[check.name] for check in runner.all_checks if not check.optional]
    if any(cannot_start(run) or is_inconclusive(run) or run.signs for run in needed):
        return
    with suppress(OSError):
        file.parent.mkdir(exist_ok=True)
        write_atomically(file, json.dumps(runs).encode())
        for old in sorted(file.parent.iterdir(), key=os.path.getmtime)[:-_KEPT]:
            old.unlink()
