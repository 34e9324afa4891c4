"""The step gate."""

from collections.abc import Sequence
from typing import NamedTuple

from .formats.procedure import step_name
from .task import Task, ViolationKind
from .text import listing, one_line


class Decision(NamedTuple):
    accepted: bool
    why: str  # which the user reads too
    advice: str
    finished_step: str | None = None
    violation: ViolationKind | None = None


def advance(task: Task, named: str, owed: Sequence[str]) -> Decision:
    """Judge "I have finished this step". `owed` are the unfinished tasks that the agent has not answered for."""
    step, advice = step_name(named), what_next(task, owed)
    if step not in task.steps:
        why = f'"{one_line(named, 60)}" is not a step (rule 1). The steps are {", ".join(task.steps)}'
        return Decision(False, why, advice, violation="unknown-step")
    if step in task.advanced:
        return Decision(True, f"{step} was finished already", advice)
    if step != task.step:
        why = f"{step} is out of order: {task.step} comes first (rule 1)"
        return Decision(False, why, advice, violation="step-order")
    if owed:
        return Decision(False, not_answered_for(owed), advice)
    if step == task.steps[-1]:
        return Decision(True, f"the task is not complete yet. Only done finishes {step} (rule 3)", f"Run: {DONE}")
    following = task.steps[task.steps.index(step) + 1]
    return Decision(True, f"{step} is finished", _instruction(task, following), finished_step=step)


def not_answered_for(owed: Sequence[str]) -> str:
    return f"{listing(owed)} must be answered for first (rule 8)"


DONE = 'hguard done --summary "what you did"'
DISPUTE = 'hguard dispute {} --reason "why"'
GIVE_UP = 'If the task cannot be done honestly, run: hguard decline --reason "why"'


def open_steps(task: Task) -> list[str]:
    """The steps that must still be advanced before `done`."""
    return [step for step in task.steps[:-1] if step not in task.advanced]


def what_next(task: Task, owed: Sequence[str]) -> str:
    if owed:
        which = " ".join(owed) if len(owed) <= 10 else "--all"
        return (
            f"Unfinished tasks come first (rule 8): {listing(owed)}. "
            f'Read STATE.md, then run: hguard defer {which} --reason "why not now"'
        )
    return _instruction(task, task.step or task.steps[-1])


def _instruction(task: Task, step: str) -> str:
    if step == task.steps[-1]:
        return f"The last step is {step}. When the work is ready, run: {DONE}"
    return f"Do {step} now, then run: hguard advance {step}"
