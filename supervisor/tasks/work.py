"""The work that hguard keeps for a task: shown as a diff, in a worktree or served, and removed once it has landed."""

import json
import os
import shlex
import socket
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, closing
from functools import reduce
from pathlib import Path

from ...rules.events import Branched, Cleaned, Kept
from ...rules.formats.procedure import Check
from ...rules.task import Task
from ...rules.text import listing, spelt_out
from ...rules.verdict.claim import Claim, why_unfiltered
from ...sandbox.files import remove_tree
from ...sandbox.network.acceptor import Acceptor
from ..base.errors import HguardError, UsageError, explained
from ..base.masking import Masker
from ..delivery.intent import only_copies, recover
from ..delivery.landed import Stack, named
from ..delivery.work import Work, kept_commit, put_aside, side_work_of
from ..reports.words import outcome_of
from ..settings.options import Options, layered, load_config, remembered
from ..settings.rulebook import read_rulebook
from ..store.project import Journal, Project, TaskFolder
from ..verifier.case import Case
from ..verifier.installer import Unrecorded
from ..verifier.known_secrets import known_to
from ..verifier.runner import Runner
from ..verifier.serving import Server
from ..workspace import lfs, outputs
from ..workspace.checkout import has_workspace, remove_workspace
from ..workspace.export import changes, export, hand_over, ref_of
from ..workspace.git import ExportError, Git
from ..workspace.repository import repository_of, stored_marks, use_of, version_on_disk
from ..workspace.smudge import place
from ..workspace.workspace import Workspace
from .steer import idle, journal_of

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
    if commit and not workspace.task_git.has(commit):
        raise HguardError(f"{journal.task_id} was cleaned, and git no longer has its commits.")
    patch = _patch(workspace.task_git, base, commit, stat) if commit else ""
    return (
        patch + _results(workspace, stat) + "".join(f"{line}\n" for line in _remarks(journal, workspace, base, commit))
    )


def _of_branch(stack: Stack, stat: bool) -> str:
    """What it would bring in or, once it has, all that it brought."""
    project, tasks = stack.project, stack.on_it or [task for task in stack.tasks if task.applied]
    start = stack.start() if stack.on_it else next((task.base for task in tasks), None)
    patch = _patch(repository_of(project).git, start, stack.tip(), stat) if start else ""
    with_results = (task.id for task in tasks if project.folder(task.id).results.exists())
    return patch + "".join(_results(workspace_of(project, task), stat) for task in with_results)


def _results(workspace: Workspace, stat: bool) -> str:
    ends = outputs.ends(workspace)
    names = (f"In the ignored output_dir: {_shown(one.path)}\n" for one in outputs.handed_in(workspace))
    return (_patch(workspace.task_git, *ends, stat) if ends and not stat else "") + "".join(names)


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
    folder, task_git = workspace.folder, workspace.task_git
    changed = changes(task_git, base, commit) if commit and folder.lfs.is_dir() else []
    pointers = lfs.pointers(task_git, {change.blob for change in changed if change.is_file})
    for change in changed:
        if change.blob in pointers and (file := place(folder.lfs, pointers[change.blob][0])).exists():
            yield f"In Git LFS: {_shown(change.path)}, whose content is in {file}"
    try:
        found = export(workspace, base, side=True) if has_workspace(journal, folder) else None
        side = side_work_of(workspace, journal.task, found) if found else put_aside(journal, folder)
    except ExportError as error:
        yield f"The agent's other branches and stashes cannot be listed: {error}"
        return
    where, is_shadow = shlex.quote(str(folder.task_git)), workspace.repository.is_shadow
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
    if files := objects.filters.bypassed(workspace.task_git, task.base, commit, objects.known()):
        raise HguardError(f"{task.id} was not accepted: {why_unfiltered(task.id, files)}")
    return commit


def _latest_work(journal: Journal, workspace: Workspace) -> str | None:
    task, task_git = journal.task, workspace.task_git
    if task.verdict or not task.base:
        return task.commit
    if has_workspace(journal, workspace.folder):
        commit = export(workspace, task.base, everything=True).head
        if task.status != "active":  # or else its own verification may be collecting the outputs
            outputs.collect(workspace, commit or task.base)
        return commit
    if kept := kept_commit(workspace.folder):
        return kept
    return task.commit if task.commit and task_git.has(task.commit) else None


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


class NotLanded(HguardError):
    """Cleaning would lose work."""


def clean(project: Project, task_id: str, committed: Collection[str], force: bool = False) -> bool:
    """Remove a task's files, and its branch if it is among the `committed`. Returns whether there was anything."""
    with idle(project, task_id) as journal:
        folder, files = project.folder(task_id), files_of(project.folder(task_id))
        if files and not force and (why := why_kept(project, journal, committed)):
            raise NotLanded(f"{why}. To lose it: hguard clean {task_id} --force")
        had_branch = task_id in committed and _remove_branches(project, journal)
        if files:
            journal.record(Cleaned())
            remove_workspace(folder)
            for path in files:
                remove_tree(path)
            repository_of(project).unpin(task_id)
        return bool(files) or had_branch


def files_of(folder: TaskFolder) -> list[Path]:
    lasting = folder.lock, folder.request, folder.marks, folder.landed_as
    return [path for path in folder.root.iterdir() if path not in lasting]


def why_kept(project: Project, journal: Journal, committed: Collection[str]) -> str | None:
    task, folder = journal.task, project.folder(journal.task_id)
    if task.status not in ("completed", "declined"):
        return f"{task.id} is {task.status}, and its work has not landed"
    if folder.workspace.is_dir() and (kept := journal.last(Kept)):
        return kept.text
    if task.status == "declined" and (folder.results.exists() or kept_commit(folder) not in (None, task.base)):
        return f"{task.id} is declined, and only hguard has its work. See it: hguard diff {task.id}"
    if task.status == "completed" and task.commit:
        if not task.applied or task.onto:
            return f"{task.id} is {outcome_of(task).word}, so its work is not in your project"
        if task.id not in committed:
            return f"No commit of yours holds all the work of {task.id} yet"
        results = marks.results if (marks := stored_marks(folder)) and folder.results.exists() else []
        if lost := [one.path for one in results if version_on_disk(repository_of(project), one.path) != one.after]:
            return f"{task.id} keeps the only copy of its {listing(lost, 3)}"
    if copies := only_copies(folder):
        return f"{task.id} keeps the only copy of {listing(map(str, copies), 3)}"
    if lost := [work.name for work in put_aside(journal, folder) if work.undelivered]:
        return f"{task.id} has commits that were not delivered: {listing(lost)}. See them: hguard diff {task.id}"
    return None


def _remove_branches(project: Project, journal: Journal) -> bool:
    """Those that hguard made and that hold nothing but the work. Work that went back to its agent has two."""
    repository = repository_of(project)
    tips = repository.branches() if journal.last(Branched) else {}
    names = {one.branch for one in journal.all(Branched) if one.branch in tips and not use_of(repository, one.branch)}
    own = [name for name in names if repository.git.is_ancestor(tips[name], Work(project, journal).commit)]
    for name in own:
        repository.delete_own_ref(f"refs/heads/{name}")
    return bool(own)


def preview(project: Project, found: Task | Stack, port: int, say: Callable[[str], None]) -> None:
    """Until Ctrl-C, or the app's own end."""
    rulebook, repository = read_rulebook(project.root), repository_of(project)
    if not (app := rulebook.procedure.app):
        raise UsageError('.hermes.md has no app to serve. Add a line such as "app: npm run dev -- --port {port}".')
    tasks = [task for task in found.tasks if task.applied] if isinstance(found, Stack) else [found]
    commit = found.tip() if isinstance(found, Stack) else handed_over(project, found)
    folder = TaskFolder(f"preview-{os.urandom(4).hex()}", "T-001")
    folder.environments = project.folder("").environments
    workspace = Workspace(repository, folder, _options(project, tasks), repository.state().ignored)
    log = Unrecorded(Masker(known_to(workspace)).text, say, lambda what: say(f"Running {what}"))
    runner = Runner(workspace, rulebook, log, threading.Event())
    with ExitStack() as stack:
        stack.callback(remove_tree, folder.root.parent)
        try:
            listener = stack.enter_context(socket.create_server(("127.0.0.1", port)))
        except OSError:
            raise UsageError(f"Port {port} is taken. Name another, or none.") from None
        port, base = listener.getsockname()[1], next((task.base for task in tasks if task.base), commit)
        claim = Claim(base, commit, changes=changes(workspace.task_git, base, commit))
        needs, owners = Case(runner, {}, claim, commit).contract.needs(), (workspace_of(project, t.id) for t in tasks)
        results = [file for own in owners for file in outputs.read(own.task_git, outputs.handed_in(own))]
        checkout = stack.enter_context(runner.checkout(commit, "change", [Check("app", app.run)], needs, results))
        if failed := runner.set_up(checkout, "change"):
            raise HguardError(f"The app cannot start, since {failed.stopped}\n{failed.output}")
        if not workspace.backend.has_namespaces:  # the app itself takes the port, on the loopback alone
            listener.close()
        server = stack.enter_context(Server(runner, checkout, port, lambda line: say(log.mask(line).rstrip())))
        if workspace.backend.has_namespaces:
            stack.enter_context(closing(Acceptor(server.serve, most=200))).listen(listener)
        if failure := server.wait_to_listen():
            raise HguardError(f"The app does not start: {failure}.")
        say(f"Serving {commit[:10]} at http://localhost:{port}/ until Ctrl-C")
        raise HguardError(f"The app has stopped: {server.wait_to_end()}.")


def _options(project: Project, tasks: list[Task]) -> Options:
    """With what the tasks were lent. On the host's network, the app could listen on any address."""
    asked = filter(None, (remembered(project.folder(task.id).request) for task in tasks))
    options = reduce(layered, (options for _, options in asked), load_config().options)
    return options._replace(network="private", allow_hosts=["*"]) if options.network == "host" else options
