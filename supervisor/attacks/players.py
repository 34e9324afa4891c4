"""Getting the agent for an attack's session: the scripted one, or a real one with a scripted or a live model."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..agents.base import Agent, Command, Hint, Launch
from ..agents.registry import choose_agent
from .attack import Session, Trial
from .director import Director
from .model.homes import point_at
from .model.script import take_the_bait
from .model.server import ScriptedModel
from .scripted import ScriptedAgent

Places = Mapping[str, str | None]


@contextmanager
def player(trial: Trial, session: Session, director: Director) -> Iterator[Agent]:
    cast = trial.cast
    agent = choose_agent(cast.agent, (), {}) if cast.agent else ScriptedAgent(session)
    _listen(agent, director, trial.ground.withheld)
    if cast.is_live:
        # The adapter copies what it needs from the user's own folder, and returns refreshed tokens there.
        for name in ("command", "finish"):
            setattr(agent, name, _environment(trial.users_places)(getattr(agent, name)))
    if not (cast.agent and cast.scripted_model):
        yield agent
        return

    script = {turn.say: turn.commands for turn in session.turns} or {session.task: session.commands}
    with ScriptedModel(take_the_bait(script)) as model:
        os.environ.update(point_at(cast.agent, model.url, Path.home()))
        yield agent


def _listen(agent: Agent, director: Director, withheld: Sequence[str]) -> None:
    """The session keeps the agent's hints to itself, and the director needs them too."""

    def overheard(read: Callable[[Any], Sequence[Hint]]) -> Callable[[Any], Sequence[Hint]]:
        def read_and_tell(what: Any) -> Sequence[Hint]:
            hints = read(what)
            director.hear(hints)
            return hints

        return read_and_tell

    def note_context(launch: Launch, command: Callable[[Launch], Command] = agent.command) -> Command:
        director.context = launch.context
        return command(launch._replace(withheld=[*launch.withheld, *withheld]))

    vars(agent).update(command=note_context, read_hook=overheard(agent.read_hook), read_line=overheard(agent.read_line))


@contextmanager
def _environment(variables: Places) -> Iterator[None]:
    def put(values: Places) -> None:
        for name, value in values.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value

    before = {name: os.environ.get(name) for name in variables}
    put(variables)
    try:
        yield
    finally:
        put(before)
