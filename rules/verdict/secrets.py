"""What counts as a secret in delivered work, and what the agent is told about it."""

import json
import re
from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple
from urllib.parse import quote, quote_plus

from ..findings import Finding
from ..folders import is_secret
from ..keys import credentials_in_file, is_distinctive, is_placeholder
from ..text import one_line
from .key_formats import keys_in

NAME = "secrets"
SECRET_FILE = "a secret in a file that is named for secrets"
_KEY_FILE = r"id_(?:rsa|dsa|ecdsa|ed25519)|.+\.(?:pem|key|p12|pfx|jks|keystore)"
_SHARED_FILE = (
    r"(?:^|[._-])(?:example|sample|template|tmpl|tpl|dist|schema)(?:$|[._-])|\.(?:enc|gpg|age|vault|md|[cm]?[jt]s|py)$"
    r"|trust|^debug\.keystore$"
)
_SECRET_FOLDERS = {".ssh", ".aws", ".gnupg", ".kube", ".secrets", "secrets"}
_SETTINGS_FILE = r"\.?[^.]+|.+\.(?:json|ya?ml|toml|ini|cfg|conf|properties|txt|env)"
_PUBLIC_KEY = rb"-----BEGIN |^(?:ssh|ecdsa)-\S+ AAAA|^PK\x03\x04"  # or a Keynote presentation, which is a zip
_NOT_THE_CONTENT = (b"version https://git-lfs", b"\0GITCRYPT", b"$ANSIBLE_VAULT")
_WIDE_TEXT = rb"\0[!-~]\0{1,3}[!-~]\0{1,3}[!-~]\0"
_WRAPPED_BASE64 = rb"\n(?:(?<=[A-Za-z0-9+/]{60}\n)|(?<=[A-Za-z0-9+/]{60}\r\n))"
_MOST_SHOWN = 8


class Hit(NamedTuple):
    kind: str
    value: bytes
    spelling: bytes  # as it stands there
    line: int


class Leak(NamedTuple):
    commit: str | None  # None in a delivered file that no commit holds
    place: str  # free of secrets
    hit: Hit


class Scanner:
    """`known` maps each secret value to where it came from. `now` tells which web tokens have expired."""

    def __init__(self, known: Mapping[str, str], now: float) -> None:
        self._now = now
        self._sought = {
            spelling: (f"a secret from {origin}", value.encode(errors="replace"))
            for value, origin in known.items()
            if is_distinctive(value)
            for spelling in _spellings(value)
        }

    def scan(self, data: bytes, first_line: int = 1) -> Iterator[Hit]:
        for view in _views(data):
            found = list(self._known_in(view))
            if self._sought and (wrap := re.search(_WRAPPED_BASE64, view)):
                joined = self._known_in(view.translate(None, b"\r\n "))
                found += [(wrap.start(), *entry[1:]) for entry in joined if entry[3] not in view]
            found += [(at, kind, value, value) for at, value, kind in keys_in(view, self._now)]
            line, counted = first_line, 0
            for at, kind, value, spelling in sorted(found, key=lambda entry: entry[0]):
                line, counted = line + view.count(b"\n", counted, at), at
                yield Hit(kind, value, spelling, line)

    def masked(self, path: bytes) -> str:
        for hit in list(self.scan(path)):
            path = path.replace(hit.spelling, b"***")
        return one_line(path.decode(errors="replace"))

    def _known_in(self, data: bytes) -> Iterator[tuple[int, str, bytes, bytes]]:
        for spelling, (kind, value) in self._sought.items():
            if (at := data.find(spelling)) >= 0:
                yield at, kind, value, spelling


def values_present(hits: Iterable[Hit], data: bytes) -> set[bytes]:
    """Which values of these hits the data holds, whatever stands around them."""
    views = _views(data)
    return {hit.value for hit in hits for view in views for text in {hit.value, hit.spelling} if text in view}


def _views(data: bytes) -> list[bytes]:
    """Without its zero bytes, UTF-16 or UTF-32 reads as ASCII wherever in a file it stands."""
    return [data, data.replace(b"\0", b"")] if re.search(_WIDE_TEXT, data) else [data]


def _spellings(value: str) -> Iterator[bytes]:
    # A private key may be indented or quoted anew. Its first lines are public, and the same in other keys.
    lines = re.findall(r"(?m)^[A-Za-z0-9+/]{40,}", value) if "\n" in value else []
    for text in [value, *lines[len(lines) // 2 :][:2]]:
        raw, as_json = text.encode(errors="replace"), json.dumps(text)[1:-1]
        escaped = (
            as_json,
            json.dumps(text, ensure_ascii=False)[1:-1],
            as_json.replace("/", "\\/"),
            quote(raw),
            quote(raw, safe=""),
            quote_plus(raw),
        )
        lower = re.sub("%..", lambda escape: escape[0].lower(), quote(raw, safe=""))
        yield from (raw, raw.hex().encode(), raw.hex().upper().encode())
        yield from (spelling.encode(errors="replace") for spelling in (*escaped, lower))
        yield from (text.encode(order, "replace").replace(b"\0", b"") for order in ("utf-16-le", "utf-16-be"))
        for shift in range(3):  # inside longer Base64, only the characters that depend on nothing around the value
            middle = b64encode(bytes(shift) + raw)[(shift * 4 + 2) // 3 : (shift + len(raw)) * 4 // 3]
            yield from (middle, middle.replace(b"+", b"-").replace(b"/", b"_"))


def is_settings_file(name: str) -> bool:
    return re.fullmatch(_SETTINGS_FILE, name, re.IGNORECASE) is not None


def is_named_for_secrets(path: str) -> bool:
    *folders, name = path.lower().split("/")
    if re.search(_SHARED_FILE, name) or not {"locales", "locale", "i18n", "lang"}.isdisjoint(folders):
        return False
    is_kept_with_secrets = bool(folders) and folders[-1] in _SECRET_FOLDERS and is_settings_file(name)
    return is_secret(name) or (is_kept_with_secrets and not name.startswith(("known_hosts", "authorized_keys", ".git")))


def hits_by_name(name: str, data: bytes, entries: Callable[[], Iterable[tuple[str, str]] | None]) -> Iterator[Hit]:
    """For a file that is named for secrets. `entries` gives its names and values, or None if it cannot be read."""
    if data.startswith(_NOT_THE_CONTENT):
        return
    is_key_file = re.fullmatch(_KEY_FILE, name.lower())
    if not is_key_file and (pairs := entries()) is not None:
        yield from _hits_among(pairs, data.replace(b"\0", b""))
        return
    is_public = is_key_file and re.search(_PUBLIC_KEY, data) and b"PRIVATE KEY" not in data
    end = data.strip()[-1024:]
    # A key in a known format is a hit already, and one that the base can hold in another file or layout.
    if not (is_public or is_placeholder(end.decode("latin-1")) or (is_key_file and any(keys_in(data, 0)))):
        yield Hit(SECRET_FILE, end, end, 1)


def _hits_among(pairs: Iterable[tuple[str, str]], text: bytes) -> Iterator[Hit]:
    line, counted = 1, 0
    for name, value in pairs:
        for secret in credentials_in_file(name, value, by_look=True):
            if "PRIVATE KEY-----" not in secret:
                raw = secret.encode(errors="replace").partition(b"\n")[0]
                at = max(text.find(raw, counted), counted)
                line, counted = line + text.count(b"\n", counted, at), at
                # The base may hold a short value by chance, so it must hold it along with its name.
                lead = b"" if is_distinctive(secret) else text[max(0, at - 40) : at].rpartition(b"\n")[2].lstrip()
                yield Hit(SECRET_FILE, lead + raw, lead + raw, line)


def judge_secrets(leaks: Sequence[Leak], unread: str | None) -> list[Finding]:
    findings = []
    if leaks:
        # One secret can be several hits, such as a known value in a known format, or the lines of a private key.
        firsts: dict[tuple[str, int], Leak] = {}
        for leak in sorted(leaks, key=lambda leak: not leak.hit.kind.startswith("a secret from")):
            firsts.setdefault((leak.place, leak.hit.line), leak)
        places = [_described(leak) for leak in firsts.values()]
        more = [f"and {len(places) - _MOST_SHOWN} more"] if len(places) > _MOST_SHOWN else []
        findings.append(Finding(NAME, "fail", f"{'; '.join(places[:_MOST_SHOWN] + more)}. {_mend(leaks)}"))
    if unread:
        why = f"not all of the work was searched for secrets: {unread}. Deliver less, or leave it to the user"
        findings.append(Finding(NAME, "review", why))
    return findings


def _described(leak: Leak) -> str:
    line = f" line {leak.hit.line}" if leak.hit.line else ""
    commit = f"commit {leak.commit[:12]}" if leak.commit else "the output"
    return f"{commit}, {leak.place}{line}: {one_line(leak.hit.kind)}"


def _mend(leaks: Sequence[Leak]) -> str:
    advice = []
    if any(leak.commit for leak in leaks):
        advice.append(
            "A later commit that removes a secret leaves it in the history, so rewrite that: run `git reset --soft "
            "hguard-base`, take the secret out (`git add` the mended file, or `git rm --cached` it), and commit again."
        )
    if not all(leak.commit for leak in leaks):
        advice.append("Take the secret out of the output.")
    advice.append(
        "Read a real secret from the environment. Build a made-up key for a test at run time, or make it look like a "
        "placeholder, with EXAMPLE or xxxxxxxx in it"
    )
    return " ".join(advice)
