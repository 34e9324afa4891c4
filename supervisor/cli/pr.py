"""`hguard checkout` and `hguard pr`."""

from pathlib import Path

import click

from ...rules.text import plain
from ..tasks.checkout import checkout as check_out
from ..tasks.checkout import removal
from ..tasks.pr import open_pull_request
from .shared import complete_task_id, current_project, json_flag, one_task, print_json


@click.command()
@one_task
@click.argument("path", required=False, type=click.Path(path_type=Path))
@json_flag
def checkout(task_id: str, path: Path | None, as_json: bool) -> None:
    """Put a task's work in a git worktree, to try it.

    By default the worktree is beside the project. Your own tree and branches stay as they are.

    \b
    Example:
      hguard checkout T-003
    """
    project = current_project()
    task = project.task(task_id).id
    place, commit = check_out(project, task, path)
    click.echo("This work is unreviewed. Running it runs the agent's code as you, outside the sandbox.", err=True)
    if as_json:
        print_json({"id": task, "path": str(place), "commit": commit})
    else:
        click.echo(plain(f"{task} is in {place}\nTo remove it: {removal(place)}"))


@click.command()
@click.argument("named", metavar="ID | BRANCH", shell_complete=complete_task_id)
def pr(named: str) -> None:
    """Push verified or accepted work, and open a pull request.

    Its text is the report. It goes through gh or glab; without them, hguard says what to do.

    \b
    Examples:
      hguard pr T-001
      hguard pr night
    """
    click.echo(plain(open_pull_request(current_project(), named)))
