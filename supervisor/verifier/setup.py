"""Giving a checkout the dependencies that its manifests name, and the commands to run before its checks.

What the user's own folders lack is installed into a copy of them, in a sandbox that holds the manifests and none of the
project's code. So the result depends on nothing that an agent or a check has done, and can be kept for other commits.
"""

import os
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple, Protocol

from ...rules import events
from ...rules.ecosystems import ECOSYSTEMS
from ...rules.ecosystems.base import Needs as Needs
from ...rules.ecosystems.base import Setup
from ...rules.ecosystems.commands import fetch_command, installs_for, setup_command
from ...rules.ecosystems.installing.base import Install, Situation, joined
from ...rules.events import Body, Purpose
from ...rules.folders import CACHES
from ...rules.formats.procedure import Check
from ...rules.text import one_line
from ...sandbox.environment import allowed_variables
from ...sandbox.files import ensure_inside, write_inside
from ...sandbox.policy import Mount
from ...sandbox.process import run
from .. import VERSION
from ..base.errors import Cancelled
from ..base.files import walk
from ..settings.rulebook import Rulebook
from ..workspace import carry
from ..workspace.checkout import check_out
from ..workspace.dependencies import bring_dependencies, installed
from ..workspace.environments import Environments
from ..workspace.workspace import Workspace
from .installed import Checkout, Installed, earlier

SETUP_TIME_LIMIT = 30 * 60
# A registry that is out of reach should not take minutes to say so.
_ENVIRONMENT = {
    "CI": "true",
    "PIP_RETRIES": "1",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "npm_config_fetch_retry_mintimeout": "500",
    "npm_config_fetch_retry_maxtimeout": "2000",
}


class Log(Protocol):
    mask: Callable[[str], str]

    def record(self, body: Body) -> object: ...


class Supplied(NamedTuple):
    mounts: list[Mount]
    setup: str  # to run before the checks
    builds: bool  # it may make something of the sources, and so must follow each edit


class Supplier:
    def __init__(self, workspace: Workspace, rulebook: Rulebook, log: Log, cancel: threading.Event) -> None:
        self._workspace, self._rulebook, self._log, self._cancel = workspace, rulebook, log, cancel
        self._installed, self._kept = Installed(workspace), Environments(workspace.folder.environments)
        self._earlier = cache(lambda *asked: earlier(workspace.imports, *asked))
        self.failed: set[str] = set()  # the environments that could not be made

    def supply(self, commit: str, checkout: Path, needs: Needs, checks: Sequence[Check], purpose: Purpose) -> Supplied:
        """For a checkout in which nothing has run yet."""
        files, named, commands, laid = Checkout(checkout), self._rulebook.procedure.setup, list[str](), list[str]()
        for install in self._plan(commit, files, needs):
            folders = self._lay(install, files, checkout, purpose)
            commands.append(install.after if folders else install.instead)
            laid += folders
        setup = Setup(files, self._installed, self._workspace.ignored, named, needs, [c.run for c in checks])
        command = setup_command(setup, commands)
        if purpose in ("hidden", "holdout"):
            command = joined(fetch_command(files, [check.run for check in self._rulebook.checks]), command)
        mounts = bring_dependencies(self._workspace, checkout, will_change=bool(command or needs.any), but=laid)
        return Supplied(mounts, command, bool(named) or any(ecosystem.rebuild(setup) for ecosystem in ECOSYSTEMS))

    def furnish(self, commit: str, checkout: Path) -> list[str]:
        """For an agent's new checkout of the base. Returns the folders that now stand in for the user's."""
        return self._furnish(commit, Needs(), Checkout(checkout), checkout, "base")

    def furnish_as(self, commit: str, needs: Needs, checkout: Path) -> list[str]:
        """The same, from the manifests of another commit than is checked out."""
        with self._workspace.scratch("manifests") as scratch:
            check_out(self._workspace, commit, scratch / "checkout")
            return self._furnish(commit, needs, Checkout(scratch / "checkout"), checkout, "hidden")

    def _furnish(self, commit: str, needs: Needs, files: Checkout, checkout: Path, purpose: Purpose) -> list[str]:
        laid = [path for one in self._plan(commit, files, needs) for path in self._lay(one, files, checkout, purpose)]
        carry.exclude(checkout, laid)
        return laid

    def _plan(self, commit: str, files: Checkout, needs: Needs) -> list[Install]:
        workspace, named = self._workspace, self._rulebook.procedure.setup
        commands = [*(check.run for check in self._rulebook.checks), *filter(None, [named])]
        changed, look_back = (
            [path for path, _ in needs.before],
            partial(self._earlier, commit, needs),
        )
        installs = installs_for(Situation(files, self._installed, installed(workspace), commands, changed, look_back))
        is_left = named is not None  # a whole new environment is for the project's own setup to make
        return [one._replace(sync="") if one.is_new and is_left else one for one in installs]

    def _lay(self, install: Install, files: Checkout, checkout: Path, purpose: Purpose) -> list[str]:
        """Copy in the environment, making it first if need be. Returns its folders, or none if there is none."""
        if not install.sync:
            return []
        contents = ((path, files.content(path)) for path in sorted(filter(install.reads, files.paths())))
        manifests = {path: install.trim(path, content) for path, content in contents if content is not None}
        own = [path for path in installed(self._workspace) if path in install.makes]
        key = self._key(install, manifests, own)
        with self._kept.holding(key, self._cancel):
            if not (self._kept.find(key) or key in self.failed):
                cause = self._kept.failure(key, self._workspace.network)
                if cause := cause or self._make(key, install, manifests, own, purpose):
                    self.failed.add(key)
                    self._log.record(events.Note(_could_not(install, cause, self._rulebook.procedure.setup)))
            if not (made := self._kept.find(key)):
                return []
            folders = [path for path in install.makes if carry.is_plain_folder(made, path)]
            self._workspace.copy_in(folders, checkout, source=made)
        self._kept.trim()
        return folders

    def _key(self, install: Install, manifests: Mapping[str, bytes], own: Sequence[str]) -> str:
        workspace, options = self._workspace, self._workspace.options
        shown = [*(workspace.repository.root / path for path in own), *map(Path, options.lend)]
        stamps = [(path, max((found.st_ctime_ns for _, found in walk(path, CACHES)), default=0)) for path in shown]
        variables = sorted(allowed_variables(os.environ, options.env).items()), os.environ.get("PATH")
        seen = VERSION, workspace.repository.root, install.sync, manifests, stamps, variables, workspace.backend.name
        return sha256(ascii(seen).encode()).hexdigest()

    def _make(
        self, key: str, install: Install, manifests: Mapping[str, bytes], own: Sequence[str], purpose: Purpose
    ) -> str | None:
        """Returns the cause, if it fails."""
        workspace, began = self._workspace, time.monotonic()
        self._log.record(events.Check("setup", purpose, "running"))
        with workspace.scratch("install") as scratch:
            folder, output = scratch / "checkout", scratch / "output"
            ensure_inside(folder, ".git", folder=True)
            for path, content in manifests.items():
                write_inside(folder, path, content)
            workspace.copy_in(own, folder)
            policy = workspace.policy(folder, scratch, mounts=workspace.mount_in([], folder), env=_ENVIRONMENT)
            outcome = run(
                workspace.backend,
                policy,
                ["sh", "-ec", install.sync],
                timeout=SETUP_TIME_LIMIT,
                stdout=output,
                max_output=1 << 20,
                cancel=self._cancel,
                on_connection=workspace.on_connection,
            )
            if self._cancel.is_set():
                raise Cancelled
            seconds = round(time.monotonic() - began, 2)
            self._log.record(events.Check("setup", purpose, "failed" if outcome.exit_code else "passed", seconds))
            if outcome.exit_code:
                cause = _cause(self._log.mask(output.read_text(errors="replace")))
                if not install.instead:  # what the checks cannot do without is worth another try in the next task
                    self._kept.add_failure(key, workspace.network, cause)
                return cause
            if not workspace.backend.keeps_paths:
                carry.relocate_virtualenvs(folder, install.makes, folder, workspace.repository.root)
            self._kept.add(key, folder)
        return None


def _could_not(install: Install, cause: str, setup: str | None) -> str:
    is_retried = install.instead and setup is None
    then = "It is tried again before the checks." if is_retried else "The checks run with what you have installed."
    return (
        f"Your dependencies do not fit the manifests ({'; '.join(list(dict.fromkeys(install.why))[:3])}), and "
        f"installing failed: {cause}. {then} "
        "To mend this, install them yourself, or let the sandbox reach the registry."
    )


def _cause(output: str) -> str:
    lines = [line for line in output.splitlines() if line.strip() and "log of this run" not in line]
    said = [line for line in lines if "err" in line.lower()[:12]][:2] or lines[-2:]
    return one_line(" ".join(said), 300).removesuffix(".") or "it gave no reason"
