"""Where a task starts from and lands: the user's own tree, or a branch that is not checked out."""

from collections.abc import Iterator

from ...rules.delivery import TreeState, is_missing_from
from ...rules.events import Based
from ...rules.task import Task
from ...rules.text import one_line
from ..base.errors import UsageError
from ..settings.options import Options
from ..store.journal import Journal
from ..store.project import Project
from ..workspace.export import hand_over
from ..workspace.repository import Repository, repository_of
from ..workspace.workspace import Workspace
from .land import Conflict, Landing


def check_branch(repository: Repository, name: str) -> None:
    if repository.is_shadow:
        raise UsageError("--onto needs a git repository. Make one with git init and a first commit.")
    is_ours = name == "hguard" or name.startswith(("hguard/T-", "-")) or name == "HEAD"
    if is_ours or not repository.git.succeeds("check-ref-format", f"refs/heads/{name}"):
        raise UsageError(f'--onto: "{one_line(name, 60)}" cannot name a branch here. Choose one such as night.')
    if not repository.git.succeeds("rev-parse", "--verify", "HEAD"):
        raise UsageError("--onto needs a commit to start from. Make a first one.")


def state_of(repository: Repository, onto: str | None) -> TreeState:
    """A branch that is not there yet is made, where the user's own stands."""
    state, ref = repository.state(), f"refs/heads/{onto}"
    if onto in (None, state.branch):
        return state
    listed = repository.git("for-each-ref", "--format=%(refname) %(objectname) %(worktreepath)", ref)
    found = next((line.split(" ", 2)[1:] for line in listed.split("\n") if line.startswith(f"{ref} ")), None)
    if not found:
        repository.git("update-ref", ref, "HEAD", "")
    tip, worktree = found or (state.head, "")
    return TreeState(tip, onto, [], state.ignored, False, (), "worktree" if worktree else None, is_elsewhere=True)


def unlanded_parents(project: Project, task: Task) -> list[Task]:
    """Those that it builds on, however distantly, whose work is not where it is to land. The oldest first."""

    def above(child: Task, seen: set[str]) -> Iterator[Task]:
        for parent in (project.task(name) for name in child.after if name not in seen):
            seen.add(parent.id)
            if is_missing_from(parent, task.onto):
                yield from above(parent, seen)
                yield parent

    return list(above(task, set()))


def with_parents(project: Project, task: Task, base: str) -> str:
    """The commit that a task starts from: `base`, with the work that it builds on and that has not landed."""
    for parent in unlanded_parents(project, task):
        based, workspace = (
            Journal(project, parent.id).last(Based),
            Workspace(repository_of(project), project.folder(parent.id), Options()),
        )
        if based and parent.commit and not parent.undone:
            try:
                plan = Landing(workspace, based, parent.commit).plan(
                    TreeState(base, None, [], [], False), f"{parent.id}: {parent.title}"
                )
                base = plan.result
            except Conflict:  # it will be met again when the parent lands
                base = parent.commit
            hand_over(workspace, workspace.repository.git, base, [based.base])
    return base
