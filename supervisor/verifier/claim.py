"""Taking the agent's commit out of its workspace, and finding out what it is."""

import os

from ...rules.record import RECORD_FILES
from ...rules.verdict.claim import Claim
from ..base.files import read_or_empty
from ..workspace import lfs, outputs
from ..workspace.create import stranded_work
from ..workspace.export import ExportError, changes, export
from ..workspace.filters import Version
from ..workspace.git import NO_USER_CONFIG, Git, GitError
from ..workspace.smudge import place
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
    claim = Claim(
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
        record_files=workspace.repository.record_files,
        stranded=stranded_work(workspace),
        base_links={**imports.links(base), **linked},
    )
    try:
        return _with_filters(workspace, claim, head) if head else claim
    except GitError as error:
        raise ExportError(f"git refused the commits: {str(error).partition(': ')[2]}") from None


def _with_filters(workspace: Workspace, claim: Claim, head: str) -> Claim:
    imports, filters, folder = workspace.imports, workspace.objects.filters, workspace.folder
    if filters.configured():
        claim = claim._replace(unfiltered=filters.bypassed(imports, claim.base, head, workspace.objects.known()))
    if not filters.mentions_lfs(imports, head):
        return claim
    versions = [Version(change.path, change.blob) for change in claim.changes if change.is_file]
    names = filters.of((version.path for version in versions), head, imports)
    pointers = lfs.pointers(imports, {version.blob for version in versions if names.get(version.path) == "lfs"})
    absent = {
        blob
        for blob, (name, size) in pointers.items()
        if not (file := place(folder.lfs, name)).exists() or file.stat().st_size != size
    }
    # A pointer that the project has may be moved or merged without its content.
    lent = Git(imports.folder, {**NO_USER_CONFIG, "GIT_DIR": ".", "GIT_OBJECT_DIRECTORY": str(workspace.objects.own)})
    absent -= set(lfs.sizes(lent, absent))
    raw = () if lfs.is_installed() else lfs.raw_versions(imports, filters, head, versions)
    return claim._replace(
        not_in_lfs=sorted(version.path for version in raw),
        without_object=[version.path for version in versions if version.blob in absent],
        left_pointers=sorted(set(os.fsdecode(read_or_empty(folder.lfs_missing)).split("\0")[:-1])),
    )


def _is_in_the_project(workspace: Workspace, task_id: str, commit: str) -> bool:
    git = workspace.repository.git
    if not git.succeeds("cat-file", "-e", commit):
        return False
    holders = git("for-each-ref", "--format=%(refname)", "--contains", commit).splitlines()
    return any(task_id not in ref for ref in holders)  # an earlier session may have left the task's own branch
