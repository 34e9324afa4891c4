"""A scripted session, told as it happens: `hguard demo`, and an attack for `replay`."""

import shutil
import sys
import textwrap
import time
from contextlib import closing
from functools import partial
from pathlib import Path

import click

from ...rules.events import Evidence
from ...rules.formats.procedure import DEFAULT_STEPS
from ...rules.text import plain
from ..attacks import catalogue, verdict
from ..attacks.agent import Update
from ..attacks.attack import AgentChoice, Trial, UserSettings
from ..attacks.suite import users_settings
from ..attacks.worker import Isolation, working_sandbox
from ..base.errors import HguardError
from ..reports.timeline import SYMBOLS, describe
from ..reports.words import disarmed, proof_words
from ..settings.options import SANDBOXES
from ..settings.rulebook import default_procedure, shipped_text
from ..store.project import current_folder
from .shared import styled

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
