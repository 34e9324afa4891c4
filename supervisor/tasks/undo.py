"""Taking a task's landed work back."""

from ...rules.events import Applied, Merged
from ...rules.task import Task
from ...rules.text import listing
from ..base.errors import HguardError
from ..delivery.intent import recover
from ..delivery.land import Blocked, Conflict
from ..reports.summary import own_evidence
from ..store.journal import Journal
from ..store.project import Project
from .decide import delivery_of
from .steer import idle


def undo(project: Project, task_id: str) -> str:
    recover(project)
    with idle(project, task_id) as journal:
        task = journal.task
        if not task.applied:
            state = "is undone already" if task.undone else "has not landed, so there is nothing to undo"
            raise HguardError(f"{task.id} {state}. See: hguard status {task.id}")
        if task.onto and delivery_of(project, journal).was_merged_by_hand():
            journal.record(Merged(task.onto))  # a delivery made after this aims at the user's own branch
        later = _built_on(project, task)
        those = f" {listing(later)} built on it." if later else ""
        try:
            how = delivery_of(project, journal).undo()
        except (Blocked, Conflict) as why:
            way = " Undo the newest of those first." if later else f" To see what it changed: hguard diff {task.id}"
            raise HguardError(f"{task.id} was not undone, and nothing was changed: {why}.{those}{way}") from None
    check = f"{those} That work stays, and was not checked without it." if later else ""
    return f"Undid {task.id}: {how}.{check} To bring it back: hguard apply {task.id}"


def _built_on(project: Project, task: Task) -> list[str]:
    """The tasks that follow it, however distantly, and those that landed later in the same files."""

    def landing(name: str) -> tuple[int, set[str]]:
        journal = Journal(project, name)
        evidence, applied = own_evidence(journal), journal.events(Applied)
        return applied[0].id if applied else 0, {file.path for file in evidence.files} if evidence else set()

    (landed_at, files), found = landing(task.id), {task.id: None}
    for other in project.ledger.tasks(project.id):
        if other.status != "declined" and not other.undone:
            at, its_files = landing(other.id) if other.applied else (0, set())
            if not found.keys().isdisjoint(other.after) or (at > landed_at and files & its_files):
                found[other.id] = None
    return list(found)[1:]
