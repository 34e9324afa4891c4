"""Who an agent is to a task, and what watches over it."""

from collections.abc import Sequence
from typing import NamedTuple

from ...rules import incidents
from ...rules.incidents import Budget, Ending, after_spending
from ...rules.services import Service
from ...rules.task import Task
from ..agents.base import Agent
from ..alerts.courier import Alarm
from ..gate.gate import Commands
from ..settings.options import Options
from ..store.project import Journal
from .console import Console
from .loop import Loop


class Role(NamedTuple):
    agent: Agent
    commands: Commands
    options: Options  # with the project's defaults filled in
    withheld: tuple[str, ...]  # alert addresses and secrets, to be left out of the agent's copied settings
    fallback: Agent | None = None  # which takes over at a usage limit
    services: Sequence[Service] = ()
    mounted: Sequence[str] = ()  # ignored paths that are too large to copy


class Session(NamedTuple):
    journal: Journal
    alarm: Alarm
    loop: Loop
    console: Console
    at_start: Task

    def cut_off(self, options: Options) -> Ending | None:
        """Whether the session must end, whatever the agent does."""
        return self.loop.ending or self.over_budget(options, self.loop.task.tokens, self.loop.task.cost)

    def over_budget(self, options: Options, tokens: int, cost: float) -> Ending | None:
        """Given what the task has spent in all its sessions."""
        budget = Budget(tokens=options.max_tokens, cost=options.max_cost)
        spent = incidents.spent(budget, 0, tokens - self.at_start.tokens, cost - self.at_start.cost)
        return spent and after_spending(spent)
