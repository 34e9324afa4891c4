"""What any sandbox is shown of the host beside the policy's own mounts, and what is kept from it."""

import os
import stat
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from .. import environment
from ..policy import Mount, Policy, SandboxError, interpreter, real_home, real_homes
from .inside.kernel import read_proc

_SYSTEM = ("usr", "bin", "sbin", "lib", "lib32", "lib64", "libx32", "etc", "opt", "sys", "nix/store")
_LINKED_SETTINGS = ("/etc/resolv.conf", "/etc/localtime", "/etc/hosts")  # often links into /run or /mnt
_CREDENTIALS = """
.ssh .gnupg .aws .azure .kube .docker .netrc .npmrc .pypirc .git-credentials .config/gh .config/gcloud
.cargo/credentials .cargo/credentials.toml .m2/settings.xml .gradle/gradle.properties .local/share/uv/credentials
.gem/credentials .local/share/gem/credentials
"""


class HostView(NamedTuple):
    mounts: list[Mount]
    links: dict[Path, str]  # system folders that are symlinks, such as /bin
    hidden: list[Path]  # unseen below any mount
    secrets: list[Path]  # unseen below these mounts, though the user may lend them by name


def view_of(policy: Policy, *, caches: bool) -> HostView:
    hidden, secrets = hidden_paths(policy), _secret_paths()
    system = [Path("/", name) for name in _SYSTEM]
    links = {path: os.readlink(path) for path in system if path.is_symlink()}
    wanted = [
        *system,
        *map(Path, _LINKED_SETTINGS),
        *environment.toolchains(),
        *environment.behind_path(),
        *(path for program in (interpreter(), *policy.programs) for path in environment.installation(program)),
        *environment.lent_by_variables(),
    ]
    unseen, home = _prefixes(hidden + secrets), f"{real_home()}/"
    mounts: list[Mount] = []
    shown = _prefixes(links)
    for target, source in sorted(_with_real_paths(wanted, unseen)):  # a folder before what is in it
        # The private home covers whatever a folder above it would show there.
        showing = tuple(folder for folder in shown if folder.startswith(home)) if target.startswith(home) else shown
        if not f"{target}/".startswith(showing) and _may_lend(source, target, unseen):
            mounts.append(Mount(Path(source), Path(target)))
            shown += (f"{target}/",)
    for cache_folder, place in environment.caches() if caches else ():
        if os.path.isdir(cache_folder) and _may_lend(real := os.path.realpath(cache_folder), str(place), unseen):
            mounts.append(Mount(Path(real), place, "scratch"))
    return HostView(mounts, links, hidden, secrets)


def named_mounts(policy: Policy) -> list[Mount]:
    """The project may be lent by accident, as the source of the agent's editable install. The workspace wins."""
    for mount in policy.mounts:
        if not mount.source.exists():
            raise SandboxError(f"{mount.source} cannot be lent to the sandbox, because it does not exist.")
    return [mount for mount in policy.mounts if mount.target != policy.workspace.target]


def hidden_paths(policy: Policy) -> list[Path]:
    paths = (*policy.hidden, policy.workspace.target, policy.scratch)
    return list(dict.fromkeys(Path(os.path.realpath(path)) for path in paths))


def _secret_paths() -> list[Path]:
    """Credentials, listening sockets (a read-only mount does not stop connect), and for root the secrets of /etc."""
    credentials = [f"{home}/{name}" for home in real_homes() for name in _CREDENTIALS.split()]
    if cargo := os.environ.get("CARGO_HOME"):
        credentials += [f"{cargo}/credentials", f"{cargo}/credentials.toml"]
    table = os.fsdecode(read_proc("net/unix")).split("\n")
    sockets = {line[line.index(" /") + 1 :] for line in table if " /" in line and " @" not in line}
    found = [Path(os.path.realpath(path)) for path in (*credentials, *sockets) if os.path.exists(path)]
    return found + (_system_secrets() if os.geteuid() == 0 else [])


def below(path: Path, folder: Path) -> bool:
    """Strictly. Several times quicker than `is_relative_to`, which counts at every launch."""
    return str(path).startswith(f"{folder}/") or str(folder) == "/" != str(path)


def _prefixes(paths: Iterable[Path]) -> tuple[str, ...]:
    return tuple(f"{path}/" for path in paths)


def _with_real_paths(paths: Iterable[Path], unseen: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    """Targets and sources. What is reached through a link is shown under both names."""
    for name in set(map(str, paths)):
        if os.path.exists(name) and not f"{name}/".startswith(unseen):  # a link in the project must lend nothing
            real = os.path.realpath(name)
            yield from {(name, real), (real, real)}


def _may_lend(source: str, target: str, unseen: tuple[str, ...]) -> bool:
    if f"{source}/".startswith((*unseen, "/proc/")) or f"{target}/".startswith(unseen):
        return False
    return source.removeprefix("/") in _SYSTEM or not environment.is_too_wide(Path(source))


@cache
def _system_secrets() -> list[Path]:
    """What only its owner may read. Without any capability, root is still that owner."""
    found, pending = [], ["/etc"]
    while pending:
        with os.scandir(pending.pop()) as entries:
            for entry in entries:
                if entry.is_symlink():
                    continue
                if not entry.stat().st_mode & stat.S_IROTH:
                    found.append(Path(entry.path))
                elif entry.is_dir():
                    pending.append(entry.path)
    return found
