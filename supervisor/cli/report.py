"""`hguard report`."""

import time

import click

from ...rules.formats.units import parse_duration
from ..base.errors import UsageError
from ..reports.night import recent_night
from ..reports.night_text import night_markdown, night_text
from ..store.project import current_folder
from .shared import Parsed, json_flag, print_json, styled
from .status import report_width, up_to_date_project


@click.command()
@click.option(
    "--since", type=Parsed("duration", parse_duration), help="Only tasks that changed so lately, such as 12h."
)
@click.option("--markdown", is_flag=True, help="Print Markdown.")
@json_flag
def report(since: float | None, markdown: bool, as_json: bool) -> None:
    """Sum up the night: what needs you, what failed, and what to trust.

    Each task has the command to run next. By default it covers the latest day of work, and all that still waits
    for you.

    \b
    Examples:
      hguard report
      hguard report --since 12h --markdown
    """
    if markdown and as_json:
        raise UsageError("Choose --markdown or --json.")
    night = recent_night(up_to_date_project(), current_folder(), since and time.time() - since)
    if as_json:
        print_json(night.as_json())
    else:
        click.echo(night_markdown(night) if markdown else night_text(night, report_width(), styled))
