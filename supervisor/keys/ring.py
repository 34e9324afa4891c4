"""One launch's keys, the placeholders that stand in for them, and the places to which each may go."""

import os
import re
import socket
from collections.abc import Collection, Iterable
from typing import NamedTuple
from urllib.parse import urlsplit

from ...rules.keys import Credential, is_key
from ...sandbox.network.judgement import upstream_for

_KIND = r"sk-(?:ant-(?:api|oat)\d\d-|or-v1-|kimi-|proj-)?|"  # by which agents tell what sort of key they have
_URL = r"(?i)https?://(?:[a-z0-9_][a-z0-9_.-]*|\[[0-9a-f:.]+\])(?::\d{1,5})?(?:[/?][^\s{}$]*)?"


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
        self.local_urls |= {route.origin: local, url: f"{local}{parts.path}{'?' * bool(parts.query)}{parts.query}"}


def _can_reach(url: str) -> bool:
    """Not with a password in the URL, nor through a kind of proxy that only the agent can use."""
    try:
        parts = urlsplit(url)
        upstream_for(os.environ, parts.hostname or "", parts.port or 443, tunnel=parts.scheme == "https")
    except ValueError:
        return False
    return re.fullmatch(_URL, url) is not None
