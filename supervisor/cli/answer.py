"""`hguard answer`."""

import sys

import click

from ...rules.events import Asked
from ..base.errors import HguardError
from ..reports.summary import quoted
from ..settings.options import Options
from .run import reply_to_the_queue, run_in_this_terminal
from .shared import current_project, json_flag, one_task


@click.command()
@one_task
@click.argument("text", metavar='["TEXT"]', required=False)
@click.option("--detach", is_flag=True, help="Run in the background, beyond this terminal's life.")
@json_flag
def answer(task_id: str, text: str | None, detach: bool, as_json: bool) -> int:
    """Answer a task's question. The agent carries on in the same conversation.

    Without TEXT, it shows the question and reads your answer. If the task's queue is running, the queue takes it up.

    \b
    Example:
      hguard answer T-003 "Round half up"
    """
    project = current_project()
    task = project.task(task_id)
    if task.needs != "answer":
        raise HguardError(f'{task.id} has no open question. To give feedback: hguard run {task.id} --feedback "TEXT"')
    if text is None:
        asked = project.ledger.last(project.id, task.id, Asked)
        click.echo("\n".join([f"{task.id} asks:", *quoted(asked.question if asked else "")]), err=True)
        text = click.prompt("Your answer", err=True) if sys.stdin.isatty() else sys.stdin.read()
    if reply_to_the_queue(project, task.id, text, as_json):
        return 0
    if detach:
        from .detach import run_detached  # which takes long to load

        return run_detached(project, task.id, Options(feedback=text), as_json)
    return run_in_this_terminal(project, task.id, Options(feedback=text), plain=False, as_json=as_json)
