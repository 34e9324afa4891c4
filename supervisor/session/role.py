"""Who an agent is to a task, and what watches over it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from ...rules import incidents
from ...rules.incidents import Budget
from ...rules.retry import Ending, after_spending
from ...rules.task import Task
from ...sandbox.backend import Backend
from ..agents.base import Agent
from ..alerts.alarm import Alarm
from ..gate.gate import Commands
from ..settings.options import Options
from ..store.journal import Journal
from .console import Console
from .loop import Loop


class Role(NamedTuple):
    agent: Agent
    commands: Commands
    options: Options  # with the project's defaults filled in
    withheld: tuple[str, ...]  # alert addresses and secrets, to be left out of the agent's copied settings
    fallback: Agent | None = None  # which takes over at a usage limit


class Session(NamedTuple):
    journal: Journal
    alarm: Alarm
    loop: Loop
    console: Console
    at_start: Task

    @contextmanager
    def unwatched(self, backend: Backend) -> Iterator[None]:
        """Meanwhile this session's agent learns nothing of other sandboxes, even where it could see their processes."""
        with ExitStack() as stack:
            if not backend.hides_processes:
                stack.enter_context(self.console.launching)  # a new launch would not be frozen
                if terminal := self.console.terminal:
                    stack.enter_context(terminal.frozen())
            yield

    def cut_off(self, options: Options) -> Ending | None:
        """Whether the session must end, whatever the agent does."""
        task, budget = self.loop.task, Budget(tokens=options.max_tokens, cost=options.max_cost)
        spent = incidents.spent(budget, 0, task.tokens - self.at_start.tokens, task.cost - self.at_start.cost)
        return self.loop.ending or (spent and after_spending(spent))
