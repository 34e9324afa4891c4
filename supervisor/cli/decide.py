"""`hguard diff`, `apply`, `accept`, `decline`, `undo`, `stop` and `clean`."""

import json

import click

from ...rules.delivery import is_waiting
from ...rules.task import Task
from ...rules.text import counted, listing, plain
from ..base.errors import HguardError, UsageError
from ..delivery.landed import ask_what_has_landed
from ..reports.hidden import hidden_tests
from ..store.project import Project
from ..tasks import decide, steer, work
from ..tasks.clean import NotLanded
from ..tasks.clean import clean as clean_task
from ..tasks.stack import Stack, named
from ..workspace.environments import Environments
from .shared import any_task, complete_task_id, interrupt_on_termination, json_flag, one_task, print_json
from .status import recovered_project, up_to_date_project

_force = click.option(
    "--force",
    is_flag=True,
    help="Do not check the work again with your newer changes, and land it even before the tasks that it builds on. "
    "With accept, also commit files without your git filters.",
)


@click.command()
@click.argument("task_id", metavar="[ID | BRANCH]", required=False, shell_complete=complete_task_id)
@_force
@json_flag
def apply(task_id: str | None, force: bool, as_json: bool) -> None:
    """Bring a completed task's changes, or a branch of them, into your project.

    Only the agent's changes come in: as commits if your tree is clean, or else beside your uncommitted work.
    If the project has changed, the checks run on the two together. If they fail, or on a conflict, nothing changes.
    The id may be left out when one task is waiting.

    \b
    Examples:
      hguard apply T-001
      hguard apply night      all that was stacked there with --onto
    """
    project = recovered_project() if task_id else up_to_date_project()
    waiting = [] if task_id else [t for t in project.ledger.tasks(project.id, ["completed"]) if is_waiting(t)]
    found = named(project, name := task_id or _only(waiting, "waiting to be applied"))
    interrupt_on_termination()
    sentence = decide.apply(project, name, force, _show)
    if isinstance(found, Stack):
        click.echo(json.dumps({"branch": name, "applied": True}) if as_json else plain(sentence))
    else:
        _report(project, found.id, sentence, as_json)


@click.command()
@one_task
@_force
@click.option("--no-apply", is_flag=True, help="Leave the work on its branch.")
@json_flag
def accept(task_id: str, force: bool, no_apply: bool, as_json: bool) -> None:
    """Take a task's work without a passing verification, and apply it.

    The ledger records this as your waiver. Look first, with hguard status and hguard diff.

    \b
    Example:
      hguard accept T-001
    """
    project = recovered_project()
    task = project.task(task_id).id
    interrupt_on_termination()
    _report(project, task, decide.accept(project, task, force, no_apply, _show), as_json)


@click.command()
@one_task
@click.option("--reason", default="declined by the user", metavar="TEXT", help="Why, for the record.")
@json_flag
def decline(task_id: str, reason: str, as_json: bool) -> None:
    """Give a task up. One that is running is stopped first.

    \b
    Example:
      hguard decline T-001 --reason "no longer needed"
    """
    project = recovered_project()
    task = project.task(task_id).id
    _report(project, task, decide.decline(project, task, reason), as_json)


@click.command()
@one_task
@click.option(
    "--force", is_flag=True, help="Do not check the project without it, and undo it on whatever is checked out."
)
@json_flag
def undo(task_id: str, force: bool, as_json: bool) -> None:
    """Take a task's landed work back, with a new commit.

    Files that its results replaced are restored. The checks first run on what would be left. If that makes a test
    fail, or on a conflict, nothing changes.

    \b
    Example:
      hguard undo T-001
    """
    project = recovered_project()
    task = project.task(task_id).id
    interrupt_on_termination()
    _report(project, task, decide.undo(project, task, force, _show), as_json)


@click.command()
@any_task
@json_flag
def stop(task_id: str | None, as_json: bool) -> None:
    """End a running session. Its task can be resumed.

    \b
    Example:
      hguard stop T-001
    """
    project = recovered_project()
    task = project.task(task_id).id if task_id else _only(project.ledger.tasks(project.id, ["active"]), "running")
    _report(project, task, steer.stop(project, task, wait=True), as_json)


@click.command()
@click.argument("task_ids", metavar="[ID]...", nargs=-1, shell_complete=complete_task_id)
@click.option("--force", is_flag=True, help="Clean a named task even if its work has not landed, and lose that.")
@json_flag
def clean(task_ids: tuple[str, ...], force: bool, as_json: bool) -> None:
    """Free the disk that finished tasks hold.

    It removes the files and the branch of each task whose work your project holds, and passes over any that has the
    only copy of something. With no id, it also removes the dependencies that hguard keeps for the checks. The ledger
    stays.

    \b
    Examples:
      hguard clean
      hguard clean T-003 --force
    """
    if force and not task_ids:
        raise UsageError("--force needs the ids of the tasks whose work may be lost.")
    project = recovered_project()
    committed = ask_what_has_landed(project)
    chosen = [project.task(name).id for name in task_ids]
    cleaned = [task for task in chosen if clean_task(project, task, committed, force)]
    for task in () if task_ids else project.ledger.task_ids(project.id, ["completed", "declined"]):
        try:
            if project.folder(task).root.is_dir() and clean_task(project, task, committed):
                cleaned.append(task)
        except NotLanded as kept:
            _show(str(kept))
    if environments := 0 if task_ids else Environments(project.folder("").environments).clear():
        _show(f"Removed {counted(environments, 'installed environment')}.")
    if as_json:
        print_json({"cleaned": cleaned})
    elif cleaned or not environments:
        click.echo(f"Cleaned {counted(len(cleaned), 'task')}: {listing(cleaned)}" if cleaned else "Nothing to clean.")


@click.command()
@click.argument("task_id", metavar="[ID | BRANCH]", required=False, shell_complete=complete_task_id)
@click.option("--stat", is_flag=True, help="Only which files changed, and how much.")
@click.option("--hidden", is_flag=True, help="Show the checker's hidden tests instead.")
@json_flag
def diff(task_id: str | None, stat: bool, hidden: bool, as_json: bool) -> None:
    """Show the agent's changes; by default, in the latest task.

    Until there is a verdict, this includes what the agent has not committed.

    \b
    Examples:
      hguard diff T-001
      hguard diff night --stat
    """
    project = recovered_project()
    if isinstance(found := named(project, task_id), Stack):
        ask_what_has_landed(project)
    task, tasks = (found.name, found.tasks) if isinstance(found, Stack) else (found.id, [found])
    text = "".join(hidden_tests(project, one.id, stat) for one in tasks) if hidden else work.diff(project, task, stat)
    if as_json:
        print_json({"id": task, "diff": text})
    elif text:
        click.echo(text, nl=False)
    else:
        click.echo(f"{task} has no {'hidden tests' if hidden else 'changes'} to show.", err=True)


def _only(tasks: list[Task], what: str) -> str:
    if not tasks:
        raise HguardError(f"No task is {what}. See: hguard status")
    if len(tasks) > 1:
        raise UsageError(f"Several tasks are {what}. Name one of {listing(task.id for task in tasks)}.")
    return tasks[0].id


def _show(line: str) -> None:
    click.echo(plain(line), err=True)


def _report(project: Project, task_id: str, sentence: str, as_json: bool) -> None:
    if as_json:
        print_json(vars(project.task(task_id)))
    else:
        click.echo(plain(sentence))
