"""Accepting, applying, undoing and declining work. Each action returns a sentence, or raises HguardError."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ...rules.delivery import is_waiting
from ...rules.events import Ended
from ...rules.task import Task
from ...rules.text import counted, listing, one_line
from ..base.errors import HguardError, UsageError, explained
from ..base.files import has_git, locked
from ..delivery.intent import recover
from ..delivery.land import Landing, RedCombination, keep, land_task, take_back
from ..delivery.landed import Stack, ask_what_has_landed, named, remove_if_spent, trails_of
from ..delivery.survey import Blocked
from ..delivery.work import Conflict, Patch, Work, put_away
from ..reports.view import held_back
from ..store.project import Journal, Project
from ..workspace.export import changes
from ..workspace.repository import repository_of, stored_marks
from .steer import idle, stop
from .work import work_of, workspace_of

_TRUNKS = ("main", "master", "trunk", "develop")


@contextmanager
def as_it_is(project: Project, only_here: bool = False) -> Iterator[set[str]]:
    """What has landed is asked before a decision, and after it. Yields the tasks that the user's commits hold."""
    with explained():
        recover(project)
        committed = ask_what_has_landed(project, only_here)
        try:
            yield committed
        finally:
            ask_what_has_landed(project)


def decline(project: Project, task_id: str, reason: str) -> str:
    if not one_line(reason):
        raise UsageError(f'Say why: hguard decline {task_id} --reason "no longer needed"')
    if project.task(task_id).status == "active":
        stop(project, task_id, wait=True)
    with as_it_is(project), idle(project, task_id) as journal:
        task = journal.task
        if task.status == "declined" or task.applied:
            raise HguardError(f"{task_id} is {'applied' if task.applied else 'declined'} already.")
        journal.record(Ended("declined", reason=one_line(reason, 2000)))
        if task.base:
            put_away(journal, workspace_of(project, task.id))
    return f"{task_id} is declined." + (f" What was done can still be seen: hguard diff {task_id}" if task.base else "")


def accept(project: Project, task_id: str, force: bool = False, no_apply: bool = False) -> str:
    with as_it_is(project), idle(project, task_id) as journal:
        task, workspace = journal.task, workspace_of(project, journal.task_id)
        if task.status == "completed":
            then = f" Run: hguard apply {task_id}" if is_waiting(task) else ""
            raise HguardError(f"{task_id} is completed already.{then}")
        commit = work_of(journal, workspace, force)
        changed = changes(workspace.task_git, task.base, commit) if task.base and commit else []
        why = f"accepted by the user, who waived: {task.reason or 'verification'}"
        if not commit or not (changed or workspace.folder.results.exists()):
            if not task.verdict:
                raise HguardError(f"{task_id} has no work to accept. To close it: hguard decline {task_id}")
            journal.record(Ended("completed", "accepted", why))
            return f"{task_id} is accepted, and has nothing to land. {put_away(journal, workspace)}".strip()
        if record := [change.path for change in changed if change.path in workspace.repository.record_files]:
            raise HguardError(f"The work changes {record[0]}, which only you may. Resume it: hguard run {task_id}")
        work, ended = Work(project, journal, workspace, commit), Ended("completed", "accepted", why, commit)
        try:
            if no_apply:
                keep(work, ended)
            landed = f"To bring it in: hguard apply {task_id}" if no_apply else _land(work, force, ended)
        finally:
            kept = put_away(journal, workspace) if journal.task.status == "completed" else ""
    return f"{task_id} is accepted, and your waiver is recorded. {landed} {kept}".strip()


def apply(project: Project, name: str, force: bool = False) -> str:
    with as_it_is(project, only_here=isinstance(named(project, name), Stack)):
        if isinstance(found := named(project, name), Stack):
            return _apply_branch(found, force)
        with idle(project, found.id) as journal:
            task = journal.task
            if task.status != "completed":
                raise HguardError(
                    f"{task.id} is {task.status}, and only verified or accepted work is applied. "
                    f"Look at it: hguard diff {task.id}. To take it as it is: hguard accept {task.id}"
                )
            if not task.commit:
                raise HguardError(f"{task.id} has nothing to apply. See: hguard status {task.id}")
            if task.applied and task.onto:
                return f"{task.id} is on the branch {task.onto} already. To bring that in: hguard apply {task.onto}"
            work = Work(project, journal)
            work.require_objects()
            return _land(work, force)


def undo(project: Project, task_id: str, force: bool = False) -> str:
    with as_it_is(project) as committed, idle(project, task_id) as journal:
        task, repository = journal.task, repository_of(project)
        if not task.applied:
            state = "is undone already" if task.undone else "has not landed, so there is nothing to undo"
            raise HguardError(f"{task.id} {state}. See: hguard status {task.id}")
        if task.onto and task.id in committed:
            raise HguardError(f"You have merged {task.id} by hand. First bring in the rest: hguard apply {task.onto}")
        work, later, home = Work(project, journal), _built_on(project, task), trails_of(project)[task.id].home
        work.require_objects()
        those = f" {listing(later)} built on it." if later else ""
        here, tips = repository.state().branch, repository.branches()
        is_merged = home in tips and here in _TRUNKS and repository.git.is_ancestor(tips[home], tips.get(here, ""))
        if not (task.onto or force or is_merged) and home in tips and home != here:
            raise HguardError(
                f"{task.id} was not undone: it landed on {home}, which is not checked out. Check that out first. "
                f"To take it out of what is checked out instead, with no checks: hguard undo {task.id} --force"
            )
        try:
            how, *remarks = take_back(work, force)
        except (Blocked, Conflict, RedCombination) as why:
            way = " Undo the newest of those first." if later else f" To see what it changed: hguard diff {task.id}"
            if isinstance(why, RedCombination):
                way = f" To undo it all the same: hguard undo {task.id} --force"
            raise HguardError(f"{task.id} was not undone, and nothing was changed: {why}.{those}{way}") from None
    stays = f"{those} That work stays." if later else ""
    return "\n".join([f"Undid {task.id}: {how}.{stays} To bring it back: hguard apply {task.id}", *remarks])


def _land(work: Work, force: bool, accepting: Ended | None = None) -> str:
    project, was_applied = work.project, work.task.applied
    try:
        how, *remarks = land_task(work, force, accepting) or ["it was applied already"]
    except RedCombination as red:
        verb, undone = ("accept", "accepted") if accepting else ("apply", "applied")
        way = f"To take it all the same: hguard {verb} {work.id} --force"
        raise HguardError(f"{work.id} was not {undone}, and nothing was changed: {red}. {way}") from None
    except Blocked as why:
        state = "is accepted, but" if accepting else "is"
        raise HguardError(f"{work.id} {state} not applied: {why}, then run: hguard apply {work.id}") from None
    except Conflict as conflict:
        if was_applied and trails_of(project)[work.id].home in (None, repository_of(project).state().branch):
            return f"Applied {work.id}: it was applied already, and the project has changed since."
        branch = work.task.branch if has_git(project.root) else None
        way = f"To merge by hand: git merge {branch}" if branch else f"See the work: hguard diff {work.id}"
        raise HguardError(f"{work.id} was not applied, and nothing was changed: {conflict}. {way}") from None
    return "\n".join([f"Applied {work.id}: {how}.", *remarks])


@contextmanager
def work_on(stack: Stack, tasks: Sequence[Task], start: str) -> Iterator[tuple[list[Work], Patch]]:
    """The last task is held meanwhile, since checks run in its folder."""
    with idle(stack.project, tasks[-1].id) as last:
        journals = [*(Journal(stack.project, task.id) for task in tasks[:-1]), last]
        patch = Patch(start, stack.tip(), f"Merge the branch {stack.name}", keeps_commits=True)
        yield [Work(stack.project, journal) for journal in journals], patch


def _apply_branch(stack: Stack, force: bool) -> str:
    project, branch, quoted = stack.project, stack.name, shlex.quote(stack.name)
    repository = repository_of(project)
    if not stack.on_it:
        if missing := [task.id for task in stack.tasks if is_waiting(task)]:
            stack.tip()
            raise HguardError(f"{branch} does not hold the work of {listing(missing)}. See: hguard report")
        if not any(task.applied for task in stack.tasks):
            raise HguardError(f"No task's work is on {branch}. See: hguard status {quoted}")
        return f"Applied {branch}: the project holds the work."
    if repository.state().branch == branch:
        raise HguardError(f"{branch} is checked out. Check out the branch that it is to join.")
    with work_on(stack, stack.on_it, stack.start()) as (works, patch):
        # Whatever was wrong with the branch where hguard left it, the user has approved on the way.
        approved = stack.last_move if repository.git.is_ancestor(stack.last_move or "", patch.after) else None
        try:
            with locked(repository.lock):
                landing = Landing(works)
                how, *remarks = landing.land(landing.plan(repository.state(), [patch]), force, approved)
        except (RedCombination, Blocked, Conflict) as why:
            way = f"To go on: hguard apply {quoted}{' --force' if isinstance(why, RedCombination) else ''}"
            if isinstance(why, Conflict):
                way = f"To merge by hand: git merge {quoted}"
            elif isinstance(why, RedCombination) and (held := held_back(project, branch)) and held.culprit:
                way = f"To bring in the others, first: {held.command}. To take it all: hguard apply {quoted} --force"
            raise HguardError(f"{branch} was not applied, and nothing was changed: {why}. {way}") from None
    remove_if_spent(project, branch)
    return "\n".join([f"Applied {branch}, with {counted(len(works), 'task')}: {how}.", *remarks])


def _built_on(project: Project, task: Task) -> list[str]:
    """The tasks that follow it, however distantly, and those that landed later in the same files."""

    def files(name: str) -> set[str]:
        marks = stored_marks(project.folder(name))
        return {one.path for one in marks.files} if marks else set()

    own, found, trails = files(task.id), {task.id: None}, trails_of(project)
    for other in project.ledger.tasks(project.id):
        if other.status != "declined" and not other.undone:
            is_later = other.applied and trails[other.id].began > trails[task.id].began
            if not found.keys().isdisjoint(other.after) or (is_later and own & files(other.id)):
                found[other.id] = None
    return list(found)[1:]
