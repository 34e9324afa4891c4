"""Why an attempt ended, and whether there is another."""

from typing import NamedTuple

from . import incidents
from .incidents import Incident
from .refusals import Refusal
from .task import ViolationKind
from .text import counted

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
    return Ending(reason, Incident(incidents.EXITED, reason), None if excuse else "silent-exit")


def after_incident(incident: Incident, waits_for_model: bool) -> Ending:
    is_silent = incident.rule == incidents.STALLED and not waits_for_model
    reason = f"{incidents.TITLES[incident.rule]}: {incident.detail}"
    return Ending(reason, incident, "silent-stall" if is_silent else None)


def after_refusal(refusal: Refusal) -> Ending:
    what = {"outage": "the model provider failed", "limit": "the model is rate-limited"}
    reason = f"{what.get(refusal.kind, f'the provider refused the {refusal.kind}')}: {refusal.text}"
    return Ending(reason, Incident(incidents.EXITED, reason), refusal=refusal)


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
