"""Removing a finished task's workspace without losing work."""

from contextlib import suppress

from ...rules.events import Cleaned, Kept
from ...rules.task import Task
from ...rules.text import listing
from ...sandbox.policy import SandboxError
from ..base.errors import HguardError
from ..store.journal import Journal
from ..workspace import outputs
from ..workspace.create import has_workspace, remove_workspace, stranded_work
from ..workspace.export import changes, export
from ..workspace.workspace import Workspace

KEPT_WORK = "refs/heads/work"  # in the imports: all that was in the workspace when it was removed


def put_away(journal: Journal, workspace: Workspace) -> str:
    """Remove a finished task's workspace, unless it holds the only copy of some work. Returns what to say of that."""
    task, imports = journal.task, workspace.imports
    if not has_workspace(journal, workspace.folder) or not task.base:
        return ""
    with suppress(HguardError, SandboxError):
        commit = task.commit
        if task.status == "declined" and (commit := save_work(workspace, task.base)):
            imports("update-ref", KEPT_WORK, commit)
        if left := _left_in_workspace(workspace, task, commit):
            kept = f"{left} is not delivered, and stays in {workspace.folder.workspace}"
            journal.record(Kept(kept))
            return kept
        journal.record(Cleaned())
        remove_workspace(workspace.folder)
        if task.status == "completed" and (task.applied or task.branch or not task.commit):
            workspace.repository.unpin(task.id)
    return ""


def _left_in_workspace(workspace: Workspace, task: Task, commit: str | None) -> str | None:
    imports, base = workspace.imports, task.base
    if not base or not (commit or task.status == "completed"):
        return None
    what = "Work after the verdict" if commit else "Work beside the summary"
    commit = commit or base
    moved = [change.path for change in changes(imports, base, commit) if change.mode == "160000"]
    if apart := [*moved, *stranded_work(workspace.folder)]:
        return f"The work in {listing(apart)}"
    latest = export(workspace, base, everything=True).head if task.status == "completed" else None
    later = changes(imports, commit, latest) if latest and latest != commit else []
    return f"{what}, in {listing(change.path for change in later)}," if later else None


def save_work(workspace: Workspace, base: str) -> str | None:
    """Take in all that an idle workspace holds, committed or not. Returns it as a commit."""
    commit = export(workspace, base, everything=True).head
    outputs.collect(workspace, commit or base)
    return commit
