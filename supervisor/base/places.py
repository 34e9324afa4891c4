"""Where hguard's state and settings are, and where git's are."""

import os
from pathlib import Path


def state_home() -> Path:
    return _xdg("XDG_STATE_HOME", ".local/state") / "hguard"


def data_home() -> Path:
    return _xdg("XDG_DATA_HOME", ".local/share") / "hguard"


def config_file() -> Path:
    return _xdg("XDG_CONFIG_HOME", ".config") / "hguard" / "config.toml"


def has_git(folder: Path) -> bool:
    return os.path.isfile(folder / ".git") or os.path.isfile(folder / ".git" / "HEAD")


def _xdg(variable: str, fallback: str) -> Path:
    value = os.environ.get(variable, "")
    return Path(value if os.path.isabs(value) else Path.home() / fallback).resolve()
