"""The checks' results on the base, which the agent's commit is held against."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from ...rules.folders import CACHES, is_secret
from ...rules.formats.procedure import Check
from ...rules.text import listing
from ...rules.verdict.checks import CheckRun, cannot_start, is_inconclusive
from .. import VERSION
from ..base.errors import UsageError
from ..workspace.carry import is_dependency
from ..workspace.sandboxes import Confinement
from .runner import Runner
from .setup import Needs

_KEPT = 50


def baseline(
    runner: Runner, confinement: Confinement, base: str, checks: Sequence[Check], settings: object
) -> dict[str, CheckRun]:
    """Cached by the base's content, the settings and the installed dependencies."""
    root = confinement.repository.root
    stamps = [_last_change(root / path) for path in (*runner.dependencies(), *confinement.lent_files)]
    tree = confinement.borrowed.imports().tree(base)
    key = json.dumps([VERSION, tree, checks, settings, stamps, confinement.backend.name, os.environ.get("PATH")])
    cached = confinement.folder.root.with_name("baselines") / sha256(key.encode()).hexdigest()
    with suppress(FileNotFoundError, ValueError, TypeError):
        return {name: CheckRun(*fields) for name, fields in json.loads(cached.read_bytes()).items()}
    runs = runner.run(base, "base", checks, Needs())
    # A run that was cut short, or failed with no report, may go otherwise next time.
    if not any(cannot_start(run) or is_inconclusive(run) for run in runs.values()):
        _store(cached, runs)
    return runs


def doubts(runs: Mapping[str, CheckRun], checks: Sequence[Check], confinement: Confinement, excused: bool) -> list[str]:
    notes = []
    for check in checks:
        run = runs[check.name]
        if cannot_start(run) and not excused:
            raise UsageError(_cannot_start(check, run, confinement))
        if is_inconclusive(run):
            why = run.stopped or run.report_problem
            notes.append(f'The check "{check.name}" gave no result on the base ({why}), so lost tests cannot be told.')
        elif run.named("broken") and not run.named("passed") and (missing := _build_output(confinement)):
            notes.append(
                f'No test of "{check.name}" loads on the base. Checks do not get ignored files, such as {missing}. '
                "If they need those, make them with setup in .hermes.md, or add --lend PATH."
            )
    return notes


def withheld_hint(confinement: Confinement) -> str | None:
    secrets = [path for path in confinement.ignored if is_secret(os.path.basename(path))]
    names = [path for path in secrets if path not in confinement.lent_files][:3]
    flags = " ".join(f"--lend {name}" for name in names)
    return (
        f"{', '.join(names)} is kept from the sandbox. If the checks need it, the user can add: {flags}"
        if names
        else None
    )


def _build_output(confinement: Confinement) -> str:
    root = confinement.repository.root
    others = (path for path in confinement.ignored if path not in confinement.lent_files)
    return listing(path for path in others if not (is_dependency(root, path) or os.path.basename(path) in CACHES))


def _cannot_start(check: Check, run: CheckRun, confinement: Confinement) -> str:
    lines = [f'The check "{check.name}" cannot start, so no agent was run.', f"  {run.stopped or f'$ {check.run}'}"]
    lines += [f"  {line}" for line in run.output.splitlines()[-8:]]
    lines.append(
        "Checks run on a clean checkout, with your dependency folders. Install what is missing, "
        "or set checks and setup in .hermes.md. To show them a path from elsewhere, add --lend PATH. "
        "If mending this is the task, add --allow-failing."
    )
    return "\n".join([*lines, *filter(None, [withheld_hint(confinement)])])


def _last_change(path: Path) -> list[int]:
    return [folder.stat().st_mtime_ns for folder in (path, *path.glob("lib/*/site-packages")) if folder.exists()]


def _store(file: Path, runs: dict[str, CheckRun]) -> None:
    with suppress(OSError):
        file.parent.mkdir(exist_ok=True)
        partial = file.with_name(f"new-{os.getpid()}")
        partial.write_text(json.dumps(runs))
        partial.replace(file)
        for old in sorted(file.parent.iterdir(), key=os.path.getmtime)[:-_KEPT]:
            old.unlink()
