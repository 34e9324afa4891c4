"""Telling which thing after a change is which thing before it."""

from collections import defaultdict, deque
from collections.abc import Sequence
from operator import attrgetter
from typing import TypeVar

T = TypeVar("T")


def paired(old: Sequence[T], new: Sequence[T], *likenesses: str) -> list[tuple[T | None, T]]:
    """Each new one, with the old one that it is. A likeness names the fields that must agree; the closest go first."""
    partners: dict[int, int] = {}
    for likeness in (attrgetter(*fields.split()) for fields in likenesses):
        waiting: dict[object, deque[int]] = defaultdict(deque)
        for index in sorted(set(range(len(old))).difference(partners.values())):
            waiting[likeness(old[index])].append(index)
        for index, one in enumerate(new):
            if index not in partners and (alike := waiting[likeness(one)]):
                partners[index] = alike.popleft()
    return [(old[partners[index]] if index in partners else None, one) for index, one in enumerate(new)]
