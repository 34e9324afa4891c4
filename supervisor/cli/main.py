"""The `hguard` command."""

import gc
import os
import re
import signal
import sys
from importlib import import_module

import click
from click.shell_completion import get_completion_class

from ...rules.text import one_line, plain, suggestion
from .. import VERSION
from ..base.errors import HguardError, MachineError, explained
from ..base.worker import leave

_EVERY_DAY = ["run", "report", "status", "diff", "apply", "answer"]
_OF_AGENTS = "advance done defer heartbeat dispute ask attach require obsolete doubt withdraw try probe raise".split()
# Each module is loaded only for its own commands. The help keeps this order.
_MODULES = (
    ("attack", "demo"),
    ("setup", "init doctor"),
    ("run", "run answer verify"),
    ("queue", "serve"),
    ("status", "status report log monitor check replay"),
    ("decide", "diff apply accept decline undo stop clean checkout preview pr"),
    ("attack", "attack"),
    ("main", "completion"),
)
_COMMANDS = {name: module for module, names in _MODULES for name in names.split()}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*_COMMANDS, *_OF_AGENTS]

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        others = [name for name in _COMMANDS if name not in _EVERY_DAY]
        for title, names in ("Every day", _EVERY_DAY), ("Other commands", others):
            commands = [one for name in names if (one := self.get_command(ctx, name))]
            with formatter.section(title):
                formatter.write_dl([(f"{one.name:10}", one.get_short_help_str(100)) for one in commands])

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if sys.platform != "linux":  # before any import that such a system could not follow
            raise MachineError(f"Linux is needed, and this is {sys.platform}. Use WSL2 or a virtual machine.")
        module, name = ("run", "for_the_agent") if cmd_name in _OF_AGENTS else (_COMMANDS.get(cmd_name), cmd_name)
        if not (module or ctx.resilient_parsing):
            ctx.fail(f'There is no command "{one_line(cmd_name, 40)}". {suggestion(cmd_name, _COMMANDS)}')
        command = getattr(import_module(f".{module}", __package__), name) if module else None
        if command:  # click rewraps every paragraph that does not start with this mark
            command.help = re.sub(r"\n\n( *)Example", "\n\n\\1\b\n\\1Example", command.help)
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
    # Taken as Ctrl-C, so that scratch folders are removed. A signal that is ignored stays so.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> None:
    """Print a shell's completion script, which also completes task ids.

    Examples:
      eval "$(hguard completion bash)"        in ~/.bashrc
      eval "$(hguard completion zsh)"         in ~/.zshrc
      hguard completion fish > ~/.config/fish/completions/hguard.fish
    """
    completer = get_completion_class(shell)
    assert completer
    click.echo(completer(hguard, {}, "hguard", "_HGUARD_COMPLETE").source())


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
    leave(run_command())


def run_command() -> int:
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
