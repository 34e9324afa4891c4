"""Finding and showing the work that hguard keeps for a task, as a diff or in a worktree."""

import json
import os
import shlex
from collections.abc import Iterator
from pathlib import Path

from ...rules.task import Task
from ...rules.text import spelt_out
from ...rules.verdict.claim import why_unfiltered
from ..base.errors import HguardError, UsageError, explained
from ..delivery.intent import recover
from ..delivery.put_away import kept_commit, put_aside, side_work_of
from ..settings.options import Options, load_config
from ..store.project import Journal, Project
from ..workspace import lfs, outputs
from ..workspace.create import has_workspace
from ..workspace.export import ExportError, changes, export, hand_over, ref_of
from ..workspace.git import Git
from ..workspace.repository import repository_of
from ..workspace.smudge import place
from ..workspace.workspace import Workspace
from .stack import Stack, named
from .steer import journal_of

_MAX_DIFF = 32 * 1024 * 1024


def diff(project: Project, name: str, stat: bool = False) -> str:
    """The agent's changes alone, as harmless text. Without a verdict, uncommitted work is part of them."""
    recover(project)
    with explained():
        found = named(project, name)
        text = _of_branch(found, stat) if isinstance(found, Stack) else _of_task(project, found.id, stat)
    # A carriage return at a line's end is harmless, and a patch needs it.
    return "\r\n".join(map(spelt_out, text.split("\r\n")))


def _of_task(project: Project, task_id: str, stat: bool) -> str:
    journal = journal_of(project, task_id)
    if not (base := journal.task.base):
        return ""
    workspace = workspace_of(project, journal.task_id)
    commit = _latest_work(journal, workspace)
    if commit and not workspace.imports.has(commit):
        raise HguardError(f"{journal.task_id} was cleaned, and git no longer has its commits.")
    patch = _patch(workspace.imports, base, commit, stat) if commit else ""
    return (
        patch + _results(workspace, stat) + "".join(f"{line}\n" for line in _remarks(journal, workspace, base, commit))
    )


def _of_branch(stack: Stack, stat: bool) -> str:
    """What it would bring in or, once it has, all that it brought."""
    project, tasks = stack.project, stack.on_it or [task for task in stack.tasks if task.applied]
    start = stack.patch().before if stack.on_it else next((task.base for task in tasks), None)
    patch = _patch(repository_of(project).git, start, stack.tip(), stat) if start else ""
    with_results = (task.id for task in tasks if project.folder(task.id).results.exists())
    return patch + "".join(_results(workspace_of(project, task), stat) for task in with_results)


def _results(workspace: Workspace, stat: bool) -> str:
    ends = outputs.ends(workspace)
    names = (f"In the ignored output_dir: {_shown(one.path)}\n" for one in outputs.handed_in(workspace))
    return (_patch(workspace.imports, *ends, stat) if ends and not stat else "") + "".join(names)


def _patch(git: Git, base: str, commit: str, stat: bool) -> str:
    names = os.fsdecode(git.head_of_output(_MAX_DIFF, "diff-tree", "-r", "--name-only", base, commit))
    # A name that is not UTF-8, or that would turn the line around, is only whole in git's own escapes.
    quoting = f"core.quotePath={spelt_out(names) != names}"
    form = ("--stat=9000", "--stat-graph-width=40") if stat else ("-p",)
    patch = git.head_of_output(_MAX_DIFF, "-c", quoting, "diff-tree", "-r", "-M", *form, base, commit)
    cut = f"\nThe diff is cut at {_MAX_DIFF >> 20} MB. To list every file, add --stat.\n"
    return patch.decode(errors="replace") + (cut if len(patch) == _MAX_DIFF else "")


def _remarks(journal: Journal, workspace: Workspace, base: str, commit: str | None) -> Iterator[str]:
    """What a patch cannot show."""
    folder, imports = workspace.folder, workspace.imports
    changed = changes(imports, base, commit) if commit and folder.lfs.is_dir() else []
    pointers = lfs.pointers(imports, {change.blob for change in changed if change.is_file})
    for change in changed:
        if change.blob in pointers and (file := place(folder.lfs, pointers[change.blob][0])).exists():
            yield f"In Git LFS: {_shown(change.path)}, whose content is in {file}"
    try:
        found = export(workspace, base, side=True) if has_workspace(journal, folder) else None
        side = side_work_of(workspace, journal.task, found) if found else put_aside(journal, folder)
    except ExportError as error:
        yield f"The agent's other branches and stashes cannot be listed: {error}"
        return
    where, is_shadow = shlex.quote(str(folder.imports)), workspace.repository.is_shadow
    if side:
        how = "shows one" if is_shadow else "brings one into your repository as FETCH_HEAD"
        yield f"\nAlso kept, unchecked, until hguard clean. Each command {how}."
    command = f"git --git-dir={where} log -p --first-parent {base[:12]}.." if is_shadow else f"git fetch {where} "
    for work in side:
        yield f"  {work.name}\n    {command}{ref_of(work)}"


def _shown(path: str) -> str:
    return path if path.isprintable() else json.dumps(path)


def work_of(journal: Journal, workspace: Workspace, force: bool = False) -> str | None:
    """The commit to accept. Without `force`, never one with plain text where the user's git has a filter."""
    task, commit, objects = journal.task, _latest_work(journal, workspace), workspace.objects
    if force or not task.base or not commit:
        return commit
    if files := objects.filters.bypassed(workspace.imports, task.base, commit, objects.known()):
        raise HguardError(f"{task.id} was not accepted: {why_unfiltered(task.id, files)}")
    return commit


def _latest_work(journal: Journal, workspace: Workspace) -> str | None:
    task, imports = journal.task, workspace.imports
    if task.verdict or not task.base:
        return task.commit
    if has_workspace(journal, workspace.folder):
        commit = export(workspace, task.base, everything=True).head
        if task.status != "active":  # or else its own verification may be collecting the outputs
            outputs.collect(workspace, commit or task.base)
        return commit
    if kept := kept_commit(workspace.folder):
        return kept
    return task.commit if task.commit and imports.has(task.commit) else None


def workspace_of(project: Project, task_id: str) -> Workspace:
    return Workspace(repository_of(project), project.folder(task_id), Options(sandbox=load_config().options.sandbox))


def checkout(project: Project, found: Task | Stack, path: Path | None) -> tuple[Path, str]:
    """Returns where it is, and its commit. No branch is made, and no hook or filter runs but that of Git LFS."""
    name, repository = found.name if isinstance(found, Stack) else found.id, repository_of(project)
    path = (path or project.root.with_name(f"{project.root.name}-{name.replace('/', '-')}")).resolve()
    if repository.is_shadow:
        raise HguardError(f"A worktree needs a git repository, and this is none. See the work: hguard diff {name}")
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise UsageError(f"{path} is there already. Name another place: hguard checkout {name} PATH")
    if path.is_relative_to(project.root):
        raise UsageError(f"{path} is inside the project, whose tools would run the work. Name a place outside it.")
    with explained():
        commit, git = found.tip() if isinstance(found, Stack) else handed_over(project, found), repository.git
        # The work chooses among the user's filters, and a filter may be a script of the project's.
        keys = git.records("config", "--list", "--name-only")
        filters = {key[7:].rpartition(".")[0] for key in keys if key.startswith("filter.")} - {"lfs"}
        emptied = ("smudge=", "clean=", "process=", "required=false")
        off = [f"filter.{name}.{what}" for name in filters for what in emptied]
        git(*(word for setting in off for word in ("-c", setting)), "worktree", "add", "--detach", str(path), commit)
    return path, commit


def handed_over(project: Project, task: Task) -> str:
    workspace = workspace_of(project, task.id)
    commit, git = work_of(journal_of(project, task.id), workspace, force=True), workspace.repository.git
    if not commit or commit == task.base:
        raise HguardError(f"{task.id} has no work to try. See: hguard status {task.id}")
    if not git.succeeds("rev-list", "--quiet", "--objects", commit, "--not", "--all"):
        hand_over(workspace, git, commit, list(workspace.objects.known()))
    return commit
