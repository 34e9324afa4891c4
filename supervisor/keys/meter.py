"""What one launch has spent, by the replies that the key proxy saw and the agent's own word, and what that costs."""

import json
import math
import re
import threading
from codecs import BOM_UTF8
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from ...rules.events import Body, Note, Unpriced, Usage
from ..base.fields import dig, number

Format = Literal["messages", "responses", "chat", "gemini"]
_MOST_BYTES = 64 << 20  # of one event, or of a reply that is not streamed
_BYTES_PER_TOKEN = 4
_MODEL = re.compile(rb'"model"\s*:\s*"([^"\\]{1,200})"')
_TIERS = ("service_tier", "speed")
_TIER = re.compile(rb'"(service_tier|speed)"\s*:\s*"(\w{1,20})"')
_BLANK_LINE = re.compile(rb"\r\n\r\n|\n\r?\n|\r\r")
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
    """One call, in any of the four formats. It is fed the request, and then a successful reply, streamed or whole."""

    def __init__(self, kind: Format, url: str) -> None:
        self.url, self._kind = url, kind
        self._asked_for = next(iter(re.findall(r"/(?:models|deployments)/([^:]+(?=:)|[^/]+)", url)), "")
        self._answered_by = ""
        self.tier: dict[str, str] = {}  # as asked for, until the reply says which was given
        self.reported = Tokens()
        self._request_size = self._unreported = 0  # the latter is output since the last count
        self._has_failed = False
        self._is_whole: bool | None = None
        self._buffer = bytearray()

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
            *events, unfinished = _BLANK_LINE.split(self._buffer)
            self._buffer = bytearray(unfinished)
            for event in events:
                self._read_event(event)
        elif self._is_whole and data.rstrip()[-1:] in (b"}", b"]") and b"sage" in self._buffer[-4096:]:
            self._read(self._buffer)  # the agent may act on it before the connection ends

    def end(self) -> None:
        if not self._is_whole:
            self._read_event(self._buffer)
            return
        self._read(self._buffer)
        if self.is_estimate:
            self._unreported = _size_of_words(self._buffer) // _BYTES_PER_TOKEN

    def _read_event(self, event: bytes | bytearray) -> None:
        lines = event.removeprefix(BOM_UTF8).splitlines()
        self._read(b"".join(line[5:] for line in lines if line.startswith(b"data:")))

    def _read(self, raw: bytes | bytearray) -> None:
        try:
            content = json.loads(raw)
        except (ValueError, RecursionError):
            return
        for event in content if isinstance(content, list) else [content]:
            holders = [event, *(dig(event, key) for key in ("message", "response", "x_groq")), dig(event, "choices", 0)]
            pieces = [*(dig(holder, "delta") for holder in holders), dig(event, "candidates", 0, "content")]
            self._unreported += math.ceil(_size_of_strings(pieces) / _BYTES_PER_TOKEN)
            for holder in holders:
                self._has_failed |= bool(dig(holder, "error")) or dig(holder, "type") == "error"
                if isinstance(model := dig(holder, "model") or dig(holder, "modelVersion"), str):
                    self._answered_by = model[:200]
                for name in _TIERS:
                    given = dig(holder, name) or dig(holder, "usage", name)
                    self.tier |= {name: given} if isinstance(given, str) and given != "auto" else {}
                tokens = tokens_in(self._kind, dig(holder, "usage") or dig(holder, "usageMetadata"))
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
        return int(number(usage, *path))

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


BudgetCheck = Callable[[int, float], str | None]  # why to refuse a call, given tokens and dollars not yet recorded
Prices = Mapping[str, Mapping[str, float]]  # by model and kind of token, dollars for a million
_FAST_TIERS = {"priority", "fast", "ultrafast"}


class Meter:
    """Any thread may use it."""

    def __init__(self, record: Callable[[Body], object], prices: Prices, budget: BudgetCheck | None = None) -> None:
        self.budget = budget
        self.unpriced: list[str] = []
        self._record, self._prices = record, prices
        self._lock = threading.RLock()
        self._open: set[Reading] = set()
        self._seen = self._claimed = self._recorded = Usage(0, 0.0)
        self._claimed_at_our_prices = 0.0
        self._has_only_users_prices = True
        self._has_estimated = False

    def admit(self, reading: Reading) -> str | None:
        """Why the call is refused, if it is. Otherwise it must be settled."""
        with self._lock:
            if self.budget:
                # The agent may ask again as soon as it has a reply, before that one is settled. An estimate would
                # take a cached conversation for new input, and refuse a call that the budget has room for.
                tokens = sum(one.reported.counted for one in self._open)
                cost = sum(self._cost(one.reported, one.models, one.url, one.tier) for one in self._open)
                if why := self.budget(tokens, cost):
                    return why
            self._open.add(reading)
            return None

    def settle(self, reading: Reading) -> None:
        with self._lock:
            if reading not in self._open:
                return
            self._open.remove(reading)
            cost = self._cost(reading.tokens, reading.models, reading.url, reading.tier)
            self._seen = _sum(self._seen, Usage(reading.tokens.counted, cost))
            if reading.is_estimate and not self._has_estimated:
                self._has_estimated = True
                self._record(Note("A model's reply ended without its token counts, so they are estimated."))
            self._catch_up()

    def claim(self, tokens: int, cost: float, model: str = "", counts: Tokens = Tokens()) -> None:  # noqa: B008
        """What the agent says that it has spent since it last did. With `model`, the `counts` are to be priced."""
        with self._lock:
            self._claimed = _sum(self._claimed, Usage(tokens, cost))
            if model and not (self._open or self._seen.tokens):
                self._claimed_at_our_prices += self._cost(counts, [model], "", {})
            if not self._open:  # or it may be speaking of a call that is about to be settled
                self._catch_up()

    def close(self) -> None:
        with self._lock:
            for reading in list(self._open):
                self.settle(reading)

    def _cost(self, tokens: Tokens, models: Sequence[str], url: str, tier: Mapping[str, str]) -> float:
        if not any(tokens):
            return 0.0
        self._has_only_users_prices &= any(model in self._prices for model in models)
        cost = cost_of(tokens, models, url, self._prices, tier)
        if cost is None and models[0] not in self.unpriced:
            self.unpriced.append(models[0])
            self._record(Unpriced(models[0]))
        return cost or 0.0

    def _catch_up(self) -> None:
        """All speak of the same calls, so the largest figure counts and never the sum."""
        seen, claimed = self._seen, Usage(0, 0.0) if self._open else self._claimed
        # For a model that it does not know, an agent makes a price up. The user knows better.
        users_word_holds = self._has_only_users_prices and 0 < seen.tokens >= claimed.tokens
        tokens = max(seen.tokens, claimed.tokens) - self._recorded.tokens
        cost = max(seen.cost, self._claimed_at_our_prices, 0 if users_word_holds else claimed.cost)
        if tokens > 0 or cost - self._recorded.cost > 1e-12:
            self._record(more := Usage(max(tokens, 0), max(cost - self._recorded.cost, 0.0)))
            self._recorded = _sum(self._recorded, more)


def _sum(one: Usage, other: Usage) -> Usage:
    return Usage(one.tokens + other.tokens, one.cost + other.cost)


def cost_of(tokens: Tokens, models: Sequence[str], url: str, own: Prices, tier: Mapping[str, str] = {}) -> float | None:
    """None if no price is known. A faster tier with no price of its own is taken to cost double, as most do."""
    usual = _cost(tokens, models, url, own, {})
    cost = _cost(tokens, models, url, own, tier) if tier else usual
    return 2 * cost if cost and cost == usual and _FAST_TIERS & {*tier.values()} else cost


def _cost(tokens: Tokens, models: Sequence[str], url: str, own: Prices, tier: Mapping[str, str]) -> float | None:
    if price := next((own[model] for model in models if model in own), None):
        counts = {"input": tokens.fresh, "output": tokens.output}
        counts |= {"cache_read": tokens.cache_read, "cache_write": tokens.cache_write}
        return sum(count * price.get(name, price["input"]) for name, count in counts.items()) / 1e6
    import genai_prices  # most of a second. It fetches nothing unless it is asked to update

    usage = genai_prices.Usage(
        input_tokens=tokens.fresh + tokens.cache_read + tokens.cache_write,
        output_tokens=tokens.output,
        cache_read_tokens=tokens.cache_read,
        cache_write_tokens=tokens.cache_write,
        cache_write_1h_tokens=tokens.cache_write_1h,
    )
    # A gateway that the list does not know is taken to charge what the model's maker does.
    for model, provider in [*((name, url) for name in models), *((name.split("/")[-1], None) for name in models)]:
        with suppress(LookupError, ValueError):
            listed = genai_prices.calc_price(usage, model, provider_api_url=provider or None, price_context=tier)
            cost = float(listed.total_price)
            if cost or model.endswith(":free"):  # some models are listed without a price
                return cost
    return None
