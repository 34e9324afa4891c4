"""Slack incoming webhooks: text with formatting turned off."""

import re

from ..card import Card
from . import Channel, Outcome, transport

GAP = 1.0
SIGNS = False
url_problem = transport.url_problem
_MOST_BYTES = 4000


def send(channel: Channel, card: Card) -> Outcome:
    # Slack would otherwise fetch any link among the agent's lines, to show a preview.
    body = {"text": card.fitted(_text, _MOST_BYTES), "mrkdwn": False, "unfurl_links": False, "unfurl_media": False}
    return transport.post(channel.url, transport.to_json(body), lambda reply: _judge(channel, reply))


def _text(card: Card) -> str:
    return card.text().replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _judge(channel: Channel, reply: transport.Reply) -> Outcome:
    said = reply.text.strip()
    if reply.status == 200 and said == "ok":
        return Outcome("sent")
    return transport.failure(channel, reply, said if re.fullmatch(r"[a-z_]{1,60}", said) else "")
