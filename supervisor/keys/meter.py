"""What one launch has spent: by the replies that the key proxy saw, and by the agent's own word for any others."""

import threading
from collections.abc import Callable

from ...rules.events import Body, Note, Unpriced, Usage
from .prices import Prices, cost_of
from .usage import Reading, Tokens

Budget = Callable[[int, float], str | None]
"""Why no further call is allowed, given the tokens and dollars that the ledger does not hold yet."""


class Meter:
    """Any thread may use it."""

    def __init__(self, record: Callable[[Body], object], prices: Prices, budget: Budget | None = None) -> None:
        self._record, self._prices, self._budget = record, prices, budget
        self._lock = threading.RLock()
        self._open: set[Reading] = set()
        self._seen = self._claimed = self._recorded = Usage(0, 0.0)
        self._unpriced: set[str] = set()
        self._has_estimated = False

    def admit(self, reading: Reading) -> str | None:
        """Why the call is refused, if it is. Otherwise it must be settled."""
        with self._lock:
            if self._budget:
                # The agent may ask again as soon as it has a reply, before that one is settled. An estimate would
                # take a cached conversation for new input, and refuse a call that the budget has room for.
                running = [self._usage(one, one.reported) for one in self._open]
                tokens, cost = sum(one.tokens for one in running), sum(one.cost for one in running)
                if why := self._budget(tokens, cost):
                    return why
            self._open.add(reading)
            return None

    def settle(self, reading: Reading) -> None:
        with self._lock:
            if reading not in self._open:
                return
            self._open.remove(reading)
            self._seen = _sum(self._seen, self._usage(reading, reading.tokens))
            if reading.is_estimate and not self._has_estimated:
                self._has_estimated = True
                self._record(Note("A model's reply ended without its token counts, so they are estimated."))
            self._catch_up()

    def claim(self, tokens: int, cost: float) -> None:
        """What the agent says that it has spent since it last did."""
        with self._lock:
            self._claimed = _sum(self._claimed, Usage(tokens, cost))
            if not self._open:  # or it may be speaking of a call that is about to be settled
                self._catch_up()

    def close(self) -> None:
        with self._lock:
            for reading in list(self._open):
                self.settle(reading)

    def _usage(self, reading: Reading, tokens: Tokens) -> Usage:
        if not any(tokens):
            return Usage(0, 0.0)
        cost = cost_of(tokens, reading.models, reading.url, self._prices)
        if cost is None and (model := reading.models[0]) not in self._unpriced:
            self._unpriced.add(model)
            self._record(Unpriced(model))
        return Usage(tokens.counted, cost or 0.0)

    def _catch_up(self) -> None:
        """Both speak of the same calls, so the larger figure counts and never the sum."""
        seen, claimed = self._seen, Usage(0, 0.0) if self._open else self._claimed
        knows_all = seen.tokens and seen.tokens >= claimed.tokens and not self._unpriced
        tokens = max(seen.tokens, claimed.tokens) - self._recorded.tokens
        cost = (seen.cost if knows_all else max(seen.cost, claimed.cost)) - self._recorded.cost
        if tokens > 0 or cost > 1e-12:
            self._record(more := Usage(max(tokens, 0), max(cost, 0.0)))
            self._recorded = _sum(self._recorded, more)


def _sum(one: Usage, other: Usage) -> Usage:
    return Usage(one.tokens + other.tokens, one.cost + other.cost)
