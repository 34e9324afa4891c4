"""What an agent is given of the user's: a copy of its folder, in which whatever is planted dies with the task; a
placeholder for each key; and a plain account of the secrets that are left.
"""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from ...rules.keys import is_key
from ...rules.text import BadFile, decode
from ...sandbox.files import link_inside, read_inside, write_inside
from ..base.errors import MachineError
from .base import Command, Launch
from .fields import parse_env, read, values_named, without_variables
from .logins import LoginFile

# Instructions and what they import, and the scripts and prompts that settings name. A hook whose script is missing
# can block every tool.
CUSTOMISED = ("*.md", "*.sh", "*.py", "*.js", "agents", "commands", "hooks", "prompts", "scripts", "skills")
_SKIPPED = {".git", "__pycache__"}
_ALERT_VARIABLES = r"(?:HGUARD_|\w*WEBHOOK)\w*"
_SECRET = (
    r"""(?i)(?:key|token|secret|password|authorization|"access|"refresh)["']?[ \t]*[:=][ \t]*["']?(?:Bearer )?"""
    r"""(?=[^\s"']*\d)([^\s"',${}]{12,})"""
)
_SECRET_VARIABLE = r"(?i)(key|token|secret|password)$"


class UserFolder(NamedTuple):
    source: Path
    private: str  # where the copy goes, relative to the private home
    entries: Sequence[str]  # names or *.suffix of what matters; transcripts, logs and caches stay behind
    logins: Sequence[str] = ()  # files
    lock: str | None = None  # the program's own for those, if it takes one with flock

    def copy(self, launch: Launch) -> dict[str, Path]:
        """Returns the secrets that went in, each with its file.

        Files are copied at every launch, so that a task resumes with a corrected key. Folders are copied once.
        """
        secrets: dict[str, Path] = {}
        matched = [path.name for entry in self.entries if entry.startswith("*.") for path in self.source.glob(entry)]
        for entry in (*matched, *(entry for entry in self.entries if not entry.startswith("*."))):
            source, target = self.source / entry, os.path.normpath(f"{self.private}/{entry}")
            try:
                if source.is_file():
                    data = _as_lent(source, source.read_bytes(), launch)
                    write_inside(launch.home, target, data, source.stat().st_mode & 0o700 | 0o600)
                    secrets |= dict.fromkeys(secrets_in(entry, data.decode(errors="replace")), source)
                elif source.is_dir() and read_inside(launch.home, f".hguard/copied/{target}", 0) is None:
                    _copy_tree(source, launch, target, follow_links=True)
                    write_inside(launch.home, f".hguard/copied/{target}", b"")
            except OSError as error:
                raise MachineError(f"Cannot copy {error.filename or source} for the agent: {error.strerror}.") from None
        return {secret: file for secret, file in secrets.items() if not launch.is_placeholder(secret)}

    def read(self, name: str, launch: Launch) -> str:
        """One of the user's files, as the agent may see it."""
        path = self.source / name
        return _as_lent(path, read(path).encode(), launch).decode()

    def login_files(self) -> list[LoginFile]:
        lock = self.source / self.lock if self.lock else None
        return [LoginFile(self.source / name, f"{self.private}/{name}", lock) for name in self.logins]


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
            with suppress(BadFile):  # a .env that cannot be searched for alert addresses stays behind
                data = _as_lent(path, path.read_bytes(), launch)
                write_inside(launch.home, inner, data, path.stat().st_mode & 0o755 | 0o600)


def secrets_in(name: str, text: str) -> list[str]:
    whole = values_named(parse_env(text), r"(key|token|secret|password)$") if name.endswith(".env") else []
    return [*re.findall(_SECRET, text), *(value for value in whole if len(value) >= 12)]


def _as_lent(path: Path, data: bytes, launch: Launch) -> bytes:
    """Without the alert addresses, and with a placeholder for each key."""
    if path.name.endswith(".env"):  # any other file could break with a line gone
        data = without_variables(decode(data, str(path)), _ALERT_VARIABLES).encode()
    # A shorter address would turn up in innocent text.
    for secret, stand_in in (*((secret, "withheld") for secret in launch.withheld if len(secret) >= 8), *launch.swaps):
        for encoding in ("utf-8", "utf-16-le"):
            data = data.replace(secret.encode(encoding), stand_in.encode(encoding))
    return data


def variables_matching(patterns: Sequence[str]) -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if any(fnmatchcase(name, p) for p in patterns)}


def without_keys(command: Command, launch: Launch, copied: Mapping[str, Path]) -> Command:
    """`copied` are the secrets that went into the private home, each with its file."""
    passed = variables_matching(command.pass_env)
    env = {name: value for name, value in passed.items() if launch.hide(value) != value} | dict(command.env)
    env = {name: launch.hide(value) for name, value in env.items()}
    named = {name: value for name, value in (passed | env).items() if re.search(_SECRET_VARIABLE, name)}
    named = {name: value for name, value in named.items() if not launch.is_placeholder(value)}
    logins = [login.source for login in command.logins]
    files = {_short(file) for secret, file in copied.items() if is_key(secret) and file not in logins}
    for name, text, is_users in launch.project_files:
        found = secrets_in(name, launch.hide(text) if is_users else text)
        files |= {f"the project's {name}" for key in found if is_key(key) and not launch.is_placeholder(key)}
    holds = [
        *command.holds,
        *(f"the login in {_short(file)}" for file in logins),
        *(f"a key in {file}" for file in sorted(files)),
        *sorted(name for name, value in named.items() if is_key(value)),
    ]
    secrets = dict.fromkeys([*launch.placeholders, *copied, *named.values()])
    return command._replace(
        argv=[launch.hide(word) for word in command.argv],
        env=env,
        secrets=[secret for secret in secrets if len(secret) >= 8],
        holds=holds,
    )


def _short(file: Path) -> str:
    return f"~/{file.relative_to(Path.home())}" if file.is_relative_to(Path.home()) else str(file)
