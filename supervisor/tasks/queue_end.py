"""Checks with `when: last`. A queue keeps its work off the user's branch, and runs them once it has ended."""

import threading

from ...rules.delivery import QUEUE_BRANCHES, TreeState
from ..base.errors import HguardError
from ..delivery.land import Landing, RedCombination
from ..delivery.landed import ask_what_has_landed
from ..delivery.work import Patch
from ..reports.last_checks import held_back
from ..settings.options import Options
from ..settings.rulebook import read_rulebook
from ..store.locks import locked
from ..store.project import Project
from ..workspace.repository import repository_of, state_of, use_of
from .stack import Stack, stack_of


def branch_for(project: Project, queue: str, options: Options) -> str | None:
    """Where a queue stacks its work. Without a branch, each task runs every check for itself."""
    repository = repository_of(project)
    if options.onto or options.no_apply or options.no_commit or repository.is_shadow:
        return options.onto
    state = repository.state()
    if not (state.head and state.branch):
        return None
    _remove_if_spent(project, branch := QUEUE_BRANCHES + state.branch)
    if branch in repository.branches():
        return branch
    is_clean = set(state.dirty) <= {queue}
    return branch if is_clean and any(check.when for check in read_rulebook(project.root).checks) else None


def finish(project: Project, branch: str, cancel: threading.Event) -> None:
    """Run the checks. A branch that the user did not ask for then joins theirs. Raises HguardError if it is held."""
    ask_what_has_landed(project)
    stack, home = stack_of(project, branch), branch.removeprefix(QUEUE_BRANCHES)
    is_to_join = home != branch and home in repository_of(project).branches()
    if stack.on_it and (is_to_join or any(task.postponed for task in stack.on_it)):
        with stack.held() as works:
            landing, patch = Landing(works, cancel=cancel), stack.patch(f"refs/heads/{home}" if is_to_join else "HEAD")
            try:
                landing.check_last(landing.plan(TreeState.at(patch.before), [patch], in_files=False))
                if is_to_join:
                    _join(landing, stack, patch, home, cancel)
            except HguardError as error:
                held = held_back(project, branch) if isinstance(error, RedCombination) else None
                why, command = (held.why, held.command) if held else (error, f"hguard apply {branch}")
                raise HguardError(f"The work stays on the branch {branch}: {why}. Next: {command}") from None
    if is_to_join:
        _remove_if_spent(project, branch)


def _join(landing: Landing, stack: Stack, patch: Patch, home: str, cancel: threading.Event) -> None:
    repository = repository_of(stack.project)
    with locked(repository.lock, cancel=cancel):
        plan = landing.plan(state_of(repository, home), [patch], in_files=True)
        if not plan.is_clean:
            raise HguardError("there is uncommitted work")
        if not any(task.onto and repository.git.is_ancestor(task.base or "", plan.ours) for task in stack.tasks):
            raise HguardError(f"it holds commits that you have since taken out of {home}")
        landing.land(plan)


def _remove_if_spent(project: Project, branch: str) -> None:
    """So that the next queue starts from the user's commits."""
    repository = repository_of(project)
    if branch in repository.branches():
        with locked(repository.lock):
            stack = stack_of(project, branch)
            is_only_ours = stack.tip() == stack.last_move or repository.git.is_ancestor(stack.tip(), "HEAD")
            if is_only_ours and not (stack.on_it or use_of(repository, branch)):
                repository.delete_own_ref(f"refs/heads/{branch}")
