"""The checks' results on the base, which are kept until something that a check can see changes."""

import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from ...rules.ecosystems.base import Needs
from ...rules.folders import CACHES
from ...rules.formats.procedure import Check
from ...rules.record import RECORD_FILES
from ...rules.verdict.checks import CheckRun, cannot_start, is_inconclusive, left_out, passed
from ...sandbox.environment import allowed_variables
from .. import VERSION
from ..base.errors import UsageError
from ..base.files import write_atomically
from ..store.locks import locked
from ..workspace import carry
from ..workspace.checkout import dependencies
from ..workspace.environments import Environments
from ..workspace.services import stamps_of
from .case import Case, Found
from .causes import causes, obstacle, particulars
from .installer import last_change
from .runner import Runner

_KEPT = 50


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
    # Tasks that start together wait for the first one's results.
    file = _file(runner, base)
    with locked(file.parent.with_name("baseline-locks") / file.name[:2], cancel=runner.cancel):
        runs = _load(runner, base)
        # What an earlier task left out is not among the results that it handed on.
        if missing := [check for check in checks if check.name not in runs]:
            runs |= run_on_base(runner, base, missing)
            _store(runner, base, runs)
    return runs


def hand_on(case: Case, found: Found) -> None:
    """Keep a verified commit's results for whichever task starts from it, if a baseline would be the very same run."""
    differs = case.outputs() or any(doubt.kind == "canary" for doubt in found.doubts)
    if case.baseline and case.runner.surroundings and not differs:
        _store(case.runner, case.commit, {**case.baseline, **found.runs})  # what the change does not concern stands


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
    if options.forward_ports or options.network == "host":
        return None
    paths = [*(workspace.repository.root / path for path in dependencies(workspace)), *map(Path, options.lend)]
    stamps = [(str(path), last_change(path)) for path in paths]
    services = runner.rulebook.procedure.services
    seen = (
        (VERSION, runner.all_checks, runner.rulebook.procedure.setup, stamps),
        (services, stamps_of(services)),
        (sorted(allowed_variables(os.environ, options.env).items()), os.environ.get("PATH"), workspace.backend.name),
        (options.network, options.allow_hosts, options.max_memory, options.max_processes, options.max_file_size),
    )
    return sha256(json.dumps(seen).encode()).hexdigest()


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


def run_on_base(runner: Runner, base: str, checks: Sequence[Check]) -> dict[str, CheckRun]:
    """A failed check is tried with the user's ignored files too, since its output seldom tells that it needs them."""
    runs, workspace = runner.run(base, "base", checks, Needs()), runner.workspace
    failed = [c for c in checks if runs[c.name].exit_code and not (c.optional or runs[c.name].stopped)]
    if not failed or workspace.options.allow_failing:
        return runs
    # Not what tools keep for themselves under a dot, nor results, which a task is to make anew.
    root, results = workspace.repository.root, f"{runner.rulebook.procedure.output_dir}/"
    paths = [
        path
        for path in workspace.ignored
        if not (os.path.basename(path).startswith((".", *CACHES)) or f"{path}/".startswith(results))
        and not (path in (*RECORD_FILES, *workspace.lent_files) or carry.is_dependency(root, path))
    ]
    carried = carry.plan(root, paths, lambda _: False)  # which withholds the secrets
    if not (carried.copied or carried.mounted):
        return runs
    with runner.checkout(base, "base", failed, Needs(), ()) as checkout:
        workspace.copy_in(carried.copied, checkout.folder)
        mounts = [*checkout.mounts, *workspace.mount_in(carried.mounted, checkout.folder)]
        checkout = checkout._replace(mounts=[*dict.fromkeys(mounts)])
        for check in () if runner.set_up(checkout, "base") else failed:
            run, again = runs[check.name], runner.observe(check, "base", checkout).run
            if not again.exit_code or set(again.named("passed")) > set(run.named("passed")):
                given = [path for path in paths if path not in carried.withheld]
                named = [path for path in given if os.path.basename(path) in run.output] or given
                runs[check.name] = run._replace(signs=[*(("ignored", path) for path in named), *again.signs])
    return runs
