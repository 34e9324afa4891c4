"""The commands with which the user looks at a task's work, and decides what becomes of it."""

import json
import shlex
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import click

from ...rules.delivery import is_waiting
from ...rules.stored import Event
from ...rules.task import Task
from ...rules.text import counted, listing, plain
from ..base.errors import HguardError, UsageError
from ..delivery.landed import Stack, ask_what_has_landed, named
from ..reports.text import hidden_tests
from ..reports.timeline import describe
from ..store.project import Project
from ..tasks import decide, steer, work
from ..tasks.pr import open_pull_request
from ..workspace.environments import Environments
from .shared import json_flag, print_json, recovered_project, say, task_argument, up_to_date_project

_force = partial(click.option, "--force", is_flag=True)
_UNCHECKED = "Do not check the work again with your newer changes, nor wait for the tasks that it builds on."


@click.command()
@task_argument("name", metavar="[ID | BRANCH]", required=False)
@_force(help=_UNCHECKED)
@json_flag
def apply(name: str | None, force: bool, as_json: bool) -> None:
    """Bring a completed task's changes, or a branch of them, into your project.

    Only the agent's changes come in: as commits if your tree is clean, or else beside your uncommitted work.
    If the project has changed, the checks run on the two together. If they fail, or on a conflict, nothing changes.
    The id may be left out when one task is waiting.

    Examples:
      hguard apply T-001
      hguard apply night      all that was stacked there with --onto
    """
    project = recovered_project() if name else up_to_date_project()
    waiting = [] if name else [t for t in project.ledger.tasks(project.id, ["completed"]) if is_waiting(t)]
    found = named(project, name := name or _only(waiting, "waiting to be applied"))
    sentence = decide.apply(_showing_checks(project), name, force)
    data = {"branch": name, "applied": True} if isinstance(found, Stack) else vars(project.task(found.id))
    click.echo(json.dumps(data) if as_json else plain(sentence))


@click.command()
@task_argument("name", metavar="ID")
@_force(help=f"{_UNCHECKED} Also commit files without your git filters.")
@click.option("--no-apply", is_flag=True, help="Leave the work on its branch.")
@json_flag
def accept(name: str, force: bool, no_apply: bool, as_json: bool) -> None:
    """Take a task's work without a passing verification, and apply it.

    The ledger records this as your waiver. Look first, with hguard status and hguard diff.

    Example:
      hguard accept T-001
    """
    _act(name, as_json, lambda project, task: decide.accept(project, task, force, no_apply))


@click.command()
@task_argument("name", metavar="ID")
@click.option("--reason", default="declined by the user", metavar="TEXT", help="Why, for the record.")
@json_flag
def decline(name: str, reason: str, as_json: bool) -> None:
    """Give a task up. One that is running is stopped first.

    Example:
      hguard decline T-001 --reason "no longer needed"
    """
    _act(name, as_json, partial(decide.decline, reason=reason))


@click.command()
@task_argument("name", metavar="ID")
@_force(help="Do not check the project without it, and undo it on whatever is checked out.")
@json_flag
def undo(name: str, force: bool, as_json: bool) -> None:
    """Take a task's landed work back, with a new commit.

    Files that its results replaced are restored. The checks first run on what would be left. If that makes a test
    fail, or on a conflict, nothing changes.

    Example:
      hguard undo T-001
    """
    _act(name, as_json, lambda project, task: decide.undo(project, task, force))


@click.command()
@task_argument("name", metavar="[ID]", required=False)
@json_flag
def stop(name: str | None, as_json: bool) -> None:
    """End a running session. Its task can be resumed.

    Example:
      hguard stop T-001
    """
    _act(name, as_json, partial(steer.stop, wait=True))


@click.command()
@task_argument("task_ids", metavar="[ID]...", nargs=-1)
@_force(help="Clean a named task even if its work has not landed, and lose that.")
@json_flag
def clean(task_ids: tuple[str, ...], force: bool, as_json: bool) -> None:
    """Free the disk that finished tasks hold.

    It removes the files and the branch of each task whose work your project holds, and passes over any that has the
    only copy of something. With no id, it also removes the dependencies that hguard keeps for the checks. The ledger
    stays.

    Examples:
      hguard clean
      hguard clean T-003 --force
    """
    if force and not task_ids:
        raise UsageError("--force needs the ids of the tasks whose work may be lost.")
    project = recovered_project()
    committed = ask_what_has_landed(project)
    chosen = [project.task(name).id for name in task_ids]
    cleaned = [task for task in chosen if work.clean(project, task, committed, force)]
    for task in () if task_ids else project.ledger.task_ids(project.id, ["completed", "declined"]):
        try:
            if project.folder(task).root.is_dir() and work.clean(project, task, committed):
                cleaned.append(task)
        except work.NotLanded as kept:
            say(str(kept))
    if environments := 0 if task_ids else Environments(project.folder("").environments).clear():
        say(f"Removed {counted(environments, 'installed environment')}.")
    if as_json:
        print_json({"cleaned": cleaned})
    elif cleaned or not environments:
        click.echo(f"Cleaned {counted(len(cleaned), 'task')}: {listing(cleaned)}" if cleaned else "Nothing to clean.")


@click.command()
@task_argument("name", metavar="[ID | BRANCH]", required=False)
@click.option("--stat", is_flag=True, help="Only which files changed, and how much.")
@click.option("--hidden", is_flag=True, help="Show the checker's hidden tests instead.")
@json_flag
def diff(name: str | None, stat: bool, hidden: bool, as_json: bool) -> None:
    """Show the agent's changes; by default, in the latest task.

    Until there is a verdict, this includes what the agent has not committed.

    Examples:
      hguard diff T-001
      hguard diff night --stat
    """
    project = recovered_project()
    if isinstance(found := named(project, name), Stack):
        ask_what_has_landed(project)
    task, tasks = (found.name, found.tasks) if isinstance(found, Stack) else (found.id, [found])
    text = "".join(hidden_tests(project, one.id, stat) for one in tasks) if hidden else work.diff(project, task, stat)
    if as_json:
        print_json({"id": task, "diff": text})
    elif text:
        click.echo(text, nl=False)
    else:
        say(f"{task} has no {'hidden tests' if hidden else 'changes'} to show.")


def _showing_checks(project: Project) -> Project:
    def show(event: Event) -> None:
        if event.kind == "check" and (described := describe(event)):
            say(f"{event.task}: {described[1]}")

    project.ledger.listeners.append(show)
    return project


def _only(tasks: list[Task], what: str) -> str:
    if not tasks:
        raise HguardError(f"No task is {what}. See: hguard status")
    if len(tasks) > 1:
        raise UsageError(f"Several tasks are {what}. Name one of {listing(task.id for task in tasks)}.")
    return tasks[0].id


def _act(name: str | None, as_json: bool, action: Callable[[Project, str], str]) -> None:
    """On the named task, or else on the one that is running."""
    project = recovered_project()
    task = _only(project.ledger.tasks(project.id, ["active"]), "running") if name is None else project.task(name).id
    sentence = action(_showing_checks(project), task)
    click.echo(json.dumps(vars(project.task(task))) if as_json else plain(sentence))


@click.command()
@task_argument("name", metavar="ID | BRANCH")
@click.argument("path", required=False, type=click.Path(path_type=Path))
@json_flag
def checkout(name: str, path: Path | None, as_json: bool) -> None:
    """Put a task's work, or a branch of tasks, in a git worktree, to try it.

    By default the worktree is beside the project. Your own tree and branches stay as they are.

    Example:
      hguard checkout T-003
    """
    project = recovered_project()
    found = named(project, name)
    task = found.name if isinstance(found, Stack) else found.id
    place, commit = work.checkout(project, found, path)
    say("This work is unreviewed. Running it runs the agent's code as you, outside the sandbox.")
    said = f"{task} is in {place}\nTo remove it: git worktree remove --force {shlex.quote(str(place))}"
    click.echo(json.dumps({"id": task, "path": str(place), "commit": commit}) if as_json else plain(said))


@click.command()
@task_argument("name", metavar="ID | BRANCH")
@_force(help="Do not check the work on the base of the pull request.")
def pr(name: str, force: bool) -> None:
    """Push verified or accepted work, and open a pull request.

    A task goes alone, with only the tasks that it builds on. It is put onto the base of the pull request, and checked
    there. The text is the report. It goes through gh or glab; without them, hguard says what to do.

    Examples:
      hguard pr T-001
      hguard pr night
    """
    click.echo(plain(open_pull_request(_showing_checks(recovered_project()), name, force)))


@click.command()
@task_argument("name", metavar="[ID | BRANCH]", required=False)
@click.option("--port", type=click.IntRange(1024, 65535), metavar="PORT", help="Default: one that is free.")
def preview(name: str | None, port: int | None) -> None:
    """Serve a task's work, or a branch of tasks, to your browser.

    It runs the app of .hermes.md in a sandbox, with its dependencies and new services, until Ctrl-C. Only this
    machine can connect.

    Example:
      hguard preview T-003 --port 3000
    """
    project = up_to_date_project()
    with suppress(KeyboardInterrupt):
        work.preview(project, named(project, name), port or 0, lambda line: click.echo(plain(line)))
