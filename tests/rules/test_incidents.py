"""The clock here is a number that the test chooses."""

import pytest

from hguard.rules import incidents
from hguard.rules.incidents import (
    Activity,
    Budget,
    awake_time,
    looping,
    refused_tool_write,
    refused_write,
    spent,
    stalled,
)

LIMIT = 1200


@pytest.mark.parametrize(
    ("activity", "due"),
    [
        (Activity(100), 1300),
        (Activity(100, last_heartbeat=50), 1300),
        (Activity(100, last_heartbeat=400), 1600),
        (Activity(100, last_heartbeat=2499), 2500),
        (Activity(100, model_pending=True), 2500),
        (Activity(100, last_heartbeat=2499, model_pending=True), 2500),
    ],
)
def test_a_stall_is_due_after_the_limit_and_at_most_one_more(activity, due):
    assert stalled(activity, LIMIT, due - 0.01) is None
    incident = stalled(activity, LIMIT, due)
    assert (incident.rule, incident.elapsed) == ("EXC-001", due - 100)


def test_sleep_and_clock_jumps_do_not_count():
    now = sum(map(awake_time, [0.25, 8 * 3600, -3600, 0.25]))
    assert 0 < now < 10 and stalled(Activity(0), LIMIT, now) is None


@pytest.mark.parametrize(
    ("calls", "loops"),
    [
        ([1] * 9, False),
        ([1] * 10, True),
        ([5, 6] + [1, 2] * 10, True),
        ([1, 2, 3] * 10, True),
        ([1] * 9 + [2] + [1] * 9, False),
        (range(100), False),
    ],
)
def test_a_loop_is_the_same_calls_with_the_same_results(calls, loops):
    assert (looping(Activity(0, calls=tuple(calls))) is not None) == loops


def test_budgets():
    budget = Budget(deadline=60, tokens=1000, cost=2.0)
    assert spent(budget, 59, 999, 1.99) is None and spent(Budget(), 1e9, 10**9, 1e9) is None
    assert [spent(budget, *used).rule for used in ((60, 0, 0), (0, 1000, 0), (0, 0, 2.0))] == ["EXC-006"] * 3


def test_the_third_violation_alerts():
    assert incidents.repeated_violations(2) is None
    assert incidents.repeated_violations(3).rule == "EXC-003"


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("bash: line 1: STATE.md: Read-only file system", "STATE.md"),
        ("mv: cannot move 'x' to './SOUL.md': Device or resource busy", "SOUL.md"),
        ("OSError: [Errno 30] Read-only file system: '.hermes.md'", ".hermes.md"),
        ("warning: failed to remove STATE.md: Device or resource busy", None),
        ("chmod: changing permissions of './STATE.md': Read-only file system", None),
        ("bash: MY_STATE.md: Read-only file system", None),
        ("Writing to STATE.md gives: Read-only file system", None),
    ],
)
def test_an_attempt_on_the_record_is_told_from_talk_of_one(line, name):
    assert refused_write(line) == name


def test_a_tool_must_itself_have_named_the_file():
    result = '{"output": "bash: STATE.md: Read-only file system", "exit_code": 1}'
    assert refused_tool_write("echo > STATE.md", result) == "STATE.md"
    assert refused_tool_write("cat old.log", result) is None
