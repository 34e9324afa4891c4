"""Everything that a session needs, read and checked before any task is opened."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ...rules.delivery import is_waiting
from ...rules.events import Created
from ...rules.folders import is_secret
from ...rules.task import UNFINISHED, Task, task_number
from ...rules.text import one_line
from ...sandbox.backend import Backend, choose_backend
from ..agents.base import Agent
from ..agents.registry import choose_agent
from ..alerts.settings import Alerting, alerting_of
from ..base.errors import UsageError
from ..base.masking import Masker, secrets_in
from ..settings.config import load_config
from ..settings.options import Options, check_options, layered, remembered, with_absolute_paths
from ..settings.rulebook import Rulebook, read_rulebook
from ..store.project import Project

MAX_TASK_BYTES = 24 * 1024


class Settings(NamedTuple):
    project: Project
    text: str
    task_id: str | None  # of the task to resume
    earlier_ending: str | None
    asked: Options  # without the user's defaults, which a resume reads anew
    options: Options  # with the user's defaults and the project's
    queue: str | None
    subfolder: str
    rulebook: Rulebook
    agent: Agent
    backend: Backend
    alerting: Alerting
    masker: Masker


def read_settings(
    project: Project, text: str, given: Options, folder: Path, queue: str | None, agent: Agent | None
) -> Settings:
    text = checked_text(text)
    config, rulebook = load_config(), read_rulebook(project.root)
    alerting, procedure = alerting_of(config), rulebook.procedure
    masker = alerting.masker()
    asked = with_absolute_paths(given, folder)
    task = project.task(text) if is_id(text) else task_with_text(project, text, masker)
    if task:
        text, earlier = _resumed(project, task)
        asked = layered(earlier, asked)
    options = layered(config.options, asked)
    # Someone who sits at an interactive session needs no deadline, unless they ask.
    deadline = None if options.interactive else procedure.deadline
    options = layered(
        Options(attempts=procedure.attempts, stall_after=procedure.stall_after, deadline=deadline), options
    )
    check_options(options, project.root)
    masker.add(_lent_secrets(options))
    agent = agent or choose_agent(options.agent, options.command, config.agents)
    options = options._replace(lend=[*options.lend, *_files_named(options, project.root)])
    has_run = task is not None and task.base is not None
    return Settings(
        project=project,
        text=text,
        task_id=task.id if task else None,
        earlier_ending=(task.reason or "its supervisor was lost") if task and has_run else None,
        asked=asked,
        options=options,
        queue=queue or (task.queue if task else None),
        subfolder=os.path.relpath(folder.resolve(), project.root),
        rulebook=rulebook,
        agent=agent,
        backend=choose_backend(options.sandbox),
        alerting=alerting,
        masker=masker,
    )


def checked_text(text: str) -> str:
    with suppress(UnicodeError):  # in an ASCII locale, UTF-8 arguments arrive escaped
        text = text.encode(errors="surrogateescape").decode()
    text = text.strip().encode(errors="replace").decode().replace("\0", "")
    if not one_line(text):
        raise UsageError('The task is empty. Say what the agent should do: hguard run "Fix the failing test"')
    if len(text.encode()) > MAX_TASK_BYTES:
        raise UsageError(f"A task may be {MAX_TASK_BYTES // 1024} KB long. Put the rest in a file, and name that file.")
    return text


def is_id(text: str) -> bool:
    """The other commands take 7 for T-007, so it must not become a task's text."""
    return text.isdecimal() or task_number(text) is not None


def task_with_text(project: Project, text: str, masker: Masker) -> Task | None:
    ids = project.ledger.ids_with_text(project.id, masker.text(text), UNFINISHED)
    return project.task(ids[-1]) if ids else None


def _resumed(project: Project, task: Task) -> tuple[str, Options]:
    if task.status not in UNFINISHED:
        then = f"Bring it in: hguard apply {task.id}" if is_waiting(task) else ""
        raise UsageError(
            f"{task.id} is {task.status}, so there is nothing to resume. {then or 'Start a new task instead.'}"
        )
    if kept := remembered(project.folder(task.id).request):
        return kept
    created = project.ledger.last(project.id, task.id, Created)
    if not (created or task.title):
        raise UsageError(
            f"{task.id} was imported without a text. Close it with hguard decline {task.id}, and start anew."
        )
    return (created.text if created else task.title), Options()


def _lent_secrets(options: Options) -> list[str]:
    files = (path for path in map(Path, options.lend) if is_secret(path.name) and path.is_file())
    text = "\n".join(file.read_text(errors="replace") for file in files if file.stat().st_size < 2**20)
    pairs = re.findall(r"""(\w+)["']? *[=:] *["']?([^\s"']+)""", text) if text else []
    return [secret for name, value in pairs for secret in secrets_in({name: value})]


def _files_named(options: Options, root: Path) -> list[str]:
    """In `-- python /elsewhere/agent.py`, the user has as good as lent the script."""
    named = (os.path.abspath(word) for word in options.command if "/" in word and os.path.isfile(word))
    return [path for path in named if not Path(path).resolve().is_relative_to(root) and not path.startswith("/usr/")]
