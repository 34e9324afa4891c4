"""The commands that watch sessions: `monitor`, `check` and `replay`."""

import math
import re
import shutil
import sys
from contextlib import suppress
from pathlib import Path

import click

from ...rules.formats.units import parse_duration
from ...rules.task import task_id, task_number
from ...rules.text import counted, one_line, plain
from ..alerts.settings import alerting_of
from ..base.errors import HguardError, UsageError, explained
from ..delivery.landed import ask_what_has_landed
from ..settings.options import load_config
from ..store.ledger import Ledger
from ..store.project import Project, open_project
from ..store.recording import recording_path
from ..tasks import steer
from ..ui import tty
from ..ui.board import Board
from .shared import complete_task_id, json_flag, print_json

_files = click.Path().shell_complete


@click.command()
@click.option("--once", is_flag=True, help="Print one frame and exit. This is the default without a terminal.")
@click.option("--json", "as_json", is_flag=True, help="Print the same list as JSON and exit.")
def monitor(once: bool, as_json: bool) -> None:
    """Watch every session of every project, live.

    Tasks that need you come first. Open one for its screen, timeline, evidence and diff, and press ? for the keys
    that answer, give feedback, accept, undo or stop. Quitting never disturbs a session.

    Examples:
      hguard monitor
      hguard monitor --once
      hguard monitor --json | jq '.tasks[] | select(.needs_user)'
    """
    from ..ui.monitor import Monitor, pending_table, table, totals
    from ..ui.page import print_frame

    ledger = Ledger()
    for project_id, root in ledger.projects().items():
        with suppress(HguardError), explained():  # `hguard status` there says what is wrong
            ask_what_has_landed(Project(ledger, project_id, root))
    if as_json:
        board = Board(ledger)
        pending = [{**one._asdict(), "project": str(root)} for root, one in board.pending]
        print_json({"tasks": [watched.as_json() for watched in board.tasks], "pending": pending})
    elif once or not tty.is_terminal():
        board = Board(ledger)
        width = shutil.get_terminal_size((120, 24)).columns
        listed = table(board.tasks, None, width, max(len(board.tasks), 1) + 2)
        print_frame([totals(board, width, []), *listed, *pending_table(board, width, 22)])
    else:
        page = Monitor(ledger)
        page.show()
        if page.job:  # an action that ends after the page
            tone, said = page.job.result()
            click.echo(plain(said), err=tone == "bad")


@click.command()
@click.option("-q", "--quiet", is_flag=True, help="Print nothing when all is well, so that cron sends no mail.")
@json_flag
def check(quiet: bool, as_json: bool) -> int:
    """Scan every project for stalled or orphaned tasks, for cron.

    It also delivers alerts that are still waiting. It always prints JSON, and exits 1 if it found anything.

    Example, as a line for crontab -e:
      */5 * * * * $HOME/.local/bin/hguard check --quiet
    """
    alerts = steer.check(Ledger(), alerting_of(load_config()))
    if alerts or as_json or not quiet:
        print_json({"alerts": alerts})
    return 1 if alerts else 0


@click.command()
@click.argument("what", metavar="ID|FILE", shell_complete=lambda *asked: complete_task_id(*asked) or _files(*asked))
@click.option("--speed", type=float, default=1, metavar="N", help="Play N times as fast.")
@click.option("--idle", default="2s", metavar="TIME", help='Cut each silence to this (default 2s); "keep" cuts none.')
@click.option("--pause", is_flag=True, help="Wait for the space bar at each refusal, violation and alert.")
@click.option("--session", type=click.IntRange(min=1), metavar="N", help="Play only this session of the task.")
@click.option("--checker", is_flag=True, help="Play the phases of the task's checker instead.")
@click.option("--plain", is_flag=True, help="Print it all at once as lines. This is the default without a terminal.")
def replay(what: str, speed: float, idle: str, pause: bool, session: int | None, checker: bool, plain: bool) -> None:
    """Play back a task's sessions, a recording or an attack.

    Each refusal and verdict is shown where it happened. Space pauses, the arrows seek, n and p go from event to
    event, and + and - change the speed. An attack's id runs that attack and shows it live.

    Examples:
      hguard replay T-001
      hguard replay T-001 --speed 4 --pause
      hguard replay session.cast --plain
      hguard replay A-03
    """
    if not 0 < speed <= 1024:
        raise UsageError(f"--speed {speed:g} cannot be played. Give a number above 0, up to 1024.")
    try:
        longest_silence = math.inf if idle == "keep" else parse_duration(idle)
    except ValueError as error:
        raise UsageError(f"--idle: {one_line(str(error))}") from None
    if (number := task_number(what)) is not None:
        paths = _recordings(task_id(number), session, checker)
    elif session:
        raise UsageError("--session goes with a task's id, as in: hguard replay T-001 --session 2")
    elif Path(what).is_file() or not re.fullmatch("[A-Za-z]-[0-9]+", what):
        paths = [Path(what)]
    else:
        from .attack import show_attack

        raise SystemExit(show_attack(what.upper()))
    from ..ui.player import Cast, Player, transcript

    if plain or not tty.is_terminal():
        sys.stdout.writelines(transcript(Cast(paths)))
    else:
        Player(Cast(paths), speed, longest_silence, pause).show()


def _recordings(wanted: str, session: int | None, of_checker: bool) -> list[Path]:
    project = open_project()
    task = project.task(wanted)
    if session and session > task.sessions:
        raise UsageError(f"{wanted} has no session {session}: it has had {counted(task.sessions, 'session')}.")
    numbers = [session] if session else range(1, task.sessions + 1)
    paths = [path for number in numbers if (path := recording_path(project.folder(wanted), number)).exists()]
    if of_checker:
        paths = sorted(project.folder(wanted).checker().recordings.glob("*.cast"))
    if not paths:
        raise UsageError(f"{wanted} has no recording, or it was cleaned away. For its events: hguard log {wanted}")
    return paths
