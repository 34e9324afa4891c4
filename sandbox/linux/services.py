"""What one launch's services get: a copy of their data, their ports and passwords, and the variables that name them."""

import os
import re
import shlex
import socket
import subprocess
from collections.abc import Collection, Mapping
from contextlib import ExitStack
from pathlib import Path
from string import Template
from typing import Any

from ..interface import Backend
from ..policy import Mount, Policy, ServiceError
from .host import COPY_COMMAND


def data_mount(policy: Policy, folder: Path) -> Mount:
    """`folder` is the launch's own."""
    data = policy.services_save_to or folder / "services"
    data.mkdir(0o700)
    if source := policy.services_start_from:
        copied = subprocess.run([*COPY_COMMAND, ".", data], cwd=source, capture_output=True)
        if copied.returncode:
            raise ServiceError(f"The services' data could not be copied: {copied.stderr.decode(errors='replace')!r}")
    return Mount(data, Path("/run/hguard-services"), "write")


def plan(
    backend: Backend, policy: Policy, data: Mount, taken: Collection[int], variables: dict[str, str]
) -> list[dict[str, Any]]:
    """The launcher's orders for each. What they set is added to `variables`. `taken` are ports of the loopback."""
    is_private, orders = backend.has_namespaces and policy.network.mode != "host", []
    with ExitStack() as stack:
        for service in policy.services:
            port = service.port
            if not (is_private and port) or port in taken:
                port = stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
            password, place = "" if is_private else os.urandom(12).hex(), backend.seen_at(data) / service.name
            login = password and f"default:{password}@"
            values = {"port": str(port), "data": str(place / "data"), "password": password, "login": login}
            for name, value in service.env:
                if name not in policy.env:
                    variables[name] = Template(_filled(value, values)).safe_substitute(variables)
            quoted = {name: shlex.quote(value) for name, value in values.items()}
            is_told_port = any("{port}" in text for text in (service.run, *dict(service.env).values()))
            orders.append(
                {
                    "name": service.name,
                    "run": _filled(service.run, quoted),
                    "ready": _filled(service.ready or "", quoted),
                    "port": port if is_told_port else None,
                    "password": password,
                    "folder": str(place),
                    "project": str(backend.seen_at(policy.workspace)),
                    "advice": service.advice,
                }
            )
    return orders


def _filled(text: str, values: Mapping[str, str]) -> str:
    return re.sub(r"(?<!\$)\{(\w+)\}", lambda found: values.get(found[1], found[0]), text)
