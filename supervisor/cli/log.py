"""`hguard log`."""

import time
from collections.abc import Iterator

import click

from ...rules.formats.lines import Lines
from ...rules.stored import Event
from ...rules.task import timestamp
from ..reports.timeline import describe
from ..store.locks import is_held
from ..store.project import Project
from ..store.recording import read_tail
from ..ui.plain import agent_lines, own_line
from .shared import any_task, print_json
from .status import up_to_date_project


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
    project = up_to_date_project()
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


def _followed(project: Project, task_id: str) -> Iterator[Event | str]:
    """Events, and between them the agent's lines."""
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
