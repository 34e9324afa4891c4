"""The checker's sandboxes: they hold its hidden tests, the files of a commit, and nothing of who wrote those or why."""

import os
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ...rules.paths import CACHES, DEPENDENCY_FOLDERS, RECORD_FILES
from ...sandbox.backend import Backend
from ...sandbox.files import read_inside, remove_tree, write_inside
from ...sandbox.policy import Mount, Network, Policy
from ..base.files import read_or_empty
from ..store.project import TaskFolder
from .carry import is_plain_folder
from .checkout import bring_dependencies, check_out, installed
from .export import changes
from .git import NO_USER_CONFIG, Git, nul_separated
from .repository import make_git_dir
from .workspace import Workspace

HIDDEN = Path("/run/hguard-hidden")
TOOLS = ".hguard"  # a folder among the hidden tests, with hguard's own commands for them


def with_hidden_tests(policy: Policy, tests: Mount, backend: Backend) -> Policy:
    inside = str(backend.seen_at(tests))
    # Otherwise pytest lists the folders above the tests, which the sandbox may refuse.
    for_pytest = f"{policy.env.get('PYTEST_ADDOPTS', '')} --confcutdir={shlex.quote(inside)}".strip()
    env = {**policy.env, "HGUARD_HIDDEN": inside, "PYTEST_ADDOPTS": for_pytest}
    return replace(policy, mounts=(*policy.mounts, tests), env=env, shares_memory=False)


def sealed(policy: Policy, tests: Mount, backend: Backend) -> Policy:
    """For a run in which the work's own code can read them."""
    policy = replace(policy, path_first=(backend.seen_at(tests) / TOOLS,))
    return replace(with_hidden_tests(policy, tests, backend), network=Network("none"), is_sealed=True)


# An agent's program obeys or runs these as it starts, so the checker's must not find the maker's.
_FOR_AGENTS = frozenset(
    """AGENTS.md AGENTS.override.md CLAUDE.md CLAUDE.local.md CONTEXT.md GEMINI.md HERMES.md .cursorrules .agents
    .claude .codex .cursor .gemini .hermes .opencode opencode.json opencode.jsonc .mcp.json .aider.conf.yml .env
    """.split()
)
_MOST_EDITED = 16 * 1024 * 1024


class BlindWorkspace(Workspace):
    def __init__(self, makers: Workspace, folder: TaskFolder, hidden: Mount) -> None:
        super().__init__(
            makers.repository, folder, makers.options, makers.ignored, makers.backend, makers.on_connection
        )
        self._makers, self._tests, self._dependencies = makers, hidden, list[Mount]()

    def show(self, base: str, work: str | None) -> None:
        """Check the work out, or else the base, in a repository whose whole history is their trees."""
        self._base = base
        commits = [base, work] if work else [base]
        checkout, task_git, history = self.folder.workspace, self._makers.task_git, list[str]()
        remove_tree(checkout)
        check_out(self._makers, commits[-1], checkout)
        excluded = read_or_empty(checkout / ".git/info/exclude")
        remove_tree(checkout / ".git")
        for commit, message in zip(commits, ("The base", "The change"), strict=False):
            history = [task_git.commit(task_git.tree(commit), history, message)]
        make_git_dir(checkout / ".git", self.repository.object_format, history[0])
        (checkout / ".git/info/exclude").write_bytes(excluded)
        git = Git(checkout, NO_USER_CONFIG)
        (packs := checkout / ".git/objects/pack").mkdir(exist_ok=True)
        quickly = "--window=0", "--compression=1"
        task_git("pack-objects", "--revs", "-q", *quickly, str(packs / "pack"), stdin=f"{history[0]}\n".encode())
        git("read-tree", history[0])
        replaced = [*git.records("ls-files", "--", *RECORD_FILES), *(self._disarm(base, work) if work else ())]
        git("update-index", "--skip-worktree", "-z", "--stdin", stdin=nul_separated(replaced))

    def equip(self, install: Callable[[Path], list[str]]) -> None:
        """`install` lays in the dependency folders that stand in for the user's, and names them."""
        checkout, root = self.folder.workspace, self.repository.root
        laid = install(checkout)
        # Each phase would otherwise wait for a copy to be made, and to be removed.
        own = [p for p in installed(self) if self.can_mount_dependencies and p not in laid and is_plain_folder(root, p)]
        self._dependencies = [*bring_dependencies(self, checkout, False, [*laid, *own]), *self.mount_in(own, checkout)]

    def edits(self) -> tuple[tuple[tuple[str, bytes, int], ...], tuple[str, ...]]:
        """The files that the checker has written into its copy of the base, and those that it has removed."""
        checkout, written, removed, room = self.folder.workspace, [], [], _MOST_EDITED
        # The copy's own repository is the checker's to alter, so it is never asked.
        with self._makers.task_git.own_index(self._base, self.folder.scratch) as own:
            git = Git(checkout, {**own.env, "GIT_DIR": str(own.folder), "GIT_WORK_TREE": str(checkout)})
            names = (*CACHES, *DEPENDENCY_FOLDERS, *installed(self), *self.lent_files)
            skipped = [f"--exclude={name}" for name in names]
            paths = git.records("ls-files", "--modified", "--others", "--exclude-standard", *skipped)
        for path in sorted(set(paths) - set(RECORD_FILES)):
            if not os.path.lexists(checkout / path):
                removed.append(path)
            elif (content := read_inside(checkout, path, room)) is not None:
                written.append((path, content, 0o755 if os.access(checkout / path, os.X_OK) else 0o644))
                room -= len(content)
        return tuple(written), tuple(removed)

    def _disarm(self, base: str, work: str) -> list[str]:
        """Put the base's files for agents in the place of the work's. The diff still shows those."""
        checkout, task_git = self.folder.workspace, self._makers.task_git
        changed = (change.path for change in changes(task_git, base, work) if change.status != "D")
        planted = [path for path in changed if _FOR_AGENTS.intersection(path.split("/"))]
        before = task_git.entries(base) if planted else {}
        for path in planted:
            remove_tree(checkout / path)
            if path in before and before[path][0].startswith("100"):
                write_inside(checkout, path, task_git.raw("cat-file", "blob", before[path][1]))
        return planted

    def policy(self, checkout: Path, scratch: Path, **more: Any) -> Policy:
        policy = super().policy(checkout, scratch, **more)
        mounts = [mount for mount in policy.mounts if mount not in self.objects.mounts()]
        policy = replace(policy, mounts=tuple(dict.fromkeys([*self._dependencies, *mounts])))
        return with_hidden_tests(policy, self._tests, self.backend)
