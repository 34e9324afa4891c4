"""The project's checks: on the commit as it is, and again with the base's tests and harness."""

from ....rules.verdict import checks as rules
from ....rules.verdict.checks import CheckRun
from ....rules.verdict.findings import Finding, outcome
from ....rules.verdict.same_tests import renamed_tests, under_old_names
from ..baseline import withheld_hint
from ..case import Case
from ..work import read_work


def checks(case: Case) -> list[Finding]:
    if not case.rulebook.checks:
        return []
    case.runs = case.run(case.commit, "change", case.rulebook.checks, case.contract.needs())
    findings = {name: case.judge(name, _as_known(case, name, case.baseline[name])) for name in case.runs}
    if outcome(findings.values()) != "failed":
        return list({**findings, **_both_ways(case)}.values())
    hint = withheld_hint(case.workspace)
    return [*findings.values(), *([Finding("withheld", "note", hint)] if hint else [])]


def no_checks(case: Case) -> list[Finding]:
    has_some = case.rulebook.checks or case.options.holdout
    return [] if has_some else [rules.judge_no_checks(is_meant=case.rulebook.procedure.checks is not None)]


def no_worse_than_accepted(case: Case, accepted: str) -> list[Finding]:
    """For the combination of accepted work with newer commits. The work alone runs only if that fails."""
    needs = case.contract.needs()
    case.runs = case.run(case.commit, "change", case.rulebook.checks, needs)
    findings = {name: case.judge(name, run) for name, run in case.runs.items()}
    doubtful = [check for check in case.rulebook.checks if findings[check.name].level != "pass"]
    for name, alone in case.run(accepted, "accepted", doubtful, needs).items():
        findings[name] = rules.judge_accepted(name, case.runs[name], alone)
    return list(findings.values())


def _both_ways(case: Case) -> dict[str, Finding]:
    contract, excuses = case.contract, case.options.allow_failing
    bound = [check for check in case.rulebook.checks if case.baseline[check.name].tests != {}]
    if not (bound and contract.binds):
        return {}
    commit, needs = contract.with_base_tests()
    again = case.run(commit, "base-tests", bound, needs)
    if outcome(case.judge(name, run) for name, run in again.items()) == "verified":
        case.with_base_tests = commit, needs
    return {
        name: rules.judge_both_ways(
            name, _as_known(case, name, run), run, case.baseline[name], excuses, contract.altered
        )
        for name, run in again.items()
    }


def _as_known(case: Case, name: str, before: CheckRun) -> CheckRun:
    """The check's run on the commit, with tests that were only renamed under the names that they had before."""
    run = case.runs[name]
    if not (before.tests and run.tests) or before.tests.keys() <= run.tests.keys():
        return run
    work = read_work(case.workspace.imports, case.claim.base, case.commit, case.claim.changes)
    return under_old_names(run, before, renamed_tests(work))
