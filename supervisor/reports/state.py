"""STATE.md: a view of the ledger, for the user in the project and for the agent in its context."""

from collections.abc import Sequence

from ...rules.events import Message, Violation
from ...rules.record import unformatted
from ...rules.task import UNFINISHED, Task
from ...rules.text import counted
from ..store.project import STATE_MARK, Project
from .harmless import markdown_text
from .words import proof_label

_MOST_UNFINISHED, _MOST_FINISHED, _MOST_VIOLATIONS = 20, 10, 3


def render_state(project: Project, current: str | None = None) -> str:
    """Bounded in size, whatever the ledger holds. What is left out is counted."""
    ledger = project.ledger
    unfinished = ledger.tasks(project.id, UNFINISHED, latest=_MOST_UNFINISHED)
    if current and all(task.id != current for task in unfinished):
        unfinished.append(project.task(current))
    finished = [task for task in ledger.tasks(project.id, latest=_MOST_FINISHED) if task not in unfinished]
    lines = ["# STATE.md", ""]
    lines += ["| Task | Status | Last update | Violations | Title | Proof |", "|---|---|---|---|---|---|"]
    lines += [_row(task, task.id == current) for task in (*unfinished, *finished)]
    if (more := ledger.count(project.id, UNFINISHED) - len(unfinished)) > 0:
        lines += ["", f"Not shown: {counted(more, 'older unfinished task')}. `hguard status --all` lists every one."]
    for task in unfinished:
        if details := _details(project, task, task.id == current):
            lines += ["", f"## {task.id}", "", *details]
    return "\n".join(lines) + "\n"


def as_file(project: Project, state: str) -> str:
    return f"{STATE_MARK.format(project.id)}\n{unformatted(state)}"


def _row(task: Task, is_current: bool) -> str:
    status = f"{task.status} (this task)" if is_current else task.status
    updated = task.last_update.replace("T", " ")[:16]
    cells = task.id, status, f"{updated} UTC", str(task.violations), markdown_text(task.title, 80), proof_label(task)
    return f"| {' | '.join(cells)} |"


def _details(project: Project, task: Task, is_current: bool) -> Sequence[str]:
    lines = []
    if is_current and task.step:
        lines.append(f"- Step to do now: {task.step}. Finished: {', '.join(task.advanced) or 'none'}.")
    if task.reason:
        lines.append(f"- Ended: {markdown_text(task.reason)}")
    if task.violations:
        violations = project.ledger.bodies(project.id, task.id, Violation, latest=_MOST_VIOLATIONS)
        lines += [f"- Violation {one.violation}: {markdown_text(one.detail)}" for one in violations]
    if is_current:
        messages = project.ledger.bodies(project.id, task.id, Message, latest=3)
        lines += [f"- From the user: {markdown_text(message.text, 1000)}" for message in messages]
    return lines
