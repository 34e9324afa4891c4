"""`hguard run --detach`."""

from functools import partial

import click

from ...rules.events import Note
from ...rules.stored import Event
from ...rules.text import one_line
from ..base.worker import Worker
from ..reports.pending import pending_tasks
from ..session.loop import INTERRUPTED
from ..settings.options import Options
from ..store.locks import is_held
from ..store.project import Project, current_folder
from ..store.queues import queue_folder
from ..tasks.queue import Orders, queue_name, running_already
from ..tasks.queue_control import follow, in_the_background, stop_command
from ..tasks.queue_file import read_or_refuse
from ..tasks.run import Result
from .queue import counts, run_queue_file
from .shared import current_project, print_json


def run_detached(project: Project, text: str, options: Options, as_json: bool) -> int:
    """Stays until the agent is launched, so that a broken check or setting is still reported here."""
    for event in in_the_background(project, current_folder(), text, options):
        if event.kind == "started":
            click.echo(f"Preparing {event.task}. It carries on if you leave now.", err=True)
        if has_launched := _shows_a_launch(event):
            break
    task = project.task(event.task)
    if as_json:
        print_json(vars(task))
    elif has_launched:
        click.echo(f"{task.id} runs in the background.\n  Follow it  hguard log -f {task.id}")
        click.echo(f"  Watch it   hguard monitor\n  End it     hguard stop {task.id}")
    else:
        click.echo(f"{task.id} ended before its agent was launched. See: hguard status {task.id}")
    return 0 if has_launched else Result(task, interrupted=task.reason == INTERRUPTED.reason).exit_code


def run_queue_detached(project: Project, orders: Orders, as_json: bool) -> int:
    """Stays until the first agent is launched, for the same reason."""
    found, name = read_or_refuse(orders.file, orders.fetched), queue_name(project, orders.file)
    folder, seen = queue_folder(project.id, name), project.ledger.newest_event_id()
    if is_held(folder.lock):
        raise running_already(orders.file)
    folder.root.mkdir(parents=True, exist_ok=True)
    with folder.log.open("wb") as log:
        worker = Worker(partial(_run_queue, orders), stdout=log, stderr=log, cwd=None)
    click.echo(f"{counts(orders.file, found)} The queue carries on if you leave now.", err=True)
    own = (event for event in follow(worker, project, seen) if project.task(event.task).queue == name)
    has_launched = any(map(_shows_a_launch, own))
    code = 0 if has_launched else worker.finish()
    if has_launched:
        lines = ["The queue runs in the background.", "  Watch it   hguard monitor", "  Sum it up  hguard report"]
        click.echo(
            "\n".join([*lines, f"  End it     {stop_command(orders.file)}", f"  Its log    {folder.log}"]), err=as_json
        )
    else:
        click.echo(folder.log.read_text(errors="replace"), nl=False, err=as_json or code in (2, 3))
    if as_json:
        tasks = [vars(project.task(task)) for task in project.ledger.queued(project.id, name).values()]
        pending = pending_tasks(project, name)
        waiting = [one.title for one in pending]
        print_json({"tasks": tasks, "not_started": waiting, "pending": [one._asdict() for one in pending]})
    return code


def _shows_a_launch(event: Event) -> bool:
    """What is noted before one, such as of the baseline, the user should read before leaving."""
    if isinstance(body := event.body, Note):
        click.echo(f"{event.task}: {one_line(body.text, 1000)}", err=True)
    return event.kind in ("launched", "phase-began")


def _run_queue(orders: Orders) -> int:
    return run_queue_file(current_project(create=True), orders, as_json=False)
