"""Running the checker's hidden tests. The work's own code runs under them, so nothing may leave that sandbox."""

import stat
from collections.abc import Sequence
from contextlib import ExitStack
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from ...rules.events import Requirement
from ...rules.formats.procedure import Check
from ...rules.paths import CACHES
from ...rules.verdict.checks import CheckRun
from ...sandbox.files import remove_tree
from ...sandbox.policy import Mount
from ..base.files import walk
from ..store.hidden import Files, write_files
from ..workspace.blind import HIDDEN, TOOLS, BlindWorkspace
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
