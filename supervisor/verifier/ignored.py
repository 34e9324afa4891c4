"""Whether a check fails on the base for want of files that git ignores. That is tried, since output seldom tells."""

import os
from collections.abc import Mapping, Sequence

from ...rules.folders import CACHES
from ...rules.formats.procedure import Check
from ...rules.record import RECORD_FILES
from ...rules.verdict.checks import CheckRun
from ..workspace import carry
from .runner import Runner
from .setup import Needs


def run_on_base(runner: Runner, base: str, checks: Sequence[Check]) -> dict[str, CheckRun]:
    """A run that does better with the user's ignored files gets those as its signs."""
    runs, workspace = runner.run(base, "base", checks, Needs()), runner.workspace
    needed = (check for check in checks if not check.optional)
    failed = [c for c in needed if (run := runs[c.name]).exit_code and not (run.stopped or run.setup_failed)]
    if not failed or workspace.options.allow_failing or not (paths := _left_out(runner)):
        return runs
    carried = carry.plan(workspace.repository.root, paths, lambda _: False)  # which withholds the secrets
    if not (carried.copied or carried.mounted):
        return runs
    with runner.site(base, "base", failed, Needs(), ()) as site:
        workspace.copy_in(carried.copied, site.checkout)
        mounts = [*site.mounts, *workspace.mount_in(carried.mounted, site.checkout)]
        site = site._replace(mounts=list(dict.fromkeys(mounts)))
        if runner.set_up(site, "base"):
            return runs
        again = {check.name: runner.observe(check, "base", site).run for check in failed}
    return runs | _explained(runs, again, [path for path in paths if path not in carried.withheld])


def _left_out(runner: Runner) -> list[str]:
    """But not what tools keep for themselves under a dot, nor results, which a task is to make anew."""
    workspace, results = runner.workspace, f"{runner.rulebook.procedure.output_dir}/"
    return [
        path
        for path in workspace.ignored
        if not (os.path.basename(path).startswith((".", *CACHES)) or f"{path}/".startswith(results))
        and path not in (*RECORD_FILES, *workspace.lent_files)
        and not carry.is_dependency(workspace.repository.root, path)
    ]


def _explained(runs: Mapping[str, CheckRun], again: Mapping[str, CheckRun], paths: list[str]) -> dict[str, CheckRun]:
    found = {}
    for name, better in again.items():
        run = runs[name]
        if not better.exit_code or set(better.named("passed")) > set(run.named("passed")):
            named = [path for path in paths if os.path.basename(path) in run.output] or paths
            found[name] = run._replace(signs=[*(("ignored", path) for path in named), *better.signs])
    return found
