"""Codex."""

import json
import tomllib
from collections.abc import Mapping, Sequence
from typing import Any

import tomli_w

from ...sandbox.files import write_inside
from ..base.errors import UsageError
from .base import Command, Hint, Launch, TurnEnded, Usage
from .command import argument
from .fields import items, model_urls, number, table, text, values_named
from .folder import CUSTOMISED, LoginFile, UserFolder, user_folder
from .hooks import HookedProgram, Reading
from .program import LONGEST_COMMAND, option, provider_error

_COPIED = (*CUSTOMISED, "*.toml", ".env", "hooks.json", "rules")
_DEFAULT_ENDPOINTS = ("https://api.openai.com", "https://chatgpt.com", "https://auth.openai.com")


class Adapter(HookedProgram):
    name = "codex"
    ready_sign = "›".encode()
    variables = ("OPENAI_*", "CODEX_API_KEY", "CODEX_ACCESS_TOKEN")

    def folders(self) -> Sequence[UserFolder]:
        return [UserFolder(user_folder("CODEX_HOME", ".codex"), ".codex", _COPIED, [LoginFile("auth.json")])]

    def prepare(self, launch: Launch) -> Command:
        self.own_depth = 2 if self.program.resolve().suffix == ".js" else 1  # npm's launcher stays as its parent
        config = self._write_config(launch)
        instructions = f"{text(config, 'developer_instructions')}\n\n{launch.context}".lstrip()
        resume = ["resume"] if launch.conversation else []
        argv = [
            *([*resume, "--no-daemon"] if launch.interactive else ["exec", *resume, "--json"]),
            "--dangerously-bypass-approvals-and-sandbox",  # its own sandbox would block the gate's socket
            "--dangerously-bypass-hook-trust",
            # As an argument, which the project's own settings cannot override.
            argument(f"--config=developer_instructions={json.dumps(instructions, ensure_ascii=False)}"),
            *option("--model", launch.model),
            *launch.arguments,
            "--",
        ]
        if launch.conversation:  # which keeps the instructions it began with, and so an old STATE.md
            argv += [launch.conversation, argument(f"{launch.context}\n\n{launch.prompt}")]
        else:
            argv += [argument(launch.prompt)]
        providers = table(config, "model_providers")
        headers = [name for provider in providers.values() for name in table(provider, "env_http_headers").values()]
        return Command(
            argv,
            pass_env=[*values_named(providers, "^env_key$"), *map(str, headers)],
            endpoints=[*(() if _is_elsewhere(config) else _DEFAULT_ENDPOINTS), *model_urls(config)],
        )

    def _write_config(self, launch: Launch) -> dict[str, Any]:
        folder = self.folders()[0]
        try:
            config = tomllib.loads(folder.read("config.toml", launch))
        except tomllib.TOMLDecodeError as error:
            raise UsageError(
                f"{folder.source / 'config.toml'}: {error}. Codex cannot start until it is fixed."
            ) from None
        hooks = {event: [*items(config, "hooks", event), *ours] for event, ours in self.hook_table(launch).items()}
        config |= {
            "hooks": table(config, "hooks") | hooks,
            "features": table(config, "features") | {"hooks": True},
            "projects": {str(launch.workspace): {"trust_level": "trusted"}},
            "check_for_update_on_startup": False,
            "background_terminal_max_timeout": LONGEST_COMMAND * 1000,  # for one poll of a slow command
        }
        write_inside(launch.home, ".codex/config.toml", tomli_w.dumps(config).encode(), 0o600)
        return config

    def read_event(self, event: Mapping[str, Any]) -> list[Hint]:
        match event["type"]:
            case "item.completed" if text(event, "item", "type") == "agent_message":
                return self.say(text(event, "item", "text"))
            case "item.completed" if "bypass-hook-trust" not in text(event, "item", "message"):
                return self.say(text(event, "item", "message"))
            case "error":
                error = provider_error(text(event, "message"))
                may_refresh = error.kind == "login" and "... 1/" in error.text
                return [*self.meter.poll(), *([] if may_refresh else [error])]
            case "turn.completed" | "turn.failed":
                return [*self.meter.poll(), TurnEnded()]
        return []

    def read_entry(self, entry: Mapping[str, Any]) -> Reading | None:
        total, last = (table(entry, "payload", "info", key) for key in ("total_token_usage", "last_token_usage"))
        tokens = number(last, "input_tokens") - number(last, "cached_input_tokens") + number(last, "output_tokens")
        return (text(total), Usage(int(tokens))) if tokens > 0 else None


def _is_elsewhere(config: Mapping[str, Any]) -> bool:
    """Whether its model is at an address of the user's. It ignores OPENAI_BASE_URL."""
    chosen = table(config, "model_providers", text(config, "model_provider"))
    return bool(model_urls(chosen) or text(config, "openai_base_url"))
