"""A clean checkout for the checks: one commit, the user's own dependencies, and none of anyone's build output."""

from pathlib import Path

from ...sandbox.files import remove_tree
from ...sandbox.policy import Mount
from . import carry
from .clone import clone
from .workspace import Workspace

_BUILD_CACHES = ("node_modules/.cache", "node_modules/.vite")


def check_out(workspace: Workspace, commit: str, checkout: Path) -> list[Mount]:
    objects = workspace.imports.folder / "objects"
    clone(workspace.objects, checkout, commit, ignored=workspace.ignored, more_objects=[objects])
    return [Mount(objects, objects)]


def dependencies(workspace: Workspace) -> list[str]:
    return [path for path in workspace.ignored if carry.is_dependency(workspace.repository.root, path)]


def bring_dependencies(workspace: Workspace, checkout: Path, will_change: bool) -> list[Mount]:
    # What one sandbox installs into a mounted folder is gone in the next.
    must_copy = will_change or not workspace.can_mount_dependencies
    carried = carry.plan(workspace.repository.root, dependencies(workspace), lambda _: must_copy)
    workspace.copy_in(carried.copied, checkout)
    for cache in _BUILD_CACHES:
        if (checkout / cache).parent.resolve() == (checkout / cache).parent:
            remove_tree(checkout / cache)
    return workspace.mount_in(carried.mounted, checkout)
