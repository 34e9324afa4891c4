"""Everything else, through the optional Apprise library."""

import re

from ..card import Card
from . import Channel, Outcome, transport

GAP = 1.0
SIGNS = False
_MOST_BYTES = 1800
# These report errors inside HTTP 200, which Apprise would count as sent.
_OWN_CHANNELS = {"feishu": "feishu", "lark": "feishu", "dingtalk": "dingtalk", "wecombot": "wecom"}


def url_problem(url: str) -> str | None:
    match = re.match(r"([a-z0-9]+)://", url.lower())
    if not match:
        return "is not an Apprise URL such as ntfys://host/topic"
    own = _OWN_CHANNELS.get(match[1])
    return own and f"belongs in a channel of type {own}, which can tell whether a message arrived"


def send(channel: Channel, card: Card) -> Outcome:
    return transport.in_time(lambda: _notify(channel, card))


def _notify(channel: Channel, card: Card) -> Outcome:
    try:
        import apprise
    except ImportError:
        return Outcome("refused", "Apprise is not installed. Install hguard with its extra, as hguard[apprise]")
    targets = apprise.Apprise()
    if not targets.add(channel.url):
        return Outcome("refused", f"Apprise does not understand the URL. Correct {channel.where('url')}")
    kinds = {"raised": apprise.NotifyType.FAILURE, "recovered": apprise.NotifyType.SUCCESS}
    if targets.notify(
        title=card.headline(),
        body=card.fitted(_text, _MOST_BYTES),
        notify_type=kinds.get(card.state, apprise.NotifyType.INFO),
        body_format=apprise.NotifyFormat.TEXT,
    ):
        return Outcome("sent")
    return Outcome("retrying", "Apprise could not deliver. To see why, run: apprise -vv -b test YOUR_URL")


def _text(card: Card) -> str:
    # The service is unknown, so the common ways to mention someone get a full-width character.
    text = re.sub(r"<(?=[@!#]|at\s)", "＜", "\n\n".join(card.sections()))
    return re.sub(r"@(?=everyone|here|all|channel|room)", "＠", text)
