"""What tokens cost: by the user's own prices, or else by the list that comes with genai-prices."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from .usage import Tokens

Prices = Mapping[str, Mapping[str, float]]
"""For each model, dollars for a million tokens of input, output, cache_read and cache_write."""

_FAST_TIERS = {"priority", "fast", "ultrafast"}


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
