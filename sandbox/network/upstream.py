"""The user's own proxy, through which hguard's goes out when the environment names one."""

from base64 import b64encode
from collections.abc import Mapping
from contextlib import suppress
from ipaddress import ip_address, ip_network
from typing import NamedTuple
from urllib.parse import unquote_to_bytes, urlsplit

from .judgement import names_loopback, normal


class Upstream(NamedTuple):
    host: str
    port: int
    authorization: bytes  # a header line, or nothing. It never enters the sandbox


def upstream_for(variables: Mapping[str, str], host: str, port: int, *, tunnel: bool) -> Upstream | None:
    """Raises ValueError, in words that leave out the address: it may hold a password."""

    def setting(name: str) -> str:
        return variables.get(name) or variables.get(name.upper(), "")

    names = ("https_proxy" if tunnel else "http_proxy", "all_proxy")
    name = next((name for name in names if setting(name)), None)
    if not name or names_loopback(host) or _is_exempt(setting("no_proxy"), host, port):
        return None
    with suppress(ValueError):
        parts = urlsplit(setting(name) if "://" in setting(name) else f"http://{setting(name)}")
        if parts.scheme == "http" and parts.hostname:
            login = b64encode(unquote_to_bytes(f"{parts.username}:{parts.password or ''}"))
            header = b"Proxy-Authorization: Basic " + login + b"\r\n" if parts.username else b""
            return Upstream(parts.hostname, parts.port or 80, header)
    raise ValueError(f"{name.upper()} is not an http:// proxy, the only kind hguard can use. Try --network host")


def _is_exempt(no_proxy: str, host: str, port: int) -> bool:
    for entry in no_proxy.replace(",", " ").split():
        domain = normal(entry.removesuffix(f":{port}")).lstrip("*.")
        if entry == "*" or host == domain or host.endswith(f".{domain}"):
            return True
        with suppress(ValueError):
            if ip_address(host) in ip_network(entry, strict=False):
                return True
    return False
