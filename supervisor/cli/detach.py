"""`hguard run --detach`."""

import click

from ..base.errors import HguardError
from ..settings.options import Options
from ..store.project import Project, current_folder
from ..tasks.worker import Job, Worker
from .shared import print_json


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
