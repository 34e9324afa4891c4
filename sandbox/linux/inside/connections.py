"""A private network without a namespace: the sandbox connects only to its own servers, and to those it was given."""

import _socket
import ctypes
import errno
import os
import struct
import sys

from . import kernel
from .family import read_proc
from .question import GO_AHEAD, Question, is_under

_LONGEST_ADDRESS = 128
_MAPPED_IPV4 = bytes(10) + b"\xff\xff"
_SOCK_DIAG, _BY_FAMILY, _DUMP, _LISTENING = 4, 20, 0x301, 1 << 10


class Connections:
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
        rows = [line.split() for table in ("net/tcp", "net/tcp6") for line in read_proc(table).splitlines()[1:]]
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
    rows = [line.split(None, 7) for line in read_proc("net/unix").split(b"\n")]
    return {int(row[6]) for row in rows if row[7:] == [name.replace(b"\0", b"@")] and row[3] == b"00010000"}
