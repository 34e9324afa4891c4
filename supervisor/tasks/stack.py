"""A branch that `--onto` made, with its tasks. It can be named wherever a task can."""

from typing import NamedTuple

from ...rules.task import Task, task_number
from ...rules.text import one_line
from ..base.errors import HguardError, UsageError
from ..delivery.landed import trails_of
from ..store.project import Project
from ..workspace.repository import repository_of


class Stack(NamedTuple):
    project: Project
    name: str
    tasks: list[Task]  # all that were meant for it, in the order in which they last moved it
    moves: dict[str, str]  # the commit at which each left it

    @property
    def on_it(self) -> list[Task]:
        """Those whose work it holds, and the user's own branch does not."""
        return [task for task in self.tasks if task.applied and task.onto == self.name]

    @property
    def last_move(self) -> str | None:
        return next(reversed(self.moves.values()), None)

    def tip(self) -> str:
        if tip := repository_of(self.project).branches().get(self.name):
            return tip
        again = f" To make it again: git branch {self.name} {self.last_move[:12]}" if self.last_move else ""
        raise HguardError(f"The branch {self.name} is gone. Its tasks' work is kept: see hguard report.{again}")

    def start(self, for_branch: str = "HEAD") -> str:
        """Where the part begins that is not the user's yet. The rest may have come in by a squash, or uncommitted."""
        git, tip = repository_of(self.project).git, self.tip()
        start = git("merge-base", for_branch, tip)
        waiting = {task.id for task in self.on_it}
        for task in (task for task in self.tasks if task.id in self.moves and not (task.undone and task.onto)):
            if task.id in waiting or not (task.applied or task.undone):
                break
            if git.is_ancestor(start, self.moves[task.id]) and git.is_ancestor(self.moves[task.id], tip):
                start = self.moves[task.id]
        return start


def stack_of(project: Project, branch: str) -> Stack:
    trails = trails_of(project).items()
    order = sorted((trail.stacked or (0, ""), task) for task, trail in trails if trail.onto == branch)
    moves = {task: commit for (_, commit), task in order if commit}
    return Stack(project, branch, [project.task(task) for _, task in order], moves)


def named(project: Project, name: str | None) -> Task | Stack:
    """A task by its id or its own branch, or a stack by its branch. Without a name, the latest task."""
    if name is None or name.isdecimal() or task_number(name) is not None:
        return project.task(name)
    if own := next((task for task, trail in trails_of(project).items() if trail.branch == name), None):
        return project.task(own)
    if (stack := stack_of(project, name)).tasks:
        return stack
    raise UsageError(
        f'"{one_line(name, 60)}" is neither a task nor a branch of tasks in {project.root}. See: hguard status'
    )
