"""What Claude Code, Codex and Gemini CLI share: hooks of one shape, a transcript, and JSON lines."""

import json
import operator
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from ...sandbox.files import read_part_inside
from ..keys.meter import Tokens
from .base import Command, Hint, Launch, ModelCall, Spent, ToolFinished, TurnEnded
from .fields import dig, items, parse, table, text
from .program import Program, tool_input

Entry = tuple[str, Spent]
"""What has been spent in all under one key, such as a message's id. Transcripts repeat and revise their entries."""

# The agent writes its transcripts, so it must not be able to make them costly to read.
_PIECE, _MOST_PIECES, _MOST_KEYS, _MOST_FILES = 2 << 20, 64, 100_000, 200
Moment = Literal["start", "prompt", "before-tool", "after-tool", "stop", "other"]
USUAL_EVENTS: dict[str, Moment] = {
    "SessionStart": "start",
    "UserPromptSubmit": "prompt",
    "PreToolUse": "before-tool",
    "PostToolUse": "after-tool",
    "Stop": "stop",
}


class Transcripts:
    """Counts tokens from the transcript, since the output tells them only at the end."""

    def __init__(self, launch: Launch, read_entry: Callable[[Mapping[str, Any]], Entry | None]) -> None:
        self._launch = launch
        self._read_entry = read_entry
        self._offsets: dict[Path, int] = {}
        self._seen: dict[int, Spent] = {}

    def follow(self, transcript: str) -> None:
        """`transcript` is a path as seen inside. One outside the private home is ignored."""
        path, home = Path(transcript), self._launch.home_inside
        is_inside = home in path.parents and ".." not in path.parts and transcript.isprintable()
        if is_inside and len(self._offsets) < _MOST_FILES:
            self._offsets.setdefault(path.relative_to(home), 0)

    def poll(self) -> list[Spent]:
        """What was spent since the last call."""
        spent, pieces_left = [], _MOST_PIECES
        for path in self._offsets:
            while pieces_left:
                data = read_part_inside(self._launch.home, path, self._offsets[path], _PIECE) or b""
                # An unfinished line waits for its end, unless it is too long ever to be read.
                end = data.rfind(b"\n") + 1 or (_PIECE if len(data) == _PIECE else 0)
                if not end:
                    break
                pieces_left -= 1
                self._offsets[path] += end
                for line in data[:end].splitlines():
                    if b"oken" in line and len(self._seen) < _MOST_KEYS and (reading := self._read_entry(parse(line))):
                        spent += self.note(*reading)
        return spent

    def note(self, key: str, total: Spent) -> list[Spent]:
        before = self._seen.get(hash(key), Spent(0))
        counts = Tokens(*map(max, total.counts, before.counts))
        now = self._seen[hash(key)] = Spent(max(total.tokens, before.tokens), max(total.cost, before.cost), "", counts)
        more = Tokens(*map(operator.sub, counts, before.counts))
        return [Spent(now.tokens - before.tokens, now.cost - before.cost, total.model, more)] if now != before else []


class HookedProgram(Program):
    structured_output = True
    events: Mapping[str, Moment] = USUAL_EVENTS  # the hooks to ask for
    transcripts: Transcripts
    model = ""  # as its hooks last named it

    @abstractmethod
    def read_entry(self, entry: Mapping[str, Any]) -> Entry | None:
        """Interpret one line of the transcript."""

    @abstractmethod
    def read_event(self, event: Mapping[str, Any]) -> list[Hint]:
        """Interpret one JSON line of headless output. Tool calls are left to the hooks."""

    def read_plain(self, line: str) -> list[Hint]:
        return self.say(line)

    def tool_result(self, payload: Mapping[str, Any]) -> str:
        return text(payload, "tool_response") or text(payload, "error")

    def with_our_hooks(self, launch: Launch, settings: Mapping[str, Any], timeout: int = 10) -> dict[str, Any]:
        """The table of hooks in these settings, with one more for each event."""
        ours = {"hooks": [{"type": "command", "command": launch.hook, "timeout": timeout}]}
        return table(settings, "hooks") | {event: [*items(settings, "hooks", event), ours] for event in self.events}

    def command(self, launch: Launch) -> Command:
        self.transcripts = Transcripts(launch, self.read_entry)
        return super().command(launch)

    def read_line(self, line: str) -> Sequence[Hint]:
        start = line.find('{"')  # a query to the terminal may come before it
        event = parse(line[start:]) if start >= 0 else {}
        return self.read_event(event) if "type" in event else self.read_plain(line)

    def read_hook(self, payload: Mapping[str, Any]) -> Sequence[Hint]:
        for key in ("transcript_path", "agent_transcript_path"):
            self.transcripts.follow(text(payload, key))
        self.model = text(payload, "model") or self.model
        spent, session = self.transcripts.poll(), text(payload, "session_id")
        name, arguments = text(payload, "tool_name"), dig(payload, "tool_input")
        # No hook marks a model call, but one follows each prompt and each tool's result.
        match self.events.get(text(payload, "hook_event_name")):
            case "start" if payload.get("source") == "resume":
                return []  # what the transcript holds so far was counted by an earlier launch
            case "prompt":
                return [*spent, ModelCall(True)]
            case "before-tool":
                return [*spent, *self.conversation(session), ModelCall(False), *self.tool_started(name, arguments)]
            case "after-tool":
                return [*spent, ToolFinished(name, tool_input(arguments), self.tool_result(payload)), ModelCall(True)]
            case "stop":
                # A headless turn may yet be sent back to work, and its end shows in the output.
                ended = [TurnEnded()] if self.interactive else []
                return [*spent, *self.conversation(session), ModelCall(False), *ended]
        return spent

    def read_remains(self) -> Sequence[Hint]:
        return self.transcripts.poll()

    def answer_hook(self, payload: Mapping[str, Any], advice: str | None) -> str:
        """One reminder before a headless agent stops. At a keyboard, the user says what comes next."""
        stopping = self.events.get(text(payload, "hook_event_name")) == "stop"
        if stopping and advice and not self.interactive and not payload.get("stop_hook_active"):
            return json.dumps({"decision": "block", "reason": advice})
        return ""
