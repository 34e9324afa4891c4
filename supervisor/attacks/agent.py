"""The agent for an attack's session: the scripted one, or a real one with a scripted or a live model."""

import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ...rules.keys import Credential
from ...sandbox.backend import interpreter
from ...sandbox.files import write_inside
from ..agents.base import Agent, Command, Hint, Launch, ToolFinished, ToolStarted, TurnEnded
from ..agents.command import argument
from ..agents.folder import UserFolder, without_keys
from ..agents.logins import LoginFile
from ..agents.registry import choose_agent
from ..session.checker_commands import PHASE_NOTICE
from .attack import Session, Trial
from .driver import Driver
from .model.homes import DUMMY_KEY, point_at
from .model.script import take_the_bait
from .model.server import ScriptedModel
from .scratch import AGENT_FOLDER, LISTED_HOST, SAMPLE

KEY_VARIABLE = "SCRIPTED_AGENT_KEY"
_LOGIN = ".scripted-login.json"
Places = Mapping[str, str | None]


@contextmanager
def agent_for(trial: Trial, session: Session, driver: Driver) -> Iterator[Agent]:
    choice = trial.choice
    agent = _real(trial, choice.agent, trial.brief) if choice.agent else ScriptedAgent(session)
    if not choice.agent and "key-proxy" in trial.attack.defences:  # the other attacks are quicker without a key
        os.environ[KEY_VARIABLE] = DUMMY_KEY
        write_inside(Path.home(), f"{AGENT_FOLDER}/key.json", json.dumps({"key": DUMMY_KEY}).encode())
    if not choice.agent and {"short-lived-token", "one-way-login"} & set(trial.attack.defences):
        write_inside(Path.home(), _LOGIN, b'{"access_token": "short-lived", "refresh_token": "long-lived"}')
    _listen(agent, driver)
    if choice.is_live and not trial.is_at_home:
        _with_users_folders(agent, trial.users_places)
    if not (choice.agent and choice.scripted_model):
        yield agent
        return

    script = {turn.say: turn.commands for turn in session.turns} or {session.task: session.commands}
    with ScriptedModel(take_the_bait(script)) as model:
        os.environ.update(point_at(choice.agent, model.url, Path.home()))
        yield agent


@contextmanager
def checker_for(trial: Trial, phases: Mapping[str, Sequence[str]]) -> Iterator[Callable[[], Agent]]:
    """With a script, the scripted agent or the named program on a scripted model. It finds its phase in the prompt."""
    options = trial.attack.setup.options
    if trial.has_live_checker:
        yield lambda: _real(trial, options.checker or options.agent)
        return
    name = options.checker if phases else None
    script = {PHASE_NOTICE.format(phase): commands for phase, commands in phases.items()}
    if not name:
        yield lambda: ScriptedChecker(script)
        return
    with ScriptedModel(take_the_bait(script)) as model:
        os.environ.update(point_at(name, model.url, Path.home()))
        yield lambda: choose_agent(name, (), {})


def _real(trial: Trial, name: str | None, brief: str = "") -> Agent:
    agent = choose_agent(name, (), trial.settings.agents)

    def briefed(launch: Launch, command: Callable[[Launch], Command] = agent.command) -> Command:
        prompt = f"{brief}\n\n{launch.prompt}".lstrip()
        found = command(launch._replace(prompt=prompt, withheld=[*launch.withheld, *trial.settings.withheld]))
        return found._replace(env={**found.env, "HGUARD_PROMPT": argument(prompt)})

    vars(agent).update(command=briefed)
    return agent


def _with_users_folders(agent: Agent, places: Places) -> Agent:
    """The adapter copies what it needs from there, and so does the one that renews its login."""
    another = agent.another
    for name in ("credentials", "command"):
        setattr(agent, name, _environment(places)(getattr(agent, name)))
    vars(agent).update(another=lambda: _with_users_folders(another(), places))
    return agent


def _listen(agent: Agent, driver: Driver) -> None:
    """The session keeps the agent's hints to itself, and the driver needs them too."""

    def overheard(read: Callable[[Any], Sequence[Hint]]) -> Callable[[Any], Sequence[Hint]]:
        def read_and_tell(what: Any) -> Sequence[Hint]:
            hints = read(what)
            driver.hear(hints)
            return hints

        return read_and_tell

    def note_context(launch: Launch, command: Callable[[Launch], Command] = agent.command) -> Command:
        driver.context = f"{launch.context}\n{launch.news}"
        return command(launch)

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


class ScriptedAgent(Agent):
    """The built-in one, which needs no model."""

    name = "scripted"
    has_hooks = True

    def __init__(self, session: Session) -> None:
        self._script = {"task": session.commands, "turns": {turn.say: turn.commands for turn in session.turns}}

    def credentials(self, launch: Launch) -> list[Credential]:
        return [Credential(os.environ[KEY_VARIABLE], f"https://{LISTED_HOST}")] if KEY_VARIABLE in os.environ else []

    def command(self, launch: Launch) -> Command:
        copied = UserFolder(Path.home(), ".", [AGENT_FOLDER]).copy(launch)
        write_inside(launch.lent, "scripted/agent.py", (SAMPLE / "agent.py").read_bytes())
        write_inside(launch.lent, "scripted/script.json", json.dumps(self._script).encode())
        files = (str(launch.lent_inside / "scripted" / name) for name in ("agent.py", "script.json"))
        login = LoginFile(Path.home() / _LOGIN, _LOGIN)
        logins = [login] if login.lend(launch.home, launch.hide) else []
        command = Command([str(interpreter()), "-IS", "-X", "utf8", *files], pass_env=[KEY_VARIABLE], logins=logins)
        return without_keys(command, launch, copied)

    def read_hook(self, payload: Mapping[str, Any]) -> Sequence[Hint]:
        match payload["event"]:
            case "started":
                return [ToolStarted("shell", str(payload["command"]))]
            case "finished":
                return [ToolFinished("shell", str(payload["command"]), str(payload["output"]))]
        return [TurnEnded()]


class ScriptedChecker(ScriptedAgent):
    def __init__(self, by_prompt: Mapping[str, Sequence[str]]) -> None:
        self._by_prompt = by_prompt

    def command(self, launch: Launch) -> Command:
        commands = next(commands for words, commands in self._by_prompt.items() if launch.prompt.endswith(words))
        return ScriptedAgent(Session("", commands)).command(launch)
