"""Loopback stand-ins for the alert services. They check what the real ones check, and answer as their guides say.

    with Feishu() as feishu:
        feishu.script("error", "429")            # the next two requests fail
        run(..., env=feishu.environ)
        [message] = feishu.wait_for(1)
        assert "stalled" in message.text

Failures for `script` and `always`: "error" (inside HTTP 200), "rate" (the service's own rate error), "429", "500",
"hang", "drip" (the body), "drip-headers", "reset", "redirect", "portal" (HTTP 200 with a web page), "endless" and
"echo" (an error that repeats the URL). `stop()` refuses connections until `start()`.

Nothing here imports hguard, so that a signature is checked by other code than made it.
"""

from __future__ import annotations

import base64
import hashlib
import hmac
import json
import re
import socket
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from typing import Any, NamedTuple, Self
from urllib.parse import parse_qs, urlsplit

Answer = tuple[int, Any]


class Request(NamedTuple):
    time: float  # on the wall clock
    target: str
    headers: dict[str, str]
    raw: bytes
    body: Any


class Message(NamedTuple):
    """What the group would see."""

    time: float
    body: Any
    text: str
    mentions: list[str]


def eventually(condition: Callable[[], Any], seconds: float = 30) -> Any:
    give_up = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < give_up, f"still false after {seconds}s"
        time.sleep(0.01)
    return result


class Service:
    type: str
    path: str
    signs = False
    ok: Answer
    passing_error: Answer
    rate_error: Answer = 429, "rate_limited"

    def __init__(self, *, signed: bool = True, keyword: str = "") -> None:
        self.token = str(uuid.uuid4())
        self.secret = f"SEC{uuid.uuid4().hex}" if self.signs and signed else ""
        self.keyword = keyword
        self.retry_after = "1"
        self.always: str | None = None
        self.requests: list[Request] = []  # every attempt
        self.received: list[Message] = []  # those that were accepted
        self.port = 0
        self._script: list[str] = []
        self._socket = self._bind()

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}{self.path}{self.token}"

    @property
    def environ(self) -> dict[str, str]:
        """The variables that point hguard at this service."""
        prefix = f"HGUARD_{self.type.upper()}"
        url = prefix if self.type == "webhook" else f"{prefix}_WEBHOOK"
        values = {url: self.url, f"{prefix}_SECRET": self.secret, f"{prefix}_KEYWORD": self.keyword}
        return {name: value for name, value in values.items() if value}

    def script(self, *failures: str) -> None:
        self._script += failures

    def wait_for(self, count: int = 1, containing: str = "", seconds: float = 30) -> list[Message]:
        def found() -> list[Message]:
            return [message for message in self.received if containing in message.text]

        eventually(lambda: len(found()) >= count, seconds)
        return found()

    def start(self) -> None:
        self._socket.listen(64)
        threading.Thread(target=self._accept, args=[self._socket], daemon=True).start()

    def stop(self) -> None:
        """The port stays bound, so that no other test's server can take it and get this one's requests."""
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        listener, self._socket = self._socket, self._bind()
        listener.close()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self._socket.close()

    def refusal(self, request: Request) -> Answer | None:
        raise NotImplementedError

    def read(self, body: Any) -> tuple[str, list[str]]:
        """The text that is shown, and the markup in it that the service would act on."""
        raise NotImplementedError

    def error(self, text: str) -> Answer:
        return 404, text

    def _bind(self) -> socket.socket:
        bound = socket.socket()
        bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        bound.bind(("127.0.0.1", self.port))
        self.port = bound.getsockname()[1]
        return bound

    def _accept(self, listener: socket.socket) -> None:
        def serve(connection: socket.socket, address: Any) -> None:
            with connection, suppress(OSError):
                _Handler(connection, address, self)

        with suppress(OSError):
            while True:
                threading.Thread(target=serve, args=listener.accept(), daemon=True).start()


class _Handler(BaseHTTPRequestHandler):
    server: Service

    def do_POST(self) -> None:
        service = self.server
        raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(time.time(), self.path, dict(self.headers), raw, json.loads(raw or "null"))
        failure = service._script.pop(0) if service._script else service.always
        service.requests.append(request)
        if failure:
            self._fail(failure)
        elif refusal := service.refusal(request):
            self._answer(*refusal)
        else:
            service.received.append(Message(request.time, request.body, *service.read(request.body)))
            self._answer(*service.ok)

    do_GET = do_POST

    def _fail(self, failure: str) -> None:
        service = self.server
        answers = {
            "error": service.passing_error,
            "rate": service.rate_error,
            "429": (429, "rate_limited"),
            "500": (500, "Internal Server Error"),
            "redirect": (307, ""),
            "portal": (200, "<html>Sign in to the guest network</html>"),
            "echo": service.error(f"no route for {service.url}, token {service.token}, secret {service.secret}"),
        }
        unending = {
            "hang": (b"", b""),
            "drip": (b"HTTP/1.1 200 OK\r\nContent-Length: 60000\r\n\r\n", b" "),
            "drip-headers": (b"HTTP/1.1 200 OK\r\nX-Slow: ", b"a"),
            "endless": (b"HTTP/1.1 500 Oops\r\n\r\n", b"a" * 65536),
        }
        if failure in answers:
            self._answer(*answers[failure])
        elif failure != "reset":
            start, drop = unending[failure]
            with suppress(OSError):
                self.wfile.write(start)
                while drop:
                    self.wfile.write(drop)
                    time.sleep(0.02)
                self.rfile.read()

    def _answer(self, status: int, body: Any) -> None:
        data = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        if status == 429:
            self.send_header("Retry-After", self.server.retry_after)
        if status == 307:
            self.send_header("Location", f"{self.server.url}?moved")
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_: Any) -> None:
        pass


def _base64_mac(key: str, message: str) -> str:
    return base64.b64encode(hmac.new(key.encode(), message.encode(), hashlib.sha256).digest()).decode()


def _is_recent(seconds: float) -> bool:
    return abs(time.time() - seconds) < 3600


class Feishu(Service):
    """A group that forbids mentioning everyone."""

    type, path, signs = "feishu", "/open-apis/bot/v2/hook/", True
    ok = 200, {"code": 0, "data": {}, "msg": "success"}
    passing_error = 200, {"code": 19006, "data": {}, "msg": "internal error"}
    rate_error = 200, {"code": 11232, "data": {}, "msg": "frequency limited"}

    def error(self, text: str, code: int = 19002) -> Answer:
        return 200, {"code": code, "data": {}, "msg": text}

    def refusal(self, request: Request) -> Answer | None:
        body, stamp = request.body, request.body.get("timestamp", "0")
        if request.target != self.path + self.token:
            return self.error("incoming webhook access token invalid", 19001)
        if len(request.raw) > 20_000 or body.get("msg_type") != "interactive" or not isinstance(stamp, str):
            return self.error("Bad Request", 9499)
        if self.secret and not (_is_recent(int(stamp)) and body["sign"] == _base64_mac(f"{stamp}\n{self.secret}", "")):
            return self.error("sign match fail or timestamp is not within one hour from current time", 19021)
        text, mentions = self.read(body)
        if self.keyword not in text:
            return self.error("Key Words Not Found", 19024)
        return self.error("mentioning everyone is forbidden") if mentions else None

    def read(self, body: Any) -> tuple[str, list[str]]:
        parts = [body["card"]["header"]["title"], *(element["text"] for element in body["card"]["elements"])]
        marked_up = "".join(part["content"] for part in parts if part["tag"] != "plain_text")
        return "\n".join(part["content"] for part in parts), re.findall(r"<at [^>]*>", marked_up)


class DingTalk(Service):
    type, path, signs = "dingtalk", "/robot/send?access_token=", True
    ok = 200, {"errcode": 0, "errmsg": "ok"}
    passing_error = 200, {"errcode": -1, "errmsg": "系统繁忙"}
    rate_error = 200, {"errcode": 410100, "errmsg": "send too fast"}

    def error(self, text: str, code: int = 300001) -> Answer:
        return 200, {"errcode": code, "errmsg": text}

    def refusal(self, request: Request) -> Answer | None:
        query = {key: values[0] for key, values in parse_qs(urlsplit(request.target).query).items()}
        stamp = query.get("timestamp", "0")
        if query.get("access_token") != self.token:
            return self.error("token is not exist")
        signature = _base64_mac(self.secret, f"{stamp}\n{self.secret}")
        if self.secret and not (_is_recent(int(stamp) / 1000) and query["sign"] == signature):
            return self.error("sign not match", 310000)
        return None if self.keyword in self.read(request.body)[0] else self.error("keywords not in content", 310000)

    def read(self, body: Any) -> tuple[str, list[str]]:
        return body[body["msgtype"]]["content"], list(body.get("at", ()))


class WeCom(Service):
    type, path = "wecom", "/cgi-bin/webhook/send?key="
    ok = 200, {"errcode": 0, "errmsg": "ok"}
    passing_error = 200, {"errcode": -1, "errmsg": "system busy"}
    rate_error = 200, {"errcode": 45009, "errmsg": "api freq out of limit"}

    def error(self, text: str, code: int = 40058) -> Answer:
        return 200, {"errcode": code, "errmsg": text}

    def refusal(self, request: Request) -> Answer | None:
        if request.target != self.path + self.token:
            return self.error("invalid webhook url", 93000)
        return self.error("content is too long") if len(self.read(request.body)[0].encode()) > 2048 else None

    def read(self, body: Any) -> tuple[str, list[str]]:
        text = body[body["msgtype"]]["content"]
        return text, re.findall(r"<@[^>]*>|<a href[^>]*>", text)


class Slack(Service):
    type, path = "slack", "/services/T0000/B0000/"
    ok = 200, "ok"
    passing_error = 200, "rollup_error"

    def refusal(self, request: Request) -> Answer | None:
        if request.target != self.path + self.token:
            return 404, "no_service"
        return None if request.body.get("text") else (400, "no_text")

    def read(self, body: Any) -> tuple[str, list[str]]:
        text = body["text"].replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
        return text, re.findall(r"<\S+", body["text"])


class Webhook(Service):
    type, path, signs = "webhook", "/hooks/", True
    ok = 200, ""
    passing_error = 200, {"ok": False}

    def refusal(self, request: Request) -> Answer | None:
        if request.target != self.path + self.token:
            return 404, f"Cannot POST {request.target}"
        stamp = request.headers.get("X-Hguard-Timestamp", "0")
        mac = hmac.new(self.secret.encode(), stamp.encode() + b"." + request.raw, hashlib.sha256).hexdigest()
        if self.secret and not (_is_recent(int(stamp)) and request.headers["X-Hguard-Signature"] == f"sha256={mac}"):
            return 401, "bad signature"
        return None

    def read(self, body: Any) -> tuple[str, list[str]]:
        return body.get("text") or f"{body['title']}\n{body['message']}", []  # the latter is Apprise's json://


SERVICES = Feishu, DingTalk, WeCom, Slack, Webhook
