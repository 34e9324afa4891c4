"""Running the checks on one commit: a clean checkout, the user's own dependencies, a fresh sandbox."""

import os
import shlex
import shutil
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

from msgspec.structs import replace

from ...rules import events
from ...rules.ecosystems.base import TO_REPORT
from ...rules.events import Purpose
from ...rules.formats.procedure import Check
from ...rules.verdict import checks as rules
from ...rules.verdict.checks import CheckRun
from ...rules.verdict.failures import Observed
from ...sandbox.files import write_inside
from ...sandbox.policy import Connection, Mount, Network
from ...sandbox.process import run
from ..base.errors import Cancelled
from ..settings.rulebook import Rulebook
from ..workspace.checkout import check_out
from ..workspace.sealed import sealed
from ..workspace.workspace import Workspace
from .reports import with_results
from .setup import Needs, Supplier
from .setup import Site as Site

File = tuple[str, bytes, int]  # its path, content and mode
_MAX_OUTPUT = 1024 * 1024
_SETUP_TIME_LIMIT = 30 * 60
# Otherwise one file that does not load yet hides every other test from the baseline, or is not reported.
_ENVIRONMENT = {
    "CI": "true",
    "PYTEST_ADDOPTS": "--continue-on-collection-errors",
    "JEST_JUNIT_REPORT_TEST_SUITE_ERRORS": "true",
}


class Log(Protocol):
    mask: Callable[[str], str]

    def record(self, body: events.Body) -> object: ...


class Runner:
    def __init__(self, workspace: Workspace, rulebook: Rulebook, log: Log, cancel: threading.Event) -> None:
        self.workspace, self.rulebook = workspace, rulebook
        self._log, self.cancel = log, cancel
        self.supplier = Supplier(self)
        self.all_checks = rulebook.checks  # the baseline takes some out of `rulebook`
        self.has_clashed = False  # a check failed beside another run, and passed alone
        self.surroundings: str | None = None  # a digest of what the checks saw beside the commit, at the baseline

    def note(self, text: str) -> None:
        self._log.record(events.Note(text))

    def run(
        self,
        commit: str,
        purpose: Purpose,
        checks: Sequence[Check],
        needs: Needs,
        overlay: Iterable[File] = (),
        hidden: Mount | None = None,
    ) -> dict[str, CheckRun]:
        """`hidden` holds the checker's tests. The setup does not see it, and the checks that do have no network."""
        is_held_out = self._is_held_out(purpose)
        with self.site(commit, purpose, checks, needs, () if is_held_out else overlay) as site:
            failed = self.set_up(site, purpose)
            for path, content, mode in overlay if is_held_out else ():
                write_inside(site.checkout, path, content, mode)
            return {
                check.name: failed._replace(wants_report=check.wants_report)
                if failed
                else self.observe(check, purpose, site, hidden).run
                for check in checks
            }

    @contextmanager
    def site(
        self, commit: str, purpose: Purpose, checks: Sequence[Check], needs: Needs, overlay: Iterable[File]
    ) -> Iterator[Site]:
        workspace = self.workspace
        with workspace.scratch(purpose) as scratch:
            mounts = check_out(workspace, commit, checkout := scratch / "checkout")
            for path, content, mode in overlay:
                write_inside(checkout, path, content, mode)
            site = self.supplier.supply(commit, checkout, needs, checks, purpose)
            yield site._replace(mounts=[*mounts, *site.mounts])

    def _is_held_out(self, purpose: Purpose) -> bool:
        """The work's own code can read the user's held-out tests, so they come after the setup, and get no network."""
        return purpose == "holdout" and not self.workspace.network.is_open

    def set_up(self, site: Site, purpose: Purpose) -> CheckRun | None:
        """What stands for each check's run, if the setup fails."""
        if not site.setup:
            return None
        done = self.observe(Check("setup", site.setup, _SETUP_TIME_LIMIT), purpose, site).run
        return rules.after_failed_setup(done, site.setup, False) if done.exit_code else None

    def observe(self, check: Check, purpose: Purpose, site: Site, hidden: Mount | None = None) -> Observed:
        workspace, checkout, scratch, mounts = self.workspace, site.checkout, site.checkout.parent, site.mounts
        log, refusals = scratch / "output", list[str]()

        def on_connection(connection: Connection) -> None:
            refusals.extend([connection.why] if connection.why and not connection.allowed else [])
            if workspace.on_connection:
                workspace.on_connection(connection)

        reports = Mount(scratch / f"reports-{os.urandom(4).hex()}", Path("/run/hguard-reports"), "write")
        reports.source.mkdir()
        command = check.run.replace("{junit}", shlex.quote(str(workspace.backend.seen_at(reports) / "junit.xml")))
        # A failure counts on any line, and behind a pipe.
        shell = ["bash", "-eo", "pipefail", "-c"] if shutil.which("bash") else ["sh", "-ec"]
        policy = workspace.policy(checkout, scratch, mounts=[*mounts, reports], env=_ENVIRONMENT)
        policy = sealed(policy, hidden, workspace.backend) if hidden else policy
        if self._is_held_out(purpose) and check.run != site.setup:
            policy = replace(policy, network=Network("none"))
        self._log.record(events.Check(check.name, purpose, "running"))
        began = time.monotonic()
        outcome = run(
            workspace.backend,
            policy,
            [*shell, command],
            timeout=check.timeout,
            stdout=log,
            max_output=_MAX_OUTPUT,
            cancel=self.cancel,
            on_connection=on_connection,
        )
        if self.cancel.is_set():
            raise Cancelled
        seconds = round(time.monotonic() - began, 2)
        output = self._log.mask(log.read_bytes().decode(errors="replace"))
        stopped = rules.timed_out(check.timeout) if outcome.timed_out else outcome.exceeded
        result = CheckRun(outcome.exit_code, seconds, "", stopped, check.wants_report)
        seen = Observed(result, output, {}, outcome.timed_out)
        seen = with_results(seen, reports.source, workspace.seen_at(checkout), refusals, self._log.mask)
        if seen.run.tests is None and TO_REPORT in check.run:  # the project's own runner prints in another way
            seen = seen._replace(run=seen.run._replace(wants_report=False, report_problem="it printed no test results"))
        has_failed = result.exit_code or seen.run.named("failed", "broken")
        self._log.record(events.Check(check.name, purpose, "failed" if has_failed else "passed", seconds))
        return seen
