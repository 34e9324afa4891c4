"""Exchanging files in the user's folder, either way. Each is at every moment the old one or the new, never a part."""

import json
import os
import shutil
import stat
from collections.abc import Iterable, Sequence
from contextlib import suppress
from hashlib import file_digest
from itertools import count
from pathlib import Path
from typing import NamedTuple

from ..base.files import is_real_folder, write_atomically
from ..store.folders import TaskFolder

FOLDER, NOTHING = "folder", ""
_DRAFT = ".hguard-landing"


class Swap(NamedTuple):
    path: str
    old: str  # as `look` has them
    new: str
    is_only_copy: bool = False  # git could not give the old one back


def look(root: Path, path: str) -> str:
    """What is at this place, in a form to compare. Behind a link there is nothing."""
    file = root / path
    if not (os.path.lexists(file) and is_real_folder(file.parent)):
        return NOTHING
    mode = file.lstat().st_mode
    if stat.S_ISREG(mode):
        with file.open("rb") as content:
            return f"file {file_digest(content, 'sha256').hexdigest()}"
    return FOLDER if stat.S_ISDIR(mode) else f"link {os.readlink(file)}" if stat.S_ISLNK(mode) else "special"


def save(root: Path, swaps: Iterable[Swap], saved: Path) -> None:
    saved.mkdir(0o700)
    for swap in swaps:
        copy = saved / swap.path
        if swap.old:
            (copy if swap.old == FOLDER else copy.parent).mkdir(parents=True, exist_ok=True)
        if swap.old == FOLDER:
            copy.chmod((root / swap.path).stat().st_mode | 0o700)
        elif swap.old:
            shutil.copy2(root / swap.path, copy, follow_symlinks=False)
            if swap.is_only_copy and not copy.is_symlink():
                with copy.open("rb") as file:
                    os.fsync(file.fileno())


def exchange(root: Path, swaps: Sequence[Swap], source: Path) -> list[str]:
    """Put the new ones from `source` in place. Returns the paths left alone, where something else is now."""
    left = set()
    for path, old, new, _ in sorted(swaps, reverse=True):
        if old and (not new or FOLDER in (old, new)):
            if (now := look(root, path)) == old == FOLDER:
                with suppress(OSError):  # it stays if anything is in it
                    (root / path).rmdir()
            elif now == old:
                (root / path).unlink()
            elif now not in (new, NOTHING):
                left.add(path)
    for path, old, new, _ in sorted(swaps):
        if not new or (now := look(root, path)) == new != old:
            continue
        if now == FOLDER or now not in (old, NOTHING) or not is_real_folder((root / path).parent):
            left.add(path)
        else:
            _put(source / path, root / path, new)
    return sorted(left)


def _put(source: Path, target: Path, kind: str) -> None:
    if kind == FOLDER:
        target.mkdir(source.stat().st_mode & 0o777 if source.is_dir() else 0o777)
        return
    draft = target.with_name(_DRAFT)
    if not source.is_symlink():
        draft.touch(0o600, exist_ok=False)
    shutil.copy(source, draft, follow_symlinks=False)
    os.replace(draft, target)


def put_back(root: Path, swaps: Sequence[Swap], saved: Path) -> list[str]:
    """Undo an exchange, however far it got. Returns the paths that the user has written since, which stay."""
    for folder in {(root / swap.path).parent for swap in swaps}:
        if is_real_folder(folder) and os.path.lexists(folder / _DRAFT):
            (folder / _DRAFT).unlink()
    return exchange(root, [Swap(swap.path, swap.new, swap.old) for swap in swaps], saved)


def place_to_save(folder: TaskFolder) -> Path:
    return next(place for number in count(1) if not (place := folder.root / f"replaced-{number}").exists())


def note_landed(saved: Path, swaps: Sequence[Swap]) -> None:
    write_atomically(saved.with_suffix(".json"), json.dumps(swaps).encode(), 0o600, durable=True)


def only_copies(folder: TaskFolder) -> list[Path]:
    """Files of the user's that would be lost with the task's folder."""
    return [saved / swap.path for saved, swaps in landings(folder) for swap in swaps if swap.is_only_copy]


def landings(folder: TaskFolder) -> list[tuple[Path, list[Swap]]]:
    lists = sorted(folder.root.glob("replaced-*.json"), key=lambda file: int(file.stem.partition("-")[2]))
    return [(file.with_suffix(""), [Swap(*fields) for fields in json.loads(file.read_bytes())]) for file in lists]
