"""Modes, owners and times, which Landlock lets anyone change. The launcher changes them, on writable files only."""

import errno
import os
import struct

from . import kernel
from .question import CURRENT_FOLDER, Question, is_under

_NO_FOLLOW, _EMPTY_PATH = 0x100, 0x1000

# For each call: what it changes, and what its arguments are. d: descriptor, p: path, v: first value, f: flags.
CALLS = {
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


def change(question: Question, writable: list[str]) -> int:
    what, shape = CALLS[question.call]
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
