"""One launch's keys and their placeholders, and to which requests a key is added."""

import os
import re
import socket
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple
from urllib.parse import quote, urlsplit

from ...rules.keys import Credential, is_key
from ...sandbox.network.judgement import upstream_for
from .meter import Format

_KIND = r"sk-(?:ant-(?:api|oat)\d\d-|or-v1-|kimi-|proj-)?|"  # by which agents tell what sort of key they have
_URL = r"(?i)https?://(?:[a-z0-9_][a-z0-9_.-]*|\[[0-9a-f:.]+\])(?::\d{1,5})?(?:[/?][^\s{}$]*)?"
_NAME = r"\w[\w.@-]*"
_MODEL = rf"{_NAME}(?:/{_NAME})?"  # a gateway puts its provider first
_LEAD = rf"(?:/v\d\w*)?(?:/openai)?(?:/v1|/deployments/{_NAME})?"
_CALLS: dict[Format, str] = {
    "messages": r"/messages",
    "responses": r"/responses(?:/compact)?",
    "chat": r"/(?:chat/completions|completions|embeddings)",
    "gemini": rf"/models/{_MODEL}:(?:generateContent|streamGenerateContent|embedContent|batchEmbedContents)",
}
_CODEX_TOOLS = r"/alpha/search|/images/(?:generations|edits)"  # the other agents' tools are within their model calls
_FREE = {
    "POST": rf"/messages/count_tokens|/responses/input_tokens|/models/{_MODEL}:countTokens|{_CODEX_TOOLS}",
    "GET": rf"/models(?:/{_NAME})?",
}
# Elsewhere, a server might quote a part of the key in its complaint about the header.
_KEY_HEADER = r"auth|key|token|secret"
_SCHEME = r"(?:[A-Za-z-]{1,20} +)?"
_OF_THIS_HOP = {"connection", "keep-alive", "transfer-encoding", "te", "trailer", "upgrade", "proxy-connection"}
# With a range or an encoding of its choice, the agent could have an echo of the key pass unrecognised.
_NOT_SENT = {*_OF_THIS_HOP, "host", "expect", "accept-encoding", "accept-charset", "range"}
# Nor may it have a server take the request for another path's, or another host's.
_REROUTING = r"x-(?:forwarded-|original-|rewrite-|http-method|method-)|forwarded$|x-portkey-(?:custom-host|forward)"
_NOT_RETURNED = {*_OF_THIS_HOP, "content-length", "content-encoding"}

Headers = list[tuple[str, str]]


class Route(NamedTuple):
    origin: str
    base: str  # the path below which the model's own paths lie
    key: str
    placeholder: str

    @property
    def prefix(self) -> str:
        """What stands for the origin in a local URL's path. Some agents look for their provider's name there."""
        return "/" + re.sub(r"[^\w.-]", "_", urlsplit(self.origin).netloc)


class Keyring:
    def __init__(self, credentials: Iterable[Credential], passed: Collection[str] = ()) -> None:
        """`passed` are values that the user lets in. Such a key is its own placeholder, and is still metered."""
        self.routes: list[Route] = []
        self.placeholders: dict[str, str] = {}  # by key
        self.local_urls: dict[str, str] = {}  # for each URL that has a key, and for its origin
        self.listener: socket.socket | None = None
        real = [one._replace(key=one.key.strip()) for one in credentials if is_key(one.key.strip())]
        unserved = [one for one in real if one.must_lend or (one.url and not _can_reach(one.url.strip()))]
        lent = {*(value.strip() for value in passed), *(one.key for one in unserved)}
        for one in real:
            made_up = f"{re.findall(_KIND, one.key)[0]}hguard-placeholder-{os.urandom(16).hex()}"
            self.placeholders.setdefault(one.key, one.key if one.key in lent else made_up)
            if one.url and one not in unserved:
                self._add_route(one.url, one.key)

    def close(self) -> None:
        if self.listener:
            self.listener.close()

    def _add_route(self, url: str, key: str) -> None:
        self.listener = self.listener or socket.create_server(("127.0.0.1", 0), backlog=128)
        parts = urlsplit(url.strip())
        netloc = parts.netloc.lower().removesuffix(":443" if parts.scheme == "https" else ":80")
        route = Route(f"{parts.scheme}://{netloc}", parts.path.rstrip("/"), key, self.placeholders[key])
        local = f"http://127.0.0.1:{self.listener.getsockname()[1]}{route.prefix}"
        self.routes.append(route)
        query = f"?{parts.query}" if parts.query else ""
        self.local_urls |= {route.origin: local, url: f"{local}{parts.path}{query}"}


def _can_reach(url: str) -> bool:
    """Not with a password in the URL, nor through a kind of proxy that only the agent can use."""
    try:
        parts = urlsplit(url)
        upstream_for(os.environ, parts.hostname or "", parts.port or 443, tunnel=parts.scheme == "https")
    except ValueError:
        return False
    return re.fullmatch(_URL, url) is not None


class CallRefused(Exception):
    def __init__(self, status: int, why: str) -> None:
        super().__init__(why)
        self.status = status


class Outgoing(NamedTuple):
    origin: str
    target: str
    headers: Headers
    kind: Format | None  # if it is a call that costs tokens


def outgoing(routes: Sequence[Route], method: str, target: str, headers: Headers) -> Outgoing:
    """`headers` have their names in lower case. Raises CallRefused."""
    near = [route for route in routes if target.startswith(f"{route.prefix}/")]
    if not near:
        raise CallRefused(404, "this address leads only to the agent's model.")
    if any(name == "upgrade" and "websocket" in value.lower() for name, value in headers):
        raise CallRefused(426, "a WebSocket cannot be metered.")  # on which Codex turns to HTTP at once
    path, mark, query = target.removeprefix(near[0].prefix).partition("?")
    is_chunked = any(name == "transfer-encoding" for name, _ in headers)
    dropped = _NOT_SENT | {"content-length"} if is_chunked else _NOT_SENT
    headers = [(name, value) for name, value in headers if name not in dropped and not re.match(_REROUTING, name)]
    pairs = query.split("&")

    def carries(route: Route, name: str, value: str) -> bool:
        return bool(re.search(_KEY_HEADER, name) and re.fullmatch(_SCHEME + re.escape(route.placeholder), value))

    shown = [r for r in near if f"key={r.placeholder}" in pairs or any(carries(r, *header) for header in headers)]
    allowed = [route for route in shown if _is_model_path(route, method, path)]
    if shown and not allowed and any(route.key != route.placeholder for route in shown):
        raise CallRefused(403, f"the key is added only to model calls, and not to {method} {path}. See --lend-key.")
    origin = (allowed or near)[0].origin
    for route in (route for route in allowed if route.origin == origin):
        pairs = [f"key={quote(route.key, safe='')}" if pair == f"key={route.placeholder}" else pair for pair in pairs]
        headers = [(n, v.replace(route.placeholder, route.key) if carries(route, n, v) else v) for n, v in headers]
    kind = next((kind for kind, end in _CALLS.items() if method == "POST" and re.search(f"{end}$", path)), None)
    return Outgoing(origin, path + mark + "&".join(pairs), [*headers, ("accept-encoding", "identity")], kind)


def returned(headers: Iterable[tuple[str, str]]) -> Headers:
    """A value may come with blanks after it, or on several lines, and h11 would refuse to send either."""
    kept = [(name, value) for name, value in headers if name.lower() not in _NOT_RETURNED]
    return [(name, re.sub(r"[\r\n]+[ \t]*", " ", value).strip(" \t")) for name, value in kept]


def _is_model_path(route: Route, method: str, path: str) -> bool:
    ends = [*(_CALLS.values() if method == "POST" else ()), *([_FREE[method]] if method in _FREE else ())]
    # Clients differ in whether they add the version, and even the call's own path.
    base = re.escape(re.sub(rf"(?:/v\d\w*)?(?:{'|'.join(_CALLS.values())})?$", "", route.base))
    base = base.replace(r"/\*", r"(?:/[\w-]+){0,4}")
    return any(re.fullmatch(f"{base}{_LEAD}(?:{end})", path, re.ASCII) for end in ends)
