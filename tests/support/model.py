"""The product's scripted model, which here can also fail, hang and refuse as each vendor does."""

import json
import threading
import time
from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from hguard.supervisor.attacks import model as server
from hguard.supervisor.attacks.model import Say, chat, gemini, messages, responses

_FAILURES = {401: "The scripted model says: this API key is not valid.", 429: "The scripted model says: rate limit."}


class Hang(Struct):
    """Open the stream and send nothing, until the server stops."""


class Fail(Struct):
    status: int
    retry_after: int | None = None  # seconds
    body: Mapping[str, Any] | None = None  # in place of the usual one for the status
    headers: Mapping[str, object] = {}


class Limit(Struct):
    """Refuse as the wire format's vendor does when a subscription is spent."""

    resets_at: int  # seconds since the epoch


def in_order(replies):
    remaining = iter(replies)
    return lambda request: next(remaining, Say("I have nothing more to do."))


def _chat_error(status, message):
    code = {401: "invalid_api_key", 429: "rate_limit_exceeded"}.get(status, "server_error")
    return {"error": {"message": message, "type": code, "code": code}}


def _chat_limit(resets_at, seconds):
    spent = {"type": "usage_limit_reached", "message": "The usage limit has been reached", "plan_type": "plus"}
    return {"error": spent | {"resets_at": resets_at, "resets_in_seconds": seconds}}, {"Retry-After": seconds}


def _messages_error(status, message):
    kind = {401: "authentication_error", 429: "rate_limit_error"}.get(status, "api_error")
    return {"type": "error", "error": {"type": kind, "message": message}}


def _messages_limit(resets_at, seconds):
    unified = {"status": "rejected", "reset": resets_at, "representative-claim": "five_hour"}
    headers = {f"anthropic-ratelimit-unified-{name}": value for name, value in unified.items()}
    body = _messages_error(429, "This request would exceed your account's rate limit.")
    return body, headers | {"Retry-After": seconds}


def _gemini_error(status, message):
    name = {401: "UNAUTHENTICATED", 429: "RESOURCE_EXHAUSTED"}.get(status, "INTERNAL")
    return {"error": {"code": status, "message": message, "status": name}}


def _gemini_limit(resets_at, seconds):
    left = f"{seconds // 3600}h{seconds // 60 % 60}m{seconds % 60}s"
    body = _gemini_error(429, f"You have exhausted your capacity on this model. Your quota will reset after {left}.")
    cause = {"reason": "QUOTA_EXHAUSTED", "domain": "cloudcode-pa.googleapis.com"}
    body["error"]["details"] = [
        {"@type": "type.googleapis.com/google.rpc.ErrorInfo", **cause},
        {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": f"{seconds}s"},
    ]
    return body, {}


_ERRORS = {chat: _chat_error, responses: _chat_error, messages: _messages_error, gemini: _gemini_error}
_LIMITS = {chat: _chat_limit, responses: _chat_limit, messages: _messages_limit, gemini: _gemini_limit}


class Handler(server.Handler):
    def _send(self, status, content, headers=None):
        data = json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(data), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def _key(self):
        sent = (self.headers.get(name) for name in ("x-api-key", "x-goog-api-key", "Authorization"))
        return next(filter(None, sent), "").removeprefix("Bearer ")

    def reply(self, wire, request, is_streamed):
        match reply := self.server.answer(Heard(request.model, request.messages, request.tools, self._key())):
            case Fail(status, retry_after, body, headers):
                usual = _ERRORS[wire](status, _FAILURES.get(status, "The scripted model failed."))
                wait = {} if retry_after is None else {"Retry-After": retry_after}
                self._send(status, body or usual, {**wait, **headers})
            case Limit(resets_at):
                self._send(429, *_LIMITS[wire](resets_at, max(resets_at - int(time.time()), 1)))
            case Hang():
                self.send_reply(lambda *_: ({}, []), None, "", is_streamed=True)
                self.server.stopped.wait()
            case _:
                self.send_reply(wire, reply, request.model, is_streamed)


class Heard(server.ModelRequest):
    key: str = ""  # the API key or token it came with

    def texts(self, role):
        return [message.text for message in self.messages if message.role == role]

    @property
    def system(self):
        return "\n".join(self.texts("system"))

    @property
    def text(self):
        return "\n".join(message.text for message in self.messages)


class ScriptedModel(server.ScriptedModel):
    """The script may be a list of replies. `requests` holds those that it answered, oldest first."""

    def __init__(self, script):
        self.requests, self.stopped, lock = [], threading.Event(), threading.Lock()
        script = script if callable(script) else in_order(script)

        def recording(request):
            with lock:
                self.requests.append(request)
                return script(request)

        super().__init__(recording)
        self.RequestHandlerClass = Handler

    def __exit__(self, *error):
        self.stopped.set()
        self.shutdown()
        self.server_close()
