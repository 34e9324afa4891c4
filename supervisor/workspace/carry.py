"""Git-ignored files: which are copied in, which are too large and get mounted, and which are withheld."""

import os
import stat
import subprocess
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from ...rules.paths import CACHES, DEPENDENCY_FOLDERS, is_secret
from ...rules.text import one_line
from ...sandbox.files import ensure_inside, remove_tree
from ...sandbox.linux.host import COPY_COMMAND
from ..base.errors import MachineError
from ..base.files import walk
from .repository import exclude_lines

LARGE_FILES = 60_000
LARGE_BYTES = 1024**3


class Carried(NamedTuple):
    copied: list[str]
    mounted: list[str]
    withheld: list[str]


def is_virtualenv(folder: Path) -> bool:
    return os.path.exists(folder / "pyvenv.cfg")


def is_dependency(root: Path, path: str) -> bool:
    """What checks need but do not build. All else that is ignored may be stale build output."""
    name = os.path.basename(path)
    return (
        name in (*DEPENDENCY_FOLDERS, "vendor", "_version.py")
        or name.endswith(".egg-info")
        or is_virtualenv(root / path)
    )


def plan(root: Path, ignored: Iterable[str], must_copy: Callable[[str], bool]) -> Carried:
    carried = Carried([], [], [])
    pending = list(ignored)
    while pending:
        path = pending.pop()
        name = os.path.basename(path)
        if name in CACHES:
            continue
        if is_secret(name) or not os.access(root / path, os.R_OK, follow_symlinks=False):
            carried.withheld.append(path)
        elif not is_dependency(root, path) and _holds_secret(root / path):
            pending += [f"{path}/{child}" for child in os.listdir(root / path)]
        else:
            (carried.copied if must_copy(path) or not _is_very_large(root / path) else carried.mounted).append(path)
    return carried


def copy(root: Path, paths: Sequence[str], target: Path) -> None:
    """With modes and times, so that a stale build stays stale. The user's copy wins over a committed one."""
    for path in paths:
        if folder := os.path.dirname(path):
            ensure_inside(target, folder, folder=True)
        remove_tree(target / path)
    for start in range(0, len(paths), 500):
        command = [*COPY_COMMAND, "-t", str(target), "--", *paths[start : start + 500]]
        result = subprocess.run(command, cwd=root, capture_output=True, env={**os.environ, "LC_ALL": "C"}, check=False)
        # A file may vanish while a build is running, or belong to a container's root.
        harmless = (b"No such file or directory", b"Permission denied", b"Operation not permitted")
        if errors := [line for line in result.stderr.splitlines() if not line.endswith(harmless)]:
            raise MachineError(
                f"Copying ignored files failed: {one_line(os.fsdecode(errors[0]))}. Check the disk's space."
            )


def is_plain_folder(root: Path, path: str) -> bool:
    """With no link on the way to it."""
    return os.path.realpath(root / path) == str(root.resolve() / path) and os.path.isdir(root / path)


def exclude(checkout: Path, paths: Iterable[str]) -> None:
    with (checkout / ".git/info/exclude").open("ab") as file:
        file.write(b"\n" + exclude_lines(f"{path}/" for path in paths))


def relocate_virtualenvs(checkout: Path, paths: Iterable[str], source: Path, target: Path) -> None:
    """Point copied virtualenvs at `target`, so that an editable install cannot import the user's original code."""
    old, new = os.fsencode(source), os.fsencode(target)
    patterns = ("bin/*", *(f"lib/*/site-packages/{name}" for name in ("*.pth", "*editable*.py", "*.egg-link")))
    for venv in (checkout / path for path in paths if is_virtualenv(checkout / path)):
        for file in (file for pattern in patterns for file in venv.glob(pattern)):
            if file.resolve() == file and file.is_file() and file.stat().st_size < 1024 * 1024:
                content = file.read_bytes()
                if old in content and b"\0" not in content:
                    pieces = content.split(old)
                    # Not where the project's name only begins another folder's.
                    tails = ((old if p[:1].isalnum() or p[:1] in (b"-", b"_", b".") else new) + p for p in pieces[1:])
                    file.chmod(file.stat().st_mode | 0o200)
                    file.write_bytes(pieces[0] + b"".join(tails))


def _holds_secret(top: Path) -> bool:
    """But not in dependencies, whose packages hold certificates and sample keys."""
    for parent, folders, files in () if top.is_symlink() else os.walk(top):
        if any(map(is_secret, (*folders, *files))):
            return True
        folders[:] = [name for name in folders if not (name in DEPENDENCY_FOLDERS or is_virtualenv(Path(parent, name)))]
    return False


def _is_very_large(top: Path) -> bool:
    totals = accumulate(status.st_size for _, status in walk(top) if not stat.S_ISDIR(status.st_mode))
    return any(count > LARGE_FILES or size > LARGE_BYTES for count, size in enumerate(totals, 1))
