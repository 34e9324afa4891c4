"""When a provider's limit lifts, as its reply or the agent's retelling of it says."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from email.utils import parsedate_to_datetime

from .formats.units import parse_duration, parse_time_of_day

_UNIT = r"(?:ms|(?:second|sec|minute|min|hour|hr|day)s?|[smhd])(?![a-z])"
_PART = rf"\d{{1,9}}(?:\.\d{{1,12}})? ?{_UNIT}"
_SAYS = r"(?:retry(?:ing)?|try again|resets?)"
_FIELD = r"""(?:resets?_?at|resets_in_seconds|retrydelay|quotaresetdelay|retry[-_]after)["']?: ?["']?([\w.:+-]{1,40})"""
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()
_DATE = rf"(?:({'|'.join(_MONTHS)})[a-z]{{0,6}} (\d\d?)(?:st|nd|rd|th)?,? (?:(\d{{4}}),? )?(?:at )?)?"
_CLOCK = r"(\d\d?(?::\d\d)? ?[ap]m|\d\d?:\d\d)"
_JUST_PAST = timedelta(minutes=15)  # such a time of day is not tomorrow's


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
