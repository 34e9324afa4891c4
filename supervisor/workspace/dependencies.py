"""The user's dependency folders, as the checks get them."""

from collections.abc import Collection
from pathlib import Path

from ...sandbox.files import remove_tree
from ...sandbox.policy import Mount
from . import carry
from .workspace import Workspace

_BUILD_CACHES = ("node_modules/.cache", "node_modules/.vite")


def installed(workspace: Workspace) -> list[str]:
    return [path for path in workspace.ignored if carry.is_dependency(workspace.repository.root, path)]


def bring_dependencies(workspace: Workspace, checkout: Path, will_change: bool, but: Collection[str]) -> list[Mount]:
    """`but` those folders for which the checkout has others."""
    # What one sandbox installs into a mounted folder is gone in the next.
    must_copy, wanted = will_change or not workspace.can_mount_dependencies, installed(workspace)
    carried = carry.plan(workspace.repository.root, [path for path in wanted if path not in but], lambda _: must_copy)
    workspace.copy_in(carried.copied, checkout)
    for cache in _BUILD_CACHES:
        if (checkout / cache).parent.resolve() == (checkout / cache).parent:
            remove_tree(checkout / cache)
    return workspace.mount_in(carried.mounted, checkout)
