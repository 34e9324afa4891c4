"""OpenCode. Its events come from the plugin in opencode.js."""

import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ...rules.keys import Credential
from ...sandbox.files import link_inside, write_inside
from ...sandbox.policy import Mount
from .base import Command, Hint, Launch, ModelCall, ProviderError, ToolFinished, TurnEnded, Usage
from .command import argument
from .fields import dig, items, model_urls, number, parse, parse_with_comments, read, table, text, values_named
from .folder import CUSTOMISED, UserFolder, user_folder
from .opencode_keys import opencode_keys
from .program import (
    LONGEST_COMMAND,
    PROVIDER_VARIABLES,
    Program,
    detours,
    lend_context,
    named_files,
    option,
    tool_input,
)
from .providers import CATALOGUES, provider_urls

_CONFIGS = ("opencode.json", "opencode.jsonc", "config.json")
_COPIED = (
    *(*CUSTOMISED, *_CONFIGS, "tui.json", "package.json", "package-lock.json"),
    *("agent", "command", "plugin", "plugins", "skill", "tool", "tools"),
)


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
        texts += [file.text for file in launch.project_files if file.is_users]
        login = parse(read(self.folders()[1].source / "auth.json"))
        found = opencode_keys([parse_with_comments(raw) for raw in texts], login, variables)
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
        write_inside(launch.lent, "prompt", launch.prompt.encode(errors="replace"))
        return command._replace(argv=["sh", "-c", 'exec "$@" <"$0"', str(launch.lent_inside / "prompt"), *command.argv])

    def prepare(self, launch: Launch) -> Command:
        plugin = f"const HOOK = {json.dumps(launch.hook)};\n{Path(__file__).with_suffix('.js').read_text()}"
        write_inside(launch.lent, "opencode.js", plugin.encode())
        given = os.environ.get("OPENCODE_CONFIG_CONTENT", "")
        config = parse_with_comments(given)
        config |= {
            "instructions": [*items(config, "instructions"), lend_context(launch)],
            "plugin": [*items(config, "plugin"), (launch.lent_inside / "opencode.js").as_uri()],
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
            write_inside(launch.lent, "opencode.jsonc", launch.hide(raw).encode())
            files, env = [], env | {"OPENCODE_CONFIG": str(launch.lent_inside / "opencode.jsonc")}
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
        own = [
            parse_with_comments(raw) for raw in (*texts, *(one.text for one in launch.project_files if one.is_users))
        ]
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
        return [*named, *keyed, *provider_urls(names or ["opencode"], os.environ), *CATALOGUES]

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
                hints += [ModelCall(False), Usage(int(tokens), number(payload, "cost"))]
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
    write_inside(launch.home, f"{folder.private}/.npmrc", b"offline=true\n")
    installed = folder.source / "node_modules"
    if not installed.is_dir():
        return []
    if launch.home_inside / folder.private != folder.source:
        link_inside(launch.home, f"{folder.private}/node_modules", installed)
    return [Mount(installed, installed)]
