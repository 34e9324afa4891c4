"""Reads what a model call used from its reply, in any of the four formats, streamed or whole. Pure."""

import json
import math
import re
from codecs import BOM_UTF8
from typing import Any, Literal, NamedTuple

Format = Literal["messages", "responses", "chat", "gemini"]
_MOST_BYTES = 64 << 20  # of one event, or of a reply that is not streamed
_BYTES_PER_TOKEN = 4
_MODEL = re.compile(rb'"model"\s*:\s*"([^"\\]{1,200})"')
_TIERS = ("service_tier", "speed")
_TIER = re.compile(rb'"(service_tier|speed)"\s*:\s*"(\w{1,20})"')
_BLOCK = 1024
_NOT_WORDS = ("type", "role", "signature", "thoughtSignature", "inlineData", "stop_reason")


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
        self._asked_for = next(iter(re.findall(r"/(?:models|deployments)/([^:]+(?=:)|[^/]+)", url)), "")
        self._answered_by = ""
        self.tier: dict[str, str] = {}  # as asked for, until the reply says which was given
        self.reported = Tokens()
        self._request_size = self._unreported = 0  # the latter is output since the last count
        self._has_failed = False
        self._is_whole: bool | None = None
        self._buffer, self._event = bytearray(), bytearray()

    @property
    def models(self) -> list[str]:
        """The name in the reply, which is the more exact, and the one in the request."""
        return list(dict.fromkeys(filter(None, (self._answered_by, self._asked_for)))) or ["an unnamed model"]

    @property
    def is_estimate(self) -> bool:
        """Usage comes last in a stream, so hanging up before it must not make a call free. A bare error is."""
        has_begun = self._is_whole is not None and not self._has_failed
        return bool(self._unreported) or (has_begun and not any(self.reported))

    @property
    def tokens(self) -> Tokens:
        if not self.is_estimate:
            return self.reported
        known = self.reported if any(self.reported) else Tokens(self._request_size // _BYTES_PER_TOKEN)
        return known._replace(output=known.output + self._unreported)

    def sent(self, data: bytes) -> None:
        self._request_size += _size_of_words(data)
        if not self._asked_for and (found := _MODEL.search(data)):
            self._asked_for = found[1].decode(errors="replace")
        self.tier |= {name.decode(): value.decode() for name, value in _TIER.findall(data)}

    def feed(self, data: bytes) -> None:
        if self._is_whole is None and (start := data.lstrip(BOM_UTF8).lstrip()[:1]):
            self._is_whole = start in b"{["
        if len(self._buffer) < _MOST_BYTES:
            self._buffer += data
        if not self._is_whole and (b"\n" in data or b"\r" in data):
            lines = self._buffer.splitlines(keepends=True)
            self._buffer = bytearray() if lines[-1].endswith(b"\n") else lines.pop()  # a CR may be half of a CRLF
            for line in lines:
                self._line(line)
        elif self._is_whole and data.rstrip()[-1:] in (b"}", b"]") and b"sage" in self._buffer[-4096:]:
            self._read(self._buffer)  # the agent may act on it before the connection ends

    def end(self) -> None:
        if not self._is_whole:
            for line in (*self._buffer.splitlines(), bytearray()):
                self._line(line)
            return
        self._read(self._buffer)
        if self.is_estimate:
            self._unreported = _size_of_words(self._buffer) // _BYTES_PER_TOKEN

    def _line(self, line: bytearray) -> None:
        line = line.removeprefix(BOM_UTF8)
        if line.startswith(b"data:") and len(self._event) < _MOST_BYTES:
            self._event += line[5:]
        elif not line.strip() and self._event:
            self._read(self._event)
            self._event = bytearray()

    def _read(self, raw: bytearray) -> None:
        try:
            content = json.loads(raw)
        except (ValueError, RecursionError):
            return
        for event in content if isinstance(content, list) else [content]:
            holders = [event, *(_at(event, key) for key in ("message", "response", "x_groq")), _at(event, "choices", 0)]
            pieces = [*(_at(holder, "delta") for holder in holders), _at(event, "candidates", 0, "content")]
            self._unreported += math.ceil(_size_of_strings(pieces) / _BYTES_PER_TOKEN)
            for holder in holders:
                self._has_failed |= bool(_at(holder, "error")) or _at(holder, "type") == "error"
                if isinstance(model := _at(holder, "model") or _at(holder, "modelVersion"), str):
                    self._answered_by = model[:200]
                for name in _TIERS:
                    given = _at(holder, name) or _at(holder, "usage", name)
                    self.tier |= {name: given} if isinstance(given, str) and given != "auto" else {}
                tokens = tokens_in(self._kind, _at(holder, "usage") or _at(holder, "usageMetadata"))
                if any(tokens):
                    # Anthropic's last event may leave out the input. The others' is whole, and corrects the earlier.
                    earlier = self.reported if self._kind == "messages" else Tokens()
                    self.reported = Tokens(*(new or old for new, old in zip(tokens, earlier, strict=True)))
                if tokens.output:
                    self._unreported = 0


def _size_of_strings(value: Any, depth: int = 8) -> int:
    if isinstance(value, dict):
        value = [item for name, item in value.items() if name not in _NOT_WORDS]
    if isinstance(value, list) and depth:
        return sum(_size_of_strings(item, depth - 1) for item in value)
    return len(value.encode(errors="replace")) if isinstance(value, str) else 0


def _size_of_words(data: bytes | bytearray) -> int:
    """Roughly without images and the like, which are long runs of Base64. Every call waits for this."""
    blocks = (data[start : start + _BLOCK] for start in range(0, len(data), _BLOCK))
    return sum(
        len(block) for block in blocks if b" " in block or b'"' in block or b"\\" in block or not block.isascii()
    )


def tokens_in(kind: Format, usage: Any) -> Tokens:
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
