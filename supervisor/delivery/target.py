"""Where a task starts from and lands: the user's own tree, or a branch that is not checked out."""

from ...rules.delivery import TreeState
from ...rules.text import one_line
from ..base.errors import UsageError
from ..base.files import read_or_empty
from ..workspace.repository import Repository

# While one of these is under way, its worktree has no branch checked out, and this file names the one to go back to.
_HOLDING = {"rebase-merge/head-name": "rebase", "rebase-apply/head-name": "rebase", "BISECT_START": "bisect"}


def check_branch(repository: Repository, name: str) -> None:
    if repository.is_shadow:
        raise UsageError("--onto needs a git repository. Make one with git init and a first commit.")
    is_ours = name == "hguard" or name.startswith(("hguard/T-", "-")) or name == "HEAD"
    if is_ours or not repository.git.succeeds("check-ref-format", f"refs/heads/{name}"):
        raise UsageError(f'--onto: "{one_line(name, 60)}" cannot name a branch here. Choose one such as night.')
    if not repository.git.succeeds("rev-parse", "--verify", "HEAD"):
        raise UsageError("--onto needs a commit to start from. Make a first one.")


def state_of(repository: Repository, branch: str | None, may_make: bool = False) -> TreeState:
    """The user's own tree, unless `branch` is another. With `may_make`, a new one starts where theirs stands."""
    state = repository.state()
    if branch in (None, state.branch) or not ((tip := repository.branches().get(branch or "")) or may_make):
        return state
    assert branch
    if not tip:
        repository.git("update-ref", f"refs/heads/{branch}", "HEAD", "")
    use = "landing" if state.operation == "landing" else use_of(repository, branch)
    return TreeState(tip or state.head, branch, [], state.ignored, False, (), use, is_elsewhere=True)


def use_of(repository: Repository, branch: str) -> str | None:
    """What a worktree is doing with it, so that it must not be moved from outside."""
    ref = f"refs/heads/{branch}"
    is_bare = repository.git_dir != repository.common and repository.setting("core.bare", "bool") == "true"
    for git_dir in (*([] if is_bare else [repository.common]), *repository.common.glob("worktrees/*")):
        for file, use in {**_HOLDING, "HEAD": "worktree"}.items():
            if read_or_empty(git_dir / file).decode(errors="surrogateescape").strip() in (ref, branch, f"ref: {ref}"):
                return use
    return None
