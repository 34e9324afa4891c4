"""`hguard run --from FILE`."""

import shlex
import shutil
import signal
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TextIO

import click

from ...rules.events import Alert
from ...rules.formats.items import Item, Items
from ...rules.stored import Event
from ...rules.task import Task
from ...rules.text import counted, one_line
from ..alerts.card import QUEUE_RULE
from ..alerts.courier import Courier
from ..alerts.outbox import raise_alert
from ..alerts.settings import alerting_of
from ..base.errors import UsageError
from ..base.threads import Background
from ..delivery.intent import recover
from ..delivery.landed import ask_what_has_landed
from ..reports.night import Night, night_of
from ..reports.night_text import card_lines, night_text, tally, total
from ..reports.pending import Pending, pending_tasks
from ..reports.timeline import clock, describe
from ..session.loop import stop_signals
from ..settings.config import load_config
from ..settings.options import Options, layered, remembered
from ..store.project import Project
from ..store.queues import queue_folder
from ..tasks.queue import Orders, Queue, queue_name
from ..tasks.queue_file import fetch, read_or_refuse, source_name
from ..ui.dashboard import queue_dashboard
from ..ui.plain import own_line, write_or_drop
from ..workspace.repository import repository_of
from .shared import print_json
from .status import report_width

_PATIENCE = 10.0  # for the card


def show_queue_file(file: Path, as_json: bool) -> int:
    found = read_or_refuse(file, fetch(file))
    if as_json:
        tasks = [{"text": item.text, "line": item.line, **_marks(item)} for item in _open(found)]
        print_json({"tasks": tasks, "left_out": [entry._asdict() for entry in found.left_out]})
        return 0
    lines = [counts(file, found)]
    lines += ["", "Tasks, in order:"] * bool(_open(found))
    for item in _open(found):
        marks = (f" ({key}: {v if isinstance(v, str) else ', '.join(v)})" for key, v in _marks(item).items())
        lines.append(f"  line {item.line}: {one_line(item.text, 100)}{''.join(marks)}")
    lines += ["", "Left out:"] * bool(found.left_out)
    lines += [f"  line {line}: {one_line(text, 60)} ({why})" for text, line, why in found.left_out]
    write_or_drop(sys.stdout, "\n".join(lines) + "\n")
    return 0


def counts(file: Path, found: Items) -> str:
    name = one_line(source_name(file) or str(file))
    said = f"{name}: {counted(len(_open(found)), 'task')} found, {len(found.left_out)} left out."
    return said if _open(found) else f"{said} Nothing is open."


def as_last_time(project: Project, orders: Orders, jobs: int | None) -> Orders:
    folder = queue_folder(project.id, queue_name(project, orders.file))
    if not (kept := remembered(folder.request)):
        raise UsageError(f"{orders.file} has not run here yet. Leave --resume out, and give its flags.")
    plan, stood = folder.read(), Path(kept[0])
    return orders._replace(
        options=layered(kept[1], orders.options),
        folder=stood if stood.is_dir() and stood.is_relative_to(project.root) else orders.folder,
        jobs=jobs or (plan.jobs if plan else 1),
    )


def run_queue_file(project: Project, orders: Orders, as_json: bool, with_dashboard: bool = False) -> int:
    found, log = read_or_refuse(orders.file, orders.fetched), sys.stderr if as_json else sys.stdout
    write_or_drop(log, f"{counts(orders.file, found)}{' --dry-run lists them.' if found.left_out else ''}\n")
    if not _open(found):
        if as_json:
            print_json({"tasks": [], "not_started": [], "pending": []})
        return 0
    if recovered := recover(project):
        click.echo(recovered, err=True)
    ask_what_has_landed(project)
    queue = Queue(project, orders)
    if not orders.options.onto and set(repository_of(project).state().dirty) - {queue.name}:
        click.echo(
            "There is uncommitted work, so each task stays on its branch. To stack them, add --onto BRANCH.", err=True
        )
    for number in stop_signals():
        signal.signal(number, lambda *_: queue.interrupt())
    with ExitStack() as stack:
        queue.on_event = lambda event: _show(event, log)
        queue.on_notice = lambda text: write_or_drop(log, own_line("queue", "warn", one_line(text, 500)))
        stack.enter_context(_awake(queue))
        if with_dashboard:
            stack.enter_context(queue_dashboard(project.id, queue))
        queue.run()
    ask_what_has_landed(project)
    entries, pending = queue.entries(), pending_tasks(project, queue.name)
    tasks = [task for _, task in entries if task]
    night = night_of(project, tasks, pending, Path.cwd())
    statuses = Counter(task.status if task else "not started" for _, task in entries)
    summary = ", ".join(f"{number} {status}" for status, number in statuses.items())
    write_or_drop(log, f"\nQueue: {summary or 'nothing is open'}\n\n{night_text(night, report_width())}\n")
    if as_json:
        waiting = [text for text, task in entries if not task]
        print_json({"tasks": [*map(vars, tasks)], "not_started": waiting, "pending": [p._asdict() for p in pending]})
    if queue.has_worked and tasks and not queue.interrupted:
        send_card(project, queue.name, night)
    if queue.error:
        raise queue.error
    return 130 if queue.interrupted else _exit_code([task for _, task in entries], pending, orders.options)


@contextmanager
def _awake(queue: Queue) -> Iterator[None]:
    """systemd holds off sleep for as long as `cat` reads its input, and so no longer than this process lives."""
    if not (program := shutil.which("systemd-inhibit")):
        yield
        return
    argv = [program, "--what=idle:sleep", "--who=hguard", "--why=A queue is running", "cat"]
    pipe, nowhere = subprocess.PIPE, subprocess.DEVNULL
    process = subprocess.Popen(argv, stdin=pipe, stdout=nowhere, stderr=nowhere, cwd="/", start_new_session=True)

    def tell_if_refused() -> None:
        if process.wait() and Path("/run/systemd/system").exists():
            queue.on_notice("systemd does not let hguard keep this machine awake. If it sleeps, the queue waits.")

    Background(tell_if_refused)
    assert process.stdin
    with process.stdin:
        yield


def send_card(project: Project, name: str, night: Night) -> None:
    """The ledger has every alert under a task, so this one goes under the report's last."""
    alerting = alerting_of(load_config())._replace(notify=frozenset([QUEUE_RULE]))
    if alerting.channels:
        command = f"cd {shlex.quote(str(project.root))} && hguard report"
        detail, lines = f"{tally(night)}. {total(night)}", card_lines(night)
        alert = Alert(QUEUE_RULE, "notice", f"the queue {name} has ended", detail, None, None, lines, command)
        raise_alert(project.ledger, alerting, project.id, night.rows[-1].id, alert)
        Courier(project.ledger, alerting).close(_PATIENCE)


def _open(found: Items) -> list[Item]:
    return [item for item in found.items if item.state == "open"]


def _marks(item: Item) -> dict[str, str | tuple[str, ...]]:
    return {key: value for key in ("id", "after", "require") if (value := getattr(item, key))}


def _exit_code(tasks: Sequence[Task | None], pending: Sequence[Pending], options: Options) -> int:
    """Work that should have landed and could not is not done either, unless it only waits with a parent."""
    for_the_user: set[str] = set()
    for task in filter(None, tasks):  # parents come first
        is_done = task.status == "completed" and (task.applied or not task.commit or options.no_apply)
        waits_too = task.status == "completed" and not for_the_user.isdisjoint(task.after)
        if task.status == "needs-review" or (waits_too and not is_done):
            for_the_user.add(task.id)
        elif not is_done:
            return 1
    if tasks.count(None) > sum(one.needs_user for one in pending):
        return 1
    return 4 if for_the_user else 0


def _show(event: Event, log: TextIO) -> None:
    if (described := describe(event)) and described[0] != "quiet":
        write_or_drop(log, own_line(f"{clock(event.time)} {event.task}", *described))
