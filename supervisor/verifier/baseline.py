"""The checks' results on the base, and why one fails there though its code may be sound."""

import json
import os
import re
import shlex
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from ...rules.ecosystems.base import Needs, Part, entered
from ...rules.ecosystems.commands import install_command, is_declared
from ...rules.formats.procedure import Check
from ...rules.paths import CACHES, RECORD_FILES, is_secret
from ...rules.services import advice_for
from ...rules.text import one_line
from ...rules.verdict.checks import CheckRun, cannot_start, is_inconclusive, left_out, passed
from ...rules.verdict.contract import is_harness, is_manifest
from ...sandbox.environment import allowed_variables, installation
from ...sandbox.linux.host import KERNEL_FOLDERS, listening_ports
from .. import VERSION
from ..base.errors import UsageError
from ..base.files import keep_among, locked
from ..settings.rulebook import Folder
from ..workspace import carry
from ..workspace.checkout import dependencies
from ..workspace.environments import Environments
from ..workspace.services import stamps_of
from ..workspace.workspace import Workspace
from .case import Case, Found, installed_modules
from .installer import last_change
from .runner import Runner


def baseline(runner: Runner, base: str) -> dict[str, CheckRun]:
    """It also settles the runner's checks: an optional one that fails here is left out."""
    runs = _take(runner, base) if runner.all_checks else {}
    kept = tuple(check for check in runner.all_checks if not check.optional or passed(runs[check.name]))
    runner.rulebook = runner.rulebook._replace(checks=kept)
    return {check.name: runs[check.name] for check in kept}


def _take(runner: Runner, base: str) -> dict[str, CheckRun]:
    checks, runner.surroundings = runner.all_checks, _surroundings(runner)
    if not runner.surroundings:
        return run_on_base(runner, base, checks)
    # Tasks that start together wait for the first one's results.
    file = _file(runner, base)
    with locked(file.parent.with_name("baseline-locks") / file.name[:2], cancel=runner.cancel):
        runs = _load(runner, base)
        if missing := [check for check in checks if check.name not in runs]:
            runs |= run_on_base(runner, base, missing)
            _store(runner, base, runs)
    return runs


def hand_on(case: Case, found: Found) -> None:
    """Keep a verified commit's results for whichever task starts from it, if a baseline would be the very same run."""
    differs = case.outputs() or any(doubt.kind == "canary" for doubt in found.doubts)
    if case.baseline and case.runner.surroundings and not differs:
        unmended = {name: run for name, run in _load(case.runner, case.claim.base).items() if _still_fails(run, case)}
        # What the change does not concern stands.
        _store(case.runner, case.commit, {**unmended, **case.baseline, **found.runs})


def _still_fails(run: CheckRun, case: Case) -> bool:
    """It complained of files, and the change touches neither those nor any settings."""
    words, changed = set(re.findall(r"[\w.-]+\.\w+", run.output)), [change.path for change in case.claim.changes]
    may_mend = any(is_harness(path) or is_manifest(path) or os.path.basename(path) in words for path in changed)
    return not may_mend and any(os.path.basename(path) in words for path in case.contract.paths)


def _file(runner: Runner, commit: str) -> Path:
    """A run that followed a failed install holds only until that is tried again."""
    workspace = runner.workspace
    seen = runner.surroundings, workspace.task_git.tree(commit), Environments(workspace.folder.environments).failures()
    return workspace.folder.root.with_name("baselines") / sha256(json.dumps(seen).encode()).hexdigest()


def _load(runner: Runner, commit: str) -> dict[str, CheckRun]:
    with suppress(FileNotFoundError, KeyError, ValueError, TypeError):
        runs = {name: CheckRun(*fields) for name, fields in json.loads(_file(runner, commit).read_bytes()).items()}
        # A failure may have had a passing cause, so only one that is seen now excuses anything.
        needed = (runs[check.name] for check in runner.all_checks if not check.optional)
        if not (runner.workspace.options.allow_failing and any(run.exit_code for run in needed)):
            return runs
    return {}


def _surroundings(runner: Runner) -> str | None:
    """A digest of all that a check can see beside the commit. None if some of that cannot be known."""
    workspace, options = runner.workspace, runner.workspace.options
    if options.forward_ports or options.network == "host":
        return None
    paths = [*(workspace.repository.root / path for path in dependencies(workspace)), *map(Path, options.lend)]
    stamps = [(str(path), last_change(path)) for path in paths]
    services = runner.rulebook.procedure.services
    seen = (
        (VERSION, runner.all_checks, runner.rulebook.procedure.setup, stamps),
        (services, stamps_of(services)),
        (sorted(allowed_variables(os.environ, options.env).items()), os.environ.get("PATH"), workspace.backend.name),
        (options.network, options.allow_hosts, options.max_memory, options.max_processes, options.max_file_size),
    )
    return sha256(json.dumps(seen).encode()).hexdigest()


def warnings(runner: Runner, runs: Mapping[str, CheckRun]) -> list[str]:
    workspace, notes = runner.workspace, left_out(runner.all_checks, runner.rulebook.checks)
    for check in runner.rulebook.checks:
        run = runs[check.name]
        found = causes(workspace, check, run)
        if not workspace.options.allow_failing and (why := obstacle(run, found)):
            first = f'The check "{check.name}" {why}, so no agent was run.'
            said = "\n  ".join([first, *particulars(workspace, check, run, found)])
            raise UsageError(f"{said}\nIf mending this is the task, add --allow-failing.")
        notes += [f'The check "{check.name}" fails on the base. {cause.advice}' for cause in found[:3]]
        if is_inconclusive(run):
            why = run.stopped or run.report_problem
            notes.append(f'The check "{check.name}" gave no result on the base ({why}), so lost tests cannot be told.')
    return notes


def _store(runner: Runner, commit: str, runs: Mapping[str, CheckRun]) -> None:
    # A run that was cut short, missed something or failed with no report may go otherwise next time.
    needed = [runs[check.name] for check in runner.all_checks if not check.optional]
    if any(cannot_start(run) or is_inconclusive(run) or run.signs for run in needed):
        return
    keep_among(50, _file(runner, commit), json.dumps(runs).encode())


def run_on_base(runner: Runner, base: str, checks: Sequence[Check]) -> dict[str, CheckRun]:
    """A failed check is tried with the user's ignored files too, since its output seldom tells that it needs them."""
    runs, workspace = runner.run(base, "base", checks, Needs()), runner.workspace
    failed = [c for c in checks if runs[c.name].exit_code and not (c.optional or runs[c.name].stopped)]
    if not failed or workspace.options.allow_failing:
        return runs
    # Not what tools keep for themselves under a dot, nor results, which a task is to make anew.
    root, results = workspace.repository.root, f"{runner.rulebook.procedure.output_dir}/"
    paths = [
        path
        for path in workspace.ignored
        if not (os.path.basename(path).startswith((".", *CACHES)) or f"{path}/".startswith(results))
        and not (path in (*RECORD_FILES, *workspace.lent_files) or carry.is_dependency(root, path))
    ]
    carried = carry.plan(root, paths, lambda _: False)  # which withholds the secrets
    if not (carried.copied or carried.mounted):
        return runs
    with runner.checkout(base, "base", failed, Needs(), ()) as checkout:
        workspace.copy_in(carried.copied, checkout.folder)
        mounts = [*checkout.mounts, *workspace.mount_in(carried.mounted, checkout.folder)]
        checkout = checkout._replace(mounts=[*dict.fromkeys(mounts)])
        for check in () if runner.set_up(checkout, "base") else failed:
            run, again = runs[check.name], runner.observe(check, "base", checkout).run
            if not again.exit_code or set(again.named("passed")) > set(run.named("passed")):
                given = [path for path in paths if path not in carried.withheld]
                named = [path for path in given if os.path.basename(path) in run.output] or given
                runs[check.name] = run._replace(signs=[*(("ignored", path) for path in named), *again.signs])
    return runs


_SERVICES = {3306: "MySQL", 5432: "PostgreSQL", 5672: "RabbitMQ", 6379: "Redis", 11211: "memcached", 27017: "MongoDB"}


class Cause(NamedTuple):
    advice: str
    is_certain: bool = True  # otherwise it may be the code's fault, and the task may be to mend it


def obstacle(run: CheckRun, found: Sequence[Cause]) -> str | None:
    """What no agent can mend."""
    if cannot_start(run):
        return "cannot start"
    return "fails for want of something outside the code" if any(cause.is_certain for cause in found) else None


def particulars(workspace: Workspace, check: Check, run: CheckRun, found: Sequence[Cause]) -> list[str]:
    lines = [run.stopped or f"$ {check.run}", *run.output.splitlines()[-8:], *(cause.advice for cause in found)]
    if cannot_start(run) and not any(cause.is_certain for cause in found):
        lines.append(
            "Checks run on a clean checkout, with your dependency folders. Install what is missing, "
            "or set checks and setup in .hermes.md. To show them a path from elsewhere, add --lend PATH."
        )
    if names := _withheld(workspace)[:3]:
        flags = " ".join(f"--lend {name}" for name in names)
        lines.append(f"{', '.join(names)} is kept from the sandbox. If the checks need it, add: {flags}")
    return lines


def causes(workspace: Workspace, check: Check, run: CheckRun) -> list[Cause]:
    """The certain ones first."""
    scene = _Scene(workspace, check, has_started=run.tests is not None)
    found = dict.fromkeys(cause for kind, name in run.signs if (cause := scene.cause(kind, one_line(name, 300))))
    return sorted(found, key=lambda cause: not cause.is_certain)[:6]


def _withheld(workspace: Workspace) -> list[str]:
    return [
        path for path in workspace.ignored if is_secret(os.path.basename(path)) and path not in workspace.lent_files
    ]


def _kept_out(path: str) -> Cause:
    return Cause(
        f"It needs {path}, which is kept from the sandbox as a secret. Have a harmless one made with setup in "
        f".hermes.md or, if the agent may read it, add --lend {shlex.quote(path)}"
    )


class _Scene:
    def __init__(self, workspace: Workspace, check: Check, has_started: bool) -> None:
        self._workspace, self._options, self._root = workspace, workspace.options, workspace.repository.root
        self._part = Part(Folder(self._root), next(iter(entered(check.run)), ""))
        self._command, self._has_started = check.run, has_started

    def cause(self, kind: str, name: str) -> Cause | None:
        """`rules/verdict/checks.py` has the kinds."""
        is_let_in = name in allowed_variables(os.environ, self._options.env)
        match kind:
            case "module" if "." not in name:  # otherwise its package did load
                return self._module(name)
            case "package" | "program" | "path" if name.startswith("vendor/"):
                return Cause(f"The project's dependencies are not installed. {self._install()}")
            case "package" if not name.startswith((".", "/")):
                return self._package("/".join(name.split("/")[: 1 + name.startswith("@")]))
            case "program" if "/" not in name:
                return self._program(name)
            case "program" | "path":
                return self._path(name)
            case "ignored":
                advice = (
                    f"It needs {name}, which git ignores, so a clean checkout lacks it. Name the command that makes it "
                    f'in .hermes.md, as in "setup: npm run build". If it is only data, add --lend {shlex.quote(name)}'
                )
                return Cause(advice, is_certain=not name.endswith(".py"))  # the task may be to commit it
            case "port":
                return self._port(int(name))
            case "database":
                way = "{name: postgres, env: {PGDATABASE: NAME, PGUSER: NAME}}"
                return Cause(f"It needs the {name}. Under services in .hermes.md, have that made: {way}")
            case "variable" if not is_let_in and (needed := advice_for(name)):
                return Cause(f"{needed} For a server of your own, add --env {name}")
            case "variable" if name in os.environ and not is_let_in:
                return Cause(f"Your variable {name} is kept from the sandbox. Add --env {name}")
            case "variable" | "setting" if not is_let_in:
                assignment, text = rf"(?im)^\s*(?:export +)?{name} *=", self._part.files.text
                return next((_kept_out(p) for p in _withheld(self._workspace) if re.search(assignment, text(p))), None)
            case "plugin" if not self._has_started:
                package = f"pytest-{name.removeprefix('pytest_').partition('.')[0]}"
                return Cause(f"The plugin {package} does not work with your pytest. Upgrade or uninstall it.")
            case "option" if not self._has_started:
                return Cause(f"pytest does not know {name}, so a plugin is not installed. {self._install()}")
            case "network" if self._options.network == "none":
                return Cause("It needs the network, which is off. Add --network private")
            case "host" | "other host":
                return Cause(name, is_certain=kind == "host")
        return None

    def _install(self) -> str:
        return f"Install it: {install_command(self._part, self._command)}"

    def _module(self, name: str) -> Cause:
        for path in self._workspace.ignored:
            place = os.path.relpath(path, self._part.folder or ".")
            is_used = f"{place}/bin/" in self._command or str(self._root / path / "bin") in os.get_exec_path()
            if not is_used and name in (one.partition(".")[0] for one in installed_modules(self._root, [path])):
                return Cause(
                    f"{name} is installed in {place}, which the check does not use. Activate that virtualenv, "
                    f"or have the check call {shlex.quote(f'{place}/bin/python')}",
                    name == "pytest" or is_declared(self._part, name),
                )
        if self._part.exists(*(f"{folder}/{name}/__init__.py" for folder in ("src", "lib", "python"))):
            return Cause(f"The project's own package {name} is not installed. {self._install()}")
        return self._package(name)

    def _package(self, name: str) -> Cause:
        if is_declared(self._part, name):
            return Cause(f"{name} is not installed. {self._install()}")
        return Cause(f"{name} is missing, and no manifest names it. Unless the task adds it, install it.", False)

    def _program(self, name: str) -> Cause | None:
        if not (found := shutil.which(name)):
            return self._package(name)
        places = {str(place) for place in installation(Path(found)) if place.exists()}
        tops = [place for place in sorted(places) if not place.startswith((*(f"{p}/" for p in places), "/usr/"))]
        flags = [f"--lend {shlex.quote(top)}" for top in tops if top not in os.get_exec_path()]
        return Cause(f"{name} is installed, but out of the sandbox's sight. Add {' '.join(flags)}") if flags else None

    def _path(self, name: str) -> Cause | None:
        if not name.startswith("/") or name.startswith(f"{self._root}/") or "/checkout/" in name:
            lacking = (path for path in _withheld(self._workspace) if os.path.basename(path) == os.path.basename(name))
            return next(map(_kept_out, lacking), None)
        if name.startswith((*KERNEL_FOLDERS, "/usr/", "/bin/")) or any(map(is_secret, name.split("/"))):
            return None
        advice = f"{name} is out of the sandbox's sight. Add --lend {shlex.quote(name)}"
        return Cause(advice) if os.path.exists(name) else None

    def _port(self, port: int) -> Cause | None:
        service, flag = f"{_SERVICES.get(port, 'a service')} on port {port}", f"--forward-port {port}"
        is_reached = port in self._options.forward_ports or self._options.network == "host"
        if not is_reached and (advice := advice_for(str(port))):
            return Cause(f"{advice} For a server of your own, add {flag}")
        if port in set(listening_ports()):
            return None if is_reached else Cause(f"It needs {service}, which the sandbox does not reach. Add {flag}")
        then = "" if is_reached else f", and add {flag}"
        return Cause(f"Nothing listens on port {port}. If it needs {service}, start that{then}", port in _SERVICES)
