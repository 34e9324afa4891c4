"""What the rest of hguard needs from Linux itself."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .inside import kernel
from .inside.kernel import children as children
from .inside.kernel import descendants as descendants
from .inside.kernel import read_proc as read_proc

# Without the owners, because in the sandbox not even root can change a file that another user owns.
COPY_COMMAND = ("cp", "-a", "--no-preserve=ownership", "--reflink=auto", "--parents")
KERNEL_FOLDERS = ("/proc/", "/dev/", "/run/")


@contextmanager
def held(path: str | Path, flags: int = 0, folder: int | None = None) -> Iterator[tuple[str, os.stat_result]]:
    """A short name that leads to this very file even if another takes its place, and its status. Nothing is opened."""
    handle = os.open(path, os.O_PATH | flags, dir_fd=folder)
    try:
        yield f"/proc/self/fd/{handle}", os.fstat(handle)
    finally:
        os.close(handle)


@contextmanager
def socket_address(folder: Path, name: str) -> Iterator[str]:
    """A unix socket's address has room for 107 bytes. This one fits, however long the folder's name is."""
    with held(folder) as (short, _):
        yield f"{short}/{name}"


def boot_clock() -> float:
    """Seconds since the machine started, the clock on which the ages of processes are kept."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0))


def adopt_orphans() -> None:
    """From now on, a descendant whose parent has gone becomes a child of this process."""
    kernel.prctl(kernel.PR_SET_CHILD_SUBREAPER, 1)


def command_line(pid: int) -> str:
    """Its words with spaces between them. Empty once it has exited."""
    return read_proc(f"{pid}/cmdline").replace(b"\0", b" ").decode(errors="replace").strip()


def is_stopped(pid: int) -> bool:
    """Or gone. Each thread counts, since a process whose first has ended looks dead and runs on."""
    states = (read_proc(f"{thread}/stat").rpartition(b") ")[2][:1] for thread in kernel.threads(pid))
    return all(state in (b"T", b"Z", b"") for state in states)


def switch_user(user: int, group: int, groups: list[int]) -> None:
    os.setgroups(groups)
    os.setgid(group)
    os.setuid(user)
    kernel.prctl(kernel.PR_SET_DUMPABLE, 1)  # the change of user has made /proc/self root's


def listening_ports() -> Iterator[int]:
    """From the kernel's table, so that no service is disturbed."""
    for table in ("tcp", "tcp6"):
        rows = (line.split() for line in read_proc(f"net/{table}").splitlines())
        yield from (int(row[1].rpartition(b":")[2], 16) for row in rows if row[3] == b"0A")


def has_ipv6() -> bool:
    return os.path.exists("/proc/net/if_inet6")


def binds_any_address(version: int) -> bool:
    return read_setting(f"/proc/sys/net/ipv{version}/ip_nonlocal_bind") not in (None, "0")


def read_setting(path: str | Path) -> str | None:
    with suppress(OSError), open(path, errors="surrogateescape") as file:
        return file.read().strip()
    return None
