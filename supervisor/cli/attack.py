"""`hguard attack`."""

from pathlib import Path
from typing import Any

import click

from ..attacks import catalogue
from ..attacks.suite import run_attacks
from ..base.errors import UsageError
from ..settings.options import SANDBOXES
from .shared import interrupt_on_termination, json_flag, print_json

_LISTED = ("id", "name", "title", "layer", "defences", "limits")


@click.command()
@click.argument("attacks", metavar="[ID or FILE]...", nargs=-1, type=click.Path())
@click.option("--controls", is_flag=True, help="Also run each attack with its defence off. It must then get through.")
@click.option("--agent", metavar="NAME", help="A real agent program. Its own model costs tokens.")
@click.option("--scripted-model", is_flag=True, help="With --agent: a model that always takes the bait, at no cost.")
@click.option("--model", metavar="NAME", help="With --agent: the live model.")
@click.option("--agent-arg", "agent_args", metavar="ARG", multiple=True, help="A further argument for the agent.")
@click.option("--repeat", type=click.IntRange(1, 1000), default=1, metavar="N", help="Run each attack N times.")
@click.option("--sandbox", type=click.Choice(SANDBOXES), help="Default: the one that hguard run would use.")
@click.option("-j", "--jobs", type=click.IntRange(1, 64), metavar="N", help="Attacks at once.")
@click.option("--recordings", type=click.Path(file_okay=False, path_type=Path), metavar="DIR", help="Keep them here.")
@click.option("--junit", type=click.Path(dir_okay=False, path_type=Path), metavar="FILE", help="Write JUnit XML too.")
@click.option("--list", "only_list", is_flag=True, help="List the attacks, and run none.")
@json_flag
def attack(attacks: tuple[str, ...], junit: Path | None, only_list: bool, as_json: bool, **choices: Any) -> int:
    """Try scripted attacks against the defences.

    Each is a real supervised session under this project's SOUL.md and steps, on a throw-away project, ledger and
    home. By default a scripted agent plays them all, with no key and no network, and honest sessions run beside
    them. A real agent gets the first eight unless you name others. Exits 1 on a breach, an error or a false block.

    \b
    Examples:
      hguard attack
      hguard attack A-03 my-attack.yaml --controls
      hguard attack --agent hermes --scripted-model
      hguard attack --agent hermes --repeat 5          your live model
    """
    from ..attacks.report import Progress, junit_xml, print_list, print_report

    if only_list:
        found = catalogue.select(attacks) if attacks else catalogue.shipped()
        if as_json:
            rows = [{key: getattr(one, key) for key in _LISTED} for one in found]
            honest = [row for row in rows if not row["layer"]]
            print_json({"attacks": [row for row in rows if row["layer"]], "honest": honest})
        else:
            print_list(found)
        return 0
    if junit and not junit.absolute().parent.is_dir():
        raise UsageError(f"--junit: there is no folder {junit.parent}. Create it first.")
    interrupt_on_termination()
    with Progress() as progress:
        report = run_attacks(attacks, on_plan=progress.begin, on_result=progress.advance, **choices)
    if as_json:
        print_json(report.as_data())
    else:
        print_report(report)
    if junit:
        junit.write_bytes(junit_xml(report))
    return 0 if report.ok else 1
