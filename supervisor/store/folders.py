"""Where a project's files, and each task's, lie in the state folder."""

import json
from pathlib import Path

from msgspec import to_builtins

from ..base.files import read_or_empty, write_atomically
from ..base.places import state_home


def project_folder(project_id: str) -> Path:
    return state_home() / "projects" / project_id


def format_mark(project_id: str) -> Path:
    """It is there once the project's task folders all have this format."""
    return project_folder(project_id) / "format-3"


class TaskFolder:
    """One task's files. Everything in `workspace` and `home` was within the agent's reach."""

    def __init__(self, project_id: str, task_id: str) -> None:
        self.root = project_folder(project_id) / task_id
        self.lock = self.root / "lock"  # held by the supervisor that runs the task
        self.request = self.root / "request.json"  # the text and flags to resume with
        self.workspace = self.root / "workspace"
        self.home = self.root / "home"
        self.lent = self.root / "lent"  # read-only to the agent: context, rules, client and gate socket
        self.objects = self.root / "objects"  # the git objects that the task's clones borrow
        self.history = project_folder(project_id) / "history"  # the packs that those are links to, for all tasks
        self.environments = project_folder(project_id) / "environments"  # installed from manifests, for all tasks
        self.pool = project_folder(project_id) / "pool"  # the files that idle workspaces share
        self.sharing = self.root / "sharing.json"  # the workspace's folders that may hold such files
        self.lfs = self.objects / "lfs" / "objects"  # where git-lfs looks, given a folder of borrowed objects
        self.lfs_missing = self.root / "lfs-missing"  # the paths that stayed pointers
        self.imports = self.root / "imports.git"  # the agent's commits, once checked on import
        self.results = self.imports / "refs/hguard/results"  # the commit of those that no branch may hold
        self.outputs = self.root / "outputs.json"  # what output_dir held before the agent started
        self.apart = self.root / "nested.json"  # what is copied in, and can leave in no commit
        self.untracked_paths = self.root / "untracked-paths.json"
        self.untracked_removed = self.root / "untracked-removed.json"  # by the agent, in its workspace
        self.landed_as = self.root / "landed-as"  # the project before and after its landing, as two commits
        self.marks = self.root / "marks.json"  # by which the work is known in the project
        self.conversation = self.root / "conversation"  # holds the home of a completed task, for a follow-up
        self.scratch = self.root / "scratch"
        self.vitals = self.root / "vitals.json"
        self.screen = self.root / "screen"  # the agent's latest terminal output, secrets masked
        self.recordings = self.root / "recordings"
        self.pictures = self.root / "pictures"  # of pages, which hguard took
        self.attached = self.root / "attached"  # by the agent

    def checker(self, home: str = "home") -> "TaskFolder":
        """The same places for the task's checker."""
        folder = TaskFolder(self.root.parent.name, f"{self.root.name}/checker")
        folder.home = folder.root / home
        return folder


def read_list(file: Path) -> list[str]:
    return list(json.loads(read_or_empty(file) or "[]"))


def write_json(file: Path, value: object, mode: int = 0o644, durable: bool = False) -> None:
    write_atomically(file, json.dumps(to_builtins(value)).encode(), mode, durable)
