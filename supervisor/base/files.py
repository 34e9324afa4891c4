"""Reading and writing hguard's own files, and those that a person wrote."""

import os
from pathlib import Path

from ...rules.text import BadFile, decode

MAX_SETTINGS_BYTES = 64 * 1024


def read_text(path: Path, name: str, limit: int = MAX_SETTINGS_BYTES) -> str | None:
    """A file that a person wrote, or None if there is none. `name` is what errors call it."""
    if not os.path.lexists(path):
        return None
    if not path.is_file():
        raise BadFile(name, "this is not a regular file. Replace or remove it.")
    try:
        with path.open("rb") as file:
            raw = file.read(limit + 1)
    except OSError as error:
        raise BadFile(name, f"it cannot be read ({error.strerror}).") from None
    if len(raw) > limit:
        raise BadFile(name, f"it is larger than {limit // 1024} KB. Shorten it.")
    return decode(raw, name)


def read_or_empty(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return b""


def write_atomically(path: Path, content: bytes, mode: int = 0o644, durable: bool = False) -> None:
    """A reader finds the old content or the new, never a part. With `durable`, that holds through a power cut too."""
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}.hguard-new")
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.write(content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)
