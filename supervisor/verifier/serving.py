"""Serving a checkout in a sandbox to which only the supervisor can connect, and the browser that looks at it."""

import json
import os
import select
import shlex
import shutil
import socket
import subprocess
import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ...rules.text import format_duration
from ...sandbox.backend import Backend, Sandbox, interpreter
from ...sandbox.environment import is_too_wide
from ...sandbox.files import write_inside
from ...sandbox.network.acceptor import relay
from ...sandbox.policy import Mount
from ..base.errors import Cancelled, MachineError
from ..base.worker import Background
from ..workspace.services import with_services
from .installer import Checkout
from .runner import Runner

_TO_LISTEN = 180  # seconds, in which it may have to build itself


class Server(ExitStack):
    """It has been started when this is made, and closing ends it. `show` hears each line that it prints."""

    def __init__(self, runner: Runner, checkout: Checkout, port: int, show: Callable[[str], object] = str) -> None:
        super().__init__()
        self.port, self._cancel, self._show, self._lines = port, runner.cancel, show, deque[str](maxlen=400)
        workspace, procedure, scratch = runner.workspace, runner.rulebook.procedure, checkout.folder.parent
        assert procedure.app
        # Without CI, some development servers end with their standard input.
        variables = {"PORT": str(port), "CI": "true", "PYTHONUNBUFFERED": "1"}
        policy = workspace.policy(checkout.folder, scratch, mounts=checkout.mounts, env=variables)
        policy = with_services(policy, workspace, procedure.services, scratch / "services")
        argv, (outlet, inlet) = ["bash", "-ec", procedure.app.run.replace("{port}", str(port))], os.pipe()
        self.callback(Background(lambda: self._read(outlet)).wait, 5)
        with open(inlet, "wb") as output:
            streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            told = workspace.on_connection, lambda: self.output.encode()
            self.launch = self.enter_context(Sandbox(workspace.backend, policy, argv, *told, runner.cancel, **streams))

    @property
    def output(self) -> str:
        return "".join(self._lines.copy())

    def wait_to_listen(self) -> str:
        """Returns why it does not, if so."""
        deadline = time.monotonic() + _TO_LISTEN
        while not (connection := self.launch.connect(self.port)):
            if self._cancel.wait(0.1):
                raise Cancelled
            if self.launch.exit_code() is not None:
                return self.wait_to_end()
            if time.monotonic() > deadline:
                return f"nothing listens on {{port}}, or $PORT, after {format_duration(_TO_LISTEN)}"
        connection.close()
        return ""

    def wait_to_end(self) -> str:
        select.select([self.launch.exit_fileno()], [], [])
        return self.launch.exceeded or f"its command ends with exit code {self.launch.exit_code()}"

    def serve(self, client: socket.socket) -> None:
        if server := self.launch.connect(self.port):
            with server:
                relay(client, server)

    def _read(self, outlet: int) -> None:
        with open(outlet, errors="replace") as output:
            while line := output.readline(4096):
                self._lines.append(line)
                self._show(line)


COMMAND = "hguard-browse"
_PROGRAMS = ("google-chrome", "chromium", "chromium-browser", "chrome")
_LIBRARIES = ("playwright", "greenlet", "pyee", "typing_extensions")  # some versions need the last two
_WHY = ".hermes.md has an app, whose pages hguard opens in a browser"
REMEDY = "Install Chromium or Chrome, but not as a snap (sudo apt-get install chromium), or name one with --browser."


class Browser:
    def __init__(self, named: str | None) -> None:
        """Raises MachineError, with the remedy, if a part is missing."""
        if not find_spec("playwright"):
            ways = "pipx inject hguard playwright, or in its virtualenv and its clone: pip install '.[browser]'"
            raise MachineError(f"{_WHY}, and the extra hguard[browser] is not installed. Run: {ways}")
        found = next(filter(None, map(shutil.which, [os.path.expanduser(named)] if named else _PROGRAMS)), None)
        if not found:
            raise MachineError(f"{_WHY}, and {f'{named} is no program' if named else 'none is on PATH'}. {REMEDY}")
        self.program = Path(found).resolve()
        modules = [spec.origin for name in _LIBRARIES if (spec := find_spec(name)) and spec.origin]
        self._folders = sorted({Path(module.removesuffix("/__init__.py")).parent for module in modules})

    def lay_into(self, folder: Path, backend: Backend, serve: str = "") -> list[Mount]:
        """Write COMMAND there, and return the mounts that it needs. `serve` is how it starts the app for a test."""
        libraries = [Mount(path, Path(f"/run/hguard-browser/{number}")) for number, path in enumerate(self._folders)]
        settings = json.dumps([str(self.program), serve, [str(backend.seen_at(mount)) for mount in libraries]])
        script = f'#!/bin/sh\nexec {shlex.quote(str(interpreter()))} -IS "$0.py" {shlex.quote(settings)} "$@"\n'
        write_inside(folder, COMMAND, os.fsencode(script), 0o755)
        write_inside(folder, f"{COMMAND}.py", Path(__file__).with_name("browse.py").read_bytes())
        installed = self.program if is_too_wide(self.program.parent) else self.program.parent
        return [*libraries, Mount(installed, installed)]
