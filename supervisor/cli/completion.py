"""`hguard completion`."""

import click
from click.shell_completion import get_completion_class


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print a shell's completion script, which also completes task ids.

    \b
    Examples:
      eval "$(hguard completion bash)"        in ~/.bashrc
      eval "$(hguard completion zsh)"         in ~/.zshrc
      hguard completion fish > ~/.config/fish/completions/hguard.fish
    """
    completer = get_completion_class(shell)
    assert completer
    click.echo(completer(context.find_root().command, {}, "hguard", "_HGUARD_COMPLETE").source())
