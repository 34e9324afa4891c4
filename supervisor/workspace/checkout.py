"""A clean checkout for the checks: one commit, the user's untracked files and dependencies, and no build output."""

from pathlib import Path

from ...sandbox.policy import Mount
from . import untracked
from .clone import clone
from .dependencies import installed
from .workspace import Workspace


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
