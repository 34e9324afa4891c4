"""The agent's branches, tags, stashes and stray commits that its HEAD does not account for."""

import re

from ...rules.events import SideWork
from ...rules.text import one_line
from .git import Git, GitError, revisions

_MOST = 1000
_OBJECT = "[0-9a-f]{40,64}"


def ref_of(work: SideWork) -> str:
    """In the imports. Named after the object, so that no word of the agent's gets into a command."""
    return f"refs/kept/{work.object[:16]}"


def keep(imports: Git, refs: str, commits: str) -> list[SideWork]:
    """Give each a ref. The sandbox listed them: `refs` as object, name, a tag's commit and a star for the branch that
    is checked out, and `commits`, which are those not in HEAD, each with its parents.
    """
    history = [line.split() for line in commits.split("\n") if re.fullmatch(f"{_OBJECT}( {_OBJECT})*", line)]
    new, parents = {commit for commit, *_ in history}, {parent for _, *older in history for parent in older}
    found = [
        (_label(name), tip, tagged or tip)
        for tip, name, tagged, star in re.findall(f"(?m)^({_OBJECT}) ([^ \n]+) ?({_OBJECT})? ?(\\*)?", refs)
        if not star and name != "refs/stash"
    ]
    held = parents | {commit for _, _, commit in found}
    found += [("a commit on no branch", commit, commit) for commit, *_ in history if commit not in held]
    if not found:
        return []
    if len(found) > _MOST:
        raise GitError(f": there are more than {_MOST:,} branches, tags, stashes and stray commits")
    listed = imports("log", "--no-walk", "--format=%H %<(80,trunc)%s", "--stdin", stdin=revisions(c for *_, c in found))
    subjects = {line.partition(" ")[0]: one_line(line.partition(" ")[2]) for line in listed.split("\n")}
    work = [
        SideWork(f'{label} "{subjects[commit]}"' if commit in subjects else label, tip, commit in new)
        for label, tip, commit in found
    ]
    imports("update-ref", "--stdin", stdin=revisions({f"update {ref_of(item)} {item.object}" for item in work}))
    return work


def _label(name: str) -> str:
    return one_line(re.sub("^refs/tags/", "tag ", re.sub("^refs/heads/", "branch ", name)))
