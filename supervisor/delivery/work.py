"""All that a task has handed in, as objects in its own repository. A landing only copies from it."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from ...rules import events
from ...rules.delivery import APPROVALS, approved, is_missing_from, may_land
from ...rules.landed import NOTHING, Mark, Marks, mark_of
from ...rules.task import Task
from ..base.errors import HguardError
from ..base.files import read_or_empty, write_atomically
from ..settings.options import Options
from ..store.journal import Journal
from ..store.paths import write_json
from ..store.project import Project
from ..workspace import outputs, untracked
from ..workspace.export import changes, hand_over
from ..workspace.repository import repository_of
from ..workspace.untracked import File
from ..workspace.versions import lines_reader, stored_marks, version_on_disk
from ..workspace.workspace import Workspace
from .merge import Conflict, Patch, patched


class Work:
    """`judged` is the commit that is about to get a verdict, if the task has none yet."""

    def __init__(
        self, project: Project, journal: Journal, workspace: Workspace | None = None, judged: str | None = None
    ) -> None:
        self.project, self.journal, self.id = project, journal, journal.task_id
        self.workspace = workspace or Workspace(repository_of(project), project.folder(self.id), Options())
        based, judged = journal.last(events.Based), judged or journal.task.commit
        assert based and judged
        self.based, self.judged = based, judged
        self.is_handed_over = False

    @property
    def task(self) -> Task:
        return self.journal.task

    @cached_property
    def commit(self) -> str:
        """The judged commit, or its stand-in if the agent has committed untracked files of the user's."""
        known = {one.original: one.commit for one in self.journal.all(events.Rewritten) if one.how == "stripped"}
        if self.judged in known:
            return known[self.judged]
        if stand_in := untracked.stripped(self.workspace, self.based.base, self.judged, self._title()):
            self.journal.record(events.Rewritten(stand_in, self.judged, "stripped"))
        return stand_in or self.judged

    @property
    def patch(self) -> Patch:
        # A snapshot of the user's uncommitted work is kept out of their history.
        return Patch(self.based.base, self.commit, self._title(), keeps_commits=not self.based.dirty)

    @property
    def reversal(self) -> Patch:
        """Of what its landing really changed. Whatever the project had of the work before that is not the task's."""
        landed = read_or_empty(self.workspace.folder.landed_as).decode().split()
        before, after = landed if landed and self.has(landed) else self.patch[:2]
        return Patch(after, before, f"Undo {self._title()}")

    def note_landing(self, before: str, after: str) -> None:
        write_atomically(self.workspace.folder.landed_as, f"{before} {after}".encode())

    def has(self, commits: Sequence[str]) -> bool:
        return all(self.workspace.imports.succeeds("cat-file", "-e", commit) for commit in commits)

    def require_objects(self) -> None:
        if not self.has(self.patch[:2]):
            raise HguardError(f"{self.id} was cleaned, and git no longer has its commits.")

    def results(self) -> Iterator[tuple[File | None, File]]:
        """Each after the file that it replaces."""
        imports, ends = self.workspace.imports, outputs.ends(self.workspace)
        if ends:
            replaced = {file.path: file for file in outputs.read(imports, changes(imports, ends[1], ends[0]))}
            yield from ((replaced.get(one.path), one) for one in outputs.read(imports, changes(imports, *ends)))

    def take_results_back_in(self) -> None:
        """After `clean`, only the project has them."""
        if not self.workspace.folder.results.exists():
            repository = self.workspace.repository
            new = (one for one in self.marks().results if one.before == NOTHING)
            same = (one.path for one in new if version_on_disk(repository, one.path) == one.after)
            outputs.keep(self.workspace, filter(None, (untracked.file_at(repository.root, path) for path in same)))

    def marks(self, anew: bool = False) -> Marks:
        """They outlast `clean`."""
        known = stored_marks(self.workspace.folder)
        if known and known.commit == self.judged and not anew:
            return known
        ends = outputs.ends(self.workspace)
        with lines_reader(self.workspace.imports) as lines_of:
            files = [mark_of(*one, lines_of) for one in self._versions(self.based.base, self.commit)]
        marks = Marks(self.judged, files, [Mark(*one) for one in self._versions(*ends)] if ends else [])
        write_json(self.workspace.folder.marks, marks)
        return marks

    def approved(self) -> set[str]:
        return approved(event.body for event in self.journal.events(*APPROVALS))

    def permit(self, commit: str, known: set[str]) -> None:
        if not may_land(self.task, commit, known):
            raise HguardError(f"The ledger does not show {commit[:12]} as verified or accepted for {self.id}")

    def make_branch(self) -> None:
        """Never moves a branch that is there already, as after a ledger was removed."""
        repository, imports = self.workspace.repository, self.workspace.imports
        # A branch would also publish the work that it builds on.
        is_vouched_for = all(parent.status == "completed" for parent in unlanded_parents(self.project, self.task))
        if self.task.branch or not is_vouched_for or imports.tree(self.based.base) == imports.tree(self.commit):
            return
        self.permit(self.commit, self.approved())
        hand_over(self.workspace, repository.git, self.commit, [self.based.base])
        branches = repository.branches()
        name = f"hguard{'-' if 'hguard' in branches else '/'}{self.id}"
        names = (name, *(f"{name}-{number}" for number in range(2, len(branches) + 2)))
        free = next(name for name in names if branches.get(name, self.commit) == self.commit)
        repository.set_own_ref(f"refs/heads/{free}", self.commit)
        self.is_handed_over = True
        self.journal.record(events.Branched(free))

    def _versions(self, before: str, after: str) -> Iterator[tuple[str, str, str]]:
        imports = self.workspace.imports
        old = imports.entries(before)
        for change in changes(imports, before, after):
            new = NOTHING if change.status == "D" else f"{change.mode} {change.blob}"
            yield change.path, " ".join(old.get(change.path, ())), new

    def _title(self) -> str:
        return f"{self.id}: {self.task.title}"


def sharing_with(work: Work) -> list[Patch]:
    """The other landed tasks that have made a part of the same change, as when two add the same import."""

    def parts(marks: Marks | None) -> set[object]:
        files = marks.files if marks else []
        lines = ((one.path, line) for one in files for hunk in one.hunks for line in {*hunk.old} ^ {*hunk.new})
        return {*((one.path, one.after) for one in files), *((path, line) for path, line in lines if line >= 0)}

    project, own = work.project, parts(work.marks())
    landed = (task.id for task in project.ledger.tasks(project.id, ["completed"]) if task.applied and task.commit)
    others = (name for name in landed if name != work.id and own & parts(stored_marks(project.folder(name))))
    patches = (Work(project, Journal(project, name)).patch for name in others)
    return [patch._replace(keeps_commits=False) for patch in patches if work.has(patch[:2])]


def unlanded_parents(project: Project, task: Task) -> list[Task]:
    """Those that it builds on, however distantly, whose work is not where it is to land. The oldest first."""

    def above(child: Task, seen: set[str]) -> Iterator[Task]:
        for parent in (project.task(name) for name in child.after if name not in seen):
            seen.add(parent.id)
            if is_missing_from(parent, task.onto):
                yield from above(parent, seen)
                yield parent

    return list(above(task, set()))


def with_parents(project: Project, task: Task, base: str) -> str:
    """The commit that a task starts from: `base`, with the work that it builds on and that has not landed."""
    for parent in unlanded_parents(project, task):
        if not parent.undone:
            work = Work(project, Journal(project, parent.id))
            try:
                joined = patched(work.workspace, base, work.patch)
            except Conflict:  # it will be met again when the parent lands
                joined = work.commit
            hand_over(work.workspace, work.workspace.repository.git, joined, [base])
            base = joined
    return base


def waiting_results(project: Project, task: Task) -> Iterator[File]:
    """Those of the work that a task starts from, where they are not in the user's folder yet."""
    stacked = project.ledger.tasks(project.id, ["completed"]) if task.onto else []
    earlier = [other for other in stacked if other.applied and other.onto == task.onto]
    for other in [*earlier, *unlanded_parents(project, task)]:
        if not other.undone and project.folder(other.id).results.exists():
            yield from (after for _, after in Work(project, Journal(project, other.id)).results())
