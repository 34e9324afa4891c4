"""hguard's own files: where they are, and reading, writing and locking them. And reading those that a person wrote."""

import fcntl
import os
import stat
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ...rules.paths import CACHES
from ...rules.text import BadFile, decode
from .errors import Cancelled

MAX_SETTINGS_BYTES = 64 * 1024
NOT_WORK = frozenset((".git", *CACHES))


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


def is_real_folder(path: Path) -> bool:
    return path.is_dir() and path.resolve() == path


def read_or_empty(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return b""


def write_atomically(
    path: Path, content: bytes, mode: int = 0o644, durable: bool = False, drafts: Path | None = None
) -> None:
    """A reader finds the old content or the new, never a part. With `durable`, that holds through a power cut too."""
    draft = (drafts or path.parent) / f".{path.name}.{os.urandom(4).hex()}.hguard-new"
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.write(content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def keep_among(most: int, path: Path, content: bytes) -> None:
    """Write to a cache, whose oldest files go."""
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, content)
        for old in sorted(path.parent.iterdir(), key=os.path.getmtime)[:-most]:
            old.unlink()


def walk(top: Path, skip: Collection[str] = ()) -> Iterator[tuple[str, os.stat_result]]:
    """It, and all that can be seen in it, folders before their content. No link is followed."""
    pending = [str(top)]
    while pending:
        try:
            status = os.lstat(path := pending.pop())
            yield path, status
            if stat.S_ISDIR(status.st_mode):
                pending += [f"{path}/{name}" for name in os.listdir(path) if name not in skip]
        except OSError:
            continue


def disk_use(top: Path) -> Iterator[int]:
    """The bytes that each thing in it takes. Of a file with several names, each has its share."""
    for _, status in walk(top):
        yield status.st_blocks * 512 // (1 if stat.S_ISDIR(status.st_mode) else status.st_nlink or 1)


class Busy(Exception):
    """Another process holds the lock."""


@contextmanager
def locked(path: Path, wait: float | None = None, cancel: threading.Event | None = None) -> Iterator[int]:
    """Hold the lock, waiting for it without end or for `wait` seconds. Yields its descriptor.

    The kernel releases it when its holder dies, so none is ever stale.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(os.open(path, os.O_RDONLY | os.O_CREAT, 0o600), "rb") as file:
        give_up = time.monotonic() + (wait or 0)
        while True:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | (0 if wait is None and not cancel else fcntl.LOCK_NB))
                break
            except BlockingIOError:
                if cancel and cancel.is_set():
                    raise Cancelled from None
                if wait is not None and time.monotonic() >= give_up:
                    raise Busy(path) from None
                time.sleep(0.02)
        yield file.fileno()


def is_held(path: Path) -> bool:
    """By someone who means to keep it: another look like this one does not count."""
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except BlockingIOError:
        return True
    return False


def state_home() -> Path:
    return _xdg("XDG_STATE_HOME", ".local/state") / "hguard"


def data_home() -> Path:
    return _xdg("XDG_DATA_HOME", ".local/share") / "hguard"


def config_file() -> Path:
    return _xdg("XDG_CONFIG_HOME", ".config") / "hguard" / "config.toml"


def has_git(folder: Path) -> bool:
    return os.path.isfile(folder / ".git") or os.path.isfile(folder / ".git" / "HEAD")


def _xdg(variable: str, fallback: str) -> Path:
    value = os.environ.get(variable, "")
    return Path(value if os.path.isabs(value) else Path.home() / fallback).resolve()
