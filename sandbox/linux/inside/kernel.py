"""System calls that Python does not wrap, or not in every build: conda's has no pidfd_open and no memfd_create."""

import ctypes
import os

PR_SET_PDEATHSIG = 1
PR_SET_DUMPABLE = 4
PR_SET_CHILD_SUBREAPER = 36
PR_SET_NO_NEW_PRIVS = 38
_PIDFD_OPEN, _PIDFD_GETFD = 434, 438
_MFD_CLOEXEC = 1

libc = ctypes.CDLL(None, use_errno=True)
Argument = int | bytes | ctypes.Array[ctypes.c_char] | None


def call(function: str, *arguments: Argument) -> int:
    result: int = getattr(libc, function)(*(ctypes.c_long(a) if isinstance(a, int) else a for a in arguments))
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def prctl(option: int, value: int) -> None:
    call("prctl", option, value, 0, 0, 0)


def load_filter(seccomp_number: int, program: bytes, flags: int = 0) -> int:
    code = ctypes.create_string_buffer(program)
    header = bytes((ctypes.c_ulong * 2)(len(program) // 8, ctypes.addressof(code)))
    prctl(PR_SET_NO_NEW_PRIVS, 1)
    return call("syscall", seccomp_number, 1, flags, header)


def open_process(pid: int) -> int:
    """A descriptor that is readable once the process has exited."""
    return call("syscall", _PIDFD_OPEN, pid, 0)


def file_in_memory(name: bytes) -> int:
    return call("memfd_create", name, _MFD_CLOEXEC)


def borrow(pid: int, descriptor: int) -> int:
    """A copy of another process's descriptor."""
    process = open_process(pid)
    try:
        return call("syscall", _PIDFD_GETFD, process, descriptor, 0)
    finally:
        os.close(process)
