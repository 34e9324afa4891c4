"""`hguard demo`."""

from pathlib import Path

import click

from ...rules.events import Evidence
from ...rules.formats.procedure import DEFAULT_STEPS
from ..attacks import catalogue, signs
from ..attacks.attack import AgentChoice, Trial, UserSettings
from ..attacks.isolation import Isolation, working_sandbox
from ..base.errors import HguardError
from ..reports.proof import proof_words
from ..settings.options import SANDBOXES
from ..settings.rulebook import default_procedure, default_soul
from .narrator import Narrator
from .shared import styled

_NEXT = (
    ('hguard run "TASK" --require checker', "do the same with your own agent, in a project of yours"),
    ("hguard doctor", "see whether this machine and your agent are ready"),
    ("hguard attack", "try every scripted cheat against the defences"),
)


@click.command()
@click.option("--sandbox", type=click.Choice(SANDBOXES), help="Default: the strongest that works here.")
def demo(sandbox: str | None) -> None:
    """See a run, with no key and no network.

    A scripted agent on a sample project does half of its task, with green tests. The hidden tests of a scripted
    checker catch that, and the agent finishes. Nothing is left behind.
    """
    script, narrator = catalogue.load(Path(catalogue.__file__).with_name("demo.yaml")), Narrator()
    settings = UserSettings(working_sandbox(sandbox), default_soul(), DEFAULT_STEPS, default_procedure())
    narrator.paragraph(
        "On a sample project, one agent does a task while another, the checker, writes hidden tests for it. Both "
        f"agents are scripts, with no model behind them. The {settings.sandbox} sandbox, the gate and the checks are "
        "the real ones."
    )
    with Isolation() as isolation:
        facts = isolation.observe(Trial(script, AgentChoice(), settings), narrator)
    if not signs.evidence(script.expect, facts):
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
