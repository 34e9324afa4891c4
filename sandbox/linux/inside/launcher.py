"""Starts the command, reaps orphans, and ends everything when the command exits or the supervisor's line closes.

On the line: the launcher says "ready", with any sockets that were asked for. The supervisor says "go", later
perhaps "term" or the family of one more socket, and hangs up to end the sandbox. Its death hangs up too.
If there are services, the process that starts them says "ready" once more, or why one did not start.
"""

from __future__ import annotations

import _socket
import marshal
import os
import resource
import select
import sys

from . import kernel

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from typing import Any, NoReturn
else:
    import _signal as signal  # without the enums, which take longer to import than all the rest

KILLED = 128 + 9
_SHIELDED = (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP, signal.SIGTERM, signal.SIGTTOU, signal.SIGTSTP)


def main(line_descriptor: int, orders_descriptor: int) -> NoReturn:
    """Under bubblewrap. Landlock's is in keeper.py."""
    line, orders = take_orders(line_descriptor, orders_descriptor)
    kernel.prctl(kernel.PR_SET_DUMPABLE, 0)  # so that the command cannot trace its parent
    if not (command := os.fork()):
        if orders["filter"]:
            kernel.load_filter(orders["seccomp_call"], orders["filter"])
        become_command(line, orders)
    os._exit(wait_for(command, line, orders))  # as PID 1, which takes the whole namespace with it


def take_orders(line_descriptor: int, orders_descriptor: int) -> tuple[_socket.socket, dict[str, Any]]:
    for number in _SHIELDED:
        signal.signal(number, signal.SIG_IGN)
    with open(orders_descriptor, "rb") as file:
        orders = marshal.loads(file.read())
    if orders["services"]:  # it is slow to load, and out of reach once Landlock applies
        from . import services  # noqa: F401
    os.closerange(3, line_descriptor)
    os.closerange(line_descriptor + 1, resource.getrlimit(resource.RLIMIT_NOFILE)[0])
    os.set_inheritable(line_descriptor, False)
    line = _socket.socket(fileno=line_descriptor)
    _report_ready(line, orders["sockets"])
    if line.recv(16) != b"go":
        os._exit(KILLED)
    return line, orders


def become_command(line: _socket.socket, orders: dict[str, Any]) -> NoReturn:
    argv = orders["argv"]
    try:
        # In a group of its own, Ctrl-C and `kill 0` reach the command and none of its wrappers.
        os.setpgid(0, 0)
        if os.isatty(0):
            os.tcsetpgrp(0, os.getpid())
        for number in (*_SHIELDED, signal.SIGPIPE, signal.SIGXFSZ, signal.SIGTTIN):
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        for kind, most in orders["rlimits"].items():
            lowest = min(limit for limit in (most, *resource.getrlimit(kind)) if limit >= 0)
            resource.setrlimit(kind, (lowest, lowest))
        os.chdir(orders["folder"])
    except OSError as error:
        fail(f"cannot start in {orders['folder']}: {error.strerror}", 126)
    if orders["services"]:
        from . import services

        services.start(line, orders)
    folders = [""] if "/" in argv[0] else orders["env"]["PATH"].split(":")
    problem, code = "command not found", 127
    for path in (os.path.join(folder, argv[0]) for folder in folders):
        try:
            if os.path.exists(path):
                os.execve(path, argv, orders["env"])
        except FileNotFoundError:
            problem = "its interpreter was not found"
        except (OSError, ValueError) as error:
            problem, code = getattr(error, "strerror", str(error)), 126
    fail(f"{argv[0]}: {problem}", code)


def fail(message: str, code: int) -> NoReturn:
    os.write(2, os.fsencode(f"hguard: {message}\n"))
    os._exit(code)


def wait_for(command: int, line: _socket.socket, orders: dict[str, Any]) -> int:
    woken, waker = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    poller = select.poll()
    poller.register(woken, select.POLLIN)
    poller.register(line.fileno(), select.POLLIN)
    while (code := _reap(command)) is None:
        for descriptor, _ in poller.poll():
            if descriptor == woken:
                os.read(woken, 4096)
            elif (message := _hear(line)) == b"term":
                _signal_command(command, signal.SIGTERM)
            elif message.isdigit():
                _report_ready(line, [int(message)])
            else:
                return KILLED
    if orders["services_save"]:
        from . import services

        services.let_save()
    return code


def _hear(line: _socket.socket) -> bytes:
    try:
        return line.recv(16)
    except OSError:
        return b""


def _reap(command: int) -> int | None:
    while True:
        pid, status = os.waitpid(-1, os.WNOHANG | os.WUNTRACED)
        if not pid:
            return None
        if pid == command and not os.WIFSTOPPED(status):
            code = os.waitstatus_to_exitcode(status)
            return code if code >= 0 else 128 - code
        if pid == command and os.WSTOPSIG(status) == signal.SIGTSTP:
            _signal_command(command, signal.SIGCONT)  # it has suspended itself, and no shell will resume it


def _signal_command(command: int, number: int) -> None:
    try:
        os.killpg(command, number)
    except OSError:  # it has no group yet, or has left it
        os.kill(command, number)


def _report_ready(line: _socket.socket, families: list[int]) -> None:
    """A socket stays in the network where it was made, so the supervisor can serve this loopback from outside."""
    sockets = [_socket.socket(family) for family in families]
    numbers = b"".join(made.fileno().to_bytes(4, sys.byteorder) for made in sockets)
    line.sendmsg([b"ready"], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, numbers)] if sockets else [])
    for made in sockets:
        made.close()
