"""STATE.md in the user's project: keeping it current, and taking in one that was kept by hand."""

import os
import threading
from contextlib import suppress

from ...rules.events import Imported
from ...rules.formats.state_table import parse_kept_state
from ...rules.task import task_id
from ...rules.text import BadFile, counted, decode
from ..base.files import write_atomically
from ..reports.text import as_file, render_state
from ..store.project import Project, marked_id
from ..workspace.repository import repository_of

FILE = "STATE.md"
KEPT_FILE = "STATE.original.md"
_rendering = threading.Lock()  # so that an older state is never written last


def write_state(project: Project) -> None:
    """Unless a STATE.md of the user's is there. It is only a view, so a failure is let pass."""
    file = project.root / FILE
    is_new = not os.path.lexists(file)
    if project.root.is_dir() and (is_new or (not file.is_symlink() and marked_id(project.root, (FILE,)))):
        repository = repository_of(project)
        with _rendering, suppress(OSError):
            if is_new:
                repository.exclude(FILE)
            # A draft in the project would look like uncommitted work. Git's folder may be on another disk, though.
            drafts = repository.common if repository.common.stat().st_dev == project.root.stat().st_dev else None
            write_atomically(file, as_file(project, render_state(project)).encode(), 0o444, drafts=drafts)


def import_kept_state(project: Project) -> str | None:
    """Take in a hand-kept task table, once. Returns what to tell the user."""
    file, ledger = project.root / FILE, project.ledger
    if file.is_symlink() or not file.is_file() or marked_id(project.root, (FILE,)) or file.stat().st_size > 2**22:
        return None
    if ledger.events_by_task(project.id, [Imported]):
        return None
    try:
        rows = parse_kept_state(decode(file.read_bytes(), FILE))
    except BadFile as error:
        return f"{error} It was left alone, and nothing was imported."
    if not rows:
        return None
    with ledger.transaction():
        if ledger.events_by_task(project.id, [Imported]):
            return None
        project.register()
        for row in sorted(rows, key=lambda row: row.number is None):
            taken = row.number is None or ledger.task(project.id, task_id(row.number))
            name = ledger.next_task_id(project.id) if taken else task_id(row.number or 0)
            title = f"{row.title} (was {task_id(row.number)})".strip() if taken and row.number else row.title
            moment = row.time.timestamp() if row.time else None
            ledger.append(project.id, name, Imported(title, row.status, row.violations), at=moment)
    return f"Imported {counted(len(rows), 'task')} from STATE.md. {_keep_original(project)}"


def _keep_original(project: Project) -> str:
    kept = project.root / KEPT_FILE
    is_tracked = not repository_of(project).is_shadow and repository_of(project).git("ls-files", "--", FILE)
    if is_tracked or os.path.lexists(kept):
        return "It stays as it is, and is no longer updated: see hguard status."
    repository_of(project).exclude(KEPT_FILE)
    (project.root / FILE).rename(kept)
    write_state(project)
    return f"The original is now {KEPT_FILE}."
