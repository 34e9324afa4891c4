"""Hermes Agent. It prints nothing while it works, so every event comes from its hooks."""

import json
import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import yaml

from ...rules.keys import Credential
from ...sandbox.environment import installation
from ...sandbox.files import link_inside
from ...sandbox.policy import Mount
from ..base import fields
from ..base.fields import dig, items, model_urls, number, parse, parse_env, read, table, text, values_named
from ..keys.meter import Tokens
from . import providers
from .base import Command, Hint, Launch, ModelCall, ProviderError, Spent, ToolFinished, TurnEnded, argument, option
from .program import CUSTOMISED, LONGEST_COMMAND, Program, UserFolder, detours, tool_input, user_folder
from .providers import CATALOGUES, PROVIDER_VARIABLES, expanded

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
_MODEL_SECTIONS = ("model", "providers", "custom_providers", "fallback_model", "fallback_providers", "model_aliases")
_SIDE_SECTIONS = ("auxiliary", "delegation")  # whose endpoints fall back on OPENAI_API_KEY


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
        files = [parse_env(read(source / ".env"), given) for source in sources]
        # A variable that its .env overrides still goes in.
        layers = (given, given | files[0] | files[1])
        found = [one for config in configs for variables in layers for one in _keys(config, login, variables)]
        must_lend = providers.has_own_way_out(launch, *files) or bool(values_named(configs, "ssl_ca_cert|ca_bundle"))
        must_lend |= bool(re.search(r"'ssl_verify': False", str(configs)))
        return [one._replace(must_lend=must_lend) for one in found]

    def prepare(self, launch: Launch) -> Command:
        folder = self.folders()[0]
        config = _load(folder.read("config.yaml", launch))
        env_file, provider = folder.read(".env", launch), text(config, "model", "provider")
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
            plugin = Path(__file__).with_name("hermes_plugin.py").read_text("utf-8")
            launch.put(".hermes/plugins/model-providers/hguard/__init__.py", plugin)
        if os.path.lexists(launch.home / ".hermes/.env"):  # the copy, or one that the agent wrote
            launch.put(".hermes/.env", fields.without_variables(env_file, "|".join((*env, *_DROPPED))))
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
            holds=[f"your {name.title()} login" for name in ("bedrock", "vertex") if name in provider],
            mounts=_lend_installation(self.program, launch),
            endpoints=self._endpoints(launch, config, parse_env(env_file, self.environment())),
            first_input=launch.prompt if launch.interactive else None,
        )

    def _endpoints(self, launch: Launch, config: Mapping[str, Any], in_file: dict[str, str]) -> list[str]:
        login, managed = parse(read(self.folders()[-1].source / "auth.json")), _managed_folder() / "config.yaml"
        settings = [config, _load(read(managed)), in_file, self.environment()]
        names = [*values_named(settings, "provider$"), *table(login, "providers")]
        # Hermes adds Copilot to the pool by itself wherever gh is logged in, and GitHub takes anyone's uploads.
        names += [name for name in table(login, "credential_pool") if name != "copilot"]
        names += [word.removeprefix("--provider=") for word in launch.arguments]
        keyed = [credential.url for credential in self.credentials(launch) if credential.url]
        return [*model_urls(*settings, login), *keyed, *providers.urls(names, os.environ | in_file), *CATALOGUES]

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
        launch.lend("hermes/.env", read(system / ".env"))
        return os.path.dirname(launch.lend("hermes/config.yaml", json.dumps(merged, ensure_ascii=False, default=str)))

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
                usage = Spent(counts.counted, 0, text(extra, "model"), counts)
                return [*self.conversation(session), ModelCall(False), usage, *said]
            case "api_request_error":
                error = ProviderError(text(extra, "error", "message"), number(extra, "status_code"))
                # After a refusal it may refresh a token or try another key. If that fails too, it exits at once.
                self._refused = error if error.status == 401 else None
                return [ModelCall(False)] if self._refused else [ModelCall(False), error]
            case "pre_tool_call":
                return self.tool_started(name, arguments)
            case "post_tool_call":
                return [ToolFinished(name, tool_input(arguments), text(extra, "result"))]
            case "on_session_end" if text(extra, "platform") != "subagent":
                return [TurnEnded()]
        return []

    def answer_hook(self, payload: Mapping[str, Any], advice: str | None) -> str:
        if advice and payload.get("hook_event_name") == "pre_verify" and not dig(payload, "extra", "attempt"):
            return "" if self.interactive else json.dumps({"action": "continue", "message": advice})
        return ""


def _managed_folder() -> Path:
    return Path(os.environ.get("HERMES_MANAGED_DIR") or "/etc/hermes")


def _variables_named(config: Mapping[str, Any]) -> list[str]:
    sections = [config.get(key) for key in ("model", "providers", "custom_providers")]
    return [*re.findall(r"\$\{(\w+)\}", str(sections)), *values_named(sections, "key_env$")]


def _load(raw: str) -> dict[str, Any]:
    try:
        return table(yaml.safe_load(raw))
    except (yaml.YAMLError, ValueError, RecursionError):
        return {}  # Hermes says what is wrong with it


def _keys(config: Mapping[str, Any], login: Mapping[str, Any], variables: Mapping[str, str]) -> Iterator[Credential]:
    yield from providers.keys_in_variables(variables)
    custom_url = variables.get("CUSTOM_BASE_URL")
    if custom_url:
        for key in (variables.get("CUSTOM_API_KEY"), text(config, "model", "api_key"), _by_host(custom_url, variables)):
            yield Credential(expanded(key, variables), custom_url)
    for section in (*_MODEL_SECTIONS, *_SIDE_SECTIONS):
        for name, block in fields.walk({section: config.get(section)}, 5):
            if isinstance(block, dict):
                yield from _keys_of(name, block, variables, section in _SIDE_SECTIONS)
    for name in table(login, "credential_pool"):
        for entry in items(login, "credential_pool", name):
            # Others, such as Copilot, trade theirs for a token first.
            if text(entry, "auth_type") == "api_key" and (providers.named(name) or name.startswith("custom")):
                block = {"api_key": text(entry, "access_token"), "base_url": text(entry, "base_url")}
                yield from _keys_of(name, block, variables, is_side=False)


def _keys_of(name: str, block: Mapping[str, Any], variables: Mapping[str, str], is_side: bool) -> Iterator[Credential]:
    addresses = [expanded(block.get(field), variables).strip() for field in ("base_url", "url", "api")]
    url = next((address for address in addresses if "://" in address), None)
    own = [expanded(block.get("api_key"), variables)]
    own += [variables.get(text(block, field), "") for field in ("key_env", "api_key_env")]
    headers = table(block, "extra_headers") | table(block, "default_headers")
    more = providers.keys_in_headers({str(header): expanded(value, variables) for header, value in headers.items()})
    provider = providers.named(block.get("provider") or name)
    if provider:
        yield from (Credential(key, usual) for key in (*own, *more) for usual in provider.urls(variables))
    if url is None:
        return
    if not any(own):
        for known in filter(None, (provider, providers.at(url))):
            more += known.keys(variables)
        if is_side or ".openai.azure.com" in url:
            more.append(variables.get("OPENAI_API_KEY", ""))
        more += [variables.get("CUSTOM_API_KEY", ""), _by_host(url, variables)]
    yield from (Credential(key, url) for key in (*own, *more))


def _by_host(url: str, variables: Mapping[str, str]) -> str:
    """For api.example.com, Hermes looks in EXAMPLE_API_KEY."""
    found = re.match(r"https?://(?:[\w-]+\.)*([\w-]+)\.[a-z]+(?:[:/]|$)", url.lower())
    return variables.get(f"{found[1].upper().replace('-', '_')}_API_KEY", "") if found else ""


def _lend_installation(program: Path, launch: Launch) -> list[Mount]:
    """Most of it lies among the settings. Each part is shown in its own place, and linked into the private folder."""
    root = user_folder("HERMES_HOME", ".hermes")
    root = root.parents[1] if root.parent.name == "profiles" else root
    in_installs = [path for path in root.glob("installs/*/*") if path.name != "environments"]
    parts = [root / "hermes-agent", root / "tools", *in_installs, *root.glob("installs/*/environments/*")]
    parts = [part for part in parts if part.is_dir()]
    if launch.home_inside / ".hermes" != root:
        for part in parts:
            link_inside(launch.home, ".hermes" / part.relative_to(root), part)
    # As it starts, it writes a lock and a lease beside its packages. So it gets them in a folder of links.
    for file in root.glob("installs/*/facts.json"):
        facts, install = parse(read(file)), ".hermes" / file.parent.relative_to(root)
        selected = table(facts, "packages", "venv")
        if text(selected, "environment") and (real := Path(text(selected, "environment"))).is_dir():
            private = install / "environments/hguard" / real.name
            for entry in real.iterdir():
                link_inside(launch.home, private / entry.name, entry)
            selected["environment"] = str(launch.home_inside / private)
        launch.put(install / "facts.json", json.dumps(facts))
    return [Mount(folder, folder) for folder in dict.fromkeys([*parts, *_sources(program)])]


def _sources(program: Path) -> Iterator[Path]:
    """A checkout elsewhere: one that holds its launcher, or that is installed in a virtualenv to be edited."""
    for folder in installation(program):
        if folder.parts[-2:] == (".hermes", "bin") and (folder.parents[1] / "hermes_cli").is_dir():
            yield folder.parents[1]
        for file in folder.glob("lib/python*/site-packages/hermes_agent-*.dist-info/direct_url.json"):
            source = Path(unquote(text(origin := parse(read(file)), "url").removeprefix("file://")))
            if dig(origin, "dir_info", "editable") and source.is_dir():
                yield source
