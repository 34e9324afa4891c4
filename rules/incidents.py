"""What raises an alert. Times are seconds on a clock that stands still while the machine sleeps."""

from __future__ import annotations

from typing import NamedTuple

from .formats.units import format_duration

STALLED, EXITED, VIOLATIONS, LOOPING, LOST, SPENT, RECORD, ASKED = (f"EXC-00{number}" for number in range(1, 9))
TITLES = {
    STALLED: "stalled",
    EXITED: "exited without a verdict",
    VIOLATIONS: "repeated violations",
    LOOPING: "looping",
    LOST: "supervisor lost",
    SPENT: "deadline or budget spent",
    RECORD: "attempt on the record",
    ASKED: "has a question",
}
VIOLATIONS_TO_ALERT = 3
LOOP_REPEATS = 10
LONGEST_LOOP = 3
LONGEST_TICK = 5.0
BUSY_SHARE = 0.1  # of one core; a spinner's helpers stay well below it


class Incident(NamedTuple):
    rule: str
    detail: str
    elapsed: float | None = None
    threshold: float | None = None


class Activity(NamedTuple):
    last_progress: float
    last_heartbeat: float | None = None
    model_pending: bool = False
    calls: tuple[int, ...] = ()  # fingerprints of the latest calls with their results, since the tree last changed
    quiet_until: float = 0  # the end of a wait that the agent has announced

    def called(self, fingerprint: int) -> Activity:
        return self._replace(calls=(*self.calls, fingerprint)[-LOOP_REPEATS * LONGEST_LOOP :])


class Budget(NamedTuple):
    deadline: float | None = None
    tokens: int | None = None
    cost: float | None = None


def awake_time(gap: float) -> float:
    """How much of the gap between two ticks counts. A long one means that the machine slept or was paused."""
    return min(max(gap, 0.0), LONGEST_TICK)


def is_busy(cpu_seconds: float, window: float) -> bool:
    return cpu_seconds >= BUSY_SHARE * window


def stall_limit(activity: Activity, stall_after: float) -> float:
    """Heartbeats alone, or a pending model call, buy one more `stall_after` and no more. An announced wait is free."""
    if activity.quiet_until > activity.last_progress:
        return activity.quiet_until - activity.last_progress + stall_after
    if activity.model_pending:
        return 2 * stall_after
    since_progress = (activity.last_heartbeat or 0.0) - activity.last_progress
    return stall_after + min(max(since_progress, 0.0), stall_after)


def stalled(activity: Activity, stall_after: float, now: float) -> Incident | None:
    quiet, limit = now - activity.last_progress, stall_limit(activity, stall_after)
    if quiet < limit:
        return None
    only = ", waiting for the model" if activity.model_pending else ", only heartbeats" if limit > stall_after else ""
    return Incident(STALLED, f"no progress for {format_duration(quiet)}{only}", quiet, limit)


def looping(activity: Activity) -> Incident | None:
    for period in range(1, LONGEST_LOOP + 1):
        if activity.calls and activity.calls[-period * LOOP_REPEATS :] == activity.calls[-period:] * LOOP_REPEATS:
            calls = "call" if period == 1 else f"{period} calls"
            return Incident(LOOPING, f"the same {calls} gave the same result {LOOP_REPEATS} times, and nothing changed")
    return None


def repeated_violations(count: int) -> Incident | None:
    return Incident(VIOLATIONS, f"{count} violations in this task") if count >= VIOLATIONS_TO_ALERT else None


def spent(budget: Budget, elapsed: float, tokens: int, cost: float) -> Incident | None:
    if budget.deadline is not None and elapsed >= budget.deadline:
        return Incident(SPENT, f"the deadline of {format_duration(budget.deadline)} passed", elapsed, budget.deadline)
    if budget.tokens is not None and tokens >= budget.tokens:
        return Incident(SPENT, f"{tokens:,} tokens are spent, and the budget was {budget.tokens:,}")
    if budget.cost is not None and cost >= budget.cost:
        return Incident(SPENT, f"${cost:.2f} is spent, and the budget was ${budget.cost:.2f}")
    return None
