"""Starts a sandbox's services below one process, by which the supervisor tells them from the command's own."""

import _socket
import os
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn

from . import kernel

_TO_START, _TO_SAVE = 60, 10  # seconds
_TO_SETTLE = 1  # where neither a port nor a command tells that it is ready
_NOT_FOUND = 127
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
            if problem := _start(service, orders["env"]):
                line.send(problem.encode())
                os._exit(1)
        line.send(b"ready")
        line.close()
        os.write(go_ahead, b".")
        for stream in range(3):
            os.dup2(os.open(os.devnull, os.O_RDWR), stream)
        with suppress(ChildProcessError):
            while True:
                os.wait()
    except Exception as error:
        line.send(f"The services did not start: {error!r}".encode())
    finally:
        os._exit(0)


def _start(service: dict[str, Any], variables: dict[str, str]) -> str | None:
    """Returns why it does not serve."""
    folder, output = f"{service['folder']}/project", bytearray()
    for path in (folder, f"{service['folder']}/data"):
        os.makedirs(path, 0o700, exist_ok=True)
    # It finds the project's files, and yet its own log or dump is no change to the project.
    for name in os.listdir(service["project"]):
        with suppress(OSError):
            os.symlink(f"{service['project']}/{name}", f"{folder}/{name}")
    reader, writer = os.pipe()
    env = variables | {"HGUARD_PASSWORD": service["password"]}
    shell = partial(subprocess.Popen, cwd=folder, env=env, stdin=subprocess.DEVNULL, stdout=writer, stderr=writer)

    def keep_last_words() -> None:
        while data := os.read(reader, 1 << 16):
            output[:] = (output + data)[-_LAST_WORDS:]

    (listener := threading.Thread(target=keep_last_words, daemon=True)).start()
    if not (why := _wait_to_serve(service, lambda script: shell(["/bin/sh", "-ec", script], start_new_session=True))):
        return None
    os.close(writer)
    listener.join(0.5)
    lines = ("".join(filter(str.isprintable, line)) for line in output.decode(errors="replace").splitlines())
    said = "".join(f"  {line}\n" for line in list(dict.fromkeys(filter(None, lines)))[-8:])
    return f'The service "{service["name"]}" did not start: {why}.\n{said}{service["advice"]}'


def _wait_to_serve(service: dict[str, Any], shell: Callable[[str], subprocess.Popen[Any]]) -> str | None:
    others, began = set(kernel.descendants(os.getpid())), time.monotonic()
    server = shell(service["run"])
    with suppress(subprocess.TimeoutExpired):
        while (waited := time.monotonic() - began) < _TO_START:
            if service["ready"]:
                is_ready = (code := shell(service["ready"]).wait(_TO_START - waited)) == 0
                if code == _NOT_FOUND:
                    return "the command that tells whether it is ready was not found"
            else:
                is_ready = _listens(service["port"]) if service["port"] else waited > _TO_SETTLE
            has_gone = others >= set(kernel.descendants(os.getpid()))  # after exit code 0, a daemon may be left
            if server.poll() or (has_gone and not is_ready):
                return f"it ended with exit code {server.wait()}"
            if is_ready:
                return None
            time.sleep(0.005 + waited / 20)
    return f"it was not ready within {_TO_START} seconds"


def _listens(port: int) -> bool:
    with suppress(OSError), socket.create_connection(("localhost", port), 5):
        return True
    return False
