"""Joining one change with a commit, by git's own merge.

It runs in the task's repository, which has the project's attributes but none of its settings. So no merge driver or
filter runs, which could be a script that an agent has written.
"""

from collections.abc import Sequence
from typing import NamedTuple

from ...rules.line_merge import merge_lines
from ...rules.text import listing
from ..base.errors import HguardError
from ..workspace.git import Git, nul_separated
from ..workspace.workspace import Workspace


class Conflict(HguardError):
    def __init__(self, paths: Sequence[str]) -> None:
        super().__init__(f"it conflicts with changes in {listing(paths) or 'the project'}")
        self.paths = paths


class Patch(NamedTuple):
    before: str
    after: str
    message: str
    keeps_commits: bool = False  # those between the two may enter the history


def patched(workspace: Workspace, ours: str, patch: Patch, is_unborn: bool = False) -> str:
    """`ours` with the change: itself if it has it all, else the patch's own commit, a merge, or one new commit."""
    imports, (before, after, message, keeps_commits) = workspace.imports, patch
    keeps_commits = keeps_commits and imports.is_ancestor(before, after)  # accepted work need not descend from its base
    if keeps_commits and (ours == before or is_unborn):
        return after
    is_merge = keeps_commits and imports.is_ancestor(before, ours) and not imports.is_ancestor(after, ours)
    tree = _merged_tree(workspace, before, ours, after, is_merge)
    return ours if tree == imports.tree(ours) else imports.commit(tree, [ours, after] if is_merge else [ours], message)


def _merged_tree(workspace: Workspace, before: str, ours: str, after: str, is_merge: bool) -> str:
    imports = workspace.imports
    if imports.tree(before) == imports.tree(ours):
        return imports.tree(after)
    with workspace.scratch("merge") as scratch, imports.own_index(ours, scratch) as indexed:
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
