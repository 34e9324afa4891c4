"""What the witness, gutting and the canary share: the change, its tests, and runs of them with files altered."""

import re
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from functools import cached_property

from ...rules.ecosystems import selection
from ...rules.ecosystems.edits import Edited, Target, stem
from ...rules.ecosystems.grammar import Way
from ...rules.ecosystems.syntax import changed_functions, parse
from ...rules.events import Purpose
from ...rules.formats.procedure import Check
from ...rules.verdict import proof as rules
from ...rules.verdict.checks import CheckRun
from ...rules.verdict.failures import How, Observed, failures
from ...rules.verdict.harness import is_test
from ...rules.verdict.proof import TestId, Written
from .bench import Bench, Files
from .case import Case
from .contract import MOST_READ
from .runner import Site

_MOST_FILES, _MOST_BYTES = 1000, 64 * 1024 * 1024


class Trials:
    def __init__(self, case: Case, own: Mapping[str, CheckRun]) -> None:
        """`own`: the checks' runs on the commit."""
        self.case, self.own, self._contract = case, own, case.contract
        self._bench = Bench(case.runner, case.contract, self._site)
        self.checks = [
            check._replace(run=selection.without_linters(check.run), timeout=min(check.timeout, rules.time_limit(run)))
            for check in case.checks
            if selection.runs_tests(check) and ((run := own[check.name]).named("passed") or not run.exit_code)
        ]
        product = sorted(self._contract.product, key=lambda path: not path.endswith(selection.SOURCE_SUFFIXES))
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
            check = check._replace(run=selection.without_early_stop(check.run))
        return self._bench.run(check, purpose, laid, fresh=self.is_careful, commit=commit)

    def close(self) -> None:
        self._bench.close()

    def _site(self, commit: str | None, purpose: Purpose) -> AbstractContextManager[Site]:
        case = self.case
        return case.runner.site(commit or case.commit, purpose, case.checks, case.contract.needs(), case.outputs())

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

    def sources_of(self, test: TestId) -> list[Written]:
        return rules.sources_of(test[1], (source for path in self.likely for source in self.tests_in(path)))

    def is_changed(self, test: TestId) -> bool:
        """Whether it is new, was edited or failed before. If nothing tells, that must be assumed."""
        before, name = self.case.baseline[test[0]], test[1]
        did_not_pass = before.exit_code if before.tests is None else before.tests.get(name) != "passed"
        return bool(not name or did_not_pass or rules.sources_of(name, self._changed_tests))

    @cached_property
    def _changed_tests(self) -> list[Written]:
        return [source for path in self.likely for source in self.tests_in(path) if source.is_changed]

    @cached_property
    def test_files(self) -> list[str]:
        return list(filter(selection.is_test_file, self._contract.paths))

    @cached_property
    def likely(self) -> list[str]:
        """The files with tests that changed or failed before, and those named after the changed code."""
        failed = selection.files_of(" ".join(self._failed_before), self.test_files)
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
            if path.endswith(selection.SOURCE_SUFFIXES)
        )

    @property
    def unlikely(self) -> list[str]:
        """The test files that are taken away, to save time."""
        return [] if self.is_careful else self._unlikely

    @cached_property
    def _unlikely(self) -> list[str]:
        is_quick = rules.is_quick(self.own[check.name] for check in self.checks)
        # Any test may use a changed helper or data file, and any may be the one that failed.
        is_placed = all(map(selection.is_test_file, self.altered_tests)) and selection.all_have_files(
            self._failed_before, self.test_files
        )
        if is_quick or not (is_placed and self.likely):
            return []
        commands = "\n".join([*(check.run for check in self.checks), *map(self.text, selection.RECIPES)])
        return selection.spare_files(self.test_files, self.likely, commands, self.text)

    @cached_property
    def _failed_before(self) -> list[str]:
        runs = [self.case.baseline[check.name] for check in self.checks]
        return [test for run in runs if run.exit_code for test in run.named("failed", "broken") or [""]]

    @cached_property
    def _recipes(self) -> Files:
        found = ((path, self._contract.after(path)) for path in selection.RECIPES)
        return {path: selection.recipe_without_linters(path, content) for path, content in found if content}
