"""What several commands share."""

import json
import os
import re
import signal
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import click
from click.shell_completion import CompletionItem

from ...rules.formats.units import parse_duration, parse_size
from ...sandbox.owner import become_owner
from ..base.errors import HguardError
from ..settings.options import SETTINGS, Setting
from ..store.project import Project, current_folder, find_root, open_project

_OF_A_RUN = ("interactive", "no_apply", "no_commit", "onto", "feedback")


class ByTopic(click.Command):
    """Its help lists the flags under headings, and first those that have none."""

    topics: ClassVar[Mapping[str, str]] = {
        "The agent": "agent model agent_args interactive",
        "What must be shown": "require checker checker_model may_change_tests allow_failing holdout no_commit serial",
        "Where the work goes": "no_apply onto",
        "Time and retries": "stall_after deadline attempts limit_wait fallback_agent",
        "Keys and spending": "max_tokens max_cost lend_key",
        "The sandbox": "sandbox lend env network allow_hosts forward_ports",
        "Resources": "max_memory max_processes max_file_size max_disk",
        "Queues": "queue dry_run jobs until queue_cost queue_tokens resume stop",
    }

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        # click appends each number's range, such as [0<x<=1000000000.0]. A wrong value is told it anyway.
        rows = {
            one.name: (row[0], re.sub(r" +\[\S*x[<>]=\S*\]$", "", row[1]))
            for one in self.get_params(ctx)
            if isinstance(one, click.Option) and (row := one.get_help_record(ctx))
        }
        sections = {
            topic: [rows.pop(name) for name in names.split() if name in rows] for topic, names in self.topics.items()
        }
        for topic, flags in {"Options": [*rows.values()], **sections}.items():
            if flags:
                with formatter.section(topic):
                    formatter.write_dl(flags)


def current_project(create: bool = False) -> Project:
    become_owner(find_root(current_folder()))
    return open_project(create=create)


def interrupt_on_termination() -> None:
    """Take SIGTERM and SIGHUP as Ctrl-C, so that scratch folders are removed. A signal that is ignored stays so."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)


def complete_task_id(_context: click.Context, _parameter: click.Parameter, typed: str) -> list[CompletionItem]:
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


class Parsed(click.ParamType[object]):
    def __init__(self, name: str, parse: Callable[[str], object]) -> None:
        self.name = name
        self._parse = parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> object:
        try:
            return self._parse(value)
        except ValueError as error:
            self.fail(str(error), param, ctx)


def setting_flags(for_verify: bool = False) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """A flag for each of the settings, but for the program that follows `--`."""
    wanted = {name: one for name, one in SETTINGS.items() if not (for_verify and name in _OF_A_RUN)}
    return lambda command: with_flags(command, wanted)


def with_flags(command: Callable[..., Any], settings: Mapping[str, Setting]) -> Callable[..., Any]:
    for name, setting in reversed([*settings.items()]):
        flags = setting.flags or [f"--{name.replace('_', '-')}"]
        kinds: dict[str, dict[str, Any]] = {
            "switch": {"is_flag": True},
            "text": {},
            "path": {"type": click.Path()},
            "count": {"type": click.IntRange(1, setting.most)},
            "dollars": {"type": click.FloatRange(0, 1e9, min_open=True)},
            "duration": {"type": Parsed("duration", parse_duration)},
            "size": {"type": Parsed("size", parse_size)},
            "choice": {"type": click.Choice(setting.choices)},
        }
        shape = {
            "metavar": setting.placeholder,
            "multiple": setting.is_list,
            "help": setting.help,
            **kinds[setting.kind],
        }
        command = command if flags == ["--"] else click.option(*flags, name, **shape)(command)
    return command


json_flag = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
any_task = click.argument("task_id", metavar="[ID]", required=False, shell_complete=complete_task_id)
one_task = click.argument("task_id", metavar="ID", shell_complete=complete_task_id)
