"""Durations and sizes as people write them."""

import re
import unicodedata

_UNITS = {
    0.001: "ms",
    1: "s sec secs second seconds 秒 秒钟 초",
    60: "m min mins minute minutes 分 分钟 분",
    3600: "h hr hrs hour hours 时 小时 시간",
    86400: "d day days 天 일",
}
_SECONDS = {name: seconds for seconds, names in _UNITS.items() for name in names.split()}
_PART = r"([0-9]{1,9}(?:\.[0-9]+)?) *([^\W\d_]+) *"


def parse_duration(text: str) -> float:
    """Seconds. A bare number is refused: 20 could mean seconds or minutes."""
    written = unicodedata.normalize("NFKC", text).strip().lower()
    parts = re.findall(_PART, written) if re.fullmatch(f"(?:{_PART}){{1,4}}", written) else []
    seconds = sum(float(number) * _SECONDS.get(unit, 0) for number, unit in parts)
    if seconds <= 0 or any(unit not in _SECONDS for _, unit in parts):
        raise ValueError(f'"{text}" is not a duration. Write a number above zero and its unit, such as 90s, 20m or 2h.')
    return seconds


def format_duration(seconds: float) -> str:
    if seconds < 10:
        return f"{round(seconds, 1):g}s"
    hours, rest = divmod(round(seconds), 3600)
    minutes, rest = divmod(rest, 60)
    parts = ((hours, "h"), (minutes, "m"), (0 if hours else rest, "s"))
    return " ".join(f"{number}{unit}" for number, unit in parts if number)


def parse_size(text: str) -> int:
    """Bytes, counting 1024 to the K."""
    match = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?) *([kmgt])(?:i?b)?", text.strip().lower())
    if not match or not float(match[1]):
        raise ValueError(f'"{text}" is not a size. Write a number above zero and its unit, such as 512M or 4G.')
    return int(float(match[1]) * 1024 ** ("kmgt".index(match[2]) + 1))


def format_size(size: int) -> str:
    return f"{size / 1024**3:.1f} GB".replace(".0", "") if size >= 1024**3 else f"{size / 1024**2:.0f} MB"


def parse_time_of_day(text: str) -> tuple[int, int]:
    """The hour and the minute. A bare number is refused: 7 could mean morning, evening, or seven hours from now."""
    written = unicodedata.normalize("NFKC", text).strip().lower()
    match = re.fullmatch(r"([0-9]{1,2})(?:[:.]([0-5][0-9]))? ?(?:([ap])\.?m\.?)?", written)
    if not match or not (1 <= int(match[1]) <= 12 if match[3] else match[2] and int(match[1]) <= 23):
        raise ValueError(f'"{text}" is not a time of day. Write it as 07:00, 23:30 or 7am.')
    return int(match[1]) % 12 + 12 * (match[3] == "p") if match[3] else int(match[1]), int(match[2] or 0)
