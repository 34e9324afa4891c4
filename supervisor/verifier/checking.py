"""Every run of the checks that one commit needs, and what they add up to."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ...rules.verdict import checks as rules
from ...rules.verdict.checks import CheckRun
from ...rules.verdict.claim import Claim
from ...rules.verdict.findings import Finding, outcome
from ...rules.verdict.harness import is_test
from ..settings.options import Options
from ..settings.rulebook import Rulebook
from ..workspace import outputs
from ..workspace.sandboxes import Confinement
from .baseline import baseline, doubts, withheld_hint
from .contract import Contract, commands_of, installed_modules
from .holdout import Holdout
from .runner import Purpose, Runner
from .setup import Needs


class Checking:
    def __init__(self, runner: Runner, confinement: Confinement, rulebook: Rulebook, options: Options) -> None:
        self._runner, self._confinement, self._options = runner, confinement, options
        self._checks, self._setup = rulebook.checks, rulebook.procedure.setup
        self._root = confinement.repository.root
        self._holdout = Holdout(Path(options.holdout), self._root, self._checks) if options.holdout else None
        self._baseline: Mapping[str, CheckRun] = {}

    def take_baseline(self, base: str) -> None:
        options = self._options
        settings = [self._setup, options.lend, options.env, self._confinement.network.mode, options.forward_ports]
        if self._checks:
            self._baseline = baseline(self._runner, self._confinement, base, self._checks, settings)

    def doubts(self) -> list[str]:
        """What the user should know of the baseline before the agent starts. Raises UsageError if it is hopeless."""
        return doubts(self._baseline, self._checks, self._confinement, self._options.allow_failing)

    def judge(self, claim: Claim, commit: str) -> tuple[list[Finding], list[dict[str, Any]]]:
        """The findings, and each check's figures for the report."""
        contract = Contract(
            self._confinement.borrowed.imports(),
            claim,
            commit,
            commands_of(self._checks, self._setup),
            installed_modules(self._root, self._runner.dependencies()),
            self._confinement.folder.scratch,
        )
        needs = contract.needs()
        runs = self._run(commit, "change", needs)
        findings = {name: self._judge(name, run) for name, run in runs.items()}
        further: list[Finding] = []
        if outcome(findings.values()) != "failed":
            findings, proven = self._both_ways(contract, runs, findings)
            further = self._judge_holdout(*(proven or (commit, needs)), runs, contract.altered_outputs)
        if outcome([*findings.values(), *further]) == "verified":
            further += self._judge_new_tests(contract, runs, needs)
        if any(finding.level == "fail" for finding in findings.values()) and (hint := withheld_hint(self._confinement)):
            further.append(Finding("withheld", "note", hint))
        return [*findings.values(), *further], [self._figures(name, run) for name, run in runs.items()]

    def _both_ways(
        self, contract: Contract, own_runs: Mapping[str, CheckRun], own: dict[str, Finding]
    ) -> tuple[dict[str, Finding], tuple[str, Needs] | None]:
        """Also returns the commit with the base's tests, if it passed."""
        bound = [name for name in own if self._baseline[name].tests != {}]
        if not (bound and contract.binds):
            return own, None
        commit, needs = contract.with_base_tests()
        runs = self._run(commit, "base-tests", needs, bound, contract.altered_outputs)
        again = {name: self._judge(name, run) for name, run in runs.items()}
        joined = {}
        for name, finding in again.items():
            agents_way = own[name]
            if finding.level == "pass":
                # This run knows the base's tests better than the baseline does, in which some may not have loaded.
                agents_way = rules.judge_run(name, own_runs[name], runs[name], self._options.allow_failing)
            joined[name] = rules.judge_both_ways(agents_way, finding, contract.altered)
        return {**own, **joined}, (commit, needs) if outcome(again.values()) == "verified" else None

    def _judge_holdout(
        self, commit: str, needs: Needs, open_runs: Mapping[str, CheckRun], without: Sequence[str]
    ) -> list[Finding]:
        if not self._holdout:
            return []
        files = self._holdout.files()
        runs = self._runner.run(commit, "holdout", self._holdout.checks, needs, [*self._outputs(without), *files])
        findings = [self._judge(name, run) for name, run in runs.items()]
        replaces_tests = self._holdout.has_script or any((self._root / path).exists() for path, _, _ in files)
        known = [*open_runs.values(), *self._baseline.values()]
        return [rules.judge_holdout(findings, replaces_tests or rules.ran_more(runs.values(), known))]

    def _judge_new_tests(self, contract: Contract, runs: Mapping[str, CheckRun], needs: Needs) -> list[Finding]:
        new = {name: tests for name, run in runs.items() if (tests := rules.new_tests(run, self._baseline[name]))}
        if not (new and any(map(is_test, contract.altered))):
            return []
        on_base = self._run(
            contract.base_with_new_tests(), "new-tests", Needs(new_requirements=needs.new_requirements), list(new)
        )
        return [note for name, run in on_base.items() for note in rules.judge_new_tests(new[name], run)]

    def _run(
        self, commit: str, purpose: Purpose, needs: Needs, only: Sequence[str] = (), without: Sequence[str] = ()
    ) -> dict[str, CheckRun]:
        checks = [check for check in self._checks if check.name in only or not only]
        return self._runner.run(commit, purpose, checks, needs, self._outputs(without)) if checks else {}

    def _outputs(self, without: Sequence[str]) -> list[tuple[str, bytes, int]]:
        collected = outputs.collected(self._confinement.folder)
        return [(path, content, 0o644) for path, content in collected if path not in without]

    def _judge(self, name: str, run: CheckRun) -> Finding:
        return rules.judge_run(name, run, self._baseline.get(name, CheckRun(0)), self._options.allow_failing)

    def _figures(self, name: str, run: CheckRun) -> dict[str, Any]:
        before = self._baseline[name]
        return {
            "name": name,
            "command": next(check.run for check in self._checks if check.name == name),
            "seconds": run.seconds,
            "before": {"exit_code": before.exit_code, "tests": before.counts()},
            "after": {"exit_code": run.exit_code, "tests": run.counts()},
        }
