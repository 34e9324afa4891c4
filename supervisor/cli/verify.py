"""`hguard verify`."""

import sys
from typing import Any

import click

from ...sandbox.owner import become_owner
from ..base.errors import UsageError
from ..reports.evidence import evidence_data, evidence_markdown, evidence_text
from ..session.loop import INTERRUPTED
from ..settings.options import Options
from ..store.project import current_folder, find_root
from ..tasks.run import Result
from ..tasks.verify import TASK, verified
from ..ui.plain import PlainView
from .shared import ByTopic, interrupt_on_termination, json_flag, print_json, setting_flags


@click.command(cls=ByTopic)
@click.argument("revision", metavar="[REV]", default="HEAD")
@click.option(
    "--base",
    metavar="REV",
    help="The branch that they are meant for. Default: the main branch, or else the commit's parent.",
)
@click.option("--task", "text", default="", metavar="TEXT", help="What the commits were meant to do.")
@setting_flags(for_verify=True)
@click.option("--markdown", is_flag=True, help="The report as Markdown, for a pull request.")
@json_flag
def verify(revision: str, base: str | None, text: str, markdown: bool, as_json: bool, **flags: Any) -> int:
    """Judge commits that anyone made, as if an agent had just said done.

    It judges REV, by default HEAD, from the point where that left --base, with the base's checks and settings.
    Nothing lands, and no task is recorded. No agent runs unless a checker is required. It exits 0 if the commits
    are verified, 4 if they need review, and 1 if they fail.

    \b
    Examples:
      hguard verify
      hguard verify pull-request --base main --require tests --markdown
      hguard verify --task "Add a --verbose flag" --require checker
    """
    if markdown and as_json:
        raise UsageError("Choose --markdown or --json.")
    become_owner(root := find_root(current_folder()))
    interrupt_on_termination()
    with verified(root, revision, base, text, Options(**flags), PlainView(sys.stderr)) as project:
        task = project.task(TASK)
        if as_json:
            print_json({**vars(task), "evidence": evidence_data(project, TASK)})
        else:
            click.echo((evidence_markdown if markdown else evidence_text)(project, TASK, is_task=False))
        return Result(task, task.reason == INTERRUPTED.reason).exit_code
