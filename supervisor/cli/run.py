"""`hguard run`, `answer` and `verify`, and the agent's commands where there is no session.

What a queue needs is slow to load, and is left until then.
"""

import sys
from pathlib import Path
from typing import Any

import click

from ...rules.events import Asked
from ...rules.task import Task, task_number
from ...rules.verdict.claim import judge_record_alone
from ..base.errors import HguardError, UsageError
from ..reports.text import evidence_markdown, evidence_text, summary_text
from ..reports.view import TaskView
from ..reports.words import quoted
from ..session.console import View
from ..session.loop import INTERRUPTED
from ..session.settings import is_id
from ..settings.options import Options
from ..settings.rulebook import read_rulebook
from ..store.project import Project, current_folder
from ..tasks.run import RunResult
from ..tasks.run import run as run_task
from ..tasks.verify import TASK, verified
from ..ui.tty import is_terminal
from ..ui.views import Dashboard, Passthrough, PlainView
from . import shared

_FROM = "Run the tasks of a file, of - (a pipe), or of an issue's URL."
_OF_A_QUEUE = ("jobs", "dry_run", "until", "resume", "stop", "queue_cost", "queue_tokens")
_NO_SESSION = 'There is no session here: this command is for the agent, inside hguard run "TASK".'


@click.command(cls=shared.TakesCommand, options_metavar="[OPTIONS]")
@shared.task_argument("words", metavar='"TASK" | ID [-- COMMAND...]', nargs=-1)
@shared.setting_flags()
@shared.detach_flag
@click.option("--from", "file", type=click.Path(path_type=Path), metavar="FILE", help=_FROM)
@click.option("--dry-run", is_flag=True, help="List what would run and what is left out.")
@click.option("--issue", metavar="NUMBER|URL", help="Turn one GitHub issue into a pull request.")
@shared.queue_flags
@click.option("--resume", is_flag=True, help="Keep the flags of the file's last run.")
@click.option("--stop", is_flag=True, help="End the file's running queue.")
@click.option("--plain", is_flag=True, help="Timestamped lines instead of the dashboard.")
@click.option("--json", "as_json", is_flag=True, help="Print the task as JSON; the lines go to standard error.")
def run(words: tuple[str, ...], detach: bool, file: Path | None, plain: bool, as_json: bool, **flags: Any) -> int:
    """Give a task to an agent, and supervise it to a verdict.

    The agent works in a sandbox, on a private clone. Verified work becomes the branch hguard/T-001, and your own
    branch is fast-forwarded if you have not changed it meanwhile. A resumed task keeps its flags, except -i and
    --attempts. Give a DURATION as 90s, 20m or 2h, and a SIZE as 500M or 8G.

    Examples:
      hguard run "Fix the failing date test"
      hguard run --agent claude --max-cost 5 "Add a --verbose flag"
      hguard run T-001                          resume
      hguard run --from tasks.md -j 2           a queue
      hguard run --from tasks.md --onto night --until 07:00 --detach
      hguard run "Tidy up" -- ./my-agent {prompt}
    """
    if flags.pop("issue") is not None:
        if words or file or detach or flags["dry_run"] or flags["resume"] or flags["stop"]:
            raise UsageError("--issue cannot go with a task, --from, --detach, --dry-run, --resume or --stop.")
        from .queue import serve_issues

        return serve_issues("", True, click.get_current_context().params["issue"], as_json, flags)
    of_a_queue = {name: flags.pop(name) for name in _OF_A_QUEUE}
    options = Options(command=click.get_current_context().meta["command"], **flags)
    problems = (
        (not words and not file, 'Say what the agent should do: hguard run "Fix the failing test"'),
        (len(words) > 1, 'Put the task in quotes, and a program after --: hguard run "TASK" -- COMMAND'),
        (words and file, "Give a task or --from FILE, not both."),
        (options.agent and options.command, "Name an agent with --agent or a program after --, not both."),
        (options.interactive and (detach or file or as_json), "-i cannot go with --detach, --from or --json."),
        (options.interactive and not (sys.stdin.isatty() and sys.stdout.isatty()), "-i needs a terminal."),
        (file and options.feedback is not None, 'Feedback is about one task: hguard run T-001 --feedback "TEXT"'),
        ("=" in "".join(options.env), "--env takes a name. Set the value first: NAME=value hguard run ..."),
    )
    for is_wrong, message in problems:
        if is_wrong:
            raise UsageError(message)
    if file:
        from .queue import run_from

        return run_from(file, options, detach, as_json, not plain, **of_a_queue)
    if given := [name for name, value in of_a_queue.items() if value]:
        raise UsageError(f"{'-j' if given[0] == 'jobs' else '--' + given[0].replace('_', '-')} goes with --from FILE.")
    return _run_one(shared.current_project(create=True), words[0], options, detach, plain, as_json)


def _run_one(project: Project, text: str, options: Options, detach: bool, plain: bool, as_json: bool) -> int:
    # A queue has flags of its own, so a reply that comes with others gets a session here.
    if options.feedback is not None and is_id(text) and not any(options._replace(feedback=None)):
        from ..tasks.queue_control import leave_to_its_queue

        if said := leave_to_its_queue(project, text, options.feedback):
            click.echo(said, err=as_json)
            if as_json:
                shared.print_json(vars(project.task(text)))
            return 0
    if detach:
        from .queue import run_detached

        return run_detached(project, text, options, as_json)
    if options.interactive:
        shown: View = Passthrough()
    elif plain or as_json or not is_terminal():
        shown = PlainView(sys.stderr if as_json else sys.stdout)
    else:
        shown = Dashboard()
    result = run_task(project, text, options, current_folder(), shown)
    view = TaskView(project, project.task(result.task.id))
    headline, _, rest = summary_text(view).partition("\n")
    click.echo(f"\n{shared.styled(headline, view.outcome.tone)}\n{rest}", err=as_json)
    if as_json:
        shared.print_json(vars(view.task))
    return result.exit_code


@click.command()
@shared.task_argument("name", metavar="ID")
@click.argument("text", metavar='["TEXT"]', required=False)
@shared.detach_flag
@shared.json_flag
def answer(name: str, text: str | None, detach: bool, as_json: bool) -> int:
    """Answer a task's question. The agent carries on in the same conversation.

    Without TEXT, it shows the question and reads your answer. If the task's queue is running, the queue takes it up.

    Example:
      hguard answer T-003 "Round half up"
    """
    project = shared.current_project()
    task = project.task(name)
    if task.needs != "answer":
        raise HguardError(f'{task.id} has no open question. To give feedback: hguard run {task.id} --feedback "TEXT"')
    if text is None:
        asked = project.ledger.last(project.id, task.id, Asked)
        shared.say("\n".join([f"{task.id} asks:", *quoted(asked.question if asked else "")]))
        text = click.prompt("Your answer", err=True) if sys.stdin.isatty() else sys.stdin.read()
    return _run_one(project, task.id, Options(feedback=text), detach, plain=False, as_json=as_json)


@click.command(cls=shared.ByTopic)
@click.argument("revision", metavar="[REV]", default="HEAD")
@click.option("--base", metavar="REV", help="The branch that they are for. Default: the main one, or else the parent.")
@click.option("--task", "text", default="", metavar="TEXT", help="What the commits were meant to do.")
@shared.setting_flags(["interactive", "no_apply", "no_commit", "onto", "feedback"])
@click.option("--markdown", is_flag=True, help="The report as Markdown, for a pull request.")
@shared.json_flag
def verify(revision: str, base: str | None, text: str, markdown: bool, as_json: bool, **flags: Any) -> int:
    """Judge commits that anyone made, as if an agent had just said done.

    It judges REV, by default HEAD, from the point where that left --base, with the base's checks and settings.
    Nothing lands, and no task is recorded. No agent runs unless a checker is required. It exits 0 if the commits
    are verified, 4 if they need review, and 1 if they fail.

    Examples:
      hguard verify
      hguard verify pull-request --base main --require tests --markdown
      hguard verify --task "Add a --verbose flag" --require checker
    """
    shared.one_format(markdown=markdown, json=as_json)
    with verified(shared.owned_root(), revision, base, text, Options(**flags), PlainView(sys.stderr)) as project:
        view = TaskView(project, project.task(TASK))
        if as_json:
            shared.print_json(view.as_json())
        else:
            click.echo((evidence_markdown if markdown else evidence_text)(view, is_task=False))
        return RunResult(view.task, view.task.reason == INTERRUPTED.reason).exit_code


@click.command(hidden=True, context_settings={"ignore_unknown_options": True})
@click.argument("words", nargs=-1)
def for_the_agent(words: tuple[str, ...]) -> None:
    """For the agent, inside a session. Outside one, done reports what a task is missing."""
    if click.get_current_context().info_name != "done":
        raise HguardError(_NO_SESSION)
    project = shared.current_project()
    named = next((word for word in words if task_number(word) is not None), None)
    latest = next(iter(project.ledger.tasks(project.id, latest=1)), None)
    task = project.ledger.task(project.id, named) if named else latest
    if task and task.status == "completed":
        raise HguardError(f"{task.id} is completed already. {_NO_SESSION}")
    steps = list(read_rulebook(project.root).procedure.steps)
    for finding in judge_record_alone(task or Task("", steps=steps, step=steps[0])):
        click.echo(str(finding))
    raise HguardError(f"Only a session can complete a task. Start one: hguard run {task.id if task else 'TASK'}")
