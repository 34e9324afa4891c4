"""Removing a finished task's workspace without losing work."""

from contextlib import suppress

from ...rules.events import Aside, Cleaned, Conversation, Kept, SideWork, Work
from ...rules.task import Task
from ...rules.text import listing, one_line
from ...sandbox.files import read_part_inside, remove_tree
from ...sandbox.policy import SandboxError
from ..base.errors import HguardError
from ..base.files import read_or_empty
from ..base.threads import Background
from ..store.folders import TaskFolder
from ..store.project import Journal
from ..workspace import outputs
from ..workspace.create import has_workspace, remove_workspace, stranded_work
from ..workspace.export import Export, changes, export, keep_side_work, ref_of
from ..workspace.workspace import Workspace

_KEPT_WORK = "refs/heads/work"  # in the imports: all that was in the workspace when it was removed


def kept_commit(folder: TaskFolder) -> str | None:
    """The work of a declined task."""
    return read_or_empty(folder.imports / _KEPT_WORK).decode().strip() or None


def put_aside(journal: Journal, folder: TaskFolder) -> list[SideWork]:
    """What is still there of it: `clean` takes it away."""
    aside = journal.last(Aside)
    return [work for work in aside.work if (folder.imports / ref_of(work)).exists()] if aside else []


def last_export(workspace: Workspace, base: str) -> Export:
    return export(workspace, base, everything=True, side=True)


def put_away(journal: Journal, workspace: Workspace, begun: Background[Export] | None = None) -> str:
    """Remove a finished task's workspace, unless it holds the only copy of some work. Returns what to say of that.

    Of an unfinished task it only records work that was too quick for the watcher. `begun` is its `last_export`.
    """
    task, folder = journal.task, workspace.folder
    is_finished = task.status in ("completed", "declined")
    if not task.base or (task.worked and not is_finished) or not has_workspace(journal, folder):
        return ""
    try:
        found = begun.result() if begun else last_export(workspace, task.base)
        side = side_work_of(workspace, task, found)
        _record_work(journal, workspace, task.base, [found.head, *(work.object for work in side if work.undelivered)])
        if not is_finished:
            return ""
        if task.status == "declined":
            outputs.collect(workspace, found.head or task.base)
            if found.head:
                workspace.imports("update-ref", _KEPT_WORK, found.head)
        if side:
            journal.record(Aside(side))
        left = _left_in_workspace(workspace, task, task.base, found.head)
    except (HguardError, SandboxError) as error:
        left = f"What could not be taken in ({one_line(str(error)).removesuffix('.')})" if is_finished else None
    if left:
        journal.record(Kept(kept := f"{left} is not delivered, and stays in {folder.workspace}"))
        return kept
    if is_finished:
        journal.record(Cleaned())
        if task.status == "completed" and journal.last(Conversation) and folder.home.is_dir():
            remove_tree(folder.conversation)
            folder.conversation.mkdir()
            folder.home.rename(folder.conversation / folder.home.name)
        remove_workspace(folder)
    if task.status == "completed" and (task.applied or task.branch or not task.commit):
        with suppress(HguardError):
            workspace.repository.unpin(task.id)
    return ""


def side_work_of(workspace: Workspace, task: Task, found: Export) -> list[SideWork]:
    """What the export found beside HEAD, and HEAD itself if it has gone on from the commit that has the verdict."""
    judged, head = task.commit or task.base, found.committed
    if not (task.verdict and judged and head) or head == judged or workspace.imports.is_ancestor(head, judged):
        return found.side
    return [*keep_side_work(workspace.imports, f"{head} HEAD", head), *found.side]


def _record_work(journal: Journal, workspace: Workspace, base: str, commits: list[str | None]) -> None:
    for commit in filter(None, commits):
        if not journal.task.worked and (changed := changes(workspace.imports, base, commit)):
            journal.record(Work([change.path for change in changed[:5]], len(changed)))


def _left_in_workspace(workspace: Workspace, task: Task, base: str, latest: str | None) -> str | None:
    imports, commit = workspace.imports, (task.commit if task.status == "completed" else latest) or base
    listed = imports.records("diff-tree", "-r", "--no-renames", base, commit)
    moved = [path for facts, path in zip(listed[::2], listed[1::2], strict=True) if facts.split()[1] == "160000"]
    if apart := dict.fromkeys([*moved, *_submodules_with_commits(workspace), *stranded_work(workspace)]):
        return f"The work in {listing(apart)}"
    later = changes(imports, commit, latest) if latest and latest != commit else []
    what = "Work after the verdict" if task.commit else "Work beside the summary"
    return f"{what}, in {listing(change.path for change in later)}," if later else None


def _submodules_with_commits(workspace: Workspace) -> list[str]:
    """A commit or a stash in one leaves a log, even when the submodule is back at its pin."""

    def has_commits(path: str) -> bool:
        logs = (f"{path}/.git/logs/{name}" for name in ("HEAD", "refs/stash"))
        head, stash = (read_part_inside(workspace.folder.workspace, log, 0, 1 << 20) or b"" for log in logs)
        return bool(stash) or b"\tcommit" in head

    return list(filter(has_commits, workspace.objects.submodules()))
