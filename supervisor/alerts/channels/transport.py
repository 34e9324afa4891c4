"""One HTTP request with a total time limit. The text of requests' errors holds the URL, so none is passed on."""

import json
import re
import socket
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from ....rules.resets import seconds_in
from ... import VERSION
from ...base.threads import Background
from . import Channel, Outcome

TIMEOUT = 10.0
_LONGEST_REPLY = 65536


class Reply(NamedTuple):
    status: int
    text: str
    retry_after: float

    def json(self) -> Mapping[str, Any]:
        with suppress(ValueError, RecursionError):
            if isinstance(body := json.loads(self.text), dict):
                return body
        return {}

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300


def url_problem(url: str) -> str | None:
    if re.search(r"[\x00-\x20\x7f]", url):
        return "holds a space or a control character"
    match = re.match(r"https?://(?:[^/?#]*@)?(?:\w[\w.-]*|\[[0-9a-f:.]+\])(?::([0-9]{1,5}))?(?:[/?#]|$)", url, re.I)
    return None if match and int(match[1] or 0) < 65536 else "is not a web address such as https://host/path"


def to_json(body: object) -> str:
    return json.dumps(body, ensure_ascii=False, separators=(",", ":"))


def post(url: str, body: str, judge: Callable[[Reply], Outcome], headers: Mapping[str, str] | None = None) -> Outcome:
    """requests limits each wait for a byte, not their sum, so the connection is cut from outside when time is up."""
    line = _Line()
    sent = {"Content-Type": "application/json; charset=utf-8", "User-Agent": f"hguard/{VERSION}", **(headers or {})}

    def exchange() -> Outcome:
        with (
            line.session() as session,
            session.post(url, body.encode(), headers=sent, timeout=TIMEOUT, allow_redirects=False, stream=True) as got,
        ):
            content = b""
            for chunk in got.iter_content(8192):
                content += chunk
                if len(content) >= _LONGEST_REPLY:
                    break
        pause = seconds_in(got.headers.get("Retry-After", ""), time.time())
        return judge(Reply(got.status_code, content.decode(errors="replace"), pause))

    try:
        return in_time(exchange)
    finally:
        line.cut()


def in_time(work: Callable[[], Outcome]) -> Outcome:
    """The outcome of `work`, or of its error, or of giving up on it."""
    job = Background(work)
    try:
        return job.result() if job.wait(TIMEOUT) else Outcome("retrying", _no_answer())
    except Exception as error:
        return Outcome("retrying", _explained(error))


def judge_errcode(channel: Channel, reply: Reply, known: Mapping[int, Outcome]) -> Outcome:
    """DingTalk's and WeCom's way to answer: `errcode` is 0 for success, and negative while the service is busy."""
    body = reply.json()
    code = body.get("errcode")
    if type(code) is not int or not reply.ok:
        return failure(channel, reply)
    if code == 0:
        return Outcome("sent")
    if code in known:
        return known[code]._replace(reason=f"errcode {code}, {known[code].reason}")
    said = f"errcode {code}, {body.get('errmsg', 'no reason given')}"
    return Outcome("retrying", said) if code < 0 else Outcome("refused", f"{said}. Check {channel.where('url')}")


def failure(channel: Channel, reply: Reply, said: str = "") -> Outcome:
    """What the status of a reply means, when its body confirmed nothing."""
    status = f"HTTP {reply.status} {said}".strip()
    if reply.status == 429 or (reply.status >= 500 and reply.retry_after):
        return Outcome("limited", f"{status}, asked to wait", reply.retry_after)
    if reply.status >= 500 or reply.status in (408, 425):
        return Outcome("retrying", status)
    if reply.ok:  # a captive portal, say
        return Outcome("retrying", f"{status} without {channel.type}'s confirmation. Check {channel.where('url')}")
    if 300 <= reply.status < 400:
        return Outcome("refused", f"{status}, and no redirect is followed. Put the final URL in {channel.where('url')}")
    return Outcome("refused", f"{status}. Check {channel.where('url')}")


class _Line:
    """The connection of one request, which another thread can cut."""

    def __init__(self) -> None:
        self._sockets: list[socket.socket] = []
        self._is_cut = False

    def cut(self) -> None:
        self._is_cut = True
        for connected in self._sockets:
            with suppress(OSError, AttributeError):  # already closed, or TLS inside a proxy's TLS
                connected.shutdown(socket.SHUT_RDWR)

    def session(self) -> Any:
        import requests

        line = self

        class Adapter(requests.adapters.HTTPAdapter):
            def get_connection_with_tls_context(self, *arguments: Any, **options: Any) -> Any:
                pool: Any = super().get_connection_with_tls_context(*arguments, **options)

                class Connection(pool.ConnectionCls):  # type: ignore[misc]
                    def connect(self) -> None:
                        super().connect()
                        line._sockets.append(self.sock)
                        if line._is_cut:  # a slow name look-up used up the time: do not send late
                            raise TimeoutError

                pool.ConnectionCls = Connection
                return pool

        session = requests.Session()
        # Even when it follows no redirect, requests would read all of one's body to prepare the next request.
        session.get_redirect_target = lambda resp: None  # type: ignore[method-assign]
        for scheme in ("http://", "https://"):
            session.mount(scheme, Adapter())
        return session


def _explained(error: BaseException) -> str:
    causes = [error]
    while (cause := causes[-1].__cause__ or causes[-1].__context__) and len(causes) < 20:
        causes.append(cause)
    names = [type(cause).__name__ for cause in causes]
    if any("Timeout" in name for name in names):
        return _no_answer()
    if "SSLCertVerificationError" in names:
        return "the server's certificate is not trusted. For a private authority, set REQUESTS_CA_BUNDLE"
    if "SSLError" in names:
        return "TLS failed. Check that the server speaks https"
    why = next((cause.strerror.lower() for cause in causes if isinstance(cause, OSError) and cause.strerror), names[-1])
    if "ProxyError" in names:
        return f"the proxy failed ({why}). Check HTTPS_PROXY, HTTP_PROXY and NO_PROXY"
    return f"cannot reach the service ({why}). Check the network, and the URL's host and port"


def _no_answer() -> str:
    return f"no answer within {TIMEOUT:g}s. Check the network, and the URL's host and port"
