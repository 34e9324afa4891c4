"""`hguard status`, `log` and `diff`."""

from __future__ import annotations

import time
from collections.abc import Iterator
from itertools import chain
from typing import TYPE_CHECKING

import click

from ...rules.task import UNFINISHED, Event, Task, task_number, timestamp
from ...rules.text import counted, one_line
from ..base.errors import UsageError, explained
from ..store.locks import is_held
from .options import any_task, current_project, json_flag, print_json, styled

if TYPE_CHECKING:
    from ..store.project import Project

_MOST_UNFINISHED, _MOST_RECENT = 50, 20
_COLOURS = {"completed": "green", "needs-review": "yellow", "incomplete": "red", "active": "cyan", "declined": "white"}


@click.command()
@any_task
@click.option("--all", "everything", is_flag=True, help="List every task, not only the unfinished and the latest.")
@click.option("--markdown", is_flag=True, help="The evidence report as Markdown, for a pull request.")
@json_flag
def status(task_id: str | None, everything: bool, markdown: bool, as_json: bool) -> None:
    """List this project's tasks, or show one's evidence.

    \b
    Examples:
      hguard status
      hguard status T-001
      hguard status T-001 --markdown | gh pr comment --body-file -
    """
    if markdown and as_json:
        raise UsageError("Choose --markdown or --json.")
    project = _up_to_date_project()
    if task_id or markdown:
        from ..reports.evidence import evidence_data, evidence_markdown, evidence_text

        task = project.task(task_id)
        if as_json:
            print_json({"tasks": [{**vars(task), "evidence": evidence_data(project, task.id)}]})
        else:
            click.echo((evidence_markdown if markdown else evidence_text)(project, task.id))
    elif as_json:
        for piece in chain(['{"tasks": '], project.ledger.tasks_json(project.id), ["}\n"]):
            click.echo(piece, nl=False, color=True)  # which spares it a search for colours
    else:
        _list_tasks(project, everything)


@click.command()
@any_task
@click.option("-f", "--follow", is_flag=True, help="Keep printing, with the agent's output, until the session ends.")
@click.option("--json", "as_json", is_flag=True, help='Print {"events": [...]}; with -f, one event to a line.')
def log(task_id: str | None, follow: bool, as_json: bool) -> None:
    """Show what happened in a task; by default, the latest.

    \b
    Examples:
      hguard log T-001
      hguard log -f
    """
    from ..reports.timeline import describe
    from ..ui.plain import own_line

    project = _up_to_date_project()
    task = project.task(task_id).id
    if as_json and not follow:
        print_json({"events": [_as_json(event) for event in project.ledger.events(project.id, task)]})
        return
    for entry in _followed(project, task) if follow else project.ledger.events(project.id, task):
        if as_json:
            if isinstance(entry, Event):
                print_json(_as_json(entry))
        elif isinstance(entry, str):
            click.echo(entry, nl=False)
        elif described := describe(entry):
            click.echo(own_line(_stamp(entry.time), *described), nl=False)


@click.command()
@any_task
@click.option("--stat", is_flag=True, help="Only which files changed, and how much.")
@json_flag
def diff(task_id: str | None, stat: bool, as_json: bool) -> None:
    """Show the agent's changes; by default, in the latest task.

    Until there is a verdict, this includes what the agent has not committed.

    \b
    Examples:
      hguard diff T-001
      hguard diff --stat
    """
    from ..tasks import decide

    project = current_project()
    task = project.task(task_id).id
    text = decide.diff(project, task, stat)
    if as_json:
        print_json({"id": task, "diff": text})
    elif text:
        click.echo(text, nl=False)
    else:
        click.echo(f"{task} has no changes to show.", err=True)


def _up_to_date_project() -> Project:
    from ..reports.state import import_kept_state

    project = current_project()
    if imported := import_kept_state(project):
        click.echo(imported, err=True)
    if not all(is_held(project.folder(task).lock) for task in project.ledger.task_ids(project.id, ["active"])):
        from ..tasks.orphans import sweep

        try:
            with explained():
                sweep(project)
        except UsageError as error:
            click.echo(
                f"A task has lost its supervisor, and is shown as active until this is mended: {error}", err=True
            )
    return project


def _list_tasks(project: Project, everything: bool) -> None:
    ledger = project.ledger
    tasks = ledger.tasks(project.id, latest=-1 if everything else _MOST_RECENT)
    tasks += [] if everything else ledger.tasks(project.id, UNFINISHED, latest=_MOST_UNFINISHED)
    shown = sorted({task.id: task for task in tasks}.values(), key=lambda task: task_number(task.id) or 0)
    if not shown:
        click.echo(f'No task yet in {project.root}. Start one: hguard run "TASK"')
        return
    step_width = max(4, *(len(task.step or "") for task in shown))
    lines = [f"{'TASK':<8} {'STATUS':<13} {'STEP':<{step_width}}  {'UPDATED (UTC)':<16}  VIOLATIONS  TITLE"]
    lines += [_row(task, step_width) for task in shown]
    if more := ledger.count(project.id) - len(shown):
        unfinished = ledger.count(project.id, UNFINISHED) - sum(task.status in UNFINISHED for task in shown)
        lines.append(f"Not shown: {counted(more, 'older task')}, {unfinished} of them unfinished. Add --all.")
    click.echo("\n".join(lines))


def _row(task: Task, step_width: int) -> str:
    waits = " (not applied)" if task.status == "completed" and task.commit and not task.applied else ""
    step = (task.step if task.status in UNFINISHED else None) or "-"
    return (
        f"{task.id:<8} {styled(f'{task.status:<13}', _COLOURS[task.status])} {step:<{step_width}}  "
        f"{task.last_update.replace('T', ' ')[:16]}  {task.violations:<10}  {one_line(task.title, 60)}{waits}"
    )


def _followed(project: Project, task_id: str) -> Iterator[Event | str]:
    """Events, and between them the agent's lines."""
    from ...rules.formats.lines import Lines
    from ..store.recording import read_tail
    from ..ui.plain import agent_lines

    folder, lines, seen, session, position = project.folder(task_id), Lines(), 0, 0, 0
    fresh_at = time.monotonic()
    while True:
        is_running = is_held(folder.lock)
        for event in project.ledger.events(project.id, task_id, after=seen):
            seen = event.id
            yield event
        if (is_running or session) and (tail := read_tail(folder)):
            fresh = tail.data[max(position - tail.start, 0) if tail.session == session else 0 :]
            session, position = tail.session, tail.start + len(tail.data)
            # A prompt that the agent hangs on has no newline.
            fresh_at = time.monotonic() if fresh else fresh_at
            is_quiet = not is_running or time.monotonic() - fresh_at >= 1
            yield agent_lines(_stamp(time.time()), lines.feed(fresh) + (lines.finish() if is_quiet else ""))
        if not is_running:
            return
        time.sleep(0.2)


def _stamp(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(moment))


def _as_json(event: Event) -> dict[str, object]:
    return {"id": event.id, "task": event.task, "time": timestamp(event.time), "kind": event.kind, "data": event.data}
