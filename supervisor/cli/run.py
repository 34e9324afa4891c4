"""`hguard run`. The modules for queues and for the background take long to load, so a plain run leaves them out."""

import re
import sys
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from ...rules.formats.units import parse_time_of_day
from ...rules.schedule import Limits, next_time
from ...rules.text import one_line
from ..base.errors import UsageError
from ..reports.summary import summary_lines
from ..session.settings import is_id
from ..session.view import View
from ..settings.options import Options
from ..store.project import Project, current_folder
from ..tasks.run import run as run_task
from ..ui.plain import PlainView
from ..ui.tty import is_terminal
from .shared import ByTopic, Parsed, complete_task_id, current_project, print_json, setting_flags, styled


class _TakesCommand(ByTopic):
    """Keeps what follows `--` apart, so that a forgotten pair of quotes is not taken for a program."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        ctx.meta["command"] = args[end + 1 :]
        if end == len(args) - 1 and not ctx.resilient_parsing:
            ctx.fail("Name a program after --, or leave the -- out.")
        try:
            return super().parse_args(ctx, args[:end])
        except click.NoSuchOption:
            if task := next((word for word in args[:end] if re.match(r"-[^\s=]*\s", word)), None):
                ctx.fail(f'A task with a dash first reads as an option. Put a word first: "Fix: {one_line(task, 60)}"')
            raise


@click.command(cls=_TakesCommand, options_metavar="[OPTIONS]")
@click.argument("words", metavar='"TASK" | ID [-- COMMAND...]', nargs=-1, shell_complete=complete_task_id)
@setting_flags()
@click.option("--detach", is_flag=True, help="Run in the background, beyond this terminal's life.")
@click.option(
    "--from",
    "queue",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Run the tasks of a file, of - (a pipe), or of an issue's URL.",
)
@click.option("--dry-run", is_flag=True, help="List what would run and what is left out.")
@click.option("-j", "--jobs", type=click.IntRange(1, 100), metavar="N", help="Run so many tasks at once.")
@click.option("--until", type=Parsed("time", parse_time_of_day), help="Start no task after this time, such as 07:00.")
@click.option(
    "--queue-cost",
    type=click.FloatRange(0, 1e9, min_open=True),
    metavar="USD",
    help="Start no task once the queue has spent so much.",
)
@click.option("--queue-tokens", type=click.IntRange(1), metavar="N", help="The same, in tokens.")
@click.option("--resume", is_flag=True, help="Keep the flags of the file's last run.")
@click.option("--stop", is_flag=True, help="End the file's running queue.")
@click.option("--plain", is_flag=True, help="Timestamped lines instead of the dashboard.")
@click.option("--json", "as_json", is_flag=True, help="Print the task as JSON; the lines go to standard error.")
@click.pass_context
def run(
    context: click.Context,
    /,
    words: tuple[str, ...],
    detach: bool,
    queue: Path | None,
    dry_run: bool,
    jobs: int | None,
    until: tuple[int, int] | None,
    queue_cost: float | None,
    queue_tokens: int | None,
    resume: bool,
    stop: bool,
    plain: bool,
    as_json: bool,
    **flags: Any,
) -> int:
    """Give a task to an agent, and supervise it to a verdict.

    The agent works in a sandbox, on a private clone. Verified work becomes the branch hguard/T-001, and your own
    branch is fast-forwarded if you have not changed it meanwhile. A resumed task keeps its flags, except -i and
    --attempts. Give a DURATION as 90s, 20m or 2h, and a SIZE as 500M or 8G.

    \b
    Examples:
      hguard run "Fix the failing date test"
      hguard run --agent claude --max-cost 5 "Add a --verbose flag"
      hguard run T-001                          resume
      hguard run --from tasks.md -j 2           a queue
      hguard run --from tasks.md --onto night --until 07:00 --detach
      hguard run "Tidy up" -- ./my-agent {prompt}
    """
    options = Options(command=context.meta["command"], **flags)
    _check_usage(words, options, detach, queue, as_json)
    of_a_queue = {"-j": jobs, "--dry-run": dry_run, "--until": until, "--resume": resume, "--stop": stop}
    for flag, value in (of_a_queue | {"--queue-cost": queue_cost, "--queue-tokens": queue_tokens}).items():
        if value and not queue:
            raise UsageError(f"{flag} goes with --from FILE.")
    if queue:
        from ..tasks.queue import Orders, queue_name
        from ..tasks.queue_control import stop_queue
        from ..tasks.queue_file import fetch
        from .detach import run_queue_detached
        from .queue import as_last_time, run_queue_file, show_queue_file

        if dry_run:
            return show_queue_file(queue, as_json)
        project = current_project(create=not stop)
        if stop:
            click.echo(stop_queue(project, queue_name(project, queue)), err=as_json)
            return 0
        limits = Limits(next_time(datetime.now(), *until).timestamp() if until else None, queue_cost, queue_tokens)
        orders = Orders(queue, options, current_folder(), jobs or 1, limits, fetch(queue))
        orders = as_last_time(project, orders, jobs) if resume else orders
        if detach:
            return run_queue_detached(project, orders, as_json)
        return run_queue_file(project, orders, as_json, with_dashboard=not (plain or as_json) and is_terminal())
    project = current_project(create=True)
    # A queue has flags of its own, so a reply that comes with others gets a session here.
    is_only_a_reply = options.feedback and is_id(words[0]) and not any(options._replace(feedback=None))
    if is_only_a_reply and reply_to_the_queue(project, words[0], options.feedback or "", as_json):
        return 0
    if detach:
        from .detach import run_detached

        return run_detached(project, words[0], options, as_json)
    return run_in_this_terminal(project, words[0], options, plain, as_json)


def reply_to_the_queue(project: Project, task_id: str, reply: str, as_json: bool) -> bool:
    """Whether a running queue has the reply, and will take the task up."""
    from ..tasks.queue_control import leave_to_its_queue

    if said := leave_to_its_queue(project, task_id, reply):
        click.echo(said, err=as_json)
        if as_json:
            print_json(vars(project.task(task_id)))
    return bool(said)


def run_in_this_terminal(project: Project, text: str, options: Options, plain: bool, as_json: bool) -> int:
    result = run_task(project, text, options, current_folder(), _view(options, plain, as_json))
    _sum_up(project, result.task.id, as_json)
    return result.exit_code


def _check_usage(words: tuple[str, ...], options: Options, detach: bool, queue: Path | None, as_json: bool) -> None:
    problems = (
        (not words and not queue, 'Say what the agent should do: hguard run "Fix the failing test"'),
        (len(words) > 1, 'Put the task in quotes, and a program after --: hguard run "TASK" -- COMMAND'),
        (words and queue, "Give a task or --from FILE, not both."),
        (options.agent and options.command, "Name an agent with --agent or a program after --, not both."),
        (options.interactive and (detach or queue or as_json), "-i cannot go with --detach, --from or --json."),
        (options.interactive and not (sys.stdin.isatty() and sys.stdout.isatty()), "-i needs a terminal."),
        (queue and options.feedback is not None, 'Feedback is about one task: hguard run T-001 --feedback "TEXT"'),
        (
            any("=" in name for name in options.env),
            "--env takes a name. Set the value first: NAME=value hguard run ...",
        ),
    )
    for is_wrong, message in problems:
        if is_wrong:
            raise UsageError(message)


def _view(options: Options, plain: bool, as_json: bool) -> View:
    if options.interactive:
        from ..ui.passthrough import Passthrough

        return Passthrough()
    if not (plain or as_json) and is_terminal():
        from ..ui.dashboard import Dashboard

        return Dashboard()
    return PlainView(sys.stderr if as_json else sys.stdout)


def _sum_up(project: Project, task_id: str, as_json: bool) -> None:
    lines = summary_lines(project, task_id)
    colour = {"completed": "green", "needs-review": "yellow"}.get(project.task(task_id).status, "red")
    click.echo("\n".join(["", styled(lines[0], colour), *lines[1:]]), err=as_json)
    if as_json:
        print_json(vars(project.task(task_id)))
