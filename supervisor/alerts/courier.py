"""Delivers the outbox in the background, with one thread for each channel that has something to send."""

import threading
import time
from functools import partial

from ...rules.events import Alert
from ..base.errors import MachineError
from ..base.masking import Masker
from ..base.threads import Background
from ..store.ledger import Ledger
from . import outbox
from .card import Card, card_for, card_of, safe_line
from .channels import SERVICES, Channel, Outcome
from .settings import Alerting
from .transport import Unreachable

# Another process may finish a row, and a suspended machine stops timers, so a long wait is taken in parts.
_LONGEST_NAP = 5.0


class Courier:
    def __init__(self, ledger: Ledger, alerting: Alerting) -> None:
        self._ledger = ledger
        self.alerting = alerting
        self._lanes: dict[str, _Lane] = {}
        self._closed = False

    def wake(self) -> None:
        """Start on whatever waits for this process's channels, whoever left it. Returns at once, in any thread."""
        if self._closed or not self.alerting.channels:
            return
        waiting = outbox.waiting_channels(self._ledger)
        for channel in self.alerting.channels:
            if channel.name in waiting:
                lane = _Lane(self._ledger, channel, self.alerting)
                if self._lanes.setdefault(channel.name, lane) is lane:
                    threading.Thread(target=lane.run, name=f"alerts-{channel.name}", daemon=True).start()
                self._lanes[channel.name].news.set()

    def close(self, patience: float) -> None:
        """Wait at most `patience` seconds, and only for what falls due in that time. The rest stays in the outbox."""
        give_up = time.monotonic() + patience
        try:
            self.wake()
            while (left := give_up - time.monotonic()) > 0 and any(
                lane.has_work(left) for lane in list(self._lanes.values())
            ):
                time.sleep(min(left, 0.02))
        finally:
            self._closed = True
            for lane in list(self._lanes.values()):
                lane.stop()


class _Lane:
    """One channel's deliveries. Once stopped, it leaves the ledger alone."""

    def __init__(self, ledger: Ledger, channel: Channel, alerting: Alerting) -> None:
        self.news = threading.Event()
        self._ledger = ledger
        self._channel = channel
        self._alerting = alerting
        self._lock = threading.Lock()
        self._claimed: outbox.Row | None = None
        self._stopped = False
        # A new process may have better settings, so it tries earlier failures at once, until one fails again.
        self._failed_before = time.time()

    def run(self) -> None:
        masker = self._alerting.masker()
        while not self._stopped:
            self.news.clear()
            try:
                nap = self._step(masker)
            except MachineError:  # a full disk, say: the row is still there, and its lease runs out
                self._claimed, nap = None, _LONGEST_NAP
            self.news.wait(nap)

    def has_work(self, within: float) -> bool:
        with self._lock:
            if self._claimed or self._stopped:
                return not self._stopped
            row = outbox.upcoming(self._ledger, self._channel, self._failed_before)
        if row and row.due <= time.time():
            self.news.set()
        return row is not None and row.due < time.time() + within

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
            self.news.set()
            if row := self._claimed:  # hand it back, so that the next process need not wait for the lease
                self._claimed = None
                outbox.settle(self._ledger, self._channel, row, Outcome("retrying", "no answer before hguard ended"))

    def _step(self, masker: Masker) -> float | None:
        """Send one row if one is due. Returns how long there is nothing to do; None is until further news."""
        with self._lock:
            if self._stopped:
                return 0
            row = self._claimed = outbox.claim(self._ledger, self._channel, self._failed_before)
            if row is None:
                later = outbox.upcoming(self._ledger, self._channel, self._failed_before)
                return None if later is None else min(max(0, later.due - time.time()), _LONGEST_NAP)
            card = card_for(self._ledger, self._ledger.event(row.alert), masker)
        outcome = deliver(self._channel, card, masker)
        with self._lock:
            self._claimed = None
            if outcome.state != "sent":
                self._failed_before = 0
            if not self._stopped:
                outbox.settle(self._ledger, self._channel, row, outcome)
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
    card = card_of(Alert("test", "notice", "test alert", detail), time.time())
    masker = alerting.masker()
    jobs = {channel.name: Background(partial(deliver, channel, card, masker)) for channel in alerting.channels}
    outcomes = {name: job.result() for name, job in jobs.items()}
    return [
        (name, outcome.state == "sent", outcome.reason or outbox.describe(name, outcome.state, None))
        for name, outcome in outcomes.items()
    ]
