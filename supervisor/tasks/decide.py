"""What the user can do with a task. Each returns a sentence, or raises HguardError."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from ...rules.record import RECORD_FILES
from ...rules.task import Task
from ...rules.text import one_line, spelt_out
from ...sandbox.backend import choose_backend
from ...sandbox.files import remove_tree
from ..alerts.outbox import Courier
from ..base.errors import HguardError, UsageError, explained
from ..base.masking import Masker
from ..delivery import deliver
from ..delivery.land import Conflict
from ..settings.config import load_config
from ..settings.options import Options
from ..store.journal import Journal
from ..store.locks import Busy, locked
from ..store.project import Project
from ..workspace import outputs
from ..workspace.clone import Borrowed
from ..workspace.create import has_workspace, remove_workspace
from ..workspace.export import changes, export
from ..workspace.sandboxes import Confinement
from .orphans import mark_lost

_WINDING_UP = 30.0  # how long a supervisor may hold a task after its end
_MAX_DIFF = 32 * 1024 * 1024


class NotLanded(HguardError):
    """Cleaning would lose work."""


def stop(project: Project, task_id: str, wait: bool = False) -> str:
    # It records no text, so it needs no secrets from config.toml, and works while that is broken.
    journal = Journal(project, project.task(task_id).id, Masker([]))
    if journal.task.status != "active":
        raise HguardError(f"{task_id} is not running: it is {journal.task.status}.")
    journal.record("stop")
    try:
        with _alone(journal, wait=_WINDING_UP if wait else 0):
            return f"{task_id} is stopped, and its work is kept. To resume: hguard run {task_id}"
    except Busy:
        if wait:
            raise HguardError(f"{task_id} was asked to stop, and has not yet. See: hguard log {task_id}") from None
        return f"{task_id} was asked to stop."


def send_message(project: Project, task_id: str, text: str) -> str:
    journal = _journal(project, task_id)
    if journal.task.status != "active" or not one_line(text):
        raise HguardError("A message needs some text, and a task that is running.")
    journal.record("message", text=one_line(text, 2000))
    return f"The message is on its way to {task_id}."


def decline(project: Project, task_id: str, reason: str) -> str:
    if not one_line(reason):
        raise UsageError(f'Say why: hguard decline {task_id} --reason "no longer needed"')
    journal = _journal(project, task_id)
    if journal.task.status == "active":
        stop(project, task_id, wait=True)
    with _idle(journal) as task:
        if task.status == "declined" or task.applied:
            raise HguardError(f"{task_id} is {'applied' if task.applied else 'declined'} already.")
        journal.record("ended", status="declined", reason=one_line(reason, 2000))
        _put_away(journal)
    return f"{task_id} is declined." + (f" What was done can still be seen: hguard diff {task_id}" if task.base else "")


def accept(project: Project, task_id: str) -> str:
    journal = _journal(project, task_id)
    with _idle(journal) as task:
        if task.status == "completed":
            raise HguardError(
                f"{task_id} is completed already." + ("" if task.applied else f" Run: hguard apply {task_id}")
            )
        commit = _work(journal)
        changed = (
            changes(Borrowed(project.repository, journal.folder).imports(), task.base, commit)
            if task.base and commit
            else []
        )
        if not commit or not (changed or any(outputs.collected(journal.folder))):
            raise HguardError(f"{task_id} has no work to accept. To close it: hguard decline {task_id} --reason TEXT")
        if record := [change.path for change in changed if change.path in RECORD_FILES]:
            raise HguardError(f"The work changes {record[0]}, which only you may. Resume it: hguard run {task_id}")
        branch = deliver.landing_of(journal, commit).make_branch(task_id) if changed else None
        with project.ledger.transaction():
            waived = f"accepted by the user, who waived: {task.reason or 'verification'}"
            journal.append("ended", status="completed", verdict="accepted", reason=waived, commit=commit)
            if branch:
                journal.append("branched", branch=branch)
        journal.publish("ended")
        try:
            applied = _apply(journal)
        finally:
            kept = _put_away(journal)
    return f"{task_id} is accepted, and your waiver is recorded. {applied} {kept}".strip()


def apply(project: Project, task_id: str) -> str:
    journal = _journal(project, task_id)
    with _idle(journal) as task:
        if task.status != "completed":
            raise HguardError(
                f"{task_id} is {task.status}, and only verified or accepted work is applied. "
                f"Look at it: hguard diff {task_id}. To take it as it is: hguard accept {task_id}"
            )
        if not task.commit:
            raise HguardError(f"{task_id} has nothing to apply. Its result is its summary: hguard status {task_id}")
        return _apply(journal)


def diff(project: Project, task_id: str, stat: bool = False) -> str:
    """The agent's changes alone, as harmless text. Without a verdict, uncommitted work is part of them."""
    journal = _journal(project, task_id)
    with explained():
        base, commit = journal.task.base, _work(journal)
        if not base or not commit:
            return ""
        imports = Borrowed(project.repository, journal.folder).imports()
        patch = imports.head_of_output(_MAX_DIFF, "diff-tree", "-r", "-M", "--stat" if stat else "-p", base, commit)
        remarks = "".join(f"In the ignored output_dir: {path}\n" for path, _ in outputs.collected(journal.folder))
    if len(patch) == _MAX_DIFF:
        remarks += f"\nThe diff is cut at {_MAX_DIFF >> 20} MB. List every file: hguard diff {task_id} --stat\n"
    # A carriage return at a line's end is harmless, and a patch needs it.
    return "\r\n".join(map(spelt_out, (patch.decode(errors="replace") + remarks).split("\r\n")))


def clean(project: Project, task_id: str, force: bool = False) -> bool:
    """Remove a task's files; its record stays. Returns whether there were any."""
    journal = _journal(project, task_id)
    with _idle(journal) as task:
        waits = task.status == "completed" and task.commit and not task.applied
        if not force and (waits or task.status not in ("completed", "declined")):
            raise NotLanded(
                f"{task_id} is {task.status}, and its work has not landed. To lose it: hguard clean {task_id} --force"
            )
        if not force and task.status == "completed" and (kept := _kept_work(journal)):
            raise NotLanded(f"{kept}. To lose it: hguard clean {task_id} --force")
        files = [
            path for path in journal.folder.root.iterdir() if path not in (journal.folder.lock, journal.folder.request)
        ]
        if files:
            journal.record("cleaned")
            remove_workspace(journal.folder)
            for path in files:
                remove_tree(path)
            project.repository.unpin(task_id)
        return bool(files)


def _kept_work(journal: Journal) -> str | None:
    notes = journal.project.ledger.events(journal.project.id, journal.task_id, ["note"])
    said = [event.data["kept"] for event in notes if "kept" in event.data]
    return said[-1] if said and journal.folder.workspace.is_dir() else None


def _apply(journal: Journal) -> str:
    task = journal.task
    try:
        return f"Applied {task.id}: {deliver.apply(journal)}."
    except Conflict as conflict:
        can_merge = task.branch and not journal.project.repository.is_shadow
        way = f"To merge by hand: git merge {task.branch}" if can_merge else f"See the work: hguard diff {task.id}"
        raise HguardError(f"{task.id} was not applied, and nothing was changed: {conflict}. {way}") from None


def _work(journal: Journal) -> str | None:
    project, task = journal.project, journal.task
    if task.verdict or not task.base:
        return task.commit
    if has_workspace(project.ledger, project.id, task.id):
        if task.status == "active":  # its own verification may be collecting the outputs
            return export(_confinement(journal), task.base, everything=True).head
        return deliver.save_work(_confinement(journal), task.base)
    imports = Borrowed(project.repository, journal.folder).imports()
    if imports.succeeds("rev-parse", "--verify", deliver.KEPT_WORK):
        return imports("rev-parse", deliver.KEPT_WORK)
    return task.commit if task.commit and imports.succeeds("cat-file", "-e", task.commit) else None


def _put_away(journal: Journal) -> str:
    is_there = has_workspace(journal.project.ledger, journal.project.id, journal.task_id)
    return deliver.put_away(journal, _confinement(journal)) if is_there else ""


def _confinement(journal: Journal) -> Confinement:
    backend = choose_backend(load_config().options.sandbox)
    return Confinement(backend, journal.project.repository, journal.folder, Options())


def _journal(project: Project, task_id: str) -> Journal:
    return Journal(project, project.task(task_id).id, load_config().alerting.masker())


@contextmanager
def _idle(journal: Journal) -> Iterator[Task]:
    is_active = journal.task.status == "active"
    with ExitStack() as stack, explained():
        try:
            stack.enter_context(_alone(journal, wait=0 if is_active else _WINDING_UP))
        except Busy:
            raise HguardError(f"{journal.task_id} is running. Wait for it, or: hguard stop {journal.task_id}") from None
        yield journal.task


@contextmanager
def _alone(journal: Journal, wait: float) -> Iterator[None]:
    """Hold the task's lock. A task that is still active then has lost its supervisor."""
    with locked(journal.folder.lock, wait):
        if journal.task.status == "active":
            alerting = load_config().alerting
            courier = Courier(journal.project.ledger, alerting)
            mark_lost(journal, alerting, courier)
            courier.close(3)
        yield
