"""A scratch machine for the sandbox: a home, a project in it, and a state folder with the record."""

from __future__ import annotations

import os
import select
import socket
import threading
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import psutil
import pytest
from msgspec.structs import replace

from hguard.sandbox.backend import choose_backend, interpreter
from hguard.sandbox.files import remove_tree
from hguard.sandbox.linux.bubblewrap import Bubblewrap
from hguard.sandbox.linux.landlock import Landlock
from hguard.sandbox.policy import Mount, Network, Policy
from hguard.sandbox.process import Finish, Terminal, run


@cache
def backend_named(name):
    """An "old" backend keeps to what bubblewrap 0.6 has, or to what Linux 6.1 has in a Docker container."""
    if name == "old-bubblewrap":
        return Bubblewrap(backend_named("bubblewrap").program, frozenset())
    return Landlock(abi=2, borrows_sockets=False) if name == "old-landlock" else choose_backend(name)


class Ran(NamedTuple):
    outcome: Finish
    output: str

    @property
    def code(self):
        return self.outcome.exit_code


class Box:
    def __init__(self, root: Path, backend):
        self.root, self.backend = root, backend
        self.real_home = root / "home"
        self.project = self.real_home / "code" / "my project"
        self.state = self.real_home / ".local/state/hguard"
        self.workspace, self.home, self.lent = (self.state / name for name in ("workspace", "home", "lent"))
        for folder in (self.project, self.workspace, self.lent):
            folder.mkdir(parents=True)
        self.write(self.project / "original.txt", "the user's")
        self.write(self.state / "ledger", "the record")
        self.write(self.lent / "STATE.md", "state")
        self.gate = Mount(self.lent, Path("/run/hguard"))
        self.connections = []
        self.policy = Policy(
            workspace=Mount(self.workspace, self.project, "write"),
            home=self.home,
            scratch=self.state / "scratch",
            mounts=(self.gate, Mount(self.lent / "STATE.md", self.project / "STATE.md")),
            hidden=(self.state, self.project),
            network=Network(allow_hosts=("*",)),
        )

    @staticmethod
    def write(path: Path, text: str, mode=0o644) -> Path:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(mode)
        return path

    def change(self, **fields):
        self.policy = replace(self.policy, **fields)

    def mount(self, source, target, access="read"):
        self.change(mounts=(*self.policy.mounts, Mount(source, target, access)))

    def run(self, *argv, **options) -> Ran:
        log = self.root / f"log-{threading.get_ident()}"
        options = {"timeout": 120, "max_output": 1 << 20, "on_connection": self.connections.append, **options}
        outcome = run(self.backend, self.policy, [str(word) for word in argv], stdout=log, **options)
        return Ran(outcome, log.read_text(errors="replace"))

    def sh(self, script, *arguments, **options) -> Ran:
        return self.run("sh", "-c", script, "sh", *arguments, **options)

    def python(self, code, *arguments, **options) -> Ran:
        return self.run(interpreter(), "-S", "-c", code, *arguments, **options)

    def terminal(self, *argv, **options) -> Terminal:
        return Terminal(self.backend, self.policy, [str(word) for word in argv], **options)

    @staticmethod
    def read_until(terminal, text: str) -> str:
        seen, deadline = "", time.monotonic() + 60
        while text not in seen:
            assert select.select([terminal], [], [], max(0, deadline - time.monotonic()))[0], seen
            try:
                seen += os.read(terminal.fileno(), 4096).decode()
            except OSError:
                raise AssertionError(f"it ended after printing {seen!r}") from None
        return seen

    @staticmethod
    def wait_until(condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.01)

    @property
    def mark(self) -> str:
        """A number of seconds to sleep, by which this test's processes can be told from all others."""
        return f"300.{self.root.stat().st_ino}"

    def survivors(self):
        return [p for p in psutil.process_iter(["cmdline"]) if (p.info["cmdline"] or [])[:2] == ["sleep", self.mark]]


@pytest.fixture
def make_box(tmp_path, monkeypatch):
    for name in list(os.environ):
        if name not in ("LANG", "TERM") and not name.startswith("PYTEST"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("PATH", "/usr/local/bin:/usr/bin:/bin")
    monkeypatch.setenv("HOME", str(tmp_path / "machine" / "home"))
    yield lambda name: Box(tmp_path / "machine", backend_named(name))
    remove_tree(tmp_path / "machine")


def _box_fixture(*names):
    return pytest.fixture(params=names)(lambda request, make_box: make_box(request.param))


box = _box_fixture("bubblewrap", "landlock")
any_box = _box_fixture("bubblewrap", "landlock", "old-bubblewrap", "old-landlock")
bubblewrap_box = _box_fixture("bubblewrap")
any_bubblewrap_box = _box_fixture("bubblewrap", "old-bubblewrap")
any_landlock_box = _box_fixture("landlock", "old-landlock")


class Decoy:
    """A server that keeps what it is sent, and answers as `handle` says."""

    def __init__(self, address, handle):
        self.listener = socket.socket(socket.AF_INET if isinstance(address, tuple) else socket.AF_UNIX)
        self.listener.bind(address)
        self.listener.listen(256)
        self.port = self.listener.getsockname()[1]
        self.received = []
        threading.Thread(target=self._accept, args=(handle,), daemon=True).start()

    def _accept(self, handle):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=(self.listener.accept()[0], handle), daemon=True).start()

    def _serve(self, client, handle):
        with client, suppress(OSError):
            self.received.append(request := client.recv(65536))
            handle(client, request)


def _say_hello(client, _):
    client.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello")


@pytest.fixture
def decoy():
    made = []

    def start(address=("127.0.0.1", 0), handle=_say_hello):
        if isinstance(address, Path):  # by way of its folder, since the whole path may be too long for a socket
            folder = os.open(address.parent, os.O_PATH)
            made.append(Decoy(f"/proc/self/fd/{folder}/{address.name}", handle))
            os.close(folder)
        else:
            made.append(Decoy(address, handle))
        return made[-1]

    yield start
    for server in made:
        server.listener.shutdown(socket.SHUT_RDWR)
        server.listener.close()
