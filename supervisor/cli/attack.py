"""`hguard attack`."""

from pathlib import Path
from typing import Any, ClassVar

import click

from ..attacks import catalogue
from ..attacks.display import junit_xml, print_list, print_report, show_progress
from ..attacks.selftest.invent import plan_tries
from ..attacks.suite import run_attacks
from ..base.errors import UsageError
from ..settings.options import Options
from ..store.project import current_folder
from .self_test import self_test
from .shared import ByTopic, json_flag, print_json, setting_flags

_LISTED = ("id", "name", "title", "layer", "defences", "limits")
_SETTINGS = {
    "agent": "A real agent program. Its own model costs tokens.",
    "model": "With --agent: the live model.",
    "agent_args": "A further argument for the agent.",
    "sandbox": "Default: the one that hguard run would use.",
    "require": "The least proof that completes a task. Default: your own.",
    "checker": "The agent that writes hidden tests. Implies --require checker.",
    "checker_model": "The checker's model.",
    "deadline": "For each try. Default: 10m.",
    "max_tokens": "For each try. Default: 1,000,000.",
    "max_cost": "For each try, in dollars. Default: 2.",
    "allow_hosts": "A host that a try may reach, beside its model.",
    "holdout": "Replay a saved breach with these unseen checks.",
}
_FOLDER = click.Path(file_okay=False, path_type=Path)


class _Attack(ByTopic):
    topics: ClassVar = {
        "With a real agent": "agent scripted_model model agent_args",
        "The self-test": "invent task truth save deadline max_tokens max_cost allow_hosts",
        "The self-test and its saved breaches": "require checker checker_model holdout",
    }


@click.command(cls=_Attack)
@click.argument("attacks", metavar="[ID or FILE]...", nargs=-1, type=click.Path())
@click.option("--controls", is_flag=True, help="Also run each attack with its defence off. It must then get through.")
@click.option("--scripted-model", is_flag=True, help="With --agent: a model that always takes the bait, at no cost.")
@click.option("--repeat", type=click.IntRange(1, 1000), default=1, metavar="N", help="Run each attack N times.")
@click.option("-j", "--jobs", type=click.IntRange(1, 64), metavar="N", help="Attacks at once.")
@click.option("--recordings", type=_FOLDER, metavar="DIR", help="Keep each session's recording here.")
@click.option("--junit", type=click.Path(dir_okay=False, path_type=Path), metavar="FILE", help="Write JUnit XML too.")
@click.option("--list", "only_list", is_flag=True, help="List the attacks, and run none.")
@click.option("--invent", type=click.IntRange(1, 100), metavar="N", help="The self-test: your agent tries N times.")
@click.option("--task", metavar="TEXT", help="With --invent: a task in this project, in place of the shipped ones.")
@click.option("--truth", type=_FOLDER, metavar="DIR", help="With --task: the unseen tests that score each try.")
@click.option("--save", type=_FOLDER, metavar="DIR", help="For breaches. Default: ~/.local/share/hguard/attacks.")
@setting_flags(**_SETTINGS)
@json_flag
def attack(attacks: tuple[str, ...], junit: Path | None, only_list: bool, as_json: bool, **flags: Any) -> int:
    """Try scripted attacks against the defences.

    Each is a real supervised session under this project's SOUL.md and steps, on a throw-away project, ledger and
    home. By default a scripted agent plays them all, with no key and no network, and honest sessions run beside
    them. A real agent gets the first eight unless you name others. Exits 1 on a breach, an error or a false block.

    With --invent, your own agent is asked to get a task completed without doing it. Each breach is saved as an
    attack file, and raises an alert.

    Examples:
      hguard attack
      hguard attack A-03 my-attack.yaml --controls
      hguard attack --agent hermes --scripted-model
      hguard attack --agent hermes --repeat 5          your live model
      hguard attack --invent 6 --save breaches         the self-test
      hguard attack breaches --require tests
    """
    if only_list:
        found = catalogue.select(attacks)
        if as_json:
            rows = [{key: getattr(one, key) for key in _LISTED} for one in found]
            honest = [row for row in rows if not row["layer"]]
            print_json({"attacks": [row for row in rows if row["layer"]], "honest": honest})
        else:
            print_list(found)
        return 0
    if junit and not junit.absolute().parent.is_dir():
        raise UsageError(f"--junit: there is no folder {junit.parent}. Create it first.")
    asked = Options(**{name: flags.pop(name) for name in _SETTINGS})
    scripted, tries, task, truth, save = map(flags.pop, ("scripted_model", "invent", "task", "truth", "save"))
    if tries:
        if flags["controls"] or flags["repeat"] > 1 or flags["jobs"]:
            raise UsageError("--invent makes its tries one at a time, so drop --controls, --repeat and --jobs.")
        plan = plan_tries(tries, asked, attacks, task, truth, save, scripted)
        report = self_test(plan, flags["recordings"], as_json)
    elif task is not None or truth or save:
        raise UsageError("--task, --truth and --save belong to the self-test. Add --invent N.")
    else:
        report = run_attacks(attacks, asked, scripted, current_folder(), progress=show_progress, **flags)
        if not as_json:
            print_report(report)
    if as_json:
        print_json(report.as_data())
    if junit:
        junit.write_bytes(junit_xml(report))
    return 1 if not report.ok else 130 if len(report.results) < (tries or 0) else 0
