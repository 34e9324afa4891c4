"""The checker's requirements: its review of the commit, and then its hidden tests."""

from collections.abc import Sequence
from itertools import groupby

from ....rules.events import Requirement, RequirementResult
from ....rules.findings import Finding, outcome
from ....rules.text import listing
from ....rules.verdict import requirements as rules
from ....rules.verdict.checks import CheckRun
from ....rules.verdict.harness import is_harness, is_test
from ...store.hidden import Files, Hidden
from ...workspace.sealed import HIDDEN
from ..case import Case
from ..hidden import run_hidden
from ..setup import Needs


def requirements(case: Case) -> list[Finding]:
    if not case.checker or outcome(case.findings) == "failed":
        return []
    review, hidden = case.checker.review(case), Hidden(case.workspace.folder)
    bindings, results = hidden.bindings(), []
    for batch, ones in groupby(review.requirements, key=lambda one: one.batch):
        frozen = hidden.batch(batch)
        results += _results(case, list(ones), review.withdrawn, frozen, {**frozen, **bindings})
    findings, doubts = rules.judge_requirements(results)
    case.requirements = results
    case.bindings = {path: file[0].decode(errors="replace") for path, file in bindings.items()}
    case.doubts += [*doubts, *review.doubts]
    if review.trouble:  # its bindings may be missing, so a failure is not the maker's to mend
        return [Finding("checker", "review", review.trouble)]
    if aware := _looks_for_hidden_tests(case):
        why = f"the change looks for the hidden tests, so they show nothing: {listing(aware)}"
        return [*(found for found in findings if found.level != "pass"), Finding("checker", "review", why)]
    return findings


def _looks_for_hidden_tests(case: Case) -> list[str]:
    """The changed files that name their variable or folder. Such code could end any of them with exit code 0."""
    imports, base, names = case.workspace.imports, case.claim.base, f"HGUARD_HIDDEN|{HIDDEN.name}"
    found = imports.records("diff-tree", "-r", "--name-only", "--text", f"-G{names}", base, case.commit)
    return [] if found and imports.succeeds("grep", "-qE", names, base) else found  # as in a project about hguard


def _results(
    case: Case, batch: Sequence[Requirement], withdrawn: Sequence[str], frozen: Files, files: Files
) -> list[RequirementResult]:
    def run(commit: str, some: Sequence[Requirement], needs: Needs) -> dict[str, CheckRun]:
        more = case.outputs() if commit != case.claim.base else []
        return run_hidden(case.runner, commit, some, files, needs, more)

    standing, needs = [one for one in batch if one.id not in withdrawn], case.contract.needs()
    # Twice, since a test that passes by chance would otherwise confirm anything.
    first = run(case.commit, standing, needs)
    second = run(case.commit, [one for one in standing if one.id in first and not first[one.id].exit_code], needs)
    new = [one for one in standing if not one.keep] if files != frozen else []
    on_base = run(case.claim.base, new, Needs())
    changes_harness = any(is_harness(path) or not is_test(path) for path in case.contract.altered)
    bound_commit, bound_needs = case.contract.with_base_tests if changes_harness else ("", needs)
    bound = run(bound_commit, standing, bound_needs) if changes_harness else {}
    results = []
    for one in batch:
        runs = [found[one.id] for found in (first, second) if one.id in found]
        if runs and runs[0].exit_code:  # alone, since another test may have left something in its way
            runs.append(run(case.commit, [one], needs)[one.id])
        state = "withdrawn" if one.id in withdrawn else rules.state_of(one, runs, on_base.get(one.id))
        if state == "confirmed" and one.id in bound and bound[one.id].exit_code:
            state, runs = "harness", [bound[one.id]]
        output = next((f"{run.stopped or ''}\n{run.output}".strip() for run in runs if run.exit_code), "")
        results.append(RequirementResult(one.id, one.text, one.quote, one.keep, one.edge, state, output))
    return results
