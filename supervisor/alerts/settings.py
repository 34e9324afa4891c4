"""The user's alert settings. No error from here quotes a value, because a misplaced one may be a secret."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from ...rules.text import suggestion
from ..base.errors import UsageError
from ..base.files import config_file
from ..base.masking import Masker, secrets_in
from ..settings.options import Config
from .channels import SERVICES, Channel, variable

NOTICES = ("completed", "needs-review", "needs-you")
_SETTINGS = ("url", "secret", "keyword")
_LONGEST_KEYWORD = 60
_WEB_ADDRESS = re.compile(r"(?i)https?://(?:[^/?#]*@)?(?:\w[\w.-]*|\[[0-9a-f:.]+\])(?::([0-9]{1,5}))?(?:[/?#]|$)")
# These report errors inside HTTP 200, which Apprise would count as sent.
_NOT_FOR_APPRISE = {"feishu": "feishu", "lark": "feishu", "dingtalk": "dingtalk", "wecombot": "wecom"}


class Alerting(NamedTuple):
    channels: tuple[Channel, ...] = ()
    notify: frozenset[str] = frozenset()
    secrets: tuple[str, ...] = ()  # the channels' own
    other_secrets: tuple[str, ...] = ()  # the rest of the environment's, which no alert may carry either

    def __repr__(self) -> str:
        return f"<alerting {[channel.name for channel in self.channels]}>"

    def masker(self) -> Masker:
        return Masker(self.secrets + self.other_secrets)


def alerting_of(config: Config) -> Alerting:
    try:
        return load_alerting(config.alerts, os.environ)
    except ValueError as error:
        raise UsageError(f"{config_file()}: {error}" if config.alerts else str(error)) from None


def load_alerting(table: Mapping[str, Any], environ: Mapping[str, str]) -> Alerting:
    """`table` is config.toml's [alerts]. A variable overrides one setting of the channel named after its type."""
    tables = {name: _checked(name, value) for name, value in table.items() if name != "notify"}
    for kind in SERVICES:
        for setting in _SETTINGS:
            if value := environ.get(variable(kind, setting), "").strip():
                tables.setdefault(kind, {"type": kind})[setting] = value
    channels = tuple(_channel(name, settings) for name, settings in tables.items())
    secrets = tuple(dict.fromkeys(secret for channel in channels for secret in _secrets(channel) if secret))
    if not isinstance(notify := table.get("notify", []), list):
        raise ValueError('[alerts]: notify must be a list, such as ["completed", "needs-review"].')
    for notice in notify:
        if notice not in NOTICES:
            raise ValueError(f"[alerts]: unknown notice{_quoted(notice)} in notify. {suggestion(str(notice), NOTICES)}")
    return Alerting(channels, frozenset(notify), secrets, tuple(secrets_in(environ)))


def _checked(name: str, table: object) -> dict[str, str]:
    if not isinstance(table, Mapping):
        takes = "It takes notify, and each channel as a table of its own, such as [alerts.feishu] with a url."
        raise ValueError(f"[alerts]: unknown setting{_quoted(name)}. {takes}")
    if not re.fullmatch(r"[\w-]{1,30}", name):
        raise ValueError("[alerts]: a channel's name is up to 30 letters, digits, - and _. Rename its table.")
    known = ("type", *_SETTINGS)
    for key, value in table.items():
        if key not in known:
            raise ValueError(f"[alerts.{name}]: unknown setting{_quoted(key)}. {suggestion(key, known)}")
        if not isinstance(value, str):
            raise ValueError(f"[alerts.{name}]: {key} must be text. Put it in quotes.")
    settings = {"type": name} | {key: value.strip() for key, value in table.items()}
    kind = settings["type"]
    if kind not in SERVICES:
        problem = f"unknown type{_quoted(kind)}" if "type" in table else "name it after its type, or set type"
        raise ValueError(f"[alerts.{name}]: {problem}. {suggestion(kind.replace('lark', 'feishu'), SERVICES)}")
    if name in SERVICES and name != kind:
        raise ValueError(f"[alerts.{name}]: its name is that of another type than {kind}. Rename the table.")
    return settings


def _channel(name: str, settings: Mapping[str, str]) -> Channel:
    channel = Channel(name, settings["type"], *(settings.get(setting, "") for setting in _SETTINGS))
    if not channel.url:
        raise ValueError(f"The alert channel {name} has no URL. Set {channel.where()}.")
    if problem := _url_problem(channel):
        raise ValueError(f"The URL of the alert channel {name} {problem}. Correct {channel.where()}.")
    if channel.secret and not SERVICES[channel.type].signs:
        raise ValueError(f"A {channel.type} channel signs nothing. Remove {channel.where('secret')}.")
    if len(channel.keyword) > _LONGEST_KEYWORD:
        raise ValueError(f"A keyword has at most {_LONGEST_KEYWORD} characters. Shorten {channel.where('keyword')}.")
    return channel


def _url_problem(channel: Channel) -> str | None:
    scheme = re.match(r"([a-z0-9]+)://", channel.url.lower())
    if channel.type == "apprise" and not scheme:
        return "is not an Apprise URL such as ntfys://host/topic"
    if channel.type == "apprise" and scheme:
        own = _NOT_FOR_APPRISE.get(scheme[1])
        return own and f"belongs in a channel of type {own}, which can tell whether a message arrived"
    if re.search(r"[\x00-\x20\x7f]", channel.url):
        return "holds a space or a control character"
    address = _WEB_ADDRESS.match(channel.url)
    return None if address and int(address[1] or 0) < 65536 else "is not a web address such as https://host/path"


def _secrets(channel: Channel) -> Iterator[str]:
    """The URL's tokens count by themselves too, since a service may quote just one."""
    yield channel.url
    yield channel.secret
    scheme, _, rest = channel.url.partition("://")
    user, _, address = rest.rpartition("@")
    yield user.partition(":")[2]
    # Where a web address has its host, an Apprise URL often has a token.
    tokens = f"{user}/{address.partition('/')[2]}" if scheme.lower() in ("http", "https") else rest
    for part in re.split(r"[/?&=@:#]", tokens):
        if len(part) >= 16 or (len(part) >= 8 and re.search(r"\d", part) and not re.fullmatch(r"[\d.]+", part)):
            yield part


def _quoted(word: object) -> str:
    return f' "{word}"' if isinstance(word, str) and re.fullmatch(r"[a-z_-]{1,15}", word) else ""
