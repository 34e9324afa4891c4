"""Whether an installed agent is the version that was tested, and if not, whether it takes our flags."""

import re
import time
import zlib
from contextlib import suppress

from ...sandbox.backend import Backend
from ..base.errors import MachineError
from ..base.files import read_or_empty, write_atomically
from ..base.places import state_home
from ..settings.options import Options
from .alone import Alone, alone
from .base import Agent, Command
from .program import Program
from .registry import how_to_upgrade

_NO_SUCH_FLAG = "--unheard-of"
_PATIENCE = 45


def version_notice(agent: Agent, backend: Backend, options: Options) -> str:
    """For a run. A program takes seconds to start, so the answer is kept for the day, or until the program changes."""
    if not isinstance(agent, Program):
        return ""
    status, kept = agent.program.stat(), state_home() / "versions" / agent.name
    facts = (agent.program, status.st_ino, status.st_ctime_ns, agent.tested, options.interactive, time.time() // 86400)
    key, (kept_key, _, notice) = str(zlib.crc32(ascii(facts).encode())), read_or_empty(kept).decode().partition(" ")
    if kept_key != key:
        with alone(backend, options._replace(agent_args=(), model=None), kept.parent) as by_itself:
            command = agent.another().command(by_itself.launch._replace(interactive=options.interactive))
            outcome, said = by_itself.run(command, [str(agent.program), "--version"], timeout=_PATIENCE)
            notice = "" if outcome.exit_code else judge_version(agent, said, by_itself, command)
        with suppress(OSError):
            write_atomically(kept, f"{key} {notice}".encode(), 0o600)
    return notice


def judge_version(agent: Program, said: str, by_itself: Alone, command: Command) -> str:
    """What the user should know of the version in `said`. Raises MachineError if the program lacks a flag."""
    found = re.search(r"(?m)^(?!WARN).*?(\d+\.\d+\.\d+)", said)
    if not found or found[1] == agent.tested:
        return ""
    is_older = _numbers(found[1]) < _numbers(agent.tested)
    how = f"{agent.name} {found[1]} is {'older' if is_older else 'newer'} than the tested {agent.tested}"
    upgrade = f"Upgrade it with: {how_to_upgrade(agent.name)}"
    if lacking := _lacking_flags(by_itself, command):
        way = upgrade if is_older else f"Upgrade hguard, or install {agent.name} {agent.tested}."
        raise MachineError(f"{how}, and does not know {' or '.join(lacking)}. {way}")
    return f"{how}. {upgrade}" if is_older else f"{how}."


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")))


def _lacking_flags(by_itself: Alone, command: Command) -> list[str]:
    """Help leaves some flags out. So it gets its real ones, and a last that makes it stop and name those it rejects."""
    end = command.argv.index("--") if "--" in command.argv else len(command.argv)
    flags = [word.partition("=")[0] for word in command.argv[:end] if word.startswith("--")]
    _, said = by_itself.run(command, [*command.argv[:end], _NO_SUCH_FLAG, *command.argv[end:]], timeout=_PATIENCE)
    if complaints := re.findall(r"(?i)(?:unknown|unrecogni[sz]ed|unexpected) (?:option|argument|flag).*", said):
        return [flag for flag in flags if re.search(rf"(?<![\w-])(?:--)?{flag[2:]}(?![\w-])", " ".join(complaints))]
    return [flag for flag in flags if flag not in said] if "--help" in said else []  # OpenCode only prints its help
