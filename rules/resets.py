"""When a provider's limit lifts, as its error or the agent's retelling of it says."""

import re
from contextlib import suppress
from datetime import datetime, timedelta

from .formats.units import parse_duration, parse_time_of_day

_UNIT = r"(?:ms|(?:second|sec|minute|min|hour|hr|day)s?|[smhd])(?![a-z])"
_PART = rf"\d{{1,9}}(?:\.\d{{1,12}})? ?{_UNIT}"
_SAYS = r"(?:retry(?:ing)?|try again|resets?)"
_VALUE = r"""["']?: ?["']?(\d{1,10}(?:\.\d{1,12})?)(?![\d.])"""
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()
_DATE = rf"(?:({'|'.join(_MONTHS)})[a-z]{{0,6}} (\d\d?)(?:st|nd|rd|th)?,? (?:(\d{{4}}),? )?(?:at )?)?"
_CLOCK = r"(\d\d?(?::\d\d)? ?[ap]m|\d\d?:\d\d)"
_JUST_PAST = timedelta(minutes=15)  # such a time of day is not tomorrow's


def seconds_until_reset(message: str, now: datetime) -> float | None:
    """`message` may hold a reply's headers, as "name: value" lines. A time of day is in the zone of `now`."""
    said = " ".join(message[:20_000].lower().split())
    if found := re.search(rf"resets_in_seconds{_VALUE}", said):
        return float(found[1]) or None
    if found := re.search(rf"(?:resets?_?at|ratelimit-unified-reset){_VALUE}", said):
        return max(float(found[1]) - now.timestamp(), 0) or None
    with suppress(ValueError, OverflowError):
        if found := re.search(rf"{_SAYS}[ -](?:in|after):? ({_PART}(?:,? ?(?:and )?{_PART}){{0,3}})", said):
            return parse_duration(re.sub(r",|and", "", found[1]))
        if found := re.search(rf"{_SAYS} (?:at |on )?{_DATE}{_CLOCK}", said):
            return _until(now, *found.groups())
    found = re.search(rf"retry[-_]after{_VALUE}", said)
    return float(found[1]) or None if found else None


def _until(now: datetime, month: str | None, day: str, year: str | None, clock: str) -> float | None:
    hour, minute = parse_time_of_day(clock)
    then = now.replace(hour=hour, minute=minute, second=59, microsecond=0)  # it hides the seconds
    if month:
        then = then.replace(year=int(year or now.year), month=_MONTHS.index(month) + 1, day=int(day))
        then = then.replace(year=then.year + 1) if not year and then.month < now.month else then
    elif then < now - _JUST_PAST:
        then += timedelta(days=1)
    return max(then.timestamp() - now.timestamp(), 0) or None
