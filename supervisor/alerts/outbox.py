"""The outbox: raising an alert, which row goes next, and what became of it. The ledger has it first.

A row is `queued`, `sending` (claimed until `due`), in the state of its last failed outcome, or at last `sent` or
`expired`. Everything that paces a channel is in the table, so that it binds every process alike.
"""

import time
from typing import NamedTuple

from msgspec.structs import replace

from ...rules.events import Alert, Delivery
from ...rules.stored import Event
from ...rules.text import plain
from ..store.ledger import Ledger
from .card import WAIT_RULES, safe_line
from .channels import SERVICES, Channel, Outcome
from .settings import Alerting

_MOST_LINES = 10
LEASE = 20.0  # well over a request's time limit
FIRST_RETRY = 1.0
SLOWEST_RETRY = 240.0
REFUSED_RETRY = 3600.0
LONGEST_PAUSE = 3600.0
GIVE_UP_AFTER = 7 * 86400.0

_QUEUE = "INSERT INTO outbox VALUES (?, ?, 'queued', 0, ?, NULL, NULL)"
_WAITING = "state IN ('queued', 'sending', 'retrying', 'limited', 'refused')"


def raise_alert(ledger: Ledger, alerting: Alerting, project_id: str, task_id: str, alert: Alert) -> Event:
    """Record an alert and queue it for every channel, or do neither. A `Courier` sends it."""
    masker = alerting.masker()
    # As one text, since a private key spans lines.
    lines = [line for line in masker.text(plain("\n".join(alert.last_lines))).split("\n") if line.strip()]
    safe = replace(
        alert,
        title=safe_line(alert.title, masker, 100),
        detail=safe_line(alert.detail, masker, 1000),
        last_lines=[safe_line(line, masker, 200) for line in lines[-_MOST_LINES:]],
        command=safe_line(alert.command, masker, 1000),
    )
    with ledger.transaction():
        event = ledger.append(project_id, task_id, safe)
        if alert.state != "notice" or alert.rule in (*alerting.notify, *WAIT_RULES.values()):
            for channel in alerting.channels:
                ledger.sql(_QUEUE, event.id, channel.name, event.time)
    return event


def push_result(ledger: Ledger, alert_event_id: int) -> str:
    found = ledger.sql("SELECT channel, state, result FROM outbox WHERE alert = ? ORDER BY rowid", alert_event_id)
    return "; ".join(describe(*row) for row in found) or "no_channel_configured"


class Row(NamedTuple):
    alert: int
    state: str
    tries: int
    due: float
    tried: float | None


def waiting_channels(ledger: Ledger) -> set[str]:
    return {name for (name,) in ledger.sql(f"SELECT DISTINCT channel FROM outbox WHERE {_WAITING}")}


def upcoming(ledger: Ledger, channel: Channel, failed_before: float) -> Row | None:
    """The row to send next, with `due` as the time at which it may go.

    A row that last failed before `failed_before` need not wait out its back-off.
    """
    query = f"""SELECT alert, state, tries, due, tried, project, task, json_extract(data, '$.rule')
        FROM outbox JOIN events ON id = alert WHERE {_WAITING} AND channel = ? ORDER BY alert"""
    waiting = ledger.sql(query, channel.name)
    last_tried = ledger.sql("SELECT max(tried) FROM outbox WHERE channel = ? AND tried <= ?", channel.name, time.time())
    now = time.time()
    opens = (last_tried[0][0] or 0) + SERVICES[channel.type].gap
    candidates, incidents = [], set()
    for alert, state, tries, due, tried, *incident in waiting:
        clock_went_back = tried is not None and tried > now
        if state == "queued" or clock_went_back or (state in ("retrying", "refused") and tried < failed_before):
            due = now
        if state == "limited":
            opens = max(opens, due)
        # "Recovered" must not overtake "raised". A refused row holds up nothing, as it may never be taken.
        if tuple(incident) not in incidents:
            candidates.append(Row(alert, state, tries, due, tried))
        if state != "refused":
            incidents.add(tuple(incident))
    ready = [row._replace(due=max(row.due, opens, now)) for row in candidates]
    # News goes before a backlog.
    return min(ready, key=lambda row: (row.due, row.tries > 0, row.alert), default=None)


def claim(ledger: Ledger, channel: Channel, failed_before: float) -> Row | None:
    """Take the next row if it is due. No other process takes it until the lease ends."""
    with ledger.transaction():
        row, now = upcoming(ledger, channel, failed_before), time.time()
        if row is None or row.due > now:
            return None
        claimed = Row(row.alert, "sending", row.tries + 1, now + LEASE, now)
        change = "UPDATE outbox SET state = ?, tries = ?, due = ?, tried = ? WHERE alert = ? AND channel = ?"
        ledger.sql(change, *claimed[1:], row.alert, channel.name)
        return claimed


def settle(ledger: Ledger, channel: Channel, row: Row, outcome: Outcome) -> None:
    """Record an outcome. Each state gets one event, however often it repeats."""
    with ledger.transaction():
        alert, now = ledger.event(row.alert), time.time()
        state = "expired" if outcome.state == "refused" and now - alert.time > GIVE_UP_AFTER else outcome.state
        key = alert.id, channel.name
        before, tries = ledger.sql("SELECT state, tries FROM outbox WHERE alert = ? AND channel = ?", *key)[0]
        # Once the lease has passed to another process, only a success still counts.
        if before == "sent" or (tries != row.tries and state != "sent"):
            return
        change = "UPDATE outbox SET state = ?, due = ?, tried = ?, result = ? WHERE alert = ? AND channel = ?"
        back_off = min(FIRST_RETRY * 2.0 ** min(row.tries - 1, 30), SLOWEST_RETRY)
        delay = REFUSED_RETRY if outcome.state == "refused" else max(back_off, min(outcome.wait, LONGEST_PAUSE))
        ledger.sql(change, state, now + delay, now, outcome.reason, *key)
        earlier = (event.body for event in ledger.events(alert.project, alert.task, [Delivery], after=alert.id))
        if not any(isinstance(e, Delivery) and (e.alert, e.channel, e.state) == (*key, state) for e in earlier):
            result = describe(channel.name, state, outcome.reason)
            ledger.append(alert.project, alert.task, Delivery(*key, state, result))


def describe(channel: str, state: str, reason: str | None) -> str:
    if state == "sent":
        return f"sent_to_{channel}"
    words = {"refused": "refused_by", "expired": "gave_up_on"}.get(state, "queued_for")
    return f"{words}_{channel}: {reason}" if reason else f"{words}_{channel}"
