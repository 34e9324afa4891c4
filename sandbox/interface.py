"""The interface of a way to confine, and what each needs to know of this user."""

import os
import pwd
import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from .policy import Mount, Policy


class Wrapping(NamedTuple):
    """How one launch is confined."""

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


def launcher_environment() -> dict[str, str]:
    """Some builds of Python cannot start without this."""
    return {name: value for name, value in os.environ.items() if name == "LD_LIBRARY_PATH"}
