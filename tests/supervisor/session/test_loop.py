import signal
from types import SimpleNamespace

import pytest

from hguard.rules import incidents
from hguard.rules.events import Note, Stop, Usage
from hguard.supervisor.session import loop as source
from hguard.supervisor.session.loop import INTERRUPTED, STOPPED


@pytest.fixture
def clock(monkeypatch):
    """Each wait takes all the time that it was allowed, and none of ours."""
    clock = SimpleNamespace(now=1000.0)

    def poll(milliseconds):
        clock.now += milliseconds / 1000
        assert clock.now < 10**6, "the loop does not end"
        return []

    poller = SimpleNamespace(register=lambda *_: None, poll=poll)
    monkeypatch.setattr(source, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(source, "select", SimpleNamespace(poll=lambda: poller, POLLIN=1))
    return clock


def test_the_deadline_stops_the_checks_on_time_and_not_at_the_next_tick(new_task, clock):
    loop = new_task(deadline=3.125).loop
    loop.until(loop.stopping.is_set)
    assert loop.now == 3.125
    assert loop.ending.is_final and loop.ending.incident.rule == incidents.SPENT


def test_waiting_after_the_deadline_does_not_spin(new_task, clock):
    loop = new_task(deadline=1).loop
    loop.until(lambda: loop.ending)
    loop.wait()
    assert loop.now == 1 + source.TICK


def test_a_night_asleep_does_not_spend_the_deadline(new_task, clock):
    loop = new_task(deadline=60).loop
    clock.now += 8 * 3600
    loop.wait()
    assert (loop.now, loop.ending) == (incidents.LONGEST_TICK, None)


def test_a_request_in_the_ledger_stops_it_and_the_first_reason_stands(new_task, clock):
    parts = new_task(deadline=2)
    loop = parts.loop
    parts.journal.record(Stop())
    loop.until(loop.stopping.is_set)
    assert loop.now == 0
    loop.until(lambda: loop.now > 3)
    assert loop.ending == STOPPED


def test_a_stop_for_an_earlier_session_or_another_task_is_not_heard(new_task, clock):
    own, other = new_task(), new_task()
    own.journal.record(Stop())
    loop = own.loop
    other.journal.record(Stop())
    loop.until(lambda: loop.now > 60)
    assert loop.ending is None


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGQUIT])
def test_a_signal_interrupts_it_only_while_it_runs(parts, number):
    before, loop = signal.getsignal(number), parts.loop
    assert signal.getsignal(number) != before
    signal.raise_signal(number)
    assert loop.ending == INTERRUPTED and loop.stopping.is_set()
    parts.stack.close()
    assert signal.getsignal(number) == before


def test_another_threads_error_is_raised_once_and_not_after_a_stop(parts, clock):
    parts.loop.fail(KeyError("first"))
    parts.loop.fail(ValueError("second"))
    with pytest.raises(KeyError):
        parts.loop.wait()
    parts.loop.stop()
    parts.loop.fail(ValueError("cut short"))
    assert parts.loop.wait() == set()


def test_slow_work_gives_its_result_or_its_error_and_events_are_shown_once(parts):
    loop, shown = parts.loop, []
    loop.viewers.append(lambda event: shown.append(event.body))
    assert loop.meanwhile(lambda: parts.journal.record(Note("one"))).kind == "note"
    with pytest.raises(ZeroDivisionError):
        loop.meanwhile(lambda: 1 / 0)
    loop.show_events()
    assert shown == [Note("one")]


@pytest.mark.parametrize("budget", [{"max_tokens": 100}, {"max_cost": 1.0}])
def test_a_budget_counts_this_session_alone(new_task, budget):
    parts = new_task(**budget)
    parts.journal.record(Usage(500, 5.0))
    session = parts.session
    for is_spent in (False, True):
        parts.journal.record(Usage(50, 0.5))
        parts.loop.show_events()
        assert bool(session.cut_off(parts.options)) is is_spent
