"""Feishu and Lark custom bots: a signed interactive card."""

import base64
import hmac
import time

from ..card import Card
from . import Channel, Outcome, transport

GAP = 0.62  # 100 a minute
SIGNS = True
url_problem = transport.url_problem
_MOST_BYTES = 19_000  # of 20 KB
_COLOURS = {"raised": "red", "recovered": "green", "notice": "blue"}


def sign(timestamp: str, secret: str) -> str:
    # Feishu's own way: both go into the key, and the message is empty.
    return base64.b64encode(hmac.digest(f"{timestamp}\n{secret}".encode(), b"", "sha256")).decode()


def send(channel: Channel, card: Card) -> Outcome:
    now = str(int(time.time()))
    signature = {"timestamp": now, "sign": sign(now, channel.secret)} if channel.secret else {}
    body = card.fitted(lambda card: transport.to_json(signature | _message(card)), _MOST_BYTES)
    return transport.post(channel.url, body, lambda reply: _judge(channel, reply))


def _message(card: Card) -> dict[str, object]:
    # Only plain_text: elsewhere <at id=all> is a mention, and a group that forbids those would refuse the card.
    title = f"{card.headline()} {card.keyword}".strip()
    return {
        "msg_type": "interactive",
        "card": {
            "header": {"title": {"tag": "plain_text", "content": title}, "template": _COLOURS[card.state]},
            "elements": [{"tag": "div", "text": {"tag": "plain_text", "content": text}} for text in card.sections()],
        },
    }


def _judge(channel: Channel, reply: transport.Reply) -> Outcome:
    body = reply.json()
    code = body.get("code")
    if type(code) is not int or reply.status == 429 or reply.status >= 500:
        return transport.failure(channel, reply)
    if code == 0:
        return Outcome("sent") if reply.ok else transport.failure(channel, reply)
    if code == 11232 or "too many request" in str(body.get("msg")):  # 9499 serves for this too
        return Outcome("limited", f"code {code}, too many messages", reply.retry_after)
    fixes = {
        9499: f"the message was not understood. Check that {channel.where('url')} is a custom bot's",
        19001: f"no such bot. Copy its webhook URL into {channel.where('url')}",
        19021: f"wrong signature or time. Copy the bot's secret into {channel.where('secret')}, and check the clock",
        19022: "address not allowed. Add this machine's public address to the bot's IP list",
        19024: f"keyword missing. Put one of the bot's keywords in {channel.where('keyword')}",
    }
    if code in fixes:
        return Outcome("refused", f"code {code}, {fixes[code]}")
    return Outcome("retrying", f"code {code}, {body.get('msg', 'no reason given')}")
