"""Why a check fails here though its code may be sound, and the flag or setting that mends it."""

import os
import re
import shlex
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from ...rules.ecosystems.advice import build_command, install_command, is_declared
from ...rules.folders import is_secret
from ...rules.formats.procedure import Check
from ...rules.text import one_line
from ...rules.verdict.checks import CheckRun
from ...sandbox.environment import allowed_variables
from ...sandbox.linux.host import KERNEL_FOLDERS, listening_ports
from ...sandbox.toolchains import installation
from ..settings.detect import Folder
from ..workspace.carry import is_virtualenv
from ..workspace.workspace import Workspace
from .contract import installed_modules

_SERVICES = {3306: "MySQL", 5432: "PostgreSQL", 5672: "RabbitMQ", 6379: "Redis", 11211: "memcached", 27017: "MongoDB"}


class Cause(NamedTuple):
    advice: str
    is_certain: bool = True  # otherwise it may be the code's fault, and the task may be to mend it


def causes(workspace: Workspace, check: Check, run: CheckRun) -> list[Cause]:
    """The certain ones first."""
    scene = _Scene(workspace, check)
    ways: dict[str, Callable[[str], Cause | None]] = {
        "module": scene.module,
        "package": scene.package,
        "program": scene.program,
        "path": scene.path,
        "ignored": scene.ignored,
        "port": scene.port,
        "variable": scene.variable,
        "setting": scene.setting,
        "plugin": lambda name: None if run.tests is not None else scene.plugin(name),
        "option": lambda name: None if run.tests is not None else scene.option(name),
        "network": scene.network,
        "registry": lambda _: Cause(
            "A download failed. Run the tests once yourself, to fill your package cache.", False
        ),
        "host": Cause,
        "other host": lambda why: Cause(why, False),
    }
    found = dict.fromkeys(cause for kind, name in run.signs if (cause := ways[kind](one_line(name, 300))))
    return sorted(found, key=lambda cause: not cause.is_certain)[:6]


def _kept_out(path: str) -> Cause:
    return Cause(
        f"It needs {path}, which is kept from the sandbox as a secret. Have a harmless one made with setup in "
        f".hermes.md or, if the agent may read it, add --lend {shlex.quote(path)}"
    )


class _Scene:
    def __init__(self, workspace: Workspace, check: Check) -> None:
        self._workspace, self._options, self._root = workspace, workspace.options, workspace.repository.root
        part = re.match(r"cd (.+?) && ", check.run)
        self._part = self._root / part[1].strip("'\"") if part else self._root
        self._files, self._command, self._cd = Folder(self._part), check.run, part[0] if part else ""
        others = (path for path in workspace.ignored if path not in workspace.lent_files)
        self._withheld = [path for path in others if is_secret(os.path.basename(path))]

    def module(self, name: str) -> Cause | None:
        if "." in name:  # its package did load
            return None
        if unused := self._in_unused_virtualenv(name):
            return unused
        install = self._cd + install_command(self._files, self._command, "python")
        if re.search("poetry run|pipenv run", self._command) and not self._workspace.backend.keeps_paths:
            # They find an environment outside the project by the project's path.
            install = f"{self._cd}python3 -m venv .venv && {install.removeprefix(self._cd)}"
        if any(self._files.exists(f"{folder}/{name}/__init__.py") for folder in ("src", "lib", "python")):
            return Cause(f"The project's own package {name} is not installed. Install it: {install}")
        return self._not_installed(name, name == "pytest", install)

    def package(self, name: str) -> Cause | None:
        install = self._cd + install_command(self._files, self._command, "")
        if "vendor/" in name:
            return Cause(f"The project's dependencies are not installed. Install them: {install}")
        package = "/".join(name.split("/")[: 1 + name.startswith("@")])
        return None if name.startswith((".", "/")) else self._not_installed(package, False, install)

    def _in_unused_virtualenv(self, name: str) -> Cause | None:
        for path in self._workspace.ignored:
            if not is_virtualenv(folder := self._root / path):
                continue
            place = os.path.relpath(folder, self._part)
            is_used = f"{place}/bin/" in self._command or str(folder / "bin") in os.get_exec_path()
            if not is_used and name in (one.partition(".")[0] for one in installed_modules(self._root, [path])):
                return Cause(
                    f"{name} is installed in {place}, which the check does not use. Activate that virtualenv, "
                    f"or have the check call {shlex.quote(f'{place}/bin/python')}",
                    name == "pytest" or is_declared(self._files, name),
                )
        return None

    def _not_installed(self, name: str, is_needed: bool, install: str) -> Cause:
        if is_needed or is_declared(self._files, name):
            return Cause(
                f"{name} is not installed. Install it: {install}{' pytest' * (is_needed and ' pip ' in install)}"
            )
        return Cause(f"{name} is missing, and no manifest names it. Unless the task adds it, install it.", False)

    def ignored(self, path: str) -> Cause:
        is_its_own = (self._root / path).is_relative_to(self._part)
        build = self._cd + build_command(self._files) if is_its_own else build_command(Folder(self._root))
        return Cause(
            f"It needs {path}, which git ignores, so a clean checkout lacks it. Have it made with "
            f'"setup: {build}" in .hermes.md or, if it is only data, add --lend {shlex.quote(path)}',
            is_certain=not path.endswith(".py"),  # the task may be to commit it
        )

    def program(self, name: str) -> Cause | None:
        if "/" in name:
            return self.path(name)
        if found := shutil.which(name):
            places = {str(place) for place in installation(Path(found)) if place.exists()}
            tops = [place for place in sorted(places) if not place.startswith((*(f"{p}/" for p in places), "/usr/"))]
            flags = [f"--lend {shlex.quote(top)}" for top in tops if top not in os.get_exec_path()]
            return (
                Cause(f"{name} is installed, but out of the sandbox's sight. Add {' '.join(flags)}") if flags else None
            )
        if is_declared(self._files, name):
            return self._not_installed(name, True, self._cd + install_command(self._files, self._command, ""))
        return Cause(f"The program {name} is not on your PATH. Install it.", False)

    def path(self, name: str) -> Cause | None:
        if not name.startswith("/") or name.startswith(f"{self._root}/") or "/checkout/" in name:
            if name.startswith("vendor/"):
                return self.package(name)
            lacking = (path for path in self._withheld if os.path.basename(path) == os.path.basename(name))
            return next(map(_kept_out, lacking), None)
        is_private = name.startswith(KERNEL_FOLDERS) or any(map(is_secret, name.split("/")))
        if is_private or not os.path.exists(name) or name.startswith(("/usr/", "/bin/")):
            return None
        return Cause(f"{name} is out of the sandbox's sight. Add --lend {shlex.quote(name)}")

    def port(self, text: str) -> Cause | None:
        if not text:
            return Cause("A connection was refused. If it was to a service of yours, add --forward-port PORT", False)
        port = int(text)
        service, is_up = f"{_SERVICES.get(port, 'a service')} on port {port}", port in set(listening_ports())
        if port in self._options.forward_ports or self._options.network == "host":
            return (
                None if is_up else Cause(f"It needs {service}, and nothing listens there. Start it.", port in _SERVICES)
            )
        if is_up:
            return Cause(f"It needs {service}, which the sandbox does not reach. Add --forward-port {port}")
        advice = f"Nothing listens on port {port}. If it needs {service}, start that, and add --forward-port {port}"
        return Cause(advice, port in _SERVICES)

    def variable(self, name: str) -> Cause | None:
        if name not in os.environ or name in allowed_variables(os.environ, self._options.env):
            return self.setting(name)
        return Cause(f"Your variable {name} is kept from the sandbox. Add --env {name}")

    def setting(self, name: str) -> Cause | None:
        """Whether a withheld file, such as .env, sets it."""
        if name in allowed_variables(os.environ, self._options.env):
            return None
        assignment, files = rf"(?im)^\s*(?:export +)?{name} *=", Folder(self._root)
        return next((_kept_out(path) for path in self._withheld if re.search(assignment, files.text(path))), None)

    def plugin(self, name: str) -> Cause:
        package = f"pytest-{name.removeprefix('pytest_').partition('.')[0]}"
        return Cause(f"The plugin {package} does not work with the pytest that is installed. Upgrade or uninstall it.")

    def option(self, name: str) -> Cause:
        install = self._cd + install_command(self._files, self._command, "python")
        return Cause(f"pytest does not know {name}, so a plugin is not installed. Install it: {install}")

    def network(self, _: str) -> Cause:
        if self._options.network == "none":
            return Cause("It needs the network, which is off. Add --network private")
        return Cause("A host could not be reached. If the program ignores HTTPS_PROXY, add --network host", False)
