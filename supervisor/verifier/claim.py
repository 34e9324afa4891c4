"""Taking the agent's commit out of its workspace, and finding out what it is."""

import os

from ...rules.record import RECORD_FILES
from ...rules.verdict.claim import Claim
from ..workspace import outputs
from ..workspace.create import stranded_work
from ..workspace.export import changes, export
from ..workspace.workspace import Workspace


def observe_claim(workspace: Workspace, task_id: str, base: str, named: str | None) -> Claim:
    """Raises ExportError."""
    exported, imports, root = export(workspace, base, named), workspace.imports, workspace.repository.root
    head = exported.head
    descends = head is not None and imports.is_ancestor(base, head)
    delivered, left_out = outputs.collect(workspace, head or base)
    # These may be links that git does not track.
    linked = {
        name: os.path.relpath((root / name).resolve(), root) for name in RECORD_FILES if (root / name).is_symlink()
    }
    return Claim(
        base,
        head,
        named,
        exported.named,
        named_is_older=exported.named is not None and imports.is_ancestor(exported.named, base),
        descends=descends,
        foreign=head is not None and descends and head != base and _is_in_the_project(workspace, task_id, head),
        uncommitted=exported.uncommitted,
        changes=changes(imports, base, head) if head else (),
        outputs=delivered,
        left_out=left_out,
        stranded=stranded_work(workspace.folder),
        base_links={**imports.links(base), **linked},
    )


def _is_in_the_project(workspace: Workspace, task_id: str, commit: str) -> bool:
    git = workspace.repository.git
    if not git.succeeds("cat-file", "-e", commit):
        return False
    holders = git("for-each-ref", "--format=%(refname)", "--contains", commit).splitlines()
    return any(task_id not in ref for ref in holders)  # an earlier session may have left the task's own branch
