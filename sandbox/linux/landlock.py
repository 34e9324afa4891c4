"""The Landlock backend, which needs no namespace and no privilege. Files stay at their host paths."""

import errno
import os
import signal
import socket
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from ..environment import launcher_environment
from ..files import link_inside, remove_tree
from ..policy import Backend, Mount, Policy, SandboxError, Wrapping, interpreter, launcher_argv, real_home
from . import seccomp, visible
from .inside.kernel import PR_SET_DUMPABLE
from .seccomp import ALLOW, ASK_LAUNCHER, Argument, Rule, compile_filter, no_user_namespaces, refuse, shared_rules
from .visible import below

_HERE = Path(__file__).parent
_DEVICES = ("null", "zero", "full", "random", "urandom", "tty")
_TERMINALS = ("ptmx", "pts")
_OLDEST_ABI = 2  # before it, no file can be renamed into another folder
_RACE = (
    "A program written to race the check on connect() can reach any address or socket, and servers listen on the"
    " host's network, because pidfd_getfd is forbidden here. In Docker, --cap-add SYS_PTRACE allows it."
)
_FIX = "It needs Linux 5.19 or newer, with landlock in the kernel's lsm= list; a container must allow its calls."
_METADATA = "chmod fchmod fchmodat fchmodat2 chown fchown lchown fchownat utime utimes futimesat utimensat"
_ATTRIBUTES = "setxattr lsetxattr fsetxattr setxattrat removexattr lremovexattr fremovexattr removexattrat file_setattr"
_QUEUES = "shmget shmat shmctl semget semop semtimedop semctl msgget msgsnd msgrcv msgctl mq_open mq_unlink"
_SET_FLAGS, _SET_ATTRIBUTES, _ENABLE_VERITY = 0x40086602, 0x401C5820, 0x40806685
_F_SETOWN, _F_SETOWN_EX, _FIOSETOWN, _SIOCSPGRP = 8, 15, 0x8901, 0x8902
_IPC_EXCL = 0o2000
_SOCKET_KIND = 0xF  # the rest of the type is flags


def ends_descendants() -> bool:
    """With no PID namespace to do it, the launcher adopts every orphan and kills them at the end."""
    return True


def private_network(policy: Policy) -> bool:
    return policy.network.mode != "host"


class Landlock(Backend):
    name = "landlock"
    keeps_paths = hides_processes = False
    has_scratch_mounts = False
    has_namespaces = False
    wrapper_depth = 1

    def __init__(self, abi: int, borrows_sockets: bool) -> None:
        self.abi = abi  # the version of Landlock in this kernel
        self.borrows_sockets = borrows_sockets  # whether the launcher can connect a socket for the process that owns it
        self.leak = None if borrows_sockets else _RACE

    def weaknesses(self) -> list[str]:
        found = [
            "The agent can overwrite its own copies of SOUL.md, .hermes.md and STATE.md, though not the originals.",
            "The workspace is not at the project's path, /tmp is closed ($TMPDIR works), and caches start empty.",
            "The agent can see which files exist, and the command lines of other processes.",
            "The agent shares /dev/shm with your other programs, and can open your other terminals.",
            "The agent's servers listen on the host's loopback. It cannot use UDP, unless the network is the host's.",
            "If hguard's launcher is killed outright, the agent's processes can live on, still confined.",
        ]
        if self.leak:
            found.append(self.leak)
        if self.abi < 9:
            found.append("Before Linux 7.1, the agent can send datagrams to the host's unix sockets, like the log's.")
        return found

    def wrap(self, policy: Policy, folder: Path, ports: Sequence[int], cleanup: ExitStack) -> Wrapping:
        view = visible.view_of(policy, caches=False)
        tmp = _make_tmp(folder)
        cleanup.callback(remove_tree, tmp)
        named = [mount for mount in visible.named_mounts(policy) if not _is_file_over_workspace(mount, policy)]
        _link_into_place(policy, [*view.mounts, *named], view.hidden)
        own = [policy.workspace, *(Mount(path, path, "write") for path in (policy.home, tmp))]
        if any(below(prefix := interpreter().parent.parent, path) for path in view.hidden):
            own.append(Mount(prefix, prefix))  # the gate's client runs on it
        shared = [*view.mounts, Mount(Path("/proc"), Path("/proc"))]
        shared += [Mount(Path("/dev/shm"), Path("/dev/shm"), "write")] if policy.shares_memory else []
        given = [grant for mount in own for grant in _grants(mount, [], [])]
        given += [grant for mount in named for grant in _grants(mount, view.hidden, [])]
        unseen = [*view.hidden, real_home()]  # a service's home may lie below /opt
        grants = given + [grant for mount in shared for grant in _grants(mount, unseen, view.secrets)]
        closed, devices = private_network(policy), _DEVICES if policy.is_sealed else _DEVICES + _TERMINALS
        orders = {
            "filter": _filter(self.abi, policy),
            "landlock": {
                "abi": self.abi,
                "grants": grants + [(f"/dev/{name}", "device") for name in devices],
                "sockets_in": [path for path, _ in given],
                "ports": list(ports) if closed else None,
                "borrows_sockets": self.borrows_sockets,
                "ends_descendants": ends_descendants(),
                "tmp": str(tmp),
                "calls": {number: name for name, number in seccomp.NUMBERS.items()},
            },
        }
        return Wrapping(launcher_argv(interpreter(), _HERE, "keeper"), (), orders, tmp)


def probe() -> Backend:
    if not seccomp.NUMBERS:
        raise SandboxError("The Landlock sandbox runs only on 64-bit x86 and Arm processors.")
    argv = [*launcher_argv(interpreter(), _HERE, "keeper", "trial"), str(seccomp.NUMBERS["seccomp"])]
    tried = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, env=launcher_environment())
    if tried.returncode:
        why = tried.stderr.strip().rpartition("\n")[2] or f"exit code {tried.returncode}"
        raise SandboxError(f"Landlock cannot work here ({why}). {_FIX}")
    abi, borrows_sockets = map(int, tried.stdout.split())
    if abi < _OLDEST_ABI:
        raise SandboxError(f"Landlock cannot work here (this kernel has its first version). {_FIX}")
    return Landlock(abi, bool(borrows_sockets))


def _grants(mount: Mount, hidden: Sequence[Path], secrets: Sequence[Path]) -> Iterator[tuple[str, str]]:
    """Landlock can only allow, so a folder that holds something hidden is allowed entry by entry."""
    access = "write" if mount.access == "write" else "read"
    top = mount.source.resolve()
    unseen = [path for path in (*hidden, *secrets) if below(path, top) and os.path.lexists(path)]
    pending = [top]
    for path in pending:
        beneath = [kept for kept in unseen if below(kept, path)]
        if not beneath:
            yield str(path), access
            continue
        if not any(kept in hidden for kept in beneath):  # the right to list reaches all the way down
            yield str(path), "list"
        with suppress(OSError), os.scandir(path) as entries:
            children = (Path(entry.path) for entry in entries if not entry.is_symlink())
            pending += [child for child in children if child not in beneath]


def _is_file_over_workspace(mount: Mount, policy: Policy) -> bool:
    return below(mount.target, policy.workspace.target) and not mount.source.is_dir()


def _link_into_place(policy: Policy, mounts: Sequence[Mount], hidden: Sequence[Path]) -> None:
    """Tools look for ~/.rustup or node_modules by name, so a link stands where the mount would."""
    linked: list[Path] = []
    for mount in sorted(mounts, key=lambda mount: len(mount.target.parts)):
        if any(mount.target.is_relative_to(path) for path in linked):
            continue
        if below(mount.target, policy.workspace.target):
            relative = mount.target.relative_to(policy.workspace.target)
            if not os.path.lexists(policy.workspace.source / relative):
                link_inside(policy.workspace.source, relative, mount.source)
        elif below(mount.target, real_home()) and not any(mount.target.is_relative_to(path) for path in hidden):
            link_inside(policy.home, mount.target.relative_to(real_home()), mount.source)
            linked.append(mount.target)


def _make_tmp(last_resort: Path) -> Path:
    """With a short real path if it can be had, because a unix socket's whole path has 107 bytes."""
    name = f"hguard-{os.urandom(6).hex()}"
    for parent in (Path("/var/tmp"), Path("/tmp")):  # the first is on disk
        with suppress(OSError):
            if not os.statvfs(parent).f_flag & os.ST_NOEXEC:
                (parent / name).mkdir(0o700)
                return parent / name
    (last_resort / name).mkdir()
    return last_resort / name


def _filter(abi: int, policy: Policy) -> bytes:
    """The system calls that Landlock does not cover: each is refused, or put to the launcher."""
    rules = [*_locks(policy.is_sealed)] if policy.services else []
    rules += _mailboxes() if policy.is_sealed else ()
    rules += [*shared_rules(), *no_user_namespaces(), *_files(abi), *_processes(abi)]
    rules += _sockets(private_network(policy))
    rules.append(Rule("io_uring_setup", refuse(errno.ENOSYS)))  # its operations pass no filter
    return compile_filter(rules, foreign_calls=refuse(errno.ENOSYS))


def _locks(is_sealed: bool) -> Iterator[Rule]:
    """A new segment of under 128 bytes, which would outlive a killed server, and without which it cannot start."""
    yield Rule("shmget", ASK_LAUNCHER, (Argument(1, 0, 0xFFFFFF80), Argument(2, _IPC_EXCL, _IPC_EXCL)))
    if is_sealed:
        yield from (Rule(call, ASK_LAUNCHER) for call in ("shmat", "shmctl"))


def _mailboxes() -> Iterator[Rule]:
    """Without namespaces, what is left in these can be fetched from any other sandbox."""
    yield from (Rule(call, refuse(errno.ENOSYS)) for call in _QUEUES.split())
    for call in ("socket", "socketpair"):
        for kind in (socket.SOCK_DGRAM, socket.SOCK_RAW):  # a unix socket takes either for datagrams
            yield Rule(call, refuse(errno.EACCES), (Argument(0, socket.AF_UNIX), Argument(1, kind, _SOCKET_KIND)))


def _files(abi: int) -> Iterator[Rule]:
    yield from (Rule(call, ASK_LAUNCHER) for call in _METADATA.split())
    # Programs take these as a file system without attributes. An access list would change a file's mode.
    yield from (Rule(call, refuse(errno.EOPNOTSUPP)) for call in _ATTRIBUTES.split())
    for request in (_SET_FLAGS, _SET_ATTRIBUTES, _ENABLE_VERITY):
        yield Rule("ioctl", refuse(errno.EOPNOTSUPP), (Argument(1, request),))
    if abi < 3:  # such a kernel lets any file be truncated, also by opening it without the right to write
        yield Rule("truncate", ASK_LAUNCHER)
        yield Rule("openat2", refuse(errno.ENOSYS))
        for call, position in (("open", 1), ("openat", 2)):
            for mode in (os.O_RDONLY, os.O_ACCMODE):
                flags = Argument(position, os.O_TRUNC | mode, os.O_TRUNC | os.O_ACCMODE)
                yield Rule(call, refuse(errno.EACCES), (flags,))


def _processes(abi: int) -> Iterator[Rule]:
    yield Rule("prlimit64", ALLOW, (Argument(0, 0),))
    yield Rule("prlimit64", ASK_LAUNCHER)
    # The launcher must be able to read the arguments of what it is asked, so this succeeds and does nothing.
    yield Rule("prctl", refuse(0), (Argument(0, PR_SET_DUMPABLE),))
    if abi < 6:  # such a kernel does not keep signals within the sandbox
        yield Rule("tgkill", ALLOW, (Argument(2, signal.SIGURG),))  # harmless, and Go sends many
        for call in ("kill", "tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo", "setpgid"):
            yield Rule(call, ASK_LAUNCHER)
        yield Rule("pidfd_send_signal", refuse(errno.ENOSYS))
        yield Rule("fcntl", ASK_LAUNCHER, (Argument(1, _F_SETOWN),))
        for call, request in (("fcntl", _F_SETOWN_EX), ("ioctl", _FIOSETOWN), ("ioctl", _SIOCSPGRP)):
            yield Rule(call, refuse(errno.EPERM), (Argument(1, request),))


def _sockets(closed_network: bool) -> Iterator[Rule]:
    yield Rule("connect", ASK_LAUNCHER)
    yield Rule("listen", ASK_LAUNCHER)
    if not closed_network:
        return
    yield Rule("socket", ALLOW, (Argument(0, socket.AF_UNIX),))
    yield Rule("socket", ALLOW, (Argument(0, socket.AF_NETLINK), Argument(2, socket.NETLINK_ROUTE)))
    stream = Argument(1, socket.SOCK_STREAM, _SOCKET_KIND)
    for family in (socket.AF_INET, socket.AF_INET6):
        for protocol in (0, socket.IPPROTO_TCP):
            yield Rule("socket", ALLOW, (Argument(0, family), stream, Argument(2, protocol)))
    yield Rule("socket", refuse(errno.EACCES))
    for call, position in (("sendto", 3), ("sendmsg", 2), ("sendmmsg", 3)):  # Fast Open connects without connect()
        yield Rule(call, refuse(errno.EOPNOTSUPP), (Argument(position, socket.MSG_FASTOPEN, socket.MSG_FASTOPEN),))
