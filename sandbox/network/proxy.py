"""An HTTP and CONNECT proxy that connects only where `judgement` allows, and to the very address that was judged."""

import os
import re
import socket
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import h11
from msgspec.structs import replace

from ..linux.host import binds_any_address
from ..policy import Connection, Network, Report
from . import judgement, registries
from .acceptor import OpenSockets, relay
from .judgement import Upstream, upstream_for

_AUTHORITY = rb"(?P<host>[A-Za-z0-9_][A-Za-z0-9._-]{0,253}|\[[0-9A-Fa-f:.]{2,45}\])(?::(?P<port>[0-9]{1,5}))?"
_URL = rb"(?i:http)://(?:[^/@]*@)?(?P<authority>" + _AUTHORITY + rb")(?P<path>[/?].*)?"
_FOR_THIS_HOP = (b"host", b"connection", b"keep-alive", b"proxy-connection", b"proxy-authorization")


class ProxyRequest(NamedTuple):
    host: str
    port: int
    plain: h11.Request | None = None  # None for a tunnel
    authority: bytes = b""
    path: bytes = b""

    def header(self, name: bytes) -> bytes:
        return dict(self.plain.headers).get(name, b"") if self.plain else b""

    def head(self, *, for_proxy: bool = False, extra: bytes = b"") -> bytes:
        """To send on. Host names what was judged, and the connection serves this one request."""
        assert self.plain
        target = (b"http://" + self.authority if for_proxy else b"") + self.path
        dropped = (*_FOR_THIS_HOP, b"expect") if for_proxy else _FOR_THIS_HOP
        kept = [b"%s: %s" % pair for pair in self.plain.headers.raw_items() if pair[0].lower() not in dropped]
        connection = b"Connection: upgrade" if self.header(b"upgrade") and not for_proxy else b"Connection: close"
        # h11 writes only version 1.1, whose replies a client of 1.0 could not read.
        first = b"%s %s HTTP/%s" % (self.plain.method, target, self.plain.http_version)
        return b"\r\n".join([first, b"Host: " + self.authority, *kept, connection, extra]) + b"\r\n"


def parse_request(head: bytes) -> ProxyRequest:
    """`head` is without its closing blank line. Raises ValueError."""
    # h11 is stricter than honest clients, which may leave out Host or put raw UTF-8 in a query.
    first, end, rest = head.partition(b"\r\n")
    first = re.sub(rb"[\x80-\xff]", lambda byte: b"%%%X" % ord(byte[0]), first)
    reader = h11.Connection(h11.SERVER)
    reader.receive_data(first + end + rest + (b"" if b"\nhost:" in head.lower() else b"\r\nHost:") + b"\r\n\r\n")
    try:
        event = reader.next_event()
    except h11.RemoteProtocolError:
        event = h11.NEED_DATA
    if isinstance(event, h11.Request) and event.http_version in (b"1.0", b"1.1") and not reader.trailing_data[0]:
        is_tunnel = event.method == b"CONNECT"
        if match := re.fullmatch(_AUTHORITY if is_tunnel else _URL, event.target):
            host, port = judgement.normal(match["host"].decode()), int(match["port"] or (443 if is_tunnel else 80))
            if not 0 < port < 1 << 16:
                raise ValueError(f"{port} is not a port.")
            if is_tunnel:
                return ProxyRequest(host, port)
            return ProxyRequest(host, port, event, match["authority"], b"/" + (match["path"] or b"").removeprefix(b"/"))
    raise ValueError("This proxy takes CONNECT HOST:PORT, and well-formed requests for http:// addresses.")


def closing_reply(head: bytes) -> bytes:
    """A reply's head, telling the client not to send its next request, perhaps for another host, the same way."""
    status, *headers = head.split(b"\r\n")
    if status[9:10] == b"1":
        return head + b"\r\n\r\n"
    kept = [line for line in headers if line.partition(b":")[0].strip().lower() not in _FOR_THIS_HOP]
    return b"\r\n".join([status, *kept, b"Connection: close", b"", b""])


_HEAD_TIMEOUT = 60.0
_CONNECT_TIMEOUT = 30.0
_TIMEOUT_WITH_OTHERS_LEFT = 4.0  # so that broken IPv6 does not hold up every connection for long
_NAME_LIFE, _MOST_NAMES = 5.0, 1000
_LONGEST_HEAD = 1 << 16


class _Refused(Exception):
    pass


def resolve(host: str) -> list[str]:
    if host == "localhost" or host.endswith(".localhost"):
        return ["127.0.0.1", "::1"]
    found = socket.getaddrinfo(host.encode(), None, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(entry[4][0]) for entry in found))


class Proxy(OpenSockets):
    def __init__(self, network: Network, report: Report | None) -> None:
        super().__init__()
        self._network, self._report = network, report
        self._endpoints = judgement.places(network.endpoints)
        self._variables, self._began = dict(os.environ), time.monotonic()
        self._resolved = lru_cache(_MOST_NAMES)(lambda host, period: resolve(host))
        self._turns = [threading.Lock() for _ in range(64)]

    def serve(self, client: socket.socket, forwarded: tuple[str, int] | None) -> None:
        """One client: of the proxy, or of a forwarded port at this address."""
        if forwarded:
            self._forward(client, *forwarded)
            return
        client.settimeout(_HEAD_TIMEOUT)
        head, early = read_head(client)
        try:
            request = parse_request(head)
            server, upstream = self._reach(request)
        except ValueError as error:
            _answer(client, "400 Bad Request", str(error))
        except _Refused as refusal:
            if not judgement.is_telemetry(request.host):
                self._tell(Connection(request.host, request.port, False, str(refusal)))
            _answer(client, "403 Forbidden", str(refusal))
        except OSError as error:
            _answer(client, "502 Bad Gateway", f"{request.host} cannot be reached: {error.strerror or error}")
        else:
            with self.holding(server):
                server.settimeout(_HEAD_TIMEOUT)
                (_pass_on if request.plain else _tunnel)(client, server, request, early, upstream)

    def _forward(self, client: socket.socket, host: str, port: int) -> None:
        self._tell(Connection("localhost", port, True))
        with self.holding(_connect(list(dict.fromkeys((host, "127.0.0.1", "::1"))), port)) as server:
            relay(client, server)

    def _addresses(self, host: str) -> list[str]:
        """Installers open fifty connections to one host at once, and a resolver drops some of fifty questions."""
        with self._turns[hash(host) % len(self._turns)]:
            return self._resolved(host, (time.monotonic() - self._began) // _NAME_LIFE)

    def _reach(self, request: ProxyRequest) -> tuple[socket.socket, Upstream | None]:
        host, port = request.host, request.port
        is_endpoint, network = (host, port) in self._endpoints, self._network
        if not is_endpoint and (why := judgement.host_refusal(network, host, port)):
            if not network.has_registries or judgement.is_telemetry(host) or not registries.is_registry(host, port):
                raise _Refused(why)
            network = replace(network, allow_hosts=(*network.allow_hosts, host))  # a company's has a private address
        try:
            upstream = upstream_for(self._variables, host, port, tunnel=not request.plain)
        except ValueError as error:
            raise _Refused(str(error)) from None
        try:
            addresses = self._addresses(host)
        except socket.gaierror:
            if not upstream:  # behind a company's proxy, often only that proxy can resolve public names
                self._tell(Connection(host, port, True))  # the look-up has left the machine, so it is logged
                raise
            addresses = []
        if not is_endpoint:
            addresses = _permitted(network, host, port, addresses, all_or_none=upstream is not None)
        self._tell(Connection(host, port, True))
        if upstream:
            return _connect(self._addresses(upstream.host), upstream.port), upstream
        return _connect(addresses, port), None

    def _tell(self, connection: Connection) -> None:
        if self._report and not self.is_closed:
            self._report(connection)


def _permitted(network: Network, host: str, port: int, addresses: list[str], *, all_or_none: bool) -> list[str]:
    own = [one for one in addresses if judgement.kind_of(one) in ("public", "stand-in") and _is_own(one)]
    verdicts = {one: judgement.address_refusal(network, host, port, one, own) for one in addresses}
    refusals = [why for why in verdicts.values() if why]
    if refusals and (all_or_none or len(refusals) == len(addresses)):
        raise _Refused(refusals[0])
    return [address for address, why in verdicts.items() if not why]


def _tunnel(
    client: socket.socket, server: socket.socket, request: ProxyRequest, early: bytes, upstream: Upstream | None
) -> None:
    greeting = b""
    if upstream:
        target = (f"[{request.host}]" if ":" in request.host else request.host) + f":{request.port}"
        server.sendall(f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n".encode() + upstream.authorization + b"\r\n")
        reply, greeting = read_head(server)
        if reply[9:10] != b"2":
            _answer(client, "502 Bad Gateway", f"Your own proxy answered {reply[9:12].decode(errors='replace')}.")
            return
    client.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n" + greeting)
    server.sendall(early)
    relay(client, server)


def _pass_on(
    client: socket.socket, server: socket.socket, request: ProxyRequest, early: bytes, upstream: Upstream | None
) -> None:
    def pass_reply_head() -> None:
        head, rest = b"HTTP/1.1 100", b""
        while head[9:10] == b"1" and head[9:12] != b"101":  # an interim reply, with another to come
            head, rest = read_head(server, rest)
            client.sendall(closing_reply(head))
        client.sendall(rest)

    if not upstream:
        server.sendall(request.head() + early)
        relay(client, server, pass_reply_head)
        return
    # That proxy would take whatever follows the body as a further request, to a host that nobody has judged.
    if request.header(b"transfer-encoding"):
        _answer(client, "411 Length Required", "Through your own proxy, a plain HTTP request needs a Content-Length.")
        return
    server.sendall(request.head(for_proxy=True, extra=upstream.authorization))
    left = int(request.header(b"content-length") or 0)
    while left and (data := early[:left] or client.recv(min(left, 1 << 16))):
        server.sendall(data)
        left, early = left - len(data), b""
    server.settimeout(None)
    pass_reply_head()
    while data := server.recv(1 << 16):
        client.sendall(data)


def _connect(addresses: Sequence[str], port: int) -> socket.socket:
    for address in addresses[:-1]:
        with suppress(OSError):
            return socket.create_connection((address, port), _TIMEOUT_WITH_OTHERS_LEFT)
    return socket.create_connection((addresses[-1], port), _CONNECT_TIMEOUT)


def _is_own(address: str) -> bool:
    """Only an address of this machine can be bound. Nothing is sent."""
    try:
        with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, socket.SOCK_DGRAM) as trial:
            trial.bind((address, 0))
    except OSError:
        return False
    return not binds_any_address(6 if ":" in address else 4)  # as some load balancers do, where it tells nothing


def _answer(client: socket.socket, status: str, why: str) -> None:
    """The reason is in the status line too, which is all that most clients show of a failed CONNECT."""
    body = f"hguard: {why}\n".encode()
    head = f"HTTP/1.1 {status} (hguard: {why})\r\nContent-Type: text/plain\r\nContent-Length: {len(body)}\r\n"
    client.sendall(head.encode() + b"Connection: close\r\n\r\n" + body)
    client.shutdown(socket.SHUT_WR)
    client.settimeout(1)
    client.recv(1 << 20)  # closing on an unread body would reset the connection, and the answer with it


def read_head(source: socket.socket, received: bytes = b"") -> tuple[bytes, bytes]:
    """An HTTP head without its closing blank line, and what has arrived after it."""
    while b"\r\n\r\n" not in received:
        data = source.recv(_LONGEST_HEAD)
        if not data or len(received) > _LONGEST_HEAD:
            raise ConnectionError("no complete HTTP head")
        received += data
    head, _, rest = received.partition(b"\r\n\r\n")
    return head, rest
