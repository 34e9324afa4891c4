"""The checker's requirements: what its hidden tests show of the commit."""

from collections.abc import Collection, Sequence
from itertools import groupby
from typing import NamedTuple

from ....rules.events import Requirement, RequirementResult
from ....rules.findings import Doubt, Finding
from ....rules.text import listing
from ....rules.verdict import requirements as rules
from ....rules.verdict.checks import CheckRun
from ....rules.verdict.contract import is_harness, is_test
from ...base.worker import Background
from ...store.hidden import Hidden
from ...workspace.blind import HIDDEN
from ..case import Case
from ..hidden import HiddenTests, Subject


class Checked(NamedTuple):
    findings: Sequence[Finding] = ()
    doubts: Sequence[Doubt] = ()
    results: Sequence[RequirementResult] = ()
    bindings: Sequence[str] = ()  # each file's path, and then its text
    is_confirmed: bool = False


def work_of(case: Case) -> Subject:
    return Subject(case.commit, case.contract.needs(), tuple(case.outputs()))


def check(case: Case, tests: HiddenTests, progress: rules.Progress, trouble: str | None) -> Checked:
    """`trouble` is why the checker's work is not whole."""
    results = list[RequirementResult]()
    for _, batch in groupby(progress.requirements.values(), key=lambda one: one.batch):
        results += _results(case, tests, list(batch), progress.withdrawn)
    tests.put_away(but=Subject(case.claim.base))
    findings, doubts = rules.judge_requirements(results)
    if progress.reviewed == case.commit:
        doubts += [Doubt("checker", "", text) for text in progress.doubts]
    if progress.questions:
        trouble = f"the checker asks: {' '.join(progress.questions)}"
    if trouble:  # its bindings may be missing, so a failure is not the maker's to mend
        findings = [Finding("checker", "review", trouble)]
    elif aware := _looks_for_hidden_tests(case):
        why = f"the change looks for the hidden tests, so they show nothing: {listing(aware)}"
        findings = [*(found for found in findings if found.level != "pass"), Finding("checker", "review", why)]
    elif needless := rules.judge_needless(results, [change.path for change in case.claim.changes]):
        findings = [*(found for found in findings if found.level != "pass"), needless]
    bindings = Hidden(case.workspace.folder).bindings()
    shown = [f"{path}\n{content.decode(errors='replace')[:4000]}" for path, (content, _) in bindings.items()]
    is_confirmed = any(found.level == "pass" for found in findings)
    return Checked(findings, doubts, results, shown, is_confirmed)


def _looks_for_hidden_tests(case: Case) -> list[str]:
    """The changed files that name their variable or folder. Such code could end any of them with exit code 0."""
    task_git, base, names = case.workspace.task_git, case.claim.base, f"HGUARD_HIDDEN|{HIDDEN.name}"
    found = task_git.records("diff-tree", "-r", "--name-only", "--text", f"-G{names}", base, case.commit)
    return [] if found and task_git.succeeds("grep", "-qE", names, base) else found  # as in a project about hguard


def _results(
    case: Case, tests: HiddenTests, batch: Sequence[Requirement], withdrawn: Collection[str]
) -> list[RequirementResult]:
    hidden, work, base = Hidden(case.workspace.folder), work_of(case), Subject(case.claim.base)
    files, standing = hidden.bound(batch[0].batch), [one for one in batch if one.id not in withdrawn]

    def run(subject: Subject, some: Sequence[Requirement], turn: int = 1) -> dict[str, CheckRun]:
        return tests.run(case.runner, subject, some, files, turn)

    first = run(work, standing)
    passed = [one for one in standing if one.id in first and not first[one.id].exit_code]
    is_rebound = files != hidden.batch(batch[0].batch)
    trial = Background(lambda: run(base, [one for one in passed if is_rebound and not one.keep]))
    if not case.workspace.is_apart or case.options.serial:
        trial.wait()
    try:
        # Twice, since a test that passes by chance would otherwise confirm anything.
        bound = run(Subject(*case.contract.with_base_tests, work.added), ones) if (ones := _bound(case, passed)) else {}
        second = {name: seen for name, seen in bound.items() if not seen.exit_code}
        second |= run(work, [one for one in passed if one.id not in second], turn=2)
    finally:
        on_base = trial.result()
    results = []
    for one in batch:
        if one.id in first and one not in passed:  # alone, since another test may have left something in its way
            second |= run(work, [one], turn=2)
        runs = [found[one.id] for found in (first, second) if one.id in found]
        state = "withdrawn" if one.id in withdrawn else rules.state_of(one, runs, on_base.get(one.id))
        if state == "confirmed" and one.id in bound and bound[one.id].exit_code:
            state, runs = "harness", [bound[one.id]]
        output = next((f"{seen.stopped or ''}\n{seen.output}".strip() for seen in runs if seen.exit_code), "")
        results.append(RequirementResult(one.id, one.text, one.quote, one.keep, one.edge, state, output, one.already))
    return results


def _bound(case: Case, requirements: Sequence[Requirement]) -> list[Requirement]:
    """Those that must hold with the base's test set-up too: all but those that are about a file of it."""
    altered = case.contract.altered
    if not any(is_harness(path) or not is_test(path) for path in altered):
        return []
    return [one for one in requirements if not rules.named_files(f"{one.text} {one.quote} {one.run}", altered)]
