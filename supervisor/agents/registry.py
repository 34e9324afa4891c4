"""Which agents there are, and choosing one: a built-in one, a program after `--`, or an `[agents.NAME]` table."""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, Self

from ...rules.keys import Credential
from ...rules.text import one_line, suggestion
from ..base.errors import MachineError, UsageError
from ..base.files import config_file, state_home
from .base import Agent, Command, Launch, argument
from .program import UserFolder, without_keys


class CommandAgent(Agent):
    reads_input = True

    def __init__(
        self, name: str, needs: Command, folders: Sequence[str] = (), key_env: str = "", endpoint_env: str = ""
    ) -> None:
        """`folders` are relative to the home. The last two name the variables for its key and its endpoint."""
        self._key_env, self._endpoint_env = key_env, endpoint_env
        self.name, self._needs, self._folders = name, needs, folders

    def found(self) -> Self:
        """Looks for the program now, so that a mistyped name opens no task."""
        word = self._needs.argv[0]
        program = shutil.which(word)
        if program is None and "/" in word and os.path.exists(word):
            way = "Run chmod +x on it, or name its interpreter first."
            raise UsageError(f'"{one_line(word)}" is not executable. {way}')
        if program is None:
            raise MachineError(f'The program "{one_line(word)}" was not found. Install it, or give its full path.')
        self._needs = self._needs._replace(programs=[Path(program).absolute()])
        return self

    def credentials(self, launch: Launch) -> list[Credential]:
        if self._key_env and not os.environ.get(self._key_env):
            raise UsageError(f"[agents.{self.name}] takes its key from {self._key_env}, which is not set. Export it.")
        return [Credential(os.environ[self._key_env], self._needs.endpoints[0])] if self._key_env else []

    def command(self, launch: Launch) -> Command:
        takes_model = any("{model}" in word for word in self._needs.argv)
        if launch.model and not takes_model:
            raise UsageError('hguard cannot tell how this program takes --model. Put "{model}" in its command.')
        if takes_model and not launch.model:
            raise UsageError('The command of this agent has "{model}" in it. Name one with --model.')
        words = [word.replace("{model}", launch.model or "") for word in self._needs.argv]
        env = {}
        for endpoint in self._needs.endpoints:
            endpoint = launch.local_urls.get(endpoint, endpoint)
            words = [word.replace("{endpoint}", endpoint) for word in words]
            env = {self._endpoint_env: endpoint} if self._endpoint_env else {}
        prompt = "\n\n".join(filter(None, [launch.context, launch.news, launch.prompt]))
        argv = [argument(word.replace("{prompt}", prompt)) for word in words]
        copied = UserFolder(Path.home(), ".", self._folders).copy(launch) if self._folders else {}
        return without_keys(self._needs._replace(argv=[*argv, *launch.arguments], env=env), launch, copied)


def custom_agent(name: str, table: Any) -> CommandAgent:
    """Raises ValueError for a bad table."""
    where = f"[agents.{one_line(name)}]"
    if not isinstance(table, Mapping):
        raise ValueError(f'{where} must be a table, with a line such as: command = ["my-agent", "{{prompt}}"]')
    known = ("command", "env", "folders", "endpoint", "key_env", "endpoint_env")
    for key, value in table.items():
        if key not in known:
            raise ValueError(f'{where}: unknown setting "{one_line(key)}". {suggestion(key, known)}')
        is_list = isinstance(value, list) and all(isinstance(item, str) and "\0" not in item for item in value)
        if key in ("command", "env", "folders") and not is_list:
            raise ValueError(f'{where}: {key} must be a list of strings, such as {key} = ["one", "two"]')
        # The value is not quoted, since it may be the key itself.
        if key.endswith("_env") and not (isinstance(value, str) and re.fullmatch(r"(?a)(?:[A-Za-z_]\w*)?", value)):
            raise ValueError(f'{where}: {key} must be the name of a variable, such as {key} = "MY_VARIABLE"')
    argv, key_env, endpoint_env = table.get("command"), table.get("key_env", ""), table.get("endpoint_env", "")
    if not argv or not argv[0]:
        raise ValueError(f'{where} needs a command, such as: command = ["my-agent", "{{prompt}}"]')
    endpoint = table.get("endpoint")
    if endpoint is not None and not (isinstance(endpoint, str) and endpoint.startswith(("http://", "https://"))):
        raise ValueError(f'{where}: endpoint must be a URL, such as "http://localhost:11434"')
    folders = [_below_home(folder, where) for folder in table.get("folders", ())]
    argv = [os.path.expanduser(argv[0]), *argv[1:]]
    if (key_env or endpoint_env) and not endpoint:
        raise ValueError(f'{where} needs its model\'s address too, such as: endpoint = "https://api.openai.com/v1"')
    if key_env and not (endpoint_env or any("{endpoint}" in word for word in argv)):
        raise ValueError(
            f"{where}: with key_env, the agent must be told the address of the key proxy. "
            'Name a variable in endpoint_env, or put "{endpoint}" in its command.'
        )
    passed = [*table.get("env", ()), *filter(None, [key_env])]
    needs = Command(argv, pass_env=passed, endpoints=[endpoint] if endpoint else [])
    return CommandAgent(name, needs, folders, key_env, endpoint_env)


def _below_home(folder: str, where: str) -> str:
    home = Path.home()
    path = Path(os.path.normpath(home / os.path.expanduser(folder)))
    if home not in path.parents:
        raise ValueError(f'{where}: "{one_line(folder)}" is not inside your home folder. Write it like "~/.aider".')
    if any(own.is_relative_to(path.resolve()) for own in (state_home(), config_file())):
        raise ValueError(f'{where}: "{one_line(folder)}" holds files of hguard itself. Name a folder inside it.')
    return str(path.relative_to(home))


# In the order of detection. The name is the program's and the adapter module's, which defines `Adapter`.
_HOW_TO_INSTALL = {
    "hermes": "curl -fsSL https://hermes-agent.nousresearch.com/install.sh | bash",
    "claude": "npm install -g @anthropic-ai/claude-code",
    "codex": "npm install -g @openai/codex",
    "opencode": "npm install -g opencode-ai",
    "gemini": "npm install -g @google/gemini-cli",
}
_OWN_UPGRADE = {"hermes": "hermes update", "claude": "claude update", "opencode": "opencode upgrade"}
# Installers put these on PATH by the shell's profile or an alias, which cron and systemd do not read.
_INSTALLERS_FOLDERS = (".local/bin", ".opencode/bin", ".claude/local", ".bun/bin")
AGENT_NAMES = tuple(_HOW_TO_INSTALL)


def installed_agents() -> dict[str, Path]:
    """Those on PATH first."""
    found: dict[str, Path] = {}
    for folders in (None, ":".join(str(Path.home() / folder) for folder in _INSTALLERS_FOLDERS)):
        for name in AGENT_NAMES:
            if program := shutil.which(name, path=folders):
                found.setdefault(name, Path(program).absolute())
    return found


def how_to_upgrade(name: str) -> str:
    return _OWN_UPGRADE.get(name, f"{_HOW_TO_INSTALL[name]}@latest")


def check_custom_agents(custom: Mapping[str, Any]) -> None:
    """Raises UsageError unless this is a good `[agents]` table."""
    try:
        if not isinstance(custom, Mapping):
            raise ValueError('"agents" must hold one table for each agent, such as [agents.aider].')
        for name, table in custom.items():
            if name in (*AGENT_NAMES, "command"):
                raise ValueError(f'[agents.{name}]: "{name}" is built in. Choose another name.')
            custom_agent(name, table)
    except ValueError as error:
        raise UsageError(f"{config_file()}: {error}") from None


def choose_agent(name: str | None, command: Sequence[str], custom: Mapping[str, Any]) -> Agent:
    check_custom_agents(custom)
    if command:
        return CommandAgent("command", Command(command)).found()
    if name is None and (name := next(iter(installed_agents()), None)) is None:
        ways = "".join(f"\n  {how}" for how in _HOW_TO_INSTALL.values())
        raise MachineError(
            f'No agent is installed. Install one:{ways}\nOr name any program: hguard run "TASK" -- COMMAND\n'
            "To see a run without an agent: hguard demo"
        )
    if name in custom:
        return custom_agent(name, custom[name]).found()
    if name not in AGENT_NAMES:
        raise UsageError(f'Unknown agent "{one_line(name)}". {suggestion(name, [*AGENT_NAMES, *custom])}')
    program = installed_agents().get(name)
    if program is None:
        raise MachineError(f'The agent "{name}" is not on PATH. Install it with: {_HOW_TO_INSTALL[name]}')
    agent: Agent = import_module(f".{name}", __package__).Adapter(program)
    return agent
