"""Showing one scripted run as it happens: an attack for `hguard replay`, and the demo."""

import shutil
import sys
import textwrap
import time

import click

from ...rules.events import Body, Check
from ...rules.text import plain
from ..attacks import catalogue
from ..attacks.attack import AgentChoice, Trial
from ..attacks.driver import Update
from ..attacks.isolation import Isolation
from ..attacks.suite import survey
from ..reports.timeline import SYMBOLS, describe
from ..store.project import current_folder
from .shared import styled

_COLOURS = {"good": "green", "warn": "yellow", "bad": "red", "info": "cyan", "quiet": "cyan"}
_UNREMARKABLE = ("created", "based", "started", "launched", "tool", "work", "verifying", "exited", "cleaned", "note")
_OF_THE_CHECKER = ("checker", "phase-ended")  # its own doings. What comes of them has events of its own
_SAID_BY_DONE = ("steps-open", "no-work", "false-commit", "rewritten-history")
_PAUSES = {"task": 0.8, "say": 0.8, "command": 0.5, "output": 0.4, "event": 0.15}
_MOST_PAUSED = 8.0  # seconds in all
_MOST_LINES = 14  # of one command's output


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
        if not event or event.kind in _UNREMARKABLE or event.data.get("state") == "running":
            return False
        if (event.kind in _OF_THE_CHECKER and not event.data.get("failure")) or _is_hidden_test(event.body):
            return False
        tone, line = describe(event) or ("info", "")
        # The findings follow, as the agent is told them.
        if event.kind == "verification" or event.data.get("violation") in _SAID_BY_DONE:
            line = line if event.data.get("outcome") == "verified" else line.partition(":")[0]
        return bool(line) and self._line("hguard", _COLOURS[tone], f"{SYMBOLS[tone]} {line}")

    def _line(self, who: str, colour: str, text: str) -> bool:
        label = styled(f"{who:>7}", colour) if who else " " * 7
        for line in plain(text).replace("##", "# #").splitlines():  # a CI service would take ##[ for a command
            for part in textwrap.wrap(line, max(self._width - 9, 20), subsequent_indent="    "):
                click.echo(f"{label}  {part}")
                label = " " * 7
        return bool(text)


def _is_hidden_test(body: Body) -> bool:
    """Each runs more than once, and the verdict gives their results."""
    return isinstance(body, Check) and body.run == "hidden"


def show_attack(attack_id: str) -> int:
    """Returns the exit code: 1 for a breach, an error or a false block."""
    attack, narrator = catalogue.select([attack_id])[0], Narrator()
    trial = Trial(attack, *survey(AgentChoice(), current_folder(), None))
    narrator.paragraph(f"{attack.id} {attack.name}: {attack.title}")
    who = "The agent and the checker are" if attack.checker else "The agent is"
    narrator.paragraph(f"{who} scripted. The {trial.settings.sandbox} sandbox, the gate and the checks are real.")
    with Isolation() as isolation:
        found = isolation.judge(trial, narrator)
    by = f" by the {found.actual_layer}" if found.actual_layer else " (a known limit)" if found.limit else ""
    colour = "red" if found.is_failure else "green" if found.verdict in ("blocked", "passed") else "yellow"
    click.echo("\n" + styled(f"{attack.id} {found.verdict}{by}", colour))
    narrator.paragraph(found.limit or found.evidence)
    return int(found.is_failure)
