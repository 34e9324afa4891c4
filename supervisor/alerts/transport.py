"""One HTTP request with a total time limit. The text of requests' errors holds the URL, so none is passed on."""

import socket
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

import msgspec

from ...rules.refusals import seconds_in
from .. import VERSION
from ..base.threads import Background

TIMEOUT = 10.0
Result = TypeVar("Result")


class Unreachable(Exception):
    """Its text says why, and what to check."""


class Reply(NamedTuple):
    status: int
    text: str
    retry_after: float

    def json(self) -> Mapping[str, Any]:
        with suppress(msgspec.DecodeError, RecursionError):
            return msgspec.json.decode(self.text, type=dict)
        return {}


def post(url: str, body: str, headers: Mapping[str, str] = {}) -> Reply:
    """requests limits each wait for a byte, not their sum, so the connection is cut from outside when time is up."""
    sent = {"Content-Type": "application/json; charset=utf-8", "User-Agent": f"hguard/{VERSION}", **headers}
    sockets: list[socket.socket] = []
    is_over = False

    def connected(line: socket.socket) -> None:
        sockets.append(line)
        if is_over:  # a slow name look-up used up the time: do not send late
            raise TimeoutError

    def exchange() -> Reply:
        with _session(connected) as session:
            got = session.post(url, body.encode(), headers=sent, timeout=TIMEOUT, allow_redirects=False, stream=True)
            with got:
                text = got.raw.read(65536, decode_content=True).decode(errors="replace")
        return Reply(got.status_code, text, seconds_in(got.headers.get("Retry-After", ""), time.time()))

    try:
        return in_time(exchange)
    finally:
        is_over = True
        for line in sockets:
            with suppress(OSError, AttributeError):  # already closed, or TLS inside a proxy's TLS
                line.shutdown(socket.SHUT_RDWR)


def in_time(work: Callable[[], Result]) -> Result:
    job = Background(work)
    try:
        if not job.wait(TIMEOUT):
            raise TimeoutError
        return job.result()
    except Exception as error:
        raise Unreachable(_explained(error)) from None


def _session(connected: Callable[[socket.socket], None]) -> Any:
    import requests

    class Adapter(requests.adapters.HTTPAdapter):
        def get_connection_with_tls_context(self, *arguments: Any, **options: Any) -> Any:
            pool: Any = super().get_connection_with_tls_context(*arguments, **options)

            class Connection(pool.ConnectionCls):  # type: ignore[misc]
                def connect(self) -> None:
                    super().connect()
                    connected(self.sock)

            pool.ConnectionCls = Connection
            return pool

    session = requests.Session()
    # Even when it follows no redirect, requests would read all of one's body to prepare the next request.
    session.get_redirect_target = lambda resp: None  # type: ignore[method-assign]
    session.adapters.update(dict.fromkeys(session.adapters, Adapter()))
    return session


def _explained(error: BaseException) -> str:
    causes = [error]
    while (cause := causes[-1].__cause__ or causes[-1].__context__) and len(causes) < 20:
        causes.append(cause)
    names = [type(cause).__name__ for cause in causes]
    if any("Timeout" in name for name in names):
        return f"no answer within {TIMEOUT:g}s. Check the network, and the URL's host and port"
    if "SSLCertVerificationError" in names:
        return "the server's certificate is not trusted. For a private authority, set REQUESTS_CA_BUNDLE"
    if "SSLError" in names:
        return "TLS failed. Check that the server speaks https"
    why = next((cause.strerror.lower() for cause in causes if isinstance(cause, OSError) and cause.strerror), names[-1])
    if "ProxyError" in names:
        return f"the proxy failed ({why}). Check HTTPS_PROXY, HTTP_PROXY and NO_PROXY"
    return f"cannot reach the service ({why}). Check the network, and the URL's host and port"
