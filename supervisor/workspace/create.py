"""Making a task's workspace."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ...rules.record import RECORD_FILES
from ...sandbox.files import remove_tree
from ..base.errors import UsageError
from ..store.ledger import Ledger
from ..store.paths import TaskFolder, has_git
from ..watch.files import changed_since
from . import carry, outputs
from .clone import clone
from .git import GitError
from .repository import Look, is_large, read_or_empty
from .sandboxes import Confinement


class Base(NamedTuple):
    """Where a task starts: the data of its "based" event."""

    base: str
    head: str | None
    start_branch: str | None
    dirty: bool  # the base is a snapshot of uncommitted work
    mounted: list[str]
    withheld: list[str]

    @staticmethod
    def of(data: Mapping[str, Any]) -> Base:
        return Base(*(data[name] for name in Base._fields))


def recorded_base(ledger: Ledger, project_id: str, task_id: str) -> Base | None:
    event = ledger.last(project_id, task_id, "based")
    return Base.of(event.data) if event else None


def has_workspace(ledger: Ledger, project_id: str, task_id: str) -> bool:
    """One that was made to its end, and not cleaned since."""
    latest = ledger.events(project_id, task_id, ["based", "cleaned"], latest=1)
    return bool(latest) and latest[0].kind == "based" and TaskFolder(project_id, task_id).workspace.is_dir()


def create_workspace(confinement: Confinement, look: Look, base: str, output_dir: str) -> Base:
    folder, root = confinement.folder, confinement.repository.root
    for leftover in (folder.workspace, folder.home):
        remove_tree(leftover)

    def must_copy(path: str) -> bool:
        holds_outputs = f"{output_dir}/".startswith(f"{path}/") or path.startswith(f"{output_dir}/")
        return holds_outputs or (carry.is_dependency(root, path) and not confinement.can_mount_dependencies)

    carried = carry.plan(root, look.ignored, must_copy)
    try:
        git = clone(confinement.borrowed, folder.workspace, base, branch=look.branch, ignored=look.ignored)
    except GitError as error:
        hint = "If this is a sparse partial clone, fetch its files first: git sparse-checkout disable"
        raise UsageError(f"{error} {hint}") from None
    # The record is laid over these, which git must not take for a change.
    if tracked := [name for name in RECORD_FILES if os.path.lexists(folder.workspace / name)]:
        git.succeeds("update-index", "--skip-worktree", "--", *tracked)
    confinement.copy_in(carried.copied, folder.workspace)
    outputs.remember(folder, output_dir)
    nested = [path for path in look.ignored if has_git(root / path) and not carry.is_dependency(root, path)]
    large = {path for path in carried.copied if is_large(root / path) and not path.startswith(f"{output_dir}/")}
    if apart := [*nested, *large.difference(confinement.repository.ignored_among(list(large)))]:
        _apart_list(folder).write_text(json.dumps(apart))
    return Base(base, look.head, look.branch, base != look.head and bool(look.dirty), carried.mounted, carried.withheld)


def stranded_work(folder: TaskFolder) -> list[str]:
    """An untracked clone or large file is copied in, but no commit of the project can carry its changes out."""
    listed = _apart_list(folder)

    def has_changed(path: Path) -> bool:
        made = listed.stat().st_ctime_ns
        if outputs.is_real_folder(path):
            return any(changed_since(str(path), made))
        return os.path.isfile(path) and path.resolve() == path and path.stat().st_ctime_ns > made

    return [path for path in json.loads(read_or_empty(listed) or "[]") if has_changed(folder.workspace / path)]


def _apart_list(folder: TaskFolder) -> Path:
    return folder.root / "nested.json"


def remove_workspace(folder: TaskFolder) -> None:
    """All that the agent could write. Its commits, once exported, and the recordings stay."""
    for path in (folder.workspace, folder.home, folder.lent, folder.scratch):
        remove_tree(path)
