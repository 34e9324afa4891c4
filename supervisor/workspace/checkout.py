"""A clean checkout for the checks: one commit, the user's dependencies and untracked files, no build output."""

from collections.abc import Collection
from pathlib import Path

from ...sandbox.files import remove_tree
from ...sandbox.policy import Mount
from . import carry, untracked
from .clone import clone
from .workspace import Workspace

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
    objects = workspace.imports.folder / "objects"
    theirs = untracked.for_checks(workspace)
    ignored = [*workspace.ignored, *theirs.paths]
    clone(workspace.objects, checkout, commit, ignored=ignored, more_objects=[objects])
    theirs.lay_into(checkout)
    return [Mount(objects, objects, is_pinned=False)]


def dependencies(workspace: Workspace) -> list[str]:
    """All that the checks get beside the commit: from the project's root, or by its whole path."""
    theirs = untracked.for_checks(workspace)
    return [*installed(workspace), *(str(theirs.folder / path) for path in theirs.paths)]
