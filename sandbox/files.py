"""For host code that must touch a folder which a confined process could write.

`root` itself is trusted. Below it no symlink is followed in any component, and nothing blocks on a FIFO.
"""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

from .linux.host import held

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


def read_inside(root: Path, relative: str | Path, limit: int) -> bytes | None:
    """The content of a regular file. None if there is no such file, or if it is longer than `limit`."""
    content = read_part_inside(root, relative, 0, limit + 1)
    return None if content is None or len(content) > limit else content


def read_part_inside(root: Path, relative: str | Path, start: int, limit: int) -> bytes | None:
    """At most `limit` bytes of a regular file, from `start` on. None if there is no such file."""
    *parents, name = _components(relative)
    with suppress(OSError), _folder(root, parents, repair=False) as at, held(name, os.O_NOFOLLOW, at) as (path, status):
        if stat.S_ISREG(status.st_mode):
            with open(path, "rb") as file:
                file.seek(start)
                return file.read(max(0, min(limit, status.st_size - start)))
    return None


def write_inside(root: Path, relative: str | Path, data: bytes, mode: int = 0o644) -> None:
    """Write a new file, making its parents and replacing whatever is in the way."""
    *parents, name = _components(relative)
    with _folder(root, parents, repair=True) as folder:
        if stat.S_ISDIR(mode_there := _mode(folder, name)):
            _remove(folder, name, mode_there)
        draft = f".{os.urandom(8).hex()}"  # renamed into place, so that a hard link there is not written through
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder), "wb") as file:
            file.write(data)
            os.fchmod(file.fileno(), mode)
        os.rename(draft, name, src_dir_fd=folder, dst_dir_fd=folder)


def ensure_inside(root: Path, relative: str | Path, *, folder: bool) -> None:
    """Leave a real folder or a regular file at this place. One that is already there is kept."""
    *parents, name = _components(relative)
    with _folder(root, [*parents, name] if folder else parents, repair=True) as parent:
        if not folder and not stat.S_ISREG(mode := _mode(parent, name)):
            _remove(parent, name, mode)
            with suppress(FileExistsError):
                os.close(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644, dir_fd=parent))


def open_folder_inside(root: Path, relative: str | Path) -> int:
    """A descriptor of the real folder at this place, which is made if need be."""
    with _folder(root, _components(relative), repair=True) as folder:
        return os.dup(folder)


def link_inside(root: Path, relative: str | Path, destination: Path) -> None:
    """Leave a symlink at this place, replacing whatever is in the way."""
    *parents, name = _components(relative)
    with _folder(root, parents, repair=True) as folder:
        if not stat.S_ISLNK(mode := _mode(folder, name)) or os.readlink(name, dir_fd=folder) != str(destination):
            _remove(folder, name, mode)
            with suppress(FileExistsError):
                os.symlink(destination, name, dir_fd=folder)


def remove_tree(path: Path) -> None:
    """Remove a file, link or folder, whatever its modes and depth. A missing one is fine."""
    try:
        parent = os.open(path.parent, os.O_RDONLY | os.O_DIRECTORY)
    except (FileNotFoundError, NotADirectoryError):
        return
    try:
        _remove(parent, path.name, _mode(parent, path.name))
    finally:
        os.close(parent)


def _components(relative: str | Path) -> tuple[str, ...]:
    path = PurePosixPath(relative)
    if path.is_absolute() or not path.parts or ".." in path.parts:
        raise ValueError(f'"{relative}" does not name something inside a folder.')
    return path.parts


def _mode(folder: int, name: str) -> int:
    try:
        return os.lstat(name, dir_fd=folder).st_mode
    except FileNotFoundError:
        return 0


@contextmanager
def _folder(root: Path, names: Sequence[str], *, repair: bool) -> Iterator[int]:
    if repair:
        root.mkdir(parents=True, exist_ok=True)
        if not os.access(root, os.R_OK | os.W_OK | os.X_OK):
            root.chmod(0o700)
    current = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
    try:
        for name in names:
            if repair and not stat.S_ISDIR(mode := _mode(current, name)):
                _remove(current, name, mode)
                with suppress(FileExistsError):
                    os.mkdir(name, dir_fd=current)
            child = _open_unlocked(current, name) if repair else os.open(name, _FOLDER, dir_fd=current)
            os.close(current)
            current = child
        yield current
    finally:
        os.close(current)


def _open_unlocked(parent: int, name: str) -> int:
    """Open a folder, first giving its owner back any permission that was taken away."""
    with held(name, os.O_DIRECTORY | os.O_NOFOLLOW, parent) as (path, status):
        if status.st_mode & 0o700 != 0o700:
            os.chmod(path, stat.S_IMODE(status.st_mode) | 0o700)  # by name, a link swapped in would be followed
        return os.open(path, os.O_RDONLY | os.O_DIRECTORY)


def _remove(parent: int, name: str, mode: int) -> None:
    """Goes by the mode that the caller saw. A second look could find what a launch beside this one has just made."""
    if stat.S_ISDIR(mode):
        top = _open_unlocked(parent, name)
        try:
            _empty(top)
        finally:
            os.close(top)
        os.rmdir(name, dir_fd=parent)
    elif mode:
        os.unlink(name, dir_fd=parent)


def _empty(top: int) -> None:
    """Grandchildren move up into `top`, so depth costs no stack or descriptors, and ".." is never trusted."""
    pending = _unlink_files(top)
    while pending:
        name = pending.pop()
        folder = _open_unlocked(top, name)
        try:
            for child in _unlink_files(folder):
                os.close(_open_unlocked(folder, child))  # moving a folder needs write permission on it
                pending.append(os.urandom(12).hex())
                os.rename(child, pending[-1], src_dir_fd=folder, dst_dir_fd=top)
        finally:
            os.close(folder)
        os.rmdir(name, dir_fd=top)


def _unlink_files(folder: int) -> list[str]:
    """Returns the names of the subfolders, which stay."""
    subfolders = []
    for name in os.listdir(folder):
        try:
            os.unlink(name, dir_fd=folder)
        except IsADirectoryError:
            subfolders.append(name)
    return subfolders
