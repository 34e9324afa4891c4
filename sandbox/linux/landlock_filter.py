"""The system calls that Landlock does not cover: each is refused, or put to the launcher."""

import errno
import os
import signal
import socket
from collections.abc import Iterator

from .inside.kernel import PR_SET_DUMPABLE
from .seccomp import ALLOW, ASK_LAUNCHER, Argument, Rule, compile_filter, no_user_namespaces, refuse, shared_rules

_METADATA = "chmod fchmod fchmodat fchmodat2 chown fchown lchown fchownat utime utimes futimesat utimensat"
_ATTRIBUTES = "setxattr lsetxattr fsetxattr setxattrat removexattr lremovexattr fremovexattr removexattrat file_setattr"
_QUEUES = "shmget shmat shmctl semget semop semtimedop semctl msgget msgsnd msgrcv msgctl mq_open mq_unlink"
_SET_FLAGS, _SET_ATTRIBUTES, _ENABLE_VERITY = 0x40086602, 0x401C5820, 0x40806685
_F_SETOWN, _F_SETOWN_EX, _FIOSETOWN, _SIOCSPGRP = 8, 15, 0x8901, 0x8902
_SOCKET_KIND = 0xF  # the rest of the type is flags


def program(abi: int, *, closed_network: bool, is_sealed: bool = False) -> bytes:
    rules = [*_mailboxes()] if is_sealed else []
    rules += [*shared_rules(), *no_user_namespaces(), *_files(abi), *_processes(abi), *_sockets(closed_network)]
    rules.append(Rule("io_uring_setup", refuse(errno.ENOSYS)))  # its operations pass no filter
    return compile_filter(rules, foreign_calls=refuse(errno.ENOSYS))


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
