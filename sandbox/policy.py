"""What a confined process may see, reach and use."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from socket import socket
from typing import Literal

from msgspec import Struct

Access = Literal["read", "write", "scratch"]
"""With "scratch", writes work but are thrown away. A backend that cannot do that gives "read"."""


REGISTRIES = "registries"
"""In a list of hosts, it stands for the user's package registries."""


class SandboxError(Exception):
    """No sandbox can be made. The message says why, and how to fix it."""


class ServiceError(SandboxError):
    """A service is missing, or did not start."""


class Mount(Struct, frozen=True):
    """A host file or folder, and where it should appear. `Backend.seen_at` tells where it really does."""

    source: Path
    target: Path
    access: Access = "read"
    is_pinned: bool = True  # the folders above it cannot be swapped for others. That takes a mount for each
    changes: Path | None = None  # under "scratch", a folder that keeps them for the next launch: see can_keep_changes


class Network(Struct, frozen=True):
    mode: Literal["private", "none", "host"] = "private"
    allow_hosts: tuple[str, ...] = ()  # wildcards allowed; empty means REGISTRIES alone
    forward_ports: tuple[int, ...] = ()  # services on the host's loopback
    endpoints: tuple[str, ...] = ()  # URLs that a private network reaches wherever they are: the agent's model
    # For the port of such an endpoint that the supervisor itself serves: what takes each client, without a relay.
    servers: tuple[tuple[int, Callable[[socket], None]], ...] = ()

    @property
    def has_registries(self) -> bool:
        return REGISTRIES in self.allow_hosts or not self.allow_hosts

    @property
    def is_open(self) -> bool:
        """Whether the user has asked for every public host."""
        return self.mode == "host" or "*" in self.allow_hosts


class Limits(Struct, frozen=True):
    """None picks a default that suits the machine."""

    memory: int | None = None  # bytes
    processes: int | None = None
    file_size: int | None = None  # bytes


class ServiceCommand(Struct, frozen=True):
    """A server that runs in the sandbox, and is ready before the command starts."""

    name: str
    run: str
    ready: str | None = None  # a command that passes once it serves. Without, its {port} tells
    env: Sequence[tuple[str, str]] = ()  # for the whole sandbox. A value may use the variables before it
    port: int | None = None  # what {port} is, on a loopback of the sandbox's own
    advice: str = ""  # if it does not start


class Connection(Struct, frozen=True):
    """One request to leave the private network, and what the proxy made of it."""

    host: str
    port: int
    allowed: bool
    why: str = ""  # for a refusal: the reason, and the flag that would allow it


Report = Callable[[Connection], None]
"""It is told before a connection is made, and can prevent that by raising OSError."""


class Policy(Struct, frozen=True):
    workspace: Mount
    home: Path  # host folder that serves as the private home; may hold what an earlier process wrote
    scratch: Path  # host folder, out of the process's sight, for the backend's own use (the private /tmp lives here)
    subfolder: str = "."  # where in the workspace the process starts
    mounts: tuple[Mount, ...] = ()  # laid over the workspace and the home
    hidden: tuple[Path, ...] = ()  # host paths that stay unseen even below a system folder or a lent one
    programs: tuple[Path, ...] = ()  # host executables whose installations are shown read-only
    path_first: tuple[Path, ...] = ()  # folders, as seen inside, that lead PATH even in a login shell
    pass_env: tuple[str, ...] = ()  # host variables let through beside the allow-list; wildcards allowed
    env: Mapping[str, str] = {}
    network: Network = Network()
    limits: Limits = Limits()
    services: tuple[ServiceCommand, ...] = ()
    services_start_from: Path | None = None  # a host folder, of which they get a copy
    services_save_to: Path | None = None  # a new host folder, in which they leave their data
    shares_memory: bool = True  # may use the host's /dev/shm, where the backend cannot give it its own
    is_sealed: bool = False  # may not even use what the kernel would keep for another process: terminals, queues
