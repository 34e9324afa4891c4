"""Raising an alert, and learning what became of it. The ledger has it before any service does."""

import os
import time

from msgspec.structs import replace

from ...rules.events import Alert, Event
from ...rules.task import timestamp
from ...rules.text import plain
from ..store.ledger import Ledger
from . import rows
from .card import Card, safe_line
from .courier import deliver
from .settings import Alerting

_MOST_LINES = 10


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
        if alert.state != "notice" or alert.rule in alerting.notify:
            for channel in alerting.channels:
                rows.add(ledger, event, channel)
    return event


def push_result(ledger: Ledger, alert_event_id: int) -> str:
    found = ledger.sql("SELECT channel, state, result FROM outbox WHERE alert = ? ORDER BY rowid", alert_event_id)
    return "; ".join(rows.describe(*row) for row in found) or "no_channel_configured"


def send_test_alert(alerting: Alerting) -> list[tuple[str, bool, str]]:
    """One attempt on every channel at once, past the outbox: its name, whether it arrived, and the result or fix."""
    from concurrent.futures import ThreadPoolExecutor

    card = Card(
        id=0,
        time=timestamp(time.time()),
        host=os.uname().nodename,
        project="",
        task_id="",
        task_title="",
        rule="test",
        title="test alert",
        state="notice",
        detail="This channel works. It was tested with: hguard doctor --send-test-alert",
        elapsed=None,
        threshold=None,
        last_lines=(),
        command="",
    )
    masker = alerting.masker()
    with ThreadPoolExecutor(len(alerting.channels) or 1) as pool:
        outcomes = pool.map(lambda channel: deliver(channel, card, masker), alerting.channels)
    return [
        (channel.name, outcome.state == "sent", outcome.reason or rows.describe(channel.name, outcome.state, None))
        for channel, outcome in zip(alerting.channels, outcomes, strict=True)
    ]
