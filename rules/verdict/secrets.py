"""What counts as a secret in delivered work, unlike a placeholder or an example, and what the agent is told of it."""

import json
import re
from base64 import b64encode, urlsafe_b64decode
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from pkgutil import resolve_name
from typing import NamedTuple
from urllib.parse import quote, quote_plus, unquote

from .. import keys
from ..findings import Finding
from ..keys import PRIVATE_KEY, URL_PASSWORD, credentials_in_file, is_distinctive, is_placeholder, is_wordy
from ..paths import is_secret
from ..text import listing, one_line

Key = tuple[int, bytes, str]  # where it starts, its value, its kind

# The detectors of detect-secrets for what SHAPES lacks. Each is tried only on the few bytes around its cue, because
# the library is slow to import, and some of its patterns are slow on long lines or match inside hashes.
DETECTORS = (
    ("an Artifactory token", "artifactory:ArtifactoryDetector", rb"AKCp(?<!\wAKCp)\w{40}"),
    ("an AWS key", "aws:AWSKeyDetector", rb"A(?<!\wA)(?:3T.|BIA|CCA|SIA)[0-9A-Z]{16}\b"),
    ("an AWS key", "aws:AWSKeyDetector", rb"aws.{3,50}['\"][\w/+]{40}['\"]"),
    ("an AWS key", "aws:AWSKeyDetector", rb"AWS.{3,50}['\"][\w/+]{40}['\"]"),
    ("an Azure storage key", "azure_storage_key:AzureStorageKeyDetector", rb"AccountKey=[\w+/]{80}"),
    ("a Discord token", "discord:DiscordBotTokenDetector", rb"\.(?<=[\w-]{24}\.)[\w-]{6}\.[\w-]{27}"),
    ("a GitLab token", "gitlab_token:GitLabTokenDetector", rb"gl(?<!\wgl)(?:dt|ft|soat|rt|cbt|imt|ptt|agent|oas)-\w"),
    ("a GitLab token", "gitlab_token:GitLabTokenDetector", rb"GR1348941"),
    ("a Mailchimp key", "mailchimp:MailchimpDetector", rb"-us(?<=[0-9a-f]{32}-us)\d\d?\b"),
    ("an npm token", "npm:NpmDetector", rb":_authToken=\s?[0-9a-f]{8}-"),
    ("a SendGrid key", "sendgrid:SendGridDetector", rb"SG\.[\w-]{22}\."),
    ("a Square secret", "square_oauth:SquareOAuthDetector", rb"sq0csp-"),
    ("a Stripe key", "stripe:StripeDetector", rb"rk_live_"),
    ("a Telegram token", "telegram_token:TelegramBotTokenDetector", rb":AA(?<=\d{8}:AA)"),
    ("a Twilio key", "twilio:TwilioKeyDetector", rb"SK(?<!\wSK)[0-9a-f]{32}\b"),
)
_MARKERS = "example sample fake dummy your placeholder redacted changeme notreal invalid xxxxx".split()
_MARKED = "|".join([*_MARKERS, *map(str.upper, _MARKERS), *map(str.title, _MARKERS), "[_-](?i:test|mock)(?:[_-]|123)"])
# Parts of the keys that Stripe, Azure's emulator, GitHub and Telegram print in their manuals.
_DOCUMENTED = "4eC39HqLyjWD BQokikJOvBiI Eby8vdM02xNO 16C7e42F292c AAHdqTcvCH1v".split()
_TEST_CLAIMS = rb'(?i)1234567890|john ?doe|example|"(?:foo|test|hello)|supabase-demo'
_TEST_HOST = rb"@(?:(?:[\w.-]*\.)?(?:example(?:\.\w+)?|test|invalid|localhost)|127\.[\d.]+|[\w-]*)(?![\w.-])"
_KEY_HEADER = rb"BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)? ?----"
_KEY_LINE = rb"(?:\\[nr])?+([A-Za-z0-9+/]{40,})"
_LONGEST_KEY = 16384


def keys_in(data: bytes, now: float) -> Iterator[Key]:
    yield from _private_keys(data)
    for at, value, kind in (*_by_shape(data, now), *_by_library(data)):
        if kind == URL_PASSWORD or not (_is_made_up(value.decode("latin-1")) or _is_inside_base64(data, at, value)):
            yield at, value, kind


def _by_shape(data: bytes, now: float) -> Iterator[Key]:
    for shape in keys.SHAPES:
        if shape.kind == PRIVATE_KEY or (first := data.find(shape.anchor)) < 0:
            continue
        candidates, is_secret = keys.compiled(shape)
        for candidate in candidates.finditer(data, first):
            if not (key := is_secret.match(data, *candidate.span(1))):
                continue
            if shape.kind == URL_PASSWORD and _is_test_login(key[0], data[key.end() : key.end() + 100]):
                continue
            if not (key[0].startswith(b"eyJ") or shape.kind == keys.WEB_TOKEN) or not _is_dead_token(key[0], now):
                yield key.start(), key[0], shape.kind


def _by_library(data: bytes) -> Iterator[Key]:
    """Only its patterns: the library's scanner obeys comments in the file, and can send a key to its service."""
    for kind, detector, cue in DETECTORS:
        for near in re.finditer(cue, data):
            start = max(0, near.start() - 100)
            window = data[start : near.end() + 200].decode("latin-1")
            patterns = resolve_name(f"detect_secrets.plugins.{detector}").denylist
            for match in (match for pattern in patterns for match in pattern.finditer(window)):
                if match.start() <= near.start() - start < match.end():
                    # A group is either the key without the words around it, or only its lead.
                    group = 1 if match.lastindex and len(match[1] or "") >= 20 else 0
                    yield start + match.start(group), match[group].strip(' \t\r\n"=:').encode("latin-1"), kind


def _private_keys(data: bytes) -> Iterator[Key]:
    """Each line of the body, since different keys can share some. A header alone is code that reads keys."""
    headers = [*re.finditer(_KEY_HEADER, data), *re.finditer(rb"Private-Lines: \d", data)]  # the second is PuTTY's
    starts = sorted(header.end() for header in headers)
    for start, following in pairwise([*starts, len(data)]):
        body = data[start : min(following, start + _LONGEST_KEY)].partition(b"--END")[0].replace(b"\\/", b"/")
        end = 0
        for line in re.finditer(_KEY_LINE, body):
            if line.start() - end > (80 if end else 200):  # room for quotes, indents, and a first line such as DEK-Info
                break
            end = line.end()
            if not _is_made_up(line[1].decode()):
                yield start, line[1], PRIVATE_KEY


def _is_made_up(key: str) -> bool:
    if re.search(_MARKED, key) or any(part in key for part in _DOCUMENTED) or is_wordy(key):
        return True
    # Most characters of aaaa and of abcd1234 follow from the one before.
    steps = [ord(after) - ord(before) for before, after in pairwise(key.lower())]
    return sum(step in (0, 1) for step in steps) > 0.6 * len(steps)


def _is_inside_base64(data: bytes, at: int, value: bytes) -> bool:
    """Enough hashes or embedded images spell any short lead."""
    before = re.search(rb"[A-Za-z0-9+/]*[+/](?:AIza|AKIA)?\Z", data[max(0, at - 64) : at])
    after = re.match(rb"[A-Za-z0-9+/=]*", data[at : at + len(value) + 64])
    return bool(before and after and len(after[0]) >= len(value) and len(before[0] + after[0]) >= 80)


def _is_test_login(password: bytes, rest: bytes) -> bool:
    text = unquote(password.decode("latin-1"))
    if not re.fullmatch(r"[^{}\[\]()\\|]{8,}", text) or is_placeholder(text) or re.search(_MARKED, text):
        return True
    if keys.looks_like_credential(text):
        return False
    return bool(re.match(_TEST_HOST, rest)) or (is_wordy(text) and not re.search(r"[A-Za-z]\d", text))


def _is_dead_token(token: bytes, now: float) -> bool:
    """A web token that is unsigned, has expired, or speaks of a made-up person."""
    _, claims, signature, *_ = [*token.split(b"."), b"", b""]
    try:
        text = urlsafe_b64decode(claims + b"==")
    except ValueError:
        return True
    expiry = re.search(rb'"exp": ?(\d{1,12})\b', text)
    return len(signature) < 32 or bool(re.search(_TEST_CLAIMS, text)) or (expiry is not None and int(expiry[1]) < now)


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
_REWRITE = (
    "A later commit that removes a secret leaves it in the history, so rewrite that: run `git reset --soft "
    "hguard-base`, take the secret out (`git add` the mended file, or `git rm --cached` it), and commit again. "
)
_AVOID = (
    "Read a real secret from the environment. Build a made-up key for a test at run time, or make it look like a "
    "placeholder, with EXAMPLE or xxxxxxxx in it"
)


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


def not_in(data: bytes, leaks: Sequence[Leak]) -> list[Leak]:
    """Those whose values the data does not hold, whatever stands around them."""
    views, hits = _views(data), {(leak.hit.value, leak.hit.spelling) for leak in leaks}
    held = {value for value, spelling in hits for view in views for text in {value, spelling} if text in view}
    return [leak for leak in leaks if leak.hit.value not in held]


def _views(data: bytes) -> list[bytes]:
    """Without its zero bytes, UTF-16 or UTF-32 reads as ASCII wherever in a file it stands."""
    return [data, data.replace(b"\0", b"")] if re.search(_WIDE_TEXT, data) else [data]


def _spellings(value: str) -> Iterator[bytes]:
    # A private key may be indented or quoted anew. Its first lines are public, and the same in other keys.
    lines = re.findall(r"(?m)^[A-Za-z0-9+/]{40,}", value) if "\n" in value else []
    for text in [value, *lines[len(lines) // 2 :][:2]]:
        raw, as_json = text.encode(errors="replace"), json.dumps(text)[1:-1]
        in_json = as_json, json.dumps(text, ensure_ascii=False)[1:-1], as_json.replace("/", "\\/")
        in_urls = quote(raw), quote(raw, safe=""), quote_plus(raw)
        lower = re.sub("%..", lambda escape: escape[0].lower(), quote(raw, safe=""))
        yield from (raw, raw.hex().encode(), raw.hex().upper().encode())
        yield from (spelling.encode(errors="replace") for spelling in (*in_json, *in_urls, lower))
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


def hits_by_name(name: str, data: bytes, entries: Iterable[tuple[str, str]] | None) -> Iterator[Hit]:
    """For a file that is named for secrets. `entries` are its names and values, or None if it cannot be read."""
    if data.startswith(_NOT_THE_CONTENT):
        return
    is_key_file = re.fullmatch(_KEY_FILE, name.lower())
    if not is_key_file and entries is not None:
        yield from _hits_among(entries, data.replace(b"\0", b""))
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
        firsts: dict[tuple[str, int], str] = {}
        for commit, place, hit in sorted(leaks, key=lambda leak: not leak.hit.kind.startswith("a secret from")):
            where, line = f"commit {commit[:12]}" if commit else "the output", f" line {hit.line}" if hit.line else ""
            firsts.setdefault((place, hit.line), f"{where}, {one_line(place, 90)}{line}: {hit.kind}")
        advice = _REWRITE if any(leak.commit for leak in leaks) else ""
        advice += "" if all(leak.commit for leak in leaks) else "Take the secret out of the output. "
        findings.append(Finding(NAME, "fail", listing(firsts.values()), advice=advice + _AVOID))
    if unread:
        why = f"not all of the work was searched for secrets: {unread}"
        findings.append(Finding(NAME, "review", why, advice="Deliver less, or leave it to the user"))
    return findings
