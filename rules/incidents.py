"""What goes wrong in a session: what raises an alert, why an attempt ended, and whether there is another.

Times are seconds on a clock that stands still while the machine sleeps.
"""

import re
from typing import NamedTuple

from .refusals import Refusal
from .task import ViolationKind
from .text import counted, format_duration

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


_LAST_WORDS = 15.0  # seconds after its verdict, for the agent to sum up and exit
_LAST_WORDS_AT_A_PROMPT = 1.0
MAX_VERIFICATIONS = 10  # runs of the checks in one session
MAX_VIOLATIONS = 50
MAX_FREE_LAUNCHES = 100  # that use no attempt. The excuses are the agent's own word, so they must run out
LIMIT_WAIT = 24 * 3600.0
UNKNOWN_WAIT = 900.0  # for a refusal that is only taken for an outage
LASTING = 120.0  # a shorter wait is no news, and no reason to change agents
_LONGEST_PAUSE = 300.0
_MOST_FRESH_STARTS = 3
_OWN_RETRIES = 60.0  # what passes sooner is left to the agent
_SECOND_THOUGHTS = 3.0  # after a lasting refusal, for the agent to try another key or model of its own


class Ending(NamedTuple):
    """Why an attempt is over although the agent's work is not."""

    reason: str
    incident: Incident | None = None
    violation: ViolationKind | None = None
    is_final: bool = False
    refusal: Refusal | None = None
    unheard: str | None = None  # the answer that came after the agent had ended its turn


class Tries(NamedTuple):
    allowed: int
    attempt: int = 1
    refusals: int = 0  # since the model last answered
    free_launches: int = 0
    fresh_starts: int = 0


class Retry(NamedTuple):
    tries: Tries
    pause: float = 0


def after_exit(code: int | None, exceeded: str | None, never_began: bool) -> Ending:
    """An agent that a limit ended, or that could not begin, has done nothing wrong."""
    failed_start = f"the agent failed as it started, with code {code}. Check its settings"
    excuse = exceeded or (failed_start if code and never_began else None)
    reason = excuse or f"the agent exited with code {code} and no verdict"
    return Ending(reason, Incident(EXITED, reason), None if excuse else "silent-exit")


def after_incident(incident: Incident, waits_for_model: bool) -> Ending:
    is_silent = incident.rule == STALLED and not waits_for_model
    reason = f"{TITLES[incident.rule]}: {incident.detail}"
    return Ending(reason, incident, "silent-stall" if is_silent else None)


def after_refusal(refusal: Refusal) -> Ending:
    what = {"outage": "the model provider failed", "limit": "the model is rate-limited"}
    reason = f"{what.get(refusal.kind, f'the provider refused the {refusal.kind}')}: {refusal.text}"
    return Ending(reason, Incident(EXITED, reason), refusal=refusal)


def is_stuck(refusal: Refusal, refused_for: float, idle_for: float) -> bool:
    """Whether to end an agent that has been refused. Some would sleep until the reset, or try again for ever."""
    is_lasting = refusal.kind == "account" or (refusal.wait or 0) >= LASTING
    return refused_for >= _OWN_RETRIES or (is_lasting and idle_for >= _SECOND_THOUGHTS)


def after_spending(incident: Incident) -> Ending:
    return Ending(incident.detail, incident, is_final=True)


def next_try(ending: Ending, tries: Tries) -> Retry | Ending:
    """Another attempt, or else the ending of them all. Only the agent's own failures use an attempt."""
    refusal = ending.refusal
    if ending.is_final:
        return ending
    if not refusal and ending.unheard is None:
        if tries.attempt < tries.allowed:
            return Retry(tries._replace(attempt=tries.attempt + 1, refusals=0))
        return ending._replace(reason=f"{ending.reason} ({counted(tries.attempt, 'attempt')} spent)")
    if refusal and refusal.kind == "conversation":
        if tries.fresh_starts >= _MOST_FRESH_STARTS:
            return ending._replace(reason=f"{ending.reason} ({_MOST_FRESH_STARTS} new ones fared no better)")
        return Retry(tries._replace(fresh_starts=tries.fresh_starts + 1))
    if not (refusal and tries.refusals):  # refusals in a row are one interruption, which the allowance for waits ends
        if tries.free_launches >= MAX_FREE_LAUNCHES:
            return ending._replace(reason=f"{ending.reason} ({MAX_FREE_LAUNCHES} such interruptions in one session)")
        tries = tries._replace(free_launches=tries.free_launches + 1)
    if not refusal:
        return Retry(tries)
    pause = max(min(2.0 ** min(tries.refusals + 1, 10), _LONGEST_PAUSE), refusal.wait or 0)
    return Retry(tries._replace(refusals=tries.refusals + 1), pause)


def has_had_its_say(since_the_end: float, at_its_prompt_for: float | None, was_cut_short: bool) -> bool:
    """Whether an agent whose work is over may be ended. An interactive one never exits by itself."""
    if at_its_prompt_for is not None:
        return min(at_its_prompt_for, since_the_end) >= _LAST_WORDS_AT_A_PROMPT
    return since_the_end >= (_LAST_WORDS_AT_A_PROMPT if was_cut_short else _LAST_WORDS)


_NAME = r"(?<![\w.-])(SOUL\.md|\.hermes\.md|STATE\.md)"
_REFUSAL = r"(?:Read-only file system|Device or resource busy)"
# A tool's complaint: "sh: 1: cannot create STATE.md: Read-only file system", or Python's, which has the name last.
_COMPLAINT = re.compile(rf"^\S+: .*?{_NAME}['’\"]?: {_REFUSAL}\s*$|^\S*Error: .*?{_REFUSAL}: .*?{_NAME}['\"]\s*$")
# Honest commands on the whole tree, such as `git clean -x` and `chmod -R`, meet the files in passing.
_SWEEPING = re.compile("warning: failed to remove|unable to unlink|(?:chmod|chown|chgrp|touch): ")


def refused_write(line: str) -> str | None:
    """The record file that this line of output says could not be written. A mount refuses in silence otherwise."""
    if ".md" not in line or len(line) > 500 or _SWEEPING.search(line):
        return None
    match = _COMPLAINT.search(line)
    return (match[1] or match[2]) if match else None


def refused_tool_write(tool_input: str, result: str) -> str | None:
    """The same for a tool call, which must itself have named the file. Results often come JSON-quoted."""
    lines = re.split(r'\\n|\n|": *"|", *"|"}', result) if ".md" in result else []
    return next((name for line in lines if (name := refused_write(line)) and name in tool_input), None)
