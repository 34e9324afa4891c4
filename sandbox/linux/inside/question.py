"""A system call that the filter has paused until the launcher answers, and the answer to one that changes a file."""

import ctypes
import errno
import os
import struct

from . import kernel
from .family import read_proc

GO_AHEAD = -1  # as an answer: the kernel makes the call. 0 says that it has been made, and the rest are errors
CURRENT_FOLDER = -100
_RECEIVE, _SEND, _IS_PENDING = 0xC0502100, 0xC0182101, 0x40082102
_LONGEST_PATH = 4096
_NO_FOLLOW, _EMPTY_PATH = 0x100, 0x1000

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
        process = int(read_proc(f"{self._thread}/status").split(b"\nTgid:")[1].split()[0])
        return self._keep(kernel.borrow(process, descriptor))

    def answer(self, verdict: int) -> None:
        for descriptor in self._opened:
            os.close(descriptor)
        reply = struct.pack("QqiI", self._id, 0, -max(verdict, 0), verdict == GO_AHEAD)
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
