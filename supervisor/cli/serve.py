"""`hguard serve`, and `hguard run --issue`."""

import re
import sys
from typing import Any

import click

from ...rules.issues import issue_address
from ...rules.schedule import Limits
from ...rules.text import one_line
from ..base.errors import HguardError, UsageError
from ..issues.github import github_at
from ..issues.server import IssueServer, Terms
from ..settings.options import Options, layered, load_config
from ..store.project import current_folder
from ..tasks.queue import Orders
from ..tasks.run import Result
from ..workspace.repository import repository_of
from .queue import attend
from .shared import TakesCommand, current_project, json_flag, print_json, queue_flags, setting_flags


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

    \b
    Examples:
      hguard serve --agent claude -j 2
      hguard serve --once
    """
    if not label.strip() or "," in label:
        raise UsageError("--label takes the name of one label.")
    return serve_issues(label, once, issue, as_json, flags)


def serve_issues(label: str, once: bool, issue: str | None, as_json: bool, flags: dict[str, Any]) -> int:
    limits, jobs = Limits(flags["until"], flags["queue_cost"], flags["queue_tokens"]), flags["jobs"]
    settings = {name: flags[name] for name in Options._fields if name in flags}
    options = Options(command=click.get_current_context().meta["command"], **settings)
    if options.onto or options.interactive or options.feedback:
        raise UsageError("An issue has its own branch and conversation, so leave out --onto, -i and --feedback.")
    if tokens := {"GH_TOKEN", "GITHUB_TOKEN"}.intersection(layered(load_config().options, options).env):
        raise UsageError(f"{min(tokens)} must stay outside the sandbox, so take it out of --env and config.toml.")
    project = current_project(create=True)
    if (repository := repository_of(project)).is_shadow or not (origin := repository.setting("remote.origin.url")):
        raise UsageError("Issues need a git repository with a remote. Add it: git remote add origin URL")
    forge = github_at(origin)
    orders = Orders(project.root, options, current_folder(), jobs or 1, Limits(limits.until))
    server = IssueServer(
        project, orders, forge, Terms(label, None if issue is None else _number(issue, forge.name), once, limits)
    )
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
    if label or not (server.tasks or server.refusal):
        return 0
    return 1 if server.refusal else Result(server.tasks[-1], interrupted=False).exit_code


def _number(issue: str, repository: str) -> int:
    if re.fullmatch("#?0*[1-9][0-9]{0,8}", issue.strip()):
        return int(issue.strip().removeprefix("#"))
    if not (address := issue_address(issue)):
        raise UsageError(f'--issue takes a number or an address, and "{one_line(issue, 80)}" is neither.')
    if address.repository.casefold() != repository.casefold():
        raise UsageError(f"That issue is in {address.repository}, and this project is {repository}.")
    return address.number
