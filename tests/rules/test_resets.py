import random
from datetime import UTC, datetime

import pytest

from hguard.rules.refusals import seconds_until_reset

NOW = datetime(2026, 12, 30, 22, 0, tzinfo=UTC)
SOON, HOUR = int(NOW.timestamp()) + 9000, 3600
SAID = {
    "{'error': {'type': 'usage_limit_reached', 'resets_at': 1, 'resets_in_seconds': 8989}}": 8989,
    f'{{"status": "rejected", "resetsAt": {SOON}, "overageResetsAt": 1999999999}}': 9000,
    "content-length: 3\nRetry-After: 120\nx-request-id: 5": 120,
    "Retry-After: 120\nserver: x": 120,
    "Your quota will reset after 2h39m28s.": 2 * HOUR + 39 * 60 + 28,
    "Try again in 4 days 3 hours 2 minutes.": 99 * HOUR + 120,
    "It resets in 1 hour and 5 minutes": HOUR + 300,
    "Please retry in 250ms": 0.25,
    "or try again at 11:47 PM.": HOUR + 47 * 60 + 59,
    "You've hit your 5-hour limit · resets 3am (UTC)": 5 * HOUR + 59,
    "try again at 12:00\u202fAM": 2 * HOUR + 59,
    "try again at Jan 1st, 2027 9:00 AM.": 35 * HOUR + 59,
    "resets Jan 1, 9am": 35 * HOUR + 59,
    "try again at 9:58 PM": None,  # just past, and not tomorrow
    "try again at Feb 30th, 2027 9:00 AM": None,
    "try again at 27:90": None,
    "resets_at: 1700000000": None,
    "You will regain access on 2027-01-01 at 00:00 UTC.": 26 * HOUR,
    "Try again later, in 5 steps.": None,
}


@pytest.mark.parametrize(("message", "seconds"), SAID.items())
def test_the_reset_is_read_as_each_provider_words_it(message, seconds):
    assert seconds_until_reset({}, message, NOW) == seconds


def test_no_mixture_of_such_words_raises_or_lies_in_the_past():
    rng, words = random.Random(1), [*" ".join(SAID).split(), "0000", "9" * 400, "٣"]
    for _ in range(3000):
        seconds = seconds_until_reset({}, "try again at " + " ".join(rng.choices(words, k=6)), NOW)
        assert seconds is None or 0 < seconds < 1e15


THEN = 1_800_000_000  # 2027-01-15T08:00:00Z
TOKENS, UNIFIED = "anthropic-ratelimit-tokens-", "anthropic-ratelimit-unified-"


@pytest.mark.parametrize(
    ("headers", "body", "seconds"),
    [
        ({"retry-after": "30"}, "", 30),
        ({"retry-after": "Fri, 15 Jan 2027 09:00:00 GMT"}, "", 3600),
        ({f"{TOKENS}reset": "2027-01-15T08:01:00Z", f"{TOKENS}remaining": "0"}, "", 60),
        ({f"{UNIFIED}reset": str(THEN + 9000), f"{UNIFIED}status": "rejected", "retry-after": "1"}, "", 9000),
        ({f"{UNIFIED}reset": str(THEN + 9000), f"{UNIFIED}status": "allowed", "retry-after": "1"}, "", 1),
        ({"x-ratelimit-reset-requests": "6m0.5s", "x-ratelimit-remaining-requests": "0"}, "", 360.5),
        ({"x-ratelimit-reset-requests": "23h", "x-ratelimit-remaining-requests": "7"}, "", None),
        ({"x-ratelimit-reset": f"{THEN + 50}000", "x-ratelimit-remaining": "0"}, "", 50),
        ({}, f'{{"error": {{"resets_at": {THEN + 70}}}}}', 70),
        ({}, '{"error": {"details": [{"retryDelay": "39s"}]}}', 39),
        ({"retry-after": "soon"}, '{"resets_at": null}', None),
    ],
)
def test_when_a_limit_lifts(headers, body, seconds):
    assert seconds_until_reset(headers, body, datetime.fromtimestamp(THEN)) == seconds
