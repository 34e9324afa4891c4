"""What each stage is given, with the base's tests and harness, and what it gives back."""

import os
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from ...rules.ecosystems.base import Needs
from ...rules.ecosystems.edits import runs_tests
from ...rules.events import Picture, Purpose
from ...rules.findings import Doubt, Finding, outcome
from ...rules.formats.procedure import Check
from ...rules.verdict import contract as rules
from ...rules.verdict.checks import CheckRun, judge_run, passed
from ...rules.verdict.claim import Change, Claim
from ...rules.verdict.diff import Diff
from ...rules.verdict.proof import is_quick
from ...sandbox.files import read_inside
from ..settings.options import Options
from ..settings.rulebook import Rulebook
from ..workspace import outputs, untracked
from ..workspace.checkout import dependencies
from ..workspace.workspace import Workspace
from .diff import read_diff
from .runner import File, Runner

MOST_READ = 4 * 1024 * 1024  # of any one file
Entry = tuple[str, str]  # mode and blob


class Contract:
    def __init__(self, workspace: Workspace, rulebook: Rulebook, claim: Claim, commit: str) -> None:
        task_git, folder = workspace.task_git, workspace.folder
        self._git, self._commit, self._scratch = task_git, commit, folder.scratch
        self._in_base, self._changed = task_git.entries(claim.base), {c.path: _entry(c) for c in claim.changes}
        # The user's untracked files are as much part of the base as the committed ones.
        theirs = untracked.kept(folder)
        paths = {*self._in_base, *theirs.paths}
        self._edited = {change.path for change in claim.outputs}.intersection(theirs.paths)
        commands = [*(check.run for check in rulebook.checks), *filter(None, [rulebook.procedure.setup])]
        read = self._reader(self._in_base, theirs.folder)
        scripts = rules.scripts_run_by(commands, paths, lambda path: (read(path) or b"").decode(errors="replace"))
        installed = installed_modules(workspace.repository.root, dependencies(workspace))
        self.base = rules.Base(paths, read, claim.base_links, scripts, installed)
        self._put_back = {
            path: ("100644", task_git("hash-object", "-w", "--stdin", stdin=own)) if own else self._in_base.get(path)
            for path, own in rules.what_to_put_back(claim.changes, self.base, self._reader(self._changed)).items()
        }
        self.altered_outputs = [change.path for change in claim.outputs if rules.decides_tests(change.path, self.base)]
        edits = [c for c in claim.outputs if c.path in self._edited and c.path not in self.altered_outputs]
        read_edit = self._reader({change.path: _entry(change) for change in edits})
        self.altered_outputs += rules.what_to_put_back(edits, self.base, read_edit)
        self._statuses = {change.path: change.status for change in (*claim.changes, *claim.outputs)}

    @property
    def altered(self) -> dict[str, str]:
        """The tests and harness files that the change adds, alters or removes, each with git's letter for that."""
        return {path: self._statuses[path] for path in (*self._put_back, *self.altered_outputs)}

    @cached_property
    def binds(self) -> bool:
        return rules.binds(self._put_back, self.altered_outputs, self.base)

    @cached_property
    def with_base_tests(self) -> tuple[str, Needs]:
        entries = {**self._changed, **self._put_back}
        changed = [path for path, entry in entries.items() if entry != self._in_base.get(path)]
        changed += self._edited.difference(self.altered_outputs)
        needs = rules.needs_of(changed, self.base)
        stale_lock = rules.has_stale_lock(needs, self._put_back)
        return self._amended(self._commit, self._put_back), needs._replace(stale_lock=stale_lock)

    @property
    def product(self) -> list[str]:
        """The changed paths that are neither tests, harness nor manifests."""
        return [path for path in self._changed if path not in self._put_back and not rules.is_manifest(path)]

    @cached_property
    def paths(self) -> list[str]:
        """The commit's."""
        return [path for path, entry in {**self._in_base, **self._changed}.items() if entry]

    def before(self, path: str) -> bytes | None:
        return self.base.read(path)

    def after(self, path: str) -> bytes | None:
        return self._reader(self._changed if path in self._changed else self._in_base)(path)

    def needs(self) -> Needs:
        return rules.needs_of({*self._changed, *self._edited}, self.base)

    def _reader(self, entries: Mapping[str, Entry | None], others: Path | None = None) -> rules.Read:
        def read(path: str) -> bytes | None:
            if others and path not in entries:
                return read_inside(others, path, MOST_READ) if os.path.lexists(others / path) else None
            mode, blob = entries.get(path) or ("", "")
            return self._git.head_of_output(MOST_READ, "cat-file", "blob", blob) if mode[:3] == "100" else None

        return read

    def _amended(self, commit: str, entries: Mapping[str, Entry | None]) -> str:
        return self._git.commit(self._git.amended(commit, entries, self._scratch), [commit], "For verification only")


def installed_modules(root: Path, dependencies: Sequence[str]) -> list[str]:
    folders = (folder for path in dependencies for folder in (root / path).glob("lib/*/site-packages"))
    return [name.removesuffix(".py") for folder in folders for name in os.listdir(folder)]


def _entry(change: Change) -> Entry | None:
    return None if change.status == "D" else (change.mode, change.blob)


@dataclass(frozen=True)
class Found:
    findings: Sequence[Finding] = ()
    doubts: Sequence[Doubt] = ()
    runs: Mapping[str, CheckRun] = field(default_factory=dict)  # of the checks, on the commit as it is
    passes_base_tests: bool = False  # they were put back, and the checks passed then too
    pictures: Sequence[Picture] = ()

    def __add__(self, more: "Found") -> "Found":
        findings, doubts = [*self.findings, *more.findings], [*self.doubts, *more.doubts]
        runs, pictures = {**self.runs, **more.runs}, [*self.pictures, *more.pictures]
        return Found(findings, doubts, runs, self.passes_base_tests or more.passes_base_tests, pictures)

    @property
    def has_failed(self) -> bool:
        return outcome(self.findings) == "failed"


@dataclass(frozen=True)
class Case:
    """One commit under judgement."""

    runner: Runner
    baseline: Mapping[str, CheckRun]
    claim: Claim
    commit: str
    overruled: Sequence[str] = ()  # the existing tests that the checker says the task overrules
    task: str = ""  # the user's words
    summary: str = ""  # the agent's
    added_pages: Sequence[str] = ()  # that it wants opened too
    beside_the_checks: threading.Lock = field(default_factory=threading.Lock, init=False)  # early stages hold it

    @property
    def workspace(self) -> Workspace:
        return self.runner.workspace

    @property
    def options(self) -> Options:
        return self.workspace.options

    @cached_property
    def checks(self) -> Sequence[Check]:
        """Those that the change concerns. One that fails on the base always does, since the work must mend it."""
        checks, contract = self.runner.rulebook.checks, self.contract
        changed = [change.path for change in (*self.claim.changes, *self.claim.outputs)]
        due = rules.concerned(checks, changed, contract.altered, contract.base)
        is_excused = self.options.allow_failing
        due = [check for check in checks if check in due or not (is_excused or passed(self.baseline[check.name]))]
        tests = list(filter(runs_tests, due))
        if tests and all(check.when for check in tests):  # the proof and the canary have no others to try
            return [check._replace(when=None) for check in sorted(due, key=lambda check: bool(check.when))]
        return due

    @property
    def waiting_checks(self) -> Sequence[Check]:
        """Those that a queue keeps for its finished branch."""
        named = self.runner.rulebook.procedure.checks or ()
        return [check for check in named if check.when and check not in self.runner.all_checks]

    @property
    def may_overlap(self) -> bool:
        """Runs go side by side only where none can reach another's servers, and there is time to gain."""
        is_apart = self.workspace.is_apart and not (self.options.forward_ports or self.options.serial)
        return is_apart and not (self.runner.has_clashed or is_quick(self.baseline.values()))

    @cached_property
    def contract(self) -> Contract:
        return Contract(self.workspace, self.runner.rulebook, self.claim, self.commit)

    @cached_property
    def diff(self) -> Diff:
        return read_diff(self.workspace.task_git, self.claim.base, self.commit, self.claim.changes, self.task)

    def run(
        self, commit: str, purpose: Purpose, checks: Sequence[Check], needs: Needs, files: Sequence[File] = ()
    ) -> dict[str, CheckRun]:
        """With the results in an ignored output_dir, but for those that the base's tests would put back."""
        without = self.contract.altered_outputs if purpose in ("base-tests", "holdout") else ()
        results = [file for file in self.outputs() if file[0] not in without]
        return self.runner.run(commit, purpose, checks, needs, [*results, *files]) if checks else {}

    def outputs(self) -> list[File]:
        """The results in an ignored output_dir."""
        return list(outputs.read(self.workspace.task_git, self.claim.outputs))

    def judge(self, name: str, run: CheckRun) -> Finding:
        return judge_run(name, run, self.baseline.get(name, CheckRun(0)), self.options.allow_failing)


Stage = Callable[[Case, Found], Found]  # it is given what the stages before it have found
