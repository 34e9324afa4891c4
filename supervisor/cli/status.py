"""The commands that show tasks, live or afterwards: `status`, `report`, `log`, `monitor`, `check`, `replay`."""

import math
import re
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import click

from ...rules.stored import Event
from ...rules.task import UNFINISHED, Task, task_id, task_number, timestamp
from ...rules.text import Lines, counted, format_size, one_line, parse_duration, plain
from ..base.errors import HguardError, UsageError, explained
from ..base.files import disk_use, is_held
from ..delivery.landed import Stack, ask_what_has_landed, named
from ..reports.night import Night, pending_tasks, recent_night
from ..reports.text import evidence_markdown, evidence_text, night_markdown, night_text
from ..reports.timeline import describe
from ..reports.view import TaskView
from ..reports.words import outcome_of, proof_label, waiting_now
from ..settings.options import load_config
from ..store.ledger import Ledger
from ..store.project import Journal, Project, current_folder, open_project, project_folder
from ..store.recording import read_tail, recording_path
from ..ui import tty
from ..ui.board import Board
from ..ui.views import agent_lines, own_line
from ..workspace.environments import Environments
from . import shared
from .shared import complete_task_id, json_flag, print_json, task_argument, up_to_date_project

_MOST_UNFINISHED, _MOST_RECENT = 50, 20
_MOST_MEASURED, _WORTH_CLEANING = 5000, 10 * 1024**2  # files; bytes
_STAMP = "%Y-%m-%d %H:%M:%S"
_files = click.Path().shell_complete


def _idle(text: str) -> float:
    return math.inf if text == "keep" else parse_duration(text)


_IDLE = click.types.FuncParamType(_idle)
_IDLE.name = "text"


@click.command()
@task_argument("name", metavar="[ID | BRANCH]", required=False)
@click.option("--all", "everything", is_flag=True, help="List every task, not only the unfinished and the latest.")
@click.option("--markdown", is_flag=True, help="The evidence report as Markdown, for a pull request.")
@json_flag
def status(name: str | None, everything: bool, markdown: bool, as_json: bool) -> None:
    """List this project's tasks, or those of a branch, or show one's evidence.

    Examples:
      hguard status
      hguard status T-001
      hguard status T-001 --markdown | gh pr comment --body-file -
    """
    shared.one_format(markdown=markdown, json=as_json)
    project = up_to_date_project()
    if name or markdown:
        found = named(project, name)
        if as_json:
            tasks = found.tasks if isinstance(found, Stack) else [found]
            print_json({"tasks": [TaskView(project, task).as_json() for task in tasks]})
        elif isinstance(found, Stack):
            night = Night(project, found.tasks, [], project.root)
            click.echo(night_markdown(night) if markdown else night_text(night))
        else:
            click.echo((evidence_markdown if markdown else evidence_text)(TaskView(project, found)))
        return
    pending = pending_tasks(project)
    if as_json:
        print_json({"tasks": [*map(vars, project.ledger.tasks(project.id))], "pending": [p._asdict() for p in pending]})
        return
    _list_tasks(project, everything)
    if pending:
        click.echo("\nPending")
    for one in pending:
        click.echo(f"  {one_line(one.queue)} line {one.line}: {one_line(one.title, 60)} ({one.why})")
    _say_what_clean_frees(project)


def _list_tasks(project: Project, everything: bool) -> None:
    ledger = project.ledger
    tasks = ledger.tasks(project.id, latest=-1 if everything else _MOST_RECENT)
    tasks += ledger.tasks(project.id, UNFINISHED, latest=_MOST_UNFINISHED)
    shown = sorted({task.id: task for task in tasks}.values(), key=lambda task: task_number(task.id) or 0)
    if not shown:
        click.echo(f'No task yet in {project.root}. Start one: hguard run "TASK"')
        return
    rows = [("TASK", "STATUS", "STEP", "UPDATED (UTC)", "VIOLATIONS", "PROOF", "TITLE"), *map(_row, shown)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    click.echo("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows))
    if more := ledger.count(project.id) - len(shown):
        unfinished = ledger.count(project.id, UNFINISHED) - sum(task.status in UNFINISHED for task in shown)
        click.echo(f"Not shown: {counted(more, 'older task')}, {unfinished} of them unfinished. Add --all.")


def _say_what_clean_frees(project: Project) -> None:
    """Only so many files are looked at, the latest tasks' first."""
    sizes, left, folder = dict[str, int](), _MOST_MEASURED, project_folder(project.id)
    for task in reversed(project.ledger.task_ids(project.id, ["completed", "declined"])):
        each = list(islice(disk_use(folder / task), left))
        sizes[task] = sum(each)
        if (left := left - len(each) - 1) <= 0:
            break
    total = Environments(project.folder("").environments).size()
    if total + sum(sizes.values()) < _WORTH_CLEANING:
        return
    from ..tasks.work import why_kept

    committed = ask_what_has_landed(project)
    large = [task for task, size in sizes.items() if size > 64 * 1024]
    total += sum(sizes[task] for task in large if not why_kept(project, Journal(project, task), committed))
    if total >= _WORTH_CLEANING:
        click.echo(f"\nhguard clean would free {'at least ' if left <= 0 else ''}{format_size(total)}.")


def _row(task: Task) -> tuple[str, ...]:
    word = outcome_of(task).word
    note = waiting_now(task) or (word in ("not landed", "on branch", "undone", "asks", "replied") and word)
    step = (task.step if task.status in UNFINISHED else None) or "-"
    updated, title = task.last_update.replace("T", " ")[:16], one_line(task.title, 60) + (f" ({note})" if note else "")
    return task.id, task.status, step, updated, str(task.violations), proof_label(task), title


@click.command()
@click.option("--since", type=shared.DURATION, help="Only tasks that changed so lately.")
@click.option("--markdown", is_flag=True, help="Print Markdown.")
@click.option("--html", type=click.File("wb"), metavar="FILE", help="Write one page, with pictures and diffs.")
@json_flag
def report(since: float | None, markdown: bool, html: BinaryIO | None, as_json: bool) -> None:
    """Sum up the night: what needs you, what failed, and what to trust.

    Each task has the command to run next. By default it covers the latest day of work, and all that still waits
    for you.

    Examples:
      hguard report
      hguard report --since 12h --markdown
      hguard report --html ~/morning.html
    """
    shared.one_format(markdown=markdown, html=html, json=as_json)
    night = recent_night(up_to_date_project(), current_folder(), since and time.time() - since)
    if as_json:
        print_json(night.as_json())
    elif html:
        from ..alerts.settings import alerting_of
        from ..reports.html import night_html
        from ..tasks.work import diff

        mask = alerting_of(load_config()).masker().text
        html.write(night_html(night, lambda task: diff(night.project, task), mask).encode())
        shared.say(f"{night.tally()}. See {html.name}")
    else:
        click.echo(night_markdown(night) if markdown else night_text(night))


@click.command()
@task_argument("name", metavar="[ID]", required=False)
@click.option("-f", "--follow", is_flag=True, help="Keep printing, with the agent's output, until the session ends.")
@click.option("--json", "as_json", is_flag=True, help='Print {"events": [...]}; with -f, one event to a line.')
def log(name: str | None, follow: bool, as_json: bool) -> None:
    """Show what happened in a task; by default, the latest.

    Examples:
      hguard log T-001
      hguard log -f
    """
    project = up_to_date_project()
    task = project.task(name).id
    if as_json and not follow:
        print_json({"events": [_as_json(event) for event in project.ledger.events(project.id, task)]})
        return
    for entry in _followed(project, task) if follow else project.ledger.events(project.id, task):
        if isinstance(entry, str):
            click.echo("" if as_json else entry, nl=False)
        elif as_json:
            print_json(_as_json(entry))
        elif described := describe(entry):
            click.echo(own_line(time.strftime(_STAMP, time.localtime(entry.time)), *described), nl=False)


def _followed(project: Project, name: str) -> Iterator[Event | str]:
    """Events, and between them the agent's lines."""
    folder, lines, seen, session, position = project.folder(name), Lines(), 0, 0, 0
    fresh_at = time.monotonic()
    while True:
        is_running = is_held(folder.lock)
        for event in project.ledger.events(project.id, name, after=seen):
            seen = event.id
            yield event
        if (is_running or session) and (tail := read_tail(folder)):
            fresh = tail.data[max(position - tail.start, 0) if tail.session == session else 0 :]
            session, position = tail.session, tail.start + len(tail.data)
            # A prompt that the agent hangs on has no newline.
            fresh_at = time.monotonic() if fresh else fresh_at
            is_quiet = not is_running or time.monotonic() - fresh_at >= 1
            yield agent_lines(time.strftime(_STAMP), lines.feed(fresh) + (lines.finish() if is_quiet else ""))
        if not is_running:
            return
        time.sleep(0.2)


def _as_json(event: Event) -> dict[str, object]:
    return {"id": event.id, "task": event.task, "time": timestamp(event.time), "kind": event.kind, "data": event.data}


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
        board, width = Board(ledger), shutil.get_terminal_size((120, 24)).columns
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
    from ..alerts.settings import alerting_of  # `status` should not wait for these
    from ..tasks import steer

    alerts = steer.check(Ledger(), alerting_of(load_config()))
    if alerts or as_json or not quiet:
        print_json({"alerts": alerts})
    return 1 if alerts else 0


@click.command()
@click.argument("what", metavar="ID|FILE", shell_complete=lambda *asked: complete_task_id(*asked) or _files(*asked))
@click.option("--speed", type=float, default=1, metavar="N", help="Play N times as fast.")
@click.option("--idle", type=_IDLE, default="2s", metavar="TIME", help='Cut silences to this (2s); "keep" cuts none.')
@click.option("--pause", is_flag=True, help="Wait for the space bar at each refusal, violation and alert.")
@click.option("--session", type=click.IntRange(min=1), metavar="N", help="Play only this session of the task.")
@click.option("--checker", is_flag=True, help="Play the phases of the task's checker instead.")
@click.option("--plain", is_flag=True, help="Print it all at once as lines. This is the default without a terminal.")
def replay(what: str, speed: float, idle: float, pause: bool, session: int | None, checker: bool, plain: bool) -> None:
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
        Player(Cast(paths), speed, idle, pause).show()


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
