"""All that a task has handed in: taking it out of the workspace without loss, and joining it with a commit."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from ...rules import events
from ...rules.delivery import APPROVALS, approved, may_land, merge_lines
from ...rules.events import Aside, Cleaned, Conversation, Kept, SideWork
from ...rules.landed import NOTHING, Mark, Marks, mark_of
from ...rules.task import Task
from ...rules.text import listing, one_line
from ...sandbox.files import read_part_inside, remove_tree
from ...sandbox.policy import SandboxError
from ..base.errors import HguardError
from ..base.files import read_or_empty
from ..settings.options import Options, remembered
from ..store.project import Journal, Project, TaskFolder, write_json
from ..workspace import outputs, untracked
from ..workspace.checkout import has_workspace, remove_workspace, stranded_work
from ..workspace.export import Export, changes, export, hand_over, keep_side_work, ref_of
from ..workspace.git import Git, nul_separated
from ..workspace.repository import lines_reader, repository_of, stored_marks
from ..workspace.untracked import File
from ..workspace.workspace import Workspace


class Conflict(HguardError):
    def __init__(self, paths: Sequence[str]) -> None:
        super().__init__(f"it conflicts with changes in {listing(paths) or 'the project'}")


class Patch(NamedTuple):
    before: str
    after: str
    message: str
    keeps_commits: bool = False  # those between the two may enter the history


def patched(workspace: Workspace, ours: str, patch: Patch, is_unborn: bool = False) -> str:
    """`ours` with the change: itself if it has it all, else the patch's own commit, a merge, or one new commit.

    Git merges in the task's repository, which has the project's attributes but none of its settings. So no merge driver
    or filter runs, which could be a script that an agent has written.
    """
    task_git, (before, after, message, keeps_commits) = workspace.task_git, patch
    keeps_commits = keeps_commits and task_git.is_ancestor(before, after)  # accepted work need not come from its base
    if keeps_commits and (ours == before or is_unborn):
        return after
    is_merge = keeps_commits and task_git.is_ancestor(before, ours) and not task_git.is_ancestor(after, ours)
    tree = _merged_tree(workspace, before, ours, after, is_merge)
    parents = [ours, after] if is_merge else [ours]
    return ours if tree == task_git.tree(ours) else task_git.commit(tree, parents, message)


def _merged_tree(workspace: Workspace, before: str, ours: str, after: str, is_merge: bool) -> str:
    task_git = workspace.task_git
    if task_git.tree(before) == task_git.tree(ours):
        return task_git.tree(after)
    with workspace.scratch("merge") as scratch, task_git.own_index(ours, scratch) as indexed:
        (scratch / "attributes").write_bytes(workspace.objects.filters.own_attributes())
        (scratch / "tree").mkdir()
        settings = {"core.bare": "false", "core.attributesFile": str(scratch / "attributes")}
        if not is_merge:  # a union keeps lines that an undo is to remove, and brings those of tasks that are left out
            settings["merge.union.driver"] = "false"
        git = Git(scratch / "tree", {**indexed.env, "GIT_WORK_TREE": str(scratch / "tree")}).with_settings(settings)
        if not git.succeeds("merge-recursive", before, "--", ours, after):
            _settle_unions(git)
        return git("write-tree")


def _settle_unions(git: Git) -> None:
    """Raises Conflict for any other file that the merge has left open."""
    sides: dict[str, list[list[str]]] = {}
    for record in git.records("ls-files", "--unmerged"):
        facts, _, path = record.partition("\t")
        sides.setdefault(path, []).append(facts.split())
    answers = git("check-attr", "-z", "--stdin", "merge", stdin=nul_separated(list(sides))).split("\0")
    unions = {path for path, driver in zip(answers[::3], answers[2::3], strict=False) if driver == "union"}
    settled = {}
    for path in unions:
        versions = {stage: git.raw("cat-file", "blob", blob) for _, blob, stage in sides[path]}
        base, ours, theirs = versions.get("1", b""), versions.get("2"), versions.get("3")
        if ours is not None and theirs is not None and (merged := merge_lines(base, ours, theirs)) is not None:
            settled[path] = f"{sides[path][-1][0]} {git('hash-object', '-w', '--stdin', stdin=merged)}\t{path}"
    if not sides or sides.keys() - settled:
        raise Conflict(sorted(sides.keys() - settled))
    git("update-index", "-z", "--index-info", stdin=nul_separated(list(settled.values())))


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

    @property
    def task(self) -> Task:
        return self.journal.task

    @property
    def options(self) -> Options:
        return kept[1] if (kept := remembered(self.workspace.folder.request)) else Options()

    @property
    def postponed(self) -> list[str]:
        """The checks that its session did not run."""
        return started.postponed if (started := self.journal.last(events.Started)) else []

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
        before, after = landed if landed and self.workspace.task_git.has(*landed) else self.patch[:2]
        return Patch(after, before, f"Undo {self._title()}")

    def require_objects(self) -> None:
        if not self.workspace.task_git.has(self.based.base, self.commit):
            raise HguardError(f"{self.id} was cleaned, and git no longer has its commits.")

    def results(self) -> Iterator[tuple[File | None, File]]:
        """Each after the file that it replaces."""
        task_git, ends = self.workspace.task_git, outputs.ends(self.workspace)
        if ends:
            replaced = {file.path: file for file in outputs.read(task_git, changes(task_git, ends[1], ends[0]))}
            yield from ((replaced.get(one.path), one) for one in outputs.read(task_git, changes(task_git, *ends)))

    def marks(self, anew: bool = False) -> Marks:
        """They outlast `clean`."""
        known = stored_marks(self.workspace.folder)
        if known and known.commit == self.judged and not anew:
            return known
        ends = outputs.ends(self.workspace)
        with lines_reader(self.workspace.task_git) as lines_of:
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
        repository, task_git = self.workspace.repository, self.workspace.task_git
        # A branch would also publish the work that it builds on.
        is_vouched_for = all(parent.status == "completed" for parent in unlanded_parents(self.project, self.task))
        if self.task.branch or not is_vouched_for or task_git.tree(self.based.base) == task_git.tree(self.commit):
            return
        if not repository.git.has(self.based.base):  # it was made anew, and must not get the old one's history
            return
        self.permit(self.commit, self.approved())
        hand_over(self.workspace, repository.git, self.commit, [self.based.base])
        branches = repository.branches()
        name = f"hguard{'-' if 'hguard' in branches else '/'}{self.id}"
        names = (name, *(f"{name}-{number}" for number in range(2, len(branches) + 2)))
        free = next(name for name in names if branches.get(name, self.commit) == self.commit)
        repository.set_own_ref(f"refs/heads/{free}", self.commit)
        self.journal.record(events.Branched(free))

    def _versions(self, before: str, after: str) -> Iterator[tuple[str, str, str]]:
        task_git = self.workspace.task_git
        old = task_git.entries(before)
        for change in changes(task_git, before, after):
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
    return [
        patch._replace(keeps_commits=False)
        for patch in patches
        if work.workspace.task_git.has(patch.before, patch.after)
    ]


def unlanded_parents(project: Project, task: Task) -> list[Task]:
    """Those that it builds on, however distantly, whose work is not where it is to land. The oldest first."""

    def above(child: Task, seen: set[str]) -> Iterator[Task]:
        for parent in (project.task(name) for name in child.after if name not in seen):
            seen.add(parent.id)
            if parent.commit and not (parent.applied and parent.onto in (None, task.onto)):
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


_KEPT_WORK = "refs/heads/work"  # in the task's repository: all that was in the workspace when it was removed


def kept_commit(folder: TaskFolder) -> str | None:
    """The work of a declined task."""
    return read_or_empty(folder.task_git / _KEPT_WORK).decode().strip() or None


def put_aside(journal: Journal, folder: TaskFolder) -> list[SideWork]:
    """What is still there of it: `clean` takes it away."""
    aside = journal.last(Aside)
    return [work for work in aside.work if (folder.task_git / ref_of(work)).exists()] if aside else []


def put_away(journal: Journal, workspace: Workspace) -> str:
    """Remove a finished task's workspace, unless it holds the only copy of some work. Returns what to say of that.

    Of an unfinished task it only records work that was too quick for the watcher.
    """
    task, folder = journal.task, workspace.folder
    is_finished = task.status in ("completed", "declined")
    if not task.base or (task.worked and not is_finished) or not has_workspace(journal, folder):
        return ""
    try:
        found = export(workspace, task.base, everything=True, side=True)
        side = side_work_of(workspace, task, found)
        _record_work(journal, workspace, task.base, [found.head, *(work.object for work in side if work.undelivered)])
        if not is_finished:
            return ""
        if task.status == "declined":
            outputs.collect(workspace, found.head or task.base)
            if found.head:
                workspace.task_git("update-ref", _KEPT_WORK, found.head)
        if side:
            journal.record(Aside(side))
        left = _left_in_workspace(workspace, task, task.base, found.head)
    except (HguardError, SandboxError) as error:
        left = f"What could not be taken in ({one_line(str(error)).removesuffix('.')})" if is_finished else None
    if left:
        journal.record(Kept(kept := f"{left} is not delivered, and stays in {folder.workspace}"))
        return kept
    if is_finished:
        journal.record(Cleaned())
        if task.status == "completed" and journal.last(Conversation) and folder.home.is_dir():
            remove_tree(folder.conversation)
            folder.conversation.mkdir()
            folder.home.rename(folder.conversation / folder.home.name)
        remove_workspace(folder)
    if task.status == "completed" and (task.applied or task.branch or not task.commit):
        with suppress(HguardError):
            workspace.repository.unpin(task.id)
    return ""


def side_work_of(workspace: Workspace, task: Task, found: Export) -> list[SideWork]:
    """What the export found beside HEAD, and HEAD itself if it has gone on from the commit that has the verdict."""
    judged, head = task.commit or task.base, found.committed
    if not (task.verdict and judged and head) or head == judged or workspace.task_git.is_ancestor(head, judged):
        return found.side
    return [*keep_side_work(workspace.task_git, f"{head} HEAD", head), *found.side]


def _record_work(journal: Journal, workspace: Workspace, base: str, commits: list[str | None]) -> None:
    for commit in filter(None, commits):
        if not journal.task.worked and (changed := changes(workspace.task_git, base, commit)):
            journal.record(events.Worked([change.path for change in changed[:5]], len(changed)))


def _left_in_workspace(workspace: Workspace, task: Task, base: str, latest: str | None) -> str | None:
    task_git, commit = workspace.task_git, (task.commit if task.status == "completed" else latest) or base
    listed = task_git.records("diff-tree", "-r", "--no-renames", base, commit)
    moved = [path for facts, path in zip(listed[::2], listed[1::2], strict=True) if facts.split()[1] == "160000"]
    if apart := dict.fromkeys([*moved, *_submodules_with_commits(workspace), *stranded_work(workspace)]):
        return f"The work in {listing(apart)}"
    later = changes(task_git, commit, latest) if latest and latest != commit else []
    what = "Work after the verdict" if task.commit else "Work beside the summary"
    return f"{what}, in {listing(change.path for change in later)}," if later else None


def _submodules_with_commits(workspace: Workspace) -> list[str]:
    """A commit or a stash in one leaves a log, even when the submodule is back at its pin."""

    def has_commits(path: str) -> bool:
        logs = (f"{path}/.git/logs/{name}" for name in ("HEAD", "refs/stash"))
        head, stash = (read_part_inside(workspace.folder.workspace, log, 0, 1 << 20) or b"" for log in logs)
        return bool(stash) or b"\tcommit" in head

    return list(filter(has_commits, workspace.objects.submodules()))
