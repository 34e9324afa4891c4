"""Claude Code."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ...rules.keys import Credential
from ...sandbox.files import read_inside
from ..base.fields import dig, items, model_urls, number, parse, read, table, text
from ..keys.meter import tokens_in
from . import providers
from .base import Command, Hint, Launch, ModelCall, ProviderError, Spent, TurnEnded, argument, option
from .program import CUSTOMISED, LONGEST_COMMAND, Entry, HookedProgram, Moment, UserFolder, named_files, user_folder

_KEPT_ANSWERS = ("remote-settings.json", "policy-limits.json")
_COPIED = (*CUSTOMISED, "settings.json", "keybindings.json", "output-styles", "plugins", "rules", *_KEPT_ANSWERS)
_ANTHROPIC, _LOGIN = "https://api.anthropic.com", "https://platform.claude.com"
_CLOUDS = {
    "CLAUDE_CODE_USE_BEDROCK": ("AWS_*",),
    "CLAUDE_CODE_USE_VERTEX": ("CLOUD_ML_REGION", "VERTEX_*", "GOOGLE_APPLICATION_CREDENTIALS"),
}
_KEYS = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
_MANAGED = Path("/etc/claude-code")
_MORE_EVENTS: dict[str, Moment] = {"PostToolUseFailure": "after-tool", "StopFailure": "other", "SubagentStop": "other"}
_CLOUD_SWITCH = r"CLAUDE_CODE_USE_(BEDROCK|VERTEX|FOUNDRY|MANTLE|ANTHROPIC_AWS)"


class Adapter(HookedProgram):
    name = "claude"
    tested = "2.1.358"
    reports_cost = "headless"
    ready_sign = "❯".encode()
    # Not every CLAUDE_CODE_*: some describe a Claude Code session that hguard itself may be running in.
    variables = (
        *("ANTHROPIC_*", "CLAUDE_CODE_OAUTH_TOKEN", "CLAUDE_CODE_USE_*", "CLAUDE_CODE_SKIP_*_AUTH"),
        *("CLAUDE_CODE_DISABLE_*", "CLAUDE_CODE_MAX_*", "API_TIMEOUT_MS", "DISABLE_TELEMETRY"),
    )
    events = dict(HookedProgram.events) | _MORE_EVENTS
    project_files = (".claude/settings.json", ".claude/settings.local.json")
    _limit = ""  # what it last said of a spent subscription. With paid extra usage, it works on regardless

    def folders(self) -> Sequence[UserFolder]:
        folder = user_folder("CLAUDE_CONFIG_DIR", ".claude")
        return [
            UserFolder(folder, ".claude", _COPIED, [".credentials.json"]),
            UserFolder(folder if os.environ.get("CLAUDE_CONFIG_DIR") else Path.home(), ".", [".claude.json"]),
        ]

    def find_keys(self, launch: Launch) -> Iterator[Credential]:
        layers = [self.environment(), *(table(settings, "env") for settings in self._settings(launch))]
        variables = {name: str(value) for layer in layers for name, value in layer.items()}
        headers = dict(re.findall(r"(?m)^\s*([\w-]+):(.*)", variables.get("ANTHROPIC_CUSTOM_HEADERS", "")))
        keys = [*(variables.get(name, "") for name in _KEYS), *providers.keys_in_headers(headers)]
        keys += [text(parse(read(self.folders()[1].source / ".claude.json")), "primaryApiKey")]
        url = variables.get("ANTHROPIC_BASE_URL") or _ANTHROPIC
        # No other setting overrides an administrator's endpoint, so the key proxy's cannot.
        is_managed = any(text(settings, "env", "ANTHROPIC_BASE_URL") for settings in _managed())
        must_lend = bool(_clouds(variables)) or providers.has_own_way_out(launch, *layers[1:]) or is_managed
        yield from (Credential(key, url, must_lend) for key in keys)
        # Those that a later layer overrides, and one that only manages the account.
        yield from (Credential(text(layer, name)) for layer in layers for name in (*_KEYS, "ANTHROPIC_ADMIN_KEY"))

    def _settings(self, launch: Launch) -> list[dict[str, Any]]:
        """The user's own, the weakest first."""
        return [parse(raw) for raw in (read(self.folders()[0].source / "settings.json"), *launch.users_files)]

    def _at_the_key_proxy(self, launch: Launch) -> dict[str, str]:
        """Where the project names another endpoint, the code must not go to the user's instead."""
        url = next(self.find_keys(launch)).url or ""
        named = filter(None, (text(parse(file.text), "env", "ANTHROPIC_BASE_URL") for file in launch.project_files))
        is_agreed = [url, *named][-1].rstrip("/") == url.rstrip("/")
        return {"ANTHROPIC_BASE_URL": launch.local_urls[url]} if url in launch.local_urls and is_agreed else {}

    def managed_settings(self, launch: Launch) -> Mapping[str, Any]:
        """It fetches its organisation's only if its model is at Anthropic's own address."""
        key = next((one.key for one in self.credentials(launch) if one.url == _ANTHROPIC), None)
        if not (key and self._at_the_key_proxy(launch)):
            return {}
        settings = self._ask(key, "settings", "remote-settings.json")
        settings = table(settings, "settings") if "checksum" in settings else settings
        limits = self._ask(key, "policy_limits", "policy-limits.json")
        if dig(limits, "restrictions", "allow_web_fetch", "allowed") is False:
            denied = [*items(settings, "permissions", "deny"), "WebFetch"]
            settings["permissions"] = table(settings, "permissions") | {"deny": denied}
        return settings

    def _ask(self, key: str, path: str, kept_in: str) -> dict[str, Any]:
        """Without an answer, its last one stands, as it does for Claude Code itself."""
        from ...sandbox.network.fetch import fetch  # with an HTTP library, which few runs need

        try:
            return parse(fetch(f"{_ANTHROPIC}/api/claude_code/{path}", headers={"x-api-key": key.strip()})[1])
        except OSError as error:
            return {} if getattr(error, "code", 0) == 404 else parse(read(self.folders()[0].source / kept_in))

    def prepare(self, launch: Launch) -> Command:
        self._limit = ""
        _keep_only_this_project(launch)
        managed, local = launch.managed, self._at_the_key_proxy(launch)
        patience = dict.fromkeys(("BASH_DEFAULT_TIMEOUT_MS", "BASH_MAX_TIMEOUT_MS"), str(LONGEST_COMMAND * 1000))
        settings = {
            **managed,
            "hooks": self.with_our_hooks(launch, managed),
            "disableAllHooks": False,  # or the project's settings could turn them off
            "skipDangerousModePermissionPrompt": True,
            "sandbox": {"enabled": False},  # its own cannot start inside ours
            "env": patience | table(managed, "env") | local,
        }
        context = f"{text(managed, 'claudeMd')}\n\n{launch.context}".lstrip()
        limits = {key: value for key, value in managed.items() if key not in ("env", "hooks")}  # arguments are public
        argv = [
            *launch.arguments,
            "--dangerously-skip-permissions",
            f"--settings={launch.lend('claude.json', json.dumps(settings, ensure_ascii=False))}",
            f"--append-system-prompt-file={launch.lend('system.md', context)}",
            # Some restrictions count only as an administrator's.
            *option("--managed-settings", json.dumps(limits) if limits else None),
            *option("--model", launch.model),
            *option("--resume", launch.conversation),
        ]
        if not launch.interactive:
            argv += ["--print", "--output-format=stream-json", "--verbose"]
            argv += option("--max-budget-usd", f"{max(launch.cost_left, 1e-6):f}" if launch.cost_left else None)
        variables = self.environment() | table(parse(read(self.folders()[0].source / "settings.json")), "env")
        cloud = [name for switch, names in _CLOUDS.items() if variables.get(switch) for name in names]
        named = [table(one, "env") for one in (*self._settings(launch), *_managed())]
        is_elsewhere = cloud or model_urls({"base_url": variables.get("ANTHROPIC_BASE_URL")})
        return Command(
            [*argv, "--", argument(launch.prompt)],
            {"IS_SANDBOX": "1", "DISABLE_AUTOUPDATER": "1", **local},  # without the first it refuses to run as root
            pass_env=cloud,
            holds=[
                *(f"your {name.title()} login" for name in _clouds(variables)),
                *{"the key from apiKeyHelper" for settings in self._settings(launch) if settings.get("apiKeyHelper")},
            ],
            mounts=named_files(*cloud),
            endpoints=[
                *providers.urls(_clouds(variables), os.environ | variables),
                *([] if is_elsewhere else [_ANTHROPIC]),
                *([_LOGIN] if self.login_files(launch)[0].logins() or not is_elsewhere else []),
                *model_urls(variables, *named),
            ],
        )

    def read_hook(self, payload: Mapping[str, Any]) -> Sequence[Hint]:
        hints = super().read_hook(payload)
        if payload.get("hook_event_name") == "StopFailure" and self.interactive:
            error = ProviderError(f"{text(payload, 'error')}: {text(payload, 'last_assistant_message')}")
            return [*hints, ModelCall(False), error, TurnEnded()]
        return hints

    def read_event(self, event: Mapping[str, Any]) -> list[Hint]:
        if event["type"] == "assistant" and not event.get("error"):
            return self.say("\n".join(text(block, "text") for block in items(event, "message", "content")))
        if event.get("subtype") == "api_retry":
            status = number(event, "error_status")
            if status == 401 and number(event, "attempt") < 2:
                return []  # it refreshes its token and tries again
            delay = f"retry in {number(event, 'retry_delay_ms'):.0f}ms"
            return [ProviderError(f"{text(event, 'error') if status else 'no connection'}\n{delay}", status)]
        if event["type"] == "rate_limit_event":
            limit = table(event, "rate_limit_info")
            self._limit = text(limit) if limit.get("status") == "rejected" else ""
        if event["type"] != "result":
            return []
        cost = Spent(0, number(event, "total_cost_usd"))
        hints: list[Hint] = [*self.transcripts.poll(), *self.transcripts.note("cost", cost)]
        if event.get("is_error") and event.get("subtype") == "success":  # which is how it reports the provider's errors
            hints.append(ProviderError(f"{text(event, 'result')}\n{self._limit}", number(event, "api_error_status")))
        if event.get("subtype") == "error_max_budget_usd":  # by its own prices, which may be above the meter's
            hints.append(ProviderError("Claude Code has stopped at its own estimate of the cost"))
        return [*hints, *self.say("\n".join(map(text, items(event, "errors")))), TurnEnded()]

    def read_entry(self, entry: Mapping[str, Any]) -> Entry | None:
        if entry.get("type") == "cost-state":
            return "cost", Spent(0, number(entry, "totalCostUSD"))
        counts = tokens_in("messages", table(entry, "message", "usage"))
        usage = Spent(counts.counted, 0, text(entry, "message", "model"), counts)
        return (text(entry, "message", "id"), usage) if usage.tokens else None


def _clouds(variables: Mapping[str, Any]) -> list[str]:
    switches = [name for name, value in variables.items() if str(value).lower() not in ("", "0", "false")]
    return [found[1] for name in switches if (found := re.fullmatch(_CLOUD_SWITCH, name))]


def _managed() -> list[dict[str, Any]]:
    files = [_MANAGED / "managed-settings.json", *_MANAGED.glob("managed-settings.d/*.json")]
    return [parse(read(file)) for file in files]


def _keep_only_this_project(launch: Launch) -> None:
    """The user's other projects are none of the agent's business, and this one needs no question about trust."""
    state = parse(read_inside(launch.home, ".claude.json", 1 << 26))
    project = table(state, "projects", str(launch.workspace)) | {"hasTrustDialogAccepted": True}
    state["projects"] = {str(launch.workspace): project} if launch.workspace else {}
    # It knows a key that the user has approved or rejected by its last 20 characters.
    ends = {key[-20:]: placeholder[-20:] for key, placeholder in launch.swaps}
    for answers in table(state, "customApiKeyResponses").values() if ends else ():
        if isinstance(answers, list):
            answers[:] = [ends[end] for end in map(str, answers) if end in ends]
    launch.put(".claude.json", json.dumps(state))
