"""When a provider's limit lifts, by the headers and the body of its refusal. Pure."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from email.utils import parsedate_to_datetime

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_PART = r"(\d+(?:\.\d+)?)(ms|[smhd])"
_IN_BODY = r'"(?:resets_at|resets_in_seconds|retryDelay|quotaResetDelay)"\s*:\s*"?([\w.:+-]{1,40})'


def seconds_until_reset(headers: Mapping[str, str], body: str, now: float) -> float | None:
    """The names of the headers are in lower case."""
    told = [headers.get("retry-after", ""), *re.findall(_IN_BODY, body)]
    for name, value in headers.items():
        # Every reply dates each of the limits. Only one that is used up holds the next call back.
        if "ratelimit" in name and "reset" in name:
            is_rejected = name.endswith("unified-reset") and headers.get(name.replace("reset", "status")) == "rejected"
            if is_rejected or headers.get(name.replace("reset", "remaining")) == "0":
                told.append(value)
    return max((wait for text in told if (wait := _seconds(text.strip(), now)) and wait > 0), default=None)


def _seconds(text: str, now: float) -> float | None:
    if re.fullmatch(r"\d{1,14}(?:\.\d+)?", text, re.ASCII):
        number = float(text)  # a wait, or a time in seconds or in milliseconds
        return number if number < 1e9 else number / (1000 if number > 1e12 else 1) - now
    if re.fullmatch(f"(?:{_PART})+", text):
        return sum(float(number) * _UNITS[unit] for number, unit in re.findall(_PART, text))
    for read in (datetime.fromisoformat, parsedate_to_datetime):
        with suppress(ValueError, OverflowError):
            return read(text).timestamp() - now
    return None
