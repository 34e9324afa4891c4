"""Accepting, applying and declining a task's work. Each action returns a sentence, or raises HguardError."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ...rules.delivery import is_waiting
from ...rules.events import Check, Ended
from ...rules.text import one_line
from ..base.errors import HguardError, UsageError
from ..base.masking import Masker
from ..base.places import has_git
from ..delivery.deliver import Delivery, RedCombination
from ..delivery.intent import recover
from ..delivery.land import Blocked, Conflict
from ..delivery.put_away import put_away
from ..reports.timeline import describe
from ..settings.config import load_config
from ..settings.options import Options, check_options, layered, remembered
from ..settings.rulebook import read_rulebook
from ..store.journal import Journal
from ..store.project import Project
from ..verifier.known_secrets import known_to
from ..verifier.runner import Runner
from ..verifier.verify import Verifier
from ..workspace import outputs
from ..workspace.export import changes
from ..workspace.workspace import Workspace
from .steer import idle, stop
from .work import work_of, workspace_of

Show = Callable[[str], object]
"""Is given a line whenever a check starts or ends."""


def decline(project: Project, task_id: str, reason: str) -> str:
    if not one_line(reason):
        raise UsageError(f'Say why: hguard decline {task_id} --reason "no longer needed"')
    recover(project)
    if project.task(task_id).status == "active":
        stop(project, task_id, wait=True)
    with idle(project, task_id) as journal:
        task = journal.task
        if task.status == "declined" or task.applied:
            raise HguardError(f"{task_id} is {'applied' if task.applied else 'declined'} already.")
        journal.record(Ended("declined", reason=one_line(reason, 2000)))
        if task.base:
            put_away(journal, workspace_of(project, task.id))
    return f"{task_id} is declined." + (f" What was done can still be seen: hguard diff {task_id}" if task.base else "")


def accept(project: Project, task_id: str, force: bool = False, no_apply: bool = False, show: Show = str) -> str:
    recover(project)
    with idle(project, task_id) as journal:
        task, workspace = journal.task, workspace_of(project, journal.task_id)
        if task.status == "completed":
            raise HguardError(f"{task_id} is completed already." + f" Run: hguard apply {task_id}" * is_waiting(task))
        commit = work_of(journal, workspace, force)
        changed = changes(workspace.imports, task.base, commit) if task.base and commit else []
        if not commit or not (changed or any(outputs.collected(workspace.folder))):
            raise HguardError(f"{task_id} has no work to accept. To close it: hguard decline {task_id} --reason TEXT")
        if record := [change.path for change in changed if change.path in workspace.repository.record_files]:
            raise HguardError(f"The work changes {record[0]}, which only you may. Resume it: hguard run {task_id}")
        ended = Ended(
            "completed", "accepted", f"accepted by the user, who waived: {task.reason or 'verification'}", commit
        )
        try:
            if no_apply:
                delivery_of(project, journal).keep(ended)
            landed = (
                f"To bring it in: hguard apply {task_id}" if no_apply else _land(project, journal, force, show, ended)
            )
        finally:
            kept = put_away(journal, workspace) if journal.task.status == "completed" else ""
    return f"{task_id} is accepted, and your waiver is recorded. {landed} {kept}".strip()


def apply(project: Project, task_id: str, force: bool = False, show: Show = str) -> str:
    recover(project)
    with idle(project, task_id) as journal:
        task = journal.task
        if task.status != "completed":
            raise HguardError(
                f"{task_id} is {task.status}, and only verified or accepted work is applied. "
                f"Look at it: hguard diff {task_id}. To take it as it is: hguard accept {task_id}"
            )
        if not task.commit:
            raise HguardError(f"{task_id} has nothing to apply. Its result is its summary: hguard status {task_id}")
        return _land(project, journal, force, show)


@contextmanager
def showing_checks(journal: Journal, what: str, show: Show) -> Iterator[None]:
    def show_check() -> None:
        if described := describe(journal.events(Check, latest=1)[0]):
            show(f"{what} with your newer changes. {described[1]}")

    with journal.listening(show_check, Check):
        yield


def _land(project: Project, journal: Journal, force: bool, show: Show, accepting: Ended | None = None) -> str:
    task_id = journal.task_id
    try:
        with showing_checks(journal, task_id, show):
            how, *remarks = delivery_of(project, journal).apply(force, accepting).split("\n")
        waiting = (
            task.id
            for task in project.ledger.tasks(project.id, ["completed"])
            if is_waiting(task) and task_id in task.after
        )
        remarks += [f"{child} waited for it. To bring that in: hguard apply {child}" for child in waiting]
        return "\n".join([f"Applied {task_id}: {how}.", *remarks])
    except RedCombination as red:
        verb, undone = ("accept", "accepted") if accepting else ("apply", "applied")
        way = f"To take it all the same: hguard {verb} {task_id} --force"
        raise HguardError(f"{task_id} was not {undone}, and nothing was changed: {red}. {way}") from None
    except Blocked as why:
        state = "is accepted, but" if accepting else "is"
        raise HguardError(f"{task_id} {state} not applied: {why}, then run: hguard apply {task_id}") from None
    except Conflict as conflict:
        branch = journal.task.branch if has_git(project.root) else None
        way = f"To merge by hand: git merge {branch}" if branch else f"See the work: hguard diff {task_id}"
        raise HguardError(f"{task_id} was not applied, and nothing was changed: {conflict}. {way}") from None


def delivery_of(project: Project, journal: Journal) -> Delivery:
    workspace = workspace_of(project, journal.task_id)

    def verifier() -> Verifier:
        """With the options that the task ran with."""
        _, asked = remembered(workspace.folder.request) or ("", Options())
        try:
            check_options(options := layered(load_config().options, asked), project.root)
        except UsageError as error:
            raise UsageError(f"The work cannot be checked as its task was. {error} To go without: --force") from None
        checking = Workspace(workspace.repository, workspace.folder, options)
        checking.ignored = workspace.repository.state().ignored
        checking.checks_get_untracked = False
        usual, lent = journal.mask, Masker(known_to(checking))
        journal.mask = lambda text: lent.text(usual(text))
        return Verifier(journal, Runner(checking, read_rulebook(project.root), journal, threading.Event()))

    return Delivery(project, journal, workspace, verifier)
