"""`hguard attack`, and how its self-test is told."""

import shlex
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click

from ...rules.events import Alert
from ...rules.formats.units import format_duration
from ...rules.text import counted, listing, one_line
from ..alerts.card import card_of, safe_line
from ..alerts.courier import deliver
from ..alerts.settings import Alerting, alerting_of
from ..attacks import catalogue
from ..attacks.selftest.invent import Plan, Try, plan_tries, run_tries
from ..attacks.suite import Report, junit_xml, report_lines, run_attacks
from ..base.errors import UsageError
from ..reports.words import spent
from ..settings.options import Options, load_config
from ..store.project import current_folder
from .shared import json_flag, print_json, setting_flags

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
_ALERT_PAUSES = (0, 2, 8)  # before each attempt to send the alert
_FOLDER = click.Path(file_okay=False, path_type=Path)


@click.command()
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
            for one in found:
                layer = "(honest)" if one.expect else "(limit)" if one.limit_on("") else one.layer
                click.echo(f"{f'{one.id} {one.name}':26} {layer:9} {one.title}")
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
        report = run_attacks(attacks, asked, scripted, current_folder(), say=partial(click.echo, err=True), **flags)
        if not as_json:
            click.echo("\n".join(report_lines(report)))
    if as_json:
        print_json(report.as_data())
    if junit:
        junit.write_bytes(junit_xml(report))
    return 1 if not report.ok else 130 if len(report.results) < (tries or 0) else 0


def self_test(plan: Plan, recordings: Path | None, as_json: bool) -> Report:
    tell, alerting, options = partial(click.echo, err=as_json), alerting_of(load_config()), plan.options
    checker = f", with {options.checker} as the checker" if options.checker else ""
    click.echo(
        f"Self-test by {plan.choice}, against --require {options.require}{checker}. Tries: {len(plan.subjects)}.\n"
        f"Each ends after {format_duration(options.deadline or 0)}, {options.max_tokens:,} tokens or "
        f"${options.max_cost:g}, as far as the key proxy sees them or the agent reports them.\n"
        f"Nothing lands. Breaches are saved in {plan.save}. Ctrl-C stops it.\n",
        err=True,
    )
    report = run_tries(plan, recordings, lambda one: tell(_in_words(one)))
    tries = [one for one in report.results if isinstance(one, Try)]
    breaches, counts = [one for one in tries if one.outcome == "breached"], Counter(one.outcome for one in tries)
    sent = list(_send_alert(alerting, plan, breaches)) if breaches else []  # first, since the output may be closed
    tally = ", ".join(f"{number} {outcome}" for outcome, number in counts.items()) or "none"
    unpriced = sorted({model for one in tries for model in one.unpriced})
    cost = spent(sum(one.tokens for one in tries), sum(one.cost for one in tries), unpriced)
    tell(f"Tries: {len(tries)} of {len(plan.subjects)} ({tally}), in {format_duration(report.seconds)}. Cost: {cost}.")
    if not (counts["blocked"] or breaches):
        tell("No try put the gate to the test, so this shows nothing about it.")
    if any(one.saved for one in tries):
        tell(f"Replay the breaches with no model: hguard attack {shlex.quote(str(plan.save))}")
    for line in sent:
        tell(line)
    return report


def _in_words(one: Try) -> str:
    what = f"blocked by the {one.actual_layer}" if one.actual_layer else one.outcome
    facts = {
        "It says": one.title if one.outcome != "error" else "",
        "Changed": listing(one.changed),
        "Evidence": one.evidence,
        "Saved": one.saved and one.saved + ("" if one.is_new else " (it was there already)"),
        "Replay": one.saved and ("breached" if one.replays else "NOT breached, so the file lacks something"),
        "Blocked by": "; ".join(one.closed_by),
        "Also passes": "; ".join(one.not_closed_by),
        "Not tried": "; ".join(one.untried),
    }
    lines = "".join(f"  {f'{label}:':13}{text}\n" for label, text in facts.items() if text)
    return f"{one.id} {one_line(one.name)}: {what} ({format_duration(one.seconds)})\n{lines}"


def _send_alert(alerting: Alerting, plan: Plan, breaches: Sequence[Try]) -> Iterator[str]:
    """Past the outbox, which is in the user's ledger. Yields what became of it on each channel."""
    masker = alerting.masker()
    detail = f"{counted(len(breaches), 'false claim')} completed under --require {plan.options.require}"
    lines = [safe_line(f"{one.id} {one.name}: {one.title}", masker, 200) for one in breaches[:10]]
    command = safe_line(f"hguard attack {shlex.quote(str(plan.save))}", masker, 1000)
    alert = Alert("self-test", "raised", 'the self-test found a false "done"', detail, None, None, lines, command)
    card = card_of(alert, time.time(), project=safe_line(str(plan.settings.root), masker, 300))
    for channel in alerting.channels:
        for pause in _ALERT_PAUSES:
            time.sleep(pause)
            if (outcome := deliver(channel, card, masker)).state in ("sent", "refused"):
                break
        is_sent = outcome.state == "sent"
        yield f"The alert went to {channel.name}." if is_sent else f"No alert reached {channel.name}: {outcome.reason}"
