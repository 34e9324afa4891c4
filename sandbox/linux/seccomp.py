"""Builds the system call filters that the launcher loads."""

import errno
import os
import struct
from collections.abc import Iterable
from typing import NamedTuple

ALLOW = 0x7FFF0000
ASK_LAUNCHER = 0x7FC00000
_LOAD, _AND, _JUMP_EQUAL, _JUMP_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_X32_CALLS = 0x40000000
_CLONE_NEWUSER = 0x10000000
_AF_VSOCK = 40
_TIOCSTI, _TIOCLINUX = 0x5412, 0x541C

# name:x86-64:arm64. Calls from 424 on have one number everywhere.
_TABLE = """
ioctl:16:29 socket:41:198 connect:42:203 sendto:44:206 sendmsg:46:211 sendmmsg:307:269 listen:50:201 clone:56:220
unshare:272:97 seccomp:317:277 add_key:248:217 request_key:249:218 keyctl:250:219 open:2: openat:257:56 fcntl:72:25
truncate:76:45 chmod:90: fchmod:91:52 fchmodat:268:53 chown:92: fchown:93:55 lchown:94: fchownat:260:54 utime:132:
utimes:235: futimesat:261: utimensat:280:88 setxattr:188:5 lsetxattr:189:6 fsetxattr:190:7 removexattr:197:14
lremovexattr:198:15 fremovexattr:199:16 kill:62:129 tkill:200:130 tgkill:234:131 rt_sigqueueinfo:129:138
rt_tgsigqueueinfo:297:240 prlimit64:302:261 prctl:157:167 setpgid:109:154 socketpair:53:199 shmget:29:194 shmat:30:196
shmctl:31:195 semget:64:190 semop:65:193 semctl:66:191 semtimedop:220:192 msgget:68:186 msgsnd:69:189 msgrcv:70:188
msgctl:71:187 mq_open:240:180 mq_unlink:241:181
pidfd_send_signal:424:424 io_uring_setup:425:425 clone3:435:435 openat2:437:437 fchmodat2:452:452 setxattrat:463:463
removexattrat:466:466 file_setattr:469:469
"""
_ARCHITECTURES = {"x86_64": (1, 0xC000003E), "aarch64": (2, 0xC00000B7)}
_COLUMN, _AUDIT_ARCH = _ARCHITECTURES.get(os.uname().machine, (0, 0)) if struct.calcsize("P") == 8 else (0, 0)
NUMBERS = {row[0]: int(row[_COLUMN]) for row in (e.split(":") for e in _TABLE.split()) if _COLUMN and row[_COLUMN]}
"""Empty on a processor that is not known here."""


class Argument(NamedTuple):
    """True when the low 32 bits of an argument, masked, equal the value."""

    position: int
    value: int
    mask: int = 0xFFFFFFFF


class Rule(NamedTuple):
    call: str
    action: int
    when: tuple[Argument, ...] = ()


def refuse(number: int) -> int:
    return 0x00050000 | number


def shared_rules() -> list[Rule]:
    """No namespace shuts out the user's kernel keyring or a virtual machine's host. Nothing honest fakes typing."""
    return [
        Rule("socket", refuse(errno.EAFNOSUPPORT), (Argument(0, _AF_VSOCK),)),
        *(Rule(call, refuse(errno.ENOSYS)) for call in ("add_key", "request_key", "keyctl")),
        *(Rule("ioctl", refuse(errno.EPERM), (Argument(1, request),)) for request in (_TIOCSTI, _TIOCLINUX)),
    ]


def no_user_namespaces() -> list[Rule]:
    new_user = (Argument(0, _CLONE_NEWUSER, _CLONE_NEWUSER),)
    return [
        Rule("unshare", refuse(errno.EPERM), new_user),
        Rule("clone", refuse(errno.EPERM), new_user),
        Rule("clone3", refuse(errno.ENOSYS)),  # its flags are out of a filter's sight; the C library falls to clone
    ]


def compile_filter(rules: Iterable[Rule], *, foreign_calls: int) -> bytes:
    """The first rule that matches decides, and the rest is allowed. `foreign_calls` is for 32-bit programs."""
    if not NUMBERS:
        return b""
    program = [
        (_LOAD, 0, 0, 4),
        (_JUMP_EQUAL, 0, 2, _AUDIT_ARCH),
        (_LOAD, 0, 0, 0),
        (_JUMP_AT_LEAST, 0, 1, _X32_CALLS),
        (_RETURN, 0, 0, foreign_calls),
    ]
    for rule in rules:
        if rule.call not in NUMBERS:
            continue
        block = [(_RETURN, 0, 0, rule.action)]
        for position, value, mask in rule.when:
            block[:0] = [(_LOAD, 0, 0, 16 + 8 * position), (_AND, 0, 0, mask), (_JUMP_EQUAL, 0, len(block), value)]
        program += [(_LOAD, 0, 0, 0), (_JUMP_EQUAL, 0, len(block), NUMBERS[rule.call]), *block]
    program.append((_RETURN, 0, 0, ALLOW))
    return b"".join(struct.pack("HBBI", *instruction) for instruction in program)
