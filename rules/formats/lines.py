"""Terminal output as plain lines, without the cost of an emulator."""

import codecs
import re

from ..text import plain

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
