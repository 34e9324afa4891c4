"""Reads the project's settings, and runs its checks just as the verifier would."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ...rules.formats.procedure import Check
from ...rules.formats.units import format_duration
from ...rules.task import Event, Kind
from ...rules.text import counted
from ...rules.verdict.checks import CheckRun, cannot_start
from ...sandbox.backend import Backend
from ...sandbox.policy import Connection
from ..settings.config import Config
from ..settings.rulebook import Rulebook, read_rulebook
from ..store import paths
from ..store.journal import Journal
from ..store.ledger import Ledger
from ..store.project import Project
from ..verifier.baseline import withheld_hint
from ..verifier.runner import Runner
from ..verifier.setup import Needs
from ..workspace.sandboxes import Confinement
from .diagnosis import Diagnosis, guarded


class _Unrecorded(Journal):
    def record(self, kind: Kind, /, **data: Any) -> Event:
        return Event(0, self.project.id, self.task_id, 0, kind, data)


def try_project(root: Path, scratch_id: str, backend: Backend | None, config: Config) -> Iterator[Diagnosis]:
    if any(path.is_relative_to(root) for path in (Path.home().resolve(), paths.state_home())):
        why = f"{root} holds your home or hguard's state, so it is no project."
        yield Diagnosis("settings", "warn", f"{why} Run hguard doctor in one to try its checks.")
        return
    rulebook = read_rulebook(root)
    source = str(root / ".hermes.md") if (root / ".hermes.md").exists() else f"defaults for {root}"
    steps = f"{source}; steps: {', '.join(rulebook.procedure.steps)}"
    yield Diagnosis("settings", "warn" if rulebook.notices else "ok", "\n".join([steps, *rulebook.notices]))
    if rulebook.checks and backend:
        yield from guarded("checks", _try_checks(Project(Ledger(), scratch_id, root), rulebook, backend, config))
    elif rulebook.procedure.checks is None and not rulebook.checks:
        yield Diagnosis("checks", "warn", "none was found, so every task will need review. Set checks in .hermes.md.")


def _try_checks(project: Project, rulebook: Rulebook, backend: Backend, config: Config) -> Iterator[Diagnosis]:
    journal = _Unrecorded(project, "trial", config.alerting.masker())
    confinement = Confinement(backend, project.repository, journal.folder, config.options)
    look = project.repository.look()
    confinement.ignored = look.ignored
    confinement.borrowed.imports()
    connections: list[Connection] = []
    runner = Runner(confinement, journal, rulebook.procedure.setup, threading.Event(), connections.append)
    runs = runner.run(project.repository.snapshot(look), "base", rulebook.checks, Needs())
    hints = [*dict.fromkeys(connection.why for connection in connections), withheld_hint(confinement) or ""]
    for check in rulebook.checks:
        yield _diagnose(check, runs[check.name], [hint for hint in hints if hint][:6])


def _diagnose(check: Check, run: CheckRun, hints: Sequence[str]) -> Diagnosis:
    name, counts = f"check {check.name}", run.counts()
    output = [f"$ {check.run}", *run.output.splitlines()[-8:], *hints]
    if cannot_start(run):
        fix = "Install what is missing, set checks and setup in .hermes.md, or add a path to lend in config.toml."
        return Diagnosis(name, "fail", "\n".join(["it cannot start on a clean checkout:", *output, fix]))
    if run.stopped:
        return Diagnosis(name, "fail", "\n".join([run.stopped, *output]))
    if run.exit_code or (counts and counts["failed"]):
        what = f"{counted(counts['failed'], 'test')} failed" if counts and counts["failed"] else "it failed"
        return Diagnosis(name, "warn", "\n".join([f"it runs, and {what}. A task will have to mend that:", *output]))
    if run.wants_report and counts is None:
        return Diagnosis(
            name, "fail", f"{run.report_problem}. Make it write JUnit XML to {{junit}}, or leave that out."
        )
    passed = f"{counted(counts['passed'], 'test')} passed" if counts else "passed"
    return Diagnosis(name, "ok", f"{passed} in {format_duration(run.seconds)}")
