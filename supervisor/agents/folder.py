"""The agent's own folder, copied into the private home so that whatever is planted there dies with the task."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ...sandbox.files import link_inside, read_inside, write_inside
from ..base.errors import MachineError
from .base import Launch
from .fields import read
from .logins import LoginFile

# Instructions and what they import, and the scripts and prompts that settings name. A hook whose script is missing
# can block every tool.
CUSTOMISED = ("*.md", "*.sh", "*.py", "*.js", "agents", "commands", "hooks", "prompts", "scripts", "skills")
_SKIPPED = {".git", "__pycache__"}
_ALERT_VARIABLE = re.compile(rb"^[ \t]*(?:export[ \t]+)?(?:HGUARD_|\w*WEBHOOK)\w*[ \t]*=.*$", re.MULTILINE)
_SECRET = re.compile(
    r"""(?:key|token|secret|password|authorization|"access|"refresh)["']?[ \t]*[:=][ \t]*["']?(?:Bearer )?"""
    r"""(?=[^\s"']*\d)([^\s"',${}]{12,})""",
    re.IGNORECASE,
)


class UserFolder(NamedTuple):
    source: Path
    private: str  # where the copy goes, relative to the private home
    entries: Sequence[str]  # names or *.suffix of what matters; transcripts, logs and caches stay behind
    logins: Sequence[LoginFile] = ()

    def copy(self, launch: Launch) -> list[str]:
        """Returns the secrets seen on the way.

        Files are copied at every launch, so that a task resumes with a corrected key. Folders are copied once.
        """
        self.return_logins(launch.home)  # a supervisor that was killed never did
        secrets = []
        for entry in self._names():
            source, target = self.source / entry, os.path.normpath(f"{self.private}/{entry}")
            try:
                if source.is_file():
                    data = _without_alert_addresses(entry, source.read_bytes(), launch.withheld)
                    write_inside(launch.home, target, data, source.stat().st_mode & 0o700 | 0o600)
                    secrets += _SECRET.findall(data.decode(errors="replace"))
                elif source.is_dir() and read_inside(launch.home, f".hguard/copied/{target}", 0) is None:
                    _copy_tree(source, launch, target, follow_links=True)
                    write_inside(launch.home, f".hguard/copied/{target}", b"")
            except OSError as error:
                raise MachineError(f"Cannot copy {error.filename or source} for the agent: {error.strerror}.") from None
        for login in self.logins:
            secrets += login.lend(self.source, launch.home, self.private)
        return secrets

    def read(self, name: str, launch: Launch) -> str:
        """One of the user's files, as the agent may see it."""
        return _without_alert_addresses(name, read(self.source / name).encode(), launch.withheld).decode()

    def return_logins(self, home: Path) -> None:
        for login in self.logins:
            login.take_back(self.source, home, self.private)

    def _names(self) -> Iterator[str]:
        for entry in self.entries:
            yield from (path.name for path in self.source.glob(entry)) if entry.startswith("*.") else [entry]


def user_folder(variable: str, default: str) -> Path:
    return Path(os.path.expanduser(os.environ.get(variable) or f"~/{default}")).absolute()


def _copy_tree(source: Path, launch: Launch, target: str, *, follow_links: bool = False) -> None:
    """Users link their own skills in at the top. A deeper link came with a download, and could point at any secret."""
    for path in source.iterdir():
        inner = f"{target}/{path.name}"
        if path.name in _SKIPPED:
            continue
        if path.is_symlink() and not follow_links:
            link_inside(launch.home, inner, path.readlink())
        elif path.is_dir():
            _copy_tree(path, launch, inner)
        elif path.is_file():
            data = _without_alert_addresses(path.name, path.read_bytes(), launch.withheld)
            write_inside(launch.home, inner, data, path.stat().st_mode & 0o755 | 0o600)


def _without_alert_addresses(name: str, data: bytes, withheld: Sequence[str]) -> bytes:
    if name.endswith(".env"):  # any other file could break with a line gone
        data = _ALERT_VARIABLE.sub(b"", data)
    for secret in withheld:
        if len(secret) >= 8:  # a shorter one would turn up in innocent text
            data = data.replace(secret.encode(), b"withheld")
    return data
