"""The launcher under Landlock: it confines the command, stays outside to answer its filter, and kills what is left."""

from __future__ import annotations

import _socket
import _thread
import ctypes
import errno
import os
import stat
import struct
import sys

from . import kernel
from .launcher import KILLED, become_command, fail, take_orders, wait_for

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, NoReturn

_SIGKILL = 9


def main(line_descriptor: int, orders_descriptor: int) -> NoReturn:
    line, orders = take_orders(line_descriptor, orders_descriptor)
    settings = orders["landlock"]
    drop_capabilities()  # here too, since it acts for the command
    kernel.prctl(kernel.PR_SET_CHILD_SUBREAPER, 1)
    near, far = _socket.socketpair()
    command = os.fork()
    if not command:
        try:
            kernel.prctl(kernel.PR_SET_PDEATHSIG, _SIGKILL)
            restrict_files(settings["abi"], settings["grants"], settings["sockets_in"])
            listener = kernel.load_filter(orders["seccomp_call"], orders["filter"], _WITH_LISTENER)
            far.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, listener.to_bytes(4, sys.byteorder))])
            os.close(listener)
        except OSError as error:
            fail(f"Landlock could not confine the command: {error.strerror}", 126)
        become_command(line, orders)
    try:
        far.close()
        for _, _, number in near.recvmsg(1, 64)[1]:
            _thread.start_new_thread(_answer_questions, (int.from_bytes(number, sys.byteorder), settings))
        code = wait_for(command, line, orders)
    finally:
        if settings["ends_descendants"]:
            _kill_descendants()
    if code == KILLED:  # perhaps by the death of the supervisor, which would otherwise remove this
        import contextlib
        import shutil  # slower to load than all of the launcher

        with contextlib.suppress(RecursionError):
            shutil.rmtree(settings["tmp"], ignore_errors=True)
    os._exit(code)


def _answer_questions(listener: int, settings: dict[str, Any]) -> None:
    writable = [path for path, access in settings["grants"] if access == "write"]
    connections = Connections(settings["ports"], settings["sockets_in"], settings["borrows_sockets"])
    segments = set[int]()
    while True:
        try:
            question = SeccompQuestion(listener, settings["calls"])
        except (FileNotFoundError, InterruptedError):
            continue  # whoever asked was interrupted
        if question.call == "connect":  # it may wait for a server, which must not hold up other questions
            try:
                _thread.start_new_thread(_settle, (question, connections.connect))
            except RuntimeError:
                question.answer(errno.EAGAIN)
        elif question.call == "listen":
            _settle(question, connections.listen)
        elif question.call.startswith("shm"):
            _settle(question, lambda asked: share_memory(asked, segments))
        elif question.call in FILE_CALLS:
            _settle(question, lambda asked: change_file(asked, writable))
        else:
            _settle(question, _judge_target)


def _settle(question: SeccompQuestion, decide: Callable[[SeccompQuestion], int]) -> None:
    try:
        verdict = decide(question)
    except OSError as error:
        verdict = error.errno or errno.EPERM
    except Exception:  # arguments that make no sense: refuse the call, and live to answer the next
        verdict = errno.EINVAL
    question.answer(verdict)


def _judge_target(question: SeccompQuestion) -> int:
    """A call that names a process may name only one of the sandbox. Its arguments are numbers, and cannot change."""
    if question.call == "setpgid":
        return errno.EPERM if question.number(1) == os.getpid() else GO_AHEAD
    target = question.number(2 if question.call == "fcntl" else 0)
    if target == 0:
        return GO_AHEAD
    if target < 0:
        groups = (kernel.stat_fields(pid)[2:3] for pid in kernel.descendants(os.getpid()))
        return GO_AHEAD if [b"%d" % -target] in groups and -target != os.getpid() else errno.ESRCH
    while fields := kernel.stat_fields(target):
        target = int(fields[1])
        if target == os.getpid():
            return GO_AHEAD
    return errno.ESRCH if target else errno.EPERM


def _kill_descendants() -> None:
    """Only children are killed, whose ids cannot be reused before they are reaped here. Their orphans are next."""
    while True:
        found = kernel.children(os.getpid())
        for pid in found:
            try:
                group = os.getpgid(pid)
                os.kill(pid, _SIGKILL)
                if group != os.getpgrp():
                    os.killpg(group, _SIGKILL)  # all at once, which a chain of forks cannot outrun
            except OSError:
                pass
        try:
            os.waitpid(-1, 0 if found else os.WNOHANG)
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        except ChildProcessError:
            return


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
_WITH_LISTENER = 1 << 3 | 1 << 5  # NEW_LISTENER and WAIT_KILLABLE_RECV: loading gives the descriptor for questions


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


def trial(seccomp_number: int) -> None:
    """Try every part on this process. Prints Landlock's version, and whether a child's socket can be borrowed."""
    try:
        abi = kernel.call("syscall", _CREATE_RULESET, None, 0, 1)
        drop_capabilities()
        held, holder = os.pipe()
        if not (child := os.fork()):
            os.close(holder)
            os._exit(len(os.read(held, 1)))
        os.close(os.open(f"/proc/{child}/mem", os.O_RDONLY))  # as it will read the arguments of calls
        try:
            borrows = kernel.borrow(child, held) >= 0
        except OSError:
            borrows = False
        os.close(holder)  # which ends the child, as this process's exit would
        os.waitpid(child, 0)
        restrict_files(abi, [], [])
        kernel.load_filter(seccomp_number, struct.pack("HBBI", 6, 0, 0, 0x7FFF0000), _WITH_LISTENER)
    except OSError as error:
        sys.exit(error.strerror)
    print(abi, int(borrows))


GO_AHEAD = -1  # as an answer: the kernel makes the call. 0 says that it has been made, and the rest are errors
CURRENT_FOLDER = -100
_RECEIVE, _SEND, _IS_PENDING = 0xC0502100, 0xC0182101, 0x40082102
_LONGEST_PATH = 4096
_NO_FOLLOW, _EMPTY_PATH = 0x100, 0x1000
_IPC_PRIVATE = _IPC_RMID = 0
_MOST_SEGMENTS = 1000

# For each call: what it changes, and what its arguments are. d: descriptor, p: path, v: first value, f: flags.
FILE_CALLS = {
    "chmod": ("mode", "pv"),
    "fchmod": ("mode", "dv"),
    "fchmodat": ("mode", "dpv"),
    "fchmodat2": ("mode", "dpvf"),
    "chown": ("owner", "pv"),
    "lchown": ("owner", "pv"),
    "fchown": ("owner", "dv"),
    "fchownat": ("owner", "dpv.f"),
    "utime": ("times", "pv"),
    "utimes": ("times", "pv"),
    "futimesat": ("times", "dpv"),
    "utimensat": ("times", "dpvf"),
    "truncate": ("size", "pv"),
}


class SeccompQuestion:
    def __init__(self, listener: int, calls: dict[int, str]) -> None:
        buffer = ctypes.create_string_buffer(80)
        kernel.call("ioctl", listener, _RECEIVE, buffer)
        self._id, self._thread, _, number, _, _, *arguments = struct.unpack("QIIiIQ6Q", buffer)
        self.arguments: list[int] = arguments
        self.call = calls[number]
        self.result = 0  # of a call that has been made for it
        self._listener = listener
        self._opened: list[int] = []

    def number(self, position: int) -> int:
        return ctypes.c_int(self.arguments[position]).value

    def memory(self, position: int, length: int) -> bytes:
        """A copy. The caller's other threads can change the original, so act on this and not on that."""
        try:
            return os.pread(self._keep(os.open(f"/proc/{self._thread}/mem", 0)), length, self.arguments[position])
        except (OSError, OverflowError):
            raise OSError(errno.EFAULT, "") from None

    def text(self, position: int) -> bytes:
        text, end, _ = self.memory(position, _LONGEST_PATH).partition(b"\0")
        if not end:
            raise OSError(errno.ENAMETOOLONG, "")
        return text

    def open_descriptor(self, descriptor: int) -> int:
        name = "cwd" if descriptor == CURRENT_FOLDER else f"fd/{descriptor}"
        try:
            return self._keep(os.open(f"/proc/{self._thread}/{name}", os.O_PATH))
        except FileNotFoundError:
            raise OSError(errno.EBADF, "") from None

    def open_path(self, path: bytes, start: int = CURRENT_FOLDER, *, follow: bool = True) -> int:
        """What the path means to the caller, held so that it cannot be swapped between the check and the use."""
        for own in (b"/proc/self/fd/", b"/proc/thread-self/fd/", b"/dev/fd/"):
            if path.startswith(own):
                path = b"/proc/%d/fd/%s" % (self._thread, path[len(own) :])
        folder = None if path.startswith(b"/") else self.open_descriptor(start)
        return self._keep(os.open(path, os.O_PATH | (0 if follow else os.O_NOFOLLOW), dir_fd=folder))

    def borrow(self, descriptor: int) -> int:
        process = int(kernel.read_proc(f"{self._thread}/status").split(b"\nTgid:")[1].split()[0])
        return self._keep(kernel.borrow(process, descriptor))

    def answer(self, verdict: int) -> None:
        for descriptor in self._opened:
            os.close(descriptor)
        reply = struct.pack("QqiI", self._id, self.result, -max(verdict, 0), verdict == GO_AHEAD)
        try:  # noqa: SIM105 (contextlib is slow to import)
            kernel.call("ioctl", self._listener, _SEND, reply)
        except OSError:
            pass  # the caller has been killed

    def _keep(self, descriptor: int) -> int:
        self._opened.append(descriptor)
        kernel.call("ioctl", self._listener, _IS_PENDING, struct.pack("Q", self._id))  # else its id may be another's
        return descriptor


def is_under(handle: int, folders: list[str]) -> bool:
    place = os.readlink(f"/proc/self/fd/{handle}") + "/"
    return any(place.startswith(f"{folder}/") for folder in folders)


def change_file(question: SeccompQuestion, writable: list[str]) -> int:
    """Landlock lets anyone change modes, owners and times. So the launcher changes them, on writable files only."""
    what, shape = FILE_CALLS[question.call]
    handle = _open_target(question, shape)
    name = f"/proc/self/fd/{handle}"
    if not is_under(handle, writable) and not os.readlink(name).startswith(("/memfd:", "pipe:", "socket:")):
        return errno.EPERM
    value = shape.index("v")
    if what == "mode":
        os.chmod(name, question.arguments[value] & 0o7777)
    elif what == "owner":
        kernel.call("fchownat", handle, b"", question.number(value), question.number(value + 1), _EMPTY_PATH)
    elif what == "times":
        kernel.call("utimensat", handle, b"", _times(question, value), _EMPTY_PATH)
    else:
        os.truncate(name, question.arguments[value])
    return 0


def _open_target(question: SeccompQuestion, shape: str) -> int:
    start = question.number(0) if "d" in shape else CURRENT_FOLDER
    flags = question.number(shape.index("f")) if "f" in shape else 0
    if "p" not in shape or (start != CURRENT_FOLDER and not question.arguments[1]):
        return question.open_descriptor(start)
    path = question.text(shape.index("p"))
    if not path and flags & _EMPTY_PATH:
        return question.open_descriptor(start)
    return question.open_path(path, start, follow=question.call != "lchown" and not flags & _NO_FOLLOW)


def _times(question: SeccompQuestion, position: int) -> bytes | None:
    """As utimensat takes them. None is now."""
    if not question.arguments[position]:
        return None
    if question.call == "utime":
        accessed, modified = struct.unpack("2q", question.memory(position, 16))
        return struct.pack("4q", accessed, 0, modified, 0)
    times = struct.unpack("4q", question.memory(position, 32))
    scale = 1 if question.call == "utimensat" else 1000
    return struct.pack("4q", times[0], times[1] * scale, times[2], times[3] * scale)


def share_memory(question: SeccompQuestion, own: set[int]) -> int:
    """PostgreSQL takes a tiny segment as a lock. The one that it gets here has no key, and goes with the launcher."""
    if question.call != "shmget":
        return GO_AHEAD if question.number(0) in own else errno.EINVAL
    if len(own) >= _MOST_SEGMENTS:
        return errno.ENOSPC
    segment = kernel.call("shmget", _IPC_PRIVATE, question.number(1), 0o600)
    kernel.libc.shmat(segment, None, 0)
    kernel.call("shmctl", segment, _IPC_RMID, None)  # it lasts while it is attached
    own.add(segment)
    question.result = segment
    return 0


_LONGEST_ADDRESS = 128
_MAPPED_IPV4 = bytes(10) + b"\xff\xff"


class Connections:
    """A private network without a namespace: it connects only to its own servers, and to those it was given."""

    def __init__(self, ports: list[int] | None, sockets_in: list[str], borrows_sockets: bool) -> None:
        self._ports = ports  # of the loopback; None on the host's network
        self._sockets_in = sockets_in
        self._borrows_sockets = borrows_sockets
        self._own: set[int] = set()  # the inodes of the sockets that the sandbox has listened on

    def listen(self, question: SeccompQuestion) -> int:
        handle = question.open_descriptor(question.number(0))
        if os.readlink(f"/proc/self/fd/{handle}").startswith("socket:"):  # a file may share a host server's number
            self._own.add(os.fstat(handle).st_ino)
        if self._ports is None or not self._borrows_sockets:
            return GO_AHEAD
        # A server on 0.0.0.0 would be a way out for the project. On the loopback device, it hears no other machine.
        server, device = question.borrow(question.number(0)), ctypes.create_string_buffer(16)
        size = ctypes.create_string_buffer(struct.pack("I", len(device)))
        kernel.call("getsockopt", server, _socket.SOL_SOCKET, _socket.SO_BINDTODEVICE, device, size)
        if device.value != b"lo":
            kernel.call("setsockopt", server, _socket.SOL_SOCKET, _socket.SO_BINDTODEVICE, b"lo", 2)
        return kernel.call("listen", server, question.number(1))

    def connect(self, question: SeccompQuestion) -> int:
        if not 2 <= question.number(2) <= _LONGEST_ADDRESS:
            return errno.EINVAL
        address = question.memory(1, question.number(2))
        family = int.from_bytes(address[:2], sys.byteorder)
        if family == _socket.AF_UNIX and address[2:3] == b"\0":
            if not self._all_own(_abstract_listeners(address[2:])):
                return errno.ECONNREFUSED
        elif family == _socket.AF_UNIX:
            handle = question.open_path(address[2:].partition(b"\0")[0])
            if not is_under(handle, self._sockets_in):
                return errno.EACCES
            address = address[:2] + b"/proc/self/fd/%d\0" % handle
        elif family in (_socket.AF_INET, _socket.AF_INET6) and self._ports is not None:
            port = int.from_bytes(address[2:4], "big")
            if not _is_loopback(address[4:8] if family == _socket.AF_INET else address[8:24]):
                return errno.ENETUNREACH
            if port not in self._ports and not self._all_own(_tcp_listeners(port)):
                return errno.ECONNREFUSED
        if not self._borrows_sockets:
            return GO_AHEAD  # the kernel reads the address again, and another thread may have changed it
        kernel.call("connect", question.borrow(question.number(0)), address, len(address))
        return 0

    def _all_own(self, listeners: set[int]) -> bool:
        return bool(listeners) and listeners <= self._own


def _is_loopback(address: bytes) -> bool:
    address = address.removeprefix(_MAPPED_IPV4)
    return address in (bytes(4), bytes(16), bytes(15) + b"\1") or (len(address) == 4 and address[0] == 127)


def _tcp_listeners(port: int) -> set[int]:
    rows = [line.split() for table in ("net/tcp", "net/tcp6") for line in kernel.read_proc(table).splitlines()[1:]]
    return {int(row[9]) for row in rows if row[3] == b"0A" and row[1].endswith(b":%04X" % port)}


def _abstract_listeners(name: bytes) -> set[int]:
    if b"\n" in name:
        return set()
    rows = [line.split(None, 7) for line in kernel.read_proc("net/unix").split(b"\n")]
    return {int(row[6]) for row in rows if row[7:] == [name.replace(b"\0", b"@")] and row[3] == b"00010000"}
