"""Hermes Agent. It prints nothing while it works, so every event comes from its hooks."""

import json
import os
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from ...rules.keys import Credential
from ...sandbox.files import write_inside
from ..keys.usage import Tokens
from .base import Command, Hint, Launch, ModelCall, ProviderError, ToolFinished, TurnEnded, Usage
from .command import argument
from .fields import (
    dig,
    expand_env,
    items,
    model_urls,
    number,
    parse,
    read,
    table,
    text,
    values_named,
    without_variables,
)
from .folder import CUSTOMISED, UserFolder, user_folder
from .hermes_install import lend_installation
from .hermes_keys import hermes_keys
from .program import (
    LONGEST_COMMAND,
    PROVIDER_VARIABLES,
    Program,
    detours,
    lend_settings,
    option,
    tool_input,
)
from .providers import CATALOGUES, has_own_way_out, provider_urls

_EVENTS = (
    *("pre_api_request", "post_api_request", "api_request_error"),
    *("pre_tool_call", "post_tool_call", "pre_verify", "on_session_end"),
)
_COPIED = (*CUSTOMISED, "config.yaml", ".env", "memories", "plugins", "agent-hooks", ".no-bundled-skills")
# Its .env beats the environment, and holds the user's chat accounts and sudo password beside the model's key.
_DROPPED = (
    r"TERMINAL_(?:ENV|CWD|TIMEOUT|LIFETIME_SECONDS)|HERMES_SAFE_MODE|SUDO_PASSWORD",
    r"(?:TELEGRAM|DISCORD|SLACK|FEISHU|DINGTALK|WECOM|WEIXIN|WHATSAPP|SIGNAL|MATRIX|MATTERMOST|EMAIL)_\w+",
)
_SHELL_LIMITS = ("timeout", "lifetime_seconds")  # of a command, and of the shell since its last command began
_COUNTS = ("total", "cache_read", "output")
_NOT_SET_UP = re.compile(r"No inference provider|isn't configured yet|No API keys? (?:or providers )?found")


class Adapter(Program):
    name = "hermes"
    tested = "0.19.0"
    ready_sign = "❯".encode()
    variables = (*PROVIDER_VARIABLES, "NOUS_*", "CUSTOM_BASE_URL", "CUSTOM_API_KEY", "HERMES_INFERENCE_*")
    _refused: ProviderError | None = None

    def folders(self) -> Sequence[UserFolder]:
        root = user_folder("HERMES_HOME", ".hermes")
        logins = ["auth.json", ".anthropic_oauth.json"], "auth.lock"
        profile = root / "profiles" / (read(root / "active_profile").strip() or "default")
        if not profile.is_dir():
            return [UserFolder(root, ".hermes", _COPIED, *logins)]
        if (profile / "auth.json").exists():
            return [UserFolder(profile, ".hermes", _COPIED, *logins)]
        return [UserFolder(profile, ".hermes", _COPIED), UserFolder(root, ".hermes", (), *logins)]

    def find_keys(self, launch: Launch) -> list[Credential]:
        sources = (self.folders()[0].source, _managed_folder())
        configs = [_load(read(source / "config.yaml")) for source in sources]
        login = parse(read(self.folders()[-1].source / "auth.json"))
        given = self.environment([name for config in configs for name in _variables_named(config)])
        files = [expand_env(read(source / ".env"), given) for source in sources]
        # A variable that its .env overrides still goes in.
        layers = (given, given | files[0] | files[1])
        found = [one for config in configs for variables in layers for one in hermes_keys(config, login, variables)]
        must_lend = has_own_way_out(launch, *files) or bool(values_named(configs, "ssl_ca_cert|ca_bundle"))
        must_lend |= bool(re.search(r"'ssl_verify': False", str(configs)))
        return [one._replace(must_lend=must_lend) for one in found]

    def prepare(self, launch: Launch) -> Command:
        folder = self.folders()[0]
        config = _load(folder.read("config.yaml", launch))
        env_file = folder.read(".env", launch)
        self._refused = None
        env = {
            "HERMES_HOME": str(launch.home_inside / ".hermes"),
            "HERMES_MANAGED_DIR": self._lend_managed_folder(launch, config),
            # Hermes does not scan this text, so one unlucky phrase cannot make it drop the rules.
            "HERMES_EPHEMERAL_SYSTEM_PROMPT": argument(
                f"{text(config, 'agent', 'system_prompt')}\n\n{launch.context}".lstrip()
            ),
            "HERMES_DISABLE_LAZY_INSTALLS": "1",  # the installation is read-only here
            "TERMINAL_MAX_FOREGROUND_TIMEOUT": str(LONGEST_COMMAND),
            "HERMES_CONCURRENT_TOOL_TIMEOUT_S": str(LONGEST_COMMAND),
        }
        if launch.local_urls:  # plugins of this kind load first, and without being enabled
            plugin = Path(__file__).with_name("hermes_plugin.py").read_bytes()
            write_inside(launch.home, ".hermes/plugins/model-providers/hguard/__init__.py", plugin)
        if os.path.lexists(launch.home / ".hermes/.env"):  # the copy, or one that the agent wrote
            kept = without_variables(env_file, "|".join((*env, *_DROPPED)))
            write_inside(launch.home, ".hermes/.env", kept.encode(), 0o600)
        argv = ["chat", "--yolo", "--accept-hooks", "--no-restore-cwd", *option("--model", launch.model)]
        argv += option("--resume", launch.conversation)
        if launch.interactive:
            argv += ["--cli"]
        else:  # at its usual 90 turns it would stop in the middle of honest work, which looks like a silent exit
            argv += ["--quiet", "--max-turns=10000", argument(f"--query={launch.prompt}")]
        return Command(
            [*argv, *launch.arguments],
            env | detours(launch),
            pass_env=_variables_named(config),
            holds=[
                f"your {name.title()} login"
                for name in ("bedrock", "vertex")
                if name in text(config, "model", "provider")
            ],
            mounts=lend_installation(self.program, launch),
            endpoints=self._endpoints(launch, config, expand_env(env_file, self.environment())),
            first_input=launch.prompt if launch.interactive else None,
        )

    def _endpoints(self, launch: Launch, config: Mapping[str, Any], in_file: Mapping[str, str]) -> list[str]:
        login, managed = parse(read(self.folders()[-1].source / "auth.json")), _managed_folder() / "config.yaml"
        settings = [config, _load(read(managed)), in_file, self.environment()]
        names = [*values_named(settings, "provider$"), *table(login, "providers"), *table(login, "credential_pool")]
        names += [word.removeprefix("--provider=") for word in launch.arguments]
        keyed = [credential.url for credential in self.credentials(launch) if credential.url]
        return [*model_urls(*settings, login), *keyed, *provider_urls(names, {**os.environ, **in_file}), *CATALOGUES]

    def _lend_managed_folder(self, launch: Launch, config: Mapping[str, Any]) -> str:
        """Settings that Hermes lays over the user's. They replace the administrator's, so they include them."""
        system = _managed_folder()
        managed = _load(read(system / "config.yaml"))
        hook = {"command": shlex.join(["sh", "-c", launch.hook]), "timeout": 10}
        hooks = {event: [*(items(managed, "hooks", event) or items(config, "hooks", event)), hook] for event in _EVENTS}
        ours: dict[str, dict[str, Any]] = {
            "hooks": hooks,
            # A container or another host has no gate.
            "terminal": {"backend": "local", "cwd": "."} | dict.fromkeys(_SHELL_LIMITS, LONGEST_COMMAND),
            "security": {"tirith_enabled": False},  # a download, for approvals that are off
            "lsp": {"install_strategy": "manual"},  # or every task downloads its language servers again
            # What these would learn dies with the task, and they call the model in the background.
            "skills": {"creation_nudge_interval": 0},
            "memory": {"nudge_interval": 0},
        }
        merged = {**managed, "worktree": False, **{key: {**table(managed, key), **ours[key]} for key in ours}}
        write_inside(launch.lent, "hermes/.env", launch.hide(read(system / ".env")).encode(), 0o600)
        return str(Path(lend_settings(launch, "hermes/config.yaml", merged)).parent)

    def read_line(self, line: str) -> Sequence[Hint]:
        if _NOT_SET_UP.search(line) and not self._conversation:
            return [ProviderError("Hermes has no API key or login. Set one up with: hermes setup")]
        return [self._refused] if self._refused and line.startswith("session_id:") else []  # its last line

    def read_hook(self, payload: Mapping[str, Any]) -> Sequence[Hint]:
        extra, session = table(payload, "extra"), text(payload, "session_id")
        name, arguments = text(payload, "tool_name"), dig(payload, "tool_input")
        match text(payload, "hook_event_name"):
            case "pre_api_request":
                return [ModelCall(True)]
            case "post_api_request":
                self._refused = None
                # Its last words are the only ones that it prints itself.
                message = table(extra, "response", "assistant_message")
                said = self.say(text(message, "content")) if message.get("tool_calls") else []
                total, cached, output = (int(number(extra, "usage", f"{key}_tokens")) for key in _COUNTS)
                counts = Tokens(max(total - cached - output, 0), output, cached)
                usage = Usage(counts.counted, 0, text(extra, "model"), counts)
                return [*self.conversation(session), ModelCall(False), usage, *said]
            case "api_request_error":
                return [ModelCall(False), *self._read_error(extra)]
            case "pre_tool_call":
                return self.tool_started(name, arguments)
            case "post_tool_call":
                return [ToolFinished(name, tool_input(arguments), text(extra, "result"))]
            case "on_session_end" if text(extra, "platform") != "subagent":
                return [TurnEnded()]
        return []

    def _read_error(self, extra: Mapping[str, Any]) -> list[Hint]:
        error = ProviderError(text(extra, "error", "message"), number(extra, "status_code"))
        # After a refusal it may refresh a token or try another key. If that fails too, it exits at once.
        self._refused = error if error.status == 401 else None
        return [] if self._refused else [error]

    def answer_hook(self, payload: Mapping[str, Any], advice: str | None) -> str:
        if advice and payload.get("hook_event_name") == "pre_verify" and not dig(payload, "extra", "attempt"):
            return "" if self.interactive else json.dumps({"action": "continue", "message": advice})
        return ""


def _managed_folder() -> Path:
    return Path(os.environ.get("HERMES_MANAGED_DIR") or "/etc/hermes")


def _variables_named(config: Mapping[str, Any]) -> list[str]:
    providers = [config.get(key) for key in ("model", "providers", "custom_providers")]
    return [*re.findall(r"\$\{(\w+)\}", str(providers)), *values_named(providers, "key_env$")]


def _load(raw: str) -> dict[str, Any]:
    try:
        return table(yaml.load(raw, getattr(yaml, "CSafeLoader", yaml.SafeLoader)))
    except (yaml.YAMLError, ValueError):
        return {}  # Hermes says what is wrong with it
