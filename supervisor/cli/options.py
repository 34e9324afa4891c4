"""What several commands share."""

from __future__ import annotations

import json
import os
import signal
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from ...rules.formats.units import parse_duration, parse_size
from ..base.errors import HguardError

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

    from ..store.project import Project


def current_project(create: bool = False) -> Project:
    from ...sandbox.owner import become_owner
    from ..store.project import current_folder, find_root, open_project

    become_owner(find_root(current_folder()))
    return open_project(create=create)


def interrupt_on_termination() -> None:
    """Take SIGTERM and SIGHUP as Ctrl-C, so that scratch folders are removed. A signal that is ignored stays so."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)


def complete_task_id(_context: click.Context, _parameter: click.Parameter, typed: str) -> list[CompletionItem]:
    from click.shell_completion import CompletionItem

    try:
        project = current_project()
        tasks = project.ledger.tasks(project.id, latest=200)
    except (HguardError, OSError):
        return []
    return [
        CompletionItem(task.id, help=f"{task.status}: {task.title}")
        for task in tasks
        if task.id.startswith(typed.upper())
    ]


def print_json(value: object) -> None:
    click.echo(json.dumps(value))


def styled(text: str, colour: str) -> str:
    """click leaves the colour out where the output is no terminal."""
    return text if os.environ.get("NO_COLOR") else click.style(text, fg=colour, bold=True)


class _Parsed(click.ParamType[object]):
    def __init__(self, name: str, parse: Callable[[str], object]) -> None:
        self.name = name
        self._parse = parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> object:
        try:
            return self._parse(value)
        except ValueError as error:
            self.fail(str(error), param, ctx)


DURATION, SIZE = _Parsed("duration", parse_duration), _Parsed("size", parse_size)
json_flag = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
any_task = click.argument("task_id", metavar="[ID]", required=False, shell_complete=complete_task_id)
one_task = click.argument("task_id", metavar="ID", shell_complete=complete_task_id)
