"""Removing what hguard keeps for a task, once the project holds its work."""

from collections.abc import Collection
from pathlib import Path

from ...rules.events import Branched, Cleaned, Kept
from ...rules.text import listing
from ...sandbox.files import remove_tree
from ..base.errors import HguardError
from ..delivery.put_away import kept_commit, put_aside
from ..delivery.swap import only_copies
from ..delivery.work import Work
from ..reports.words import outcome_of
from ..store.folders import TaskFolder
from ..store.project import Journal, Project
from ..workspace.create import remove_workspace
from ..workspace.repository import repository_of, use_of
from ..workspace.versions import stored_marks, version_on_disk
from .steer import idle


class NotLanded(HguardError):
    """Cleaning would lose work."""


def clean(project: Project, task_id: str, committed: Collection[str], force: bool = False) -> bool:
    """Remove a task's files, and its branch if it is among the `committed`. Returns whether there was anything."""
    with idle(project, task_id) as journal:
        folder, files = project.folder(task_id), files_of(project.folder(task_id))
        if files and not force and (why := why_kept(project, journal, committed)):
            raise NotLanded(f"{why}. To lose it: hguard clean {task_id} --force")
        had_branch = task_id in committed and _remove_branches(project, journal)
        if files:
            journal.record(Cleaned())
            remove_workspace(folder)
            for path in files:
                remove_tree(path)
            repository_of(project).unpin(task_id)
        return bool(files) or had_branch


def files_of(folder: TaskFolder) -> list[Path]:
    lasting = folder.lock, folder.request, folder.marks, folder.landed_as
    return [path for path in folder.root.iterdir() if path not in lasting]


def why_kept(project: Project, journal: Journal, committed: Collection[str]) -> str | None:
    task, folder = journal.task, project.folder(journal.task_id)
    if task.status not in ("completed", "declined"):
        return f"{task.id} is {task.status}, and its work has not landed"
    if folder.workspace.is_dir() and (kept := journal.last(Kept)):
        return kept.text
    if task.status == "declined" and (folder.results.exists() or kept_commit(folder) not in (None, task.base)):
        return f"{task.id} is declined, and only hguard has its work. See it: hguard diff {task.id}"
    if task.status == "completed" and task.commit:
        if not task.applied or task.onto:
            return f"{task.id} is {outcome_of(task).word}, so its work is not in your project"
        if task.id not in committed:
            return f"No commit of yours holds all the work of {task.id} yet"
        results = marks.results if (marks := stored_marks(folder)) and folder.results.exists() else []
        if lost := [one.path for one in results if version_on_disk(repository_of(project), one.path) != one.after]:
            return f"{task.id} keeps the only copy of its {listing(lost, 3)}"
    if copies := only_copies(folder):
        return f"{task.id} keeps the only copy of {listing(map(str, copies), 3)}"
    if lost := [work.name for work in put_aside(journal, folder) if work.undelivered]:
        return f"{task.id} has commits that were not delivered: {listing(lost)}. See them: hguard diff {task.id}"
    return None


def _remove_branches(project: Project, journal: Journal) -> bool:
    """Those that hguard made and that hold nothing but the work. Work that went back to its agent has two."""
    repository = repository_of(project)
    tips = repository.branches() if journal.last(Branched) else {}
    names = {one.branch for one in journal.all(Branched) if one.branch in tips and not use_of(repository, one.branch)}
    own = [name for name in names if repository.git.is_ancestor(tips[name], Work(project, journal).commit)]
    for name in own:
        repository.delete_own_ref(f"refs/heads/{name}")
    return bool(own)
