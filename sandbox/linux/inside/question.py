"""A system call that the filter has paused, and the launcher's answer to one that uses a file, a socket or memory."""

import _socket
import ctypes
import errno
import os
import struct
import sys

from . import kernel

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


class Question:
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


def change_file(question: Question, writable: list[str]) -> int:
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


def _open_target(question: Question, shape: str) -> int:
    start = question.number(0) if "d" in shape else CURRENT_FOLDER
    flags = question.number(shape.index("f")) if "f" in shape else 0
    if "p" not in shape or (start != CURRENT_FOLDER and not question.arguments[1]):
        return question.open_descriptor(start)
    path = question.text(shape.index("p"))
    if not path and flags & _EMPTY_PATH:
        return question.open_descriptor(start)
    return question.open_path(path, start, follow=question.call != "lchown" and not flags & _NO_FOLLOW)


def _times(question: Question, position: int) -> bytes | None:
    """As utimensat takes them. None is now."""
    if not question.arguments[position]:
        return None
    if question.call == "utime":
        accessed, modified = struct.unpack("2q", question.memory(position, 16))
        return struct.pack("4q", accessed, 0, modified, 0)
    times = struct.unpack("4q", question.memory(position, 32))
    scale = 1 if question.call == "utimensat" else 1000
    return struct.pack("4q", times[0], times[1] * scale, times[2], times[3] * scale)


def share_memory(question: Question, own: set[int]) -> int:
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
_SOCK_DIAG, _BY_FAMILY, _DUMP, _LISTENING = 4, 20, 0x301, 1 << 10


class Connections:
    """A private network without a namespace: it connects only to its own servers, and to those it was given."""

    def __init__(self, ports: list[int] | None, sockets_in: list[str], borrows_sockets: bool) -> None:
        self._ports = ports  # of the loopback; None on the host's network
        self._sockets_in = sockets_in
        self._borrows_sockets = borrows_sockets
        self._own: set[int] = set()  # the inodes of the sockets that the sandbox has listened on

    def listen(self, question: Question) -> int:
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

    def connect(self, question: Question) -> int:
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
    try:
        return _ask_for_listeners(_socket.AF_INET, port) | _ask_for_listeners(_socket.AF_INET6, port)
    except OSError:  # these tables go through every connection of the machine, which takes 12 ms against 0.05
        rows = [line.split() for table in ("net/tcp", "net/tcp6") for line in kernel.read_proc(table).splitlines()[1:]]
        return {int(row[9]) for row in rows if row[3] == b"0A" and row[1].endswith(b":%04X" % port)}


def _ask_for_listeners(family: int, port: int) -> set[int]:
    """As `ss` does. See sock_diag(7)."""
    request = struct.pack("IHH8xBB2xI", 72, _BY_FAMILY, _DUMP, family, _socket.IPPROTO_TCP, _LISTENING)
    found: set[int] = set()
    netlink, replies = _socket.socket(_socket.AF_NETLINK, _socket.SOCK_RAW, _SOCK_DIAG), b""
    try:
        netlink.send(request + struct.pack("!H46x", port))
        while True:
            replies = replies or netlink.recv(1 << 15)
            length, kind, error = struct.unpack_from("IH10xi", replies)
            if kind != _BY_FAMILY:
                if error:
                    raise OSError(-error, "")
                return found
            found.add(struct.unpack_from("I", replies, 84)[0])
            replies = replies[length:]
    finally:
        netlink.close()


def _abstract_listeners(name: bytes) -> set[int]:
    if b"\n" in name:
        return set()
    rows = [line.split(None, 7) for line in kernel.read_proc("net/unix").split(b"\n")]
    return {int(row[6]) for row in rows if row[7:] == [name.replace(b"\0", b"@")] and row[3] == b"00010000"}
