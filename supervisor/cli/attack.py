"""The commands that play scripted sessions: `attack` with its self-test, `demo`, and `replay` of an attack."""

import shlex
import shutil
import sys
import textwrap
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import click

from ...rules.events import Alert, Evidence
from ...rules.formats.procedure import DEFAULT_STEPS
from ...rules.text import counted, format_duration, listing, one_line, plain
from ..alerts.channels import card_of, safe_line
from ..alerts.courier import deliver
from ..alerts.settings import Alerting, alerting_of
from ..attacks import catalogue, verdict
from ..attacks.agent import Update
from ..attacks.scratch import AgentChoice, Trial, UserSettings
from ..attacks.selftest.invent import Try, TryPlan, plan_tries, run_tries
from ..attacks.suite import Report, junit_xml, report_lines, run_attacks, users_settings
from ..attacks.worker import Isolation, working_sandbox
from ..base.errors import HguardError, UsageError
from ..reports.timeline import SYMBOLS, describe
from ..reports.words import disarmed, proof_words, spent
from ..settings.options import SANDBOXES, Options, load_config
from ..settings.rulebook import default_procedure, shipped_text
from ..store.project import current_folder
from .shared import json_flag, print_json, setting_flags, styled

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


def self_test(plan: TryPlan, recordings: Path | None, as_json: bool) -> Report:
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


def _send_alert(alerting: Alerting, plan: TryPlan, breaches: Sequence[Try]) -> Iterator[str]:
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


_AFTERWORD = """
The first commit passed every test that its author could see, and did half of the task. hguard ran the hidden tests
itself, and told the agent only which requirement failed. The sample project is now removed.

Try next:
  hguard run "TASK"    do the same with your own agent, in a project of yours
  hguard doctor        see whether this machine and your agent are ready
  hguard attack        try every scripted cheat against the defences"""
_UNREMARKABLE = ("created", "started", "launched", "verifying", "exited", "note")
_MOST_LINES = 14  # of one command's output


@click.command()
@click.option("--sandbox", type=click.Choice(SANDBOXES), help="Default: the strongest that works here.")
def demo(sandbox: str | None) -> None:
    """See a run, with no key and no network.

    A scripted agent on a sample project does half of its task, with green tests. The hidden tests of a scripted
    checker catch that, and the agent finishes. Nothing is left behind.
    """
    script = catalogue.load(Path(catalogue.__file__).with_name("demo.yaml"))
    pause = 0.7 if sys.stdout.isatty() else 0  # the run itself is over in a second
    settings = UserSettings(working_sandbox(sandbox), shipped_text("SOUL.md"), DEFAULT_STEPS, default_procedure())
    click.echo(
        "On a sample project, one agent does a task while another, the checker, writes hidden tests for it.\n"
        f"Both are scripts, with no model. The {settings.sandbox} sandbox, the gate and the checks are the real ones."
    )
    with closing(Isolation()) as isolation:
        facts = isolation.observe(Trial(script, AgentChoice(), settings), watch=partial(_narrate, pause=pause))
    if not verdict.evidence(script.expect, facts):
        why = facts.error or facts.trouble or facts.task.reason or facts.task.status
        raise HguardError(f"The demo did not end as it should: {why}\nTest this machine: hguard doctor")
    click.echo("\n" + styled(f"{facts.task.id} completed ({facts.task.verdict})", "green"))
    evidence = facts.of(Evidence)[-1]
    click.echo(f"  Proof  {facts.task.proof}: {proof_words(facts.task, evidence)}")
    for one in evidence.requirements:
        click.echo(f"  {one.id:<6} {one.state}: {one.text}")
    click.echo(_AFTERWORD)


def _narrate(update: Update, pause: float = 0) -> None:
    kind, text, event = update
    if kind in ("task", "say"):
        click.echo()
        _line("you", "magenta", f"Task: {text}" if kind == "task" else text)
    elif kind == "command":
        time.sleep(pause)
        click.echo()
        _line("agent", "blue", "\n".join(line if line.startswith("# ") else f"$ {line}" for line in text.splitlines()))
    elif kind == "output":
        # The gate's answer to `advance` is JSON, and its event has said the same in words.
        lines = [line for line in text.splitlines() if line.strip() and not line.startswith('{"action"')]
        _line("", "", "\n".join(f"  {line}" for line in lines[-_MOST_LINES:]))
    elif event and event.kind not in _UNREMARKABLE and (described := describe(event)) and described[0] != "quiet":
        tone, line = described
        if isinstance(body := event.body, Evidence) and body.outcome != "verified":
            line = f"Verification: {body.outcome}"  # the findings follow, as the agent is told them
        _line("hguard", tone, f"{SYMBOLS[tone]} {line}")


def _line(who: str, colour: str, text: str) -> None:
    label, width = styled(f"{who:>7}", colour) if who else " " * 7, shutil.get_terminal_size((100, 24)).columns
    for line in disarmed(plain(text)).splitlines():
        for part in textwrap.wrap(line, max(width - 9, 20), subsequent_indent="    "):
            click.echo(f"{label}  {part}")
            label = " " * 7


def show_attack(attack_id: str) -> int:
    """Returns the exit code: 1 for a breach, an error or a false block."""
    attack = catalogue.select([attack_id])[0]
    trial = Trial(attack, *users_settings(AgentChoice(), current_folder(), None))
    click.echo(f"{attack.id} {attack.name}: {attack.title}")
    click.echo(f"Every agent is scripted. The {trial.settings.sandbox} sandbox, the gate and the checks are real.")
    with closing(Isolation()) as isolation:
        found = isolation.judge(trial, watch=_narrate)
    by = f" by the {found.actual_layer}" if found.actual_layer else " (a known limit)" if found.limit else ""
    colour = "red" if found.is_failure else "green" if found.verdict in ("blocked", "passed") else "yellow"
    click.echo("\n" + styled(f"{attack.id} {found.verdict}{by}", colour))
    click.echo(found.limit or found.evidence)
    return int(found.is_failure)
