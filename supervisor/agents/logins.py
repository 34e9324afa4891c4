"""An agent's login file: lent as a copy, of which only renewed tokens go back. Many work only once."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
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
_FIELDS = (*_TOKENS, *_TIMES, "agent_key_expires_at", "refreshTokenExpiresAt")
_TOKEN_TEXT = r"(?a)[\w.~+/=:;|@#!*%-]{1,16384}"
_FILE_LIMIT = 1 << 20
_NOTES = ".hguard/logins"

_Login = dict[str, dict[str, Any]]  # each known field of one login, and the JSON object that holds it


class LentLogin(NamedTuple):
    source: Path
    home: Path
    private: str  # the copy, relative to the private home
    lock: Path | None  # the program's own lock file, if it takes one with flock

    def lend(self, hide: Callable[[str], str]) -> list[str]:
        """Copy the user's file in, and note which logins it held. Returns the keys and tokens that went in."""
        raw = read(self.source)
        if not raw:
            return []
        write_inside(self.home, self.private, hide(raw).encode(), 0o600)
        self._note({place: _digest(login) for place, login in _logins(parse(raw))})
        return values_named(parse(hide(raw)), r"(token|key|^access|^refresh)$")

    def can_be_renewed(self) -> bool:
        return any(_logins(parse(read(self.source))))

    def take_back(self) -> bool:
        """Whether the user's file has changed by it."""
        lent, theirs = self._inside(f"{_NOTES}/{self.private}"), dict(_logins(self._inside(self.private)))
        changed = {place: login for place, login in theirs.items() if lent.get(place) not in (None, _digest(login))}
        if not changed:
            return False
        path = self.source.resolve()
        try:
            with locked(self.lock or state_home() / "logins.lock", wait=20):
                content = parse(read(path))
                # A login that differs from the one lent has been renewed outside since, and stays.
                unchanged = [(place, ours) for place, ours in _logins(content) if _digest(ours) == lent.get(place)]
                if renewed := [place for place, ours in unchanged if _renew(ours, changed.get(place, {}))]:
                    _replace(path, content)
                return bool(renewed)
        except (Busy, OSError) as error:
            why = error.strerror if isinstance(error, OSError) else "another program holds its lock"
            raise MachineError(
                f"Cannot save the refreshed login in {path}: {why}. You may have to log in again."
            ) from None

    def bring_in(self) -> list[str]:
        """While the agent runs, renew its copy of each login that is newer outside. Returns the new tokens."""
        lent, content = self._inside(f"{_NOTES}/{self.private}"), self._inside(self.private)
        users, tokens, noted = dict(_logins(parse(read(self.source)))), [], dict(lent)
        for place, theirs in _logins(content):
            if place in users and lent.get(place) not in (None, _digest(ours := users[place])):
                if _renew(theirs, ours):
                    tokens += [str(ours[field][field]) for field in _TOKENS if field in ours]
                if all(theirs[field][field] == ours[field][field] for field in theirs.keys() & ours.keys()):
                    noted[place] = _digest(ours)
        if tokens:
            write_inside(self.home, self.private, json.dumps(content).encode(), 0o600)
        if noted != lent:
            self._note(noted)
        return tokens

    def stamps(self) -> list[tuple[int, int]]:
        """They change when either file does."""
        found = []
        for path in (self.source, self.home / self.private):
            with suppress(OSError):
                status = path.stat(follow_symlinks=path == self.source)
                found.append((status.st_ino, status.st_ctime_ns))
        return found

    def _inside(self, name: str) -> dict[str, Any]:
        return parse(read_inside(self.home, name, _FILE_LIMIT))

    def _note(self, digests: dict[str, Any]) -> None:
        # The agent can write this file, but to forge it usefully it would have to know the user's newer tokens.
        write_inside(self.home, f"{_NOTES}/{self.private}", json.dumps(digests).encode(), 0o600)


def _renew(old: _Login, new: _Login) -> bool:
    fields = [field for field in old.keys() & new.keys() if old[field][field] != new[field][field]]
    if not (fields and _may_replace(old, new)):
        return False
    for field in fields:
        old[field][field] = new[field][field]
    return True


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
