"""From a commit to its evidence: the claim first, and then each stage."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from msgspec.structs import replace

from ...rules import events
from ...rules.events import Evidence
from ...rules.findings import Finding, outcome
from ...rules.verdict import claim as rules
from ...rules.verdict import require
from ...rules.verdict.checks import CheckRun
from ...rules.verdict.claim import Claim
from ...rules.verdict.partial import PARTIAL, Claimed, excused
from ...rules.verdict.requirements import was_asked_for
from ..store.journal import Journal
from ..workspace.export import ExportError, changes
from .baseline import baseline, hand_on, warnings
from .case import Case, Checker
from .claim import observe_claim
from .runner import Runner
from .stages import checks, content, doubts, holdout, proof, requirements, secrets

Stage = Callable[[Case], list[Finding]]
RECHECKS: Sequence[Stage] = (checks.checks, holdout.holdout)  # those that newer commits can turn red
STAGES: Sequence[Stage] = (
    secrets.secrets,
    proof.head_start,
    doubts.head_start,
    *RECHECKS,
    checks.no_checks,
    proof.proof,
    doubts.doubts,
    content.paths,
    requirements.requirements,
)
_MOST_FILES_LISTED = 200


class Verifier:
    def __init__(self, journal: Journal, runner: Runner) -> None:
        self._journal, self._runner, self._workspace = journal, runner, runner.workspace
        self.checker: Checker | None = None
        self.supplier = runner.supplier
        self._baseline: Mapping[str, CheckRun] = {}

    def prepare(self, base: str) -> list[str]:
        """Take the baseline. Returns what the user should know of it, and raises UsageError if it is hopeless."""
        holdout.find(self._runner)
        self._baseline = baseline(self._runner, base)
        return warnings(self._runner, self._baseline)

    def verify(self, claimed: Claimed) -> Evidence:
        """The agent's `done`."""
        task, (named, summary, is_partial) = self._journal.task, claimed
        assert task.base
        if self._workspace.options.no_commit:
            findings = rules.judge_answer(task, summary)
            return _evidence([*excused(findings), PARTIAL] if is_partial else findings)
        try:
            claim = observe_claim(self._workspace, task.id, task.base, named)
        except ExportError as error:
            return _evidence([rules.judge_steps(task), Finding("commit_hash", "fail", str(error))])
        seen = [*(change.path for change in (*claim.changes, *claim.outputs)), *claim.uncommitted]
        if seen and not task.worked:
            self._journal.record(events.Work(seen[:5], len(seen)))
        findings = rules.judge_claim(self._journal.task, claim, self._runner.rulebook.procedure.output_dir)
        findings = excused(findings) if is_partial else findings
        if not claim.head or outcome(findings) == "failed":
            return _evidence(findings, claim)
        if is_partial:
            return require.for_review(self._verify(claim, claim.head, [*findings, PARTIAL], summary, None))
        evidence = self._verify(claim, claim.head, findings, summary, self.checker)
        this_session = self._journal.events(events.Started, latest=1)[0].id
        earlier = [
            body for e in self._journal.events(Evidence, after=this_session) if isinstance(body := e.body, Evidence)
        ]
        return (
            require.for_review(evidence)
            if evidence.falls_short and not require.goes_back(claim.head, earlier)
            else evidence
        )

    def verify_commit(self, base: str, head: str, messages: str) -> Evidence:
        """Commits that no session made, so that there are no steps to judge and nobody to send them back to."""
        imports = self._workspace.imports
        claim = Claim(base, head, changes=changes(imports, base, head), base_links=imports.links(base))
        findings = [rules.judge_output_dir(claim, self._runner.rulebook.procedure.output_dir)]
        if outcome(findings) == "failed":
            return _evidence(findings, claim)
        evidence = self._verify(claim, head, findings, messages, self.checker)
        return require.for_review(evidence) if evidence.falls_short else evidence

    def _verify(
        self, claim: Claim, commit: str, first: Sequence[Finding], summary: str, checker: Checker | None
    ) -> Evidence:
        self._journal.record(events.Verifying(commit))
        case, created = Case(self._runner, self._baseline, claim, commit), self._journal.last(events.Created)
        case.task_text, case.summary, case.checker = (
            created.text if created else self._journal.task.title,
            summary,
            checker,
        )
        case.overruled = checker.overruled if checker else list
        stat = self._workspace.imports("diff-tree", "-r", "-M", "--shortstat", claim.base, commit)
        added, removed = (
            int(found[1]) if (found := re.search(rf"(\d+) {word}", stat)) else 0 for word in ("ins", "del")
        )
        evidence = replace(self._judge(case, STAGES, first), added=added, removed=removed)
        unmet = [result.id for result in case.requirements]  # the checker runs only once nothing else has failed
        facts = [found for found in evidence.findings if found.name not in unmet]
        if outcome(facts) == "failed":
            return replace(evidence, doubts=case.doubts)
        is_confirmed = any((found.name, found.level) == ("checker", "pass") for found in facts) and bool(checker)
        proof = require.proof_of(facts, require.checks_passed(facts, case.runs.items()), case.has_witness, is_confirmed)
        doubts = [doubt for doubt in case.doubts if not was_asked_for(doubt, case.requirements)]
        if outcome(facts) == "verified":
            hand_on(case)
        required = self._workspace.options.require or "checks"
        findings = [*evidence.findings, *require.judge_required(required, proof, facts, doubts)]
        return replace(
            evidence,
            outcome=outcome(findings),
            findings=findings,
            proof=proof,
            doubts=case.doubts,
            requirements=case.requirements,
            bindings=[f"{path}\n{text[:4000]}" for path, text in case.bindings.items()],
            falls_short=outcome(findings) == "failed",
        )

    def recheck(self, onto: str, commit: str, accepted: str | None) -> Evidence:
        """`commit` joins the task's work with the project's newer `onto`. `accepted` is that work, if unverified."""
        claim = Claim(onto, commit, changes=changes(self._workspace.imports, onto, commit))
        stages = RECHECKS
        if accepted:
            stages = [partial(stage.no_worse_than_accepted, accepted=accepted) for stage in (checks, holdout)]
        case = Case(self._runner, baseline(self._runner, onto), claim, commit)
        case.overruled = lambda: [one.test for one in self._journal.all(events.Obsolete)]
        evidence = self._judge(case, stages, onto=onto)
        if evidence.outcome == "verified" and not accepted:
            hand_on(case)
        return evidence

    def _judge(
        self, case: Case, stages: Sequence[Stage], first: Sequence[Finding] = (), onto: str | None = None
    ) -> Evidence:
        with case.beside:
            for stage in stages:
                case.findings += stage(case)
        figures = [
            events.CheckFigures(check.name, check.run, run.seconds, _figures(case.baseline[check.name]), _figures(run))
            for check in case.rulebook.checks
            if (run := case.runs.get(check.name))
        ]
        return _evidence([*first, *case.findings], case.claim, figures, onto)


def _evidence(
    findings: list[Finding],
    claim: Claim | None = None,
    figures: Sequence[events.CheckFigures] = (),
    onto: str | None = None,
) -> Evidence:
    changed = [*claim.changes, *claim.outputs] if claim else []
    files = [events.ChangedFile(change.status, change.path) for change in changed[:_MOST_FILES_LISTED]]
    return Evidence(
        outcome(findings), claim.head if claim else None, findings, [*figures], files, len(changed), onto, "none"
    )


def _figures(run: CheckRun) -> events.RunFigures:
    return events.RunFigures(run.exit_code, run.counts())
