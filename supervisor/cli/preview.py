"""`hguard preview`."""

from contextlib import suppress
from typing import Any

import click

from ...rules.text import plain
from ..settings.options import SETTINGS, Options, with_absolute_paths
from ..store.project import current_folder
from ..tasks import preview as serving
from ..tasks.stack import named
from .shared import setting_flags, task_argument, up_to_date_project


@click.command()
@task_argument("name", metavar="[ID | BRANCH]", required=False)
@click.option("--port", type=click.IntRange(1024, 65535), metavar="PORT", help="Default: one that is free.")
@setting_flags(**{name: SETTINGS[name].help for name in ("sandbox", "lend", "env", "allow_hosts", "forward_ports")})
def preview(name: str | None, port: int | None, **flags: Any) -> None:
    """Serve a task's work, or a branch of tasks, to your browser.

    It runs the app of .hermes.md in a sandbox, with its dependencies and new services, until Ctrl-C. Only this
    machine can connect.

    Example:
      hguard preview T-003 --port 3000
    """
    project, given = up_to_date_project(), with_absolute_paths(Options(**flags), current_folder())
    with suppress(KeyboardInterrupt):
        serving.preview(project, named(project, name), given, port or 0, lambda line: click.echo(plain(line)))
