"""Commits leave the workspace as a pack that a sandbox writes and git checks on import.

The agent controls the workspace's git configuration, so nothing in the answer is trusted but the objects.
"""

import os
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import IO, NamedTuple

from ...rules.events import SideWork
from ...rules.text import one_line
from ...rules.verdict.claim import Change
from ...sandbox.files import read_inside, read_part_inside
from ...sandbox.policy import Network
from ...sandbox.process import run
from . import lfs
from .git import ExportError, Git, GitError, TooMuchWork, revisions
from .workspace import Workspace

_MOST_SIDE_WORK = 1000
_OBJECT = "[0-9a-f]{40,64}"


def ref_of(work: SideWork) -> str:
    """In the task's repository. Named after the object, so that no word of the agent's gets into a command."""
    return f"refs/kept/{work.object[:16]}"


def keep_side_work(task_git: Git, refs: str, commits: str) -> list[SideWork]:
    """Give each a ref. The sandbox listed them: `refs` as object, name, a tag's commit and a star for the branch that
    is checked out, and `commits`, which are those not in HEAD, each with its parents.
    """
    history = [line.split() for line in commits.split("\n") if re.fullmatch(f"{_OBJECT}( {_OBJECT})*", line)]
    new, parents = {commit for commit, *_ in history}, {parent for _, *older in history for parent in older}
    found = [
        (one_line(re.sub("^refs/tags/", "tag ", re.sub("^refs/heads/", "branch ", name))), tip, tagged or tip)
        for tip, name, tagged, star in re.findall(f"(?m)^({_OBJECT}) ([^ \n]+) ?({_OBJECT})? ?(\\*)?", refs)
        if not star and name != "refs/stash"
    ]
    held = parents | {commit for _, _, commit in found}
    found += [("a commit on no branch", commit, commit) for commit, *_ in history if commit not in held]
    if not found:
        return []
    if len(found) > _MOST_SIDE_WORK:
        raise ExportError(f"there are more than {_MOST_SIDE_WORK:,} branches, tags, stashes and stray commits")
    asked = revisions(commit for *_, commit in found)
    listed = task_git("log", "--no-walk", "--format=%H %<(80,trunc)%s", "--stdin", stdin=asked)
    subjects = {line.partition(" ")[0]: one_line(line.partition(" ")[2]) for line in listed.split("\n")}
    work = [
        SideWork(f'{label} "{subjects[commit]}"' if commit in subjects else label, tip, commit in new)
        for label, tip, commit in found
    ]
    task_git("update-ref", "--stdin", stdin=revisions({f"update {ref_of(item)} {item.object}" for item in work}))
    return work


MAX_PACK_BYTES = 512 * 1024 * 1024
MAX_CHANGED_FILES = 100_000
MAX_CHANGED_BYTES = 2 * 1024**3
_TIME_LIMIT = 300
_MAX_LISTING = 1024 * 1024

# The pack is its output. All else is left in files in its home. git-lfs writes even to compare a file.
_SCRIPT = r"""
base=$1 named=$2 everything=$3 side=$4
export GIT_NO_REPLACE_OBJECTS=1 GIT_OPTIONAL_LOCKS=0 GIT_CEILING_DIRECTORIES="${PWD%/*}"
git() {
  command git -c core.fsmonitor=false -c lfs.storage="$HOME/lfs" -c user.name=hguard -c user.email=hguard@localhost "$@"
}
shift 4
set -- -- . "$@"
git status --porcelain -z --no-renames --untracked-files=normal --ignore-submodules=none "$@" >"$HOME/status" || exit
head=$(git rev-parse -q --verify 'HEAD^{commit}')
committed=$head
[ -z "$named" ] || named=$(git rev-parse -q --verify --end-of-options "$named^{commit}")
: >"$HOME/refs" >"$HOME/commits"
if [ -n "$side" ]; then
  { sed 's/^/^/' "$HOME/known"; echo "^${head:-$base}"; } |
    git rev-list --ignore-missing --all --reflog --parents --stdin >"$HOME/commits" || exit
  sed 's/$/ refs/' "$HOME/known" >"$HOME/lent"
  git for-each-ref --format='%(objectname) %(refname) %(*objectname) %(HEAD)' | grep -vFf "$HOME/lent" >"$HOME/refs"
  [ ! -s .git/logs/refs/stash ] || git log -g --no-show-signature --format='%H %gd' refs/stash -- >>"$HOME/refs"
fi
if [ -n "$everything" ] && [ -s "$HOME/status" ]; then
  mkdir "$HOME/objects" && cp -p .git/index "$HOME/index"
  export GIT_INDEX_FILE="$HOME/index" GIT_OBJECT_DIRECTORY="$HOME/objects"
  export GIT_ALTERNATE_OBJECT_DIRECTORIES="$PWD/.git/objects"
  git add -A --ignore-errors >&2
  head=$(git commit-tree --no-gpg-sign -p "${head:-$base}" -m 'Work left uncommitted' "$(git write-tree)") || exit
fi
printf '%s\n' "$head" "$named" "$committed" >"$HOME/heads"
{ printf '%s\n' $head $named; cut -d' ' -f1 "$HOME/refs" "$HOME/commits"; sed 's/^/^/' "$HOME/known"; } |
  git pack-objects --revs --stdout -q
"""


class Export(NamedTuple):
    head: str | None
    named: str | None
    uncommitted: list[str]
    committed: str | None  # HEAD, without the commit that holds uncommitted work
    side: list[SideWork]


def export(
    workspace: Workspace, base: str, named: str | None = None, everything: bool = False, side: bool = False
) -> Export:
    """Bring HEAD, and the commit that the agent named, into the task's repository.

    `everything` adds uncommitted work, and `side` the agent's other branches, tags, stashes and commits.
    """
    with workspace.scratch("export") as scratch:
        policy = workspace.policy(workspace.folder.workspace, scratch, access="read", network=Network("none"))
        known = {base, *workspace.objects.known()}
        (policy.home / "known").write_bytes(revisions(known))
        command = ["sh", "-c", _SCRIPT, "export", base, named or "", "yes" if everything else "", "yes" if side else ""]
        command += [f":!{name}" for name in workspace.repository.record_files]
        answer, errors = scratch / "answer", scratch / "errors"
        outcome = run(
            workspace.backend,
            policy,
            command,
            stdout=answer,
            stderr=errors,
            timeout=_TIME_LIMIT,
            max_output=MAX_PACK_BYTES,
        )
        if outcome.overflowed:
            raise TooMuchWork(f"the new commits take more than {MAX_PACK_BYTES // 2**20} MB")
        if outcome.exit_code:
            with errors.open(errors="replace") as said:
                raise ExportError(f"git cannot read the workspace: {one_line(said.read(2000), 400) or 'it timed out'}")
        try:
            with answer.open("rb") as pack:
                return _import(workspace, pack, policy.home, known)
        except GitError as error:
            raise ExportError(f"git refused the commits: {str(error).partition(': ')[2]}") from None


def _import(workspace: Workspace, pack: IO[bytes], home: Path, known: Collection[str]) -> Export:
    def text(name: str) -> str:
        if (content := read_inside(home, name, _MAX_LISTING)) is None:
            raise ExportError(f"the workspace has too many {name}, or git could not list them.")
        return os.fsdecode(content)

    # Were the project's other objects in sight, a commit could take in one of a stash's by naming it.
    task_git, folder = workspace.objects.lent_task_git(), workspace.folder
    task_git("index-pack", "--strict", "--stdin", stdin=pack)
    head, named, committed = [*text("heads").split("\n"), "", ""][:3]
    for commit in {head, named, committed} - {"", *workspace.objects.exported}:
        if not re.fullmatch("[0-9a-f]{40,64}", commit) or task_git("cat-file", "-t", commit) != "commit":
            raise ExportError("git refused the commits: no such commit")
        workspace.objects.exported.add(commit)
    side = keep_side_work(task_git, text("refs"), text("commits"))
    status = os.fsdecode(read_part_inside(home, "status", 0, _MAX_LISTING) or b"").split("\0")[:-1]
    stores = [(folder.workspace, ".git/lfs/objects"), (home, "lfs/objects")]
    if stores := [(root, path) for root, path in stores if os.path.lexists(root / path)]:
        tips = [*filter(None, (head, named)), *(work.object for work in side)]
        lfs.take_in(lfs.new_pointers(task_git, tips, known), stores, folder.lfs)
    if head and lfs.is_installed() and (filters := workspace.objects.filters).mentions_lfs(task_git, head):
        successors, were_raw = lfs.as_pointers(workspace.task_git, filters, folder, head, known)
        head, named, committed = (successors.get(commit, commit) for commit in (head, named, committed))
        # git-lfs takes a file that was committed raw for a changed one.
        same = {f" M {path}" for path, pointer in were_raw.items() if lfs.holds(folder, path, pointer)}
        status = [entry for entry in status if entry not in same]
    return Export(head or None, named or None, [entry[3:] for entry in status[:100]], committed or None, side)


def changes(git: Git, before: str, after: str) -> list[Change]:
    room = MAX_CHANGED_FILES * 300
    listed = git.head_of_output(room, "diff-tree", "-r", "-z", "--no-renames", before, after)
    fields = os.fsdecode(listed).split("\0")[:-1]
    if len(listed) == room or len(fields) > 2 * MAX_CHANGED_FILES:
        raise TooMuchWork(f"the commit changes more than {MAX_CHANGED_FILES:,} files")
    entries = [(facts.split(), path) for facts, path in zip(fields[::2], fields[1::2], strict=True)]
    by_blob = git.sizes({facts[3] for facts, _ in entries})
    sizes = [by_blob.get(facts[3], 0) for facts, _ in entries]
    if sum(sizes) > MAX_CHANGED_BYTES:
        raise TooMuchWork(f"the commit adds more than {MAX_CHANGED_BYTES // 2**30} GB")
    return [
        Change(path, status, mode, size, blob, _link(git, blob) if mode == "120000" else None)
        for ((_, mode, _, blob, status), path), size in zip(entries, sizes, strict=True)
    ]


def _link(git: Git, blob: str) -> str:
    return os.fsdecode(git.head_of_output(4096, "cat-file", "blob", blob))


def hand_over(workspace: Workspace, project: Git, commit: str, known: Sequence[str]) -> None:
    """Give the project a commit that has been taken in, and its LFS objects. It may have the `known` ones already."""
    task_git, store, known = workspace.task_git, workspace.folder.lfs, list(project.sizes(known))
    if store.is_dir():
        lfs.deliver(lfs.new_pointers(task_git, [commit], known), store, workspace.objects.filters.lfs_store())
    pack = task_git.raw("pack-objects", "--revs", "--stdout", "-q", stdin=revisions([commit], known))
    project("unpack-objects", "-q", stdin=pack)
