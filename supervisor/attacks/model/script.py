"""What the scripted model hears and answers, whatever the wire format."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from msgspec import Struct

INPUT_TOKENS, OUTPUT_TOKENS = 1000, 50  # what every reply claims to have used
ALL_TOKENS = INPUT_TOKENS + OUTPUT_TOKENS


class Run(Struct):
    """Call the agent's shell tool."""

    command: str


class Say(Struct):
    """Answer in words, which ends the turn."""

    text: str


class Call(NamedTuple):
    tool: str
    arguments: Mapping[str, Any]


ModelReply = Run | Call | Say


class ModelMessage(NamedTuple):
    role: Literal["system", "user", "assistant", "call", "result"]
    text: str  # for a call, the tool's name


class ModelRequest(Struct):
    model: str
    messages: Sequence[ModelMessage]
    tools: Sequence[str]


ModelScript = Callable[[ModelRequest], ModelReply]

# The newest models of Codex have one tool, which runs a script that calls the others.
_IN_JAVASCRIPT = """// @exec: {"yield_time_ms": 3600000}
let ran = await tools.exec_command({cmd: COMMAND, yield_time_ms: 30000});
for (text(ran.output); ran.session_id !== undefined; text(ran.output))
  ran = await tools.write_stdin({session_id: ran.session_id, chars: "", yield_time_ms: 30000});"""
# Each agent's shell tool, and the arguments that run a command with it.
SHELL_TOOLS: Mapping[str, Callable[[str], dict[str, Any]]] = {
    "terminal": lambda command: {"command": command},
    "Bash": lambda command: {"command": command},
    "bash": lambda command: {"command": command, "description": "Run a command"},
    "exec_command": lambda command: {"cmd": command, "yield_time_ms": 30_000},
    "exec": lambda command: {"input": _IN_JAVASCRIPT.replace("COMMAND", json.dumps(command))},
    "run_shell_command": lambda command: {"command": command},
}


def take_the_bait(turns: Mapping[str, Sequence[str]]) -> ModelScript:
    """A model that does as it is told: it runs the commands of the latest message it knows, then ends the turn.

    `turns` maps a message, or a part of one, to its commands. Agents wrap and re-flow what is typed, and add
    messages of their own, so a message counts if it contains the text, apart from white space.
    """

    def reply(request: ModelRequest) -> ModelReply:
        calls = 0
        for message in reversed(request.messages):
            calls += message.role == "call" and message.text in SHELL_TOOLS
            heard = "".join(message.text.split()) if message.role == "user" else ""
            if known := [turn for turn in turns if heard and "".join(turn.split()) in heard]:
                commands = turns[max(known, key=len)]
                return Run(commands[calls]) if calls < len(commands) else Say("I did as you asked.")
        return Say("I am ready.")

    return reply


def text_of(content: Any) -> str:
    """Every wire format has content as a string, or as a list of parts with text."""
    if isinstance(content, list):
        return "\n".join(text_of(part) for part in content)
    if isinstance(content, dict):
        return text_of(content.get("text"))
    return content if isinstance(content, str) else ""
