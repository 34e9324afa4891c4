"""Which agents there are, and choosing one."""

import shutil
from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from ...rules.text import one_line, suggestion
from ..base.errors import MachineError, UsageError
from ..base.places import config_file
from .base import Agent, Command
from .command import CommandAgent, custom_agent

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
