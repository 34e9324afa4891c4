"""The one accept loop: for a sandbox's way out, the key proxy and the gate."""

import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress


def cut(side: socket.socket) -> None:
    """Unlike close, this wakes a thread that waits on it."""
    with suppress(OSError):
        side.shutdown(socket.SHUT_RDWR)


def relay(client: socket.socket, server: socket.socket, before_reply: Callable[[], None] | None = None) -> None:
    """Both ways, each piece as soon as it arrives, until both have ended."""
    for side in (client, server):
        side.settimeout(None)
        side.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        side.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    outward = threading.Thread(target=_pour, args=(client, server, None), daemon=True)
    outward.start()
    _pour(server, client, before_reply)
    outward.join()


def _pour(source: socket.socket, sink: socket.socket, first: Callable[[], None] | None) -> None:
    buffer = memoryview(bytearray(1 << 17))
    try:
        if first:
            first()
        while count := source.recv_into(buffer):
            sink.sendall(buffer[:count], socket.MSG_NOSIGNAL)
        sink.shutdown(socket.SHUT_WR)
    except OSError:
        cut(source)
        cut(sink)


class OpenSockets:
    """Those that other threads are using. Closing cuts them, and any that comes later."""

    def __init__(self) -> None:
        self.is_closed = False
        self._open: set[socket.socket] = set()

    @contextmanager
    def holding(self, side: socket.socket) -> Iterator[socket.socket]:
        self._open.add(side)
        try:
            if self.is_closed:
                cut(side)
            yield side
        finally:
            self._open.discard(side)
            side.close()

    def close(self) -> None:
        self.is_closed = True
        for side in self._open.copy():
            cut(side)


class Acceptor(OpenSockets):
    """Gives each client a thread, up to `most` at once. An OSError there means only that the client has gone."""

    def __init__(self, serve: Callable[[socket.socket], None], most: int) -> None:
        super().__init__()
        self._serve, self._room = serve, threading.Semaphore(most)
        self._threads: list[threading.Thread] = []

    def listen(self, listener: socket.socket) -> None:
        self._threads.append(thread := threading.Thread(target=self._accept, args=[listener], daemon=True))
        thread.start()

    def close(self) -> None:
        super().close()
        self._room.release(len(self._threads) + 1)
        for thread in self._threads:
            thread.join()

    def _accept(self, listener: socket.socket) -> None:
        with self.holding(listener):
            while self._room.acquire() and not self.is_closed:
                try:
                    threading.Thread(target=self._attend, args=[listener.accept()[0]], daemon=True).start()
                except (OSError, RuntimeError):
                    self._room.release()

    def _attend(self, client: socket.socket) -> None:
        try:
            with suppress(OSError), self.holding(client):
                self._serve(client)
        finally:
            self._room.release()
