"""One start of a sandbox, from its preparation to its clean-up. `process` and `terminal` add the input and output."""

import marshal
import os
import select
import signal
import socket
import struct
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress

from ..environment import environment
from ..files import remove_tree
from ..home import furnish
from ..interface import Backend
from ..network.exits import Exits
from ..policy import Policy, Report, SandboxError
from . import seccomp
from .inside import kernel
from .inside.family import descendants
from .limits import Limiter

_PATIENCE = 10.0  # for the launcher to end the sandbox, before it is done from outside


class Launch:
    """Start `argv` with `descriptors` open and in a new session, then call `attach`. Always call `close`."""

    def __init__(self, backend: Backend, policy: Policy, argv: Sequence[str], report: Report | None) -> None:
        self.pid = 0
        self.exit_descriptor = -1
        try:
            with ExitStack() as cleanup:
                self._prepare(backend, policy, argv, report, cleanup)
                self._cleanup = cleanup.pop_all()
        except OSError as error:
            raise SandboxError(f"The sandbox could not be prepared: {error}") from error

    def _prepare(
        self, backend: Backend, policy: Policy, argv: Sequence[str], report: Report | None, cleanup: ExitStack
    ) -> None:
        folder = policy.scratch / os.urandom(4).hex()
        folder.mkdir(0o700, parents=True)
        cleanup.callback(remove_tree, folder)
        policy.home.mkdir(0o700, parents=True, exist_ok=True)
        self._exits = cleanup.enter_context(closing(Exits(policy.network, backend.has_namespaces, report)))
        self.limiter = cleanup.enter_context(closing(Limiter(policy.limits, backend.has_namespaces)))
        wrapping = backend.wrap(policy, folder, self._exits.ports, cleanup)
        variables = environment(backend, policy, wrapping.tmp, self._exits.variables)
        furnish(policy, variables["PATH"])
        orders = {
            "argv": [str(word) for word in argv],
            "env": variables,
            "folder": variables["PWD"],
            "rlimits": self.limiter.rlimits,
            "sockets": self._exits.sockets_wanted,
            "seccomp_call": seccomp.NUMBERS.get("seccomp"),
            **wrapping.orders,
        }
        # In a file, not in arguments: those are public, and the environment holds the agent's key.
        file = cleanup.enter_context(open(kernel.file_in_memory(b"orders"), "w+b"))  # noqa: SIM115
        file.write(marshal.dumps(orders))
        file.seek(0)
        self._line, self._far_end = map(cleanup.enter_context, socket.socketpair(type=socket.SOCK_SEQPACKET))
        self._line.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
        self.descriptors = [self._far_end.fileno(), file.fileno(), *wrapping.descriptors]
        self.argv = [*wrapping.argv, *map(str, self.descriptors[:2])]

    def attach(self, pid: int, read_errors: Callable[[], bytes]) -> None:
        """Wait until the sandbox stands, and let its command start."""
        self.pid = pid
        self.exit_descriptor = kernel.open_process(pid)
        self._cleanup.callback(os.close, self.exit_descriptor)
        self._far_end.close()
        message, extras, _, _ = self._line.recvmsg(16, 4096, socket.MSG_CMSG_CLOEXEC)
        if message != b"ready":
            self.wait(_PATIENCE)
            raise SandboxError(f"The sandbox did not start: {read_errors().decode(errors='replace').strip()}")
        passed = {kind: data for _, kind, data in extras}
        sockets = [socket.socket(fileno=fd) for (fd,) in struct.iter_unpack("i", passed.get(socket.SCM_RIGHTS, b""))]
        self._exits.serve(sockets)
        self.limiter.watch(struct.unpack("iII", passed[socket.SCM_CREDENTIALS])[0], self._hang_up)
        self.say(b"go")

    def exit_code(self) -> int | None:
        """Leaves the process to be reaped by whoever started it, so its id stays its own until then."""
        status = os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        if status is None:
            return None
        return status.si_status if status.si_code == os.CLD_EXITED else 128 + status.si_status

    def wait(self, seconds: float) -> bool:
        poller = select.poll()
        poller.register(self.exit_descriptor, select.POLLIN)
        return bool(poller.poll(seconds * 1000))

    def end(self) -> None:
        """Returns when every process of the sandbox is gone."""
        self._hang_up()
        while self.exit_descriptor >= 0 and not self.wait(_PATIENCE):
            for pid in (*descendants(self.pid), self.pid):
                with suppress(OSError):
                    os.kill(pid, signal.SIGKILL)

    def close(self) -> None:
        self._cleanup.close()

    def say(self, message: bytes) -> None:
        """To the launcher, which knows "go" and "term"."""
        with suppress(OSError):
            self._line.send(message, socket.MSG_NOSIGNAL)

    def _hang_up(self) -> None:
        with suppress(OSError):
            self._line.shutdown(socket.SHUT_RDWR)
