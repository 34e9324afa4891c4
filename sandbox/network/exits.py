"""The listeners on a sandbox's loopback: one for the proxy, and one for each forwarded port."""

import os
import socket
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ..environment import named_indexes
from ..linux.host import has_ipv6
from ..policy import Network, Report, SandboxError
from .acceptor import Acceptor
from .judgement import local_endpoints

if TYPE_CHECKING:
    from .proxy import Proxy

_PROXY_PORT = 61128  # above the range from which Linux picks ports, so no server of the agent's is given it
_PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy")
_MOST_CLIENTS = 200  # at two descriptors each, well within the usual 1024 of the supervisor


class Exits:
    def __init__(self, network: Network, own_loopback: bool, report: Report | None) -> None:
        if network.has_registries:  # one on loopback needs its listener before anything asks for it
            network = replace(network, endpoints=(*network.endpoints, *named_indexes()))
        self.variables: dict[str, str] = {}
        self.ports: list[int] = []  # of the loopback, as seen inside
        self._network, self._report = network, report
        self._addresses: list[tuple[str, int]] = []
        self._acceptor = Acceptor(self._serve, _MOST_CLIENTS)
        self._proxy: Proxy | None = None
        self._making_it = threading.Lock()
        if network.mode == "host":
            self.variables = {k: v for k, v in os.environ.items() if k.lower() in (*_PROXY_VARIABLES, "no_proxy")}
        elif network.mode == "private":
            self._plan(own_loopback)
        # The families of the sockets that `serve` needs from inside.
        self.sockets_wanted = [int(socket.AF_INET6 if ":" in host else socket.AF_INET) for host, _ in self._addresses]

    def serve(self, sockets: Sequence[socket.socket]) -> None:
        """They are bound from here, because the owner of a namespace may use ports below 1024 and those in it not."""
        for listener, (host, port) in zip(sockets, self._addresses, strict=True):
            try:
                listener.bind((host, port))
                listener.listen(1024)
                self._acceptor.listen(listener)
            except OSError as error:
                listener.close()
                if host != "::1":
                    raise SandboxError(f"Port {port} cannot be opened in the sandbox: {error.strerror}.") from error

    def close(self) -> None:
        self._acceptor.close()
        if self._proxy:
            self._proxy.close()

    def _plan(self, own_loopback: bool) -> None:
        local = [("127.0.0.1", port) for port in self._network.forward_ports] + local_endpoints(self._network)
        forwarded = {port for _, port in local}
        if own_loopback:
            self._port = next(port for port in range(_PROXY_PORT, 1 << 16) if port not in forwarded)
            local += [("::1", port) for port in forwarded] if has_ipv6() else []
            self._addresses = [("127.0.0.1", self._port), *dict.fromkeys(local)]
        else:
            listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
            self._port = listener.getsockname()[1]
            self._acceptor.listen(listener)
        self.ports = [self._port, *forwarded]
        direct = dict.fromkeys(["localhost", "127.0.0.1", "::1", "0.0.0.0", *(host for host, _ in local)])
        self.variables = _proxy_variables(self._port, list(direct))

    def _serve(self, client: socket.socket) -> None:
        host, port = client.getsockname()[:2]
        if server := dict(self._network.servers).get(port):
            server(client)
            return
        from .proxy import Proxy  # with an HTTP library, which most sandboxes never need

        with self._making_it:
            self._proxy = self._proxy or Proxy(self._network, self._report)
        if not self._acceptor.is_closed:
            self._proxy.serve(client, None if port == self._port else (host, port))


def _proxy_variables(port: int, direct: Sequence[str]) -> dict[str, str]:
    url = f"http://127.0.0.1:{port}"
    usual = dict.fromkeys(_PROXY_VARIABLES, url) | {"no_proxy": ",".join(direct)}
    # Yarn since version 2 reads none of the usual ones, and nor does Java.
    java = " ".join(f"-D{scheme}.proxyHost=127.0.0.1 -D{scheme}.proxyPort={port}" for scheme in ("http", "https"))
    return {
        **usual,
        **{name.upper(): value for name, value in usual.items()},
        "NODE_USE_ENV_PROXY": "1",
        "YARN_HTTP_PROXY": url,
        "YARN_HTTPS_PROXY": url,
        "MAVEN_OPTS": f"{java} -Daether.connector.http.useSystemProperties=true",
        "GRADLE_OPTS": java,
    }
