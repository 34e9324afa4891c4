"""What several commands share."""

import json
import os
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import click
from click.shell_completion import CompletionItem

from ...rules.schedule import next_time
from ...rules.text import parse_duration, parse_size, parse_time_of_day, plain
from ...sandbox.owner import become_owner
from ..base.errors import HguardError, UsageError, explained
from ..base.files import is_held
from ..delivery.intent import recover
from ..delivery.landed import ask_what_has_landed
from ..delivery.state_file import import_kept_state
from ..settings.options import SETTINGS
from ..store.project import Project, current_folder, find_root, open_project

DOLLARS = click.FloatRange(0, 1e9, min_open=True)
DURATION, _SIZE = click.types.FuncParamType(parse_duration), click.types.FuncParamType(parse_size)
DURATION.name, _SIZE.name = "duration", "size"
_TYPES = {"path": click.Path(), "dollars": DOLLARS, "duration": DURATION, "size": _SIZE}
_COLOURS = {"good": "green", "warn": "yellow", "bad": "red", "info": "cyan", "quiet": "reset"}
_PLACEHOLDERS = {"text": "NAME", "count": "N", "dollars": "USD"}
_TOPICS = {
    "The agent": "agent model agent_args interactive",
    "What must be shown": "require checker checker_model may_change_tests allow_failing holdout no_commit serial",
    "Pages": "browser",
    "Where the work goes": "no_apply onto",
    "Time and retries": "stall_after deadline attempts limit_wait fallback_agent",
    "Keys and spending": "max_tokens max_cost lend_key",
    "The sandbox": "sandbox lend env network allow_hosts forward_ports",
    "Resources": "max_memory max_processes max_file_size max_disk",
    "Queues": "file issue dry_run jobs until queue_cost queue_tokens resume stop",
}


class ByTopic(click.Command):
    """Its help lists the flags under headings, and first those that have none."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        # click appends each number's range, such as [0<x<=1000000000.0]. A wrong value is told it anyway.
        rows = {
            one.name: (row[0], re.sub(r" +\[\S*x[<>]=\S*\]$", "", row[1]))
            for one in self.get_params(ctx)
            if isinstance(one, click.Option) and (row := one.get_help_record(ctx))
        }
        sections = {topic: [rows.pop(one) for one in names.split() if one in rows] for topic, names in _TOPICS.items()}
        for topic, flags in {"Options": [*rows.values()], **sections}.items():
            if flags:
                with formatter.section(topic):
                    formatter.write_dl(flags)


def owned_root() -> Path:
    become_owner(root := find_root(current_folder()))
    return root


def current_project(create: bool = False) -> Project:
    owned_root()
    return open_project(create=create)


def recovered_project() -> Project:
    """With no landing half done, or else a word on why that could not be mended."""
    project = current_project()
    with _or_say("A landing was cut off, and could not be put right yet"):
        if said := recover(project):
            say(said)
    return project


def up_to_date_project() -> Project:
    project = recovered_project()
    if imported := import_kept_state(project):
        say(imported)
    if not all(is_held(project.folder(task).lock) for task in project.ledger.task_ids(project.id, ["active"])):
        from ..tasks.steer import sweep

        with _or_say("A task has lost its supervisor, and is shown as active until this is mended"):
            sweep(project)
    with _or_say("The project could not be asked what has landed, so that may be out of date"):
        ask_what_has_landed(project)
    return project


@contextmanager
def _or_say(trouble: str) -> Iterator[None]:
    try:
        with explained():
            yield
    except HguardError as error:
        say(f"{trouble}: {error}")


def say(text: str) -> None:
    """Beside the command's result."""
    click.echo(plain(text), err=True)


def one_format(**formats: object) -> None:
    if len(chosen := [f"--{name}" for name, is_chosen in formats.items() if is_chosen]) > 1:
        raise UsageError(f"Choose {' or '.join(chosen)}.")


def complete_task_id(_context: click.Context, _parameter: click.Parameter, typed: str) -> list[CompletionItem]:
    try:
        project = current_project()
        tasks = project.ledger.tasks(project.id, latest=200)
    except (HguardError, OSError):
        return []
    found = (task for task in tasks if task.id.startswith(typed.upper()))
    return [CompletionItem(task.id, help=f"{task.status}: {task.title}") for task in found]


def print_json(value: object) -> None:
    click.echo(json.dumps(value))


def styled(text: str, tone: str) -> str:
    """click leaves the colour out where the output is no terminal."""
    return text if os.environ.get("NO_COLOR") else click.style(text, fg=_COLOURS.get(tone, tone), bold=True)


def setting_flags(leave_out: Collection[str] = (), **only: str) -> Callable[[Callable[..., Any]], Any]:
    """A flag for each of the settings, or for `only` these with this help."""

    def add(command: Callable[..., Any]) -> Callable[..., Any]:
        for name in reversed([name for name in only or SETTINGS if name not in (*leave_out, "command")]):
            setting = SETTINGS[name]
            own = {"count": click.IntRange(1, setting.most), "choice": click.Choice(setting.choices)}
            shape: dict[str, Any] = {"is_flag": True} if setting.kind == "switch" else {"multiple": setting.is_list}
            shape["type"] = {**_TYPES, **own}.get(setting.kind)
            shape["metavar"] = setting.placeholder or _PLACEHOLDERS.get(setting.kind)
            flags = setting.flags or [f"--{name.replace('_', '-')}"]
            command = click.option(*flags, name, help=only.get(name, setting.help), **shape)(command)
        return command

    return add


json_flag = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
detach_flag = click.option("--detach", is_flag=True, help="Run in the background, beyond this terminal's life.")
task_argument = partial(click.argument, shell_complete=complete_task_id)


class TakesCommand(ByTopic):
    """Keeps what follows `--` apart, so that a forgotten pair of quotes is not taken for a program."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        ctx.meta["command"] = args[end + 1 :]
        if end == len(args) - 1 and not ctx.resilient_parsing:
            ctx.fail("Name a program after --, or leave the -- out.")
        return super().parse_args(ctx, args[:end])


def queue_flags(command: Callable[..., int]) -> Callable[..., int]:
    def time(text: str) -> float:
        return next_time(datetime.now(), *parse_time_of_day(text)).timestamp()

    flags = (
        click.option("-j", "--jobs", type=click.IntRange(1, 100), metavar="N", help="Run so many tasks at once."),
        click.option("--until", type=time, help="Start no task after this time, such as 07:00."),
        click.option("--queue-cost", type=DOLLARS, metavar="USD", help="Start no task once so much is spent."),
        click.option("--queue-tokens", type=click.IntRange(1), metavar="N", help="The same, in tokens."),
    )
    for flag in reversed(flags):
        command = flag(command)
    return command
