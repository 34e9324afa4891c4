"""The kinds of channel. Each is a module in this folder that fits `Service`, and a line in `URL_VARIABLES`."""

from importlib import import_module
from typing import Protocol, cast

from ..card import Card
from .base import URL_VARIABLES, Destination, Outcome, variable

__all__ = ["URL_VARIABLES", "Channel", "Outcome", "variable"]


class Service(Protocol):
    GAP: float  # seconds between two requests that keep within the service's rate limits
    SIGNS: bool

    def url_problem(self, url: str) -> str | None: ...

    def send(self, channel: Destination, card: Card) -> Outcome: ...


class Channel(Destination):
    @property
    def service(self) -> Service:
        """Loaded on first use, so that a run pays only for the channels that it has."""
        return cast(Service, import_module(f"{__name__}.{self.type}"))
