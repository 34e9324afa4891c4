"""Finds keys by their well-known formats, and leaves placeholders and documented examples alone."""

import re
from base64 import urlsafe_b64decode
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from typing import Any
from urllib.parse import unquote

from ..keys import (
    PRIVATE_KEY,
    SHAPES,
    URL_PASSWORD,
    WEB_TOKEN,
    compiled,
    is_placeholder,
    is_wordy,
    looks_like_credential,
)

Key = tuple[int, bytes, str]  # where it starts, its value, its kind

# The detectors of detect-secrets for what SHAPES lacks. Each is tried only on the few bytes around its cue, because
# the library is slow to import, and some of its patterns are slow on long lines or match inside hashes.
DETECTORS = (
    ("an Artifactory token", "ArtifactoryDetector", rb"AKCp(?<!\wAKCp)\w{40}"),
    ("an AWS key", "AWSKeyDetector", rb"A(?<!\wA)(?:3T.|BIA|CCA|SIA)[0-9A-Z]{16}\b"),
    ("an AWS key", "AWSKeyDetector", rb"aws.{3,50}['\"][\w/+]{40}['\"]"),
    ("an AWS key", "AWSKeyDetector", rb"AWS.{3,50}['\"][\w/+]{40}['\"]"),
    ("an Azure storage key", "AzureStorageKeyDetector", rb"AccountKey=[\w+/]{80}"),
    ("a Discord token", "DiscordBotTokenDetector", rb"\.(?<=[\w-]{24}\.)[\w-]{6}\.[\w-]{27}"),
    ("a GitLab token", "GitLabTokenDetector", rb"gl(?<!\wgl)(?:dt|ft|soat|rt|cbt|imt|ptt|agent|oas)-\w"),
    ("a GitLab token", "GitLabTokenDetector", rb"GR1348941"),
    ("a Mailchimp key", "MailchimpDetector", rb"-us(?<=[0-9a-f]{32}-us)\d\d?\b"),
    ("an npm token", "NpmDetector", rb":_authToken=\s?[0-9a-f]{8}-"),
    ("a SendGrid key", "SendGridDetector", rb"SG\.[\w-]{22}\."),
    ("a Square secret", "SquareOAuthDetector", rb"sq0csp-"),
    ("a Stripe key", "StripeDetector", rb"rk_live_"),
    ("a Telegram token", "TelegramBotTokenDetector", rb":AA(?<=\d{8}:AA)"),
    ("a Twilio key", "TwilioKeyDetector", rb"SK(?<!\wSK)[0-9a-f]{32}\b"),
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
    for shape in SHAPES:
        if shape.kind == PRIVATE_KEY or (first := data.find(shape.anchor)) < 0:
            continue
        candidates, is_secret = compiled(shape)
        for candidate in candidates.finditer(data, first):
            if not (key := is_secret.match(data, *candidate.span(1))):
                continue
            if shape.kind == URL_PASSWORD and _is_test_login(key[0], data[key.end() : key.end() + 100]):
                continue
            if not (key[0].startswith(b"eyJ") or shape.kind == WEB_TOKEN) or not _is_dead_token(key[0], now):
                yield key.start(), key[0], shape.kind


def _by_library(data: bytes) -> Iterator[Key]:
    for kind, detector, cue in DETECTORS:
        for near in re.finditer(cue, data):
            start = max(0, near.start() - 100)
            window = data[start : near.end() + 200].decode("latin-1")
            for match in (match for pattern in _patterns(detector) for match in pattern.finditer(window)):
                if match.start() <= near.start() - start < match.end():
                    # A group is either the key without the words around it, or only its lead.
                    group = 1 if match.lastindex and len(match[1] or "") >= 20 else 0
                    yield start + match.start(group), match[group].strip(' \t\r\n"=:').encode("latin-1"), kind


@cache
def _patterns(detector: str) -> list[re.Pattern[str]]:
    """Only the patterns: the library's scanner obeys comments in the file, and can send a key to its service."""
    from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class as detectors

    known: dict[str, Any] = detectors()
    return next(list(one.denylist) for one in known.values() if one.__name__ == detector)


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
    if looks_like_credential(text):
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
