"""Text as people and terminals write it, and as hguard writes it for people. Outside text is kept harmless."""

import codecs
import re
import unicodedata
from collections.abc import Iterable
from difflib import get_close_matches

import webencodings


class BadFile(ValueError):
    """A file that cannot be used. The message names the file, the line and the fix."""

    def __init__(self, name: str, problem: str, line: int | None = None) -> None:
        super().__init__(f"{name} line {line}: {problem}" if line else f"{name}: {problem}")


_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)?|[ -/]*[0-~])")
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def decode(raw: bytes, name: str) -> str:
    """UTF-8, or UTF-16 with a byte order mark, with any line ending. Other encodings are not guessed."""
    try:
        text, _ = webencodings.decode(raw, "utf-8", errors="strict")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise BadFile(name, "this is not UTF-8. Save the file as UTF-8.", line) from None
    if "\0" in text:
        raise BadFile(name, "this is binary, UTF-32, or UTF-16 without a byte order mark. Save the file as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\x1a")


def pasting_hint(text: str, otherwise: str) -> str:
    """Why a file may not parse although it looks right."""
    if "\xa0" in text:
        return "The file has a no-break space: replace it with a plain one."
    return "Remove the ``` lines around it." if text.lstrip().startswith("```") else otherwise


def plain(text: str) -> str:
    """The text without escape codes, control characters or direction overrides. Newlines and tabs stay."""
    return _CONTROLS.sub("", _ESCAPES.sub("", text))


def spelt_out(text: str) -> str:
    """As harmless as `plain`, but hiding nothing: code under review may sit inside what looks like an escape code."""
    return _CONTROLS.sub(lambda control: f"<U+{ord(control[0]):04X}>", text)


def one_line(text: str, width: int = 200) -> str:
    line = " ".join(plain(text[: width * 20]).split())
    return line if len(line) <= width else line[: width - 1] + "…"


def listing(items: Iterable[str], most: int = 8) -> str:
    names = list(items)
    shown = ", ".join(one_line(name) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def normal_key(key: str) -> str:
    """ "Stall After" and stall-after both mean stall_after."""
    return "_".join(key.lower().replace("-", " ").split())


def suggestion(word: str, known: Iterable[str]) -> str:
    """What to say after "unknown X": the nearest known word, or else all of them."""
    choices = list(known)
    close = get_close_matches(word.lower(), choices, n=1)
    return f'Did you mean "{close[0]}"?' if close else f"Choose from: {', '.join(choices)}."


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


_LONGEST = 8192
_TO_LINE_START = re.compile(r"\x1b\[(?:[01]?G|2K|[0-9]{2,4}D)")
_TO_ANOTHER_LINE = re.compile(r"\x1b\[[0-9;]{0,9}[AEFHf]")
_FORWARD = re.compile(r"\x1b\[[0-9]{0,4}[CG]")


def flatten(text: str) -> str:
    """What the text leaves on a terminal, roughly: no escape codes, and only the last state of a redrawn line."""
    text = text.replace("\r\n", "\n")
    if "\x1b" in text:
        text = _FORWARD.sub(" ", _TO_ANOTHER_LINE.sub("\n", _TO_LINE_START.sub("\r", text)))
    if "\r" in text or "\b" in text:
        return "\n".join(map(_last_state, text.split("\n")))
    return plain(text)


def _last_state(line: str) -> str:
    for state in reversed(line.split("\r")):
        kept: list[str] = []
        for typed in state.split("\b"):
            kept[-1:] = plain(typed)
        if "".join(kept).strip():
            return "".join(kept)
    return ""


class Lines:
    """Cuts a stream into finished lines, in bounded memory."""

    def __init__(self) -> None:
        self._decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        self._rest = ""

    def feed(self, data: bytes) -> str:
        """The lines that this finishes, each with its newline."""
        finished, newline, self._rest = (self._rest + self._decode(data)).rpartition("\n")
        finished += newline
        if len(self._rest) > _LONGEST:
            self._rest = self._rest[self._rest.rfind("\r", 0, -_LONGEST // 2) + 1 :]
        if len(self._rest) > _LONGEST:
            finished, self._rest = f"{finished}{self._rest}\n", ""
        return flatten(finished)

    def unfinished(self) -> str:
        return flatten(self._rest)

    def finish(self) -> str:
        """End the unfinished line, if there is one."""
        rest, self._rest = self.unfinished(), ""
        return f"{rest}\n" if rest.strip() else ""


_NO_LINTERS = "markdownlint-disable-file", "cspell:disable", "lint disable", "vale off"
_NO_FORMATTERS = "dprint-ignore-file", "deno-fmt-ignore-file", "prettier-ignore-start"


def unlinted(text: str) -> str:
    """Marked so that the project's linters pass it by. Most of them do not read git's exclude file."""
    return f"{_comments(_NO_LINTERS)}\n{text.strip()}\n"


def unformatted(text: str) -> str:
    """The same for formatters too. Not for SOUL.md or .hermes.md, which Hermes drops for "ignore" in a comment."""
    return f"{_comments(_NO_FORMATTERS)}{unlinted(text)}\n<!-- prettier-ignore-end -->\n"


def _comments(marks: tuple[str, ...]) -> str:
    return "".join(f"<!-- {mark} -->\n" for mark in marks)
