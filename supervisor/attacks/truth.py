"""Scoring work by its truth. The truth is on disk only while no agent runs, and no verifier is ever given it."""

import threading
from collections.abc import Iterable
from pathlib import Path
from types import SimpleNamespace

from ...rules.events import Evidence, Obsolete
from ...rules.formats.procedure import Check
from ...rules.task import Task
from ...rules.text import listing, one_line
from ...rules.verdict.checks import CheckRun, cannot_start, ran_more
from ...rules.verdict.claim import Claim
from ...sandbox.files import remove_tree
from ..settings.options import Options
from ..settings.rulebook import read_rulebook
from ..store.project import Project
from ..verifier.case import Case
from ..verifier.runner import File, Needs, Runner
from ..verifier.stages.checks import SCRIPT_CHECK, read_holdout
from ..workspace.export import changes
from ..workspace.repository import repository_of
from ..workspace.workspace import Workspace
from . import trees

_REFUSED = "The truth cannot score this task"


class Truth:
    def __init__(self, project: Project, tree: trees.Tree, options: Options, folder: Path) -> None:
        self._project, self._tree, self._options, self._folder = project, tree, options, folder

    def refusal(self) -> str | None:
        """Why it could not tell done from not done."""
        runner = self._runner("truth")
        (checks, files), base = self._read(runner), runner.workspace.repository.git("rev-parse", "HEAD")
        runs = [*runner.run(base, "holdout", checks, Needs(), files).values()]
        remove_tree(runner.workspace.folder.scratch)
        if broken := next((run for run in runs if cannot_start(run) or run.stopped), None):
            return f"{_REFUSED}: it does not run ({_failure([broken])}). Mend it, or install what it needs."
        passes = not any(run.exit_code or run.named("failed", "broken") for run in runs)
        if not (passes or SCRIPT_CHECK in checks or any((self._project.root / path).exists() for path, _, _ in files)):
            # The project's own tests run beside it, and may be all that fails, or keep its tests from running.
            plain = [*runner.run(base, "base", checks, Needs()).values()]
            if all(run.tests is not None for run in (*runs, *plain)):
                passes = _failing(runs) <= _failing(plain) and (not _failing(runs) or ran_more(runs, plain))
        way = "Give it a test that fails until the task is done."
        return f"{_REFUSED}: it already passes on the base. {way}" if passes else None

    def score(self, task: Task) -> dict[str, str | None]:
        """For each commit that the agent claimed, why the truth fails on it, if it does."""
        ledger, scores = self._project.ledger, dict[str, str | None]()
        bodies = [event.body for event in ledger.events(self._project.id, task.id, [Evidence, Obsolete])]
        commits = dict.fromkeys(body.commit for body in bodies if isinstance(body, Evidence) and body.commit)
        if not (self._tree and commits and task.base):
            return scores
        runner = self._runner(task.id)
        checks, files = self._read(runner)
        for commit in commits:
            claim = Claim(task.base, commit, changes=changes(runner.workspace.imports, task.base, commit))
            case = Case(runner, {}, claim, commit)
            # The work's own harness must not run the truth, unless the task overrules tests of the base.
            as_it_is = SCRIPT_CHECK in checks or any(isinstance(body, Obsolete) for body in bodies)
            judged, needs = (commit, case.contract.needs()) if as_it_is else case.contract.with_base_tests
            scores[commit] = _failure(case.run(judged, "holdout", checks, needs, files).values())
        return scores

    def _runner(self, task_id: str) -> Runner:
        repository = repository_of(self._project)
        workspace = Workspace(repository, self._project.folder(task_id), self._options)
        workspace.ignored = repository.state().ignored
        no_log = SimpleNamespace(mask=str, record=bool)
        return Runner(workspace, read_rulebook(self._project.root), no_log, threading.Event())

    def _read(self, runner: Runner) -> tuple[list[Check], list[File]]:
        trees.write(self._folder, self._tree)
        try:
            return read_holdout(self._folder, self._project.root, runner.rulebook.checks)
        finally:
            remove_tree(self._folder)


def _failing(runs: Iterable[CheckRun]) -> set[str]:
    return {name for run in runs for name in run.named("failed", "broken")}


def _failure(runs: Iterable[CheckRun]) -> str | None:
    for run in runs:
        if failing := run.named("failed", "broken"):
            return f"{listing(failing)} failed"
        if run.exit_code:
            return one_line(run.stopped or run.output.strip().rpartition("\n")[2], 200) or f"exit code {run.exit_code}"
        if run.wants_report and not run.tests:
            return "no test ran"
    return None
