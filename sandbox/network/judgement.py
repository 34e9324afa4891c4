"""Decides where a private network may connect, and by which way. Pure: it resolves nothing and connects to nothing."""

from base64 import b64encode
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cache
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Literal, NamedTuple
from urllib.parse import unquote_to_bytes, urlsplit

from ..policy import REGISTRIES, Network

Kind = Literal["public", "loopback", "private", "link-local", "reserved", "stand-in"]

# Spelt out, because what `ipaddress` calls global differs between versions of Python.
_RANGES: dict[Kind, str] = {
    "loopback": "127.0.0.0/8 0.0.0.0/32 ::1/128 ::/128",
    "link-local": "169.254.0.0/16 fe80::/10 fd00:ec2::/32 100.100.100.200/32 168.63.129.16/32",  # and cloud metadata
    "private": "10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 100.64.0.0/10 fc00::/7 fec0::/10",
    "reserved": "0.0.0.0/8 192.0.0.0/24 224.0.0.0/3 2001::/23 2001:db8::/32 3fff::/20",
    # Set aside for tests and examples. VPN clients and package mirrors answer look-ups of public names with these.
    "stand-in": "198.18.0.0/15 192.0.2.0/24 198.51.100.0/24 203.0.113.0/24",
    "public": "0.0.0.0/0 2000::/3",
}
_TELEMETRY = """
telemetry.* *.telemetry.* statsig.* *.statsig.com statsigapi.net *.sentry.io *.datadoghq.com *.posthog.com *.scarf.sh
*.google-analytics.com *.segment.io *.growthbook.io dc.services.visualstudio.com ab.chatgpt.com play.googleapis.com
""".split()
_NAT64 = ip_network("64:ff9b::/96")
_network = cache(ip_network)  # parsed when first asked about, since most runs never ask


def kind_of(address: str) -> Kind:
    parsed = ip_address(address.partition("%")[0])
    if isinstance(parsed, IPv6Address):  # some of these only wrap an IPv4 address
        translated = IPv4Address(int(parsed) & 0xFFFFFFFF) if parsed in _NAT64 else None
        parsed = parsed.ipv4_mapped or parsed.sixtofour or translated or parsed
    kinds = (kind for kind, texts in _RANGES.items() for text in texts.split() if parsed in _network(text))
    return next(kinds, "reserved")


def normal(host: str) -> str:
    return host.lower().strip("[]").removesuffix(".")


def places(urls: Iterable[str]) -> list[tuple[str, int]]:
    found = []
    for url in urls:
        try:
            parts = urlsplit(url if "://" in url else f"http://{url}")
            port = parts.port or (443 if parts.scheme in ("https", "wss") else 80)
        except ValueError:
            continue  # the agent cannot use it either, and will say so
        if parts.hostname:
            found.append((normal(parts.hostname), port))
    return found


def local_endpoints(network: Network) -> list[tuple[str, int]]:
    """Where to listen inside for the endpoints on the host's loopback, which clients reach without a proxy."""
    local = [(host, port) for host, port in places(network.endpoints) if names_loopback(host)]
    return [(host if host.startswith("127.") and is_address(host) else "127.0.0.1", port) for host, port in local]


def is_address(host: str) -> bool:
    try:
        ip_address(host)
    except ValueError:
        return False
    return True


def names_loopback(host: str) -> bool:
    return kind_of(host) == "loopback" if is_address(host) else host == "localhost" or host.endswith(".localhost")


def host_refusal(network: Network, host: str, port: int) -> str | None:
    """Why the host list refuses this name. It is asked before any look-up, which could itself carry data out."""
    if names_loopback(host) or _is_listed(network, host, port, wildcards=True):
        return None
    return f"{host} is not on the list of allowed hosts. Allow it with {_flags(network, host)}"


def is_telemetry(host: str) -> bool:
    """Programs work as well without these, so a refusal is nothing for the user to act on."""
    return any(fnmatchcase(host, pattern) for pattern in _TELEMETRY)


def address_refusal(network: Network, host: str, port: int, address: str, own: Sequence[str] = ()) -> str | None:
    """Why this address of the host is refused. `own` are addresses of this machine, which are as near as loopback."""
    kind = "loopback" if address in own else kind_of(address)
    subject = host if host == address else f"{host} ({address})"
    if kind == "loopback":
        if port in network.forward_ports or any(port == local for _, local in local_endpoints(network)):
            return None
        return f"{subject} is this machine. Allow it with --forward-port {port}"
    if kind == "public" or (kind == "stand-in" and host != address and not host[-1].isdigit()):
        return None
    # A wildcard opens nothing but public addresses, and a name cannot lead to a cloud's metadata service.
    name = address if kind == "link-local" else host
    if _is_listed(network, name, port, wildcards=False):
        return None
    return f"{subject} is a {kind} address. Allow it with {_flags(network, host, name)}"


def _flags(network: Network, *hosts: str) -> str:
    """A list of the user's own takes the place of the default, so the first must name the registries too."""
    words = hosts if network.allow_hosts else (*hosts, REGISTRIES)
    return " ".join(f"--allow-host {word}" for word in dict.fromkeys(words))


def _is_listed(network: Network, host: str, port: int, *, wildcards: bool) -> bool:
    names = (host, f"[{host}]:{port}" if ":" in host else f"{host}:{port}")
    for entry in set(network.allow_hosts) - {REGISTRIES}:
        if normal(entry) == host or entry.lower() == names[1]:
            return True
        if wildcards and "*" in entry and any(fnmatchcase(name, normal(entry)) for name in names):
            return True
    return False


class Upstream(NamedTuple):
    """The user's own proxy, through which hguard's goes out when the environment names one."""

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
