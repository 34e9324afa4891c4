"""`hguard run --from FILE`."""

from __future__ import annotations

import os
import signal
import sys
import time
from collections import Counter
from pathlib import Path
from typing import TextIO

import click

from ...rules.formats.entries import QueueFile
from ...rules.formats.queue import parse_queue
from ...rules.task import Task
from ...rules.text import counted, one_line
from ..base.errors import UsageError
from ..base.files import read_text
from ..reports.summary import headline, next_command, where_the_work_is
from ..reports.timeline import clock, describe
from ..session.loop import stop_signals
from ..settings.options import Options
from ..store.project import Project, current_folder
from ..tasks.queue import Queue
from ..ui.plain import own_line, write_or_drop
from ..workspace.repository import repository_of
from .shared import print_json

_MAX_QUEUE_BYTES = 1024 * 1024


def show_queue_file(file: Path | None, as_json: bool) -> int:
    if file is None:
        raise UsageError("--dry-run goes with --from FILE.")
    found = _read(file)
    if as_json:
        print_json({name: [entry._asdict() for entry in entries] for name, entries in found._asdict().items()})
        return 0
    lines = [_counts(file, found)]
    lines += ["", "Tasks, in order:"] * bool(found.tasks)
    lines += [f"  line {line}: {one_line(text, 100)}" for text, line in found.tasks]
    lines += ["", "Left out:"] * bool(found.left_out)
    lines += [f"  line {line}: {one_line(text, 60)} ({why})" for text, line, why in found.left_out]
    write_or_drop(sys.stdout, "\n".join(lines) + "\n")
    return 0


def _read(file: Path) -> QueueFile:
    text = read_text(file, str(file), _MAX_QUEUE_BYTES)
    if text is None:
        raise UsageError(f"There is no file {file}. Write the tasks into it, one to a line.")
    return parse_queue(text, str(file))


def _counts(file: Path, found: QueueFile) -> str:
    counts = f"{one_line(str(file))}: {counted(len(found.tasks), 'task')} found, {len(found.left_out)} left out."
    return counts if found.tasks else f"{counts} Nothing is open."


def run_queue_file(project: Project, file: Path, options: Options, jobs: int, as_json: bool) -> int:
    found, log = _read(file), sys.stderr if as_json else sys.stdout
    write_or_drop(log, f"{_counts(file, found)}{' --dry-run lists them.' if found.left_out else ''}\n")
    if not found.tasks:
        if as_json:
            print_json({"tasks": [], "not_started": []})
        return 0
    name = os.path.relpath(file.resolve(), project.root)
    queue = Queue(project, name, [task.text for task in found.tasks], options, current_folder())
    if set(repository_of(project).state().dirty) - {name}:
        click.echo("There is uncommitted work, so each task stays on its branch and none builds on another.", err=True)
    for number in stop_signals():
        signal.signal(number, lambda *_: queue.interrupt())
    seen = project.ledger.newest_event_id()
    queue.start(jobs)
    while queue.is_running:
        time.sleep(0.1)
        seen = _show_events(project, name, seen, log)
    _show_events(project, name, seen, log)
    entries = queue.entries()
    write_or_drop(log, "\n".join(_summary(project, entries)) + "\n")
    if as_json:
        waiting = [text for text, task in entries if not task]
        print_json({"tasks": [vars(task) for _, task in entries if task], "not_started": waiting})
    if queue.error:
        raise queue.error
    return 130 if queue.interrupted else _exit_code([task for _, task in entries], options)


def _exit_code(tasks: list[Task | None], options: Options) -> int:
    """Work that should have landed and could not is not done either."""

    def is_done(task: Task) -> bool:
        return task.status == "completed" and (task.applied or not task.commit or options.no_apply)

    if not all(task and (is_done(task) or task.status == "needs-review") for task in tasks):
        return 1
    return 4 if any(task and task.status == "needs-review" for task in tasks) else 0


def _show_events(project: Project, name: str, seen: int, log: TextIO) -> int:
    for event in project.ledger.since(seen):
        seen, described = event.id, describe(event)
        if (
            event.project == project.id
            and described
            and described[0] != "quiet"
            and project.task(event.task).queue == name
        ):
            write_or_drop(log, own_line(f"{clock(event.time)} {event.task}", *described))
    return seen


def _summary(project: Project, entries: list[tuple[str, Task | None]]) -> list[str]:
    counts = Counter(task.status if task else "not started" for _, task in entries)
    lines = ["", f"Queue: {', '.join(f'{number} {status}' for status, number in counts.items()) or 'nothing is open'}"]
    for text, task in entries:
        lines.append(f"  {headline(task)}" if task else f"  not started: {one_line(text, 100)}")
        if task and not task.applied:
            lines.append(f"      {one_line(task.reason or where_the_work_is(project, task), 300)}")
            lines.append(f"      Next: {next_command(task)}")
    return lines
