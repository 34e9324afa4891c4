"""Running the checks on one commit: a clean checkout, the dependencies that its manifests name, a fresh sandbox."""

import os
import shlex
import shutil
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace

from ...rules import events
from ...rules.ecosystems.base import TO_REPORT
from ...rules.ecosystems.base import Needs as Needs
from ...rules.events import Purpose
from ...rules.formats.junit import MAX_REPORT_BYTES, parse_reports
from ...rules.formats.procedure import Check
from ...rules.text import format_duration, one_line
from ...rules.verdict.checks import CheckRun, Observed, ran_no_test, signs_in, with_output
from ...sandbox.files import read_inside, write_inside
from ...sandbox.policy import Connection, Mount, Network, ServiceError
from ...sandbox.process import Finish, run
from ..base.errors import Cancelled
from ..settings.rulebook import Rulebook
from ..workspace.blind import sealed
from ..workspace.checkout import check_out
from ..workspace.services import with_services
from ..workspace.workspace import Workspace
from .installer import Checkout, Installer, Log

File = tuple[str, bytes, int]  # its path, content and mode
_MAX_OUTPUT = 1024 * 1024
_SETUP_TIME_LIMIT = 30 * 60
# Otherwise one file that does not load yet hides every other test from the baseline, or is not reported.
_ENVIRONMENT = {
    "CI": "true",
    "PYTEST_ADDOPTS": "--continue-on-collection-errors",
    "JEST_JUNIT_REPORT_TEST_SUITE_ERRORS": "true",
}


class Runner:
    def __init__(self, workspace: Workspace, rulebook: Rulebook, log: Log, cancel: threading.Event) -> None:
        self.workspace, self.rulebook = workspace, rulebook
        self.log, self.cancel = log, cancel
        self.installer = Installer(workspace, rulebook, log, cancel, self.set_up)
        self.all_checks = rulebook.checks  # the baseline takes some out of `rulebook`
        self.has_clashed = False  # a check failed beside another run, and passed alone
        self.surroundings: str | None = None  # a digest of what the checks saw beside the commit, at the baseline

    def run(
        self, commit: str, purpose: Purpose, checks: Sequence[Check], needs: Needs, overlay: Iterable[File] = ()
    ) -> dict[str, CheckRun]:
        is_held_out = self._is_held_out(purpose)
        with self.checkout(commit, purpose, checks, needs, () if is_held_out else overlay) as checkout:
            failed = self.set_up(checkout, purpose)
            for path, content, mode in overlay if is_held_out else ():
                write_inside(checkout.folder, path, content, mode)
            if failed:
                return {check.name: failed._replace(wants_report=check.wants_report) for check in checks}
            return {check.name: self.observe(check, purpose, checkout).run for check in checks}

    @contextmanager
    def checkout(
        self, commit: str, purpose: Purpose, checks: Sequence[Check], needs: Needs, overlay: Iterable[File]
    ) -> Iterator[Checkout]:
        workspace = self.workspace
        with workspace.scratch(purpose) as scratch:
            mounts = check_out(workspace, commit, folder := scratch / "checkout")
            for path, content, mode in overlay:
                write_inside(folder, path, content, mode)
            checkout = self.installer.prepare(commit, folder, needs, checks, purpose)
            yield checkout._replace(mounts=[*mounts, *checkout.mounts])

    def _is_held_out(self, purpose: Purpose) -> bool:
        """The work's own code can read the user's held-out tests, so they come after the setup, and get no network."""
        return purpose == "holdout" and not self.workspace.network.is_open

    def set_up(self, checkout: Checkout, purpose: Purpose) -> CheckRun | None:
        """What stands for each check's run, if the setup fails."""
        if not checkout.setup:
            return None
        done = self.observe(Check("setup", checkout.setup, _SETUP_TIME_LIMIT), purpose, checkout).run
        why = f"its setup failed ({one_line(checkout.setup)}): {done.stopped or f'exit code {done.exit_code}'}"
        return done._replace(stopped=why, wants_report=False, setup_failed=True) if done.exit_code else None

    def observe(self, check: Check, purpose: Purpose, checkout: Checkout, hidden: Mount | None = None) -> Observed:
        """`hidden` holds the checker's tests, and a check that sees them has no network."""
        workspace, scratch = self.workspace, checkout.folder.parent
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
        policy = workspace.policy(checkout.folder, scratch, mounts=[*checkout.mounts, reports], env=_ENVIRONMENT)
        policy = sealed(policy, hidden, workspace.backend) if hidden else policy
        if self._is_held_out(purpose) and check.run != checkout.setup:
            policy = replace(policy, network=Network("none"))
        if checkout.has_services:  # each check starts from what the setup has left in them
            services, is_setup = self.rulebook.procedure.services, check.run == checkout.setup
            policy = with_services(policy, workspace, services, scratch / "services", saves=is_setup)
        self.log.record(events.Check(check.name, purpose, "running"))
        began = time.monotonic()
        try:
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
        except ServiceError as error:
            if purpose not in ("witness", "gutting", "canary"):  # which break the project's code on purpose
                raise ServiceError(self.log.mask(str(error))) from None
            outcome = Finish(1, exceeded="a service did not start")
        if self.cancel.is_set():
            raise Cancelled
        seconds = round(time.monotonic() - began, 2)
        output = self.log.mask(log.read_bytes().decode(errors="replace"))
        too_slow = f"it did not finish within its time limit of {format_duration(check.timeout)}"
        stopped = too_slow if outcome.timed_out else outcome.exceeded
        result = CheckRun(outcome.exit_code, seconds, "", stopped, check.wants_report)
        seen = Observed(result, output, {}, outcome.timed_out)
        seen = _with_results(seen, reports.source, workspace.seen_at(checkout.folder), refusals, self.log.mask)
        if seen.run.tests is None and TO_REPORT in check.run:  # the project's own runner prints in another way
            seen = seen._replace(run=seen.run._replace(wants_report=False, report_problem="it printed no test results"))
        has_failed = result.exit_code or seen.run.named("failed", "broken")
        self.log.record(events.Check(check.name, purpose, "failed" if has_failed else "passed", seconds))
        return seen


_MOST_REPORTS = 50_000


def _with_results(
    seen: Observed, folder: Path, ran_in: Path, refusals: Sequence[str], mask: Callable[[str], str]
) -> Observed:
    """The folder was empty when the check began, so whatever is in it is fresh."""
    run, output, messages, texts = seen.run, seen.output, dict[str, str](), dict[str, str]()
    if run.wants_report:
        try:
            reports = _read(folder)
            run = run._replace(tests=parse_reports(reports, str(ran_in), messages, texts)) if reports else run
        except ValueError as error:
            run = run._replace(report_problem=str(error))
    elif not run.exit_code and ran_no_test(output):
        run = run._replace(tests={})
    if run.tests and (flaky := run.named("flaky")):
        run = run._replace(tests={**run.tests, **dict.fromkeys(flaky, "passed")}, flaky=flaky)
    # Some runners tell either the terminal or the report.
    untold = (f"FAILED {test}\n{text}" for test, text in texts.items() if not _is_told(test, text, output))
    output += mask("".join(f"\n{failure}" for failure in untold))
    # Tests that pass or are skipped may speak of missing things too.
    is_explained = texts and all(texts.values()) and not run.named("broken")
    about_failures = mask("\n".join([*texts.values(), *messages.values()])) if is_explained else output
    signs = signs_in(about_failures, refusals) if run.exit_code else ()
    return seen._replace(run=with_output(run, output)._replace(signs=signs), output=output, messages=messages)


def _is_told(test: str, text: str, output: str) -> bool:
    return test.rpartition("::")[2][-20:] in output or text.strip().rpartition("\n")[2] in output


def _read(folder: Path) -> list[bytes]:
    folder.chmod(0o700)
    names = sorted(one for one in os.listdir(folder) if one.partition(".~")[0].endswith(".xml"))  # or a numbered copy
    if len(names) > _MOST_REPORTS:
        raise ValueError(f"it wrote more than {_MOST_REPORTS:,} reports")
    reports, room = [], MAX_REPORT_BYTES
    for name in names:
        if (report := read_inside(folder, name, room)) is None:
            raise ValueError(f"its report is no file, or is over {MAX_REPORT_BYTES // 2**20} MB")
        reports.append(report)
        room -= len(report)
    return reports
