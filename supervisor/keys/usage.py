"""Reads what a model call used from its reply, in any of the four formats, streamed or whole. Pure."""

import json
import re
from typing import Any, Literal, NamedTuple

Format = Literal["messages", "responses", "chat", "gemini"]
_MOST_BYTES = 64 << 20  # of one event, or of a reply that is not streamed
_BYTES_PER_TOKEN = 4
_MODEL = re.compile(rb'"model"\s*:\s*"([^"\\]{1,200})"')
_BLOCK = 1024


class Tokens(NamedTuple):
    fresh: int = 0  # input that no cache held or took
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0  # of those written, so many at the dearer rate

    @property
    def counted(self) -> int:
        return self.fresh + self.cache_write + self.output


class Reading:
    """One call. It is fed the request, and then a successful reply."""

    def __init__(self, kind: Format, url: str) -> None:
        self.url, self._kind = url, kind
        self._asked_for = next(iter(re.findall(r"/(?:models|deployments)/([^/:]+)", url)), "")
        self._answered_by = ""
        self._reported: Tokens | None = None
        self._request_size = self._unreported = 0
        self._is_whole: bool | None = None
        self._buffer, self._event = bytearray(), bytearray()

    @property
    def models(self) -> list[str]:
        """The name in the reply, which is the more exact, and the one in the request."""
        return list(dict.fromkeys(filter(None, (self._answered_by, self._asked_for)))) or ["an unnamed model"]

    @property
    def is_estimate(self) -> bool:
        return bool(self._unreported)

    @property
    def tokens(self) -> Tokens:
        """Usage comes last in a stream, so hanging up before it must not make a call free."""
        known = self._reported or Tokens(self._request_size // _BYTES_PER_TOKEN if self._unreported else 0)
        return known._replace(output=known.output + self._unreported)

    def sent(self, data: bytes) -> None:
        self._request_size += _size_of_words(data)
        if not self._asked_for and (found := _MODEL.search(data)):
            self._asked_for = found[1].decode(errors="replace")

    def feed(self, data: bytes) -> None:
        if self._is_whole is None and (start := data.lstrip()[:1]):
            self._is_whole = start in b"{["
        if len(self._buffer) < _MOST_BYTES:
            self._buffer += data
        if not self._is_whole and b"\n" in data:
            *lines, self._buffer = self._buffer.split(b"\n")
            for line in lines:
                self._line(line)
        elif self._is_whole and data.rstrip()[-1:] in (b"}", b"]") and b"sage" in self._buffer[-4096:]:
            self._read(self._buffer)  # the agent may act on it before the connection ends

    def end(self) -> None:
        if not self._is_whole:
            self._line(self._buffer)
            self._line(bytearray())
            return
        self._read(self._buffer)
        if self._reported is None:
            self._unreported = 1 + _size_of_words(self._buffer) // _BYTES_PER_TOKEN

    def _line(self, line: bytearray) -> None:
        if line.startswith(b"data:") and len(self._event) < _MOST_BYTES:
            self._event += line[5:]
        elif not line.strip() and self._event:
            event, self._event = self._event, bytearray()
            # A piece of output is about one token. Chat Completions may send an empty piece after the usage.
            if (b"delta" in event or b'"parts"' in event) and (self._kind == "messages" or not self._reported):
                self._unreported += 1
            if b"sage" in event or not self._answered_by:
                self._read(event)

    def _read(self, raw: bytearray) -> None:
        try:
            content = json.loads(raw)
        except (ValueError, RecursionError):
            return
        for event in content if isinstance(content, list) else [content]:
            holders = [event, *(_at(event, key) for key in ("message", "response", "x_groq")), _at(event, "choices", 0)]
            for holder in holders:
                if isinstance(model := _at(holder, "model") or _at(holder, "modelVersion"), str):
                    self._answered_by = model[:200]
                tokens = _tokens(self._kind, _at(holder, "usage") or _at(holder, "usageMetadata"))
                if any(tokens):
                    # Anthropic's last event may leave out the input. The others' is whole, and corrects the earlier.
                    earlier = self._reported if self._kind == "messages" and self._reported else Tokens()
                    self._reported = Tokens(*(new or old for new, old in zip(tokens, earlier, strict=True)))
                    self._unreported = 0


def _size_of_words(data: bytes | bytearray) -> int:
    """Roughly without images and the like, which are long runs of Base64. Every call waits for this."""
    blocks = (data[start : start + _BLOCK] for start in range(0, len(data), _BLOCK))
    return sum(
        len(block) for block in blocks if b" " in block or b'"' in block or b"\\" in block or not block.isascii()
    )


def _tokens(kind: Format, usage: Any) -> Tokens:
    def count(*path: str) -> int:
        found = _at(usage, *path)
        return int(found) if type(found) in (int, float) and 0 < found < 1e12 else 0

    written = 0
    match kind:
        case "messages":  # which alone counts cached tokens apart from the input
            read, written = count("cache_read_input_tokens"), count("cache_creation_input_tokens")
            for_an_hour = min(written, count("cache_creation", "ephemeral_1h_input_tokens"))
            return Tokens(count("input_tokens"), count("output_tokens"), read, written, for_an_hour)
        case "gemini":
            given, read = count("promptTokenCount") + count("toolUsePromptTokenCount"), count("cachedContentTokenCount")
            output = count("candidatesTokenCount") + count("thoughtsTokenCount")
        case "responses" | "chat":
            inward, outward = ("input", "output") if kind == "responses" else ("prompt", "completion")
            given, details = count(f"{inward}_tokens"), f"{inward}_tokens_details"
            read = count(details, "cached_tokens") or count("prompt_cache_hit_tokens") or count("cached_tokens")
            written = count(details, "cache_write_tokens")
            output = max(count(f"{outward}_tokens"), count("total_tokens") - given)  # some count reasoning apart
    return Tokens(max(given - read - written, 0), output, read, written)


def _at(value: Any, *path: str | int) -> Any:
    try:
        for step in path:
            value = value[step]
    except (LookupError, TypeError):
        return None
    return value
