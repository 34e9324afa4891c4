"""One start of a sandbox and its services, from preparation to clean-up. `process` adds the input and output."""

import marshal
import os
import re
import select
import shlex
import signal
import socket
import struct
import subprocess
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from string import Template
from typing import Any, Self

from msgspec.structs import replace

from ..environment import launcher_environment, prepare_environment
from ..files import remove_tree
from ..network.exits import Exits
from ..policy import Backend, Mount, Policy, Report, SandboxError, ServiceError
from . import seccomp
from .host import COPY_COMMAND, descendants, has_ipv6, is_stopped
from .inside import kernel
from .limits import Limiter

_PATIENCE = 10.0  # for the launcher to end the sandbox, before it is done from outside
_FREEZE_EVERY = 0.02  # a process can have set a timer that wakes it


class Sandbox:
    """The command has started when this is made. Closing it, or this process dying, ends the sandbox."""

    def __init__(
        self,
        backend: Backend,
        policy: Policy,
        argv: Sequence[str],
        report: Report | None,
        read_errors: Callable[[], bytes],
        cancel: threading.Event | None = None,
        **streams: Any,
    ) -> None:
        self.wrapper_depth, self._asking = backend.wrapper_depth, threading.Lock()
        with ExitStack() as cleanup:
            try:
                argv, passed = self._prepare(backend, policy, argv, report, cleanup)
                self._wrapper = subprocess.Popen(
                    argv, pass_fds=passed, env=launcher_environment(), cwd="/", start_new_session=True, **streams
                )
            except OSError as error:
                raise SandboxError(f"The sandbox could not be prepared: {error}") from error
            self.pid, self._exit = self._wrapper.pid, kernel.open_process(self._wrapper.pid)
            cleanup.callback(os.close, self._exit)
            cleanup.callback(self._end)
            self._let_go(read_errors)
            self._services = self._await_services(cancel) if policy.services else None
            self._cleanup = cleanup.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def exit_fileno(self) -> int:
        """Readable once the command has exited and every other process of the sandbox is gone."""
        return self._exit

    def exit_code(self) -> int | None:
        """127 if the program was not found, and 128+n after signal n."""
        code = self._wrapper.poll()
        return 128 - code if code and code < 0 else code

    @property
    def exceeded(self) -> str | None:
        """A sentence, when a limit ended the command."""
        return self._limiter.exceeded(self.exit_code())

    def connect(self, port: int) -> socket.socket | None:
        """To a server on the sandbox's loopback, if one listens there."""
        for family, host in {socket.AF_INET: "127.0.0.1", **({socket.AF_INET6: "::1"} if has_ipv6() else {})}.items():
            with self._asking:
                self._say(b"%d" % family)
                _, sockets, _ = self._hear()
            for made in sockets:
                made.settimeout(_PATIENCE)
                if not made.connect_ex((host, port)):
                    return made
                made.close()
        return None

    def own_processes(self) -> list[int]:
        """All but the services', parents first."""
        theirs = {self._services, *descendants(self._services)} if self._services else set()
        return [pid for pid in (self.pid, *self._processes()) if pid not in theirs]

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """Meanwhile none of the command's processes runs. One thread at a time may ask for that."""
        released, stopped = threading.Event(), set[int]()

        def stop_all() -> list[int]:
            stopped.update(running := [pid for pid in self._processes() if not is_stopped(pid)])
            _send(running, signal.SIGSTOP)
            return running

        def keep_stopped() -> None:
            while not released.wait(_FREEZE_EVERY):
                stop_all()

        for _ in range(200):
            if not stop_all():
                break
            time.sleep(0.002)
        (keeper := threading.Thread(target=keep_stopped, name="freezer", daemon=True)).start()
        try:
            yield
        finally:
            released.set()
            keeper.join()
            # Children first, so that no shell finds its job stopped.
            _send((pid for pid in reversed(self._processes()) if pid in stopped), signal.SIGCONT)

    def close(self) -> None:
        """Returns when every process of the sandbox is gone."""
        self._end()
        self._cleanup.close()

    def _prepare(
        self, backend: Backend, policy: Policy, argv: Sequence[str], report: Report | None, cleanup: ExitStack
    ) -> tuple[list[str], list[int]]:
        """The command that starts the launcher, and the descriptors that it needs."""
        folder = policy.scratch / os.urandom(4).hex()
        folder.mkdir(0o700, parents=True)
        cleanup.callback(remove_tree, folder)
        policy.home.mkdir(0o700, parents=True, exist_ok=True)
        self._exits = cleanup.enter_context(closing(Exits(policy.network, backend.has_namespaces, report)))
        self._limiter = cleanup.enter_context(closing(Limiter(policy.limits, backend.has_namespaces)))
        if data := _service_data(policy, folder) if policy.services else None:
            policy = replace(policy, mounts=(*policy.mounts, data))
        wrapping = backend.wrap(policy, folder, self._exits.ports, cleanup)
        variables = prepare_environment(backend, policy, wrapping.tmp, self._exits.variables)
        orders = {
            "argv": [str(word) for word in argv],
            "services": _service_orders(backend, policy, data, self._exits.ports, variables) if data else [],
            "services_save": policy.services_save_to is not None,
            "env": variables,
            "folder": variables["PWD"],
            "rlimits": self._limiter.rlimits,
            "sockets": self._exits.sockets_wanted,
            "seccomp_call": seccomp.NUMBERS.get("seccomp"),
            **wrapping.orders,
        }
        # In a file, not in arguments: those are public, and the environment holds the agent's key.
        in_memory = kernel.call("memfd_create", b"orders", kernel.MFD_CLOEXEC)
        file = cleanup.enter_context(open(in_memory, "w+b"))  # noqa: SIM115
        file.write(marshal.dumps(orders))
        file.seek(0)
        self._line, self._far_end = map(cleanup.enter_context, socket.socketpair(type=socket.SOCK_SEQPACKET))
        self._line.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
        own = [self._far_end.fileno(), file.fileno()]
        return [*wrapping.argv, *map(str, own)], [*own, *wrapping.descriptors]

    def _let_go(self, read_errors: Callable[[], bytes]) -> None:
        """Wait until the sandbox stands, and let its command start."""
        self._far_end.close()
        said, sockets, launcher = self._hear()
        if not said:
            self._wait(_PATIENCE)
            raise SandboxError(f"The sandbox did not start: {read_errors().decode(errors='replace').strip()}")
        self._exits.serve(sockets)
        self._limiter.watch(launcher, self._hang_up)
        self._say(b"go")

    def _await_services(self, cancel: threading.Event | None) -> int | None:
        """Returns the process below which they run."""
        while not _is_readable(self._line.fileno(), 0.05):
            if cancel and cancel.is_set():
                return None
        said, _, pid = self._hear()
        if said != "ready":
            raise ServiceError(said or f"The services did not start. {self.exceeded or 'They were killed.'}")
        return pid

    def _hear(self) -> tuple[str, list[socket.socket], int]:
        """A message, the sockets that came with it, and its sender. The message is empty once the launcher has gone."""
        with suppress(OSError, KeyError):
            message, extras, _, _ = self._line.recvmsg(4096, 4096, socket.MSG_CMSG_CLOEXEC)
            passed = {kind: data for _, kind, data in extras}
            sockets = [socket.socket(fileno=n) for (n,) in struct.iter_unpack("i", passed.get(socket.SCM_RIGHTS, b""))]
            return message.decode(errors="replace"), sockets, struct.unpack("iII", passed[socket.SCM_CREDENTIALS])[0]
        return "", [], 0

    def _processes(self) -> list[int]:
        """Once the wrapper is reaped, its id may be another's."""
        return descendants(self.pid) if self._wrapper.returncode is None else []

    def _wait(self, seconds: float) -> bool:
        return self._wrapper.returncode is not None or _is_readable(self._exit, seconds)

    def _end(self) -> None:
        self._hang_up()
        while not self._wait(_PATIENCE):
            _send([*self._processes(), self.pid], signal.SIGKILL)
        self._wrapper.wait()

    def _say(self, message: bytes) -> None:
        with suppress(OSError):
            self._line.send(message, socket.MSG_NOSIGNAL)

    def _hang_up(self) -> None:
        with suppress(OSError):
            self._line.shutdown(socket.SHUT_RDWR)


def _is_readable(descriptor: int, seconds: float) -> bool:
    poller = select.poll()
    poller.register(descriptor, select.POLLIN)
    return bool(poller.poll(seconds * 1000))


def _send(processes: Iterable[int], number: int) -> None:
    for pid in processes:
        with suppress(OSError):
            os.kill(pid, number)


def _service_data(policy: Policy, folder: Path) -> Mount:
    """`folder` is the launch's own."""
    data = policy.services_save_to or folder / "services"
    data.mkdir(0o700)
    if source := policy.services_start_from:
        copied = subprocess.run([*COPY_COMMAND, ".", data], cwd=source, capture_output=True)
        if copied.returncode:
            raise ServiceError(f"The services' data could not be copied: {copied.stderr.decode(errors='replace')!r}")
    return Mount(data, Path("/run/hguard-services"), "write")


def _service_orders(
    backend: Backend, policy: Policy, data: Mount, taken: Collection[int], variables: dict[str, str]
) -> list[dict[str, Any]]:
    """The launcher's orders for each. What they set is added to `variables`. `taken` are ports of the loopback."""
    is_private, orders = backend.has_namespaces and policy.network.mode != "host", []
    with ExitStack() as stack:
        for service in policy.services:
            port = service.port
            if not (is_private and port) or port in taken:
                port = stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
            password, place = "" if is_private else os.urandom(12).hex(), backend.seen_at(data) / service.name
            login = password and f"default:{password}@"
            values = {"port": str(port), "data": str(place / "data"), "password": password, "login": login}
            for name, value in service.env:
                if name not in policy.env:
                    variables[name] = Template(_filled(value, values)).safe_substitute(variables)
            quoted = {name: shlex.quote(value) for name, value in values.items()}
            is_told_port = any("{port}" in text for text in (service.run, *dict(service.env).values()))
            orders.append(
                {
                    "name": service.name,
                    "run": _filled(service.run, quoted),
                    "ready": _filled(service.ready or "", quoted),
                    "port": port if is_told_port else None,
                    "password": password,
                    "folder": str(place),
                    "project": str(backend.seen_at(policy.workspace)),
                    "advice": service.advice,
                }
            )
    return orders


def _filled(text: str, values: Mapping[str, str]) -> str:
    return re.sub(r"(?<!\$)\{(\w+)\}", lambda found: values.get(found[1], found[0]), text)
