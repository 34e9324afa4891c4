"""Serving a checkout with the project's `app`, in a sandbox to which only the supervisor can connect."""

import os
import select
import socket
import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, suppress

from ...rules.formats.units import format_duration
from ...sandbox.backend import Launch
from ...sandbox.network.acceptor import relay
from ..base.errors import Cancelled
from ..base.threads import Background
from ..workspace.services import with_services
from .installer import Checkout
from .runner import Runner

_TO_LISTEN = 180  # seconds, in which it may have to build itself
_LINES_KEPT = 400


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


class Server(ExitStack):
    """It has been started when this is made, and closing ends it. `show` hears each line that it prints."""

    def __init__(
        self, runner: Runner, checkout: Checkout, command: str, port: int, show: Callable[[str], object] = str
    ):
        super().__init__()
        self.port, self._runner, self._show = port, runner, show
        self._lines = deque[str](maxlen=_LINES_KEPT)
        workspace, (outlet, inlet) = runner.workspace, os.pipe()
        # Without CI, some development servers end with their standard input.
        variables = {"PORT": str(port), "CI": "true", "PYTHONUNBUFFERED": "1"}
        policy = workspace.policy(checkout.folder, checkout.folder.parent, mounts=checkout.mounts, env=variables)
        policy = with_services(
            policy, workspace, runner.rulebook.procedure.services, checkout.folder.parent / "services"
        )
        argv = ["bash", "-ec", command.replace("{port}", str(port))]
        self.callback(Background(lambda: self._read(outlet)).wait, 5)
        with open(inlet, "wb") as output, open(os.devnull) as nothing:
            streams = {"stdin": nothing, "stdout": output, "stderr": output}
            launch = Launch(
                workspace.backend, policy, argv, workspace.on_connection, self._said, runner.cancel, **streams
            )
        self.launch = self.enter_context(launch)

    @property
    def output(self) -> str:
        return "".join(self._lines.copy())

    def wait_to_listen(self) -> str:
        """Returns why it does not, if so."""
        deadline = time.monotonic() + _TO_LISTEN
        while not (connection := self.launch.connect(self.port)):
            if self._runner.cancel.wait(0.1):
                raise Cancelled
            if self.launch.exit_code() is not None:
                return self._why_it_ended()
            if time.monotonic() > deadline:
                return f"nothing listens on {{port}}, or $PORT, after {format_duration(_TO_LISTEN)}"
        connection.close()
        return ""

    def wait_to_end(self) -> str:
        select.select([self.launch.exit_fileno()], [], [])
        return self._why_it_ended()

    def serve(self, client: socket.socket) -> None:
        with suppress(OSError):
            if server := self.launch.connect(self.port):
                with server:
                    relay(client, server)

    def _why_it_ended(self) -> str:
        return self.launch.exceeded or f"its command ends with exit code {self.launch.exit_code()}"

    def _said(self) -> bytes:
        return self.output.encode()

    def _read(self, outlet: int) -> None:
        with open(outlet, errors="replace") as output:
            while line := output.readline(4096):
                self._lines.append(line)
                self._show(line)
