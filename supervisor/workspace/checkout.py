"""Making a task's workspace, and a clean checkout for its checks: one commit, the user's files, no build output."""

import os
import stat
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from ...rules.delivery import TreeState
from ...rules.events import Based, Cleaned
from ...sandbox.files import remove_tree, write_inside
from ...sandbox.policy import Mount
from ..base.errors import UsageError
from ..base.files import NOT_WORK, has_git, is_real_folder, walk
from ..store.project import Journal, TaskFolder, read_list, write_json
from . import carry, outputs, sharing, untracked
from .clone import clone
from .git import GitError
from .repository import is_large
from .untracked import File
from .workspace import Workspace


def has_workspace(journal: Journal, folder: TaskFolder) -> bool:
    """One that was made to its end, and not cleaned since."""
    latest = [event.kind for event in journal.events(Based, Cleaned, latest=1)]
    return latest == [Based.kind] and folder.workspace.is_dir()


def create_workspace(
    workspace: Workspace,
    state: TreeState,
    base: str,
    output_dir: str,
    install: Callable[[Path], list[str]] = lambda _: [],
    waiting: Iterable[File] = (),
) -> Based:
    """`install` may put dependency folders of its own in the place of the user's, and returns which.

    `waiting` are the results of earlier tasks that this one starts from.
    """
    folder, root = workspace.folder, workspace.repository.root
    for leftover in (folder.workspace, folder.home):
        remove_tree(leftover)
    sharing.release(folder)

    def must_copy(path: str) -> bool:
        holds_outputs = f"{output_dir}/".startswith(f"{path}/") or path.startswith(f"{output_dir}/")
        return holds_outputs or (carry.is_dependency(root, path) and not workspace.can_mount_dependencies)

    carried = carry.plan(root, state.ignored, must_copy)
    theirs = untracked.take(workspace, state.untracked)
    try:
        ignored = [*state.ignored, *theirs.paths]
        git = clone(workspace.objects, folder.workspace, base, branch=state.branch, ignored=ignored)
    except GitError as error:
        hint = "If this is a sparse partial clone, fetch its files first: git sparse-checkout disable"
        raise UsageError(f"{error} {hint}") from None
    # The record is laid over these, which git must not take for a change.
    if tracked := [name for name in workspace.repository.record_files if os.path.lexists(folder.workspace / name)]:
        git.succeeds("update-index", "--skip-worktree", "--", *tracked)
    theirs.lay_into(folder.workspace)
    laid = install(folder.workspace)
    carried = carry.Carried(*([path for path in paths if path not in laid] for paths in carried))
    workspace.copy_in(carried.copied, folder.workspace)
    for file in waiting:
        is_untracked = file.path in theirs.paths
        if is_untracked:
            write_inside(theirs.folder, *file)
        if is_untracked or file.path.startswith(f"{output_dir}/"):
            write_inside(folder.workspace, *file)
    outputs.remember(folder, output_dir)
    if folder.results.exists():  # the work has come back
        for file in outputs.read(workspace.task_git, outputs.handed_in(workspace)):
            write_inside(folder.workspace, *file)
    nested = [path for path in state.ignored if has_git(root / path) and not carry.is_dependency(root, path)]
    large = {path for path in carried.copied if is_large(root / path) and not path.startswith(f"{output_dir}/")}
    if apart := [*nested, *large.difference(workspace.repository.ignored_among(list(large)))]:
        write_json(folder.apart, apart)
    is_dirty = bool(state.untracked or (base != state.head and state.dirty))
    return Based(base, state.head, state.branch, is_dirty, carried.mounted, carried.withheld)


def stranded_work(workspace: Workspace) -> list[str]:
    """An untracked clone or large file is copied in, but no commit of the project can carry its changes out."""
    folder = workspace.folder

    def has_changed(path: Path) -> bool:
        made = folder.apart.stat().st_ctime_ns  # a change time, which no process can set
        if is_real_folder(path):
            return any(one.st_ctime_ns > made and not stat.S_ISDIR(one.st_mode) for _, one in walk(path, NOT_WORK))
        return os.path.isfile(path) and path.resolve() == path and path.stat().st_ctime_ns > made

    apart = [path for path in read_list(folder.apart) if has_changed(folder.workspace / path)]
    return [*apart, *outputs.late_edits(workspace), *untracked.beyond_delivery(folder)]


def remove_workspace(folder: TaskFolder) -> None:
    """All that the agent could write. Its commits, once exported, and the recordings stay."""
    checkers = [path for path in folder.checker().root.glob("*") if path.name not in ("recordings", "screen")]
    for path in (folder.workspace, folder.home, folder.lent, folder.scratch, *checkers):
        remove_tree(path)
    sharing.release(folder)


BUILD_CACHES = ("node_modules/.cache", "node_modules/.vite")


def installed(workspace: Workspace) -> list[str]:
    return [path for path in workspace.ignored if carry.is_dependency(workspace.repository.root, path)]


def bring_dependencies(workspace: Workspace, checkout: Path, will_change: bool, but: Collection[str]) -> list[Mount]:
    """`but` those folders for which the checkout has others."""
    # What one sandbox installs into a mounted folder is gone in the next.
    must_copy, wanted = will_change or not workspace.can_mount_dependencies, installed(workspace)
    carried = carry.plan(workspace.repository.root, [path for path in wanted if path not in but], lambda _: must_copy)
    workspace.copy_in(carried.copied, checkout)
    for cache in BUILD_CACHES:
        if (checkout / cache).parent.resolve() == (checkout / cache).parent:
            remove_tree(checkout / cache)
    return workspace.mount_in(carried.mounted, checkout)


def check_out(workspace: Workspace, commit: str, checkout: Path) -> list[Mount]:
    objects = workspace.task_git.folder / "objects"
    theirs = untracked.for_checks(workspace)
    ignored = [*workspace.ignored, *theirs.paths]
    clone(workspace.objects, checkout, commit, ignored=ignored, more_objects=[objects])
    theirs.lay_into(checkout)
    return [Mount(objects, objects, is_pinned=False)]


def dependencies(workspace: Workspace) -> list[str]:
    """All that the checks get beside the commit: from the project's root, or by its whole path."""
    theirs = untracked.for_checks(workspace)
    return [*installed(workspace), *(str(theirs.folder / path) for path in theirs.paths)]
