"""`hguard monitor`."""

import json
import shutil
import time

import click

from ...rules.text import plain
from ..store.ledger import Ledger
from ..ui import tty
from ..ui.board import Board


@click.command()
@click.option("--once", is_flag=True, help="Print one frame and exit. This is the default without a terminal.")
@click.option("--json", "as_json", is_flag=True, help="Print the same list as JSON and exit.")
def monitor(once: bool, as_json: bool) -> None:
    """Watch every session of every project, live.

    Tasks that need you come first. Open one for its screen, timeline, evidence and diff, and press ? for the keys
    that stop, accept, decline or send a message. Quitting never disturbs a session.

    \b
    Examples:
      hguard monitor
      hguard monitor --once
      hguard monitor --json | jq '.tasks[] | select(.needs_user)'
    """
    from ..ui import display
    from ..ui.table import table, totals

    ledger = Ledger()
    if as_json:
        click.echo(json.dumps({"tasks": [watched.as_json() for watched in Board(ledger).tasks]}))
    elif once or not tty.is_terminal():
        tasks, width = Board(ledger).tasks, shutil.get_terminal_size((120, 24)).columns
        listed = table(tasks, None, 0, width, len(tasks) + 3 if tasks else 5, time.time())
        display.print_frame([totals(tasks, width, []), *listed])
    else:
        from ..ui.monitor import Monitor

        page = Monitor(ledger)
        display.show(page)
        if job := page.footer.job:
            tone, text = job.result()
            click.echo(plain(text), err=tone == "bad")
