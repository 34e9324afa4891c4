"""DingTalk custom robots: a signed text message. It mentions nobody without an `at` field."""

import base64
import hmac
import time
from urllib.parse import urlencode

from ..card import Card
from . import Channel, Outcome, transport

GAP = 3.1  # 20 a minute
SIGNS = True
url_problem = transport.url_problem
_MOST_BYTES = 4000
_TOO_MANY = Outcome("limited", "too many messages", 600)  # going over the rate blocks the robot for that long
_TOO_FAST = Outcome("limited", "too many messages in a minute", 60)
_NO_QUOTA = Outcome("limited", "the organisation's webhook quota is spent. Raise it, or add another channel", 600)


def send(channel: Channel, card: Card) -> Outcome:
    url = channel.url
    if channel.secret:
        now = str(int(time.time() * 1000))
        digest = hmac.digest(channel.secret.encode(), f"{now}\n{channel.secret}".encode(), "sha256")
        url += ("&" if "?" in url else "?") + urlencode({"timestamp": now, "sign": base64.b64encode(digest)})
    body = {"msgtype": "text", "text": {"content": card.fitted(Card.text, _MOST_BYTES)}}
    fix = f"Check {channel.where('secret')}, the keyword, the robot's IP list and the clock"
    unmet = Outcome("refused", f"the robot's security setting was not met. {fix}")
    known = {410100: _TOO_MANY, 130101: _TOO_MANY, 660026: _TOO_FAST, 90030: _NO_QUOTA, 310000: unmet}
    return transport.post(url, transport.to_json(body), lambda reply: transport.judge_errcode(channel, reply, known))
