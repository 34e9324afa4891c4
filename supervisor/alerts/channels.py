"""An alert's card, and the kinds of channel. Each kind is a function that sends a card, and a line in a table."""

import hmac
import os
import re
import time
from base64 import b64encode
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, Literal, NamedTuple, TypeVar
from urllib.parse import urlencode

import msgspec
from msgspec.structs import asdict

from ...rules.events import Alert
from ...rules.refusals import seconds_in
from ...rules.stored import Event
from ...rules.task import timestamp
from ...rules.text import format_duration, one_line, plain
from .. import VERSION
from ..base.masking import Masker
from ..base.worker import Background
from ..store.ledger import Ledger

QUEUE_RULE = "queue"  # its card is about all of a queue's tasks, with a line for each
WAIT_RULES = {"limit": "usage-limit", "outage": "outage"}  # notices that are sent unasked, since silence follows them


class Card(NamedTuple):
    """Every text in it is masked and free of control characters, but may still look like a service's markup."""

    id: int  # of the alert's event
    time: str
    host: str
    project: str
    task_id: str
    task_title: str
    rule: str
    title: str
    state: str
    detail: str
    elapsed: float | None = None
    threshold: float | None = None
    last_lines: tuple[str, ...] = ()
    command: str = ""
    keyword: str = ""  # a word that the receiving bot demands

    def headline(self) -> str:
        what = self.title if self.state == "notice" else f"{self.title} ({self.rule})"
        words = "hguard:", self.task_id, "recovered:" if self.state == "recovered" else "", what
        return " ".join(filter(None, words))

    def sections(self) -> list[str]:
        how_long = "" if self.elapsed is None else format_duration(self.elapsed)
        limit = "" if self.threshold is None else format_duration(self.threshold)
        facts = {
            "Project": self.project,
            "Machine": self.host,
            "Task": f"{self.task_id} {self.task_title}".strip(),
            "What": self.detail,
            "For": how_long and (f"{how_long} (limit {limit})" if limit else how_long),
            "Limit": "" if how_long else limit,
            "When": self.time,
            "Keyword": self.keyword,
        }
        listed = "\n".join(f"{label}: {value}" for label, value in facts.items() if value)
        # The bar keeps an agent from passing off a line of its own as the command to run.
        quoted = "".join(f"\n| {line}" for line in self.last_lines)
        label = "Tasks" if self.rule == QUEUE_RULE else "Last lines"
        parts = listed, quoted and f"{label}:{quoted}", self.command and f"Run: {self.command}"
        return [part for part in parts if part]

    def text(self) -> str:
        return "\n\n".join([self.headline(), *self.sections()])

    def fitted(self, render: Callable[["Card"], str], most_bytes: int) -> str:
        """Rendered within a service's size limit. The oldest lines go first, and the command is cut last."""
        card, width = self, 512
        while len(render(card).encode()) > most_bytes and width > 16:
            if len(card.last_lines) > (1 if width > 64 else 0):
                kept = card.last_lines[:-1] if card.rule == QUEUE_RULE else card.last_lines[1:]
                card = card._replace(last_lines=kept)
                continue
            width //= 2
            card = card._replace(
                project=one_line(card.project, width),
                task_title=one_line(card.task_title, width),
                title=one_line(card.title, width),
                detail=one_line(card.detail, width),
                last_lines=tuple(one_line(line, width) for line in card.last_lines),
                command=card.command if width > 16 else one_line(card.command, 100),
            )
        return render(card)


def card_of(alert: Alert, when: float, id: int = 0, project: str = "", task_id: str = "", task_title: str = "") -> Card:
    fields = {**asdict(alert), "last_lines": tuple(alert.last_lines)}
    return Card(id, timestamp(when), os.uname().nodename, project, task_id, task_title, **fields)


def card_for(ledger: Ledger, alert: Event, masker: Masker) -> Card:
    assert isinstance(alert.body, Alert)
    task = None if alert.body.rule == QUEUE_RULE else ledger.task(alert.project, alert.task)
    project = safe_line(str(ledger.projects().get(alert.project, alert.project)), masker, 300)
    about = (task.id, safe_line(task.title, masker, 200)) if task else ()
    return card_of(alert.body, alert.time, alert.id, project, *about)


def safe_line(text: str, masker: Masker, width: int) -> str:
    """Masked once the escape codes that could split a secret are gone, and before a cut could halve one."""
    line = " ".join(masker.text(plain(text)).replace("\t", " ").split("\n")).rstrip()
    return line if len(line) <= width else line[: width - 1] + "…"


TIMEOUT = 10.0
Result = TypeVar("Result")


class Unreachable(Exception):
    """Its text says why, and what to check."""


class HttpReply(NamedTuple):
    status: int
    text: str
    retry_after: float

    def json(self) -> Mapping[str, Any]:
        with suppress(msgspec.DecodeError, RecursionError):
            return msgspec.json.decode(self.text, type=dict)
        return {}


class Outcome(NamedTuple):
    """`retrying` may pass by itself, `limited` pauses the whole channel, and `refused` needs the user."""

    state: Literal["sent", "retrying", "limited", "refused"]
    reason: str = ""
    wait: float = 0  # seconds, when the service asked for a pause


class Channel(NamedTuple):
    name: str
    type: str
    url: str
    secret: str = ""
    keyword: str = ""

    def __repr__(self) -> str:
        return f"<channel {self.name}>"

    def where(self, setting: str = "url") -> str:
        """The places in which the user can change one of this channel's settings."""
        table = f"{setting} under [alerts.{self.name}] in config.toml"
        return f"{variable(self.type, setting)} or {table}" if self.name == self.type else table


class ChannelType(NamedTuple):
    send: Callable[[Channel, Card], Outcome]
    url_variable: str
    gap: float  # seconds between two requests that keep within the service's rate limits
    signs: bool = False


def variable(kind: str, setting: str) -> str:
    return SERVICES[kind].url_variable if setting == "url" else f"HGUARD_{kind}_{setting}".upper()


def feishu_signature(timestamp: str, secret: str) -> str:
    # Feishu's own way: both go into the key, and the message is empty.
    return b64encode(hmac.digest(f"{timestamp}\n{secret}".encode(), b"", "sha256")).decode()


def _feishu(channel: Channel, card: Card) -> Outcome:
    def message(card: Card) -> str:
        # Only plain_text: elsewhere <at id=all> is a mention, and a group that forbids those would refuse the card.
        title = {"tag": "plain_text", "content": f"{card.headline()} {card.keyword}".strip()}
        header = {"title": title, "template": {"raised": "red", "recovered": "green", "notice": "blue"}[card.state]}
        elements = [{"tag": "div", "text": {"tag": "plain_text", "content": text}} for text in card.sections()]
        return _json({**signature, "msg_type": "interactive", "card": {"header": header, "elements": elements}})

    now, where = str(int(time.time())), channel.where
    signature = {"timestamp": now, "sign": feishu_signature(now, channel.secret)} if channel.secret else {}
    reply = post(channel.url, card.fitted(message, 19_000))
    fixes = {
        9499: f"the message was not understood. Check that {where()} is a custom bot's",
        19001: f"no such bot. Copy its webhook URL into {where()}",
        19021: f"wrong signature or time. Copy the bot's secret into {where('secret')}, and check the clock",
        19022: "address not allowed. Add this machine's public address to the bot's IP list",
        19024: f"keyword missing. Put one of the bot's keywords in {where('keyword')}",
    }
    known = {code: Outcome("refused", fix) for code, fix in fixes.items()}
    for code in (11232, 9499) if "too many request" in reply.text else (11232,):
        known[code] = Outcome("limited", "too many messages", reply.retry_after)
    return _by_code(channel, reply, "code", known)


def _dingtalk(channel: Channel, card: Card) -> Outcome:
    """A text mentions nobody without an `at` field. Going over the rate blocks the robot for ten minutes."""
    url, now = channel.url, str(int(time.time() * 1000))
    if channel.secret:
        digest = hmac.digest(channel.secret.encode(), f"{now}\n{channel.secret}".encode(), "sha256")
        url += ("&" if "?" in url else "?") + urlencode({"timestamp": now, "sign": b64encode(digest)})
    fix = f"Check {channel.where('secret')}, the keyword, the robot's IP list and the clock"
    known = dict.fromkeys((410100, 130101), Outcome("limited", "too many messages", 600)) | {
        660026: Outcome("limited", "too many messages in a minute", 60),
        90030: Outcome("limited", "the organisation's webhook quota is spent. Raise it, or add another channel", 600),
        310000: Outcome("refused", f"the robot's security setting was not met. {fix}"),
    }
    reply = post(url, _json({"msgtype": "text", "text": {"content": card.fitted(Card.text, 4000)}}))
    return _by_code(channel, reply, "errcode", known)


def _wecom(channel: Channel, card: Card) -> Outcome:
    # WeCom has no escape for a mention or a link, so their bracket becomes a full-width one.
    text = card.fitted(lambda card: re.sub(r"<(?=@|[aA]\s)", "＜", card.text()), 2048)
    known = {
        45009: Outcome("limited", "too many messages", 60),
        93000: Outcome("refused", f"no such robot. Copy its webhook URL into {channel.where()}"),
    }
    return _by_code(channel, post(channel.url, _json({"msgtype": "text", "text": {"content": text}})), "errcode", known)


def _slack(channel: Channel, card: Card) -> Outcome:
    text = card.fitted(lambda card: card.text().replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;"), 4000)
    # Slack would otherwise fetch any link among the agent's lines, to show a preview.
    reply = post(channel.url, _json({"text": text, "mrkdwn": False, "unfurl_links": False, "unfurl_media": False}))
    if (said := reply.text.strip()) == "ok" and reply.status == 200:
        return Outcome("sent")
    return _by_status(channel, reply, said if re.fullmatch(r"[a-z_]{1,60}", said) else "")


def _webhook(channel: Channel, card: Card) -> Outcome:
    """The reply's body is never quoted: an error page tends to repeat the URL's path."""
    body = _json({key: value for key, value in card._asdict().items() if key != "keyword"} | {"text": card.text()})
    now = str(int(time.time()))
    digest = hmac.digest(channel.secret.encode(), f"{now}.{body}".encode(), "sha256")
    signature = {"X-Hguard-Timestamp": now, "X-Hguard-Signature": f"sha256={digest.hex()}"}
    reply = post(channel.url, body, signature if channel.secret else {})
    if reply.status in (401, 403):
        return Outcome("refused", f"HTTP {reply.status}. Check {channel.where('secret')}, and the URL")
    if reply.status >= 300:
        return _by_status(channel, reply)
    for key, value in reply.json().items():
        is_error_code = key in ("code", "errcode") and type(value) is int and value != 0 and not 200 <= value < 300
        if is_error_code or (key in ("ok", "success") and value is False):
            advice = "If the URL is a chat bot's, use that service's channel type"
            return Outcome("retrying", f"HTTP {reply.status} with {key} {_json(value)} in its body. {advice}")
    return Outcome("sent")


def _apprise(channel: Channel, card: Card) -> Outcome:
    def text(card: Card) -> str:
        # The service is unknown, so the common ways to mention someone get a full-width character.
        tagless = re.sub(r"<(?=[@!#]|at\s)", "＜", "\n\n".join(card.sections()))
        return re.sub(r"@(?=everyone|here|all|channel|room)", "＠", tagless)

    try:
        from apprise import Apprise, NotifyFormat, NotifyType
    except ImportError:
        return Outcome("refused", "Apprise is not installed. Install hguard with its extra, as hguard[apprise]")
    if not (targets := Apprise()).add(channel.url):
        return Outcome("refused", f"Apprise does not understand the URL. Correct {channel.where()}")
    kind = {"raised": NotifyType.FAILURE, "recovered": NotifyType.SUCCESS}.get(card.state, NotifyType.INFO)
    if in_time(lambda: targets.notify(card.fitted(text, 1800), card.headline(), kind, NotifyFormat.TEXT)):
        return Outcome("sent")
    return Outcome("retrying", "Apprise could not deliver. To see why, run: apprise -vv -b test YOUR_URL")


def _by_code(channel: Channel, reply: HttpReply, key: str, known: Mapping[int, Outcome]) -> Outcome:
    """A code of 0 is success. An unknown `errcode` passes by itself only if it is negative, and Feishu's always may."""
    body = reply.json()
    code = body.get(key)
    if type(code) is not int or reply.status == 429 or reply.status >= 500 or (code == 0 and reply.status >= 300):
        return _by_status(channel, reply)
    if code == 0:
        return Outcome("sent")
    if code in known:
        return known[code]._replace(reason=f"{key} {code}, {known[code].reason}")
    said = f"{key} {code}, {body.get('errmsg') or body.get('msg') or 'no reason given'}"
    may_pass = code < 0 or key == "code"
    return Outcome("retrying", said) if may_pass else Outcome("refused", f"{said}. Check {channel.where()}")


def _by_status(channel: Channel, reply: HttpReply, said: str = "") -> Outcome:
    """What the status of a reply means, when its body confirmed nothing."""
    status = f"HTTP {reply.status} {said}".strip()
    if reply.status == 429 or (reply.status >= 500 and reply.retry_after):
        return Outcome("limited", f"{status}, asked to wait", reply.retry_after)
    if reply.status >= 500 or reply.status in (408, 425):
        return Outcome("retrying", status)
    if reply.status < 300:  # a captive portal, say
        return Outcome("retrying", f"{status} without {channel.type}'s confirmation. Check {channel.where()}")
    if reply.status < 400:
        return Outcome("refused", f"{status}, and no redirect is followed. Put the final URL in {channel.where()}")
    return Outcome("refused", f"{status}. Check {channel.where()}")


def _json(body: object) -> str:
    return msgspec.json.encode(body).decode()


SERVICES = {
    "feishu": ChannelType(_feishu, "HGUARD_FEISHU_WEBHOOK", 0.62, signs=True),  # 100 a minute
    "dingtalk": ChannelType(_dingtalk, "HGUARD_DINGTALK_WEBHOOK", 3.1, signs=True),  # 20 a minute
    "wecom": ChannelType(_wecom, "HGUARD_WECOM_WEBHOOK", 3.1),
    "slack": ChannelType(_slack, "HGUARD_SLACK_WEBHOOK", 1.0),
    "webhook": ChannelType(_webhook, "HGUARD_WEBHOOK", 0.0, signs=True),
    "apprise": ChannelType(_apprise, "HGUARD_APPRISE_URL", 1.0),
}


def post(url: str, body: str, headers: Mapping[str, str] = {}) -> HttpReply:
    import requests

    def exchange() -> HttpReply:
        sent = {"Content-Type": "application/json; charset=utf-8", "User-Agent": f"hguard/{VERSION}", **headers}
        with requests.Session() as session:
            # Even when it follows no redirect, requests would read all of one's body to prepare the next request.
            session.get_redirect_target = lambda resp: None  # type: ignore[method-assign]
            with session.post(
                url, body.encode(), headers=sent, timeout=TIMEOUT, allow_redirects=False, stream=True
            ) as got:
                text = got.raw.read(65536, decode_content=True).decode(errors="replace")
        return HttpReply(got.status_code, text, seconds_in(got.headers.get("Retry-After", ""), time.time()))

    return in_time(exchange)


def in_time(work: Callable[[], Result]) -> Result:
    """requests limits each wait for a byte, and not their sum."""
    job = Background(work)
    try:
        if not job.wait(TIMEOUT):
            raise TimeoutError
        return job.result()
    except Exception as error:
        raise Unreachable(_explained(error)) from None


def _explained(error: BaseException) -> str:
    """The text of requests' errors holds the URL, so none is passed on."""
    causes = [error]
    while (cause := causes[-1].__cause__ or causes[-1].__context__) and len(causes) < 20:
        causes.append(cause)
    names = [type(cause).__name__ for cause in causes]
    if any("Timeout" in name for name in names):
        return f"no answer within {TIMEOUT:g}s. Check the network, and the URL's host and port"
    if any("SSL" in name for name in names):
        return "TLS failed. For a certificate from a private authority, set REQUESTS_CA_BUNDLE"
    why = next((cause.strerror.lower() for cause in causes if isinstance(cause, OSError) and cause.strerror), names[-1])
    return f"cannot reach the service ({why}). Check the network, any proxy, and the URL's host and port"
