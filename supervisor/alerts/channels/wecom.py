"""WeCom group robots: a text message."""

import re

from ..card import Card
from . import Channel, Outcome, transport

GAP = 3.1  # 20 a minute
SIGNS = False
url_problem = transport.url_problem
_MOST_BYTES = 2048


def send(channel: Channel, card: Card) -> Outcome:
    body = transport.to_json({"msgtype": "text", "text": {"content": card.fitted(_text, _MOST_BYTES)}})
    known = {
        45009: Outcome("limited", "too many messages", 60),
        93000: Outcome("refused", f"no such robot. Copy its webhook URL into {channel.where('url')}"),
    }
    return transport.post(channel.url, body, lambda reply: transport.judge_errcode(channel, reply, known))


def _text(card: Card) -> str:
    # WeCom has no escape for a mention or a link, so their bracket becomes a full-width one.
    return re.sub(r"<(?=@|[aA]\s)", "＜", card.text())
