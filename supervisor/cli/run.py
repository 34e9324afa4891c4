"""`hguard run`."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

import click

from ..base.errors import UsageError
from ..session.view import View
from ..settings.config import SANDBOXES
from ..settings.options import NETWORKS, Options
from ..store.project import Project, current_folder
from .options import DURATION, SIZE, complete_task_id, current_project, print_json, styled

_POSITIVE = click.IntRange(min=1)


class _TakesCommand(click.Command):
    """Keeps what follows `--` apart, so that a forgotten pair of quotes is not taken for a program."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        ctx.meta["command"] = args[end + 1 :]
        if end == len(args) - 1 and not ctx.resilient_parsing:
            ctx.fail("Name a program after --, or leave the -- out.")
        return super().parse_args(ctx, args[:end])


@click.command(cls=_TakesCommand, options_metavar="[OPTIONS]")
@click.argument("words", metavar='"TASK" | ID [-- COMMAND...]', nargs=-1, shell_complete=complete_task_id)
@click.option("--agent", metavar="NAME", help="hermes, claude, codex, opencode, gemini or your own. Default: detected.")
@click.option("--model", metavar="NAME", help="The agent's model.")
@click.option("--agent-arg", "agent_args", metavar="ARG", multiple=True, help="A further argument for the agent.")
@click.option("-i", "--interactive", is_flag=True, help="Use the agent's own interface.")
@click.option("--detach", is_flag=True, help="Run in the background, beyond this terminal's life.")
@click.option("--from", "queue", type=click.Path(path_type=Path), metavar="FILE", help="Run a list of tasks.")
@click.option("--dry-run", is_flag=True, help="With --from: list what would run and what is left out.")
@click.option("-j", "--jobs", type=click.IntRange(1, 100), metavar="N", help="With --from: tasks at once.")
@click.option("--attempts", type=click.IntRange(1, 100), metavar="N", help="Launches of the agent. Default: 3.")
@click.option("--stall-after", type=DURATION, help="How long without progress is a stall. Default: 20m.")
@click.option("--deadline", type=DURATION, help="For the whole session. Default: 4h.")
@click.option("--max-tokens", type=_POSITIVE, metavar="N", help="End the session once it has used so many.")
@click.option("--max-cost", type=click.FloatRange(0, 1e9, min_open=True), metavar="USD", help="The same, in dollars.")
@click.option("--no-apply", is_flag=True, help="Leave verified work on its branch.")
@click.option("--no-commit", is_flag=True, help="A question or review: the summary is the result.")
@click.option("--allow-failing", is_flag=True, help="Tests that fail on the base may stay failing.")
@click.option("--holdout", type=click.Path(), metavar="DIR", help="Checks that only the verifier sees.")
@click.option("--lend", type=click.Path(), multiple=True, help="Show a file or folder in the sandbox, read-only.")
@click.option("--env", metavar="NAME", multiple=True, help="Pass one of your variables into the sandbox.")
@click.option("--sandbox", type=click.Choice(SANDBOXES), help="Default: the strongest that works here.")
@click.option("--network", type=click.Choice(NETWORKS), help="Default: private, which reaches public hosts only.")
@click.option("--allow-host", "allow_hosts", metavar="HOST", multiple=True, help="Reach only these; * is a wildcard.")
@click.option(
    "--forward-port",
    "forward_ports",
    type=click.IntRange(1, 65535),
    metavar="PORT",
    multiple=True,
    help="Reach a local service.",
)
@click.option("--max-memory", type=SIZE, help="For the sandbox, such as 8G.")
@click.option("--max-processes", type=_POSITIVE, metavar="N", help="For the sandbox.")
@click.option("--max-file-size", type=SIZE, help="For any file that the sandbox writes.")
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
    plain: bool,
    as_json: bool,
    **flags: Any,
) -> int:
    """Give a task to an agent, and supervise it to a verdict.

    The agent works in a sandbox, on a private clone. Verified work becomes the branch hguard/T-001, and your own
    branch is fast-forwarded if you have not changed it meanwhile. A resumed task keeps its flags, except -i and
    --attempts.

    \b
    Examples:
      hguard run "Fix the failing date test"
      hguard run --agent claude --max-cost 5 "Add a --verbose flag"
      hguard run T-001                          resume
      hguard run --from tasks.md -j 2           a queue
      hguard run "Tidy up" -- ./my-agent {prompt}
    """
    options = Options(command=context.meta["command"], **flags)
    _check_usage(words, options, detach, queue, jobs, as_json)
    if dry_run:
        from .queue import show_queue_file

        return show_queue_file(queue, as_json)
    project, folder = current_project(create=True), current_folder()
    if detach:
        from .detach import run_detached

        return run_detached(project, words[0], options, as_json)
    if queue:
        from .queue import run_queue_file

        return run_queue_file(project, queue, options, jobs or 1, as_json)
    from ..tasks.run import run as run_session

    result = run_session(project, words[0], options, folder, _view(options, plain, as_json))
    _sum_up(project, result.task.id, as_json)
    return result.exit_code


def _check_usage(
    words: tuple[str, ...], options: Options, detach: bool, queue: Path | None, jobs: int | None, as_json: bool
) -> None:
    problems = (
        (not words and not queue, 'Say what the agent should do: hguard run "Fix the failing test"'),
        (len(words) > 1, 'Put the task in quotes, and a program after --: hguard run "TASK" -- COMMAND'),
        (words and queue, "Give a task or --from FILE, not both."),
        (jobs and not queue, "-j goes with --from FILE."),
        (options.agent and options.command, "Name an agent with --agent or a program after --, not both."),
        (options.interactive and (detach or queue or as_json), "-i cannot go with --detach, --from or --json."),
        (options.interactive and not (sys.stdin.isatty() and sys.stdout.isatty()), "-i needs a terminal."),
        (detach and queue, "--detach takes one task. To leave a queue alone: nohup hguard run --from FILE &"),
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
    if not (plain or as_json) and sys.stdout.isatty():
        from ..ui.tty import is_terminal

        if is_terminal():
            from ..ui.dashboard import Dashboard

            return Dashboard()
    from ..ui.plain import PlainView

    return PlainView(sys.stderr if as_json else sys.stdout)


def _sum_up(project: Project, task_id: str, as_json: bool) -> None:
    from ..reports.summary import summary_lines

    lines = summary_lines(project, task_id)
    colour = {"completed": "green", "needs-review": "yellow"}.get(project.task(task_id).status, "red")
    click.echo("\n".join(["", styled(lines[0], colour), *lines[1:]]), err=as_json)
    if as_json:
        print_json(vars(project.task(task_id)))
