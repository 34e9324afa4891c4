"""From a commit to its evidence: the claim first, and then each stage."""

from collections.abc import Callable, Mapping, Sequence

from msgspec.structs import replace

from ...rules import events
from ...rules.events import Evidence
from ...rules.verdict import claim as rules
from ...rules.verdict.checks import CheckRun
from ...rules.verdict.claim import Claim
from ...rules.verdict.findings import Finding, outcome
from ..store.journal import Journal
from ..workspace.export import ExportError, changes
from .baseline import baseline, warnings
from .case import Case
from .claim import observe_claim
from .runner import Runner
from .stages import checks, content, doubts, holdout, proof

Stage = Callable[[Case], list[Finding]]
RECHECKS: Sequence[Stage] = (checks.checks, holdout.holdout)  # those that newer commits can turn red
STAGES: Sequence[Stage] = (
    *RECHECKS,
    checks.no_checks,
    *proof.STAGES,
    *doubts.STAGES,
    content.paths,
)
_MOST_FILES_LISTED = 200


class Verifier:
    def __init__(self, journal: Journal, runner: Runner) -> None:
        self._journal, self._runner, self._workspace = journal, runner, runner.workspace
        self._baseline: Mapping[str, CheckRun] = {}

    def prepare(self, base: str) -> list[str]:
        """Take the baseline. Returns what the user should know of it, and raises UsageError if it is hopeless."""
        holdout.find(self._runner)
        self._baseline = baseline(self._runner, base)
        return warnings(self._runner, self._baseline)

    def verify(self, named: str | None, summary: str) -> Evidence:
        """The agent's `done`."""
        task = self._journal.task
        assert task.base
        if self._workspace.options.no_commit:
            return _evidence(rules.judge_answer(task, summary))
        try:
            claim = observe_claim(self._workspace, task.id, task.base, named)
        except ExportError as error:
            return _evidence([rules.judge_steps(task), Finding("commit_hash", "fail", str(error))])
        seen = [*(change.path for change in (*claim.changes, *claim.outputs)), *claim.uncommitted]
        if seen and not task.worked:
            self._journal.record(events.Work(seen[:5], len(seen)))
        findings = rules.judge_claim(self._journal.task, claim, self._runner.rulebook.procedure.output_dir)
        if not claim.head or outcome(findings) == "failed":
            return _evidence(findings, claim)
        self._journal.record(events.Verifying(claim.head))
        case, created = Case(self._runner, self._baseline, claim, claim.head), self._journal.last(events.Created)
        case.task_text, case.summary = created.text if created else task.title, summary
        return self._judge(case, STAGES, findings)

    def recheck(self, onto: str, commit: str, accepted: str | None) -> Evidence:
        """`commit` joins the task's work with the project's newer `onto`. `accepted` is that work, if unverified."""
        claim = Claim(onto, commit, changes=changes(self._workspace.imports, onto, commit))
        stages = [lambda case: checks.no_worse_than_accepted(case, accepted)] if accepted else RECHECKS
        return self._judge(Case(self._runner, baseline(self._runner, onto), claim, commit), stages, onto=onto)

    def _judge(
        self, case: Case, stages: Sequence[Stage], first: Sequence[Finding] = (), onto: str | None = None
    ) -> Evidence:
        for stage in stages:
            case.findings += stage(case)
        figures = [
            events.CheckFigures(check.name, check.run, run.seconds, _figures(case.baseline[check.name]), _figures(run))
            for check in case.rulebook.checks
            if (run := case.runs.get(check.name))
        ]
        evidence = _evidence([*first, *case.findings], case.claim, figures, onto)
        return replace(evidence, proof="tests" if case.has_witness else "checks", doubts=case.doubts)


def _evidence(
    findings: list[Finding],
    claim: Claim | None = None,
    figures: Sequence[events.CheckFigures] = (),
    onto: str | None = None,
) -> Evidence:
    changed = [*claim.changes, *claim.outputs] if claim else []
    files = [events.ChangedFile(change.status, change.path) for change in changed[:_MOST_FILES_LISTED]]
    return Evidence(outcome(findings), claim.head if claim else None, findings, [*figures], files, len(changed), onto)


def _figures(run: CheckRun) -> events.RunFigures:
    return events.RunFigures(run.exit_code, run.counts())
