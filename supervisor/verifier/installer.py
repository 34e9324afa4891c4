"""The dependencies that a commit's manifests name.

The project's own installer syncs a copy of the user's folders, in a sandbox that holds the manifests and none of the
project's code. So the result depends on nothing that an agent or a check has done, and is kept under their digest.
"""

import math
import os
import re
import stat
import threading
from collections.abc import Callable, Sequence
from functools import cache, partial
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple, Protocol

from ...rules import events
from ...rules.ecosystems.base import Install, Needs, Situation, joined
from ...rules.ecosystems.commands import fetch_command, installs_for, rebuild_command, setup_command
from ...rules.events import Purpose
from ...rules.formats.procedure import Check
from ...rules.paths import CACHES
from ...rules.text import listing, one_line
from ...rules.verdict.checks import CheckRun
from ...sandbox.environment import allowed_variables
from ...sandbox.files import ensure_inside, write_inside
from ...sandbox.policy import Mount
from .. import VERSION
from ..base.files import walk
from ..settings.rulebook import LARGEST, Folder, Rulebook, decoded
from ..workspace import carry
from ..workspace.checkout import BUILD_CACHES, bring_dependencies, check_out, installed
from ..workspace.environments import Environments
from ..workspace.git import Git
from ..workspace.workspace import Workspace

CHANGES = "changes"  # beside a checkout: what was written to its mounted dependency folders
# A mounted folder cannot be removed and made anew, and there is no telling what a script does.
_MAY_REPLACE = r"\b(?:rm|mv|rimraf|virtualenv|make|just)\b|-m venv|uv venv|\.sh\b|(?<!\S)(?:\./|bin/|scripts?/)"
_REMOVES_MODULES = r"\b(?:rm|mv|rimraf|del)\b.{0,200}node_modules(?!/[\w.@])"  # in a script that the commands may call
_RETRIED, _GIVEN_UP = "It is tried again before the checks.", "The checks run with what you have installed."
_MEND = "To mend this, install them yourself, or let the sandbox reach the registry."
# A registry that is out of reach should not take minutes to say so.
_IMPATIENCE = """PIP_RETRIES=1 PIP_DISABLE_PIP_VERSION_CHECK=1
    npm_config_fetch_retry_mintimeout=500 npm_config_fetch_retry_maxtimeout=2000""".split()


class Checkout(NamedTuple):
    """A commit's files and dependencies, in a scratch folder."""

    folder: Path
    mounts: Sequence[Mount]
    setup: str  # to run before the checks
    builds: bool = False  # the setup may make something of the sources, and so must follow each edit
    has_services: bool = True


class Log(Protocol):
    @property
    def mask(self) -> Callable[[str], str]: ...

    def record(self, body: events.Body) -> object: ...


class Unrecorded(NamedTuple):
    """For runs that belong to no task."""

    mask: Callable[[str], str]
    note: Callable[[str], None]
    running: Callable[[str], None]

    def record(self, body: events.Body) -> None:
        if isinstance(body, events.Note):
            self.note(self.mask(body.text))
        elif isinstance(body, events.Check) and body.state == "running":
            self.running("the setup" if body.name == "setup" else f"check {body.name}")


class CommitFiles(Folder):
    """A commit's files. Its links are followed only within it."""

    def content(self, path: str) -> bytes:
        return super().content(path) if self.real_path(path).startswith(f"{self.real_path('')}/") else b""


class Installer:
    def __init__(
        self,
        workspace: Workspace,
        rulebook: Rulebook,
        log: Log,
        cancel: threading.Event,
        set_up: Callable[[Checkout, Purpose], CheckRun | None],
    ) -> None:
        self._workspace, self._rulebook, self._log = workspace, rulebook, log
        self._cancel, self._set_up = cancel, set_up
        self._kept, self._last_change = Environments(self._workspace.folder.environments), cache(last_change)
        self._failed: set[str] = set()  # the environments that could not be made

    def prepare(self, commit: str, checkout: Path, needs: Needs, checks: Sequence[Check], purpose: Purpose) -> Checkout:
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
        script = joined(command, *(check.run for check in checks))
        packages = (os.path.join(os.path.dirname(path), "package.json") for path in installed(self._workspace))
        removes = any(re.search(_REMOVES_MODULES, situation.checkout.text(path)) for path in packages)
        may_replace = commands or rebuild or needs.before or removes or re.search(_MAY_REPLACE, script)
        layers = {} if may_replace else self._layers(checkout, laid)
        mounts = bring_dependencies(self._workspace, checkout, bool(command or needs.before), but=[*laid, *layers])
        return Checkout(checkout, [*mounts, *layers.values()], command, bool(situation.setup or rebuild))

    def _layers(self, checkout: Path, laid: Sequence[str]) -> dict[str, Mount]:
        """The user's dependency folders, each under a layer that takes what is written. That saves copying them."""
        workspace, root, layers = self._workspace, self._workspace.repository.root, dict[str, Mount]()
        for path in installed(workspace):
            is_own = path not in (*laid, *workspace.lent_files) and carry.is_plain_folder(root, path)
            if is_own and workspace.backend.can_keep_changes(root / path, checkout):
                changes = checkout.with_name(CHANGES) / str(len(layers))
                layers[path] = Mount(root / path, root / path, "scratch", changes=changes)
                changes.mkdir(parents=True)
                for stale in (one for one in BUILD_CACHES if os.path.dirname(one) == path and (root / one).is_dir()):
                    (empty := checkout.with_name(CHANGES) / str(len(layers))).mkdir()
                    layers[stale] = Mount(empty, root / stale, "write")
        return layers

    def install_into(self, commit: str, checkout: Path) -> list[str]:
        """For an agent's new checkout of the base. Returns the folders that now stand in for the user's."""
        return self._install(self._situation(commit, Needs(), checkout), checkout, "base")

    def install_as_in(self, commit: str, needs: Needs, checkout: Path) -> list[str]:
        """The same, from the manifests of another commit than is checked out."""
        with self._workspace.scratch("manifests") as scratch:
            check_out(self._workspace, commit, scratch / "checkout")
            return self._install(self._situation(commit, needs, scratch / "checkout"), checkout, "hidden")

    def _install(self, situation: Situation, checkout: Path, purpose: Purpose) -> list[str]:
        laid = [path for install in installs_for(situation) for path in self._lay(install, checkout, purpose) or ()]
        carry.exclude(checkout, laid)
        return laid

    def _situation(self, commit: str, needs: Needs, checkout: Path) -> Situation:
        workspace, rulebook, files = self._workspace, self._rulebook, CommitFiles(checkout)
        project = Folder(workspace.repository.root)
        checks = [one.run for one in (*rulebook.checks, rulebook.procedure.app) if one]
        edits = partial(_edits, workspace.task_git, commit, needs, files)
        return Situation(files, project, workspace.ignored, checks, rulebook.procedure.setup, needs, edits)

    def _lay(self, install: Install, checkout: Path, purpose: Purpose) -> list[str] | None:
        """Copy in the environment, making it first if need be. Returns the folders that differ from the user's."""
        own = [path for path in installed(self._workspace) if path in install.folders]
        if not install.alone or (self._rulebook.procedure.setup and not own):  # a new one is for the setup to make
            return None
        with self._kept.holding(key := self._key(install, own), self._cancel):
            if not (self._kept.find(key) or key in self._failed):
                attempt = sha256(ascii((key, self._workspace.network)).encode()).hexdigest()
                if cause := self._kept.failures().get(attempt) or self._make(key, install, own, purpose):
                    self._failed.add(key)
                    is_retried = install.is_needed and self._rulebook.procedure.setup is None
                    what, then = listing(install.manifests) or "the manifests", _RETRIED if is_retried else _GIVEN_UP
                    note = f"Installing the dependencies in {what} failed: {cause}. {then} {_MEND}"
                    self._log.record(events.Note(note))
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
            command, lent = f"export {' '.join(_IMPATIENCE)}; {install.alone}", workspace.mount_in([], folder)
            if failed := self._set_up(Checkout(folder, lent, command, has_services=False), purpose):
                error = re.search(r"(?im)^.{0,8}\berr(?s:.*)", failed.output)  # from the first on, or else the end
                cause = one_line(error[0] if error else failed.output.strip()[-300:], 300)
                return cause.removesuffix(".") or "it gave no reason"
            if _files(folder, install.folders) == before:  # the user's will do, so no copy is kept
                (folder := scratch / "nothing").mkdir()
            elif not workspace.backend.keeps_paths:
                carry.relocate_virtualenvs(folder, install.folders, folder, workspace.repository.root)
            self._kept.add(key, folder)
        return ""


def last_change(top: Path) -> int:
    """The latest change time in it, which no process can set back."""
    return max((status.st_ctime_ns for _, status in walk(top.resolve(), CACHES)), default=0)


def _files(root: Path, folders: Sequence[str]) -> dict[str, int]:
    """With their times. An installer leaves empty files as locks."""
    found = (entry for folder in folders for entry in walk(root / folder, CACHES))
    return {path: status.st_mtime_ns for path, status in found if status.st_size and not stat.S_ISDIR(status.st_mode)}


def _edits(
    git: Git, commit: str, needs: Needs, files: CommitFiles, paths: Sequence[str], since: float
) -> list[tuple[float, str, str]]:
    """The work's own come from `needs`, since an agent can give its commits any date."""
    edits = [(math.inf, decoded(before), files.text(path)) for path, before in needs.before if path in paths]
    if paths and since < math.inf:
        log = ["-c", "log.showRoot=false", "log", "-30", f"--max-age={int(since)}", "--format=%ct"]
        plain = ["-U0", "--text", "--no-color", "--no-ext-diff", "--no-textconv", "--no-show-signature", "--no-follow"]
        text = git.head_of_output(LARGEST, *log, *plain, commit, "--", *paths).decode(errors="replace")
        for when, patch in re.findall(r"(?m)^(\d+)\n((?:(?!\d).*\n)*+)", text.replace("\0", "")):
            went, came = ("\n".join(re.findall(rf"(?m)^[{sign}](?![{sign}]{{2}} )(.*)", patch)) for sign in "-+")
            edits.append((int(when), went, came))
    return edits
