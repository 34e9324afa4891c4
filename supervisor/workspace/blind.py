"""The checker's workspace: the files of the base or of the commit, and nothing of who wrote them or why."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from ...rules.record import RECORD_FILES
from ...sandbox.files import remove_tree
from ...sandbox.policy import Mount, Policy
from ..base.files import read_or_empty
from ..store.paths import TaskFolder
from .checkout import bring_dependencies, check_out
from .git import NO_USER_CONFIG, Git
from .repository import make_git_dir
from .sealed import with_hidden_tests
from .workspace import Workspace


class BlindWorkspace(Workspace):
    def __init__(self, makers: Workspace, folder: TaskFolder, hidden: Mount) -> None:
        super().__init__(makers.repository, folder, makers.options)
        self.backend, self.ignored, self.on_connection = makers.backend, makers.ignored, makers.on_connection
        self._makers, self._tests, self._dependencies = makers, hidden, list[Mount]()

    def show(self, *commits: str) -> None:
        """Check the last one out, in a repository whose whole history is these trees."""
        checkout, imports, history = self.folder.workspace, self._makers.imports, list[str]()
        remove_tree(checkout)
        check_out(self._makers, commits[-1], checkout)
        excluded = read_or_empty(checkout / ".git/info/exclude")
        remove_tree(checkout / ".git")
        for commit, message in zip(commits, ("The base", "The change"), strict=False):
            history = [imports.commit(imports.tree(commit), history, message)]
        make_git_dir(checkout / ".git", self.repository.object_format, history[0])
        (checkout / ".git/info/exclude").write_bytes(excluded)
        git = Git(checkout, NO_USER_CONFIG)
        pack = imports.raw("pack-objects", "--revs", "--stdout", "-q", stdin=f"{history[0]}\n".encode())
        git("index-pack", "--stdin", stdin=pack)
        git("read-tree", history[0])
        if tracked := git("ls-files", "--", *RECORD_FILES).split():
            git("update-index", "--skip-worktree", "--", *tracked)
        self._dependencies = bring_dependencies(self, checkout, will_change=False)

    def policy(self, checkout: Path, scratch: Path, **more: Any) -> Policy:
        policy = super().policy(checkout, scratch, **more)
        mounts = [mount for mount in policy.mounts if mount not in self.objects.mounts()]
        policy = replace(policy, mounts=tuple(dict.fromkeys([*self._dependencies, *mounts])))
        return with_hidden_tests(policy, self._tests, self.backend)
