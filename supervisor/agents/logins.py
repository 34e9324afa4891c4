"""Refreshed login tokens: the one thing that goes back from the private home to the user's.

Many refresh tokens work only once, so without this a run would log the user out.
"""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from ...sandbox.files import read_inside, write_inside
from ..base.errors import MachineError
from ..base.files import write_atomically
from ..base.places import state_home
from ..store.locks import Busy, locked
from .fields import parse, read, values_named

_REFRESH = ("refresh_token", "refreshToken", "refresh")
_TOKENS = (*_REFRESH, "access_token", "accessToken", "access", "id_token", "agent_key")
_TIMES = ("expires_at", "expiresAt", "expires_at_ms", "expires", "expiry_date", "last_refresh", "obtained_at")
_FIELDS = (*_TOKENS, *_TIMES, "agent_key_expires_at")
_TOKEN_TEXT = r"(?a)[\w.~+/=:;|@#!*%-]{1,16384}"
_FILE_LIMIT = 1 << 20
_NOTES = ".hguard/logins"

_Login = dict[str, dict[str, Any]]  # each known field of one login, and the JSON object that holds it


class LoginFile(NamedTuple):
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
