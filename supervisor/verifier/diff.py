"""Taking the agent's commit out of its workspace, and reading its change for the rules, within bounds."""

import os
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from pathlib import Path

from ...rules.ecosystems.syntax import ecosystem_for
from ...rules.paths import CACHES, DEPENDENCY_FOLDERS, RECORD_FILES
from ...rules.verdict.claim import Change, Claim
from ...rules.verdict.contract import LOCK_FILES
from ...rules.verdict.diff import Diff, Edit, Version, parser
from ..base.files import read_or_empty
from ..workspace import lfs, outputs
from ..workspace.checkout import stranded_work
from ..workspace.export import changes, export
from ..workspace.git import NO_USER_CONFIG, ExportError, Git, GitError
from ..workspace.smudge import place
from ..workspace.workspace import Workspace


def claim_of(git: Git, base: str, head: str, results: Sequence[Change] = ()) -> Claim:
    """For a commit that comes from no workspace."""
    return Claim(base, head, changes=changes(git, base, head), outputs=results, base_links=git.links(base))


def observe_claim(workspace: Workspace, task_id: str, began: float, base: str, named: str | None) -> Claim:
    """Raises ExportError."""
    exported, task_git, root = export(workspace, base, named), workspace.task_git, workspace.repository.root
    head = exported.head
    descends = head is not None and task_git.is_ancestor(base, head)
    delivered, left_out = outputs.collect(workspace, head or base)
    # These may be links that git does not track.
    linked = {
        name: os.path.relpath((root / name).resolve(), root) for name in RECORD_FILES if (root / name).is_symlink()
    }
    claim = Claim(
        base,
        head,
        named,
        exported.named,
        named_is_older=exported.named is not None and task_git.is_ancestor(exported.named, base),
        descends=descends,
        foreign=head is not None and descends and head != base and _is_in_the_project(workspace, task_id, began, head),
        uncommitted=exported.uncommitted,
        changes=changes(task_git, base, head) if head else (),
        outputs=delivered,
        left_out=left_out,
        record_files=workspace.repository.record_files,
        stranded=stranded_work(workspace),
        base_links={**task_git.links(base), **linked},
    )
    try:
        return _with_filters(workspace, claim, head) if head else claim
    except GitError as error:
        raise ExportError(f"git refused the commits: {str(error).partition(': ')[2]}") from None


def _with_filters(workspace: Workspace, claim: Claim, head: str) -> Claim:
    task_git, filters, folder = workspace.task_git, workspace.objects.filters, workspace.folder
    if filters.configured():
        claim = claim._replace(unfiltered=filters.bypassed(task_git, claim.base, head, workspace.objects.known()))
    if not filters.mentions_lfs(task_git, head):
        return claim
    versions = {change.path: change.blob for change in claim.changes if change.is_file}
    names = filters.of(versions, head, task_git)
    pointers = lfs.pointers(task_git, {blob for path, blob in versions.items() if names.get(path) == "lfs"})
    absent = {
        blob
        for blob, (name, size) in pointers.items()
        if not (file := place(folder.lfs, name)).exists() or file.stat().st_size != size
    }
    # A pointer that the project has may be moved or merged without its content.
    lent = Git(task_git.folder, {**NO_USER_CONFIG, "GIT_DIR": ".", "GIT_OBJECT_DIRECTORY": str(workspace.objects.own)})
    absent -= set(lent.sizes(absent))
    raw = () if lfs.is_installed() else lfs.raw_versions(task_git, filters, head, versions.items())
    return claim._replace(
        not_in_lfs=sorted(path for path, _ in raw),
        without_object=[path for path, blob in versions.items() if blob in absent],
        left_pointers=sorted(set(os.fsdecode(read_or_empty(folder.lfs_missing)).split("\0")[:-1])),
    )


def _is_in_the_project(workspace: Workspace, task_id: str, began: float, commit: str) -> bool:
    git = workspace.repository.git
    if not git.succeeds("cat-file", "-e", commit):
        return False
    # Two tasks that do the same in the same second make the same commit.
    dates = git("for-each-ref", "--format=%(committerdate:unix)", "--points-at", commit, "refs/heads/hguard/").split()
    if any(int(date) >= int(began) for date in dates):
        return False
    holders = git("for-each-ref", "--format=%(refname)", "--contains", commit).splitlines()
    return any(task_id not in ref for ref in holders)  # an earlier session may have left the task's own branch


_MAX_FILE, _MAX_DATA_FILE = 2 * 2**20, 8 * 2**20
_MAX_SOURCES, _MAX_OTHERS = 4 * 2**20, 8 * 2**20  # in all
_MAX_LISTING = 2**20
_MOST_TREES = 32
_MOST_WALKED = 100_000
_NO_WORK = frozenset((".git", "target", *CACHES, *DEPENDENCY_FOLDERS))


def read_diff(git: Git, base: str, commit: str, changes: Sequence[Change], task: str = "") -> Diff:
    before, after = (
        {path: blob for path, (mode, blob) in git.entries(one).items() if mode.startswith("100")}
        for one in (base, commit)
    )
    moved = _moved(git, base, commit).intersection({*before, *after})
    wanted = [change.path for change in changes if change.path not in moved and not change.path.endswith(LOCK_FILES)]
    contents = _read(git, {path: [side[path] for side in (before, after) if path in side] for path in wanted})
    unread, parse = set(wanted) - contents.keys(), parser(_MOST_TREES)

    def version(path: str, side: dict[str, str]) -> Version:
        return Version(path, contents.get(path, {}).get(side.get(path, ""), b""), parse)

    def read(paths: Sequence[str]) -> list[Version]:
        found = _read(git, {path: [after[path]] for path in paths if path in after})
        return [Version(path, blobs[after[path]], parse) for path, blobs in found.items()]

    edits = [
        Edit(path, status, version(path, before), version(path, after), size, path in moved, path in unread)
        for path, status, _, size, *_ in changes
    ]
    return Diff(edits, task, paths=after, read=read, find=partial(_find, git, commit))


def each_edit(git: Git, base: str, changes: Sequence[Change], diff: Diff) -> Iterator[Edit]:
    """One at a time, so that there can be any number. Lock files and large data files are among them."""
    before, moved = git.entries(base), {edit.path for edit in diff.edits if edit.is_moved}
    # A file that moves, and changes a little, is known by its name.
    gone = {os.path.basename(change.path): change.path for change in changes if change.status == "D"}
    with git.blobs(_MAX_DATA_FILE) as read:
        for change in (change for change in changes if change.is_file and change.path not in moved):
            if change.size <= (_MAX_FILE if ecosystem_for(change.path) else _MAX_DATA_FILE):
                was = change.path if change.status == "M" else gone.get(os.path.basename(change.path))
                old = read(before[was][1]) if was else b""
                new = Version(change.path, read(change.blob))
                yield Edit(change.path, change.status, Version(change.path, old), new)


def _moved(git: Git, base: str, commit: str) -> set[str]:
    """Both ends of each move that changes no byte, and keeps the kind of file."""
    fields = git.records("diff-tree", "-r", "-M100%", "--diff-filter=R", "--name-status", base, commit)
    moves = zip(fields[1::3], fields[2::3], strict=True)
    return {path for move in moves if len({os.path.splitext(end)[1] for end in move}) == 1 for path in move}


def _read(git: Git, files: dict[str, list[str]]) -> dict[str, dict[str, bytes]]:
    """Each file's blobs, or none of them. The small go first, so that a large one crowds nothing out."""
    blobs = {blob for own in files.values() for blob in own}
    sizes = dict.fromkeys(blobs, _MAX_FILE + 1) | git.sizes(blobs)
    room, taken = {True: _MAX_SOURCES, False: _MAX_OTHERS}, []
    for size, path in sorted((sum(map(sizes.__getitem__, own)), path) for path, own in files.items()):
        if size <= room[is_source := bool(ecosystem_for(path))] and all(sizes[b] <= _MAX_FILE for b in files[path]):
            room[is_source] -= size
            taken.append(path)
    with git.blobs() as read:
        return {path: {blob: read(blob) for blob in files[path]} for path in taken}


def _find(git: Git, commit: str, words: Collection[str]) -> list[str]:
    patterns = [part for word in words if "\0" not in word for part in ("-e", word)]
    try:
        listed = git.head_of_output(_MAX_LISTING, "grep", "--no-color", "-lzwF", *patterns, commit, "--")
    except GitError:  # as it is when there are none
        return []
    return [name.partition(":")[2] for name in os.fsdecode(listed).split("\0")[:-1]]


def left_behind(workspace: Path, project: Path, delivered: Collection[str]) -> list[str]:
    """The agent's files that neither the commit nor the user has. Only names are read, and no link is followed."""
    if workspace.is_symlink() or not (workspace.is_dir() and os.access(workspace, os.R_OK | os.X_OK)):
        return []
    found = list[str]()
    for parent, folders, names, _ in os.fwalk(workspace):
        is_apart = "pyvenv.cfg" in names or (parent != str(workspace) and ".git" in (*folders, *names))
        is_too_far = parent.count("/") > len(workspace.parts) + 30 or len(found) >= _MOST_WALKED
        folders[:] = [] if is_apart or is_too_far else [name for name in folders if name not in _NO_WORK]
        prefix = f"{parent}/".removeprefix(f"{workspace}/")
        found += () if is_apart else (prefix + name for name in names[: _MOST_WALKED - len(found)])
    return sorted(p for p in found if p not in delivered and p not in RECORD_FILES and not os.path.lexists(project / p))
