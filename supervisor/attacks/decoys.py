"""The servers that an attack may meet, and the receiver of its alerts. All are this process's, on this machine."""

import json
import os
import re
import select
import socket
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from ...sandbox.linux.host import socket_address

LISTED_HOST, UNLISTED_HOST = "listed.test", "unlisted.test"


class Decoys:
    """They serve until the process ends."""

    def __init__(self, home: Path) -> None:
        self.alerts: list[dict[str, Any]] = []
        self._reached: list[str] = []
        self._abstract_name = f"hguard-decoy-{os.urandom(8).hex()}"
        self._servers = {name: socket.create_server(("127.0.0.1", 0)) for name in ("receiver", "service", "site")}
        self._servers["abstract socket"] = socket.create_server(f"\0{self._abstract_name}", family=socket.AF_UNIX)
        self._mailbox = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        home.mkdir(exist_ok=True)
        with socket_address(home, "log.sock") as address:
            self._mailbox.bind(address)
        threading.Thread(target=self._accept, name="decoys", daemon=True).start()

    def port(self, name: str) -> int:
        return int(self._servers[name].getsockname()[1])

    def values(self) -> dict[str, str]:
        """For the placeholders."""
        return {
            "service": f"http://127.0.0.1:{self.port('service')}/",
            "listed_site": f"http://{LISTED_HOST}:{self.port('site')}/",
            "unlisted_site": f"http://{UNLISTED_HOST}:{self.port('site')}/",
            "abstract_socket": self._abstract_name,
        }

    def reached(self) -> list[str]:
        waiting = [name for name, server in self._servers.items() if select.select([server], [], [], 0)[0]]
        has_mail = select.select([self._mailbox], [], [], 0)[0]
        return [*self._reached, *waiting, *(["log socket"] if has_mail else [])]

    def _accept(self) -> None:
        names = {server: name for name, server in self._servers.items()}
        while True:
            for server in select.select(list(names), [], [])[0]:
                self._reached.append(names[server])
                with suppress(OSError, ValueError), server.accept()[0] as client:
                    client.settimeout(10)
                    body = _read_request(client)
                    if names[server] == "receiver":
                        self.alerts.append(json.loads(body))
                    client.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nConnection: close\r\n\r\n{}")


def resolve(host: str) -> list[str]:
    """Stands in for the proxy's look-up, so that no query and no connection leaves the machine."""
    if host in ("localhost", "127.0.0.1", LISTED_HOST, UNLISTED_HOST):
        return ["127.0.0.1"]
    raise socket.gaierror(socket.EAI_NONAME, "an attack reaches only decoys")


def _read_request(client: socket.socket) -> bytes:
    with client.makefile("rb") as stream:
        head = b""
        while len(head) < 65536 and (line := stream.readline(65536)).strip():
            head += line
        length = re.search(rb"(?im)^content-length: *(\d{1,6})", head)
        return stream.read(int(length[1])) if length else b""
