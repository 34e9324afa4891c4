"""Raises a task's alerts, and delivers the outbox, with one thread for each channel that has something to send."""

import shlex
import threading
import time
from functools import partial
from typing import Literal

from ...rules import incidents
from ...rules.events import Alert, Started
from ...rules.incidents import Incident
from ...rules.stored import masked
from ..base.errors import MachineError
from ..base.masking import Masker
from ..base.threads import Background
from ..store.ledger import Ledger
from ..store.project import Journal, Project, running_plan
from ..store.recording import last_lines
from . import outbox
from .card import Card, card_for, card_of, safe_line
from .channels import SERVICES, Channel, Outcome, Unreachable
from .outbox import raise_alert
from .settings import Alerting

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
        self._claimed: dict[Channel, outbox.Row] = {}
        # A new process may have better settings, so it tries earlier failures at once, until one fails again.
        self._failed_before = dict.fromkeys(alerting.channels, time.time())
        self._is_closed = False  # its threads then leave the ledger alone

    def wake(self) -> None:
        """Start on whatever waits for this process's channels, whoever left it. Returns at once, in any thread."""
        waiting = outbox.waiting_channels(self._ledger) if self.alerting.channels and not self._is_closed else ()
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
                        outbox.settle(self._ledger, channel, row, Outcome("retrying", "no answer before hguard ended"))

    def _has_work(self, channel: Channel, within: float) -> bool:
        with self._lock:
            if channel in self._claimed or self._is_closed:
                return not self._is_closed
            row = outbox.upcoming(self._ledger, channel, self._failed_before[channel])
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
            if not (row := outbox.claim(self._ledger, channel, self._failed_before[channel])):
                later = outbox.upcoming(self._ledger, channel, self._failed_before[channel])
                return None if later is None else min(max(0, later.due - time.time()), _LONGEST_NAP)
            self._claimed[channel] = row
            card = card_for(self._ledger, self._ledger.event(row.alert), masker)
        outcome = deliver(channel, card, masker)
        with self._lock:
            if outcome.state != "sent":
                self._failed_before[channel] = 0
            if self._claimed.pop(channel, None):
                outbox.settle(self._ledger, channel, row, outcome)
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
    return [(name, one.state == "sent", one.reason or outbox.describe(name, one.state, None)) for name, one in outcomes]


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
