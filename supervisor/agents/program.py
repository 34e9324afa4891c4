"""What the adapters of the built-in agents share."""

import json
import operator
import os
import re
import zlib
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from ...rules.keys import Credential, is_key
from ...rules.text import one_line, plain
from ...sandbox.files import read_part_inside
from ...sandbox.policy import Mount
from ..base.errors import UsageError
from ..keys.meter import Tokens
from .base import (
    Agent,
    Command,
    Hint,
    Launch,
    ModelCall,
    Resumable,
    Said,
    Spent,
    ToolFinished,
    ToolStarted,
    TurnEnded,
)
from .fields import dig, items, parse, table, text
from .folder import UserFolder, variables_matching, without_keys
from .logins import LoginFile

# Seconds, for each program's shell tool. `hguard done` takes as long as the checks do, and a hang is a stall.
LONGEST_COMMAND = 24 * 3600
_ARGUMENT_LIMIT = 128 * 1024 - 100  # Linux's cap on one argument or variable, less room for a name


class Program(Agent):
    """A terminal program with a folder of its own, and hooks."""

    has_hooks = True
    variables: Sequence[str]  # the host variables it needs; wildcards allowed
    tested: str  # the version
    ready_sign: bytes  # a pattern that it prints once it takes input

    def __init__(self, program: Path) -> None:
        self.program = program
        self.interactive = False
        self._conversation: str | None = None
        self._place = ""

    @abstractmethod
    def folders(self) -> Sequence[UserFolder]:
        """The user's settings and logins."""

    @abstractmethod
    def find_keys(self, launch: Launch) -> Iterable[Credential]:
        """Wherever it would look for one. An empty key is ignored."""

    def credentials(self, launch: Launch) -> list[Credential]:
        return [credential for credential in self.find_keys(launch) if is_key(credential.key.strip())]

    @abstractmethod
    def prepare(self, launch: Launch) -> Command:
        """The arguments after the program's name, and what else is particular to it."""

    def place(self, launch: Launch) -> str:
        """The paths by which it finds a conversation again. They change with the sandbox's backend, for one."""
        return f"{launch.home_inside}:{launch.workspace}"

    def command(self, launch: Launch) -> Command:
        self.interactive = launch.interactive
        self._conversation = None
        # Asked for a conversation that it cannot find, it would exit at once, in every attempt.
        # Other rules start another too, since some models bind their earlier thinking to the system text.
        self._place = f"{zlib.crc32((self.place(launch) + launch.context).encode(errors='replace')):08x}"
        earlier, _, place = (launch.conversation or "").partition("@")
        prompt = f"{launch.news}\n{launch.prompt}" if launch.news else launch.prompt
        launch = launch._replace(prompt=prompt, conversation=earlier if place == self._place else None)
        copied = {secret: file for folder in self.folders() for secret, file in folder.copy(launch).items()}
        logins = self.login_files(launch)
        for file in logins:
            found = (secret for secret in file.lend(launch.home, launch.hide) if not launch.is_placeholder(secret))
            copied |= dict.fromkeys(found, file.source)
        command = self.prepare(launch)
        command = command._replace(
            argv=[str(self.program), *command.argv],
            pass_env=[*self.variables, *command.pass_env],
            programs=[self.program, *command.programs],
            logins=[file for file in logins if file.logins()],
        )
        return without_keys(command, launch, copied)

    def is_ready(self, output: bytes) -> bool:
        return re.search(self.ready_sign, output) is not None

    def keystrokes(self, text: str) -> Sequence[bytes]:
        # A paste, so that a line break does not send half of the message.
        return [b"\x1b[200~" + plain(text).encode() + b"\x1b[201~", b"\r"]

    def another(self) -> Agent:
        return type(self)(self.program)

    def login_files(self, launch: Launch) -> list[LoginFile]:
        return [file for folder in self.folders() for file in folder.login_files()]

    def environment(self, more: Sequence[str] = ()) -> dict[str, str]:
        """Those of its variables that are set."""
        return variables_matching([*self.variables, *more])

    def conversation(self, identifier: str) -> list[Hint]:
        """The first id of a launch; later ones are subagents'. It will be an argument, so it must look like an id.

        Call this only after the model has answered: until then there may be nothing on disk to resume.
        """
        if self._conversation or not re.fullmatch(r"\w[\w-]{0,99}", identifier, re.ASCII):
            return []
        self._conversation = identifier
        return [Resumable(f"{identifier}@{self._place}")]

    def say(self, words: str) -> list[Hint]:
        """Lines for a headless run. An interactive program draws its own."""
        return [] if self.interactive else [Said(line) for line in plain(words).strip().splitlines()]

    def tool_started(self, name: str, arguments: Any) -> list[Hint]:
        command = text(arguments, "command")
        subject = next((text(arguments, key) for key in ("file_path", "filePath", "path") if text(arguments, key)), "")
        shown = f"$ {command}" if command else f"{name} {subject or text(arguments)}"
        # Cut between words, because masking comes later and would not know half a key.
        return [ToolStarted(name, tool_input(arguments)), *self.say(re.sub(r"[!-~]+…$", "…", one_line(shown, 200)))]


def tool_input(arguments: Any) -> str:
    """For a shell tool the command alone, since the model words the description anew each time."""
    return text(arguments, "command") or text(arguments)


def named_files(*variables: str) -> list[Mount]:
    """The files that these variables name, each in its own place."""
    paths = [Path(os.environ.get(variable, "")) for variable in variables]
    return [Mount(path, path) for path in paths if path.is_absolute() and path.exists()]


def detours(launch: Launch) -> dict[str, str]:
    """For the plugin of an agent that works with many providers: which requests go to the key proxy, and where."""
    table = {"urls": dict(launch.local_urls), "placeholders": list(launch.placeholders.values())}
    return {"HGUARD_KEY_PROXY": json.dumps(table)} if launch.local_urls else {}


def argument(text: str) -> str:
    """The text, fit to be one argument or variable."""
    size = len(text.encode(errors="replace"))
    if size > _ARGUMENT_LIMIT:
        raise UsageError(
            f"The text for the agent is {size // 1024} KiB, and Linux passes at most 128 KiB in one argument. "
            "Move the long part of the task into a file of the project, and name that file in the task."
        )
    return text.replace("\0", "")


def option(flag: str, value: str | None) -> list[str]:
    return [f"{flag}={value}"] if value else []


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
