"""Puts the calling process under Landlock and the system call filter."""

import os
import stat
import struct
import sys

from . import kernel

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR = 1, 2, 4, 8
_MAKE_DEVICE = 1 << 6 | 1 << 11
_TRUNCATE, _IOCTL_DEVICE, _RESOLVE_UNIX = 1 << 14, 1 << 15, 1 << 16
_FOR_FILES = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE | _IOCTL_DEVICE | _RESOLVE_UNIX
_RIGHTS = {
    "list": _READ_DIR,
    "read": _EXECUTE | _READ_FILE | _READ_DIR,
    "device": _READ_FILE | _WRITE_FILE | _READ_DIR | _TRUNCATE | _IOCTL_DEVICE,
    "write": ~(_MAKE_DEVICE | _RESOLVE_UNIX),
}
_SCOPE_ABSTRACT_SOCKETS_AND_SIGNALS = 3
_NEW_LISTENER, _WAIT_KILLABLE = 1 << 3, 1 << 5


def drop_capabilities() -> None:
    """With no new privileges, root does not get them back by running a program."""
    kernel.prctl(kernel.PR_SET_NO_NEW_PRIVS, 1)
    kernel.call("capset", struct.pack("Ii", 0x20080522, 0), bytes(24))


def restrict_files(abi: int, grants: list[tuple[str, str]], sockets_in: list[str]) -> None:
    handled = (1 << (13 + (abi >= 2) + (abi >= 3) + (abi >= 5) + (abi >= 9))) - 1
    attributes = struct.pack("QQQ", handled, 0, _SCOPE_ABSTRACT_SOCKETS_AND_SIGNALS if abi >= 6 else 0)
    ruleset = kernel.call("syscall", _CREATE_RULESET, attributes, len(attributes), 0)
    for path, access in grants:
        try:
            place = os.open(path, os.O_PATH)
        except OSError:
            continue  # gone since it was listed, and so not allowed
        rights = _RIGHTS[access] | (_RESOLVE_UNIX if access != "list" and path in sockets_in else 0)
        rights &= handled if stat.S_ISDIR(os.fstat(place).st_mode) else handled & _FOR_FILES
        kernel.call("syscall", _ADD_RULE, ruleset, 1, struct.pack("=Qi", rights, place), 0)
        os.close(place)
    kernel.call("syscall", _RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def restrict_calls(seccomp_number: int, program: bytes) -> int:
    """Returns the descriptor on which the filter's questions arrive."""
    return kernel.load_filter(seccomp_number, program, _NEW_LISTENER | _WAIT_KILLABLE)


def main(seccomp_number: int) -> None:
    """Try every part on this process. Prints Landlock's version, and whether a child's socket can be borrowed."""
    step = "asking for its version"
    try:
        abi = kernel.call("syscall", _CREATE_RULESET, None, 0, 1)
        step = "dropping capabilities"
        drop_capabilities()
        held, holder = os.pipe()
        if not (child := os.fork()):
            os.close(holder)
            os._exit(len(os.read(held, 1)))
        step = "reading a child's memory"
        os.close(os.open(f"/proc/{child}/mem", os.O_RDONLY))
        try:
            borrows = kernel.borrow(child, held) >= 0
        except OSError:
            borrows = False
        os.close(holder)  # which ends the child, as this process's exit would
        os.waitpid(child, 0)
        step = "restricting files"
        restrict_files(abi, [], [])
        step = "loading a seccomp filter with a listener"
        restrict_calls(seccomp_number, struct.pack("HBBI", 6, 0, 0, 0x7FFF0000))
    except OSError as error:
        sys.exit(f"{step}: {error.strerror}")
    print(abi, int(borrows))
