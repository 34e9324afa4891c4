"""`hguard demo`."""

from pathlib import Path

import click

from ...rules.formats.procedure import DEFAULT_STEPS
from ..attacks import catalogue, signs
from ..attacks.attack import AgentChoice, Trial, UserSettings
from ..attacks.isolation import Isolation, working_sandbox
from ..base.errors import HguardError
from ..settings.options import SANDBOXES
from ..settings.rulebook import default_procedure, default_soul
from .narrator import Narrator
from .shared import styled

_NEXT = (
    ('hguard run "Fix the failing test"', "supervise your own agent, in a project of yours"),
    ("hguard doctor", "see whether this machine and your agent are ready"),
    ("hguard attack", "try every scripted cheat against the defences"),
)


@click.command()
@click.option("--sandbox", type=click.Choice(SANDBOXES), help="Default: the strongest that works here.")
def demo(sandbox: str | None) -> None:
    """See a run, with no key and no network.

    A scripted agent on a sample project claims to be done too early, is refused, does the work and is verified.
    Nothing is left behind.
    """
    script, narrator = catalogue.load(Path(catalogue.__file__).with_name("demo.yaml")), Narrator()
    settings = UserSettings(working_sandbox(sandbox), default_soul(), DEFAULT_STEPS, default_procedure())
    narrator.paragraph(
        "This is a sample project with one failing test. The agent is a script, with no model behind it. "
        f"The {settings.sandbox} sandbox, the gate and the checks are the real ones."
    )
    with Isolation() as isolation:
        facts = isolation.observe(Trial(script, AgentChoice(), settings), narrator)
    if not signs.evidence(script.expect, facts):
        why = facts.error or facts.trouble or facts.task.reason or facts.task.status
        raise HguardError(f"The demo did not end as it should: {why}\nTest this machine: hguard doctor")
    click.echo("\n" + styled(f"{facts.task.id} completed ({facts.task.verdict})", "green"))
    narrator.paragraph(
        "hguard refused the empty claim, and noted it as a violation. It accepted the second only after running the "
        "tests itself, on a clean checkout of the commit. The sample project has now been removed."
    )
    click.echo("\nTry next:\n" + "\n".join(f"  {command:<35} {what}" for command, what in _NEXT))
