"""A git filter process that puts an LFS object's content in its pointer's place: smudge.py MISSING OWN_STORE STORE.

Checkouts are made outside any sandbox, where git-lfs would heed a committed .lfsconfig and use the network. This reads
no settings. It imports only what is built in, and git starts it only for a file that is in LFS.
"""

import os
import re
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

MAX_POINTER_BYTES = 1024
_POINTER = re.compile(
    rb"version https://(?:git-lfs|hawser)\.github\.com/spec/v1\r?\noid sha256:([0-9a-f]{64})\r?\nsize ([0-9]{1,18})\s*"
)
_MAX_PACKET = 65516


def parse_pointer(content: bytes) -> tuple[str, int] | None:
    """The object's name and size."""
    match = _POINTER.fullmatch(content) if len(content) < MAX_POINTER_BYTES else None
    return (match[1].decode(), int(match[2])) if match else None


def place(store: Path, name: str) -> Path:
    return store / name[:2] / name[2:4] / name


def _receive() -> Iterator[bytes]:
    while length := int(sys.stdin.buffer.read(4) or b"0", 16):
        yield sys.stdin.buffer.read(length - 4)


def _send(*packets: bytes, end: bytes = b"0000") -> None:
    sys.stdout.buffer.write(b"".join(b"%04x%b" % (len(packet) + 4, packet) for packet in packets) + end)
    sys.stdout.buffer.flush()


def _serve(missing: Path, own_store: Path, store: Path) -> None:
    for answer in ([b"git-filter-server\n", b"version=2\n"], [b"capability=smudge\n"]):
        list(_receive())
        _send(*answer)
    while request := list(_receive()):
        content = list(_receive())
        pointer = parse_pointer(content[0]) if len(content) == 1 else None
        _send(b"status=success\n")
        if pointer and _bring(place(own_store, pointer[0]), place(store, pointer[0]), pointer[1]):
            with place(own_store, pointer[0]).open("rb") as file:
                while part := file.read(_MAX_PACKET):
                    _send(part, end=b"")
            content = []
        elif pointer:
            with missing.open("ab") as file:
                file.write(next(line[9:-1] for line in request if line.startswith(b"pathname=")) + b"\0")
        _send(*content)
        _send()


def _bring(own: Path, users: Path, size: int) -> bool:
    """git-lfs in the sandbox needs the object too, to restore the file."""
    if not own.exists() and users.is_file() and users.stat().st_size == size:
        own.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(users, draft := own.with_name(f".{os.getpid()}"))
        draft.replace(own)
    return own.is_file() and own.stat().st_size == size


if __name__ == "__main__":
    _serve(*map(Path, sys.argv[1:]))
