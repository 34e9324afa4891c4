"""Codex."""

import json
import os
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from typing import Any

import tomli_w

from ...rules.keys import Credential
from ..base.errors import UsageError
from ..base.fields import dig, model_urls, number, parse, parse_env, read, table, text, values_named
from ..keys.meter import Tokens
from .base import Command, Hint, Launch, ProviderError, Spent, TurnEnded, argument, option
from .program import CUSTOMISED, LONGEST_COMMAND, Entry, HookedProgram, UserFolder, user_folder
from .providers import has_own_way_out, keys_in_headers

_COPIED = (*CUSTOMISED, "*.toml", ".env", "hooks.json", "rules")
_DEFAULT_ENDPOINTS = ("https://api.openai.com", "https://chatgpt.com", "https://auth.openai.com")
_KEYS = ("OPENAI_API_KEY", "CODEX_API_KEY")
_OPENAI = "https://api.openai.com/v1"


class Adapter(HookedProgram):
    name = "codex"
    tested = "0.177.3"
    ready_sign = "›".encode()
    variables = ("OPENAI_*", "CODEX_API_KEY", "CODEX_ACCESS_TOKEN")

    def folders(self) -> Sequence[UserFolder]:
        return [UserFolder(user_folder("CODEX_HOME", ".codex"), ".codex", _COPIED, ["auth.json"])]

    def find_keys(self, launch: Launch) -> Iterator[Credential]:
        source = self.folders()[0].source
        in_file = parse_env(read(source / ".env"), self.environment())
        variables, must_lend = os.environ | in_file, has_own_way_out(launch, in_file)
        own = self._openai_keys(launch)
        for name, config in self._configs(launch).items():
            if name == "config.toml" or "openai_base_url" in config:
                yield from (Credential(key, text(config, "openai_base_url") or _OPENAI, must_lend) for key in own)
            for provider in table(config, "model_providers").values():
                named = {key: variables.get(str(at), "") for key, at in table(provider, "env_http_headers").items()}
                keys = [variables.get(text(provider, "env_key"), ""), text(provider, "experimental_bearer_token")]
                keys += [*keys_in_headers(table(provider, "http_headers") | named)]
                keys += own if dig(provider, "requires_openai_auth") else []
                yield from (Credential(key, text(provider, "base_url") or _OPENAI, must_lend) for key in keys)
        unused = [layer.get(name, "") for layer in (os.environ, in_file) for name in (*_KEYS, "OPENAI_ADMIN_KEY")]
        yield from map(Credential, [*unused, text(parse(read(source / "auth.json")), "OPENAI_API_KEY")])

    def _openai_keys(self, launch: Launch) -> list[str]:
        """None if it uses a ChatGPT login, whose calls go elsewhere."""
        login = parse(read(self.folders()[0].source / "auth.json"))
        stored = text(login, "OPENAI_API_KEY") if login.get("auth_mode") in (None, "apikey") else ""
        given = "" if launch.interactive else os.environ.get("CODEX_API_KEY", "")
        return [key for key in (stored, given) if key]

    def _configs(self, launch: Launch) -> dict[str, dict[str, Any]]:
        """Its settings and its profiles, by the name of their file."""
        folder, configs = self.folders()[0], {}
        for name in ("config.toml", *sorted(path.name for path in folder.source.glob("*.config.toml"))):
            try:
                configs[name] = tomllib.loads(folder.read(name, launch))
            except tomllib.TOMLDecodeError as error:
                if name == "config.toml":
                    why = f"{folder.source / name}: {error}. Codex cannot start until it is fixed."
                    raise UsageError(why) from None
        # A profile may give only a provider's key or only its address, and takes the rest from the settings.
        shared = table(configs["config.toml"], "model_providers")
        for providers in (table(config, "model_providers") for config in configs.values()):
            providers |= {name: table(shared, name) | table(providers, name) for name in providers}
        return configs

    def _write(self, name: str, config: dict[str, Any], launch: Launch) -> None:
        """With the key proxy in place of each endpoint that has a key."""
        config, local = deepcopy(config), launch.local_urls
        for provider in table(config, "model_providers").values():
            if (url := text(provider, "base_url") or (_OPENAI if text(provider, "env_key") else "")) in local:
                provider["base_url"] = local[url]
        url = text(config, "openai_base_url") or (_OPENAI if name == "config.toml" else "")
        if url in local and self._openai_keys(launch):
            config["openai_base_url"] = local[url]
        launch.put(f".codex/{name}", tomli_w.dumps(config))

    def prepare(self, launch: Launch) -> Command:
        self.own_depth = 2 if self.program.resolve().suffix == ".js" else 1  # npm's launcher stays as its parent
        configs = self._configs(launch)
        config = configs["config.toml"]
        config |= {
            "hooks": self.with_our_hooks(launch, config),
            "features": table(config, "features") | {"hooks": True},
            "projects": {str(launch.workspace): {"trust_level": "trusted"}},
            "check_for_update_on_startup": False,
            "background_terminal_max_timeout": LONGEST_COMMAND * 1000,  # for one poll of a slow command
        }
        for name, content in configs.items():
            self._write(name, content, launch)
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
        argv += [*filter(None, [launch.conversation]), argument(launch.prompt)]
        providers = [provider for one in configs.values() for provider in table(one, "model_providers").values()]
        headers = [name for provider in providers for name in table(provider, "env_http_headers").values()]
        has_login = bool(self.login_files(launch)[0].logins())
        vendors = _DEFAULT_ENDPOINTS if has_login or not _is_elsewhere(config) else ()
        named = [*values_named(providers, "^env_key$"), *map(str, headers)]
        return Command(argv, pass_env=named, endpoints=[*vendors, *model_urls(*configs.values())])

    def read_event(self, event: Mapping[str, Any]) -> list[Hint]:
        match event["type"]:
            case "item.completed" if text(event, "item", "type") == "agent_message":
                return self.say(text(event, "item", "text"))
            case "item.completed" if "bypass-hook-trust" not in text(event, "item", "message"):
                return self.say(text(event, "item", "message"))
            case "error":
                message = text(event, "message")
                may_refresh = "... 1/" in message and "401" in message
                return [*self.transcripts.poll(), *([] if may_refresh else [ProviderError(message)])]
            case "turn.completed" | "turn.failed":
                return [*self.transcripts.poll(), TurnEnded()]
        return []

    def read_entry(self, entry: Mapping[str, Any]) -> Entry | None:
        total, last = (table(entry, "payload", "info", key) for key in ("total_token_usage", "last_token_usage"))
        given, cached, output = (int(number(last, f"{key}_tokens")) for key in ("input", "cached_input", "output"))
        counts = Tokens(max(given - cached, 0), output, cached)
        return (text(total), Spent(counts.counted, 0, self.model, counts)) if counts.counted else None


def _is_elsewhere(config: Mapping[str, Any]) -> bool:
    """Whether its model is at an address of the user's. It ignores OPENAI_BASE_URL."""
    chosen = table(config, "model_providers", text(config, "model_provider"))
    return bool(model_urls(chosen) or text(config, "openai_base_url"))
