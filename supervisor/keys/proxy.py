"""The key proxy: it takes the agent's model calls, adds the key, and meters the replies as they pass."""

import json
import os
import select
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import certifi
import h11
import urllib3

from ...sandbox.network.acceptor import Acceptor, cut
from ...sandbox.network.fetch import trust
from ...sandbox.network.judgement import upstream_for
from ..base.masking import Masker
from .meter import Meter, Reading
from .ring import CallRefused, Headers, Keyring, Outgoing, outgoing, returned

_MOST_CLIENTS = 64
_PATIENCE = 120.0  # with an agent that is slow to send or to read
_TIMEOUT = urllib3.Timeout(connect=30, read=3600)  # how long a model may think is for the agent and the watcher to say
# Each agent reads some of these, and the system's store reads SSL_CERT_FILE and SSL_CERT_DIR.
_BUNDLES = ("NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "CODEX_CA_CERTIFICATE", "HERMES_CA_BUNDLE")
_PIECE = 1 << 16
_READABLE = ("", "identity", *urllib3.HTTPResponse.CONTENT_DECODERS)


class Observer(NamedTuple):
    """Each is called from the proxy's threads."""

    may_reach: Callable[[str, int], str | None]  # why not, if this host and port are closed to the agent
    is_waiting: Callable[[bool], None]  # whether any model call is under way
    answered: Callable[[], None]
    refused: Callable[[int, dict[str, str], str], None]  # a model call's status, headers and body
    failed: Callable[[BaseException], None]


class KeyProxy(Acceptor):
    def __init__(self, ring: Keyring, meter: Meter, observer: Observer) -> None:
        assert ring.listener
        super().__init__(self.serve, _MOST_CLIENTS)
        self._routes, self._meter, self._observer = ring.routes, meter, observer
        self.port: int = ring.listener.getsockname()[1]
        self._masker = Masker((route.key for route in ring.routes), shapes=())  # the rest of a reply stays as it is
        self._pools: dict[str, urllib3.PoolManager] = {}
        self._lock = threading.Lock()
        self._waiting: set[socket.socket] = set()
        self.listen(ring.listener)

    def serve(self, client: socket.socket) -> None:
        """Also one that was accepted on a sandbox's own loopback."""
        try:
            with suppress(OSError, h11.ProtocolError, urllib3.exceptions.HTTPError):
                self._exchange(_Client(client))
        except Exception as error:  # such as a ledger that cannot be written, and so no budget
            self._observer.failed(error)
        cut(client)

    def close(self) -> None:
        super().close()
        for pool in list(self._pools.values()):
            pool.clear()
        self._meter.close()

    def _exchange(self, client: "_Client") -> None:
        if self.is_closed:
            return
        try:
            request = outgoing(self._routes, client.method, client.target, client.headers)
            parts = urlsplit(request.origin)
            if why := self._observer.may_reach(parts.hostname or "", parts.port or {"http": 80}.get(parts.scheme, 443)):
                raise CallRefused(403, why)
            reading = request.kind and Reading(request.kind, request.origin + request.target.partition("?")[0])
            if reading and (why := self._meter.admit(reading)):
                raise CallRefused(400, f"this call is refused, since {why}")  # a status that no agent retries
            try:
                self._wait(client.socket, bool(reading))
                self._relay(client, request, reading)
            finally:
                self._wait(client.socket, False)
                if reading:
                    reading.end()
                    self._meter.settle(reading)
        except CallRefused as refusal:
            error = {"type": "error", "error": {"type": "hguard", "message": f"hguard: {refusal}"}}
            client.begin(refusal.status, "", [("content-type", "application/json")])
            client.send(self._masker.text(json.dumps(error)).encode())
            client.end()

    def _relay(self, client: "_Client", request: Outgoing, reading: Reading | None) -> None:
        try:
            pool = self._pools.get(request.origin) or self._pools.setdefault(request.origin, _pool(request.origin))
            headers, body = urllib3.HTTPHeaderDict(request.headers), client.body(reading) if client.has_body else None
            # Once: the agent does its own retrying, and a redirect is handed back to it.
            send = partial(pool.urlopen, redirect=False, retries=False, preload_content=False)
            reply = send(client.method, request.origin + request.target, headers=headers, body=body)
        except (urllib3.exceptions.HTTPError, ValueError) as error:
            why = self._masker.text(f"{request.origin} cannot be reached: {error}")
            if reading and not self.is_closed:
                self._observer.refused(502, {}, why)
            raise CallRefused(502, why) from None
        finished = threading.Event()
        try:
            if (encoding := reply.headers.get("content-encoding", "").lower()) not in _READABLE:
                raise CallRefused(502, f"a reply in the encoding {encoding} cannot be searched for the key.")
            stream, complaint, mask = self._masker.stream(), b"", self._masker.text
            lines = [(mask(name), mask(value)) for name, value in returned(reply.headers.items())]
            with suppress(OSError):  # what is paid for is metered, even if the agent has gone
                client.begin(reply.status, mask(reply.reason or ""), lines)
            if reading and reply.status < 300 and not self.is_closed:
                self._observer.answered()
            if "event-stream" in reply.headers.get("content-type", ""):
                threading.Thread(target=self._cancel_with, args=(client.socket, reply, finished), daemon=True).start()
            while True:
                data = reply.read1(_PIECE, decode_content=True)
                if reading and reply.status < 300:
                    reading.feed(data)
                passed = stream.feed(data) if data else stream.flush()
                complaint += passed if reply.status >= 400 and len(complaint) < _PIECE else b""
                with suppress(OSError):
                    client.send(passed)
                if not data:
                    break
            finished.set()
            if reading and reply.status >= 400 and not self.is_closed:
                named = {name.lower(): value for name, value in lines}
                self._observer.refused(reply.status, named, complaint.decode(errors="replace"))
            self._wait(client.socket, False)
            client.end()
        finally:
            if not finished.is_set():
                finished.set()
                reply.close()
            reply.release_conn()

    def _cancel_with(self, client: socket.socket, reply: urllib3.BaseHTTPResponse, finished: threading.Event) -> None:
        """An agent that hangs up on a stream wants no more of it, and the provider must hear of that."""
        with suppress(OSError, ValueError, RuntimeError):
            poller = select.poll()
            poller.register(client, select.POLLRDHUP)
            while not (poller.poll(1000) or finished.is_set()):
                pass
            self._wait(client, False)
            if not finished.wait(0.1):  # many hang up on the last event, and the connection is worth keeping
                reply.shutdown()

    def _wait(self, client: socket.socket, is_waiting: bool) -> None:
        with self._lock:
            before = bool(self._waiting)
            (self._waiting.add if is_waiting else self._waiting.discard)(client)
            if (is_waiting or before != bool(self._waiting)) and not self.is_closed:
                self._observer.is_waiting(bool(self._waiting))


def _pool(origin: str) -> urllib3.PoolManager:
    """The way to a provider: through the user's own proxy, and trusting the user's own authorities."""
    parts, usual = urlsplit(origin), [] if os.environ.get("SSL_CERT_FILE") else [certifi.where()]
    is_tls = parts.scheme == "https"
    context = trust(_BUNDLES, *usual) if is_tls else None
    how: dict[str, Any] = {"maxsize": 8, "timeout": _TIMEOUT, "ssl_context": context}
    proxy = upstream_for(os.environ, parts.hostname or "", parts.port or (443 if is_tls else 80), tunnel=is_tls)
    if proxy is None:
        return urllib3.PoolManager(**how)
    name, _, login = proxy.authorization.decode().strip().partition(": ")
    url = f"http://{f'[{proxy.host}]' if ':' in proxy.host else proxy.host}:{proxy.port}"
    return urllib3.ProxyManager(url, proxy_headers={name: login} if login else None, **how)


class _Client:
    """The agent's side of one exchange, from the head of its request on."""

    def __init__(self, connection: socket.socket) -> None:
        self.socket, self._http = connection, h11.Connection(h11.SERVER)
        connection.settimeout(_PATIENCE)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if not isinstance(request := self._next(), h11.Request):
            raise ConnectionError
        self.method, self.target = request.method.decode(), request.target.decode()
        self.headers = [(name.decode(), value.decode("latin-1")) for name, value in request.headers]
        self.has_body = any(name in ("content-length", "transfer-encoding") for name, _ in self.headers)

    def body(self, reading: Reading | None) -> Iterator[bytes]:
        if self._http.they_are_waiting_for_100_continue:
            self._write(h11.InformationalResponse(status_code=100, headers=[]))
        while self._http.their_state is h11.SEND_BODY and isinstance(event := self._next(), h11.Data):
            yield (data := bytes(event.data))
            if reading:
                reading.sent(data)

    def begin(self, status: int, reason: str, headers: Headers) -> None:
        for _ in self.body(None):  # to close on an unread request would reset the connection, and the reply with it
            pass
        lines = [(name.encode(), value.encode("latin-1")) for name, value in (*headers, ("connection", "close"))]
        self._write(h11.Response(status_code=status, reason=reason.encode("latin-1"), headers=lines))

    def send(self, data: bytes) -> None:
        if data and self.method != "HEAD":
            self._write(h11.Data(data))

    def end(self) -> None:
        self._write(h11.EndOfMessage())

    def _next(self) -> object:
        while (event := self._http.next_event()) is h11.NEED_DATA:
            self._http.receive_data(self.socket.recv(_PIECE))
        return event

    def _write(self, event: h11.Event) -> None:
        self.socket.sendall(self._http.send(event) or b"", socket.MSG_NOSIGNAL)
