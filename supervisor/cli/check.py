"""`hguard check`."""

import click

from ..alerts.settings import alerting_of
from ..settings.config import load_config
from ..store.ledger import Ledger
from ..tasks import orphans
from .shared import json_flag, print_json


@click.command()
@click.option("-q", "--quiet", is_flag=True, help="Print nothing when all is well, so that cron sends no mail.")
@json_flag
def check(quiet: bool, as_json: bool) -> int:
    """Scan every project for stalled or orphaned tasks, for cron.

    It also delivers alerts that are still waiting. It always prints JSON, and exits 1 if it found anything.

    \b
    Example, as a line for crontab -e:
      */5 * * * * $HOME/.local/bin/hguard check --quiet
    """
    alerts = orphans.check(Ledger(), alerting_of(load_config()))
    if alerts or as_json or not quiet:
        print_json({"alerts": alerts})
    return 1 if alerts else 0
