"""STATE.md: a view of the ledger, for the user in the project and for the agent in its context."""

from __future__ import annotations

import os
import re
import threading
from collections.abc import Sequence
from contextlib import suppress

from ...rules.task import UNFINISHED, Task, task_id
from ...rules.text import BadFile, counted, decode, one_line
from ..store.project import STATE_MARK, Project, marked_id

FILE = "STATE.md"
KEPT_FILE = "STATE.original.md"
_MOST_UNFINISHED, _MOST_FINISHED, _MOST_VIOLATIONS = 20, 10, 3


def render_state(project: Project, current: str | None = None) -> str:
    """Bounded in size, whatever the ledger holds. What is left out is counted."""
    ledger = project.ledger
    unfinished = ledger.tasks(project.id, UNFINISHED, latest=_MOST_UNFINISHED)
    if current and all(task.id != current for task in unfinished):
        unfinished.append(project.task(current))
    finished = [task for task in ledger.tasks(project.id, latest=_MOST_FINISHED) if task not in unfinished]
    lines = [STATE_MARK.format(project.id), "# STATE.md", ""]
    lines += ["| Task | Status | Last update | Violations | Title |", "|---|---|---|---|---|"]
    lines += [_row(task, task.id == current) for task in (*unfinished, *finished)]
    if (more := ledger.count(project.id, UNFINISHED) - len(unfinished)) > 0:
        lines += ["", f"Not shown: {counted(more, 'older unfinished task')}. `hguard status --all` lists every one."]
    for task in unfinished:
        if details := _details(project, task, task.id == current):
            lines += ["", f"## {task.id}", "", *details]
    return "\n".join(lines) + "\n"


def write_state(project: Project) -> None:
    """Into the user's project, unless a STATE.md of theirs is there. It is only a view, so a failure is let pass."""
    file = project.root / FILE
    is_new = not os.path.lexists(file)
    if is_new or (not file.is_symlink() and marked_id(project.root, (FILE,))):
        partial = project.repository.common / f"hguard-state-{os.getpid()}-{threading.get_ident()}"
        with suppress(OSError):
            try:
                if is_new:
                    project.repository.exclude(FILE)
                content = render_state(project).encode()
                partial.write_bytes(content)
                partial.chmod(0o444)
                _move(partial, file, content)
            finally:
                partial.unlink(missing_ok=True)


def _move(partial: os.PathLike[str], file: os.PathLike[str], content: bytes) -> None:
    try:
        os.replace(partial, file)
    except OSError:  # a shadow repository or a linked worktree may be on another disk
        with suppress(FileNotFoundError):
            os.chmod(file, 0o644)
        with open(os.open(file, os.O_WRONLY | os.O_CREAT), "wb") as out:
            out.write(content)
            out.truncate()
            os.fchmod(out.fileno(), 0o444)


def import_kept_state(project: Project) -> str | None:
    """Take in a hand-kept task table, once. Returns what to tell the user."""
    file, ledger = project.root / FILE, project.ledger
    if file.is_symlink() or not file.is_file() or marked_id(project.root, (FILE,)) or file.stat().st_size > 2**22:
        return None
    if ledger.has_event(project.id, "imported"):
        return None
    from ...rules.formats.state_table import parse_kept_state

    try:
        rows = parse_kept_state(decode(file.read_bytes(), FILE))
    except BadFile as error:
        return f"{error} It was left alone, and nothing was imported."
    if not rows:
        return None
    with ledger.transaction():
        if ledger.has_event(project.id, "imported"):
            return None
        project.register()
        for row in sorted(rows, key=lambda row: row.number is None):
            taken = row.number is None or ledger.task(project.id, task_id(row.number))
            name = ledger.next_task_id(project.id) if taken else task_id(row.number or 0)
            title = f"{row.title} (was {task_id(row.number)})".strip() if taken and row.number else row.title
            moment = row.time.timestamp() if row.time else None
            ledger.append(
                project.id, name, "imported", at=moment, title=title, status=row.status, violations=row.violations
            )
    return f"Imported {counted(len(rows), 'task')} from STATE.md. {_keep_original(project)}"


def _keep_original(project: Project) -> str:
    kept = project.root / KEPT_FILE
    is_tracked = not project.repository.is_shadow and project.repository.git("ls-files", "--", FILE)
    if is_tracked or os.path.lexists(kept):
        return "It stays as it is, and is no longer updated: see hguard status."
    project.repository.exclude(KEPT_FILE)
    (project.root / FILE).rename(kept)
    write_state(project)
    return f"The original is now {KEPT_FILE}."


def _row(task: Task, is_current: bool) -> str:
    status = f"{task.status} (this task)" if is_current else task.status
    updated = task.last_update.replace("T", " ")[:16]
    return f"| {task.id} | {status} | {updated} UTC | {task.violations} | {markdown_text(task.title, 80)} |"


def _details(project: Project, task: Task, is_current: bool) -> Sequence[str]:
    lines = []
    if is_current and task.step:
        lines.append(f"- Step to do now: {task.step}. Finished: {', '.join(task.advanced) or 'none'}.")
    if task.reason:
        lines.append(f"- Ended: {markdown_text(task.reason)}")
    if task.violations:
        violations = project.ledger.events(project.id, task.id, ["violation"], latest=_MOST_VIOLATIONS)
        lines += [f"- Violation {e.data['violation']}: {markdown_text(e.data['detail'])}" for e in violations]
    if is_current:
        messages = project.ledger.events(project.id, task.id, ["message"], latest=3)
        lines += [f"- From the user: {markdown_text(event.data['text'], 1000)}" for event in messages]
    return lines


def markdown_text(text: str, width: int = 160) -> str:
    """One line that no Markdown reader takes for a table's bar, a link, a tag or a mention."""
    return re.sub(r"([\\`*\[\]<>|&~@]|(?<!\w)_|:(?=//))", r"\\\1", one_line(text, width))
