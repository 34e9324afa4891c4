"""What each stage is given, and what it gives back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from ...rules.events import Purpose
from ...rules.findings import Doubt, Finding, outcome
from ...rules.formats.procedure import Check
from ...rules.verdict.checks import CheckRun, judge_run
from ...rules.verdict.claim import Claim
from ...rules.verdict.diff import Diff
from ..settings.options import Options
from ..workspace import outputs
from ..workspace.workspace import Workspace
from .contract import Contract
from .diff import read_diff
from .runner import File, Runner
from .setup import Needs


@dataclass(frozen=True)
class Found:
    findings: Sequence[Finding] = ()
    doubts: Sequence[Doubt] = ()
    runs: Mapping[str, CheckRun] = field(default_factory=dict)  # of the checks, on the commit as it is
    passes_base_tests: bool = False  # they were put back, and the checks passed then too

    def __add__(self, more: "Found") -> "Found":
        findings, doubts = [*self.findings, *more.findings], [*self.doubts, *more.doubts]
        return Found(findings, doubts, {**self.runs, **more.runs}, self.passes_base_tests or more.passes_base_tests)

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

    @property
    def workspace(self) -> Workspace:
        return self.runner.workspace

    @property
    def options(self) -> Options:
        return self.workspace.options

    @property
    def checks(self) -> Sequence[Check]:
        return self.runner.rulebook.checks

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
