"""Everything that a session needs, read and checked before any task is opened."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ...rules.delivery import is_waiting
from ...rules.ecosystems.edits import runs_tests
from ...rules.events import Created
from ...rules.task import UNFINISHED, Task, task_number
from ...rules.text import one_line
from ...rules.verdict.proof import stricter
from ...sandbox.backend import Backend, choose_backend
from ..agents.base import Agent, Command
from ..agents.registry import CommandAgent, choose_agent
from ..alerts.settings import Alerting, alerting_of
from ..base.errors import MachineError, UsageError
from ..base.masking import Masker
from ..base.worker import Background
from ..settings.options import (
    Config,
    Options,
    check_options,
    layered,
    load_config,
    remembered,
    with_absolute_paths,
    with_named_files,
)
from ..settings.rulebook import Rulebook, read_rulebook
from ..store.project import Project
from ..verifier.known_secrets import known_secrets
from ..verifier.serving import Browser
from ..workspace.services import programs_of

MAX_TASK_BYTES = 24 * 1024


class Settings(NamedTuple):
    project: Project
    text: str
    options: Options  # with the user's defaults and the project's
    rulebook: Rulebook
    backend: Backend
    alerting: Alerting
    masker: Masker
    agent: Agent
    checker: Callable[[], Agent]  # an adapter is for one conversation
    asked: Options = Options()  # without those defaults, which a resume reads anew
    task_id: str | None = None  # of the task to resume
    earlier_ending: str | None = None
    queue: str | None = None
    after: Sequence[str] = ()  # the tasks that a new one builds on
    follows_up: str | None = None  # the finished task whose conversation a new one carries on
    subfolder: str = "."
    fallback: Agent | None = None
    postponed: Sequence[str] = ()  # the checks that are left to the end of its queue, and are not in `rulebook`

    @property
    def has_checker(self) -> bool:
        return self.options.require == "checker"

    @property
    def checker_options(self) -> Options:
        options = self.options
        is_same = not options.command and options.checker in (None, options.agent or self.agent.name)
        model = options.checker_model or (options.model if is_same else None)
        return options._replace(model=model, agent_args=options.agent_args if is_same else (), interactive=False)

    @property
    def terms(self) -> list[str]:
        switches = [name for name in ("no_commit", "allow_failing", "holdout") if getattr(self.options, name)]
        return switches if self.options.require == "checks" else [*switches, f"require={self.options.require}"]


class StandIns(NamedTuple):
    """What takes the place of the agents in the options, and of config.toml."""

    maker: Agent | None = None
    checker: Callable[[], Agent] | None = None
    config: Config | None = None


def read_settings(
    project: Project, text: str, given: Options, folder: Path, queue: str | None, stand_ins: StandIns
) -> Settings:
    text, config, rulebook = checked_text(text), stand_ins.config or load_config(), read_rulebook(project.root)
    alerting, asked = alerting_of(config), _as_asked(given, folder)
    masker = alerting.masker()
    task = project.task(text) if is_id(text) else task_with_text(project, text, masker)
    if given.feedback is not None and not (task and one_line(given.feedback)):
        raise UsageError('Feedback is some text about a task: hguard run T-001 --feedback "TEXT"')
    follows_up = task.id if task and given.feedback and task.status == "completed" else None
    if follows_up:
        _, earlier = remembered(project.folder(follows_up).request) or ("", Options())
        task, text, asked = None, checked_text(given.feedback or ""), layered(earlier, asked)._replace(feedback=None)
    elif task:
        text, earlier = _resumed(project, task)
        asked = layered(earlier._replace(require=None) if given.no_commit else earlier, asked)
    can_check = bool(not asked.command or config.options.checker)
    options = _with_defaults(asked, config, rulebook, project.root, can_check)
    backend = Background(lambda: choose_backend(options.sandbox))  # its trial is a process of its own
    masker.add(known_secrets(os.environ, options.env, map(Path, options.lend), ()))
    checker = stand_ins.checker or _checker(options, config)
    agent = stand_ins.maker or choose_agent(options.agent, options.command, config.agents)
    options = with_named_files(options, project.root)
    postponed = _postponed(rulebook, options) if queue else []
    rulebook = rulebook._replace(checks=tuple(check for check in rulebook.checks if check.name not in postponed))
    fallback = options.fallback_agent  # one in config.toml may be the very agent that a flag has chosen
    return Settings(project, text, options, rulebook, backend.result(), alerting, masker, agent, checker)._replace(
        asked=asked,
        postponed=postponed,
        fallback=choose_agent(fallback, (), config.agents) if fallback and fallback != agent.name else None,
        after=[follows_up] if follows_up else (),
        follows_up=follows_up,
        task_id=task.id if task else None,
        earlier_ending=(task.reason or "its supervisor was lost") if task and task.base else None,
        queue=queue or (task.queue if task else None),
        subfolder=os.path.relpath(folder.resolve(), project.root),
    )


def verify_settings(project: Project, rulebook: Rulebook, text: str, given: Options) -> Settings:
    """For commits that no agent of ours is to make."""
    config = load_config()
    alerting, can_check = alerting_of(config), bool(text.strip() and config.options.checker)
    options = _with_defaults(_as_asked(given, Path.cwd()), config, rulebook, project.root, can_check)
    if options.require == "checker" and not text.strip():
        raise UsageError('A checker must know what the commits were meant to do. Say it with --task "TEXT".')
    checker, nobody = _checker(options, config), CommandAgent("", Command([]))
    agent = checker() if options.require == "checker" and not options.checker else nobody
    backend = choose_backend(options.sandbox)
    return Settings(project, text, options, rulebook, backend, alerting, alerting.masker(), agent, checker)


def _postponed(rulebook: Rulebook, options: Options) -> list[str]:
    """Only work that is stacked on a branch can wait for them, and only if other checks can give it its proof."""
    others = [check for check in rulebook.checks if not (check.when or check.optional)]
    can_prove = any(options.require == "checks" or runs_tests(check) for check in others)
    can_wait = options.onto and not (options.no_apply or options.no_commit)
    return [check.name for check in rulebook.checks if check.when] if can_prove and can_wait else []


def _as_asked(given: Options, folder: Path) -> Options:
    return with_absolute_paths(given._replace(require=given.require or (given.checker and "checker")), folder)


def _with_defaults(asked: Options, config: Config, rulebook: Rulebook, root: Path, can_check: bool) -> Options:
    procedure = rulebook.procedure
    # Someone who sits at an interactive session needs no deadline, unless they ask.
    deadline = None if asked.interactive else procedure.deadline
    own = Options(attempts=procedure.attempts, stall_after=procedure.stall_after, deadline=deadline)
    default = "checks" if procedure.checks == () else "checker" if can_check else "tests"
    required = "checks" if asked.no_commit else stricter(procedure.require, config.options.require) or default
    options = layered(layered(own, config.options._replace(require=required)), asked)
    check_options(options, root)
    programs_of(procedure.services)  # or says what to install
    if procedure.app and not options.no_commit:
        Browser(options.browser)
    return options


def _checker(options: Options, config: Config) -> Callable[[], Agent]:
    """A program after `--` is not known to understand a checker's brief, so it is never taken for one."""
    name = options.checker or (config.options.agent if options.command else options.agent)
    make = partial(choose_agent, name, (), config.agents)
    if options.require == "checker":
        way = "Name one with --checker NAME, or lower the demand with --require tests."
        if options.command and not name:
            raise UsageError(f"A checker is required, and there is no agent to check. {way}")
        try:
            make()
        except MachineError as error:
            raise UsageError(f"A checker is required, and there is no agent to check. {way}\n{error}") from None
    return make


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
        otherwise = f'To follow it up: hguard run {task.id} --feedback "TEXT"' if task.verdict else "Start a new task."
        raise UsageError(f"{task.id} is {task.status}, so there is nothing to resume. {then or otherwise}")
    if kept := remembered(project.folder(task.id).request):
        return kept
    created = project.ledger.last(project.id, task.id, Created)
    if not (created or task.title):
        way = f"Close it with hguard decline {task.id}, and start anew."
        raise UsageError(f"{task.id} was imported without a text. {way}")
    return (created.text if created else task.title), Options()
