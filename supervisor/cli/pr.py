"""`hguard checkout` and `hguard pr`."""

from pathlib import Path

import click

from ...rules.text import plain
from ..tasks.checkout import checkout as check_out
from ..tasks.checkout import removal
from ..tasks.pr import open_pull_request
from ..tasks.stack import Stack, named
from .shared import complete_task_id, interrupt_on_termination, json_flag, print_json
from .status import recovered_project


@click.command()
@click.argument("name", metavar="ID | BRANCH", shell_complete=complete_task_id)
@click.argument("path", required=False, type=click.Path(path_type=Path))
@json_flag
def checkout(name: str, path: Path | None, as_json: bool) -> None:
    """Put a task's work, or a branch of tasks, in a git worktree, to try it.

    By default the worktree is beside the project. Your own tree and branches stay as they are.

    \b
    Example:
      hguard checkout T-003
    """
    project = recovered_project()
    found = named(project, name)
    task = found.name if isinstance(found, Stack) else found.id
    place, commit = check_out(project, found, path)
    click.echo("This work is unreviewed. Running it runs the agent's code as you, outside the sandbox.", err=True)
    if as_json:
        print_json({"id": task, "path": str(place), "commit": commit})
    else:
        click.echo(plain(f"{task} is in {place}\nTo remove it: {removal(place)}"))


@click.command()
@click.argument("name", metavar="ID | BRANCH", shell_complete=complete_task_id)
@click.option("--force", is_flag=True, help="Do not check the work on the base of the pull request.")
def pr(name: str, force: bool) -> None:
    """Push verified or accepted work, and open a pull request.

    A task goes alone, with only the tasks that it builds on. It is put onto the base of the pull request, and checked
    there. The text is the report. It goes through gh or glab; without them, hguard says what to do.

    \b
    Examples:
      hguard pr T-001
      hguard pr night
    """
    interrupt_on_termination()
    click.echo(
        plain(open_pull_request(recovered_project(), name, force, lambda line: click.echo(plain(line), err=True)))
    )
