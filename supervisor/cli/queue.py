"""The commands that run a queue: `run --from`, `run --issue` and `serve`; and `--detach`."""

import json
import re
import shlex
import shutil
import signal
import sys
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from typing import Any, TextIO

import click

from ...rules.events import Alert, Note
from ...rules.formats.items import Item, Items
from ...rules.issues import issue_address
from ...rules.schedule import QueueLimits
from ...rules.stored import Event
from ...rules.task import Task
from ...rules.text import counted, decode, one_line
from ..alerts.channels import QUEUE_RULE
from ..alerts.courier import Courier, raise_alert
from ..alerts.settings import alerting_of
from ..base.errors import HguardError, UsageError
from ..base.files import is_held
from ..base.worker import Worker
from ..delivery.intent import recover
from ..delivery.landed import ask_what_has_landed
from ..reports.night import MAX_QUEUE_BYTES, Night, Pending, pending_tasks
from ..reports.text import night_text
from ..session.loop import INTERRUPTED, stop_signals
from ..settings.options import Options, layered, load_config, remembered
from ..store.project import Project, current_folder, queue_folder
from ..tasks.queue import Orders, Queue, queue_name, running_already
from ..tasks.queue_control import follow, in_the_background, read_or_refuse, source_name, stop_command, stop_queue
from ..tasks.run import RunResult
from ..ui.board import OwnRun
from ..ui.tty import is_terminal
from ..ui.views import Dashboard, event_line, own_line, write_or_drop
from ..workspace.repository import repository_of
from .shared import TakesCommand, current_project, json_flag, print_json, queue_flags, say, setting_flags

_MARKS = ("id", "after", "require")


def run_from(file: Path, options: Options, detach: bool, as_json: bool, may_draw: bool, **flags: Any) -> int:
    if flags["dry_run"]:
        return _show_queue_file(file, as_json)
    project = current_project(create=not flags["stop"])
    if flags["stop"]:
        click.echo(stop_queue(project, queue_name(project, file)), err=as_json)
        return 0
    limits = QueueLimits(flags["until"], flags["queue_cost"], flags["queue_tokens"])
    orders = Orders(file, options, current_folder(), flags["jobs"] or 1, limits, _fetch(file))
    orders = as_last_time(project, orders, flags["jobs"]) if flags["resume"] else orders
    if detach:
        return _run_queue_detached(project, orders, as_json)
    return run_queue_file(project, orders, as_json, with_dashboard=may_draw and not as_json and is_terminal())


def _fetch(file: Path) -> str | None:
    """The text of a source that is no file. It is read only once."""
    if address := issue_address(str(file)):
        from ..issues.github import GitHub

        return json.dumps([GitHub(address.host, address.repository).record(address.number)])
    if str(file).startswith(("http:/", "https:/")):
        raise UsageError("--from reads no address but a GitHub issue's. Pipe other lists into: hguard run --from -")
    if not (name := source_name(file)):
        return None
    with sys.stdin.buffer if str(file) == name else file.open("rb") as pipe:
        raw = pipe.read(MAX_QUEUE_BYTES + 1)
    if len(raw) > MAX_QUEUE_BYTES:
        raise UsageError(f"The tasks are larger than {MAX_QUEUE_BYTES // 1024} KB. Leave the finished ones out.")
    if not raw.strip():  # or else a night would pass for nothing, with exit code 0
        raise UsageError("No tasks came through the pipe. See whether the command before it failed.")
    return decode(raw, name)


def _show_queue_file(file: Path, as_json: bool) -> int:
    found = read_or_refuse(file, _fetch(file))
    marked = {item: {key: value for key in _MARKS if (value := getattr(item, key))} for item in _open(found)}
    if as_json:
        tasks = [{"text": item.text, "line": item.line, **marks} for item, marks in marked.items()]
        print_json({"tasks": tasks, "left_out": [entry._asdict() for entry in found.left_out]})
        return 0
    click.echo(counts(file, found) + ("\n\nTasks, in order:" if marked else ""))
    for item, marks in marked.items():
        written = (f" ({key}: {v if isinstance(v, str) else ', '.join(v)})" for key, v in marks.items())
        click.echo(f"  line {item.line}: {one_line(item.text, 100)}{''.join(written)}")
    if found.left_out:
        click.echo("\nLeft out:")
    for text, line, why in found.left_out:
        click.echo(f"  line {line}: {one_line(text, 60)} ({why})")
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
            _print_queue([], [], [])
        return 0
    if recovered := recover(project):
        say(recovered)
    ask_what_has_landed(project)
    queue = Queue(project, orders)
    if not orders.options.onto and set(repository_of(project).state().dirty) - {queue.name}:
        say("There is uncommitted work, so each task stays on its branch. To stack them, add --onto BRANCH.")
    attend(queue, log, "queue", "warn")
    with ExitStack() as stack:
        if program := shutil.which("systemd-inhibit"):
            # systemd holds off sleep for as long as `cat` reads its input, and so no longer than this process lives.
            argv = [program, "--what=idle:sleep", "--who=hguard", "--why=A queue is running", "cat"]
            stack.enter_context(Popen(argv, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL, start_new_session=True))
        if with_dashboard:
            run = OwnRun(project.id, queue=queue.name, stop=lambda _: queue.interrupt())
            queue.on_event, queue.on_notice = bool, run.notices.append
            stack.enter_context(closing(Dashboard())).show(run)
        queue.run()
    ask_what_has_landed(project)
    entries, pending = queue.entries(), pending_tasks(project, queue.name)
    tasks = [task for _, task in entries if task]
    night = Night(project, tasks, pending, Path.cwd())
    write_or_drop(log, f"\n{night_text(night)}\n")
    if as_json:
        _print_queue(tasks, [text for text, task in entries if not task], pending)
    if queue.has_worked and tasks and not queue.interrupted:
        send_card(project, queue.name, night)
    if queue.error:
        raise queue.error
    return 130 if queue.interrupted else _exit_code([task for _, task in entries], pending, orders.options)


def attend(queue: Queue, log: TextIO, who: str, tone: str) -> None:
    """Print what it does, and let a signal end it."""
    queue.on_event = lambda event: write_or_drop(log, event_line(event))
    queue.on_notice = lambda text: write_or_drop(log, own_line(who, tone, one_line(text, 700)))
    for number in stop_signals():
        signal.signal(number, lambda *_: queue.interrupt())


def send_card(project: Project, name: str, night: Night) -> None:
    """The ledger has every alert under a task, so this one goes under the report's last."""
    alerting = alerting_of(load_config())._replace(notify=frozenset([QUEUE_RULE]))
    if alerting.channels:
        command = f"cd {shlex.quote(str(project.root))} && hguard report"
        detail, lines = f"{night.tally()}. {night.total()}", night.card_lines()
        alert = Alert(QUEUE_RULE, "notice", f"the queue {name} has ended", detail, None, None, lines, command)
        raise_alert(project.ledger, alerting, project.id, night.views[-1].task.id, alert)
        Courier(project.ledger, alerting).close(10.0)


def _open(found: Items) -> list[Item]:
    return [item for item in found.items if item.state == "open"]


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


def _print_queue(tasks: Iterable[Task], not_started: list[str], pending: Sequence[Pending]) -> None:
    print_json({"tasks": [*map(vars, tasks)], "not_started": not_started, "pending": [p._asdict() for p in pending]})


def run_detached(project: Project, text: str, options: Options, as_json: bool) -> int:
    """Stays until the agent is launched, so that a broken check or setting is still reported here."""
    for event in in_the_background(project, current_folder(), text, options):
        if event.kind == "started":
            say(f"Preparing {event.task}. It carries on if you leave now.")
        if has_launched := _shows_a_launch(event):
            break
    task = project.task(event.task)
    if as_json:
        print_json(vars(task))
    elif has_launched:
        click.echo(f"{task.id} runs in the background. See: hguard log -f {task.id}. To end it: hguard stop {task.id}")
    else:
        click.echo(f"{task.id} ended before its agent was launched. See: hguard status {task.id}")
    return 0 if has_launched else RunResult(task, interrupted=task.reason == INTERRUPTED.reason).exit_code


def _run_queue_detached(project: Project, orders: Orders, as_json: bool) -> int:
    found, name = read_or_refuse(orders.file, orders.fetched), queue_name(project, orders.file)
    folder, seen = queue_folder(project.id, name), project.ledger.newest_event_id()
    if is_held(folder.lock):
        raise running_already(orders.file)
    folder.root.mkdir(parents=True, exist_ok=True)
    with folder.log.open("wb") as log:
        worker = Worker(partial(_run_queue, orders), stdout=log, stderr=log, cwd=None)
    say(f"{counts(orders.file, found)} The queue carries on if you leave now.")
    own = (event for event in follow(worker, project, seen) if project.task(event.task).queue == name)
    has_launched = any(map(_shows_a_launch, own))
    code = 0 if has_launched else worker.finish()
    ways = f"See: hguard monitor, or {folder.log}\nTo end it: {stop_command(orders.file)}"
    said = f"The queue runs in the background. {ways}" if has_launched else folder.log.read_text(errors="replace")
    click.echo(said.rstrip(), err=as_json or code in (2, 3))
    if as_json:
        pending = pending_tasks(project, name)
        tasks = map(project.task, project.ledger.queued(project.id, name).values())
        _print_queue(tasks, [one.title for one in pending], pending)
    return code


def _shows_a_launch(event: Event) -> bool:
    """What is noted before one, such as of the baseline, the user should read before leaving."""
    if isinstance(body := event.body, Note):
        say(f"{event.task}: {one_line(body.text, 1000)}")
    return event.kind in ("launched", "phase-began")


def _run_queue(orders: Orders) -> int:
    return run_queue_file(current_project(create=True), orders, as_json=False)


@click.command(cls=TakesCommand, options_metavar="[OPTIONS] [-- COMMAND...]")
@click.option("--label", default="hguard", show_default=True, help="Take the open issues with this label.")
@click.option("--once", is_flag=True, help="Do all that is due, and exit.")
@click.option("--issue", metavar="NUMBER|URL", help="Look only at this issue.")
@setting_flags()
@queue_flags
@click.option("--plain", is_flag=True, hidden=True, expose_value=False)
@json_flag
def serve(label: str, once: bool, issue: str | None, as_json: bool, **flags: Any) -> int:
    """Turn labelled GitHub issues into verified pull requests.

    Only those who can write to the repository steer: by the label, by a comment that starts with /hguard, or by a
    review that requests changes. Here --queue-cost and --queue-tokens count for each day. The default is $50.

    Examples:
      hguard serve --agent claude -j 2
      hguard serve --once
    """
    if not label.strip() or "," in label:
        raise UsageError("--label takes the name of one label.")
    return serve_issues(label, once, issue, as_json, flags)


def serve_issues(label: str, once: bool, issue: str | None, as_json: bool, flags: dict[str, Any]) -> int:
    from ..issues.github import github_at  # requests is slow to load
    from ..issues.server import IssueServer

    settings = {name: flags[name] for name in Options._fields if name in flags}
    options = Options(command=click.get_current_context().meta["command"], **settings)
    if options.onto or options.interactive or options.feedback:
        raise UsageError("An issue has its own branch and conversation, so leave out --onto, -i and --feedback.")
    if tokens := {"GH_TOKEN", "GITHUB_TOKEN"}.intersection(layered(load_config().options, options).env):
        raise UsageError(f"{min(tokens)} must stay outside the sandbox, so take it out of --env and config.toml.")
    project = current_project(create=True)
    if (repository := repository_of(project)).is_shadow or not (origin := repository.setting("remote.origin.url")):
        raise UsageError("Issues need a git repository with a remote. Add it: git remote add origin URL")
    forge, limits = github_at(origin), QueueLimits(flags["until"], flags["queue_cost"], flags["queue_tokens"])
    orders = Orders(project.root, options, current_folder(), flags["jobs"] or 1, limits)
    server = IssueServer(project, orders, forge, label, None if issue is None else _number(issue, forge.name), once)
    attend(queue := server.queue, sys.stderr if as_json else sys.stdout, "server", "info")
    queue.on_notice(f"Looking at {f'issue {issue}' if issue else f'the issues labelled {label}'} of {forge.name}.")
    server.run()
    if as_json:
        print_json({"tasks": [vars(task) for task in server.tasks]})
    if queue.interrupted:
        return 130
    if queue.stopped and not limits.until:
        raise HguardError(f"The server has stopped: {queue.stopped}.")
    if not (server.tasks or server.refusal):
        queue.on_notice("Nothing was due. An issue must be open, and a comment that starts with /hguard asks for more.")
    elif not label:
        return 1 if server.refusal else RunResult(server.tasks[-1], interrupted=False).exit_code
    return 0


def _number(issue: str, repository: str) -> int:
    if re.fullmatch("#?0*[1-9][0-9]{0,8}", issue.strip()):
        return int(issue.strip().removeprefix("#"))
    if not (address := issue_address(issue)):
        raise UsageError(f'--issue takes a number or an address, and "{one_line(issue, 80)}" is neither.')
    if address.repository.casefold() != repository.casefold():
        raise UsageError(f"That issue is in {address.repository}, and this project is {repository}.")
    return address.number
