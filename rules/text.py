"""Reading text as people save it, and keeping outside text harmless."""

import re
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
