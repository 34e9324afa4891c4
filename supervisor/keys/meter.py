"""What one launch has spent, by the replies that the key proxy saw and the agent's own word, and what that costs."""

import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from ...rules.events import Body, Note, Unpriced, Usage
from .usage import Reading, Tokens

Budget = Callable[[int, float], str | None]
"""Why no further call is allowed, given the tokens and dollars that the ledger does not hold yet."""
Prices = Mapping[str, Mapping[str, float]]
"""For each model, dollars for a million tokens of input, output, cache_read and cache_write."""

_FAST_TIERS = {"priority", "fast", "ultrafast"}


class Meter:
    """Any thread may use it."""

    def __init__(self, record: Callable[[Body], object], prices: Prices, budget: Budget | None = None) -> None:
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
