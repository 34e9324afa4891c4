"""Commits leave the workspace as a pack that a sandbox writes and git checks on import.

The agent controls the workspace's git configuration, so nothing in the answer is trusted but the objects.
"""

import os
import re
from collections.abc import Sequence
from typing import IO, NamedTuple

from ...rules.text import one_line
from ...rules.verdict.claim import Change
from ...sandbox.policy import Network
from ...sandbox.process import run
from ..base.errors import HguardError
from .git import Git, GitError
from .workspace import Workspace

MAX_PACK_BYTES = 512 * 1024 * 1024
MAX_CHANGED_FILES = 100_000
MAX_CHANGED_BYTES = 2 * 1024**3
_TIME_LIMIT = 300

_SCRIPT = r"""
base=$1 named=$2 everything=$3
export GIT_NO_REPLACE_OBJECTS=1 GIT_OPTIONAL_LOCKS=0 GIT_CEILING_DIRECTORIES="${PWD%/*}"
git() {
  command git -c core.fsmonitor=false -c core.quotePath=false -c user.name=hguard -c user.email=hguard@localhost "$@"
}
git rev-parse --git-dir >/dev/null || exit
head=$(git rev-parse -q --verify 'HEAD^{commit}')
[ -z "$named" ] || named=$(git rev-parse -q --verify --end-of-options "$named^{commit}")
set -- -- . ':!SOUL.md' ':!.hermes.md' ':!STATE.md'
status=$(git status --porcelain --no-renames --untracked-files=normal --ignore-submodules=none "$@") || exit
if [ -n "$everything" ] && [ -n "$status" ]; then
  mkdir "$HOME/objects" && cp -p .git/index "$HOME/index"
  export GIT_INDEX_FILE="$HOME/index" GIT_OBJECT_DIRECTORY="$HOME/objects"
  export GIT_ALTERNATE_OBJECT_DIRECTORIES="$PWD/.git/objects"
  git add -A --ignore-errors >&2
  head=$(git commit-tree --no-gpg-sign -p "${head:-$base}" -m 'Work left uncommitted' "$(git write-tree)") || exit
fi
printf '%s\n%s\n' "$head" "$named"
[ -z "$status" ] || printf '%s\n' "$status" | head -n 100
echo
printf '%s\n' $head $named "^$base" | git pack-objects --revs --stdout -q
"""


class ExportError(HguardError):
    """The workspace's commits cannot be taken in."""


class Export(NamedTuple):
    head: str | None
    named: str | None
    uncommitted: list[str]


def export(workspace: Workspace, base: str, named: str | None = None, everything: bool = False) -> Export:
    """Bring HEAD, and the commit that the agent named, into the imports. `everything` adds uncommitted work."""
    with workspace.scratch("export") as scratch:
        policy = workspace.policy(workspace.folder.workspace, scratch, access="read", network=Network("none"))
        command = ["sh", "-c", _SCRIPT, "export", base, named or "", "yes" if everything else ""]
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
            raise ExportError(
                f"the new commits take more than {MAX_PACK_BYTES // 2**20} MB. Take large files out of them."
            )
        if outcome.exit_code:
            with errors.open(errors="replace") as said:
                raise ExportError(f"git cannot read the workspace: {one_line(said.read(2000), 400) or 'it timed out'}")
        with answer.open("rb", buffering=0) as file:
            return _import(workspace.imports, file)


def _import(imports: Git, answer: IO[bytes]) -> Export:
    def line() -> str:
        return os.fsdecode(answer.readline(5000)).removesuffix("\n")

    head, named = line(), line()
    uncommitted: list[str] = []
    while (entry := line()) and len(uncommitted) <= 100:
        uncommitted.append(entry[3:])
    try:
        imports("index-pack", "--strict", "--stdin", stdin=answer)
        for commit in filter(None, (head, named)):
            if not re.fullmatch("[0-9a-f]{40,64}", commit) or imports("cat-file", "-t", commit) != "commit":
                raise GitError(": no such commit")
    except GitError as error:
        raise ExportError(f"git refused the commits: {str(error).partition(': ')[2]}") from None
    return Export(head or None, named or None, uncommitted)


def changes(git: Git, before: str, after: str) -> list[Change]:
    room = MAX_CHANGED_FILES * 300
    listed = git.head_of_output(room, "diff-tree", "-r", "-z", "--no-renames", before, after)
    fields = os.fsdecode(listed).split("\0")[:-1]
    if len(listed) == room or len(fields) > 2 * MAX_CHANGED_FILES:
        raise ExportError(f"the commit changes more than {MAX_CHANGED_FILES:,} files. Take generated files out of it.")
    entries = [(facts.split(), path) for facts, path in zip(fields[::2], fields[1::2], strict=True)]
    blobs = "".join(f"{facts[3]}\n" for facts, _ in entries).encode()
    answers = git("cat-file", "--batch-check=%(objectsize)", stdin=blobs).splitlines()
    sizes = [int(answer) if answer.isdecimal() else 0 for answer in answers]
    if sum(sizes) > MAX_CHANGED_BYTES:
        raise ExportError(f"the commit adds more than {MAX_CHANGED_BYTES // 2**30} GB. Take large files out of it.")
    return [
        Change(path, status, mode, size, blob, _link(git, blob) if mode == "120000" else None)
        for ((_, mode, _, blob, status), path), size in zip(entries, sizes, strict=True)
    ]


def _link(git: Git, blob: str) -> str:
    return os.fsdecode(git.head_of_output(4096, "cat-file", "blob", blob))


def hand_over(workspace: Workspace, project: Git, commit: str, known: Sequence[str]) -> None:
    """Give the project a commit that has been taken in. It has the `known` ones already."""
    wanted = "".join([f"{commit}\n", *(f"^{other}\n" for other in known)]).encode()
    pack = workspace.imports.raw("pack-objects", "--revs", "--stdout", "--local", "-q", stdin=wanted)
    project("unpack-objects", "-q", stdin=pack)
