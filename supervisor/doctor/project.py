"""Reads the project's settings, and runs its checks just as the verifier would."""

import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from ...rules.ecosystems.base import Part
from ...rules.ecosystems.javascript import package_of
from ...rules.events import Body, Note
from ...rules.events import Check as Checking
from ...rules.formats.procedure import Check
from ...rules.formats.units import format_duration
from ...rules.text import counted
from ...rules.verdict.checks import CheckRun, cannot_start, passed
from ...sandbox.backend import Backend
from ..alerts.settings import Alerting
from ..base.places import has_git, state_home
from ..delivery.hooks import hook_advice
from ..settings.options import Options
from ..settings.rulebook import Folder, Rulebook, read_rulebook
from ..store.paths import TaskFolder, project_folder
from ..verifier.baseline import obstacle, particulars
from ..verifier.causes import causes, run_on_base
from ..verifier.runner import Runner
from ..workspace.repository import Repository
from ..workspace.workspace import Workspace
from .diagnosis import Diagnosis, guarded


class _Unrecorded:
    def __init__(self, mask: Callable[[str], str], say: Callable[[str], None]) -> None:
        self.mask, self.notes, self._say = mask, list[str](), say

    def record(self, body: Body) -> None:
        """A trial is no task."""
        if isinstance(body, Note):
            self.notes.append(body.text)
        elif isinstance(body, Checking) and body.state == "running":
            self._say("the setup" if body.name == "setup" else f"check {body.name}")


def try_project(
    root: Path,
    scratch_id: str,
    backend: Backend | None,
    options: Options,
    alerting: Alerting,
    say: Callable[[str], None],
) -> Iterator[Diagnosis]:
    """`say` hears of each run as it begins."""
    if any(path.is_relative_to(root) for path in (Path.home().resolve(), state_home())):
        why = f"{root} holds your home or hguard's state, so it is no project."
        yield Diagnosis("settings", "warn", f"{why} Run hguard doctor in one to try its checks.")
        return
    rulebook = read_rulebook(root)
    source = str(root / ".hermes.md") if (root / ".hermes.md").exists() else f"defaults for {root}"
    steps = f"{source}; steps: {', '.join(rulebook.procedure.steps)}"
    yield Diagnosis("settings", "warn" if rulebook.notices else "ok", "\n".join([steps, *rulebook.notices]))
    if rulebook.checks and backend:
        workspace = Workspace(Repository(root, project_folder(scratch_id)), TaskFolder(scratch_id, "trial"), options)
        workspace.backend = backend
        yield from guarded("checks", _try_checks(workspace, rulebook, _Unrecorded(alerting.masker().text, say)))
    if rulebook.finds_no_tests:
        yield Diagnosis("checks", "warn", "none was found, so every task will need review. Set checks in .hermes.md.")
    if _would_be_packed(root):
        yield Diagnosis("packaging", "warn", "npm pack would include STATE.md. Add it to .npmignore or .gitignore.")
    if has_git(root):
        yield from guarded("hooks", _name_hooks(root, scratch_id, rulebook), "warn")


def _would_be_packed(root: Path) -> bool:
    """npm does not read .git/info/exclude."""
    files = Folder(root)
    rules = files.text(".npmignore" if files.exists(".npmignore") else ".gitignore")
    package = package_of(Part(files))
    return "version" in package and not ("files" in package or package.get("private") or "STATE.md" in rules)


def _name_hooks(root: Path, scratch_id: str, rulebook: Rulebook) -> Iterator[Diagnosis]:
    if advice := hook_advice(Repository(root, project_folder(scratch_id)), [c.run for c in rulebook.checks]):
        yield Diagnosis("hooks", "warn", "\n".join(advice))


def _try_checks(workspace: Workspace, rulebook: Rulebook, log: _Unrecorded) -> Iterator[Diagnosis]:
    state = workspace.repository.state()
    workspace.ignored = state.ignored
    runner = Runner(workspace, rulebook, log, threading.Event())
    runs = run_on_base(runner, workspace.repository.snapshot(state, with_untracked=True), rulebook.checks)
    if log.notes:
        yield Diagnosis("dependencies", "warn", "\n".join(log.notes))
    for check in rulebook.checks:
        yield _diagnose(check, runs[check.name], workspace)


def _diagnose(check: Check, run: CheckRun, workspace: Workspace) -> Diagnosis:
    name, counts, found = f"check {check.name}", run.counts(), causes(workspace, check, run)
    if check.optional and not passed(run):
        what = "it is left out, since it cannot run:" if cannot_start(run) else "it is left out, since it fails:"
        return Diagnosis(
            name, "warn", "\n".join([what, f"$ {check.run}", run.stopped or "\n".join(run.output.splitlines()[-3:])])
        )
    output, is_excused = particulars(workspace, check, run, found), workspace.options.allow_failing
    if why := obstacle(run, found):
        return Diagnosis(
            name, "warn" if is_excused and not cannot_start(run) else "fail", "\n".join([f"it {why}:", *output])
        )
    if run.stopped:
        return Diagnosis(name, "fail", "\n".join(output))
    if run.exit_code or (counts and counts["failed"]):
        what = f"{counted(counts['failed'], 'test')} failed" if counts and counts["failed"] else "it failed"
        then = "" if is_excused else ". A task will have to mend that, unless you add --allow-failing"
        return Diagnosis(name, "warn", "\n".join([f"it runs, and {what}{then}:", *output]))
    if counts and not counts["passed"]:
        return Diagnosis(name, "warn", f"it runs no test, so a task that adds none will need review:\n$ {check.run}")
    if run.wants_report and counts is None:
        return Diagnosis(
            name, "fail", f"{run.report_problem}. Make it write JUnit XML to {{junit}}, or leave that out."
        )
    what = f"{counted(counts['passed'], 'test')} passed" if counts else "passed"
    return Diagnosis(name, "ok", f"{what} in {format_duration(run.seconds)}")
