"""Running the checks on one commit: a clean checkout, the dependencies that its manifests name, a fresh sandbox.

The project's own installer syncs a copy of the user's folders, in a sandbox that holds the manifests and none of the
project's code. So the result depends on nothing that an agent or a check has done, and is kept under their digest.
"""

import math
import os
import re
import shlex
import shutil
import stat
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from ...rules import events
from ...rules.ecosystems.base import TO_REPORT, Install, Situation, joined
from ...rules.ecosystems.base import Needs as Needs
from ...rules.ecosystems.commands import fetch_command, installs_for, rebuild_command, setup_command
from ...rules.events import Purpose
from ...rules.folders import CACHES
from ...rules.formats.junit import MAX_REPORT_BYTES, parse_reports
from ...rules.formats.procedure import Check
from ...rules.formats.units import format_duration
from ...rules.text import listing, one_line
from ...rules.verdict.checks import CheckRun, helpful_part
from ...rules.verdict.failures import Observed, ran_no_test, signs_in
from ...sandbox.environment import allowed_variables
from ...sandbox.files import ensure_inside, read_inside, write_inside
from ...sandbox.policy import Connection, Mount, Network, ServiceError
from ...sandbox.process import Outcome, run
from .. import VERSION
from ..base.errors import Cancelled
from ..base.files import walk
from ..settings.rulebook import LARGEST, Folder, Rulebook, decoded
from ..workspace import carry
from ..workspace.blind import sealed
from ..workspace.checkout import bring_dependencies, check_out, installed
from ..workspace.environments import Environments
from ..workspace.git import Git
from ..workspace.services import with_services
from ..workspace.workspace import Workspace

_MOST_COMMITS = 30
_RETRIED, _GIVEN_UP = "It is tried again before the checks.", "The checks run with what you have installed."
_MEND = "To mend this, install them yourself, or let the sandbox reach the registry."
# A registry that is out of reach should not take minutes to say so.
_IMPATIENCE = """PIP_RETRIES=1 PIP_DISABLE_PIP_VERSION_CHECK=1
    npm_config_fetch_retry_mintimeout=500 npm_config_fetch_retry_maxtimeout=2000""".split()


class Site(NamedTuple):
    checkout: Path
    mounts: Sequence[Mount]
    setup: str  # to run before the checks
    builds: bool = False  # the setup may make something of the sources, and so must follow each edit
    has_services: bool = True


class Checkout(Folder):
    """A commit's files. Its links are followed only within it."""

    def content(self, path: str) -> bytes:
        return super().content(path) if self.real_path(path).startswith(f"{self.real_path('')}/") else b""


class Supplier:
    def __init__(self, runner: "Runner") -> None:
        self._runner, self._workspace, self._rulebook = runner, runner.workspace, runner.rulebook
        self._kept, self._last_change = Environments(self._workspace.folder.environments), cache(_last_change)
        self._failed: set[str] = set()  # the environments that could not be made

    def supply(self, commit: str, checkout: Path, needs: Needs, checks: Sequence[Check], purpose: Purpose) -> Site:
        """For a checkout in which nothing has run yet."""
        situation, commands, laid = self._situation(commit, needs, checkout), list[str](), list[str]()
        for install in installs_for(situation):
            folders = self._lay(install, checkout, purpose)
            if install.is_needed if folders is None else install.needs_code:
                commands.append(install.in_checkout)
            laid += folders or ()
        fetch = fetch_command(situation) if purpose in ("hidden", "holdout") else ""
        setup = setup_command(situation._replace(checks=[check.run for check in checks]), commands)
        command = joined(fetch, rebuild := rebuild_command(situation), setup)
        mounts = bring_dependencies(self._workspace, checkout, will_change=bool(command or needs.before), but=laid)
        return Site(checkout, mounts, command, bool(situation.setup or rebuild))

    def furnish(self, commit: str, checkout: Path) -> list[str]:
        """For an agent's new checkout of the base. Returns the folders that now stand in for the user's."""
        return self._furnish(self._situation(commit, Needs(), checkout), checkout, "base")

    def furnish_as(self, commit: str, needs: Needs, checkout: Path) -> list[str]:
        """The same, from the manifests of another commit than is checked out."""
        with self._workspace.scratch("manifests") as scratch:
            check_out(self._workspace, commit, scratch / "checkout")
            return self._furnish(self._situation(commit, needs, scratch / "checkout"), checkout, "hidden")

    def _furnish(self, situation: Situation, checkout: Path, purpose: Purpose) -> list[str]:
        laid = [path for install in installs_for(situation) for path in self._lay(install, checkout, purpose) or ()]
        carry.exclude(checkout, laid)
        return laid

    def _situation(self, commit: str, needs: Needs, checkout: Path) -> Situation:
        workspace, rulebook, files = self._workspace, self._rulebook, Checkout(checkout)
        project, checks = Folder(workspace.repository.root), [check.run for check in rulebook.checks]
        edits = partial(_edits, workspace.imports, commit, needs, files)
        return Situation(files, project, workspace.ignored, checks, rulebook.procedure.setup, needs, edits)

    def _lay(self, install: Install, checkout: Path, purpose: Purpose) -> list[str] | None:
        """Copy in the environment, making it first if need be. Returns the folders that differ from the user's."""
        own = [path for path in installed(self._workspace) if path in install.folders]
        if not install.alone or (self._rulebook.procedure.setup and not own):  # a new one is for the setup to make
            return None
        with self._kept.holding(key := self._key(install, own), self._runner.cancel):
            if not (self._kept.find(key) or key in self._failed):
                attempt = sha256(ascii((key, self._workspace.network)).encode()).hexdigest()
                if cause := self._kept.failures().get(attempt) or self._make(key, install, own, purpose):
                    self._failed.add(key)
                    is_retried = install.is_needed and self._rulebook.procedure.setup is None
                    what, then = listing(install.manifests) or "the manifests", _RETRIED if is_retried else _GIVEN_UP
                    self._runner.note(f"Installing the dependencies in {what} failed: {cause}. {then} {_MEND}")
                    # What the checks cannot do without is worth another try in the next task.
                    if not (install.is_needed or attempt in self._kept.failures()):
                        self._kept.add_failure(attempt, cause)
            if not (made := self._kept.find(key)):
                return None
            folders = [path for path in install.folders if carry.is_plain_folder(made, path)]
            self._workspace.copy_in(folders, checkout, source=made)
        self._kept.trim()
        return folders

    def _key(self, install: Install, own: Sequence[str]) -> str:
        workspace, options = self._workspace, self._workspace.options
        shown = [*(workspace.repository.root / path for path in own), *map(Path, options.lend)]
        programs = [(folder, Folder(Path(folder)).modified("")) for folder in os.get_exec_path()]
        around = programs, sorted(allowed_variables(os.environ, options.env).items()), workspace.backend.name
        stamps = [(path, self._last_change(path)) for path in shown]
        seen = VERSION, workspace.repository.root, install.alone, sorted(install.manifests.items()), stamps, around
        return sha256(ascii(seen).encode()).hexdigest()

    def _make(self, key: str, install: Install, own: Sequence[str], purpose: Purpose) -> str:
        """Returns the cause, if it fails."""
        workspace = self._workspace
        with workspace.scratch("install") as scratch:
            folder = scratch / "checkout"
            ensure_inside(folder, ".git", folder=True)
            for path, content in install.manifests.items():
                write_inside(folder, path, content)
            workspace.copy_in(own, folder)
            before = _files(folder, install.folders)
            site = Site(folder, workspace.mount_in([], folder), f"export {' '.join(_IMPATIENCE)}; {install.alone}")
            site = site._replace(has_services=False)
            if failed := self._runner.set_up(site, purpose):
                error = re.search(r"(?im)^.{0,8}\berr(?s:.*)", failed.output)  # from the first on, or else the end
                cause = one_line(error[0] if error else failed.output.strip()[-300:], 300)
                return cause.removesuffix(".") or "it gave no reason"
            if _files(folder, install.folders) == before:  # the user's will do, so no copy is kept
                (folder := scratch / "nothing").mkdir()
            elif not workspace.backend.keeps_paths:
                carry.relocate_virtualenvs(folder, install.folders, folder, workspace.repository.root)
            self._kept.add(key, folder)
        return ""


def _last_change(top: Path) -> int:
    return max((status.st_ctime_ns for _, status in walk(top, CACHES)), default=0)


def _files(root: Path, folders: Sequence[str]) -> dict[str, int]:
    """With their times. An installer leaves empty files as locks."""
    found = (entry for folder in folders for entry in walk(root / folder, CACHES))
    return {path: status.st_mtime_ns for path, status in found if status.st_size and not stat.S_ISDIR(status.st_mode)}


def _edits(
    git: Git, commit: str, needs: Needs, files: Checkout, paths: Sequence[str], since: float
) -> list[tuple[float, str, str]]:
    """The work's own come from `needs`, since an agent can give its commits any date."""
    edits = [(math.inf, decoded(before), files.text(path)) for path, before in needs.before if path in paths]
    if paths and since < math.inf:
        log = ["-c", "log.showRoot=false", "log", f"-{_MOST_COMMITS}", f"--max-age={int(since)}", "--format=%ct"]
        plain = ["-U0", "--text", "--no-color", "--no-ext-diff", "--no-textconv", "--no-show-signature", "--no-follow"]
        text = git.head_of_output(LARGEST, *log, *plain, commit, "--", *paths).decode(errors="replace")
        for when, patch in re.findall(r"(?m)^(\d+)\n((?:(?!\d).*\n)*+)", text.replace("\0", "")):
            went, came = ("\n".join(re.findall(rf"(?m)^[{sign}](?![{sign}]{{2}} )(.*)", patch)) for sign in "-+")
            edits.append((int(when), went, came))
    return edits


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
        self.log = log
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
            if failed:
                return {check.name: failed._replace(wants_report=check.wants_report) for check in checks}
            return {check.name: self.observe(check, purpose, site, hidden).run for check in checks}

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
        why = f"its setup failed ({one_line(site.setup)}): {done.stopped or f'exit code {done.exit_code}'}"
        return done._replace(stopped=why, wants_report=False, setup_failed=True) if done.exit_code else None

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
        if site.has_services:  # each check starts from what the setup has left in them
            services, is_setup = self.rulebook.procedure.services, check.run == site.setup
            policy = with_services(policy, workspace, services, scratch / "services", saves=is_setup)
        self._log.record(events.Check(check.name, purpose, "running"))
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
                raise ServiceError(self._log.mask(str(error))) from None
            outcome = Outcome(1, exceeded="a service did not start")
        if self.cancel.is_set():
            raise Cancelled
        seconds = round(time.monotonic() - began, 2)
        output = self._log.mask(log.read_bytes().decode(errors="replace"))
        too_slow = f"it did not finish within its time limit of {format_duration(check.timeout)}"
        stopped = too_slow if outcome.timed_out else outcome.exceeded
        result = CheckRun(outcome.exit_code, seconds, "", stopped, check.wants_report)
        seen = Observed(result, output, {}, outcome.timed_out)
        seen = with_results(seen, reports.source, workspace.seen_at(checkout), refusals, self._log.mask)
        if seen.run.tests is None and TO_REPORT in check.run:  # the project's own runner prints in another way
            seen = seen._replace(run=seen.run._replace(wants_report=False, report_problem="it printed no test results"))
        has_failed = result.exit_code or seen.run.named("failed", "broken")
        self._log.record(events.Check(check.name, purpose, "failed" if has_failed else "passed", seconds))
        return seen


_MOST_REPORTS = 50_000


def with_results(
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
    return seen._replace(run=run._replace(output=helpful_part(output), signs=signs), output=output, messages=messages)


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
