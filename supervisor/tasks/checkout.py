"""A task's work in a git worktree, for the user to try."""

import shlex
from pathlib import Path

from ..base.errors import HguardError, UsageError, explained
from ..store.project import Project
from ..workspace.export import hand_over
from .steer import journal_of
from .work import work_of, workspace_of


def checkout(project: Project, task_id: str, path: Path | None) -> tuple[Path, str]:
    """Returns where it is, and its commit. No branch is made, and no hook or filter runs but that of Git LFS."""
    journal = journal_of(project, task_id)
    task, workspace = journal.task, workspace_of(project, journal.task_id)
    path = (path or project.root.with_name(f"{project.root.name}-{task.id}")).resolve()
    if workspace.repository.is_shadow:
        raise HguardError(f"A worktree needs a git repository, and this is none. See the work: hguard diff {task.id}")
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise UsageError(f"{path} is there already. Name another place: hguard checkout {task.id} PATH")
    if path.is_relative_to(project.root):
        raise UsageError(f"{path} is inside the project, whose tools would run the work. Name a place outside it.")
    with explained():
        commit, git = work_of(journal, workspace, force=True), workspace.repository.git
        if not commit or commit == task.base:
            raise HguardError(f"{task.id} has no work to check out. See: hguard status {task.id}")
        if not git.succeeds("rev-list", "--quiet", "--objects", commit, "--not", "--all"):
            hand_over(workspace, git, commit, list(workspace.objects.known()))
        # The work chooses among the user's filters, and a filter may be a script of the project's.
        filters = {
            key[7:].rpartition(".")[0]
            for key in git.records("config", "--list", "--name-only")
            if key.startswith("filter.")
        } - {"lfs"}
        off = [
            f"filter.{name}.{what}" for name in filters for what in ("smudge=", "clean=", "process=", "required=false")
        ]
        git(*(word for setting in off for word in ("-c", setting)), "worktree", "add", "--detach", str(path), commit)
    return path, commit


def removal(path: Path) -> str:
    return f"git worktree remove --force {shlex.quote(str(path))}"
