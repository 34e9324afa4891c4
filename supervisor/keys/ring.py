"""One launch's keys, the placeholders that stand in for them, and the one place to which each may go."""

import os
import re
import socket
from collections.abc import Collection, Iterable
from typing import NamedTuple
from urllib.parse import urlsplit

from ...sandbox.network.judgement import names_loopback, upstream_for

_MARK = "hguard-placeholder-"
_KIND = r"sk-(?:ant-(?:api|oat)\d\d-|or-v1-|kimi-|proj-)?|"  # by which agents tell what sort of key they have
_URL = r"(?i)https?://(?:[a-z0-9_][a-z0-9_.-]*|\[[0-9a-f:.]+\])(?::\d{1,5})?(?:[/?][^\s{}$]*)?"


class Credential(NamedTuple):
    key: str
    url: str | None = None  # the base URL of its model. With none, the agent has no use for the key
    must_lend: bool = False  # it has a use that the proxy cannot serve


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
    def __init__(self, *, lends: bool = False, passed: Collection[str] = (), has_proxy: bool = True) -> None:
        """`passed` are values that the user lets in. `has_proxy` says that the sandbox's network is a private one."""
        self.lends, self.has_proxy = lends, has_proxy
        self.routes: list[Route] = []
        self.placeholders: dict[str, str] = {}  # by key
        self.listener: socket.socket | None = None
        self.aliases: list[tuple[str, int]] = []  # names by which the sandbox's proxy must lead to the listener
        self._passed = {value.strip() for value in passed}

    def keep(self, credentials: Iterable[Credential]) -> None:
        """Once, before anything is copied for the agent."""
        if self.lends:
            return
        real = [one._replace(key=one.key.strip()) for one in credentials if is_key(one.key.strip())]
        lent = self._passed | {one.key for one in real if one.must_lend or (one.url and not _can_reach(one.url))}
        for key, url, must_lend in real:
            if key not in lent:
                kind = re.findall(_KIND, key)[0]
                self.placeholders.setdefault(key, f"{kind}{_MARK}{os.urandom(16).hex()}")
            if url and not must_lend and _can_reach(url):  # a key that goes in is still metered
                self.routes.append(Route(*_split(url), key, self.placeholders.get(key, key)))

    def hide(self, text: str) -> str:
        for key, placeholder in self.swaps():
            text = text.replace(key, placeholder)
        return text

    def swaps(self) -> list[tuple[str, str]]:
        """The longest first, since one key may be a part of another."""
        return sorted(self.placeholders.items(), key=lambda pair: -len(pair[0]))

    def local(self, url: str, *, by_name: bool = False) -> str:
        """The URL to give the agent in this one's place. With `by_name` it keeps its host's name, where it can."""
        route = next((route for route in self.routes if is_url(url) and route[:2] == _split(url)), None)
        if route is None:
            return url
        self.listener = self.listener or socket.create_server(("127.0.0.1", 0), backlog=128)
        parts, port, host = urlsplit(url), self.listener.getsockname()[1], "127.0.0.1"
        if by_name and self.has_proxy and not names_loopback(name := parts.hostname or "") and ":" not in name:
            self.aliases.append((host := name, port))
        return f"http://{host}:{port}{route.prefix}{parts.path}{'?' * bool(parts.query)}{parts.query}"

    def close(self) -> None:
        if self.listener:
            self.listener.close()


def is_key(value: str) -> bool:
    """Local servers take words such as "ollama", and to replace one wherever it occurs would break the settings."""
    is_long = len(value) >= 20 or (len(value) >= 12 and any(map(str.isdigit, value)))
    return is_long and re.fullmatch(r"(?:(?![\"'\\{}])[!-~])+", value) is not None and "://" not in value


def is_placeholder(value: str) -> bool:
    return _MARK in value


def is_url(url: str) -> bool:
    return re.fullmatch(_URL, url) is not None


def _split(url: str) -> tuple[str, str]:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.lower()}", parts.path.rstrip("/")


def _can_reach(url: str) -> bool:
    """Not with a password in the URL, nor through a kind of proxy that only the agent can use."""
    try:
        parts = urlsplit(url)
        upstream_for(os.environ, parts.hostname or "", parts.port or 443, tunnel=parts.scheme == "https")
    except ValueError:
        return False
    return is_url(url)
