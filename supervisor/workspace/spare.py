"""A large project keeps one checkout between runs of its checks, so that each need not write and remove every file.

Nothing in it is taken on trust. Whatever a run touched or added is removed, and git compares the content of the rest.
"""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path

from ...sandbox.files import remove_tree
from ...sandbox.policy import Mount
from ..base.files import read_or_empty
from ..store.paths import TaskFolder
from .checkout import check_out
from .workspace import Workspace

_MANY = 2000  # files


@contextmanager
def checked_out(workspace: Workspace, commit: str, checkout: Path, is_secret: bool) -> Iterator[list[Mount]]:
    """After a run that `is_secret`, nothing is kept, since the files' times could still tell something."""
    imports, spare = workspace.imports, workspace.folder.spare
    entries = imports.entries(commit)
    # Where a run can reach other processes, it could leave one of them a way into the folder.
    if len(entries) < _MANY or not workspace.is_apart or workspace.objects.filters.mentions_lfs(imports, commit):
        yield check_out(workspace, commit, checkout)
        return
    # Attributes decide what git writes for the same content, and what it takes for the same content.
    attributes = {path: entry for path, entry in entries.items() if path.lower().endswith(".gitattributes")}
    terms = sha256(ascii(attributes).encode()).digest()
    files = entries.keys() - attributes.keys()
    mounts = check_out(workspace, commit, checkout, is_used=_take(spare, checkout, terms, files))
    (mark := checkout.with_name("checked-out")).touch()
    began = mark.stat().st_ctime_ns
    yield mounts
    if not (is_secret or spare.exists()):
        with suppress(OSError):
            checkout.chmod(0o700)
            _sweep(checkout, files, began)
            (checkout / ".git").write_bytes(terms)
            checkout.rename(spare)


def drop_spare(folder: TaskFolder) -> bool:
    """Whether there was one."""
    dropped = folder.spare.with_name("spare-dropped")
    remove_tree(dropped)
    try:
        folder.spare.rename(dropped)  # first, or a run could take it while its files go
    except OSError:
        return False
    remove_tree(dropped)
    return True


def _take(spare: Path, checkout: Path, terms: bytes, files: Collection[str]) -> bool:
    with suppress(OSError):
        spare.rename(checkout)  # so no two runs get it
        if read_or_empty(checkout / ".git") == terms:
            _sweep(checkout, files)
            return True
    remove_tree(checkout)
    return False


def _sweep(checkout: Path, files: Collection[str], since: int | None = None) -> None:
    """Leave only regular files at these paths, and nothing with a change time from `since` on."""
    folders = {path[: path.rfind("/") + 1] for path in files}
    folders |= {path[: end + 1] for path in folders for end, letter in enumerate(path) if letter == "/"}
    pending = [("", since is not None)]
    while pending:
        prefix, was_touched = pending.pop()
        for entry in list(os.scandir(checkout / prefix)):
            path = prefix + entry.name
            is_touched = since is not None and entry.stat(follow_symlinks=False).st_ctime_ns >= since
            if entry.is_dir(follow_symlinks=False) and f"{path}/" in folders:
                pending.append((f"{path}/", is_touched))
                if is_touched:
                    os.chmod(entry, 0o700)
            elif is_touched or path not in files or not entry.is_file(follow_symlinks=False):
                remove_tree(Path(entry))
        if was_touched:
            _renew(checkout / prefix, checkout.with_name("renewed"))


def _renew(folder: Path, draft: Path) -> None:
    """The same content in a new folder, which has none of the modes, flags or attributes that a run gave the old."""
    draft.mkdir()
    for name in os.listdir(folder):
        os.rename(f"{folder}/{name}", f"{draft}/{name}")
    draft.rename(folder)
