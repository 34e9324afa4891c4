"""The agent's commands, called where there is no session. They change nothing."""

import click

from ...rules.task import Task, task_number
from ...rules.verdict.claim import judge_record_alone
from ..base.errors import HguardError
from ..settings.rulebook import read_rulebook
from .shared import current_project

_NO_SESSION = 'There is no session here: this command is for the agent, inside hguard run "TASK".'


@click.command(hidden=True, context_settings={"ignore_unknown_options": True})
@click.argument("words", nargs=-1)
def for_the_agent(words: tuple[str, ...]) -> None:
    """For the agent, inside a session. Outside one, done reports what a task is missing."""
    if click.get_current_context().info_name != "done":
        raise HguardError(_NO_SESSION)
    project = current_project()
    named = next((word for word in words if task_number(word) is not None), None)
    latest = next(iter(project.ledger.tasks(project.id, latest=1)), None)
    task = project.ledger.task(project.id, named) if named else latest
    if task and task.status == "completed":
        raise HguardError(f"{task.id} is completed already. {_NO_SESSION}")
    steps = list(read_rulebook(project.root).procedure.steps)
    for finding in judge_record_alone(task or Task("", steps=steps, step=steps[0])):
        click.echo(str(finding))
    raise HguardError(f"Only a session can complete a task. Start one: hguard run {task.id if task else 'TASK'}")
