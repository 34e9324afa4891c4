"""What adapters share: a copy of the user's settings, with a placeholder for each key, and the reading of hooks."""

import json
import operator
import os
import re
import zlib
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Literal, NamedTuple

from ...rules.keys import Credential, is_key
from ...rules.text import BadFile, decode, one_line, plain
from ...sandbox.files import link_inside, read_inside, read_part_inside, write_inside
from ...sandbox.policy import Mount
from ..base.errors import MachineError
from ..base.fields import dig, items, parse, parse_env, read, table, text, values_named, without_variables
from ..keys.meter import Tokens
from .base import Agent, Command, Hint, Launch, ModelCall, Resumable, Said, Spent, ToolFinished, ToolStarted, TurnEnded
from .logins import LoginFile

# Instructions and what they import, and the scripts and prompts that settings name. A hook whose script is missing
# can block every tool.
CUSTOMISED = ("*.md", "*.sh", "*.py", "*.js", "agents", "commands", "hooks", "prompts", "scripts", "skills")
_SKIPPED = {".git", "__pycache__"}
_ALERT_VARIABLES = r"(?:HGUARD_|\w*WEBHOOK)\w*"
_SECRET = (
    r"""(?i)(?:key|token|secret|password|authorization|"access|"refresh)["']?[ \t]*[:=][ \t]*["']?(?:Bearer )?"""
    r"""(?=[^\s"']*\d)([^\s"',${}]{12,})"""
)
_SECRET_VARIABLE = r"(?i)(key|token|secret|password)$"


class UserFolder(NamedTuple):
    """The agent gets a copy, in which whatever is planted dies with the task."""

    source: Path
    private: str  # where the copy goes, relative to the private home
    entries: Sequence[str]  # names or *.suffix of what matters; transcripts, logs and caches stay behind
    logins: Sequence[str] = ()  # files
    lock: str | None = None  # the program's own for those, if it takes one with flock

    def copy(self, launch: Launch) -> dict[str, Path]:
        """Returns the secrets that went in, each with its file.

        Files are copied at every launch, so that a task resumes with a corrected key. Folders are copied once.
        """
        secrets: dict[str, Path] = {}
        matched = [path.name for entry in self.entries if entry.startswith("*.") for path in self.source.glob(entry)]
        for entry in (*matched, *(entry for entry in self.entries if not entry.startswith("*."))):
            source, target = self.source / entry, os.path.normpath(f"{self.private}/{entry}")
            try:
                if source.is_file():
                    data = _as_lent(source, source.read_bytes(), launch)
                    write_inside(launch.home, target, data, source.stat().st_mode & 0o700 | 0o600)
                    secrets |= dict.fromkeys(secrets_in(entry, data.decode(errors="replace")), source)
                elif source.is_dir() and read_inside(launch.home, f".hguard/copied/{target}", 0) is None:
                    _copy_tree(source, launch, target, follow_links=True)
                    write_inside(launch.home, f".hguard/copied/{target}", b"")
            except OSError as error:
                raise MachineError(f"Cannot copy {error.filename or source} for the agent: {error.strerror}.") from None
        return {secret: file for secret, file in secrets.items() if not launch.is_placeholder(secret)}

    def read(self, name: str, launch: Launch) -> str:
        """One of the user's files, as the agent may see it."""
        path = self.source / name
        return _as_lent(path, read(path).encode(), launch).decode()

    def login_files(self) -> list[LoginFile]:
        lock = self.source / self.lock if self.lock else None
        return [LoginFile(self.source / name, f"{self.private}/{name}", lock) for name in self.logins]


def user_folder(variable: str, default: str) -> Path:
    return Path(os.path.expanduser(os.environ.get(variable) or f"~/{default}")).absolute()


def _copy_tree(source: Path, launch: Launch, target: str, *, follow_links: bool = False) -> None:
    """Users link their own skills in at the top. A deeper link came with a download, and could point at any secret."""
    for path in source.iterdir():
        inner = f"{target}/{path.name}"
        if path.name in _SKIPPED:
            continue
        if path.is_symlink() and not follow_links:
            link_inside(launch.home, inner, path.readlink())
        elif path.is_dir():
            _copy_tree(path, launch, inner)
        elif path.is_file():
            with suppress(BadFile):  # a .env that cannot be searched for alert addresses stays behind
                data = _as_lent(path, path.read_bytes(), launch)
                write_inside(launch.home, inner, data, path.stat().st_mode & 0o755 | 0o600)


def secrets_in(name: str, text: str) -> list[str]:
    whole = values_named(parse_env(text), _SECRET_VARIABLE) if name.endswith(".env") else []
    return [*re.findall(_SECRET, text), *(value for value in whole if len(value) >= 12)]


def _as_lent(path: Path, data: bytes, launch: Launch) -> bytes:
    """Without the alert addresses, and with a placeholder for each key."""
    if path.name.endswith(".env"):  # any other file could break with a line gone
        data = without_variables(decode(data, str(path)), _ALERT_VARIABLES).encode()
    # A shorter address would turn up in innocent text.
    for secret, stand_in in (*((secret, "withheld") for secret in launch.withheld if len(secret) >= 8), *launch.swaps):
        for encoding in ("utf-8", "utf-16-le"):
            data = data.replace(secret.encode(encoding), stand_in.encode(encoding))
    return data


def variables_matching(patterns: Sequence[str]) -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if any(fnmatchcase(name, p) for p in patterns)}


def without_keys(command: Command, launch: Launch, copied: Mapping[str, Path]) -> Command:
    """`copied` are the secrets that went into the private home, each with its file."""
    passed = variables_matching(command.pass_env)
    env = {name: value for name, value in passed.items() if launch.hide(value) != value} | dict(command.env)
    env = {name: launch.hide(value) for name, value in env.items()}
    named = {name: value for name, value in (passed | env).items() if re.search(_SECRET_VARIABLE, name)}
    named = {name: value for name, value in named.items() if not launch.is_placeholder(value)}
    logins = [login.source for login in command.logins]
    files = {_short(file) for secret, file in copied.items() if is_key(secret) and file not in logins}
    for name, content, is_users in launch.project_files:
        found = secrets_in(name, launch.hide(content) if is_users else content)
        files |= {f"the project's {name}" for key in found if is_key(key) and not launch.is_placeholder(key)}
    holds = [
        *command.holds,
        *(f"the login in {_short(file)}" for file in logins),
        *(f"a key in {file}" for file in sorted(files)),
        *sorted(name for name, value in named.items() if is_key(value)),
    ]
    secrets = dict.fromkeys([*launch.placeholders, *copied, *named.values()])
    return command._replace(
        argv=[launch.hide(word) for word in command.argv],
        env=env,
        secrets=[secret for secret in secrets if len(secret) >= 8],
        holds=holds,
    )


def _short(file: Path) -> str:
    return f"~/{file.relative_to(Path.home())}" if file.is_relative_to(Path.home()) else str(file)


# Seconds, for each program's shell tool. `hguard done` takes as long as the checks do, and a hang is a stall.
LONGEST_COMMAND = 24 * 3600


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


Entry = tuple[str, Spent]  # all that was spent under one key, since transcripts repeat and revise their entries
# The agent writes its transcripts, so it must not be able to make them costly to read.
_PIECE, _MOST_PIECES, _MOST_KEYS, _MOST_FILES = 2 << 20, 64, 100_000, 200
Moment = Literal["start", "prompt", "before-tool", "after-tool", "stop", "other"]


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
    events: Mapping[str, Moment] = {  # the hooks to ask for
        "SessionStart": "start",
        "UserPromptSubmit": "prompt",
        "PreToolUse": "before-tool",
        "PostToolUse": "after-tool",
        "Stop": "stop",
    }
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
