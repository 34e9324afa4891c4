"""Raising an alert, and delivering it from the ledger's outbox, with a thread for each channel.

A row is `queued`, `sending` (claimed until `due`), in the state of its last failed outcome, or at last `sent` or
`expired`. Everything that paces a channel is in the table, so that it binds every process alike.
"""

import shlex
import threading
import time
from functools import partial
from typing import Literal, NamedTuple

from msgspec.structs import replace

from ...rules import incidents
from ...rules.events import Alert, Delivery, Started
from ...rules.incidents import Incident
from ...rules.stored import Event, masked
from ...rules.text import plain
from ..base.errors import MachineError
from ..base.masking import Masker
from ..base.worker import Background
from ..store.ledger import Ledger
from ..store.project import Journal, Project, running_plan
from ..store.recording import last_lines
from .channels import SERVICES, WAIT_RULES, Card, Channel, Outcome, Unreachable, card_for, card_of, safe_line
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


# Another process may finish a row, and a suspended machine stops timers, so a long wait is taken in parts.
_LONGEST_NAP = 5.0
_COMMANDS = {
    **dict.fromkeys((incidents.LOST, incidents.SPENT), "run {}"),
    **dict.fromkeys((incidents.STALLED, incidents.LOOPING), "log {}"),
    incidents.ASKED: 'answer {} "TEXT"',
}
_TOLD = """SELECT 1 FROM events WHERE id > ? AND project = ? AND kind = 'alert'
    AND json_extract(data, '$.rule') = ? AND json_extract(data, '$.title') = ?"""
_PASSING = (incidents.STALLED, incidents.EXITED, incidents.LOOPING)


class Courier:
    def __init__(self, ledger: Ledger, alerting: Alerting) -> None:
        self._ledger, self.alerting = ledger, alerting
        self._lock = threading.Lock()  # not for `wake`, whose caller may hold the ledger
        self._news: dict[Channel, threading.Event] = {}
        self._claimed: dict[Channel, Row] = {}
        # A new process may have better settings, so it tries earlier failures at once, until one fails again.
        self._failed_before = dict.fromkeys(alerting.channels, time.time())
        self._is_closed = False  # its threads then leave the ledger alone

    def wake(self) -> None:
        """Start on whatever waits for this process's channels, whoever left it. Returns at once, in any thread."""
        if self._is_closed or not self.alerting.channels:
            return
        waiting = {name for (name,) in self._ledger.sql(f"SELECT DISTINCT channel FROM outbox WHERE {_WAITING}")}
        for channel in (channel for channel in self.alerting.channels if channel.name in waiting):
            if self._news.setdefault(channel, news := threading.Event()) is news:
                threading.Thread(target=self._serve, args=[channel], name=f"alerts-{channel.name}", daemon=True).start()
            self._news[channel].set()

    def close(self, patience: float) -> None:
        """Wait at most `patience` seconds, and only for what falls due in that time. The rest stays in the outbox."""
        give_up = time.monotonic() + patience
        try:
            self.wake()
            while (left := give_up - time.monotonic()) > 0 and any(self._has_work(one, left) for one in [*self._news]):
                time.sleep(min(left, 0.02))
        finally:
            with self._lock:
                self._is_closed = True
                for channel, news in [*self._news.items()]:
                    news.set()
                    if row := self._claimed.pop(channel, None):  # so that the next process need not wait for the lease
                        settle(self._ledger, channel, row, Outcome("retrying", "no answer before hguard ended"))

    def _has_work(self, channel: Channel, within: float) -> bool:
        with self._lock:
            if channel in self._claimed or self._is_closed:
                return not self._is_closed
            row = upcoming(self._ledger, channel, self._failed_before[channel])
        if row and row.due <= time.time():
            self._news[channel].set()
        return row is not None and row.due < time.time() + within

    def _serve(self, channel: Channel) -> None:
        masker, news = self.alerting.masker(), self._news[channel]
        while not self._is_closed:
            news.clear()
            try:
                news.wait(self._step(channel, masker))
            except MachineError:  # a full disk, say: the row is still there, and its lease runs out
                self._claimed.pop(channel, None)
                news.wait(_LONGEST_NAP)

    def _step(self, channel: Channel, masker: Masker) -> float | None:
        """Send one row if one is due. Returns how long there is nothing to do; None is until further news."""
        with self._lock:
            if self._is_closed:
                return 0
            if not (row := claim(self._ledger, channel, self._failed_before[channel])):
                later = upcoming(self._ledger, channel, self._failed_before[channel])
                return None if later is None else min(max(0, later.due - time.time()), _LONGEST_NAP)
            self._claimed[channel] = row
            card = card_for(self._ledger, self._ledger.event(row.alert), masker)
        outcome = deliver(channel, card, masker)
        with self._lock:
            if outcome.state != "sent":
                self._failed_before[channel] = 0
            if self._claimed.pop(channel, None):
                settle(self._ledger, channel, row, outcome)
        return 0


def deliver(channel: Channel, card: Card, masker: Masker) -> Outcome:
    """One attempt. Its reason is safe to record."""
    try:
        outcome = SERVICES[channel.type].send(channel, card._replace(keyword=channel.keyword))
    except Unreachable as error:
        outcome = Outcome("retrying", str(error))
    except Exception as error:  # its text could hold the URL, and its traceback would end the channel's thread
        outcome = Outcome("retrying", f"hguard could not build the message ({type(error).__name__})")
    return outcome._replace(reason=safe_line(outcome.reason, masker, 300))


def send_test_alert(alerting: Alerting) -> list[tuple[str, bool, str]]:
    """One attempt on every channel at once, past the outbox: its name, whether it arrived, and the result or fix."""
    detail = "This channel works. It was tested with: hguard doctor --send-test-alert"
    card, masker = card_of(Alert("test", "notice", "test alert", detail), time.time()), alerting.masker()
    jobs = {channel.name: Background(partial(deliver, channel, card, masker)) for channel in alerting.channels}
    outcomes = ((name, job.result()) for name, job in jobs.items())
    return [(name, one.state == "sent", one.reason or describe(name, one.state, None)) for name, one in outcomes]


class Alarm:
    """Safe to share between threads."""

    def __init__(self, project: Project, journal: Journal, courier: Courier, lead: str = "") -> None:
        self._project, self._journal, self._courier, self._lead = project, journal, courier, lead

    def about(self, who: str) -> "Alarm":
        return Alarm(self._project, self._journal, self._courier, f"{who}: ")

    def alert(self, incident: Incident, again: bool = False) -> None:
        """Once for an incident, unless there is news."""
        with self._journal.transaction():
            if again or incident.rule not in self._journal.task.alerts:
                self._send(incident, "raised")

    def recovered(self, detail: str) -> None:
        if set(_PASSING) & set(self._journal.task.alerts):
            with self._journal.transaction():
                for rule in (rule for rule in self._journal.task.alerts if rule in _PASSING):
                    self._send(Incident(rule, detail), "recovered")

    def notice(self, kind: str, detail: str, only_if_wanted: bool = False) -> None:
        if kind in self._courier.alerting.notify or not only_if_wanted:
            self._send(Incident(kind, detail), "notice")

    def once(self, incident: Incident, title: str) -> None:
        """Of a trouble that all tasks share: unless one has told of it in this run of the queue, or this session."""
        project, is_notice = self._project, incident.rule not in incidents.TITLES
        with self._journal.transaction():
            plan = running_plan(project.id, self._journal.task.queue)
            since = plan.began if plan else self._journal.events(Started, latest=1)[0].id
            if not project.ledger.sql(_TOLD, since, project.id, incident.rule, self._journal.mask(title)):
                self._send(incident, "notice" if is_notice else "raised", title=title)

    def _send(self, incident: Incident, state: Literal["raised", "recovered", "notice"], title: str = "") -> None:
        verb = _COMMANDS.get(incident.rule, "status {}") if state == "raised" and not title else "status {}"
        project, task_id = self._project, self._journal.task_id
        title = title or incidents.TITLES.get(incident.rule) or incident.rule.replace("-", " ")
        command = f"cd {shlex.quote(str(project.root))} && hguard {verb.format(task_id)}"
        lines = last_lines(project.folder(task_id), 5)
        alert = Alert(incident.rule, state, title, self._lead + incident.detail, *incident[2:], lines, command)
        raise_alert(project.ledger, self._courier.alerting, project.id, task_id, masked(alert, self._journal.mask))
        self._courier.wake()
