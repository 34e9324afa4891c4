"""The stages that only read the change."""

from ....rules.ecosystems.edits import runs_tests
from ....rules.verdict import old_tests as rules
from ....rules.verdict.checks import stray_errors
from ....rules.verdict.contract import judge_paths
from ....rules.verdict.damage import judge_damage, judge_history
from ....rules.verdict.doubts import find_doubts, judge_unread, undelivered
from ....rules.verdict.special_casing import judge_special_casing
from ..case import Case, Found
from ..diff import each_edit, left_behind


def contents(case: Case, so_far: Found) -> Found:
    claim, diff = case.claim, case.diff
    passed = [check.run for check in case.checks if (run := so_far.runs.get(check.name)) and not run.exit_code]
    damage = judge_damage(each_edit(case.workspace.task_git, claim.base, claim.changes, diff), passed)
    held, doubts = judge_special_casing(diff, base_fails=any(run.exit_code for run in case.baseline.values()))
    paths = judge_paths([*claim.changes, *claim.outputs], case.runner.rulebook.procedure.protected, claim.base_links)
    return Found([*damage, *judge_history(diff), *held, *paths], doubts)


def old_tests(case: Case, so_far: Found) -> Found:
    found = Found([*rules.judge_inline_tests(case.diff), *rules.judge_next_contract(case.diff)])
    if so_far.has_failed:
        return found
    names, patterns = [check.name for check in case.checks if runs_tests(check)], case.options.may_change_tests
    runs, is_named = [so_far.runs[name] for name in names], rules.approval(patterns, case.overruled, ())

    def is_approved(path: str, test: str) -> bool:
        name = f"{path}::{test.rpartition(' > ')[2].replace('.', '::')}"
        return bool(rules.approved_files(patterns, [path]) or (test and is_named(name)))

    findings, weakened = rules.judge_weakened(case.diff, [*runs, *(case.baseline[name] for name in names)], is_approved)
    never_ran = [] if any(map(runs_tests, case.waiting_checks)) else rules.never_ran(case.diff, runs)
    return found + Found(findings, [*never_ran, *weakened])


def doubts(case: Case, so_far: Found) -> Found:
    diff, workspace, claim = case.diff, case.workspace, case.claim
    delivered = {*diff.paths, *(change.path for change in (*claim.changes, *claim.outputs))}
    ignored = left_behind(workspace.folder.workspace, workspace.repository.root, delivered)
    errors = [doubt for name, run in so_far.runs.items() for doubt in stray_errors(name, run, case.baseline[name])]
    return Found(judge_unread(diff), [*find_doubts(diff), *errors, *undelivered(diff, ignored, case.summary)])
