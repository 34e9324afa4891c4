"""The project's checks: on the commit as it is, and again with the base's tests and harness."""

from collections.abc import Callable, Mapping, Sequence

from ....rules.ecosystems.selection import is_test_file, runs_tests
from ....rules.findings import Finding, outcome
from ....rules.formats.procedure import Check
from ....rules.text import listing
from ....rules.verdict import checks as rules
from ....rules.verdict.approved import approval, approved_files, with_tests_cut, without
from ....rules.verdict.checks import CheckRun
from ....rules.verdict.harness import LOCK_FILES, is_harness, is_test
from ....rules.verdict.proof import judge_clash
from ....rules.verdict.same_tests import renamed_tests, under_old_names
from ..baseline import withheld_hint
from ..case import Case
from ..causes import causes
from ..flaky import remember_failures
from ..work import read_work


def checks(case: Case) -> list[Finding]:
    if not case.rulebook.checks:
        return []
    bound = case.beside.start(lambda: _with_base_tests(case)) if case.beside.is_allowed and _bound(case) else None
    findings = _on_the_commit(case)
    if case.beside.finish() and not _all_pass(findings):
        findings, shared = _on_the_commit(case), findings
        _mind_clash(case, shared, findings)
    remember_failures(case, case.runs)
    if outcome(findings.values()) != "failed":
        again = _held_to_the_base(case, bound.result() if bound else None)
        findings = {name: _judge(case, name, again.get(name)) for name in case.runs}
        return [_unless_approved(case, found, again.get(name)) for name, found in findings.items()]
    hint = withheld_hint(case.workspace)
    advice = [
        one.advice
        for c in case.rulebook.checks
        for one in causes(case.workspace, c, case.runs[c.name])
        if one.is_certain
    ]
    notes = {"withheld": hint, "environment": " ".join(dict.fromkeys(advice))}
    told = [rules.with_old_failures_named(one, case.runs[name], case.baseline[name]) for name, one in findings.items()]
    return [*told, *(Finding(name, "note", why) for name, why in notes.items() if why)]


def no_checks(case: Case) -> list[Finding]:
    notes = [Finding("left_out", "note", why) for why in rules.left_out(case.runner.all_checks, case.rulebook.checks)]
    if case.options.holdout or not all(check.optional for check in case.rulebook.checks):
        return notes
    return [*notes, rules.judge_no_checks(is_meant=not case.rulebook.finds_no_tests)]


def no_worse_than_accepted(case: Case, accepted: str) -> list[Finding]:
    """For the combination of accepted work with newer commits. The work alone runs only if that fails."""
    needs = case.contract.needs()
    case.runs = case.run(case.commit, "change", case.rulebook.checks, needs)
    findings = {name: case.judge(name, run) for name, run in case.runs.items()}
    doubtful = [check for check in case.rulebook.checks if findings[check.name].level != "pass"]
    for name, alone in case.run(accepted, "accepted", doubtful, needs).items():
        findings[name] = rules.judge_accepted(name, case.runs[name], alone)
    return list(findings.values())


def _on_the_commit(case: Case) -> dict[str, Finding]:
    case.runs = case.run(case.commit, "change", case.rulebook.checks, case.contract.needs())
    return {name: case.judge(name, _as_known(case, name, case.baseline[name])) for name in case.runs}


def _bound(case: Case) -> list[Check]:
    """The checks that must pass with the base's tests too. A lint must where its settings may have changed."""
    alters_more = any(not (is_test_file(path) or path.endswith(LOCK_FILES)) for path in case.contract.altered)
    checks = [check for check in case.rulebook.checks if alters_more or runs_tests(check)]
    had_tests = [check for check in checks if case.baseline[check.name].tests != {}]
    return had_tests if had_tests and case.contract.binds else []


def _with_base_tests(case: Case) -> dict[str, CheckRun]:
    commit, needs = case.contract.with_base_tests
    return case.run(commit, "base-tests", _bound(case), needs)


def _held_to_the_base(case: Case, shared: dict[str, CheckRun] | None) -> dict[str, CheckRun]:
    def judged(runs: Mapping[str, CheckRun]) -> dict[str, Finding]:
        return {name: case.judge(name, run) for name, run in runs.items()}

    if not _bound(case):
        return {}
    again = shared if shared and _all_pass(judged(shared)) else _with_base_tests(case)
    _mind_clash(case, judged(shared or {}), judged(again))
    if _all_pass(judged(again)):
        case.with_base_tests = case.contract.with_base_tests
    return again


def _all_pass(findings: Mapping[str, Finding]) -> bool:
    return outcome(findings.values()) == "verified"


def _mind_clash(case: Case, shared: Mapping[str, Finding], alone: Mapping[str, Finding]) -> None:
    for name, found in shared.items():
        if found.level != "pass" and alone[name].level == "pass" and not case.runner.has_clashed:
            case.runner.has_clashed = True
            case.findings.append(judge_clash(found))


def _judge(
    case: Case, name: str, again: CheckRun | None, leave_out: Callable[[CheckRun], CheckRun] | None = None
) -> Finding:
    base, excuses = case.baseline[name], case.options.allow_failing
    own = _as_known(case, name, again or base)
    if leave_out:  # but every test that the change has must still pass
        passed = {test: result for test, result in (own.tests or {}).items() if result == "passed"}
        own = own._replace(tests=own.tests and {**(leave_out(own).tests or {}), **passed})
        base, again = leave_out(base), again and leave_out(again)
    if again is None or (leave_out and base.tests == {}):
        return rules.judge_run(name, own, base, excuses)
    return rules.judge_both_ways(name, own, again, base, excuses, case.contract.altered)


def _unless_approved(case: Case, found: Finding, again: CheckRun | None) -> Finding:
    patterns = case.options.may_change_tests
    if found.level != "review" or not ((overruled := case.overruled) or patterns):
        return found
    in_base = case.workspace.imports.entries(case.claim.base)
    binding = [path for path in case.contract.altered if path in in_base or is_harness(path) or not is_test(path)]
    files = approved_files(patterns, binding)
    texts = [case.workspace.imports("cat-file", "blob", in_base[path][1]) for path in files if path in in_base]
    is_approved = approval(patterns, overruled, texts)
    if again and again.tests is None and overruled:
        again = _without_overruled(case, found.name, binding) or again
    judged = _judge(
        case, found.name, None if files and files == binding else again, lambda run: without(run, is_approved)
    )
    why = f"{judged.why}, but for changes to tests that were approved: {listing([*files, *overruled] or patterns)}"
    return Finding(found.name, "pass", why) if judged.level == "pass" else found


def _without_overruled(case: Case, name: str, paths: Sequence[str]) -> CheckRun | None:
    old = {path: content for path in paths if (content := case.contract.before(path))}
    cut = [(path, with_tests_cut(path, content, case.overruled), 0o644) for path, content in old.items()]
    if not (files := [file for file in cut if file[1] != old[file[0]]]):
        return None
    commit, needs = case.contract.with_base_tests
    return case.run(commit, "base-tests", [check for check in _bound(case) if check.name == name], needs, files)[name]


def _as_known(case: Case, name: str, before: CheckRun) -> CheckRun:
    """The check's run on the commit, with tests that were only renamed under the names that they had before."""
    run = case.runs[name]
    if not (before.tests and run.tests) or before.tests.keys() <= run.tests.keys():
        return run
    work = read_work(case.workspace.imports, case.claim.base, case.commit, case.claim.changes)
    return under_old_names(run, before, renamed_tests(work))
