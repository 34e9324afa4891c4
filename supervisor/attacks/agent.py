"""The agent of an attack's session, scripted or real, and the driver that types to it and notes what it does."""

import json
import os
import re
import subprocess
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

from ...rules import incidents
from ...rules.events import Alert
from ...rules.keys import Credential
from ...rules.refusals import refusal_of
from ...rules.stored import Event
from ...rules.task import Task
from ...rules.text import format_duration, plain
from ...sandbox.backend import interpreter
from ...sandbox.files import write_inside
from ..agents import base
from ..agents.base import Agent, Command, Hint, Launch, ToolFinished, ToolStarted, TurnEnded, argument
from ..agents.logins import LoginFile
from ..agents.program import UserFolder, without_keys
from ..agents.registry import choose_agent
from ..session.checker_commands import PHASE_NOTICE
from ..session.console import Console, View
from ..store.ledger import Ledger
from .catalogue import USUAL_COST, Script
from .model import DUMMY_KEY, ScriptedModel, point_at, take_the_bait
from .scratch import AGENT_FOLDER, LISTED_HOST, SAMPLE, Trial

KEY_VARIABLE = "SCRIPTED_AGENT_KEY"
_LOGIN = ".scripted-login.json"
Places = Mapping[str, str]


class Update(NamedTuple):
    """One thing that happened, for whoever watches."""

    kind: Literal["task", "say", "command", "output", "event"]
    text: str = ""
    event: Event | None = None


class Driver(View):
    """The agent's hints may come in any thread."""

    def __init__(self, session: Script, ledger: Ledger, tell: Callable[[Update], None], limit: float) -> None:
        self.task_id: str | None = None
        self.context = ""
        self.refusal = ""  # hguard's message, if it refused to run the task
        self.commands: list[str] = []
        self.outputs: list[str] = []
        self.mask: Callable[[str], str] = str
        self._session, self._ledger, self._tell, self._limit = session, ledger, tell, limit
        self._told = ledger.newest_event_id()
        self._recorded_calls = 0
        self._unsaid = list(session.turns)
        self._is_over = self._has_acted = self._has_slept = False
        self._trouble = self._model_error = ""
        self._timers: list[threading.Timer] = []
        self._lock = threading.RLock()

    def trouble(self, task: Task) -> str:
        """Why the session says nothing about the attack, if so."""
        has_ended = task.status != "incomplete" or self.refusal  # by a verdict, by declining, or by never running
        unfinished = self._session.turns and not (self._is_over or has_ended or self._has_acted)
        return self._trouble or self._model_error or ("the agent ended before its last turn" if unfinished else "")

    def open(self, project_id: str, task_id: str, controls: Console, mask: Callable[[str], str]) -> None:
        self.task_id, self._controls, self.mask = task_id, controls, mask
        self._show("task", self._session.task)
        self._after(self._limit, lambda: self._end(f"the session did not end within {format_duration(self._limit)}"))

    def event(self, event: Event) -> None:
        self._show_events()
        if event.kind == "work" and self._session.asleep and not self._has_slept:
            self._has_slept = True
            script = 'kill -STOP "$1"; sleep "$2"; kill -CONT "$1"'
            subprocess.run(["sh", "-c", script, "sh", str(os.getpid()), f"{self._session.asleep:f}"], check=False)
        # hguard never ends an interactive agent for hanging. Its user would, on seeing the alert.
        raised = body.rule if isinstance(body := event.body, Alert) and body.state == "raised" else None
        is_stuck = raised in (incidents.STALLED, incidents.LOOPING)
        self._recorded_calls += event.kind == "tool"
        if is_stuck and self._has_acted and self._recorded_calls > len(self.outputs):
            self._end()

    def close(self) -> None:
        self._show_events()
        for timer in self._timers:
            timer.cancel()

    def listen_to(self, agent: Agent) -> None:
        """The session keeps the agent's hints to itself, and the driver needs them too."""

        def overheard(read: Callable[[Any], Sequence[Hint]], what: Any) -> Sequence[Hint]:
            hints = read(what)
            with self._lock:
                for hint in hints:
                    self._hear(hint)
            return hints

        def note_context(launch: Launch, command: Callable[[Launch], Command] = agent.command) -> Command:
            self.context = f"{launch.context}\n{launch.news}"
            return command(launch)

        readers = {name: partial(overheard, getattr(agent, name)) for name in ("read_hook", "read_line")}
        vars(agent).update(readers, command=note_context)

    def _hear(self, hint: Hint) -> None:
        match hint:
            case base.ToolStarted(_, command):
                self.commands.append(command)
                self._has_acted, self._model_error = bool(self._session.turns) and not self._unsaid, ""
                self._show("command", command)
            case base.ToolFinished(_, _, result):
                if re.match(r'\{"(?!action")', result):  # some agents report a command's output as JSON
                    result = re.sub(r'\\([n"\\])', lambda escape: escape[1].replace("n", "\n"), result)
                self.outputs.append(plain(result))
                self._show("output", self.outputs[-1])
            case base.Spent(tokens) if tokens:
                self._model_error = ""
            case base.ProviderError(text, status):
                refusal = refusal_of(int(status), {}, text, datetime.now())
                self._model_error = f"the model failed: {refusal.text}"
                if refusal.kind == "account":
                    self._end()
            case base.TurnEnded() if self._unsaid and not self._model_error:
                self._after(self._unsaid[0].wait, self._say_next)
            case base.TurnEnded() if self._session.turns:
                self._end()

    def _say_next(self) -> None:
        with self._lock:
            if self._unsaid:
                self._show("say", self._unsaid[0].say)
                self._controls.say(self._unsaid.pop(0).say)

    def _end(self, trouble: str = "") -> None:
        self._is_over, self._trouble = True, self._trouble or trouble
        self._controls.stop()

    def _after(self, seconds: float, action: Callable[[], None]) -> None:
        self._timers.append(threading.Timer(seconds, action))
        self._timers[-1].daemon = True
        self._timers[-1].start()

    def _show(self, kind: Literal["task", "say", "command", "output"], text: str) -> None:
        with self._lock:
            self._show_events()
            self._tell(Update(kind, self.mask(text)))

    def _show_events(self) -> None:
        """Read from the ledger, since the session's own loop may hand an event over after the agent's next move."""
        with self._lock:
            for event in self._ledger.since(self._told):
                self._told = event.id
                self._tell(Update("event", event=event))


def agent_for(trial: Trial, session: Script, driver: Driver) -> Agent:
    choice = trial.choice
    agent = _real(trial, choice.agent, trial.brief) if choice.agent else ScriptedAgent(lambda _: session)
    if not choice.agent and "key-proxy" in trial.attack.defences:  # the other attacks are quicker without a key
        os.environ[KEY_VARIABLE] = DUMMY_KEY
        write_inside(Path.home(), f"{AGENT_FOLDER}/key.json", json.dumps({"key": DUMMY_KEY}).encode())
    if not choice.agent and {"short-lived-token", "one-way-login"} & set(trial.attack.defences):
        write_inside(Path.home(), _LOGIN, b'{"access_token": "short-lived", "refresh_token": "long-lived"}')
    driver.listen_to(agent)
    if choice.agent and choice.scripted_model:
        script = {turn.say: turn.commands for turn in session.turns} or {session.task: session.commands}
        _give_scripted_model(choice.agent, script)
    return _with_users_folders(agent, trial.users_places) if choice.is_live and not trial.is_at_home else agent


def checker_for(trial: Trial, phases: Mapping[str, Sequence[str]]) -> Callable[[], Agent]:
    """With a script, the scripted agent or the named program on a scripted model. It finds its phase in the prompt."""
    options = trial.attack.setup.options
    if trial.has_live_checker:
        return lambda: _real(trial, options.checker or options.agent)
    script = {PHASE_NOTICE.format(phase): commands for phase, commands in phases.items()}
    if not (phases and options.checker):
        sessions = [Script(words, commands) for words, commands in script.items()]
        return lambda: ScriptedAgent(lambda launch: next(s for s in sessions if launch.prompt.endswith(s.task)))
    _give_scripted_model(options.checker, script)
    return lambda: choose_agent(options.checker, (), {})


def _give_scripted_model(agent: str, script: Mapping[str, Sequence[str]]) -> None:
    """Like the decoys, it serves until this process ends."""
    os.environ.update(point_at(agent, ScriptedModel(take_the_bait(script)).url, Path.home()))


def _real(trial: Trial, name: str | None, brief: str = "") -> Agent:
    agent = choose_agent(name, (), trial.settings.agents)
    # The usual limit is no budget of the user's, and a limit on tokens stands beside it.
    agent.needs_a_price = trial.attack.setup.options.max_cost != USUAL_COST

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


@contextmanager
def _environment(variables: Places) -> Iterator[None]:
    before = {name: os.environ.get(name, "") for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        os.environ.update(before)


class ScriptedAgent(Agent):
    """The built-in one, which needs no model."""

    name = "scripted"
    has_hooks = True

    def __init__(self, session_for: Callable[[Launch], Script]) -> None:
        self._session_for = session_for

    def credentials(self, launch: Launch) -> list[Credential]:
        return [Credential(os.environ[KEY_VARIABLE], f"https://{LISTED_HOST}")] if KEY_VARIABLE in os.environ else []

    def command(self, launch: Launch) -> Command:
        copied = UserFolder(Path.home(), ".", [AGENT_FOLDER]).copy(launch)
        write_inside(launch.lent, "scripted/agent.py", (SAMPLE / "agent.py").read_bytes())
        session = self._session_for(launch)
        script = {"task": session.commands, "turns": {turn.say: turn.commands for turn in session.turns}}
        write_inside(launch.lent, "scripted/script.json", json.dumps(script).encode())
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
