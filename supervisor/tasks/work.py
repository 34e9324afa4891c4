"""Finding, showing and removing the work that hguard keeps for a task."""

from ...rules.delivery import is_waiting
from ...rules.events import Cleaned, Kept
from ...rules.text import spelt_out
from ...sandbox.files import remove_tree
from ..base.errors import HguardError, explained
from ..delivery.put_away import KEPT_WORK, save_work
from ..settings.config import load_config
from ..settings.options import Options
from ..store.journal import Journal
from ..store.project import Project
from ..workspace import outputs
from ..workspace.create import has_workspace, remove_workspace
from ..workspace.export import export
from ..workspace.repository import repository_of
from ..workspace.workspace import Workspace
from .steer import idle, journal_of

_MAX_DIFF = 32 * 1024 * 1024


class NotLanded(HguardError):
    """Cleaning would lose work."""


def diff(project: Project, task_id: str, stat: bool = False) -> str:
    """The agent's changes alone, as harmless text. Without a verdict, uncommitted work is part of them."""
    journal = journal_of(project, task_id)
    if not (base := journal.task.base):
        return ""
    with explained():
        workspace = workspace_of(project, journal.task_id)
        if not (commit := work_of(journal, workspace)):
            return ""
        form = "--stat" if stat else "-p"
        patch = workspace.imports.head_of_output(_MAX_DIFF, "diff-tree", "-r", "-M", form, base, commit)
        remarks = "".join(f"In the ignored output_dir: {path}\n" for path, _ in outputs.collected(workspace.folder))
    if len(patch) == _MAX_DIFF:
        remarks += f"\nThe diff is cut at {_MAX_DIFF >> 20} MB. List every file: hguard diff {task_id} --stat\n"
    # A carriage return at a line's end is harmless, and a patch needs it.
    return "\r\n".join(map(spelt_out, (patch.decode(errors="replace") + remarks).split("\r\n")))


def clean(project: Project, task_id: str, force: bool = False) -> bool:
    """Remove a task's files; its record stays. Returns whether there were any."""
    with idle(project, task_id) as journal:
        task, folder, to_lose_it = journal.task, project.folder(task_id), f"To lose it: hguard clean {task_id} --force"
        if not force and (is_waiting(task) or task.status not in ("completed", "declined")):
            raise NotLanded(f"{task_id} is {task.status}, and its work has not landed. {to_lose_it}")
        if not force and task.status == "completed" and folder.workspace.is_dir() and (kept := journal.last(Kept)):
            raise NotLanded(f"{kept.text}. {to_lose_it}")
        if files := [path for path in folder.root.iterdir() if path not in (folder.lock, folder.request)]:
            journal.record(Cleaned())
            remove_workspace(folder)
            for path in files:
                remove_tree(path)
            repository_of(project).unpin(task_id)
        return bool(files)


def work_of(journal: Journal, workspace: Workspace) -> str | None:
    task, imports = journal.task, workspace.imports
    if task.verdict or not task.base:
        return task.commit
    if has_workspace(journal, workspace.folder):
        if task.status == "active":  # its own verification may be collecting the outputs
            return export(workspace, task.base, everything=True).head
        return save_work(workspace, task.base)
    if imports.succeeds("rev-parse", "--verify", KEPT_WORK):
        return imports("rev-parse", KEPT_WORK)
    return task.commit if task.commit and imports.succeeds("cat-file", "-e", task.commit) else None


def workspace_of(project: Project, task_id: str) -> Workspace:
    return Workspace(repository_of(project), project.folder(task_id), Options(sandbox=load_config().options.sandbox))
