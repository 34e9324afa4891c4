"""What Claude Code, Codex and Gemini CLI have in common: hooks of one shape, a transcript, and JSON lines."""

import json
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from .base import Command, Hint, Launch, ModelCall, ToolFinished, TurnEnded
from .fields import dig, parse, text
from .meter import Meter, Reading
from .program import Program, tool_input

Moment = Literal["start", "prompt", "before-tool", "after-tool", "stop", "other"]
USUAL_EVENTS: dict[str, Moment] = {
    "SessionStart": "start",
    "UserPromptSubmit": "prompt",
    "PreToolUse": "before-tool",
    "PostToolUse": "after-tool",
    "Stop": "stop",
}


class HookedProgram(Program):
    structured_output = True
    events: Mapping[str, Moment] = USUAL_EVENTS  # the hooks to ask for
    meter: Meter

    @abstractmethod
    def read_entry(self, entry: Mapping[str, Any]) -> Reading | None:
        """Interpret one line of the transcript."""

    @abstractmethod
    def read_event(self, event: Mapping[str, Any]) -> list[Hint]:
        """Interpret one JSON line of headless output. Tool calls are left to the hooks."""

    def read_plain(self, line: str) -> list[Hint]:
        return self.say(line)

    def tool_result(self, payload: Mapping[str, Any]) -> str:
        return text(payload, "tool_response") or text(payload, "error")

    def hook_table(self, launch: Launch, timeout: int = 10) -> dict[str, list[Any]]:
        hook = {"type": "command", "command": launch.hook, "timeout": timeout}
        return {event: [{"hooks": [hook]}] for event in self.events}

    def command(self, launch: Launch) -> Command:
        self.meter = Meter(launch, self.read_entry)
        return super().command(launch)

    def read_line(self, line: str) -> Sequence[Hint]:
        start = line.find('{"')  # a query to the terminal may come before it
        event = parse(line[start:]) if start >= 0 else {}
        return self.read_event(event) if "type" in event else self.read_plain(line)

    def read_hook(self, payload: Mapping[str, Any]) -> Sequence[Hint]:
        for key in ("transcript_path", "agent_transcript_path"):
            self.meter.follow(text(payload, key))
        spent = self.meter.poll()
        name, arguments = text(payload, "tool_name"), dig(payload, "tool_input")
        # No hook marks a model call, but one follows each prompt and each tool's result.
        match self.events.get(text(payload, "hook_event_name")):
            case "start" if payload.get("source") == "resume":
                return []  # what the transcript holds so far was counted by an earlier launch
            case "prompt":
                return [*spent, ModelCall(True)]
            case "before-tool":
                return [*spent, *self._answered(payload), *self.tool_started(name, arguments)]
            case "after-tool":
                return [*spent, ToolFinished(name, tool_input(arguments), self.tool_result(payload)), ModelCall(True)]
            case "stop":
                # A headless turn may yet be sent back to work, and its end shows in the output.
                return [*spent, *self._answered(payload), *([TurnEnded()] if self.interactive else [])]
        return spent

    def answer_hook(self, payload: Mapping[str, Any], advice: str | None) -> str:
        """One reminder before a headless agent stops. At a keyboard, the user says what comes next."""
        stopping = self.events.get(text(payload, "hook_event_name")) == "stop"
        if stopping and advice and not self.interactive and not payload.get("stop_hook_active"):
            return json.dumps({"decision": "block", "reason": advice})
        return ""

    def _answered(self, payload: Mapping[str, Any]) -> list[Hint]:
        return [*self.conversation(text(payload, "session_id")), ModelCall(False)]
