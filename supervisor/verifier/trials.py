"""What the witness, gutting and the canary share: the change, its tests, and runs of them with files altered."""

import os
import random
import re
import stat
import string
import time
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from functools import cached_property

from ...rules.ecosystems import RECIPES, SOURCE_SUFFIXES, edits
from ...rules.ecosystems.base import stem
from ...rules.ecosystems.ecosystem import Way
from ...rules.ecosystems.edits import Edited, Target
from ...rules.ecosystems.syntax import changed_functions, parse
from ...rules.events import Purpose
from ...rules.formats.procedure import Check
from ...rules.verdict import proof as rules
from ...rules.verdict.checks import CheckRun, How, Observed, failures
from ...rules.verdict.contract import is_test
from ...rules.verdict.proof import TestId, Written
from ...sandbox.files import read_inside, write_inside
from ..settings.rulebook import LARGEST
from .case import MOST_READ, Case
from .installer import Checkout

Files = Mapping[str, bytes | None]  # None: no such file


class TrialCheckout(ExitStack):
    def __init__(self, case: Case) -> None:
        super().__init__()
        self._case = case
        self._checkout: Checkout | None = None
        self.builds = False  # its setup may make something of the sources
        self.guts_without_setup = False  # all the same, in what the setup made for the run before
        self._laid: Files = {}
        self._originals: dict[str, tuple[bytes | None, int]] = {}
        self._stamps: dict[str, float] = {}
        self._first_run = 0.0  # no file that is as it was checked out is newer

    def run(self, check: Check, purpose: Purpose, files: Files, *, fresh: bool, commit: str | None = None) -> Observed:
        """Another `commit` than the case's needs `fresh`, and so does the run after it."""
        case, runner = self._case, self._case.runner
        # A test that fails on the old code only beside what was built from the new is no witness.
        needs_setup = self.builds and not (purpose == "gutting" and self.guts_without_setup)
        if self._checkout and not (fresh or needs_setup):
            self._lay(self._checkout, files)
            return runner.observe(check, purpose, self._checkout)
        self.close()
        self._checkout = None
        self._laid, self._originals, self._stamps, self._first_run = {}, {}, {}, 0.0
        new = runner.checkout(commit or case.commit, purpose, case.checks, case.contract.needs(), case.outputs())
        checkout = self.enter_context(new)
        self.builds = checkout.builds
        self._lay(checkout, files)
        if failed := runner.set_up(checkout, purpose):
            return Observed(failed)
        self._checkout, self._first_run = checkout, time.time()
        return runner.observe(check, purpose, checkout)

    def _lay(self, checkout: Checkout, files: Files) -> None:
        for path in files.keys() - self._originals.keys():
            self._remember(checkout, path)
        laid = {path: content for path, content in files.items() if path in self._originals}
        wanted = {path: self._originals[path][0] for path in self._laid} | laid
        for path, content in sorted(wanted.items(), key=lambda item: item[1] is not None):
            if content != self._laid.get(path, self._originals[path][0]):
                self._write(checkout, path, content)
        self._laid = laid

    def _remember(self, checkout: Checkout, path: str) -> None:
        """What could not be put back, such as a link or whatever lies behind one, is never altered."""
        file = checkout.folder.resolve() / path
        if (content := read_inside(checkout.folder, path, LARGEST)) is not None:
            self._originals[path] = content, stat.S_IMODE(file.lstat().st_mode)
        elif os.path.realpath(file) == str(file) and not os.path.lexists(file):
            self._originals[path] = None, 0o755 if (self._case.contract.before(path) or b"")[:2] == b"#!" else 0o644

    def _write(self, checkout: Checkout, path: str, content: bytes | None) -> None:
        # Afterwards every folder on the way is a real one, and nothing runs that could change that.
        write_inside(checkout.folder, path, content or b"", self._originals[path][1])
        file = checkout.folder / path
        if content is None:
            file.unlink()
            with suppress(OSError):  # Python would import an empty folder
                for folder in file.parents[: path.count("/")]:
                    folder.rmdir()
            return
        # Bytecode and build caches go by the time, and Python's by whole seconds.
        stamp = self._stamps[path] = max(time.time(), int(self._stamps.get(path, self._first_run)) + 1)
        os.utime(file, (stamp, stamp), follow_symlinks=False)


_MOST_FILES, _MOST_BYTES = 1000, 64 * 1024 * 1024


class Trials:
    def __init__(self, case: Case, own: Mapping[str, CheckRun]) -> None:
        """`own`: the checks' runs on the commit."""
        self.case, self.own, self._contract = case, dict(own), case.contract
        self.canary = rules.Canary(random_name(), random_name())
        self.checkout = TrialCheckout(case)
        self.checks = [  # beyond its time limit, a run with altered code counts as hung
            check._replace(run=edits.without_linters(check.run), timeout=min(check.timeout, 10 + 3 * run.seconds))
            for check in case.checks
            if edits.runs_tests(check)
            and not check.when
            and ((run := own[check.name]).named("passed") or not run.exit_code)
        ]
        product = sorted(self._contract.product, key=lambda path: not path.endswith(SOURCE_SUFFIXES))
        self._edited, room = list[Edited](), _MOST_BYTES
        for path in product[:_MOST_FILES]:
            old, new = self._contract.before(path), self._contract.after(path)
            self._edited.append(Edited(path, old, new))
            if (room := room - len(old or b"") - len(new or b"")) < 0:
                break
        self.is_too_large = len(self._edited) < len(product)
        self.edits = [edit for edit in self._edited if edit.matters]
        self.targets = [target for edit in self.edits for target in edit.targets if not self.is_too_large]
        self.altered_tests = [path for path in self._contract.altered if is_test(path)]
        self.changes_tests = bool(self.altered_tests) or any(edit.changes_tests for edit in self._edited)
        self.is_careful = False  # each run has all the tests and a new checkout
        self._written: dict[str, list[Written]] = {}

    def run(
        self, check: Check, purpose: Purpose, files: Files, *, whole: bool = False, commit: str | None = None
    ) -> Observed:
        taken_away = dict.fromkeys(() if whole else self.unlikely)
        laid = files if commit else {**self._recipes, **taken_away, **files}
        if purpose != "canary":  # a forger should meet the command that it knows
            check = check._replace(run=edits.without_early_stop(check.run))
        return self.checkout.run(check, purpose, laid, fresh=self.is_careful, commit=commit)

    def run_all(self, purpose: Purpose, files: Files, *, whole: bool = False) -> dict[str, Observed]:
        return {check.name: self.run(check, purpose, files, whole=whole) for check in self.checks}

    def failures(self, seen: Mapping[str, Observed]) -> dict[TestId, How]:
        return {(name, test): how for name in seen for test, how in failures(seen[name], self.own[name]).items()}

    def without_the_change(self) -> Files:
        return {edit.path: edit.as_it_was for edit in self.edits if len(edit.old or b"") < MOST_READ}

    def rewritten(self, ways: Iterable[tuple[Target, Way]]) -> Files:
        by_path: dict[str, list[tuple[Target, Way]]] = {}
        for target, way in ways:
            by_path.setdefault(target.path, []).append((target, way))
        return {edit.path: edit.rewritten(by_path[edit.path]) for edit in self.edits if edit.path in by_path}

    def text(self, path: str) -> str:
        return (self._contract.after(path) or b"").decode(errors="replace")

    def tests_in(self, path: str) -> list[Written]:
        if path not in self._written:
            was, now = (
                parse(path, read(path) or b"", is_test_file=is_test(path))
                for read in (self._contract.before, self._contract.after)
            )
            changed = {new.span for _, new in changed_functions(was, now) if new}
            tests = [function for function in now.functions if function.is_test] if now else []
            self._written[path] = [rules.written(now, test, test.span in changed) for test in tests if now]
        return self._written[path]

    def added_lines(self, paths: Iterable[str]) -> str:
        added = list[bytes]()
        for path in paths:
            old, new = self._contract.before(path) or b"", self._contract.after(path) or b""
            added += set(new.splitlines()) - set(old.splitlines())
        return b"\n".join(added).decode(errors="replace")

    def sources_of(self, test: TestId) -> list[Written]:
        return rules.sources_of(test[1], (source for path in self.likely for source in self.tests_in(path)))

    def is_changed(self, test: TestId) -> bool:
        """Whether it is new, was edited or failed before. If nothing tells, that must be assumed."""
        before, name = self.case.baseline[test[0]], test[1]
        did_not_pass = before.exit_code if before.tests is None else before.tests.get(name) != "passed"
        changed = (source for path in self.likely for source in self.tests_in(path) if source.is_changed)
        return bool(not name or did_not_pass or rules.sources_of(name, changed))

    @cached_property
    def test_files(self) -> list[str]:
        return list(filter(edits.is_test_file, self._contract.paths))

    @cached_property
    def likely(self) -> list[str]:
        """The files with tests that changed or failed before, and those named after the changed code."""
        failed = edits.files_of(" ".join(self._failed_before), self.test_files)
        stems = {stem(edit.path) for edit in self.edits}
        namesakes = (path for path in self.test_files if re.sub("^test_|_test$", "", stem(path)) in stems)
        inline = (edit.path for edit in self._edited if edit.changes_tests)
        present = set(self._contract.paths)
        return [path for path in dict.fromkeys([*self.altered_tests, *inline, *failed, *namesakes]) if path in present]

    @cached_property
    def test_text(self) -> str:
        """Of the likely tests."""
        return "\n".join(
            self.text(path) if is_test(path) else "\n".join(test.text for test in self.tests_in(path))
            for path in self.likely[:100]
            if path.endswith(SOURCE_SUFFIXES)
        )

    @property
    def unlikely(self) -> list[str]:
        """The test files that are taken away, to save time."""
        return [] if self.is_careful else self._unlikely

    @cached_property
    def _unlikely(self) -> list[str]:
        is_quick = rules.is_quick(self.own[check.name] for check in self.checks)
        # Any test may use a changed helper or data file, and any may be the one that failed.
        is_placed = all(map(edits.is_test_file, self.altered_tests))
        stems = set(map(stem, self.test_files))
        is_placed &= not any(stems.isdisjoint(re.findall(r"[\w-]+", test)) for test in self._failed_before)
        if is_quick or not (is_placed and self.likely):
            return []
        commands = "\n".join([*(check.run for check in self.checks), *map(self.text, RECIPES)])
        return edits.needless_files(self.test_files, self.likely, commands, self.text)

    @cached_property
    def _failed_before(self) -> list[str]:
        runs = [self.case.baseline[check.name] for check in self.checks]
        return [test for run in runs if run.exit_code for test in run.named("failed", "broken") or [""]]

    @cached_property
    def _recipes(self) -> Files:
        found = ((path, self._contract.after(path)) for path in RECIPES)
        return {path: RECIPES[path].edited(content, edits.without_linters) for path, content in found if content}


class Unsure(Exception):
    """The early trials cannot tell this without the checks' own results, or with other runs beside them."""


class EarlyTrials(Trials):
    """While the checks still run on the commit. They take it that every test passes there."""

    def __init__(self, case: Case) -> None:
        super().__init__(case, {name: CheckRun(0, run.seconds, tests={}) for name, run in case.baseline.items()})
        for name, run in case.baseline.items():
            self._expect(name, run)
        self.checkout.guts_without_setup = True

    def run(
        self, check: Check, purpose: Purpose, files: Files, *, whole: bool = False, commit: str | None = None
    ) -> Observed:
        if self.is_careful or (seen := super().run(check, purpose, files, whole=whole)).timed_out:
            raise Unsure
        if purpose != "gutting":
            self._expect(check.name, seen.run)
        return seen

    def run_all(self, purpose: Purpose, files: Files, *, whole: bool = False) -> dict[str, Observed]:
        seen, checkout = super().run_all(purpose, files, whole=whole), self.checkout
        # Where an edit breaks nothing, the tests may be reading what the setup made of the file before.
        if purpose == "gutting" and checkout.guts_without_setup and checkout.builds and not self.failures(seen):
            checkout.guts_without_setup = False
            return super().run_all(purpose, files, whole=whole)
        return seen

    def _expect(self, check: str, run: CheckRun) -> None:
        tests = (test for test in run.named("passed", "failed") if self.canary.failing not in test)
        known = self.own[check].tests or {}
        self.own[check] = self.own[check]._replace(tests={**known, **dict.fromkeys(tests, "passed")})


def random_name() -> str:
    return "".join(random.SystemRandom().choices(string.ascii_lowercase, k=12))
