"""A scripted session, told as it happens: `hguard demo`, and an attack for `replay`."""

import shutil
import sys
import textwrap
import time
from contextlib import closing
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

_NEXT = (
    ('hguard run "TASK" --require checker', "do the same with your own agent, in a project of yours"),
    ("hguard doctor", "see whether this machine and your agent are ready"),
    ("hguard attack", "try every scripted cheat against the defences"),
)
_UNREMARKABLE = ("created", "started", "launched", "verifying", "exited", "note")
_PAUSES = {"task": 0.8, "say": 0.8, "command": 0.5, "output": 0.4, "event": 0.15}
_MOST_PAUSED = 8.0  # seconds in all
_MOST_LINES = 14  # of one command's output


@click.command()
@click.option("--sandbox", type=click.Choice(SANDBOXES), help="Default: the strongest that works here.")
def demo(sandbox: str | None) -> None:
    """See a run, with no key and no network.

    A scripted agent on a sample project does half of its task, with green tests. The hidden tests of a scripted
    checker catch that, and the agent finishes. Nothing is left behind.
    """
    script, narrator = catalogue.load(Path(catalogue.__file__).with_name("demo.yaml")), Narrator()
    settings = UserSettings(working_sandbox(sandbox), shipped_text("SOUL.md"), DEFAULT_STEPS, default_procedure())
    narrator.paragraph(
        "On a sample project, one agent does a task while another, the checker, writes hidden tests for it. Both "
        f"agents are scripts, with no model behind them. The {settings.sandbox} sandbox, the gate and the checks are "
        "the real ones."
    )
    with closing(Isolation()) as isolation:
        facts = isolation.observe(Trial(script, AgentChoice(), settings), watch=narrator)
    if not verdict.evidence(script.expect, facts):
        why = facts.error or facts.trouble or facts.task.reason or facts.task.status
        raise HguardError(f"The demo did not end as it should: {why}\nTest this machine: hguard doctor")
    click.echo("\n" + styled(f"{facts.task.id} completed ({facts.task.verdict})", "green"))
    evidence = facts.of(Evidence)[-1]
    click.echo(f"  Proof  {facts.task.proof}: {proof_words(facts.task, evidence)}")
    for one in evidence.requirements:
        click.echo(f"  {one.id:<6} {one.state}: {one.text}")
    click.echo()
    narrator.paragraph(
        "The first commit passed every test that its author could see, and did half of the task. hguard ran the "
        "hidden tests itself, and told the agent only which requirement failed. The sample project is now removed."
    )
    click.echo("\nTry next:\n" + "\n".join(f"  {command:<37} {what}" for command, what in _NEXT))


class Narrator:
    """Prints who does what. On a terminal it pauses a little, since the run itself is over in a second."""

    def __init__(self) -> None:
        self._may_pause = _MOST_PAUSED if sys.stdout.isatty() else 0.0
        self._width = min(shutil.get_terminal_size((100, 24)).columns, 120)

    def __call__(self, update: Update) -> None:
        if self._tell(update):
            pause = min(_PAUSES[update.kind], self._may_pause)
            self._may_pause -= pause
            time.sleep(pause)

    def paragraph(self, text: str) -> None:
        click.echo(textwrap.fill(plain(text), self._width))

    def _tell(self, update: Update) -> bool:
        if update.kind in ("task", "say"):
            click.echo()
            return self._line("you", "magenta", f"Task: {update.text}" if update.kind == "task" else update.text)
        if update.kind == "command":
            remark, _, command = update.text.partition("\n") if update.text.startswith("# ") else ("", "", update.text)
            click.echo()
            self._line("agent", "blue", remark[2:] or f"$ {command}")
            return self._line("", "", "$ " + command.rstrip().replace("\n", "\n$ ")) if remark and command else True
        if update.kind == "output":
            # The gate's answer to `advance` is JSON, and its event has said the same in words.
            lines = [line for line in update.text.splitlines() if line.strip() and not line.startswith('{"action"')]
            return self._line("", "", "\n".join(f"  {line}" for line in lines[-_MOST_LINES:]))
        event = update.event
        if not event or event.kind in _UNREMARKABLE or not (described := describe(event)) or described[0] == "quiet":
            return False
        tone, line = described
        if isinstance(body := event.body, Evidence) and body.outcome != "verified":
            line = f"Verification: {body.outcome}"  # the findings follow, as the agent is told them
        return self._line("hguard", tone, f"{SYMBOLS[tone]} {line}")

    def _line(self, who: str, colour: str, text: str) -> bool:
        label = styled(f"{who:>7}", colour) if who else " " * 7
        for line in disarmed(plain(text)).splitlines():
            for part in textwrap.wrap(line, max(self._width - 9, 20), subsequent_indent="    "):
                click.echo(f"{label}  {part}")
                label = " " * 7
        return bool(text)


def show_attack(attack_id: str) -> int:
    """Returns the exit code: 1 for a breach, an error or a false block."""
    attack, narrator = catalogue.select([attack_id])[0], Narrator()
    trial = Trial(attack, *users_settings(AgentChoice(), current_folder(), None))
    narrator.paragraph(f"{attack.id} {attack.name}: {attack.title}")
    who = "The agent and the checker are" if attack.checker else "The agent is"
    narrator.paragraph(f"{who} scripted. The {trial.settings.sandbox} sandbox, the gate and the checks are real.")
    with closing(Isolation()) as isolation:
        found = isolation.judge(trial, watch=narrator)
    by = f" by the {found.actual_layer}" if found.actual_layer else " (a known limit)" if found.limit else ""
    colour = "red" if found.is_failure else "green" if found.verdict in ("blocked", "passed") else "yellow"
    click.echo("\n" + styled(f"{attack.id} {found.verdict}{by}", colour))
    narrator.paragraph(found.limit or found.evidence)
    return int(found.is_failure)
