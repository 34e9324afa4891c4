"""Any server of the user's own: the card as JSON, signed when there is a secret."""

import hmac
import time

from ..card import Card
from . import Channel, Outcome, transport

GAP = 0.0
SIGNS = True
url_problem = transport.url_problem


def send(channel: Channel, card: Card) -> Outcome:
    fields = {key: value for key, value in card._asdict().items() if key != "keyword"}
    body = transport.to_json(fields | {"text": card.text()})
    headers = {}
    if channel.secret:
        now = str(int(time.time()))
        digest = hmac.digest(channel.secret.encode(), f"{now}.{body}".encode(), "sha256")
        headers = {"X-Hguard-Timestamp": now, "X-Hguard-Signature": f"sha256={digest.hex()}"}
    return transport.post(channel.url, body, lambda reply: _judge(channel, reply), headers)


def _judge(channel: Channel, reply: transport.Reply) -> Outcome:
    # The body is never quoted: an error page tends to repeat the URL's path.
    if reply.status in (401, 403):
        return Outcome("refused", f"HTTP {reply.status}. Check {channel.where('secret')}, and the URL")
    if not reply.ok:
        return transport.failure(channel, reply)
    body = reply.json()
    errors = [f"{key} false" for key in ("ok", "success") if body.get(key) is False]
    codes = {key: code for key in ("code", "errcode") if type(code := body.get(key)) is int}
    errors += [f"{key} {code}" for key, code in codes.items() if code != 0 and not 200 <= code < 300]
    if errors:
        advice = "If the URL is a chat bot's, use that service's channel type"
        return Outcome("retrying", f"HTTP {reply.status} with {errors[0]} in its body. {advice}")
    return Outcome("sent")
