"""What a provider's refusal means, and when it lifts. There are four kinds, and each asks for something else."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from email.utils import parsedate_to_datetime
from typing import Literal, NamedTuple

from .text import one_line, parse_duration, parse_time_of_day

Kind = Literal["outage", "limit", "account", "conversation"]
_UNIT = r"(?:ms|(?:second|sec|minute|min|hour|hr|day)s?|[smhd])(?![a-z])"
_PART = rf"\d{{1,9}}(?:\.\d{{1,12}})? ?{_UNIT}"
_SAYS = r"(?:retry(?:ing)?|try again|resets?)"
_RESET = r"resets?_?at|resets_in_seconds|retrydelay|quotaresetdelay|retry[-_]after|x-ratelimit-reset"
_FIELD = rf"""(?:{_RESET})["']?: ?["']?([\w.:+-]{{1,40}})"""
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()
_DATE = rf"(?:({'|'.join(_MONTHS)})[a-z]{{0,6}} (\d\d?)(?:st|nd|rd|th)?,? (?:(\d{{4}}),? )?(?:at )?)?"
_CLOCK = r"(\d\d?(?::\d\d)? ?[ap]m|\d\d?:\d\d)"
_JUST_PAST = timedelta(minutes=15)  # such a time of day is not tomorrow's


class Refusal(NamedTuple):
    """An outage passes, a limit resets, an account needs the user, and a spoilt conversation needs a new one."""

    kind: Kind
    text: str
    wait: float | None = None  # seconds, if the provider says how long
    is_guess: bool = False  # nothing known fits, so it is taken for an outage


_STATUS = r"\b(?:status|http|error|code)\W{1,4}([45]\d\d)\b"
# The first that fits decides. Providers give one status to several kinds, so their codes and words come before it.
_SIGNS: tuple[tuple[Kind | None, str], ...] = (
    ("outage", r"overloaded|at capacity|no capacity|capacity_exhausted|high demand|failed to load cloud"),
    ("limit", r"regain access|usage.limit|out of credits|spend cap|key limit exceeded \((?:dai|week|month)ly"),
    ("account", r"insufficient.(?:quota|credit|balance|fund)|quota exceeded\. check|current quota.{0,200}openai\.com"),
    ("account", r"credit balance|billing.error|key limit exceeded|limit: 0\b|invalid_grant|session expired"),
    ("account", r"model.not.found|invalid model|not a valid model|issue with the selected model|api.key.not.valid"),
    ("account", r"api.key.(?:expired|invalid)|incorrect api key|has been disabled|credits are depleted"),
    ("account", r"model is not supported|used all available credits|extra usage is required"),
    ("conversation", r"encrypted.content|thinking.{0,30}block|thought.signature|tool_use.{0,20} ids|no tool output"),
    ("conversation", r"prompt is too long|context.(?:length|window)|no conversation found|(?:content|cyber).policy"),
    ("conversation", r"request too large|was flagged|item with id"),
    (None, r"^<(?:!doctype|html)"),  # a page from something on the way to the provider
    # Agents say these of a revoked login, and also when its host is down.
    (None, r"token (?:has|is) expired|manual authorization"),
)
_BY_STATUS: dict[int, Kind] = {401: "account", 402: "account", 403: "account", 404: "account"}
_BY_STATUS |= {408: "outage", 413: "conversation", 429: "limit"}
_WITHOUT_STATUS: tuple[tuple[Kind, str], ...] = (
    ("limit", r"rate.?limit|hit your .{0,20}limit|too many requests|quota|resource.exhausted"),
    ("outage", r"econn|eai_again|enotfound|hang up|error sending request|unavailable"),  # even on the way to a login
    ("account", r"unauthori[sz]ed|unauthenticated|authenticat|api.?key|not logged in|(?:log|sign) ?in again|/login"),
    ("outage", r"connect|network|timed? ?out|fetch failed|server.error"),
)
_OF_WHAT_WAS_SENT = r"image|tool|function (?:call|response)|prompt|\binput\b|token (?:count|limit)|content|messages"
_FOR_THE_DAY = r"quotaid.{0,80}perday|daily quota|requests per day per user"
_GOOGLES_MIDNIGHT = 8 * 3600  # by UTC. In summer its day begins an hour sooner


def refusal_of(status: int, headers: Mapping[str, str], body: str, now: datetime) -> Refusal:
    """From a provider's reply, or from the agent's retelling of it: that has no headers, and perhaps no status."""
    said = " ".join(body[:20_000].lower().split())
    if not status and (named := re.search(_STATUS, said)):
        status = int(named[1])
    kind, wait = _kind(status, said), seconds_until_reset(headers, said, now)
    if kind == "limit" and re.search(_FOR_THE_DAY, said):  # which names a delay of seconds all the same
        wait = 86400 - (now.timestamp() - _GOOGLES_MIDNIGHT) % 86400
    return Refusal(kind or "outage", _gist(status, body), wait if kind else None, is_guess=kind is None)


def _kind(status: int, said: str) -> Kind | None:
    known = [kind for kind, sign in _SIGNS if re.search(sign, said)]
    if status >= 500:
        return "account" if known[:1] == ["account"] and "insufficient" in said else "outage"
    if known:
        return known[0]
    if status in (400, 422) and re.search(_OF_WHAT_WAS_SENT, said):
        return "conversation"
    if status:
        return _BY_STATUS.get(status)
    return next((kind for kind, sign in _WITHOUT_STATUS if re.search(sign, said)), None)


def _gist(status: int, body: str) -> str:
    """Cut between words, because masking comes later and would not know half a key."""
    message = re.search(r'"message"\s*:\s*"((?:[^"\\]|\\.)+)"', body[:20_000])
    words = re.sub(r"[!-~]+…$", "…", one_line(message[1] if message else body.partition("\n")[0], 300))
    return f"HTTP {status} {words}".strip() if status and str(status) not in words else words


def seconds_until_reset(headers: Mapping[str, str], words: str, now: datetime) -> float | None:
    """The names of the headers are in lower case. A time of day in the words is in the zone of `now`."""
    said = " ".join(words[:20_000].lower().split())
    told = [headers.get("retry-after", ""), *re.findall(rf"\b{_FIELD}", said)]
    for name, value in headers.items():
        # Every reply dates each of the limits. Only one that is used up holds the next call back.
        if "ratelimit" in name and "reset" in name:
            is_rejected = name.endswith("unified-reset") and headers.get(name.replace("reset", "status")) == "rejected"
            if is_rejected or headers.get(name.replace("reset", "remaining")) == "0":
                told.append(value)
    return max(seconds_in(value, now.timestamp()) for value in told) or _in_prose(said, now)


def seconds_in(value: str, now: float) -> float:
    """Of Retry-After and its like: a wait, a duration, a date, or a time since the epoch. Else, or if past, 0."""
    if re.fullmatch(r"\d+(?:\.\d+)?", value := value.strip(), re.ASCII):
        number = min(float(value), 1e14)
        return number if number < 1e9 else max(number / (1000 if number > 1e12 else 1) - now, 0)
    for read in (datetime.fromisoformat, parsedate_to_datetime):
        with suppress(ValueError, OverflowError):
            return max(read(value.upper()).timestamp() - now, 0)
    with suppress(ValueError):
        return parse_duration(value)
    return 0


def _in_prose(said: str, now: datetime) -> float | None:
    with suppress(ValueError, OverflowError):
        if found := re.search(rf"{_SAYS}[ -](?:in|after):? ({_PART}(?:,? ?(?:and )?{_PART}){{0,3}})", said):
            return parse_duration(re.sub(r",|and", "", found[1]))
        if found := re.search(r"access on (\d{4}-\d\d-\d\d) at (\d\d:\d\d) utc", said):
            return seconds_in(f"{found[1]}T{found[2]}Z", now.timestamp()) or None
        if found := re.search(rf"{_SAYS} (?:at |on )?{_DATE}{_CLOCK}", said):
            return _until(now, *found.groups())
    return None


def _until(now: datetime, month: str | None, day: str, year: str | None, clock: str) -> float | None:
    hour, minute = parse_time_of_day(clock)
    then = now.replace(hour=hour, minute=minute, second=59, microsecond=0)  # it hides the seconds
    if month:
        then = then.replace(year=int(year or now.year), month=_MONTHS.index(month) + 1, day=int(day))
        then = then.replace(year=then.year + 1) if not year and then.month < now.month else then
    elif then < now - _JUST_PAST:
        then += timedelta(days=1)
    return max(then.timestamp() - now.timestamp(), 0) or None
