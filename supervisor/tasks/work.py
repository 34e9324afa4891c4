"""Finding, showing and removing the work that hguard keeps for a task."""

import json
import os
import shlex
from collections.abc import Iterator

from ...rules.delivery import is_waiting
from ...rules.events import Aside, Cleaned, Kept, SideWork
from ...rules.text import listing, spelt_out
from ...rules.verdict.claim import why_unfiltered
from ...sandbox.files import remove_tree
from ..base.errors import HguardError, explained
from ..delivery.put_away import KEPT_WORK, save_work, side_work_of
from ..delivery.swap import only_copies
from ..settings.config import load_config
from ..settings.options import Options
from ..store.journal import Journal
from ..store.paths import TaskFolder
from ..store.project import Project
from ..workspace import lfs, outputs, side_work
from ..workspace.create import has_workspace, remove_workspace
from ..workspace.export import ExportError, changes, export
from ..workspace.repository import repository_of
from ..workspace.smudge import place
from ..workspace.workspace import Workspace
from .steer import idle, journal_of

_MAX_DIFF = 32 * 1024 * 1024


class NotLanded(HguardError):
    """Cleaning would lose work."""


def diff(project: Project, task_id: str, stat: bool = False) -> str:
    """The agent's changes alone, as harmless text. Without a verdict, uncommitted work is part of them."""
    journal = journal_of(project, task_id)
    if not (base := journal.task.base):
        return ""
    with explained():
        workspace = workspace_of(project, journal.task_id)
        commit = _latest_work(journal, workspace)
        patch = _patch(workspace, base, commit, stat) if commit else b""
        remarks = "" if stat else outputs.diff_text(workspace)
        remarks += "".join(f"{line}\n" for line in _remarks(journal, workspace, base, commit))
    if len(patch) == _MAX_DIFF:
        remarks += f"\nThe diff is cut at {_MAX_DIFF >> 20} MB. List every file: hguard diff {task_id} --stat\n"
    # A carriage return at a line's end is harmless, and a patch needs it.
    return "\r\n".join(map(spelt_out, (patch.decode(errors="replace") + remarks).split("\r\n")))


def _patch(workspace: Workspace, base: str, commit: str, stat: bool) -> bytes:
    imports = workspace.imports
    names = os.fsdecode(imports.head_of_output(_MAX_DIFF, "diff-tree", "-r", "--name-only", base, commit))
    # A name that is not UTF-8, or that would turn the line around, is only whole in git's own escapes.
    quoting = f"core.quotePath={spelt_out(names) != names}"
    form = ("--stat=9000", "--stat-graph-width=40") if stat else ("-p",)
    return imports.head_of_output(_MAX_DIFF, "-c", quoting, "diff-tree", "-r", "-M", *form, base, commit)


def _remarks(journal: Journal, workspace: Workspace, base: str, commit: str | None) -> Iterator[str]:
    """What a patch cannot show."""
    folder, imports = workspace.folder, workspace.imports
    yield from (f"In the ignored output_dir: {_shown(path)}" for path, _ in outputs.collected(folder))
    changed = changes(imports, base, commit) if commit and folder.lfs.is_dir() else []
    pointers = lfs.pointers(imports, {change.blob for change in changed if change.is_file})
    for change in changed:
        if change.blob in pointers and (file := place(folder.lfs, pointers[change.blob][0])).exists():
            yield f"In Git LFS: {_shown(change.path)}, whose content is in {file}"
    try:
        side = _side_work(journal, workspace, base)
    except ExportError as error:
        yield f"The agent's other branches and stashes cannot be listed: {error}"
        return
    if side:
        how = "shows one" if workspace.repository.is_shadow else "brings one into your repository as FETCH_HEAD"
        yield f"\nAlso kept, unchecked, until hguard clean. Each command {how}."
    for work in side:
        where, ref = shlex.quote(str(folder.imports)), side_work.ref_of(work)
        shadow = workspace.repository.is_shadow
        yield f"  {work.name}"
        yield (
            f"    git --git-dir={where} log -p --first-parent {base[:12]}..{ref}"
            if shadow
            else f"    git fetch {where} {ref}"
        )


def _shown(path: str) -> str:
    return path if path.isprintable() else json.dumps(path)


def _side_work(journal: Journal, workspace: Workspace, base: str) -> list[SideWork]:
    if has_workspace(journal, workspace.folder):
        return side_work_of(workspace, journal.task, export(workspace, base, side=True))
    return _put_aside(journal, workspace.folder)


def _put_aside(journal: Journal, folder: TaskFolder) -> list[SideWork]:
    """What is still there of it: `clean` takes it away."""
    aside = journal.last(Aside)
    return [work for work in aside.work if (folder.imports / side_work.ref_of(work)).exists()] if aside else []


def clean(project: Project, task_id: str, force: bool = False) -> bool:
    """Remove a task's files; its record stays. Returns whether there were any."""
    with idle(project, task_id) as journal:
        folder = project.folder(task_id)
        if not force and (why := why_kept(journal, folder)):
            raise NotLanded(f"{why}. To lose it: hguard clean {task_id} --force")
        if files := [path for path in folder.root.iterdir() if path not in (folder.lock, folder.request)]:
            journal.record(Cleaned())
            remove_workspace(folder)
            for path in files:
                remove_tree(path)
            repository_of(project).unpin(task_id)
        return bool(files)


def why_kept(journal: Journal, folder: TaskFolder) -> str | None:
    """Why `clean` passes over it."""
    task = journal.task
    if is_waiting(task) or task.status not in ("completed", "declined"):
        return f"{task.id} is {task.status}, and its work has not landed"
    if task.status == "completed" and folder.workspace.is_dir() and (kept := journal.last(Kept)):
        return kept.text
    if copies := only_copies(folder):
        return f"{task.id} keeps the only copy of {listing(map(str, copies), 3)}"
    if task.status == "completed" and (lost := [work.name for work in _put_aside(journal, folder) if work.undelivered]):
        return f"{task.id} has commits that were not delivered: {listing(lost)}. See them: hguard diff {task.id}"
    return None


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
        if task.status == "active":  # its own verification may be collecting the outputs
            return export(workspace, task.base, everything=True).head
        return save_work(workspace, task.base)
    if imports.succeeds("rev-parse", "--verify", KEPT_WORK):
        return imports("rev-parse", KEPT_WORK)
    return task.commit if task.commit and imports.succeeds("cat-file", "-e", task.commit) else None


def workspace_of(project: Project, task_id: str) -> Workspace:
    return Workspace(repository_of(project), project.folder(task_id), Options(sandbox=load_config().options.sandbox))
