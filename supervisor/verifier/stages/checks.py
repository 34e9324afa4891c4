"""The checks: on the commit as it is, with the base's tests and harness, and with those that the user holds out."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from ....rules.ecosystems import SOURCE_SUFFIXES
from ....rules.ecosystems.edits import is_test_file, runs_tests
from ....rules.findings import HOLDOUT, Finding, outcome
from ....rules.formats.procedure import Check
from ....rules.paths import CACHES
from ....rules.text import listing
from ....rules.verdict import checks as rules
from ....rules.verdict import old_tests
from ....rules.verdict.checks import CheckRun
from ....rules.verdict.contract import LOCK_FILES, is_harness, is_only_a_test, is_test, judge_not_run
from ....rules.verdict.old_tests import approval, approved_files, under_old_titles, without
from ...base.errors import UsageError
from ...base.files import read_or_empty, write_atomically
from ...base.worker import Background
from ..baseline import causes
from ..case import Case, Found
from ..runner import File, Needs, Runner

Runs = Mapping[str, CheckRun]


def checks(case: Case, so_far: Found) -> Found:
    due = {check.name for check in case.checks}
    untouched = [check.name for check in case.runner.rulebook.checks if check.name not in due]
    not_run = judge_not_run(untouched, [check.name for check in case.waiting_checks])
    return _both_ways(case, [check for check in case.checks if not check.when]) + Found(not_run)


def last_checks(case: Case, so_far: Found) -> Found:
    last = [check for check in case.checks if check.when]
    if last and so_far.has_failed:
        why = f"not run, since something failed before: {listing(check.name for check in last)}"
        return Found([Finding("checks", "note", why)])
    return _both_ways(case, last)


def no_checks(case: Case, so_far: Found) -> Found:
    rulebook = case.runner.rulebook
    notes = [Finding("left_out", "note", why) for why in rules.left_out(case.runner.all_checks, rulebook.checks)]
    if not (case.options.holdout or case.waiting_checks) and all(check.optional for check in rulebook.checks):
        notes.append(rules.judge_no_checks(is_meant=not rulebook.finds_no_tests))
    return Found(notes)


def _both_ways(case: Case, checks: Sequence[Check]) -> Found:
    """On the commit as it is, and with the base's tests and harness."""
    if not checks:
        return Found()
    bound_checks = _bound_checks(case, checks)
    as_it_is = partial(case.run, case.commit, "change", checks, case.contract.needs())
    with_base_tests = partial(_with_base_tests, case, bound_checks)
    own: Runs = {}
    bound: Runs = {}
    if case.may_overlap and (bound_checks or case.beside_the_checks.locked()):
        second = Background(with_base_tests)
        try:
            own, bound = as_it_is(), second.result()
        finally:
            second.wait()
    own, flaky = _settled(case, case.commit, own, as_it_is)
    if _failing(case, own):
        return Found(_explained(case, checks, own), rules.flaky_doubts(flaky), own)
    if bound_checks:
        bound, more = _settled(case, case.contract.with_base_tests[0], bound, with_base_tests)
        flaky += more
    findings = [_judge(case, check, own[check.name], bound.get(check.name)) for check in checks]
    own = {name: run._replace(flaky=[test for test in flaky if test in (run.tests or ())]) for name, run in own.items()}
    return Found(findings, rules.flaky_doubts(flaky), own, passes_base_tests=bool(bound) and not _failing(case, bound))


def checks_as_accepted(case: Case, so_far: Found, accepted: str) -> Found:
    """For the combination of accepted work with newer commits. The work alone runs only if that fails."""
    runs = case.run(case.commit, "change", case.checks, case.contract.needs())
    findings = {name: case.judge(name, run) for name, run in runs.items()}
    doubtful = [check for check in case.checks if findings[check.name].level != "pass"]
    for name, alone in case.run(accepted, "accepted", doubtful, case.contract.needs()).items():
        findings[name] = rules.judge_accepted(name, runs[name], alone)
    return Found(list(findings.values()), runs=runs)


def _with_base_tests(case: Case, checks: Sequence[Check], files: Sequence[File] = ()) -> Runs:
    if not checks:
        return {}
    commit, needs = case.contract.with_base_tests
    return case.run(commit, "base-tests", checks, needs, files)


def _bound_checks(case: Case, checks: Sequence[Check]) -> list[Check]:
    """Those that must pass with the base's tests too. A lint must where its settings may have changed."""
    altered, scripts = case.contract.altered, case.contract.base.scripts
    test_code = {path for path in altered if is_only_a_test(path, scripts) and path.endswith(SOURCE_SUFFIXES)}
    if any(map(is_test, scripts)):  # a lint's own script may import the helpers beside it
        test_code = set(filter(is_test_file, test_code))
    alters_more = any(not (path in test_code or path.endswith(LOCK_FILES)) for path in altered)
    checks = [check for check in checks if (alters_more or runs_tests(check)) and case.contract.binds]
    # A runner that goes by git's changes chooses no test on the base, although that has some.
    alters_old = any(is_test(path) and status != "A" for path, status in altered.items())
    return [check for check in checks if alters_old or case.baseline[check.name].tests != {}]


def _settled(case: Case, commit: str, early: Runs, run: Callable[[], Runs]) -> tuple[Runs, list[str]]:
    """The runs that count, and what was flaky. Tests that failed beside another run, `early`, are run again alone."""
    flaky = _flaky(case, commit, early)
    failed = [check for name in _failing(case, early) for check in case.checks if check.name == name]
    # A lint says the same under any load, unless it is stopped.
    if early and (not failed or any(not (runs_tests(check) or early[check.name].stopped) for check in failed)):
        return early, flaky
    with case.beside_the_checks:
        alone = run()
    if early and not _failing(case, alone):
        case.runner.has_clashed = True
    return alone, _flaky(case, commit, alone)


def _failing(case: Case, runs: Runs) -> list[str]:
    return [name for name, run in runs.items() if case.judge(name, run).level == "fail"]


def _flaky(case: Case, commit: str, runs: Runs) -> list[str]:
    """Tests that pass now, but failed on the very same files before, or on their runner's first try."""
    file = case.workspace.folder.root / f"failed-on-{case.workspace.task_git.tree(commit)}.json"
    earlier, flaky = json.loads(read_or_empty(file) or "{}"), list[str]()
    for name, run in runs.items():
        passed = set(run.named("passed")) if run.exit_code else {name, *run.named("passed")}
        flaky += [*run.flaky, *(test for test in earlier.get(name, ()) if test in passed)]
        if run.exit_code and not run.setup_failed:
            earlier[name] = list(dict.fromkeys([*earlier.get(name, ()), *(run.named("failed") or [name])]))
            write_atomically(file, json.dumps(earlier).encode())
    return flaky


def _explained(case: Case, checks: Sequence[Check], runs: Runs) -> list[Finding]:
    """Failed runs, with any cause that lies outside the code."""
    found = [one for check in checks for one in causes(case.workspace, check, runs[check.name]) if one.is_certain]
    outside = " ".join(dict.fromkeys(cause.advice for cause in found))
    told = [
        rules.with_old_failures_named(judged, runs[check.name], case.baseline[check.name])
        if (judged := case.judge(check.name, runs[check.name])).level == "fail"
        else _judge(case, check, runs[check.name], None)
        for check in checks
    ]
    return [*told, Finding("environment", "note", outside)] if outside else told


def _judge(case: Case, check: Check, own: CheckRun, bound: CheckRun | None) -> Finding:
    base, own, bound = _comparable(case, check, own, bound)
    found = _compare(case, check.name, base, own, bound)
    patterns, overruled = case.options.may_change_tests, case.overruled
    if found.level != "review" or not (patterns or overruled):
        return found
    # Once more, without the tests whose change was approved.
    altered = case.contract.altered
    binding = [path for path, status in altered.items() if status != "A" or is_harness(path) or not is_test(path)]
    files, old = approved_files(patterns, binding), {path: case.contract.before(path) or b"" for path in binding}
    is_approved = approval(patterns, overruled, [old[path].decode(errors="replace") for path in files])
    if files and files == binding:
        bound = None
    elif bound and bound.tests is None:  # its failures have no names
        cut = [(path, old_tests.with_tests_cut(path, content, overruled), 0o644) for path, content in old.items()]
        if cut := [file for file in cut if file[1] != old[file[0]]]:
            bound = _with_base_tests(case, [check], cut)[check.name]
    # Every test that the change has must still pass.
    passed = {test: result for test, result in (own.tests or {}).items() if result == "passed"}
    own = own._replace(tests=own.tests and {**(without(own, is_approved).tests or {}), **passed})
    judged = _compare(case, check.name, without(base, is_approved), own, bound and without(bound, is_approved))
    why = f"{judged.why}, but for changes to tests that were approved: {listing([*files, *overruled] or patterns)}"
    return Finding(check.name, "pass", why) if judged.level == "pass" else found


def _compare(case: Case, name: str, base: CheckRun, own: CheckRun, bound: CheckRun | None) -> Finding:
    if bound is None or (base.tests == {} and not bound.tests):
        return rules.judge_run(name, own, base, case.options.allow_failing)
    return rules.judge_both_ways(name, own, bound, base, case.options.allow_failing, case.contract.altered)


def _comparable(
    case: Case, check: Check, own: CheckRun, bound: CheckRun | None
) -> tuple[CheckRun, CheckRun, CheckRun | None]:
    """The baseline and these runs, with the same test under the same id in each."""
    base = case.baseline[check.name]
    if rules.gone_tests(own, bound or base):
        own = old_tests.under_old_names(own, bound or base, old_tests.renamed_tests(case.diff))
    if not rules.gone_tests(bound or own, base):
        return base, own, bound
    # With an empty commit on top, since a runner may choose the tests of whatever the last commit changed.
    git, start = case.workspace.task_git, case.claim.base
    second = case.runner.run(git.commit(git.tree(start), [start], "For verification only"), "base", [check], Needs())
    base, retitled = old_tests.steadied(base, second[check.name])
    return base, under_old_titles(own, base, retitled), bound and under_old_titles(bound, base, retitled)


_SCRIPT = "check"
_OWN_FOLDER = ".holdout"
SCRIPT_CHECK = Check("holdout", f"{_OWN_FOLDER}/{_SCRIPT}")


def read_holdout(folder: Path, root: Path, own: Sequence[Check]) -> tuple[list[Check], list[File]]:
    """A folder with an executable `check` is run as it is. Any other is laid over the checkout, for the `own` ones."""
    if (has_script := (folder / _SCRIPT).is_file()) and not os.access(folder / _SCRIPT, os.X_OK):
        raise UsageError(f"{folder / _SCRIPT} is not executable. Run chmod +x on it.")
    if not (held := [SCRIPT_CHECK] if has_script else list(filter(runs_tests, own))):
        raise UsageError(f"The project has no check to run {folder} with. Put an executable named {_SCRIPT} in it.")
    tests = next((name for name in ("tests", "test") if (root / name).is_dir()), None)

    def place(path: Path) -> str:
        if has_script:
            return f"{_OWN_FOLDER}/{path}"
        # A loose file goes where the runner looks, unless the project has one of its name at the top.
        return f"{tests}/{path}" if tests and len(path.parts) == 1 and not (root / path).exists() else str(path)

    files = (file for file in sorted(folder.rglob("*")) if file.is_file() and not set(file.parts) & set(CACHES))
    return held, [(place(one.relative_to(folder)), one.read_bytes(), one.stat().st_mode & 0o777) for one in files]


def find_holdout(runner: Runner) -> tuple[list[Check], list[File]]:
    folder = runner.workspace.options.holdout
    return read_holdout(Path(folder), runner.workspace.repository.root, runner.rulebook.checks) if folder else ([], [])


def holdout(case: Case, so_far: Found) -> Found:
    if not case.options.holdout or so_far.has_failed:
        return Found()
    (held, files), root = find_holdout(case.runner), case.workspace.repository.root
    commit, needs = case.contract.with_base_tests if so_far.passes_base_tests else (case.commit, case.contract.needs())
    runs = case.run(commit, "holdout", held, needs, files)
    replaces_tests = SCRIPT_CHECK in held or any((root / path).exists() for path, _, _ in files)
    did_run = replaces_tests or rules.ran_more(runs.values(), [*so_far.runs.values(), *case.baseline.values()])
    return Found([rules.judge_holdout([case.judge(name, run) for name, run in runs.items()], did_run)])


def held_out_witness(case: Case, so_far: Found) -> list[Finding]:
    """Held-out tests that pass on the commit show the task done, if they fail on the base."""
    if (HOLDOUT, "pass") not in [(one.name, one.level) for one in so_far.findings]:
        return []
    held, files = find_holdout(case.runner)
    runs = case.runner.run(case.claim.base, "holdout", held, Needs(), files)
    if not any(rules.fails_anew(run, case.baseline.get(name, CheckRun(0))) for name, run in runs.items()):
        return []
    return [Finding("witness", "pass", "the held-out checks fail on the base, and pass with the change")]


def holdout_as_accepted(case: Case, so_far: Found, accepted: str) -> Found:
    """They count against the combination only if the accepted work passes them alone."""
    if outcome((together := holdout(case, so_far)).findings) == "verified":
        return together
    alone = holdout(Case(case.runner, case.baseline, case.claim, accepted), Found())
    return together if outcome(alone.findings) == "verified" else Found()
