"""Tests that both failed and passed on the very same files."""

import json
from collections.abc import Mapping

from ...rules.findings import Doubt
from ...rules.text import listing
from ...rules.verdict.checks import CheckRun
from ..base.files import read_or_empty, write_atomically
from .case import Case


def remember_failures(case: Case, runs: Mapping[str, CheckRun]) -> None:
    """Adds a doubt for those that failed at an earlier `done`, or on their runner's first try, and pass now."""
    workspace = case.workspace
    file = workspace.folder.root / f"failed-on-{workspace.imports.tree(case.commit)}.json"
    earlier = json.loads(read_or_empty(file) or "{}")
    for name, run in runs.items():
        passed = {*run.named("passed"), *([] if run.exit_code else [name])}
        if flaky := [*run.flaky, *(test for test in earlier.get(name, ()) if test in passed)]:
            case.doubts.append(
                Doubt("flaky", "", f"flaky, and both failed and passed on this commit: {listing(flaky)}")
            )
        if run.exit_code and not run.setup_failed:
            earlier[name] = list(dict.fromkeys([*earlier.get(name, ()), *(run.named("failed") or [name])]))
            write_atomically(file, json.dumps(earlier).encode())
