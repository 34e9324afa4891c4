"""Moving bytes between sockets, each piece as soon as it arrives."""

import socket
import threading
from collections.abc import Callable
from contextlib import suppress

_CHUNK = 1 << 17
_LONGEST_HEAD = 1 << 16


def read_head(source: socket.socket, received: bytes = b"") -> tuple[bytes, bytes]:
    """An HTTP head without its closing blank line, and what has arrived after it."""
    while b"\r\n\r\n" not in received:
        data = source.recv(_LONGEST_HEAD)
        if not data or len(received) > _LONGEST_HEAD:
            raise ConnectionError("no complete HTTP head")
        received += data
    head, _, rest = received.partition(b"\r\n\r\n")
    return head, rest


def relay(client: socket.socket, server: socket.socket, before_reply: Callable[[], None] | None = None) -> None:
    """Both ways, until both have ended."""
    for side in (client, server):
        side.settimeout(None)
        side.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        side.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    outward = threading.Thread(target=_pour, args=(client, server, None), daemon=True)
    outward.start()
    _pour(server, client, before_reply)
    outward.join()


def cut(side: socket.socket) -> None:
    """Unlike close, this wakes a thread that waits on it."""
    with suppress(OSError):
        side.shutdown(socket.SHUT_RDWR)


def _pour(source: socket.socket, sink: socket.socket, first: Callable[[], None] | None) -> None:
    buffer = memoryview(bytearray(_CHUNK))
    try:
        if first:
            first()
        while count := source.recv_into(buffer):
            sink.sendall(buffer[:count], socket.MSG_NOSIGNAL)
        sink.shutdown(socket.SHUT_WR)
    except OSError:
        cut(source)
        cut(sink)
