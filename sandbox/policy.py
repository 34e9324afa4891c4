"""What a confined process may see, reach and use, and the interface of a way to confine it."""

import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import lru_cache
from pathlib import Path
from socket import socket
from typing import Any, Literal, NamedTuple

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


class Wrapping(NamedTuple):
    argv: Sequence[str]  # runs the launcher, given its two descriptors as further arguments
    descriptors: Sequence[int]  # further ones that `argv` names
    orders: dict[str, Any]  # for the launcher
    tmp: Path  # the private temporary folder, as seen inside


class Backend(ABC):
    name: str
    keeps_paths: bool  # whether a mount appears at its target
    hides_processes: bool  # whether the command lines of other processes are out of sight
    has_scratch_mounts: bool
    has_namespaces: bool  # whether the sandbox has a loopback, and a count of processes, of its own
    leak: str | None = None  # why it cannot keep the network closed on this machine
    wrapper_depth: int  # generations of processes above the command

    def seen_at(self, mount: Mount) -> Path:
        """Where the confined process finds this mount."""
        return mount.target if self.keeps_paths else mount.source

    def home_at(self, home: Path) -> Path:
        """HOME as seen inside, given the host folder of the private home."""
        return real_home() if self.keeps_paths else home

    def can_keep_changes(self, source: Path, folder: Path) -> bool:
        """Whether a scratch mount of `source` can have its `changes` on the disk of that folder."""
        return False

    @abstractmethod
    def weaknesses(self) -> list[str]:
        """What it does not guarantee on this machine, in plain sentences."""

    @abstractmethod
    def wrap(self, policy: Policy, folder: Path, ports: Sequence[int], cleanup: ExitStack) -> Wrapping:
        """Prepare one launch. `folder` is new and its own; `ports` are those of the loopback that it may reach."""


def real_home() -> Path:
    return real_homes()[0]


def real_homes() -> tuple[Path, ...]:
    """The home that HOME names, then the account's if that is another."""
    return _homes(os.environ.get("HOME", ""), os.geteuid())


@lru_cache(maxsize=8)
def _homes(variable: str, user: int) -> tuple[Path, ...]:
    import pwd  # Windows lacks it, and must get far enough to be told that Linux is needed

    names = [variable]
    with suppress(KeyError):
        names.append(pwd.getpwuid(user).pw_dir)
    # A container gives an unknown user HOME=/, where no private home can be mounted.
    usable = [Path(os.path.realpath(name)) for name in names if name.startswith("/") and name.strip("/")]
    return tuple(dict.fromkeys(usable)) or (Path("/home/hguard"),)


def interpreter() -> Path:
    """The Python behind any virtualenv, on which the launcher runs."""
    return Path(os.path.realpath(getattr(sys, "_base_executable", sys.executable)))


def launcher_argv(python: Path, package_parent: Path, module: str = "launcher", main: str = "main") -> list[str]:
    code = f"import sys;sys.path.append(sys.argv[1]);from inside.{module} import {main} as m;m(*map(int,sys.argv[2:]))"
    return [str(python), "-I", "-S", "-X", "utf8", "-c", code, str(package_parent)]
