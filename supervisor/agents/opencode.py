"""OpenCode. Its events come from the plugin in opencode.js."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ...rules.keys import Credential
from ...sandbox.files import link_inside
from ...sandbox.policy import Mount
from ..base.fields import dig, items, model_urls, number, parse, parse_with_comments, read, table, text, values_named
from . import providers
from .base import Command, Hint, Launch, ModelCall, ProviderError, Spent, ToolFinished, TurnEnded, argument, option
from .program import CUSTOMISED, LONGEST_COMMAND, Program, UserFolder, detours, named_files, tool_input, user_folder
from .providers import CATALOGUES, PROVIDER_VARIABLES, expanded

_CONFIGS = ("opencode.json", "opencode.jsonc", "config.json")
_COPIED = (
    *(*CUSTOMISED, *_CONFIGS, "tui.json", "package.json", "package-lock.json"),
    *("agent", "command", "plugin", "plugins", "skill", "tool", "tools"),
)
_SIGNS_ITS_REQUESTS = ("bedrock", "vertex", "copilot", "gitlab", "sap-ai")  # or trades its key for a token


class Adapter(Program):
    name = "opencode"
    tested = "1.19.5"
    reports_cost = "always"
    ready_sign = rb"ctrl\+p"
    structured_output = True
    variables = (*PROVIDER_VARIABLES, "OPENCODE_API_KEY", "OPENCODE_CONFIG", "OPENCODE_DISABLE_*")
    project_files = tuple(f"{folder}{name}" for folder in ("", ".opencode/") for name in _CONFIGS[:2])

    def folders(self) -> Sequence[UserFolder]:
        def folder(variable: str, default: str, *entries: str, logins: Sequence[str] = ()) -> UserFolder:
            return UserFolder(user_folder(variable, default) / "opencode", f"{default}/opencode", entries, logins)

        return [
            folder("XDG_CONFIG_HOME", ".config", *_COPIED),
            folder("XDG_DATA_HOME", ".local/share", logins=["auth.json"]),
            folder("XDG_STATE_HOME", ".local/state", "model.json", "kv.json"),  # the model last used, and the theme
        ]

    def find_keys(self, launch: Launch) -> Iterable[Credential]:
        texts = self._configs(launch)
        variables = self.environment(_variables_named(texts))
        texts += launch.users_files
        login = parse(read(self.folders()[1].source / "auth.json"))
        found = _keys([parse_with_comments(raw) for raw in texts], login, variables)
        return [one._replace(must_lend=True) for one in found] if "--pure" in launch.arguments else found  # no plugins

    def _configs(self, launch: Launch) -> list[str]:
        named = [launch.hide(read(file.source)) for file in named_files("OPENCODE_CONFIG")]
        own = [self.folders()[0].read(name, launch) for name in _CONFIGS]
        return [os.environ.get("OPENCODE_CONFIG_CONTENT", ""), *own, *named]

    def command(self, launch: Launch) -> Command:
        command = super().command(launch)
        if launch.interactive:
            return command
        # On its input, because it puts an argument in quotes and escapes those inside.
        prompt = launch.lend("prompt", f"{launch.news}\n{launch.prompt}".lstrip("\n"))
        return command._replace(argv=["sh", "-c", 'exec "$@" <"$0"', prompt, *command.argv])

    def prepare(self, launch: Launch) -> Command:
        plugin = f"const HOOK = {json.dumps(launch.hook)};\n{Path(__file__).with_suffix('.js').read_text()}"
        config = parse_with_comments(os.environ.get("OPENCODE_CONFIG_CONTENT", ""))
        config |= {
            "instructions": [*items(config, "instructions"), launch.lend("system.md", launch.context)],
            "plugin": [*items(config, "plugin"), Path(launch.lend("opencode.js", plugin)).as_uri()],
            "autoupdate": False,
        }
        argv = ["--auto", *option("--model", launch.model), *option("--session", launch.conversation)]
        if not launch.interactive:
            config["snapshot"] = False  # for /undo, which nobody is there to type
            argv = ["run", "--format=json", "--title=hguard", *argv]
        elif not launch.conversation:  # with one, it would not send the prompt
            argv += [argument(f"--prompt={launch.prompt}")]
        folder, files = self.folders()[0], named_files("OPENCODE_CONFIG")
        texts, env = self._configs(launch), detours(launch)
        if files and launch.hide(raw := read(files[0].source)) != raw:  # a copy, where it holds a key
            files, env = [], env | {"OPENCODE_CONFIG": launch.lend("opencode.jsonc", raw)}
        return Command(
            [*argv, *launch.arguments],
            {
                **env,
                "OPENCODE_CONFIG_CONTENT": json.dumps(config),
                "OPENCODE_EXPERIMENTAL_BASH_DEFAULT_TIMEOUT_MS": str(LONGEST_COMMAND * 1000),
            },
            pass_env=_variables_named(texts),
            holds=[f"a key in {path}" for path in re.findall(r'"apiKey"\s*:\s*"\{file:([^}]+)', "".join(texts))],
            mounts=[*files, *_packages(folder, launch)],
            endpoints=self._endpoints(launch, texts),
            first_input=launch.prompt if launch.interactive and launch.conversation else None,
        )

    def _endpoints(self, launch: Launch, texts: Sequence[str]) -> list[str]:
        """From the user's own settings, so that no file that came with the project opens a host."""
        own = [parse_with_comments(raw) for raw in (*texts, *launch.users_files)]
        _, data, state = self.folders()
        login, last_used = parse(read(data.source / "auth.json")), parse(read(state.source / "model.json"))
        models = [launch.model or "", *values_named(own, "model$"), *values_named(last_used, "providerID")]
        names = {*login, *(name for config in own for name in table(config, "provider"))}
        names |= {model.partition("/")[0] for model in models if model}
        keyed = [credential.url for credential in self.credentials(launch) if credential.url]
        catalogue = parse(read(user_folder("XDG_CACHE_HOME", ".cache") / "opencode/models.json"))
        listed = [{"base_url": dig(catalogue, name, "api")} for name in names]
        named = model_urls(*(config.get("provider") for config in own), self.environment(), listed)
        # With nothing set up, it uses its maker's free models.
        return [*named, *keyed, *providers.urls(names or ["opencode"], os.environ), *CATALOGUES]

    def read_line(self, line: str) -> Sequence[Hint]:
        event = parse(line)
        if not event:
            return self.say(line)
        return self.say(text(event, "part", "text") or text(event, "error", "data", "message"))

    def read_hook(self, payload: Mapping[str, Any]) -> Sequence[Hint]:
        name, arguments = text(payload, "tool"), dig(payload, "input")
        hints = self.conversation(text(payload, "session"))
        match payload.get("kind"):
            case "model-call":
                hints += [ModelCall(True)]
            case "before-tool":
                hints += [ModelCall(False), *self.tool_started(name, arguments)]
            case "after-tool":
                hints += [ToolFinished(name, tool_input(arguments), text(payload, "result"))]
            case "step":
                tokens = sum(number(payload, "tokens", key) for key in ("input", "output", "reasoning"))
                tokens += number(payload, "tokens", "cache", "write")
                hints += [ModelCall(False), Spent(int(tokens), number(payload, "cost"))]
            case "error":
                retries_at = number(payload, "next") / 1000  # it sleeps until then
                details = f"resets_at: {retries_at:.3f}" if retries_at else text(payload, "body")
                error = ProviderError(f"{text(payload, 'message')}\n{details}", number(payload, "status"))
                hints += [ModelCall(False), error]
            case "idle":
                hints += [TurnEnded()]
        return hints


def _variables_named(texts: Sequence[str]) -> list[str]:
    return re.findall(r"\{env:(\w+)\}", "".join(texts))


def _packages(folder: UserFolder, launch: Launch) -> list[Mount]:
    """Before it loads any plugin it installs packages into its folder. Ours needs none, and the user's are there."""
    launch.put(f"{folder.private}/.npmrc", "offline=true\n")
    installed = folder.source / "node_modules"
    if not installed.is_dir():
        return []
    if launch.home_inside / folder.private != folder.source:
        link_inside(launch.home, f"{folder.private}/node_modules", installed)
    return [Mount(installed, installed)]


def _keys(
    configs: Sequence[Mapping[str, Any]], login: Mapping[str, Any], variables: Mapping[str, str]
) -> Iterator[Credential]:
    yield from providers.keys_in_variables(variables)
    for name in {*login, *(name for config in configs for name in table(config, "provider"))}:
        blocks, known = [table(config, "provider", name) for config in configs], providers.named(name)
        keys = [text(login, name, "key")] if text(login, name, "type") == "api" else []
        urls = [expanded(url, variables) for url in values_named(blocks, "^(baseURL|api)$")]
        for block in blocks:
            keys += [expanded(text(block, "options", "apiKey"), variables)]
            keys += [variables.get(str(variable), "") for variable in items(block, "env")]
            headers = table(block, "options", "headers")
            keys += providers.keys_in_headers({header: expanded(value, variables) for header, value in headers.items()})
        if not any(keys):
            keys += [key for one in (known, *map(providers.at, urls)) if one for key in one.keys(variables)]
        urls = urls or (known.urls(variables) if known else [])
        if not urls or any(word in f"{name} {values_named(blocks, '^npm$')}" for word in _SIGNS_ITS_REQUESTS):
            yield from (Credential(key, must_lend=True) for key in keys)
        else:
            yield from (Credential(key, url) for key in keys for url in urls)
