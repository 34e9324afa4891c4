"""The `hguard` command."""

import gc
import os
import sys
from importlib import import_module

import click

from ...rules.text import one_line, plain, suggestion
from .. import VERSION
from ..base.errors import HguardError, explained
from ..base.threads import leave

_OF_AGENTS = (
    "advance",
    "done",
    "defer",
    "heartbeat",
    "dispute",
    "ask",
    "require",
    "obsolete",
    "doubt",
    "withdraw",
    "try",
)
# Each command's module, in the order of the help. The first are those of an ordinary day.
_EVERY_DAY = 6
_COMMANDS = {
    "run": "run",
    "report": "report",
    "status": "status",
    **dict.fromkeys(("diff", "apply"), "decide"),
    "answer": "answer",
    "demo": "demo",
    "init": "init",
    "verify": "verify",
    "log": "log",
    "monitor": "monitor",
    **dict.fromkeys(("accept", "decline", "undo", "stop", "clean"), "decide"),
    **dict.fromkeys(("checkout", "pr"), "pr"),
    "check": "check",
    "attack": "attack",
    "replay": "replay",
    "doctor": "doctor",
    "completion": "completion",
    **dict.fromkeys(_OF_AGENTS, "outside"),
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        commands = {name: command for name in _COMMANDS if (command := self.get_command(ctx, name))}
        rows = [(name.ljust(10), one.get_short_help_str(100)) for name, one in commands.items() if not one.hidden]
        with formatter.section("Every day"):
            formatter.write_dl(rows[:_EVERY_DAY])
        with formatter.section("Other commands"):
            formatter.write_dl(rows[_EVERY_DAY:])

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            if not ctx.resilient_parsing:
                hint = suggestion(cmd_name, (name for name in _COMMANDS if name not in _OF_AGENTS))
                ctx.fail(f'There is no command "{one_line(cmd_name, 40)}". {hint}')
            return None
        module = import_module(f".{_COMMANDS[cmd_name]}", __package__)
        command: click.Command = getattr(module, cmd_name, None) or module.advance
        return command


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(VERSION, message="hguard %(version)s")
def hguard() -> None:
    """Run an AI agent in a sandbox, and call its task done only after checking the work.

    \b
    Examples:
      hguard demo                          see a run, with no key and no network
      hguard run "Fix the failing test"    supervise your agent in this project
      hguard status T-001                  read the evidence

    \b
    Exit codes: 0 completed, 1 incomplete or declined, 2 bad usage or settings,
    3 hguard cannot work here, 4 needs review, 130 interrupted.
    """


def main() -> None:
    # In a session, the project's own virtualenv may put this program ahead of the gate's client.
    gate = os.path.dirname(os.environ.get("HGUARD_CONTEXT", ""))
    if gate and os.path.exists(f"{gate}/gate.sock"):
        os.execv(f"{gate}/bin/hguard", sys.argv)
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="replace")
    # Most objects are made by imports and live to the end. Searching them for garbage only slows the start.
    gc.set_threshold(50_000)
    leave(_run())


def _run() -> int:
    try:
        with explained():
            return int(hguard.main(prog_name="hguard", standalone_mode=False) or 0)
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except HguardError as error:
        click.echo(f"hguard: {plain(str(error))}", err=True)
        return error.exit_code
    except (click.Abort, KeyboardInterrupt):
        return 130


if __name__ == "__main__":
    main()
