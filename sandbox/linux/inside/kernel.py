"""What /proc tells of processes, and system calls that some builds of Python lack: conda's has no pidfd_open."""

import ctypes
import os

PR_SET_PDEATHSIG = 1
PR_SET_DUMPABLE = 4
PR_SET_CHILD_SUBREAPER = 36
PR_SET_NO_NEW_PRIVS = 38
_PIDFD_OPEN, _PIDFD_GETFD = 434, 438
MFD_CLOEXEC = 1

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


def borrow(pid: int, descriptor: int) -> int:
    """A copy of another process's descriptor."""
    process = open_process(pid)
    try:
        return call("syscall", _PIDFD_GETFD, process, descriptor, 0)
    finally:
        os.close(process)


_HAS_CHILDREN_FILES = os.path.exists("/proc/thread-self/children")


def stat_fields(pid: int) -> list[bytes]:
    """/proc/PID/stat from the state on: [1] is the parent, [2] the group, [3] the session. Empty once it is gone."""
    return read_proc(f"{pid}/stat").rpartition(b")")[2].split()


def children(parent: int) -> list[int]:
    if not _HAS_CHILDREN_FILES:
        pids = map(int, filter(str.isdigit, os.listdir("/proc")))
        return [pid for pid in pids if stat_fields(pid)[1:2] == [b"%d" % parent]]
    return [int(child) for thread in threads(parent) for child in read_proc(f"{thread}/children").split()]


def descendants(root: int) -> list[int]:
    found = [root]
    for pid in found:
        found += children(pid)
    return found[1:]


def threads(pid: int) -> list[str]:
    """Their folders in /proc."""
    try:
        return [f"{pid}/task/{thread}" for thread in os.listdir(f"/proc/{pid}/task")]
    except OSError:
        return []


def read_proc(name: str) -> bytes:
    try:
        with open(f"/proc/{name}", "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return b""
