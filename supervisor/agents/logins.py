"""An agent's login file. A task gets its short-lived tokens alone, and nothing comes back from there."""

import json
import os
import re
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import nullcontext, suppress
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from ...sandbox.files import read_inside, write_inside
from ..base.errors import MachineError
from ..base.fields import number, parse, read, values_named
from ..base.files import Busy, locked, write_atomically

WITHHELD = "hguard-placeholder-for-a-refresh-token"
_REFRESH = ("refresh_token", "refreshToken", "refresh")
_ACCESS = ("access_token", "accessToken", "access", "agent_key")
_EXPIRY = ("expires_at", "expiresAt", "expires_at_ms", "expires", "expiry_date", "agent_key_expires_at")
_WEB_TOKEN = r"(?a)([\w-]+)\.([\w-]+)\.([\w-]*)"
_LONG_AGO = "2000-01-01T00:00:00Z"
_FILE_LIMIT = 1 << 20


class Login(NamedTuple):
    """One of those in a file."""

    entry: dict[str, Any]  # the JSON object, whose tokens are in it or under its "tokens"

    def fields(self, names: Collection[str]) -> Iterator[tuple[dict[str, Any], str]]:
        holders = [holder for holder in (self.entry, self.entry.get("tokens")) if isinstance(holder, dict)]
        return ((holder, name) for holder in holders for name in names if holder.get(name))

    def values(self, names: Collection[str]) -> list[Any]:
        return [holder[name] for holder, name in self.fields(names)]

    @property
    def tokens(self) -> str:
        return repr(self.values((*_ACCESS, *_REFRESH)))

    @property
    def expiry(self) -> float:
        told = [*self.values(_EXPIRY), *(number(_claims(token), "exp") for token in self.values(_ACCESS))]
        return min(filter(None, map(_seconds, told)), default=float("inf"))

    def expire(self) -> None:
        """So that its program renews it now."""
        for holder, name in self.fields((*_EXPIRY, "last_refresh")):
            holder[name] = _LONG_AGO if isinstance(holder[name], str) else 1
        for holder, name in self.fields(_ACCESS):
            if claims := _claims(holder[name]):
                middle = urlsafe_b64encode(json.dumps(claims | {"exp": 1}).encode()).decode().rstrip("=")
                holder[name] = re.sub(_WEB_TOKEN, rf"\1.{middle}.\3", holder[name])


class LoginFile(NamedTuple):
    source: Path
    private: str  # the copy, relative to a private home
    lock: Path | None = None  # the program's own lock file, if it takes one with flock
    is_lent_whole: bool = False

    def logins(self) -> dict[str, Login]:
        return dict(_logins(parse(read(self.source))))

    def lend(self, home: Path, hide: Callable[[str], str]) -> list[str]:
        """Returns the keys and tokens of the user's file."""
        if raw := hide(read(self.source)):
            write_inside(home, self.private, (raw if self.is_lent_whole else short_lived(raw)).encode(), 0o600)
        return values_named(parse(raw), r"(token|key|^access|^refresh)$")

    def lend_to_renew(self, home: Path, due: Collection[str]) -> "Renewing":
        """`due` are the tokens of the logins to be renewed."""
        content = parse(read(self.source))
        logins = dict(_logins(content))
        before = {place: login.tokens for place, login in logins.items()}
        for login in logins.values():
            if login.tokens in due:
                login.expire()
        write_inside(home, self.private, json.dumps(content).encode(), 0o600)
        return Renewing(self, home, before, {place: login.tokens for place, login in logins.items()})


class Renewing(NamedTuple):
    """A whole copy, in a home where only the program itself writes. Both tables give each login's tokens."""

    file: LoginFile
    home: Path
    users: Mapping[str, str]
    lent: Mapping[str, str]

    def renewed(self) -> dict[str, Login]:
        logins = _logins(parse(read_inside(self.home, self.file.private, _FILE_LIMIT)))
        whole = {place: login for place, login in logins if login.values(_ACCESS)}  # a refused one may be wiped
        return {place: login for place, login in whole.items() if self.lent.get(place) not in (None, login.tokens)}

    def take_back(self) -> None:
        if not (renewed := self.renewed()):
            return
        path = self.file.source.resolve()
        try:
            with locked(self.file.lock, wait=20) if self.file.lock else nullcontext():
                content = parse(read(path))
                # A login that the user has changed or removed meanwhile stays so.
                same = {place: one for place, one in _logins(content) if one.tokens == self.users.get(place)}
                for place in same.keys() & renewed.keys():
                    same[place].entry.update(renewed[place].entry)
                if same.keys() & renewed.keys():
                    status = path.stat()
                    write_atomically(path, json.dumps(content, indent=2).encode(), 0o600, durable=True)
                    path.chmod(status.st_mode & 0o777)
                    if os.geteuid() == 0:
                        os.chown(path, status.st_uid, status.st_gid, follow_symlinks=False)
        except (Busy, OSError) as error:
            why = error.strerror if isinstance(error, OSError) else "another program holds its lock"
            raise MachineError(f"Cannot save the renewed login in {path}: {why}. You may have to log in.") from None


def short_lived(raw: str) -> str:
    content = parse(raw)
    tokens = [field for _, login in _logins(content) for field in login.fields(_REFRESH)]
    for holder, name in tokens:
        holder[name] = WITHHELD
    return json.dumps(content) if tokens else raw


def _logins(value: Any, place: str = "", depth: int = 5) -> Iterator[tuple[str, Login]]:
    """By their places in the file. One whose two tokens are the same, like Copilot's, has nothing to renew."""
    if isinstance(value, list) and depth:
        for item in value:
            if isinstance(item, dict) and isinstance(item.get("id"), str):
                yield from _logins(item, f"{place}/{item['id']}", depth - 1)
    elif isinstance(value, dict) and depth:
        login = Login(value)
        if refresh := login.values(_REFRESH):
            if refresh != login.values(_ACCESS):
                yield place, login
        else:
            for key, item in value.items():
                yield from _logins(item, f"{place}/{key}", depth - 1)


def _claims(token: Any) -> dict[str, Any]:
    with suppress(ValueError):
        if parts := re.fullmatch(_WEB_TOKEN, str(token)):
            return parse(urlsafe_b64decode(f"{parts[2]}=="))
    return {}


def _seconds(time: Any) -> float:
    """Since 1970, from seconds, milliseconds or a date."""
    with suppress(ValueError):
        if isinstance(time, str):
            return datetime.fromisoformat(time).timestamp()
    return count / 1000 if (count := number(time)) > 1e11 else count
