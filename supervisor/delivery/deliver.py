"""What becomes of a task's work once the task has ended."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

from ...rules.task import Task
from ...rules.text import listing
from ...rules.verdict.claim import Claim
from ...rules.verdict.findings import outcome
from ...sandbox.files import remove_tree
from ...sandbox.policy import SandboxError
from ..base.errors import Cancelled, HguardError
from ..store.journal import Journal
from ..workspace import outputs
from ..workspace.clone import Borrowed
from ..workspace.create import has_workspace, recorded_base, remove_workspace, stranded_work
from ..workspace.export import changes, export
from ..workspace.sandboxes import Confinement
from .land import Landing, Plan

if TYPE_CHECKING:
    from ..verifier.checking import Checking

KEPT_WORK = "refs/heads/work"  # in the imports: all that was in the workspace when it was removed


def landing_of(journal: Journal, commit: str) -> Landing:
    project = journal.project
    base = recorded_base(project.ledger, project.id, journal.task_id)
    assert base
    return Landing(
        project.repository, journal.folder, Borrowed(project.repository, journal.folder).imports(), base, commit
    )


def apply(journal: Journal) -> str:
    """The user has asked, so the work is combined with whatever is there now. Raises Conflict."""
    landing = landing_of(journal, journal.task.commit or "")
    with landing.alone():
        if journal.task.applied:
            return "it was applied already"
        return _carry_out(journal, landing, landing.plan(journal.project.repository.look(), _message(journal)))


def apply_unasked(journal: Journal, checking: Checking | None) -> None:
    """Only onto an unchanged project. With `checking`, also onto newer commits, if the two pass together."""
    landing = landing_of(journal, journal.task.commit or "")
    try:
        with landing.alone():
            look = journal.project.repository.look()
            obstacle = landing.obstacle(look, may_have_moved=checking is not None)
            if not obstacle:
                plan = landing.plan(look, _message(journal))
                if checking and plan.result not in (journal.task.commit, plan.ours):
                    obstacle = _fails_together(journal, checking, plan)
            if not obstacle:
                _carry_out(journal, landing, plan)
    except (HguardError, Cancelled) as error:
        obstacle = str(error) or "the session was stopped"
    if obstacle:
        journal.record("note", text=f"Not applied: {obstacle}.", unapplied=obstacle)


def put_away(journal: Journal, confinement: Confinement) -> str:
    """Remove a finished task's workspace, unless it holds the only copy of some work. Returns what to say of that."""
    project, task, imports = journal.project, journal.task, confinement.borrowed.imports()
    if not has_workspace(project.ledger, project.id, task.id) or not task.base:
        return ""
    with suppress(HguardError, SandboxError):
        commit = task.commit
        if task.status == "declined" and (commit := save_work(confinement, task.base)):
            imports("update-ref", KEPT_WORK, commit)
        if left := _left_in_workspace(confinement, task, commit):
            kept = f"{left} is not delivered, and stays in {journal.folder.workspace}"
            journal.record("note", text=kept, kept=kept)
            return kept
        journal.record("cleaned")
        remove_workspace(journal.folder)
        if task.status == "completed" and (task.applied or task.branch or not task.commit):
            project.repository.unpin(task.id)
    return ""


def _left_in_workspace(confinement: Confinement, task: Task, commit: str | None) -> str | None:
    imports, base = confinement.borrowed.imports(), task.base
    if not base or not (commit or task.status == "completed"):
        return None
    what = "Work after the verdict" if commit else "Work beside the summary"
    commit = commit or base
    moved = [change.path for change in changes(imports, base, commit) if change.mode == "160000"]
    if apart := [*moved, *stranded_work(confinement.folder)]:
        return f"The work in {listing(apart)}"
    latest = export(confinement, base, everything=True).head if task.status == "completed" else None
    later = changes(imports, commit, latest) if latest and latest != commit else []
    return f"{what}, in {listing(change.path for change in later)}," if later else None


def save_work(confinement: Confinement, base: str) -> str | None:
    """Take in all that an idle workspace holds, committed or not. Returns it as a commit."""
    commit = export(confinement, base, everything=True).head
    outputs.collect(confinement, commit or base)
    return commit


def _carry_out(journal: Journal, landing: Landing, plan: Plan) -> str:
    how = landing.carry_out(plan)
    journal.record("applied", how=how)
    remove_tree(journal.folder.outputs)
    return how


def _fails_together(journal: Journal, checking: Checking, plan: Plan) -> str | None:
    journal.record("note", text="Newer commits have landed, so the work is checked again together with them.")
    imports = Borrowed(journal.project.repository, journal.folder).imports()
    checking.take_baseline(plan.ours)
    findings, _ = checking.judge(
        Claim(plan.ours, plan.result, changes=changes(imports, plan.ours, plan.result)), plan.result
    )
    if outcome(findings) != "verified":
        failure = next(finding for finding in findings if finding.level in ("fail", "review"))
        return f"together with newer commits it does not pass ({failure.name}: {failure.why})"
    look = journal.project.repository.look()
    return (
        None
        if (look.head, look.branch, look.dirty) == (plan.ours, plan.look.branch, [])
        else "the project changed again"
    )


def _message(journal: Journal) -> str:
    return f"{journal.task_id}: {journal.task.title}"
