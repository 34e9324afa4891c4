"""Why an attempt ended, and whether there is another."""

from typing import Literal, NamedTuple

from . import incidents
from .incidents import Incident
from .task import ViolationKind
from .text import counted

_LAST_WORDS = 15.0  # seconds after its verdict, for the agent to sum up and exit
_LAST_WORDS_AT_A_PROMPT = 1.0
MAX_VERIFICATIONS = 10  # runs of the checks in one session
MAX_VIOLATIONS = 50
MAX_FREE_LAUNCHES = 100  # that use no attempt. The excuses are the agent's own word, so they must run out
LIMIT_WAIT = 24 * 3600.0
_SHORTEST_LIMIT = 120.0  # anything less is left to the agent's own retries
_UNKNOWN_LIMIT = 900.0


class ProviderError(NamedTuple):
    kind: Literal["login", "rate-limit", "other"]
    text: str
    retry_after: float | None = None


class Ending(NamedTuple):
    """Why an attempt is over although the agent's work is not."""

    reason: str
    incident: Incident | None = None
    violation: ViolationKind | None = None
    is_final: bool = False
    provider_error: ProviderError | None = None
    unheard: str | None = None  # the answer that came after the agent had ended its turn


class Tries(NamedTuple):
    allowed: int
    attempt: int = 1
    provider_failures: int = 0  # since the model last answered
    free_launches: int = 0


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


def after_provider_error(error: ProviderError) -> Ending:
    what = {"login": "the agent's login failed", "rate-limit": "the model is rate-limited"}
    reason = f"{what.get(error.kind, 'the model provider failed')}: {error.text}"
    return Ending(reason, Incident(incidents.EXITED, reason), None, error.kind == "login", error)


def usage_limit(error: ProviderError | None, has_fallback: bool = False) -> float | None:
    """Seconds until it resets, if the error is one. Where another agent could work, any lasting refusal is."""
    if not error or error.kind != "rate-limit":
        return None
    if error.retry_after is None:
        return _UNKNOWN_LIMIT if has_fallback else None
    return error.retry_after if error.retry_after >= _SHORTEST_LIMIT else None


def after_spending(incident: Incident) -> Ending:
    return Ending(incident.detail, incident, is_final=True)


def next_try(ending: Ending, tries: Tries) -> Retry | Ending:
    """Another attempt, or else the ending of them all. Only the agent's own failures use an attempt."""
    if ending.is_final:
        return ending
    if ending.provider_error or ending.unheard is not None:
        if tries.free_launches >= MAX_FREE_LAUNCHES:
            return ending._replace(reason=f"{ending.reason} ({MAX_FREE_LAUNCHES} such interruptions in one session)")
        tries = tries._replace(free_launches=tries.free_launches + 1)
    if ending.unheard is not None:
        return Retry(tries)
    if error := ending.provider_error:
        pause = back_off(error.kind, tries.provider_failures, error.retry_after)
        return ending if pause is None else Retry(tries._replace(provider_failures=tries.provider_failures + 1), pause)
    if tries.attempt < tries.allowed:
        return Retry(tries._replace(attempt=tries.attempt + 1))
    return ending._replace(reason=f"{ending.reason} ({counted(tries.attempt, 'attempt')} spent)")


def back_off(kind: str, failures: int, retry_after: float | None) -> float | None:
    """How long to wait after a provider's error, or None to give up. A rate limit may take an hour to lift."""
    if failures >= (14 if kind == "rate-limit" else 4):
        return None
    return min(max(retry_after or 2.0 ** (failures + 1), 1.0), 900.0)


def has_had_its_say(since_the_end: float, at_its_prompt_for: float | None, was_cut_short: bool) -> bool:
    """Whether an agent whose work is over may be ended. An interactive one never exits by itself."""
    if at_its_prompt_for is not None:
        return min(at_its_prompt_for, since_the_end) >= _LAST_WORDS_AT_A_PROMPT
    return since_the_end >= (_LAST_WORDS_AT_A_PROMPT if was_cut_short else _LAST_WORDS)
