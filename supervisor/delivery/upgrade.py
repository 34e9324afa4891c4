"""Converting, once, the task folders that releases 0.1 and 0.2 wrote."""

import json
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from urllib.parse import unquote

from ...rules.events import Applied, Undone
from ...sandbox.files import remove_tree, write_inside
from ...sandbox.policy import Mount, Network
from ...sandbox.process import run
from ..base.files import Busy, has_git, locked, read_or_empty
from ..settings.options import Options, load_config
from ..store.project import Journal, Project, TaskFolder, format_mark, project_folder, queue_folders, write_json
from ..workspace import outputs
from ..workspace.clone import lent_refs
from ..workspace.export import MAX_PACK_BYTES
from ..workspace.git import revisions
from ..workspace.repository import repository_of
from ..workspace.untracked import file_at
from ..workspace.workspace import Workspace

# All that the clone needs of the project's objects beyond its history, as after `git add` of what a stash holds too.
_PACK = 'git pack-objects --revs --all --reflog --indexed-objects --stdout -q < "$HOME/known"'


def upgrade_task_folders(project: Project) -> None:
    with suppress(Busy):  # an older hguard still runs that task, so it is tried again next time
        for task in project.ledger.task_ids(project.id):
            folder = project.folder(task)
            links = sorted(path for path in folder.objects.glob("*") if path.is_symlink())
            if links or (folder.root / "old-objects").exists() or any(folder.root.glob("outputs*")):
                with locked(folder.lock, wait=0):
                    _upgrade(project, Journal(project, task), links)
        for queue in queue_folders(project.id):
            if not queue.read():
                with suppress(ValueError), locked(queue.lock, wait=0):
                    plan = json.loads(queue.plan.read_bytes())  # each item had its text again, with its marks
                    write_json(queue.plan, plan | {"items": [item[:2] + item[3:] for item in plan["items"]]}, 0o600)
        remove_tree(project_folder(project.id) / "spare")
        format_mark(project.id).touch()


def _upgrade(project: Project, journal: Journal, links: list[Path]) -> None:
    folder = project.folder(journal.task_id)
    if links:
        (folder.task_git / "objects/info/alternates").unlink(missing_ok=True)
        (folder.root / "old-objects").mkdir(exist_ok=True)
    for link in links:
        link.rename(folder.root / "old-objects" / link.name)
    workspace = Workspace(repository_of(project), folder, Options(sandbox=load_config().options.sandbox))
    for link in sorted(folder.root.glob("old-objects/0-*")) if folder.workspace.is_dir() and journal.task.base else ():
        _lend_only_history(workspace, unquote(link.name[2:], errors="surrogateescape"), journal.task.base or "")
    remove_tree(folder.root / "old-objects")
    if (waiting := folder.root / "outputs").is_dir():
        outputs.keep(workspace, filter(None, (file_at(waiting, path) for path in outputs.paths_in(waiting, "."))))
        remove_tree(waiting)
    elif (diff := folder.root / "outputs.diff").exists():
        _take_delivered_results_in(workspace, journal, folder)
        diff.rename(kept := diff.with_name("delivered-results.diff"))
        journal.note(f"Its results, as they were delivered, are in {kept}")


def _lend_only_history(workspace: Workspace, path: str, base: str) -> None:
    """Its clone could read every object of the project's. It keeps what it rests on, and loses the rest."""
    objects, checkout = workspace.objects, workspace.folder.workspace
    if path != "." and not (has_git(workspace.repository.root / path) and has_git(checkout / path)):
        return
    source, lent = objects.source(path), objects.borrow(path)
    tips = set(lent_refs(source).values())
    objects.provide(source, path, tips, base if path == "." else next(iter(tips)), checkout)
    alternates = f"{path}/.git/objects/info/alternates".removeprefix("./")
    write_inside(checkout, alternates, bytes(lent) + b"\n")
    with workspace.scratch("upgrade") as scratch:
        every = [Mount(folder, Path(f"/run/hguard-objects/{n}")) for n, folder in enumerate(source.object_folders())]
        env = {"GIT_ALTERNATE_OBJECT_DIRECTORIES": ":".join(str(workspace.backend.seen_at(one)) for one in every)}
        policy = workspace.policy(checkout, scratch, access="read", mounts=every, network=Network("none"), env=env)
        (policy.home / "known").write_bytes(revisions([], tips))
        command = ["sh", "-c", f'cd "$1" && {_PACK}', "upgrade", path]
        ended = run(
            workspace.backend,
            policy,
            command,
            stdout=scratch / "pack",
            stderr=scratch / "said",
            timeout=600,
            max_output=4 * MAX_PACK_BYTES,
        )
        if not ended.exit_code:  # a clone that git cannot read is no worse off than it was
            with (scratch / "pack").open("rb") as pack:
                source.git.with_env({"GIT_OBJECT_DIRECTORY": str(lent)})("index-pack", "--stdin", stdin=pack)


def _take_delivered_results_in(workspace: Workspace, journal: Journal, folder: TaskFolder) -> None:
    """They were moved into the project, and what they replaced was saved. An undo needs both."""
    root, task, last = workspace.repository.root, journal.task, journal.events(Applied, Undone, latest=1)
    if not (task.base and task.commit and last and last[0].kind == Applied.kind):
        return
    named = read_or_empty(folder.root / "outputs.diff").decode(errors="replace")
    output_dir = json.loads(read_or_empty(folder.outputs) or "{}").get("output_dir")
    in_git = {*workspace.task_git.entries(task.base), *workspace.task_git.entries(task.commit)}
    replaced, results = {}, {}
    for swaps in sorted(folder.root.glob("replaced-*.json"), key=lambda file: int(file.stem.partition("-")[2])):
        for path, _, new, _ in json.loads(swaps.read_bytes()):
            is_result = path not in in_git and (path.startswith(f"{output_dir}/") or f" b/{path}" in named)
            if is_result and (file := file_at(root, path)) and new == f"file {sha256(file.content).hexdigest()}":
                replaced[path], results[path] = file_at(swaps.with_suffix(""), path), file
    if results:
        before, after = (outputs.store(workspace, filter(None, side.values())) for side in (replaced, results))
        outputs.set_results(workspace, before, after)
