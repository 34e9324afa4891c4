"""A task's work in a git worktree, for the user to try."""

import shlex
from pathlib import Path

from ...rules.task import Task
from ..base.errors import HguardError, UsageError, explained
from ..store.project import Project
from ..workspace.export import hand_over
from ..workspace.repository import repository_of
from .stack import Stack
from .steer import journal_of
from .work import work_of, workspace_of


def checkout(project: Project, found: Task | Stack, path: Path | None) -> tuple[Path, str]:
    """Returns where it is, and its commit. No branch is made, and no hook or filter runs but that of Git LFS."""
    name, repository = found.name if isinstance(found, Stack) else found.id, repository_of(project)
    path = (path or project.root.with_name(f"{project.root.name}-{name.replace('/', '-')}")).resolve()
    if repository.is_shadow:
        raise HguardError(f"A worktree needs a git repository, and this is none. See the work: hguard diff {name}")
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise UsageError(f"{path} is there already. Name another place: hguard checkout {name} PATH")
    if path.is_relative_to(project.root):
        raise UsageError(f"{path} is inside the project, whose tools would run the work. Name a place outside it.")
    with explained():
        commit, git = found.tip() if isinstance(found, Stack) else _handed_over(project, found), repository.git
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


def _handed_over(project: Project, task: Task) -> str:
    workspace = workspace_of(project, task.id)
    commit, git = work_of(journal_of(project, task.id), workspace, force=True), workspace.repository.git
    if not commit or commit == task.base:
        raise HguardError(f"{task.id} has no work to check out. See: hguard status {task.id}")
    if not git.succeeds("rev-list", "--quiet", "--objects", commit, "--not", "--all"):
        hand_over(workspace, git, commit, list(workspace.objects.known()))
    return commit


def removal(path: Path) -> str:
    return f"git worktree remove --force {shlex.quote(str(path))}"
