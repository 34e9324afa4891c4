"""Reads a request to the proxy. Pure."""

import re
from typing import NamedTuple

import h11

from .judgement import normal

_AUTHORITY = rb"(?P<host>[A-Za-z0-9_][A-Za-z0-9._-]{0,253}|\[[0-9A-Fa-f:.]{2,45}\])(?::(?P<port>[0-9]{1,5}))?"
_URL = rb"(?i:http)://(?:[^/@]*@)?(?P<authority>" + _AUTHORITY + rb")(?P<path>[/?].*)?"
_FOR_THIS_HOP = (b"host", b"connection", b"keep-alive", b"proxy-connection", b"proxy-authorization")


class Request(NamedTuple):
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


def parse_request(head: bytes) -> Request:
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
            host, port = normal(match["host"].decode()), int(match["port"] or (443 if is_tunnel else 80))
            if not 0 < port < 1 << 16:
                raise ValueError(f"{port} is not a port.")
            if is_tunnel:
                return Request(host, port)
            return Request(host, port, event, match["authority"], b"/" + (match["path"] or b"").removeprefix(b"/"))
    raise ValueError("This proxy takes CONNECT HOST:PORT, and well-formed requests for http:// addresses.")


def closing_reply(head: bytes) -> bytes:
    """A reply's head, telling the client not to send its next request, perhaps for another host, the same way."""
    status, *headers = head.split(b"\r\n")
    if status[9:10] == b"1":
        return head + b"\r\n\r\n"
    kept = [line for line in headers if line.partition(b":")[0].strip().lower() not in _FOR_THIS_HOP]
    return b"\r\n".join([status, *kept, b"Connection: close", b"", b""])
