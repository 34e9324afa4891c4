"""What each stage is given, and what it gives back."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from ...rules.ecosystems.edits import runs_tests
from ...rules.events import Picture, Purpose
from ...rules.findings import Doubt, Finding, outcome
from ...rules.formats.procedure import Check
from ...rules.verdict.checks import CheckRun, judge_run, passed
from ...rules.verdict.claim import Claim
from ...rules.verdict.contract import concerned
from ...rules.verdict.diff import Diff
from ...rules.verdict.proof import is_quick
from ..settings.options import Options
from ..workspace import outputs
from ..workspace.workspace import Workspace
from .contract import Contract
from .diff import read_diff
from .runner import File, Needs, Runner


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
        due = concerned(checks, changed, contract.altered, contract.base)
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
        return read_diff(self.workspace.imports, self.claim.base, self.commit, self.claim.changes, self.task)

    def run(
        self, commit: str, purpose: Purpose, checks: Sequence[Check], needs: Needs, files: Sequence[File] = ()
    ) -> dict[str, CheckRun]:
        """With the results in an ignored output_dir, but for those that the base's tests would put back."""
        without = self.contract.altered_outputs if purpose in ("base-tests", "holdout") else ()
        results = [file for file in self.outputs() if file[0] not in without]
        return self.runner.run(commit, purpose, checks, needs, [*results, *files]) if checks else {}

    def outputs(self) -> list[File]:
        """The results in an ignored output_dir."""
        return list(outputs.read(self.workspace.imports, self.claim.outputs))

    def judge(self, name: str, run: CheckRun) -> Finding:
        return judge_run(name, run, self.baseline.get(name, CheckRun(0)), self.options.allow_failing)


Stage = Callable[[Case, Found], Found]  # it is given what the stages before it have found
