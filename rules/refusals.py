"""What a provider's refusal means. There are four kinds, and each asks for something else."""

import re
from collections.abc import Mapping
from datetime import datetime
from typing import Literal, NamedTuple

from .resets import seconds_until_reset
from .text import one_line

Kind = Literal["outage", "limit", "account", "conversation"]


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
    ("conversation", r"encrypted.content|thinking.{0,30}block|thought.signature|tool_use.{0,20} ids|no tool output"),
    ("conversation", r"prompt is too long|context.(?:length|window)|no conversation found|(?:content|cyber).policy"),
    # Agents say these of a revoked login, and also when its host is down.
    (None, r"token (?:has|is) expired|manual authorization"),
)
_BY_STATUS: dict[int, Kind] = {401: "account", 402: "account", 403: "account", 404: "account"}
_BY_STATUS |= {408: "outage", 413: "conversation", 429: "limit"}
_WITHOUT_STATUS: tuple[tuple[Kind, str], ...] = (
    ("limit", r"rate.?limit|hit your .{0,20}limit|too many requests|quota|resource.exhausted"),
    ("account", r"unauthori[sz]ed|unauthenticated|authenticat|api.?key|not logged in|(?:log|sign) ?in again|/login"),
    ("outage", r"connect|network|timed? ?out|fetch failed|error sending request|unavailable|server.error"),
)
_FOR_THE_DAY = r"quotaid.{0,80}perday|daily quota"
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
    if status >= 500:
        return "outage"
    for kind, sign in _SIGNS:
        if re.search(sign, said):
            return kind
    if status:
        return _BY_STATUS.get(status)
    return next((kind for kind, sign in _WITHOUT_STATUS if re.search(sign, said)), None)


def _gist(status: int, body: str) -> str:
    """Cut between words, because masking comes later and would not know half a key."""
    message = re.search(r'"message"\s*:\s*"((?:[^"\\]|\\.)+)"', body[:20_000])
    words = re.sub(r"[!-~]+…$", "…", one_line(message[1] if message else body.partition("\n")[0], 300))
    return f"HTTP {status} {words}".strip() if status and str(status) not in words else words
