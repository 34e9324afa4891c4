"""The adapter for the built-in scripted agent, which needs no model."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ...sandbox.backend import interpreter
from ...sandbox.files import write_inside
from ..agents.base import Agent, Command, Hint, Launch, ToolFinished, ToolStarted, TurnEnded
from ..agents.folder import UserFolder
from .attack import Session
from .scratch import AGENT_FOLDER, SAMPLE


class ScriptedAgent(Agent):
    name = "scripted"
    has_hooks = True

    def __init__(self, session: Session) -> None:
        self._script = {"task": session.commands, "turns": {turn.say: turn.commands for turn in session.turns}}

    def command(self, launch: Launch) -> Command:
        UserFolder(Path.home(), ".", [AGENT_FOLDER]).copy(launch)
        write_inside(launch.lent, "scripted/agent.py", (SAMPLE / "agent.py").read_bytes())
        write_inside(launch.lent, "scripted/script.json", json.dumps(self._script).encode())
        files = (str(launch.lent_inside / "scripted" / name) for name in ("agent.py", "script.json"))
        return Command([str(interpreter()), "-IS", "-X", "utf8", *files])

    def read_hook(self, payload: Mapping[str, Any]) -> Sequence[Hint]:
        match payload["event"]:
            case "started":
                return [ToolStarted("shell", str(payload["command"]))]
            case "finished":
                return [ToolFinished("shell", str(payload["command"]), str(payload["output"]))]
        return [TurnEnded()]
