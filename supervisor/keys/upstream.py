"""The way from the key proxy to a provider: through the user's own proxy, and trusting the user's own authorities."""

import os
import ssl
from collections.abc import Iterable
from functools import cached_property
from urllib.parse import urlsplit

import certifi
import urllib3

from ...sandbox.network.fetch import trust
from ...sandbox.network.judgement import upstream_for
from .request import Outgoing

# Each agent reads some of these, and the system's store reads SSL_CERT_FILE and SSL_CERT_DIR.
_BUNDLES = ("NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "CODEX_CA_CERTIFICATE", "HERMES_CA_BUNDLE")
_TIMEOUT = urllib3.Timeout(connect=30, read=3600)  # how long a model may think is for the agent and the watcher to say
_KEPT_OPEN = 8


class Upstreams:
    def __init__(self) -> None:
        self._pools: dict[str, urllib3.PoolManager] = {}

    def send(self, method: str, request: Outgoing, body: Iterable[bytes] | None) -> urllib3.BaseHTTPResponse:
        """Once: the agent does its own retrying, and a redirect is handed back to it."""
        pool = self._pools.get(request.origin) or self._pools.setdefault(request.origin, self._pool(request.origin))
        return pool.urlopen(
            method,
            request.origin + request.target,
            headers=urllib3.HTTPHeaderDict(request.headers),
            body=body,
            redirect=False,
            retries=False,
            preload_content=False,
            timeout=_TIMEOUT,
        )

    def close(self) -> None:
        for pool in list(self._pools.values()):
            pool.clear()

    def _pool(self, origin: str) -> urllib3.PoolManager:
        parts = urlsplit(origin)
        is_tls = parts.scheme == "https"
        context = self._trust if is_tls else None
        proxy = upstream_for(os.environ, parts.hostname or "", parts.port or (443 if is_tls else 80), tunnel=is_tls)
        if proxy is None:
            return urllib3.PoolManager(maxsize=_KEPT_OPEN, ssl_context=context)
        name, _, login = proxy.authorization.decode().strip().partition(": ")
        url = f"http://{f'[{proxy.host}]' if ':' in proxy.host else proxy.host}:{proxy.port}"
        headers = {name: login} if login else None
        return urllib3.ProxyManager(url, proxy_headers=headers, maxsize=_KEPT_OPEN, ssl_context=context)

    @cached_property
    def _trust(self) -> ssl.SSLContext:
        return trust(_BUNDLES) if os.environ.get("SSL_CERT_FILE") else trust(_BUNDLES, certifi.where())
