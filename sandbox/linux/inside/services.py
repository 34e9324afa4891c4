"""Starts a sandbox's services below one process, by which the supervisor tells them from the command's own."""

import _socket
import os
import signal
import socket
import subprocess
import threading
import time
from contextlib import suppress
from typing import Any, NoReturn

from . import kernel

_TO_START, _TO_SAVE = 60, 10  # seconds
_TO_FAIL = 0.3  # for a service of which nothing tells that it is ready
_LAST_WORDS = 1500  # bytes


def start(line: _socket.socket, orders: dict[str, Any]) -> None:
    """For the process that is about to become the command. It returns once they all serve, or else exits."""
    reader, writer = os.pipe()
    if not (child := os.fork()):
        if not os.fork():  # twice, so that the command has no child that it does not know
            _attend(line, orders, writer)
        os._exit(0)
    os.waitpid(child, 0)
    os.close(writer)
    if not os.read(reader, 1):
        os._exit(1)


def let_save() -> None:
    """For the launcher, once the command has exited."""
    for pid in kernel.descendants(os.getpid()):
        with suppress(OSError):
            os.kill(pid, signal.SIGTERM)
    deadline = time.monotonic() + _TO_SAVE
    with suppress(ChildProcessError):
        while time.monotonic() < deadline:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                time.sleep(0.005)


def _attend(line: _socket.socket, orders: dict[str, Any], go_ahead: int) -> NoReturn:
    try:
        os.setsid()
        kernel.prctl(kernel.PR_SET_CHILD_SUBREAPER, 1)  # a daemon stays below it
        signal.signal(signal.SIGTERM, lambda *_: None)  # unlike SIG_IGN, the services do not inherit this
        for service in orders["services"]:
            if problem := _start(service, orders["env"] | service["env"]):
                line.send(problem.encode())
                os._exit(1)
        line.send(b"ready")
        line.close()
        os.write(go_ahead, b".")
        for stream in range(3):
            os.dup2(os.open(os.devnull, os.O_RDWR), stream)
        while True:
            os.wait()
    finally:
        os._exit(0)


def _start(service: dict[str, Any], env: dict[str, str]) -> str | None:
    """Returns why it does not serve."""
    folder, output = service["folder"], bytearray()
    for path in (folder, service["data"]):
        os.makedirs(path, 0o700, exist_ok=True)
    # It finds the project's files, and yet its own log or dump is no change to the project.
    for name in os.listdir(service["project"]):
        with suppress(OSError):
            os.symlink(f"{service['project']}/{name}", f"{folder}/{name}")
    reader, writer = os.pipe()
    how: dict[str, Any] = {"cwd": folder, "env": env, "stdin": subprocess.DEVNULL, "stdout": writer, "stderr": writer}
    others = set(kernel.children(os.getpid()))
    server = subprocess.Popen(["/bin/sh", "-ec", service["run"]], start_new_session=True, **how)

    def keep_last_words() -> None:
        while data := os.read(reader, 1 << 16):
            output[:] = (output + data)[-_LAST_WORDS:]

    def is_ready() -> bool:
        if service["ready"]:
            with suppress(subprocess.TimeoutExpired):
                quiet = how | {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
                return not subprocess.call(["/bin/sh", "-ec", service["ready"]], timeout=_TO_START, **quiet)
            return False
        return _listens(service["port"]) if service["port"] else time.monotonic() > began + _TO_FAIL

    (listener := threading.Thread(target=keep_last_words, daemon=True)).start()
    began, why = time.monotonic(), ""
    while not why:
        if is_ready() and not server.poll():
            return None
        # With 0, it may have left a daemon.
        if server.poll() or (server.returncode == 0 and others >= set(kernel.children(os.getpid()))):
            why = f"it ended with exit code {server.returncode}"
        elif (waited := time.monotonic() - began) > _TO_START:
            why = f"it was not ready within {_TO_START} seconds"
        else:
            time.sleep(0.005 + waited / 20)
    os.close(writer)
    listener.join(0.5)
    lines = ("".join(filter(str.isprintable, line)) for line in output.decode(errors="replace").splitlines()[-8:])
    said = "".join(f"  {line}\n" for line in lines if line)
    return f'The service "{service["name"]}" did not start: {why}.\n{said}{service["advice"]}'


def _listens(port: int) -> bool:
    with suppress(OSError), socket.create_connection(("localhost", port), 5):
        return True
    return False
