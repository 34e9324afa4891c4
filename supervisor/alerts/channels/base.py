"""Where an alert goes, and what came of sending it."""

from typing import Literal, NamedTuple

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


class Destination(NamedTuple):
    name: str
    type: str
    url: str
    secret: str = ""
    keyword: str = ""

    def __repr__(self) -> str:
        return f"<channel {self.name}>"

    def where(self, setting: str) -> str:
        """The places in which the user can change one of this channel's settings."""
        table = f"{setting} under [alerts.{self.name}] in config.toml"
        return f"{variable(self.type, setting)} or {table}" if self.name == self.type else table


def variable(kind: str, setting: str) -> str:
    return URL_VARIABLES[kind] if setting == "url" else f"HGUARD_{kind}_{setting}".upper()
