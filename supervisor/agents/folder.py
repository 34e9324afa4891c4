"""The agent's own folder, copied into the private home so that whatever is planted there dies with the task."""

import hashlib
import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from ...rules.text import BadFile, decode
from ...sandbox.files import link_inside, read_inside, write_inside
from ..base.errors import MachineError
from ..base.files import write_atomically
from ..base.places import state_home
from ..store.locks import Busy, locked
from .base import Launch
from .fields import parse, parse_env, read, values_named, without_variables

_REFRESH = ("refresh_token", "refreshToken", "refresh")
_TOKENS = (*_REFRESH, "access_token", "accessToken", "access", "id_token", "agent_key")
_TIMES = ("expires_at", "expiresAt", "expires_at_ms", "expires", "expiry_date", "last_refresh", "obtained_at")
_FIELDS = (*_TOKENS, *_TIMES, "agent_key_expires_at", "refreshTokenExpiresAt")
_TOKEN_TEXT = r"(?a)[\w.~+/=:;|@#!*%-]{1,16384}"
_FILE_LIMIT = 1 << 20
_NOTES = ".hguard/logins"

_Login = dict[str, dict[str, Any]]  # each known field of one login, and the JSON object that holds it
# Instructions and what they import, and the scripts and prompts that settings name. A hook whose script is missing
# can block every tool.
CUSTOMISED = ("*.md", "*.sh", "*.py", "*.js", "agents", "commands", "hooks", "prompts", "scripts", "skills")
_SKIPPED = {".git", "__pycache__"}
_ALERT_VARIABLES = r"(?:HGUARD_|\w*WEBHOOK)\w*"
_SECRET = (
    r"""(?i)(?:key|token|secret|password|authorization|"access|"refresh)["']?[ \t]*[:=][ \t]*["']?(?:Bearer )?"""
    r"""(?=[^\s"']*\d)([^\s"',${}]{12,})"""
)


class LoginFile(NamedTuple):
    """Only refreshed tokens go back to the user's home. Many work only once, so a run would otherwise log them out."""

    name: str
    lock: str | None = None  # the program's own lock file, if it takes one with flock

    def lend(self, folder: Path, home: Path, private: str) -> list[str]:
        """Copy the user's file in, and note which logins it held. Returns the keys and tokens."""
        raw = read(folder / self.name)
        if not raw:
            return []
        write_inside(home, f"{private}/{self.name}", raw.encode(), 0o600)
        content = parse(raw)
        # The agent can write this file, but to forge it usefully it would have to know the user's newer tokens.
        digests = {place: _digest(login) for place, login in _logins(content)}
        write_inside(home, f"{_NOTES}/{private}/{self.name}", json.dumps(digests).encode(), 0o600)
        return values_named(content, r"(token|key|^access|^refresh)$")

    def take_back(self, folder: Path, home: Path, private: str) -> None:
        lent = parse(read_inside(home, f"{_NOTES}/{private}/{self.name}", _FILE_LIMIT))
        theirs = dict(_logins(parse(read_inside(home, f"{private}/{self.name}", _FILE_LIMIT))))
        changed = {place: login for place, login in theirs.items() if lent.get(place) not in (None, _digest(login))}
        if not changed:
            return
        path = (folder / self.name).resolve()
        try:
            with locked(folder / self.lock if self.lock else state_home() / "logins.lock", wait=20):
                content = parse(read(path))
                # A login that differs from the one lent has been renewed outside since, and stays.
                pairs = [
                    (ours, changed[place])
                    for place, ours in _logins(content)
                    if place in changed and _digest(ours) == lent[place] and _may_replace(ours, changed[place])
                ]
                for ours, new in pairs:
                    for field in ours.keys() & new.keys():
                        ours[field][field] = new[field][field]
                if pairs:
                    _replace(path, content)
        except (Busy, OSError) as error:
            why = error.strerror if isinstance(error, OSError) else "another program holds its lock"
            raise MachineError(
                f"Cannot save the refreshed login in {path}: {why}. You may have to log in again."
            ) from None


def _logins(value: Any, place: str = "", depth: int = 5) -> Iterator[tuple[str, _Login]]:
    """Each object with a refresh token, in it or under its "tokens", by its place in the file."""
    if not depth:
        return
    if isinstance(value, list):
        for item in value:
            if isinstance(item, dict) and isinstance(item.get("id"), str):
                yield from _logins(item, f"{place}/{item['id']}", depth - 1)
    elif isinstance(value, dict):
        holders = [holder for holder in (value, value.get("tokens")) if isinstance(holder, dict)]
        login = {field: holder for holder in holders for field in _FIELDS if holder.get(field) is not None}
        if any(field in login for field in _REFRESH):
            yield place, login
        else:
            for key, item in value.items():
                yield from _logins(item, f"{place}/{key}", depth - 1)


def _digest(login: _Login) -> str:
    return hashlib.sha256(repr([(field, login[field][field]) for field in sorted(login)]).encode()).hexdigest()


def _may_replace(ours: _Login, theirs: _Login) -> bool:
    for field in ours.keys() & theirs.keys():
        old, new = ours[field][field], theirs[field][field]
        if isinstance(old, str):
            well_formed = isinstance(new, str) and re.fullmatch(_TOKEN_TEXT, new) is not None
        else:
            well_formed = type(old) in (int, float) and type(new) in (int, float) and 0 <= new < 1e15
        if new != old and (not well_formed or (field in _TIMES and new < old)):
            return False
    return True


def _replace(path: Path, content: Any) -> None:
    status = path.stat()
    write_atomically(path, json.dumps(content, indent=2).encode(), 0o600, durable=True)
    path.chmod(status.st_mode & 0o777)
    if os.geteuid() == 0:
        os.chown(path, status.st_uid, status.st_gid, follow_symlinks=False)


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
        matched = [path.name for entry in self.entries if entry.startswith("*.") for path in self.source.glob(entry)]
        for entry in (*matched, *(entry for entry in self.entries if not entry.startswith("*."))):
            source, target = self.source / entry, os.path.normpath(f"{self.private}/{entry}")
            try:
                if source.is_file():
                    data = _without_alert_addresses(source, source.read_bytes(), launch.withheld)
                    write_inside(launch.home, target, data, source.stat().st_mode & 0o700 | 0o600)
                    secrets += _secrets_in(entry, data.decode(errors="replace"))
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
        path = self.source / name
        return _without_alert_addresses(path, read(path).encode(), launch.withheld).decode()

    def return_logins(self, home: Path) -> None:
        for login in self.logins:
            login.take_back(self.source, home, self.private)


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
                data = _without_alert_addresses(path, path.read_bytes(), launch.withheld)
                write_inside(launch.home, inner, data, path.stat().st_mode & 0o755 | 0o600)


def _secrets_in(name: str, text: str) -> list[str]:
    whole = values_named(parse_env(text), r"(key|token|secret|password)$") if name.endswith(".env") else []
    return [*re.findall(_SECRET, text), *(value for value in whole if len(value) >= 12)]


def _without_alert_addresses(path: Path, data: bytes, withheld: Sequence[str]) -> bytes:
    if path.name.endswith(".env"):  # any other file could break with a line gone
        data = without_variables(decode(data, str(path)), _ALERT_VARIABLES).encode()
    for secret in withheld:
        if len(secret) >= 8:  # a shorter one would turn up in innocent text
            for encoding in ("utf-8", "utf-16-le"):
                data = data.replace(secret.encode(encoding), "withheld".encode(encoding))
    return data
