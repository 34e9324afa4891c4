"""The gate's socket. One per task, so the socket itself says which task is speaking.

A request is its words, each ended by NUL, and for a hook the JSON after them. The answer is the exit code,
the output and the errors, with NUL between them.
"""

import socket
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from ...sandbox.linux.host import socket_address
from ...sandbox.network.acceptor import Acceptor

MAX_REQUEST_BYTES = 256 * 1024
MAX_CONNECTIONS = 32
REQUESTS_PER_SECOND, BURST = 20, 200
_TIME_LIMIT = 5.0  # to send a request, and to take the answer


class Reply(NamedTuple):
    code: int
    output: str = ""
    errors: str = ""


class RateLimit:
    def __init__(self) -> None:
        self._allowance = float(BURST)
        self._counted = time.monotonic()
        self._lock = threading.Lock()

    def allows(self) -> bool:
        with self._lock:
            now = time.monotonic()
            self._allowance = min(BURST, self._allowance + (now - self._counted) * REQUESTS_PER_SECOND)
            self._counted = now
            allowed = self._allowance >= 1
            self._allowance -= allowed
            return allowed


class GateServer(Acceptor):
    def __init__(self, folder: Path, answer: Callable[[list[str], bytes], Reply]) -> None:
        super().__init__(self._exchange, MAX_CONNECTIONS)
        self._answer = answer
        # Apart, so that a storm of hooks cannot keep the agent from saying done.
        self._limits = {True: RateLimit(), False: RateLimit()}
        (folder / "gate.sock").unlink(missing_ok=True)
        with socket_address(folder, "gate.sock") as address:
            self.listen(socket.create_server(address, family=socket.AF_UNIX))

    def _exchange(self, connection: socket.socket) -> None:
        reply = self._reply_to(_receive(connection))
        lines = (text.replace("\0", "") + "\n" if text else "" for text in (reply.output, reply.errors))
        connection.settimeout(_TIME_LIMIT)
        connection.sendall("\0".join([str(reply.code), *lines]).encode(errors="replace"))

    def _reply_to(self, request: bytes) -> Reply:
        words, _, payload = request.rpartition(b"\0")
        if not self._limits[words == b"hook"].allows():
            return Reply(
                1, errors=f"REJECTED: more than {REQUESTS_PER_SECOND} requests a second. Wait, then try again."
            )
        if len(request) > MAX_REQUEST_BYTES:
            return Reply(1, errors=f"REJECTED: a request may be {MAX_REQUEST_BYTES // 1024} KB long. Shorten it.")
        return self._answer(words.decode(errors="replace").split("\0"), payload)


def _receive(connection: socket.socket) -> bytes:
    request, deadline = bytearray(), time.monotonic() + _TIME_LIMIT
    while len(request) <= MAX_REQUEST_BYTES:
        connection.settimeout(max(deadline - time.monotonic(), 0.001))
        if not (data := connection.recv(65536)):
            break
        request += data
    return bytes(request)
