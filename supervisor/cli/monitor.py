"""`hguard monitor`."""

import json
import shutil
import time
from contextlib import suppress

import click

from ...rules.text import plain
from ..base.errors import HguardError, explained
from ..delivery.landed import ask_what_has_landed
from ..store.ledger import Ledger
from ..store.project import Project
from ..ui import tty
from ..ui.board import Board


@click.command()
@click.option("--once", is_flag=True, help="Print one frame and exit. This is the default without a terminal.")
@click.option("--json", "as_json", is_flag=True, help="Print the same list as JSON and exit.")
def monitor(once: bool, as_json: bool) -> None:
    """Watch every session of every project, live.

    Tasks that need you come first. Open one for its screen, timeline, evidence and diff, and press ? for the keys
    that answer, give feedback, accept, undo or stop. Quitting never disturbs a session.

    \b
    Examples:
      hguard monitor
      hguard monitor --once
      hguard monitor --json | jq '.tasks[] | select(.needs_user)'
    """
    from ..ui import display
    from ..ui.table import pending_table, table, totals

    ledger = Ledger()
    for project_id, root in ledger.projects().items():
        with suppress(HguardError), explained():  # `hguard status` there says what is wrong
            ask_what_has_landed(Project(ledger, project_id, root))
    if as_json:
        board = Board(ledger)
        pending = [{**one._asdict(), "project": str(root)} for root, one in board.pending]
        click.echo(json.dumps({"tasks": [watched.as_json() for watched in board.tasks], "pending": pending}))
    elif once or not tty.is_terminal():
        board = Board(ledger)
        tasks, width = board.tasks, shutil.get_terminal_size((120, 24)).columns
        listed = table(tasks, None, 0, width, len(tasks) + 3 if tasks else 5, time.time())
        display.print_frame([totals(tasks, width, []), *listed, *pending_table(board.pending, width, 22)])
    else:
        from ..ui.monitor import watch

        if outcome := watch(ledger):
            click.echo(plain(outcome[1]), err=outcome[0] == "bad")
