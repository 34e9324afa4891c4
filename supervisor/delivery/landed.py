"""Asking the project what has landed. The answers replace those that the ledger keeps with each task."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, cached_property, partial
from typing import NamedTuple

import msgspec

from ...rules.delivery import QUEUE_BRANCHES, TreeState
from ...rules.landed import NOTHING, TRAIL_EVENTS, LinesOf, Marks, Search, Step, Trail, standing, successors, trail_of
from ...rules.task import Task, task_number
from ...rules.text import one_line
from ..base.errors import HguardError, UsageError
from ..base.files import locked
from ..store.project import Journal, Project, format_mark, project_folder, read_json, write_json
from ..workspace.git import Git, GitError
from ..workspace.repository import lines_reader, repository_of, stored_marks, use_of, version_on_disk

_MOST_COMMITS = 10_000  # to look back over at once


class Holdings(msgspec.Struct, frozen=True):
    """Whether a commit holds each work. They are kept, so that only newer commits are looked at next time."""

    commit: str
    held: dict[str, bool]


def ask_what_has_landed(project: Project, only_here: bool = False) -> set[str]:
    """Returns the tasks whose commits a branch of the user's own holds.

    Work that landed on one of their branches stays landed while they are on another, unless it is asked `only_here`.
    """
    if not format_mark(project.id).exists():  # its results may still lie where an earlier release left them
        return set()
    tasks = {task.id: task for task in project.ledger.tasks(project.id, ["completed"]) if task.commit}
    if not (tasks and project.root.is_dir()) or (state := repository_of(project).state()).operation == "landing":
        return set()
    with lines_reader(repository_of(project).git) as lines_of:
        found = _Inquiry(project, tasks, lines_of).ask(state, only_here)
    with project.ledger.transaction():
        for task, _ in found:
            if task != tasks[task.id]:
                project.ledger.amend(project.id, tasks[task.id], task)
    return {task.id for task, is_committed in found if is_committed}


def trails_of(project: Project) -> dict[str, Trail]:
    return {task: trail_of(events) for task, events in project.ledger.events_by_task(project.id, TRAIL_EVENTS).items()}


class _Inquiry:
    def __init__(self, project: Project, tasks: Mapping[str, Task], lines_of: LinesOf) -> None:
        self._repository, self._file = repository_of(project), project_folder(project.id) / "landed.json"
        self._git, self._branches, self._tasks = self._repository.git, self._repository.branches(), tasks
        self._trails = trails_of(project)
        self._marks = {task.id: marks for task in tasks.values() if (marks := _marks_of(project, task))}
        later = successors([[*marks.files, *marks.results] for marks in self._marks.values()])
        self._searches = {
            task: Search(marks.files, built_on_it, lines_of)
            for (task, marks), built_on_it in zip(self._marks.items(), later, strict=True)
        }
        self._kept = read_json(self._file, dict[str, Holdings]) or {}

    def ask(self, state: TreeState, only_here: bool) -> list[tuple[Task, bool]]:
        """Each task as it stands, and whether a branch of the user's own holds it."""
        before, every = dict(self._kept), list(self._marks)
        committed = self._on(state.branch or "HEAD", state.head, every)
        touched = set(state.dirty).intersection(one.path for marks in self._marks.values() for one in marks.files)
        files = self._repository.snapshot(state._replace(dirty=list(touched)), with_untracked=True)
        here = committed if files == state.head else self._held(files, every, committed)
        wanting: dict[str, list[str]] = {}
        for task in every:
            for branch in {self._trails[task].onto, self._trails[task].home} - {None, state.branch}:
                wanting.setdefault(branch or "", []).append(task)
        others = {branch: self._on(branch, self._branches.get(branch), tasks) for branch, tasks in wanting.items()}
        if self._kept != before:
            write_json(self._file, self._kept)
        now = _versions(self._git, files)
        ancestors = cache(lambda tip: set(self._git("rev-list", f"--max-count={10 * _MOST_COMMITS}", tip).split()))

        def found(task: str) -> tuple[Task, bool]:
            trail, key, marks = self._trails[task], self._key(task), self._marks[task]

            def holds(branch: str | None, own: Holdings) -> bool:
                return bool(branch) and (own if branch == state.branch else others[branch or ""]).held.get(key, False)

            # Whoever looks at the work, on its branch or at a bare commit, has not taken it in.
            is_at_home = state.branch == trail.home and (trail.is_delivered or not trail.onto)
            counts = is_at_home or state.branch not in (None, trail.onto, trail.branch)
            counts |= only_here and not state.branch
            home = None if only_here else trail.home
            is_edited = counts and trail.is_delivered and not here.held[key] and self._searches[task].finds_most(now)
            is_own, is_stacked = (counts and here.held[key]) or holds(home, here) or is_edited, holds(trail.onto, here)
            has_results = self._has_results(marks, trail)
            if marks.files and not is_own and (last := trail.last) and last.commit:
                tip = state.head if only_here else self._branches.get(last.branch or "", state.head)
                trail = trail._replace(is_reverted=bool(tip) and last.commit in ancestors(tip))
            answer = standing(self._tasks[task], trail, self._branches, marks, is_own, is_stacked, has_results)
            return answer, (counts and holds(state.branch, committed)) or holds(home, committed)

        return [found(task) for task in every]

    def _key(self, task: str) -> str:
        return f"{task} {self._marks[task].commit[:12]} {self._trails[task].was_undone}"

    def _on(self, branch: str, tip: str | None, tasks: Sequence[str]) -> Holdings:
        if not tip:
            return Holdings("", dict.fromkeys(map(self._key, tasks), False))
        self._kept[branch] = self._held(tip, tasks, self._kept.get(branch))
        return self._kept[branch]

    def _held(self, commit: str, tasks: Sequence[str], earlier: Holdings | None) -> Holdings:
        since = _History(self._git, commit, earlier.commit) if earlier and earlier.commit else None
        known = earlier.held if earlier and since and since.is_straight else {}
        new = [task for task in tasks if self._key(task) not in known]
        oldest = min(new, key=lambda task: self._trails[task].began, default=None)
        whole = _History(self._git, commit, self._tasks[oldest].base if oldest else None)
        held = {}
        for task in tasks:
            key, paths = self._key(task), [one.path for one in self._marks[task].files]
            history, answer = since if since and key in known else whole, None
            if history is whole or next(history.steps(paths), None):
                steps = partial(history.steps, paths)
                answer = self._searches[task].finds(whole.versions, steps, self._trails[task].was_undone)
            held[key] = known.get(key, False) if answer is None else answer
        return Holdings(commit, held)

    def _has_results(self, marks: Marks, trail: Trail) -> bool:
        """Once they are delivered, the user may do with them as they like, unless they were all of the work."""
        if not trail.is_delivered:
            return all(version_on_disk(self._repository, one.path) == one.after for one in marks.results)
        there = (
            version_on_disk(self._repository, one.path) not in (NOTHING, one.before)
            if one.before
            else (self._repository.root / one.path).exists()
            for one in marks.results
        )
        return bool(marks.files) or not marks.results or any(there)


class _History:
    """The commits that led from `start` to `tip`, by their first parents. Nothing is read until it is needed."""

    def __init__(self, git: Git, tip: str, start: str | None) -> None:
        self._git, self._tip, self._start = git, tip, start

    @cached_property
    def versions(self) -> dict[str, str]:
        return _versions(self._git, self._tip)

    @property
    def is_straight(self) -> bool:
        return self._tip == self._start or [pair[1:] for pair in self._commits[-1:]] == [[self._start]]

    def steps(self, paths: Sequence[str]) -> Iterator[Step]:
        """Those that touch one of these, the newest first."""
        return (step for step in self._steps if not step.older.keys().isdisjoint(paths))

    @cached_property
    def _commits(self) -> list[list[str]]:
        if self._tip == self._start:
            return []
        flags = ("--first-parent", "--parents", "--ignore-missing", f"--max-count={_MOST_COMMITS}")
        listed = self._git("rev-list", *flags, self._tip, *([f"^{self._start}"] if self._start else []))
        return [line.split()[:2] for line in listed.splitlines()]

    @cached_property
    def _steps(self) -> list[Step]:
        asked = "".join(f"{' '.join(pair)}\n" for pair in self._commits).encode()
        fields = iter(self._git("diff-tree", "-r", "-z", "-M", "--stdin", stdin=asked).split("\0") if asked else ())
        steps = list[Step]()
        for field in fields:
            if not field.startswith(":"):
                steps.append(Step({}, []))
                continue
            mode, _, blob, _, status = field[1:].split()
            steps[-1].older[path := next(fields)] = f"{mode} {blob}" if int(mode) else NOTHING
            if status.startswith("R"):
                steps[-1].renamed.append(path)
                steps[-1].older[next(fields)] = NOTHING
        return steps


def _versions(git: Git, commit: str) -> dict[str, str]:
    return {path: " ".join(entry) for path, entry in git.entries(commit).items()}


def _marks_of(project: Project, task: Task) -> Marks | None:
    """None if hguard and git have both let go of the work, so that only the ledger can speak of it."""
    if (marks := stored_marks(project.folder(task.id))) and marks.commit == task.commit:
        return marks
    from .work import Work  # with the sandbox, which `status` need not load

    with suppress(GitError):
        return Work(project, Journal(project, task.id)).marks()
    return None


class Stack(NamedTuple):
    """A branch that `--onto` made, with its tasks. It can be named wherever a task can."""

    project: Project
    name: str
    tasks: list[Task]  # all that were meant for it, in the order in which they last moved it
    moves: dict[str, str]  # the commit at which each left it

    @property
    def on_it(self) -> list[Task]:
        """Those whose work it holds, and the user's own branch does not."""
        return [task for task in self.tasks if task.applied and task.onto == self.name]

    @property
    def last_move(self) -> str | None:
        return next(reversed(self.moves.values()), None)

    def tip(self) -> str:
        if tip := repository_of(self.project).branches().get(self.name):
            return tip
        again = f" To make it again: git branch {self.name} {self.last_move[:12]}" if self.last_move else ""
        raise HguardError(f"The branch {self.name} is gone. Its tasks' work is kept: see hguard report.{again}")

    def start(self, for_branch: str = "HEAD") -> str:
        """Where the part begins that is not the user's yet. The rest may have come in by a squash, or uncommitted."""
        git, tip = repository_of(self.project).git, self.tip()
        start = git("merge-base", for_branch, tip)
        waiting = {task.id for task in self.on_it}
        for task in (task for task in self.tasks if task.id in self.moves and not (task.undone and task.onto)):
            if task.id in waiting or not (task.applied or task.undone):
                break
            if git.is_ancestor(start, self.moves[task.id]) and git.is_ancestor(self.moves[task.id], tip):
                start = self.moves[task.id]
        return start


def stack_of(project: Project, branch: str) -> Stack:
    trails = trails_of(project).items()
    order = sorted((trail.stacked or (0, ""), task) for task, trail in trails if trail.onto == branch)
    moves = {task: commit for (_, commit), task in order if commit}
    return Stack(project, branch, [project.task(task) for _, task in order], moves)


def remove_if_spent(project: Project, branch: str) -> None:
    """A queue's own branch goes once it holds no work, so that later work starts from the user's commits."""
    repository = repository_of(project)
    if branch.startswith(QUEUE_BRANCHES) and branch in repository.branches():
        with locked(repository.lock):
            stack = stack_of(project, branch)
            is_only_ours = stack.tip() == stack.last_move or repository.git.is_ancestor(stack.tip(), "HEAD")
            if is_only_ours and not (stack.on_it or use_of(repository, branch)):
                repository.delete_own_ref(f"refs/heads/{branch}")


def named(project: Project, name: str | None) -> Task | Stack:
    """A task by its id or its own branch, or a stack by its branch. Without a name, the latest task."""
    if name is None or name.isdecimal() or task_number(name) is not None:
        return project.task(name)
    if own := next((task for task, trail in trails_of(project).items() if trail.branch == name), None):
        return project.task(own)
    if (stack := stack_of(project, name)).tasks:
        return stack
    raise UsageError(
        f'"{one_line(name, 60)}" is neither a task nor a branch of tasks in {project.root}. See: hguard status'
    )
