"""Finding the project, and its place in the ledger."""

import os
import re
from pathlib import Path

from ...rules.task import Task, task_id, task_number
from ...rules.text import one_line
from ..base.errors import UsageError
from ..base.places import has_git, state_home
from .ledger import Ledger
from .paths import TaskFolder, format_mark, project_folder

STATE_MARK = "<!-- Rendered by hguard from its ledger; edits here change nothing. Project {} -->"
_ID_FILE = ".git/hguard-project"


class Project:
    def __init__(self, ledger: Ledger, project_id: str, root: Path) -> None:
        self.ledger = ledger
        self.id = project_id
        self.root = root

    def folder(self, task: str) -> TaskFolder:
        return TaskFolder(self.id, task)

    def task(self, named: str | None) -> Task:
        """The task with this id, or else the one that changed last."""
        if named is None:
            if latest := self.ledger.tasks(self.id, latest=1):
                return latest[0]
            raise UsageError(f'{self.root} has no task yet. Start one: hguard run "TASK"')
        number = int(named) if named.isdecimal() and len(named) < 10 else task_number(named)
        if task := number is not None and self.ledger.task(self.id, task_id(number)):
            return task
        raise UsageError(f'There is no task "{one_line(named, 40)}" in {self.root}. List them: hguard status')

    def register(self) -> None:
        """Give it a place in the ledger, and a mark by which it is known again after a move."""
        if self.id not in self.ledger.projects():
            project_folder(self.id).mkdir(parents=True, exist_ok=True)
            format_mark(self.id).touch()
        if self.ledger.project_at(self.root) != self.id:
            self.ledger.place_project(self.id, self.root)
        if (self.root / ".git").is_dir() and marked_id(self.root) != self.id:
            (self.root / _ID_FILE).write_text(STATE_MARK.format(self.id) + "\n")


def open_project(folder: Path | None = None, create: bool = False) -> Project:
    """The project that holds `folder`. Only with `create` does an unknown one enter the ledger."""
    ledger = Ledger()
    root = find_root(folder or current_folder(), ledger)
    if create and any(path.is_relative_to(root) for path in (Path.home().resolve(), state_home())):
        raise UsageError(
            f"{root} holds your home or hguard's own state, so it cannot be a project. Go to a folder below it."
        )
    if create and root.is_relative_to(state_home()):
        raise UsageError(f"{root} is inside hguard's own state folder. Go to the project itself.")
    if (known := ledger.project_at(root)) and marked_id(root) in (known, None):
        return Project(ledger, known, root)
    with ledger.transaction():
        moved = _moved_here(ledger, root)
        project = Project(ledger, moved or ledger.project_at(root) or os.urandom(6).hex(), root)
        if create or moved:
            project.register()
    return project


def current_folder() -> Path:
    try:
        return Path.cwd()
    except FileNotFoundError:
        raise UsageError("The current folder no longer exists. Go to the project's folder.") from None


def find_root(folder: Path, ledger: Ledger | None = None) -> Path:
    """The git root; else a plain folder above that hguard has worked in; else the folder itself."""
    folder = folder.resolve()
    above = (folder, *folder.parents)
    in_git = (path for path in above if has_git(path))
    known = (path for path in above if ledger and ledger.project_at(path) and marked_id(path))
    return next(in_git, None) or (folder if (folder / ".hermes.md").exists() else next(known, folder))


def marked_id(root: Path, names: tuple[str, ...] = (_ID_FILE, "STATE.md")) -> str | None:
    for file in (root / name for name in names):
        if os.path.isfile(file) and os.access(file, os.R_OK):
            with file.open(errors="replace") as text:
                if mark := re.match(STATE_MARK.format("([0-9a-f]{12})"), text.readline(200)):
                    return mark[1]
    return None


def _moved_here(ledger: Ledger, root: Path) -> str | None:
    """A copy bears the mark too, so the history moves only when the mark has gone from the old place."""
    mark = marked_id(root)
    old_place = ledger.projects().get(mark or "")
    return mark if old_place and marked_id(old_place) != mark else None
