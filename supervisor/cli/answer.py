"""`hguard answer`."""

import click

from ..base.errors import HguardError
from ..settings.options import Options
from .run import run_in_this_terminal
from .shared import current_project, json_flag, one_task


@click.command()
@one_task
@click.argument("text", metavar='"TEXT"')
@json_flag
def answer(task_id: str, text: str, as_json: bool) -> int:
    """Answer a task's question. The agent carries on in the same conversation.

    \b
    Example:
      hguard answer T-003 "Round half up"
    """
    project = current_project()
    task = project.task(task_id)
    if task.needs != "answer":
        raise HguardError(f'{task.id} has no open question. To give feedback: hguard run {task.id} --feedback "TEXT"')
    return run_in_this_terminal(project, task.id, Options(feedback=text), plain=False, as_json=as_json)
