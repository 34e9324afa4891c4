"""`hguard run --detach`."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import click

from ...rules.schedule import Limits
from ..base.errors import HguardError, explained
from ..reports.pending import pending_tasks
from ..settings.options import Options
from ..store.locks import is_held
from ..store.project import Project, current_folder
from ..store.queues import queue_folder
from ..tasks.queue import Orders, queue_name, running_already
from ..tasks.queue_control import stop_command
from ..tasks.queue_file import read_or_refuse
from ..tasks.worker import Job, Worker
from .queue import counts, run_queue_file
from .shared import current_project, print_json


def run_detached(project: Project, text: str, options: Options, as_json: bool) -> int:
    """Stays until the agent is launched, so that a broken check or setting is still reported here."""
    task_id = None
    for report in Worker(Job(str(current_folder()), text, options), detached=True).reports():
        if "opened" in report:
            task_id = report["opened"]
            click.echo(f"Preparing {task_id}. It carries on if you leave now.", err=True)
        elif task_id:
            if as_json:
                print_json(vars(project.task(task_id)))
            elif "exit_code" in report:
                click.echo(f"{task_id} ended before its agent was launched. See: hguard status {task_id}")
            else:
                click.echo(f"{task_id} runs in the background.\n  Follow it  hguard log -f {task_id}")
                click.echo(f"  Watch it   hguard monitor\n  End it     hguard stop {task_id}")
            return int(report.get("exit_code", 0))
    raise HguardError("The session ended before it could report. See: hguard status")


def run_queue_detached(project: Project, orders: Orders, as_json: bool) -> int:
    """Stays until the first agent is launched, for the same reason."""
    found, name = read_or_refuse(orders.file, orders.fetched), queue_name(project, orders.file)
    folder, seen = queue_folder(project.id, name), project.ledger.newest_event_id()
    if is_held(folder.lock):
        raise running_already(orders.file)
    folder.root.mkdir(parents=True, exist_ok=True)
    with folder.log.open("wb") as log:
        command = [sys.executable, "-P", "-m", __name__]
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=log, stderr=log, start_new_session=True)
    assert process.stdin
    with process.stdin:
        process.stdin.write(json.dumps(orders, default=os.fspath).encode())
    click.echo(f"{counts(orders.file, found)} The queue carries on if you leave now.", err=True)
    has_launched = False
    while not has_launched and process.poll() is None:
        time.sleep(0.1)
        for event in project.ledger.since(seen):
            seen, is_launch = event.id, event.project == project.id and event.kind in ("launched", "phase-began")
            has_launched |= is_launch and project.task(event.task).queue == name
    if has_launched:
        lines = ["The queue runs in the background.", "  Watch it   hguard monitor", "  Sum it up  hguard report"]
        click.echo(
            "\n".join([*lines, f"  End it     {stop_command(orders.file)}", f"  Its log    {folder.log}"]), err=as_json
        )
    else:
        click.echo(folder.log.read_text(errors="replace"), nl=False, err=as_json or process.returncode in (2, 3))
    if as_json:
        tasks = [vars(project.task(task)) for task in project.ledger.queued(project.id, name).values()]
        pending = pending_tasks(project, name)
        waiting = [one.title for one in pending]
        print_json({"tasks": tasks, "not_started": waiting, "pending": [one._asdict() for one in pending]})
    return 0 if has_launched else process.returncode


def _run_queue() -> int:
    file, options, folder, jobs, limits, fetched = json.load(sys.stdin)
    try:
        with explained():
            orders = Orders(Path(file), Options(*options), Path(folder), jobs, Limits(*limits), fetched)
            return run_queue_file(current_project(create=True), orders, as_json=False)
    except HguardError as error:
        click.echo(f"hguard: {error}", err=True)
        return error.exit_code


if __name__ == "__main__":
    sys.exit(_run_queue())
