"""The kinds of channel. Each is a module in this folder that fits `Service`, and a line in `URL_VARIABLES`."""

from importlib import import_module
from typing import Literal, NamedTuple, Protocol, cast

from ..card import Card

URL_VARIABLES = {
    "feishu": "HGUARD_FEISHU_WEBHOOK",
    "dingtalk": "HGUARD_DINGTALK_WEBHOOK",
    "wecom": "HGUARD_WECOM_WEBHOOK",
    "slack": "HGUARD_SLACK_WEBHOOK",
    "webhook": "HGUARD_WEBHOOK",
    "apprise": "HGUARD_APPRISE_URL",
}


class Outcome(NamedTuple):
    """`retrying` may pass by itself, `limited` pauses the whole channel, and `refused` needs the user."""

    state: Literal["sent", "retrying", "limited", "refused"]
    reason: str = ""
    wait: float = 0  # seconds, when the service asked for a pause


class Service(Protocol):
    GAP: float  # seconds between two requests that keep within the service's rate limits
    SIGNS: bool

    def url_problem(self, url: str) -> str | None: ...

    def send(self, channel: "Channel", card: Card) -> Outcome: ...


class Channel(NamedTuple):
    name: str
    type: str
    url: str
    secret: str = ""
    keyword: str = ""

    def __repr__(self) -> str:
        return f"<channel {self.name}>"

    @property
    def service(self) -> Service:
        """Loaded on first use, so that a run pays only for the channels that it has."""
        return cast(Service, import_module(f"{__name__}.{self.type}"))

    def where(self, setting: str) -> str:
        """The places in which the user can change one of this channel's settings."""
        table = f"{setting} under [alerts.{self.name}] in config.toml"
        return f"{variable(self.type, setting)} or {table}" if self.name == self.type else table


def variable(kind: str, setting: str) -> str:
    return URL_VARIABLES[kind] if setting == "url" else f"HGUARD_{kind}_{setting}".upper()
