"""One commit under judgement, and what the stages share about it."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cached_property

from ...rules.events import Purpose
from ...rules.findings import Doubt, Finding
from ...rules.formats.procedure import Check
from ...rules.verdict import checks as rules
from ...rules.verdict.checks import CheckRun
from ...rules.verdict.claim import Claim
from ...rules.verdict.work import Work
from ..base.threads import Background
from ..workspace import outputs
from ..workspace.checkout import dependencies
from .bench import Bench
from .contract import Contract, commands_of, installed_modules
from .runner import File, Runner, Site
from .setup import Needs
from .side_by_side import SideBySide


class Case:
    def __init__(
        self,
        runner: Runner,
        baseline: Mapping[str, CheckRun],
        claim: Claim,
        commit: str,
        overruled: Sequence[str] = (),
        task_text: str = "",
        summary: str = "",
    ) -> None:
        self.overruled = overruled  # the existing tests that the checker says the task overrules
        self.task_text, self.summary = task_text, summary  # the user's words, and the agent's
        self.runner, self.baseline, self.claim, self.commit = runner, baseline, claim, commit
        self.workspace, self.rulebook, self.options = runner.workspace, runner.rulebook, runner.workspace.options
        self.findings: list[Finding] = []  # of the stages so far
        self.doubts: list[Doubt] = []
        self.has_witness = False
        self.runs: Mapping[str, CheckRun] = {}  # of the checks on the commit as it is
        self.with_base_tests: tuple[str, Needs] | None = None  # the commit with those put back, once it has passed
        self.reading: Background[Work] | None = None  # of the change's text
        self.beside = SideBySide(runner, baseline)

    @cached_property
    def contract(self) -> Contract:
        return Contract(
            self.workspace.imports,
            self.claim,
            self.commit,
            commands_of(self.rulebook.checks, self.rulebook.procedure.setup),
            installed_modules(self.workspace.repository.root, dependencies(self.workspace)),
            self.workspace.folder,
        )

    @cached_property
    def bench(self) -> Bench:
        def site(commit: str | None, purpose: Purpose) -> AbstractContextManager[Site]:
            needs = self.contract.needs()
            return self.runner.site(commit or self.commit, purpose, self.rulebook.checks, needs, self.outputs())

        return self.beside.enter_context(Bench(self.runner, self.contract, site))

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
        return rules.judge_run(name, run, self.baseline.get(name, CheckRun(0)), self.options.allow_failing)
