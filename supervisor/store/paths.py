"""Where hguard keeps its own files, and git its own."""

from __future__ import annotations

import os
from pathlib import Path


def state_home() -> Path:
    return _xdg("XDG_STATE_HOME", ".local/state") / "hguard"


def config_file() -> Path:
    return _xdg("XDG_CONFIG_HOME", ".config") / "hguard" / "config.toml"


def project_folder(project_id: str) -> Path:
    return state_home() / "projects" / project_id


def has_git(folder: Path) -> bool:
    return os.path.isfile(folder / ".git") or os.path.isfile(folder / ".git" / "HEAD")


def _xdg(variable: str, fallback: str) -> Path:
    value = os.environ.get(variable, "")
    return Path(value if os.path.isabs(value) else Path.home() / fallback).resolve()


class TaskFolder:
    """One task's files. Everything in `workspace` and `home` was within the agent's reach."""

    def __init__(self, project_id: str, task_id: str) -> None:
        self.root = project_folder(project_id) / task_id
        self.lock = self.root / "lock"  # held by the supervisor that runs the task
        self.request = self.root / "request.json"  # the text and flags to resume with
        self.workspace = self.root / "workspace"
        self.home = self.root / "home"
        self.lent = self.root / "lent"  # read-only to the agent: context, rules, client and gate socket
        self.objects = self.root / "objects"  # links to the git objects that the workspace borrows
        self.imports = self.root / "imports.git"  # the agent's commits, once checked on import
        self.outputs = self.root / "outputs"  # verified files of a git-ignored output_dir
        self.scratch = self.root / "scratch"
        self.vitals = self.root / "vitals.json"
        self.screen = self.root / "screen"  # the agent's latest terminal output, secrets masked
        self.recordings = self.root / "recordings"
