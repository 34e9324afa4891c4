"""Running the checker's hidden tests, and what they show. The work's code runs under them, so they are sealed."""

import stat
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from hashlib import sha256
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from ...rules.events import Requirement, RequirementResult
from ...rules.findings import Doubt, Finding
from ...rules.formats.procedure import Check
from ...rules.paths import CACHES
from ...rules.text import listing
from ...rules.verdict import requirements as rules
from ...rules.verdict.checks import CheckRun
from ...rules.verdict.contract import is_harness, is_test
from ...sandbox.files import remove_tree
from ...sandbox.policy import Mount
from ..base.files import walk
from ..base.worker import Background
from ..store.hidden import Files, Hidden, write_files
from ..workspace.blind import HIDDEN, TOOLS, BlindWorkspace
from .case import Case
from .installer import CHANGES
from .runner import File, Needs, Runner
from .serving import Browser

TIME_LIMIT = 300
_MOST_CHECKOUTS = 3  # the base, the work, and the work with the base's test set-up


class Subject(NamedTuple):
    """What the tests run on: a commit, with some files laid over it or taken away."""

    commit: str
    needs: Needs = Needs()
    added: tuple[File, ...] = ()
    removed: tuple[str, ...] = ()


class HiddenTests:
    """Each subject is checked out and set up once, and a result is used again while nothing has changed."""

    def __init__(self) -> None:
        self._checkouts: dict[Subject, _Prepared] = {}
        self._results: dict[tuple[Subject, bytes, str, int], CheckRun] = {}

    def run(
        self, runner: Runner, subject: Subject, requirements: Sequence[Requirement], files: Files, turn: int = 1
    ) -> dict[str, CheckRun]:
        """Each requirement's result, by its id. Another `turn` is a run of its own."""
        digest = sha256(ascii(sorted(files.items())).encode()).digest()
        keys = {one.id: (subject, digest, one.run, turn) for one in requirements if one.run}
        commands = {key[2]: name for name, key in reversed(keys.items()) if key not in self._results}
        checks = [Check(name, command, TIME_LIMIT) for command, name in reversed(commands.items())]
        runs = self._run_now(runner, subject, checks, files) if checks else {}
        for name, run in runs.items():
            if not (run.stopped or run.setup_failed):  # which may go otherwise next time
                self._results[keys[name]] = run
        return {name: self._results.get(key) or runs[commands[key[2]]] for name, key in keys.items()}

    def put_away(self, but: Subject | None = None) -> None:
        for subject in self._checkouts.keys() - {but}:
            self._checkouts.pop(subject).close()

    def _run_now(self, runner: Runner, subject: Subject, checks: Sequence[Check], files: Files) -> dict[str, CheckRun]:
        with ExitStack() as stack:
            prepared = self._checkouts.pop(subject, None) or _Prepared(runner, subject, checks)
            stack.push(prepared)
            if failed := prepared.failed_setup:
                return {check.name: failed for check in checks}
            with runner.workspace.scratch("hidden") as scratch:
                write_files(scratch / "tests", files)
                tests, checkout, workspace = Mount(scratch / "tests", HIDDEN), prepared.checkout, runner.workspace
                if app := runner.rulebook.procedure.app:
                    more = Browser(workspace.options.browser).lay_into(tests.source / TOOLS, workspace.backend, app.run)
                    checkout = checkout._replace(mounts=[*checkout.mounts, *more])
                runs = {check.name: runner.observe(check, "hidden", checkout, tests).run for check in checks}
            if prepared.tidy():
                self._checkouts[subject] = prepared
                for unused in list(self._checkouts)[:-_MOST_CHECKOUTS]:
                    self._checkouts.pop(unused).close()
                stack.pop_all()
        return runs


class CheckerRuns(NamedTuple):
    """The checker's own runs of its tests, in one phase."""

    tests: HiddenTests
    runner: Runner
    base: str
    work: Subject | BlindWorkspace  # the maker's in a review, and otherwise the checker's own copy

    def on_base(self, some: Sequence[Requirement], files: Files) -> dict[str, CheckRun]:
        return self.tests.run(self.runner, Subject(self.base), some, files)

    def on_work(self, some: Sequence[Requirement], files: Files) -> dict[str, CheckRun]:
        work = self.work if isinstance(self.work, Subject) else Subject(self.base, Needs(), *self.work.edits())
        return self.tests.run(self.runner, work, some, files)


class _Prepared(ExitStack):
    def __init__(self, runner: Runner, subject: Subject, checks: Sequence[Check]) -> None:
        super().__init__()
        with ExitStack() as stack:
            served = [*runner.rulebook.checks, *checks]
            self.checkout = stack.enter_context(
                runner.checkout(subject.commit, "hidden", served, subject.needs, subject.added)
            )
            for path in subject.removed:
                remove_tree(self.checkout.folder / path)
            self.failed_setup = runner.set_up(self.checkout, "hidden")
            self._prepared = self._stamps()
            self.push(stack.pop_all())

    def tidy(self) -> bool:
        """Remove what the tests have added, but for caches. Returns whether it is as it was prepared."""
        now = self._stamps()
        if not self._prepared.items() <= now.items():
            return False
        for path in now.keys() - self._prepared.keys():
            remove_tree(Path(path))
        return True

    def _stamps(self) -> dict[str, int]:
        """A file's change time, which no process can set, and a folder's mode."""
        folder = self.checkout.folder
        found = (*walk(folder, CACHES), *walk(folder.with_name(CHANGES), CACHES))
        return {path: seen.st_mode if stat.S_ISDIR(seen.st_mode) else seen.st_ctime_ns for path, seen in found}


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
