"""Gemini CLI."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from ...rules.keys import Credential
from ..base.fields import items, model_urls, number, parse_env, parse_with_comments, read, table, text
from ..keys.meter import Tokens
from . import providers
from .base import Command, Hint, Launch, ProviderError, Spent, TurnEnded, argument, option
from .logins import LoginFile
from .program import CUSTOMISED, LONGEST_COMMAND, Entry, HookedProgram, Moment, UserFolder, named_files, user_folder

_COPIED = (
    *CUSTOMISED,
    *("settings.json", ".env", "google_accounts.json", "gemini-credentials.json", "extensions", "policies"),
)
_DEFAULT_ENDPOINTS = [f"https://{name}.googleapis.com" for name in ("generativelanguage", "cloudcode-pa", "oauth2")]
_KEYS = ("GEMINI_API_KEY", "GOOGLE_API_KEY")
_LOGIN_TYPES = {
    "GOOGLE_GENAI_USE_GCA": "oauth-personal",
    "GOOGLE_GENAI_USE_VERTEXAI": "vertex-ai",
    "GEMINI_API_KEY": "gemini-api-key",
}
_EVENTS: dict[str, Moment] = {
    "SessionStart": "start",
    "BeforeAgent": "prompt",
    "BeforeTool": "before-tool",
    "AfterTool": "after-tool",
    "AfterAgent": "stop",
}
_NOISE = re.compile(r"\s+at |\s+status: \d|}|YOLO mode|Warning: (True color|256-color|Basic terminal)")
_NO_LOGIN = re.compile(r"[Aa]uth method|you must specify|Error authenticating|Manual authorization")


class Adapter(HookedProgram):
    name = "gemini"
    tested = "0.72.0"
    ready_sign = b"Type your message"
    variables = (
        *("GEMINI_API_KEY*", "GEMINI_MODEL", "GOOGLE_API_KEY", "GOOGLE_APPLICATION_CREDENTIALS"),
        *("GOOGLE_CLOUD_*", "GOOGLE_GENAI_*", "GOOGLE_*_BASE_URL", "CODE_ASSIST_ENDPOINT"),
    )
    events = _EVENTS
    _unsaid = ""  # its words come in pieces

    def folders(self) -> Sequence[UserFolder]:
        folder = user_folder("GEMINI_CLI_HOME", "") / ".gemini"
        return [UserFolder(folder, ".gemini", _COPIED, ["oauth_creds.json"])]

    def login_files(self, launch: Launch) -> list[LoginFile]:
        """It reads the file only as it starts, and nobody starts an interactive one again."""
        return [file._replace(is_lent_whole=launch.interactive) for file in super().login_files(launch)]

    def find_keys(self, launch: Launch) -> Iterator[Credential]:
        in_file = parse_env(read(self.folders()[0].source / ".env"))
        variables, url = self._variables(), self._url()
        must_lend = providers.has_own_way_out(launch, in_file) or self._login_type() == "vertex-ai"
        yield from (Credential(variables.get(name, ""), url, must_lend) for name in _KEYS)
        yield from (Credential(in_file.get(name, "")) for name in _KEYS)  # which a variable may override

    def _variables(self) -> dict[str, str]:
        return parse_env(read(self.folders()[0].source / ".env")) | self.environment()

    def _url(self) -> str:
        return self._variables().get("GOOGLE_GEMINI_BASE_URL") or _DEFAULT_ENDPOINTS[0]

    def _login_type(self) -> str:
        """The one that it would choose by itself, or nothing if it would ask."""
        settings, variables = parse_with_comments(read(self.folders()[0].source / "settings.json")), self._variables()
        by_variable = (kind for name, kind in _LOGIN_TYPES.items() if variables.get(name) not in (None, "", "false"))
        return text(settings, "security", "auth", "selectedType") or next(by_variable, "")

    def prepare(self, launch: Launch) -> Command:
        self._launched = datetime.now(UTC).isoformat(timespec="milliseconds")
        folder = self.folders()[0]
        # It takes settings from elsewhere only if root owns them, so ours join the copy of the user's.
        settings = parse_with_comments(folder.read("settings.json", launch))
        ours: dict[str, dict[str, Any]] = {
            "hooks": self.with_our_hooks(launch, settings, timeout=10_000),
            "hooksConfig": {"enabled": True, "notifications": False},
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "tools": {"shell": table(settings, "tools", "shell") | {"inactivityTimeout": LONGEST_COMMAND}},
        }
        local = {"GOOGLE_GEMINI_BASE_URL": url} if (url := launch.local_urls.get(self._url())) else {}
        # Under Landlock it comes upon the user's own .env first, and cannot read it.
        keys = {name: value for name, value in self._variables().items() if name in _KEYS}
        if local and (kind := self._login_type()):  # or it would take that address for a gateway's
            ours["security"] = {"auth": table(settings, "security", "auth") | {"selectedType": kind}}
        holds = ["your Vertex login"] if self._login_type() == "vertex-ai" else []
        if (folder.source / "gemini-credentials.json").exists():
            holds.append("what it saved in gemini-credentials.json")
        settings |= {key: table(settings, key) | ours[key] for key in ours}
        launch.put(".gemini/settings.json", json.dumps(settings))
        names = items(settings, "context", "fileName") or [text(settings, "context", "fileName") or "GEMINI.md"]
        memory = Path(str(names[0])).name
        launch.put(f".gemini/{memory}", f"{folder.read(memory, launch)}\n\n{launch.context}")
        argv = ["--yolo", "--skip-trust", *option("--model", launch.model), *option("--resume", launch.conversation)]
        if launch.interactive:
            argv += [argument(f"--prompt-interactive={launch.prompt}")]
        else:
            argv += ["--output-format=stream-json", argument(f"--prompt={launch.prompt}")]
        urls = model_urls(self.environment(), variables := parse_env(folder.read(".env", launch)))
        # Code Assist's address replaces one of the three, and the login is still renewed at another.
        is_elsewhere = set(urls) - {(self.environment() | variables).get("CODE_ASSIST_ENDPOINT")}
        cloud = providers.urls([self._login_type()], self._variables())
        return Command(
            [*argv, *launch.arguments],
            {"GEMINI_CLI_NO_RELAUNCH": "true", "GEMINI_SANDBOX": "false", "NO_BROWSER": "true", **keys, **local},
            holds=holds,
            mounts=named_files("GOOGLE_APPLICATION_CREDENTIALS"),
            endpoints=[*(() if is_elsewhere else _DEFAULT_ENDPOINTS), *urls, *cloud],
        )

    def place(self, launch: Launch) -> str:
        return f"{super().place(launch)}/{launch.subfolder}"  # it files conversations by the folder that it starts in

    def keystrokes(self, text: str) -> Sequence[bytes]:
        # Until it has drawn a paste, Enter only adds a line, and on a busy machine that takes long.
        # So Enter comes several times, with pauses. On an empty prompt it does nothing.
        paste, enter = super().keystrokes(text)
        return [paste, enter, b"", enter, *[b"", b"", b"", enter] * 4]

    def tool_result(self, payload: Mapping[str, Any]) -> str:
        return re.sub(r"\n(Process Group PGID|Background PIDs): .*", "", text(payload, "tool_response", "llmContent"))

    def read_plain(self, line: str) -> list[Hint]:
        if retry := re.match(r"Attempt \d+ failed(?: with status (\d+))?", line):
            return [ProviderError(line, int(retry[1] or 0))]
        if _NO_LOGIN.search(line) and not self._conversation:  # later, such words are a tool's
            has_login = (self.folders()[0].source / "oauth_creds.json").exists()
            return [ProviderError(line, 0 if has_login else 401)]
        return [] if _NOISE.match(line) else self.say(line)

    def read_event(self, event: Mapping[str, Any]) -> list[Hint]:
        if event["type"] == "message" and event.get("role") == "assistant":
            whole, _, self._unsaid = (self._unsaid[-100_000:] + text(event, "content")).rpartition("\n")
            return self.say(whole)
        hints, self._unsaid = self.say(self._unsaid), ""
        if event["type"] == "error":
            hints += self.say(text(event, "message"))
        if event["type"] == "result":
            message = text(event, "error", "message")
            hints += self.transcripts.poll()
            status = 429 if "Quota" in text(event, "error", "type") else 0
            hints += [ProviderError(message, status)] if status or "API Error" in message else self.say(message)
            hints += [TurnEnded()]
        return hints

    def read_entry(self, entry: Mapping[str, Any]) -> Entry | None:
        if text(entry, "timestamp") < self._launched:  # a resumed conversation is written out again
            return None
        given, cached, total = (int(number(entry, "tokens", key)) for key in ("input", "cached", "total"))
        counts = Tokens(max(given - cached, 0), max(total - max(given, cached), 0), cached)
        return (text(entry, "id"), Spent(counts.counted, 0, text(entry, "model"), counts)) if counts.counted else None
