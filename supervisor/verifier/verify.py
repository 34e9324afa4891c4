"""From a commit to its evidence: the claim first, and then each stage."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from ...rules import events
from ...rules.events import Evidence
from ...rules.findings import Finding, outcome
from ...rules.task import Proof
from ...rules.verdict import claim as rules
from ...rules.verdict.checks import CheckRun
from ...rules.verdict.claim import PARTIAL, Change, Claim, Claimed, excused
from ...rules.verdict.proof import checks_passed, for_review, judge_required, proof_of
from ...rules.verdict.requirements import judge_obsolete
from ..base.worker import Background
from ..store.project import Journal
from ..workspace.git import ExportError
from .baseline import baseline, hand_on, warnings
from .case import Case, Found, Stage
from .diff import claim_of, observe_claim
from .hidden import Checked
from .runner import Runner
from .stages import app, checks, proof, reading, secrets

STAGES: Sequence[Stage] = (
    secrets.secrets,
    checks.checks,
    checks.holdout,
    checks.no_checks,
    app.app,
    reading.contents,
    proof.proof,
    checks.last_checks,
    reading.old_tests,
    reading.doubts,
)
_RECHECKED: Sequence[Stage] = (checks.checks, checks.holdout, app.app, checks.last_checks)  # on newer commits
# These begin beside the checks, one after another. Each then gives what is to take its stage's place.
EARLY: Mapping[Stage, Callable[[Case], Stage]] = {proof.proof: proof.early_proof, app.app: app.early_app}


class Staged(NamedTuple):
    """How far a claim has come without the checker."""

    evidence: Evidence
    case: Case | None = None  # unless that evidence is final
    found: Found | None = None  # unless the work is the base itself


class Verifier:
    def __init__(self, journal: Journal, runner: Runner) -> None:
        self._journal, self.runner, self._workspace = journal, runner, runner.workspace
        self.baseline: Mapping[str, CheckRun] = {}

    def prepare(self, base: str) -> list[str]:
        """Take the baseline. Returns what the user should know of it, and raises UsageError if it is hopeless."""
        checks.find_holdout(self.runner)
        self.baseline = baseline(self.runner, base)
        return [*warnings(self.runner, self.baseline), *app.prepare(self.runner, base)]

    def verify(self, claimed: Claimed) -> Staged:
        """The agent's `done`."""
        task = self._journal.task
        assert task.base
        if self._workspace.options.no_commit:
            findings = rules.judge_answer(task, claimed.summary)
            return Staged(_evidence([*excused(findings), PARTIAL] if claimed.is_partial else findings))
        began = self._journal.events(events.Based)[0].time
        try:
            claim = observe_claim(self._workspace, task.id, began, task.base, claimed.commit)
        except ExportError as error:
            refused = Finding("commit_hash", "fail", str(error), advice=error.advice)
            return Staged(_evidence([rules.judge_steps(task), refused]))
        seen = [*(change.path for change in (*claim.changes, *claim.outputs)), *claim.uncommitted]
        if seen and not task.worked:
            self._journal.record(events.Worked(seen[:5], len(seen)))
        if claimed.is_already:  # nothing is to land, so no check is run
            has_checker = self._workspace.options.require == "checker"
            evidence = _evidence([rules.judge_already(claim, has_checker)], claim := claim._replace(head=claim.base))
            is_final = not has_checker or evidence.outcome == "failed"
            return Staged(evidence, None if is_final else self._begin(claim, claim.base, ""))
        findings = rules.judge_claim(self._journal.task, claim, self.runner.rulebook.procedure.output_dir)
        findings = excused(findings) if claimed.is_partial else findings
        if not claim.head or outcome(findings) == "failed":
            return Staged(_evidence(findings, claim))
        if claimed.is_partial:
            staged = self._verify(claim, claim.head, [*findings, PARTIAL], claimed.summary)
            return Staged(for_review(conclude(staged)))
        return self._verify(claim, claim.head, findings, claimed.summary)

    def verify_commit(self, base: str, head: str, messages: str) -> Staged:
        """Commits that no session made, so that there are no steps to judge."""
        claim = claim_of(self._workspace.task_git, base, head)
        findings = [rules.judge_output_dir(claim, self.runner.rulebook.procedure.output_dir)]
        if outcome(findings) == "failed":
            return Staged(_evidence(findings, claim))
        return self._verify(claim, head, findings, messages)

    def _verify(self, claim: Claim, commit: str, first: Sequence[Finding], summary: str) -> Staged:
        case = self._begin(claim, commit, summary)
        found = _through(STAGES, case)
        findings = [*first, *judge_obsolete(case.overruled), *found.findings]
        stat = self._workspace.task_git("diff-tree", "-r", "-M", "--shortstat", claim.base, commit)
        lines = {word: int(count) for count, word in re.findall(r"(\d+) (ins|del)", stat)}
        evidence = _with_figures(_evidence(findings, claim), case, found)
        evidence = replace(evidence, added=lines.get("ins", 0), removed=lines.get("del", 0))
        if evidence.outcome == "verified":
            hand_on(case, found)
        return Staged(evidence) if evidence.outcome == "failed" else Staged(evidence, case, found)

    def _begin(self, claim: Claim, commit: str, summary: str) -> Case:
        self._journal.record(events.Verifying(commit))
        created = self._journal.last(events.Created)
        text = created.text if created else self._journal.task.title
        pages = [one.page for one in self._journal.all(events.PageAdded)]
        return Case(self.runner, self.baseline, claim, commit, self._overruled(), text, summary, pages)

    def _overruled(self) -> list[str]:
        return [one.test for one in self._journal.all(events.Obsolete)]

    def recheck(self, onto: str, commit: str, accepted: str | None, results: Sequence[Change]) -> Evidence:
        """`commit` joins the task's work with the project's newer `onto`. `accepted` is that work, if unverified."""
        claim = claim_of(self._workspace.task_git, onto, commit, results)
        case = Case(self.runner, baseline(self.runner, onto), claim, commit, self._overruled())
        stages = _RECHECKED
        if accepted:
            stages = [partial(s, accepted=accepted) for s in (checks.checks_as_accepted, checks.holdout_as_accepted)]
        found = _through(stages, case)
        if outcome(found.findings) == "verified" and not accepted:
            hand_on(case, found)
        return _with_figures(replace(_evidence([*found.findings], claim), onto=onto), case, found)


def _through(stages: Sequence[Stage], case: Case) -> Found:
    found, early = Found(), [stage for stage in stages if stage in EARLY and case.may_overlap]
    with ExitStack() as stack:
        if early:
            case.beside_the_checks.acquire()
            begun = Background(lambda: {one: EARLY[one](case) for one in early}, then=case.beside_the_checks.release)
            stack.callback(begun.wait)
        for stage in stages:
            found += (begun.result()[stage] if stage in early else stage)(case, found)
    return found


def _evidence(findings: list[Finding], claim: Claim | None = None) -> Evidence:
    changed = [*claim.changes, *claim.outputs] if claim else []
    files = [events.ChangedFile(change.status, change.path) for change in changed[:200]]
    return Evidence(outcome(findings), claim.head if claim else None, findings, [], files, len(changed), None, "none")


def _with_figures(evidence: Evidence, case: Case, found: Found) -> Evidence:
    def figures(run: CheckRun) -> events.RunFigures:
        return events.RunFigures(run.exit_code, run.counts(), run.named("failed", "broken") if evidence.onto else [])

    runs = [(check, run) for check in case.checks if (run := found.runs.get(check.name))]
    each = [
        events.CheckFigures(c.name, c.run, run.seconds, figures(case.baseline[c.name]), figures(run)) for c, run in runs
    ]
    return replace(evidence, checks=each, doubts=[*found.doubts], pictures=[*found.pictures])


def conclude(staged: Staged, checked: Checked | None = None) -> Evidence:
    """Whatever fails after the stages only falls short of what the user requires."""
    (evidence, case, found), checked = staged, checked or Checked()
    if not case:
        return evidence
    facts, findings = evidence.findings, [*evidence.findings, *checked.findings]
    proof: Proof = "checker" if checked.is_confirmed else "none"
    if found:
        passed = checks_passed(facts, found.runs.items())
        proof = proof_of(facts, passed, checked.is_confirmed and (passed or not found.runs))
        doubts = [*found.doubts, *checked.doubts]
        findings += judge_required(case.options.require or "checks", proof, facts, doubts)
    return replace(
        evidence,
        outcome=outcome(findings),
        findings=findings,
        proof=proof,
        doubts=[*evidence.doubts, *checked.doubts],
        requirements=[*checked.results],
        bindings=[*checked.bindings],
        falls_short=outcome(findings) == "failed",
    )
