"""`hguard monitor`."""

import json
import shutil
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
    from ..ui.monitor import Monitor
    from ..ui.page import print_frame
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
        width = shutil.get_terminal_size((120, 24)).columns
        listed = table(board.tasks, None, 0, width, len(board.tasks) + 3 if board.tasks else 5)
        print_frame([totals(board, width, []), *listed, *pending_table(board, width, 22)])
    else:
        page = Monitor(ledger)
        page.show()
        if page.footer.job:  # an action that ends after the page
            tone, said = page.footer.job.result()
            click.echo(plain(said), err=tone == "bad")
