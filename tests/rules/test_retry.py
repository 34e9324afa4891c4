import random

import pytest

from hguard.rules import incidents, retry
from hguard.rules.incidents import Incident
from hguard.rules.retry import Ending, ProviderError, Retry, Tries, next_try

EXIT = retry.after_exit(0, None, never_began=False)
STALL = Incident(incidents.STALLED, "no progress")
FINAL = [
    retry.after_spending(Incident(incidents.SPENT, "late")),
    retry.after_provider_error(ProviderError("login", "")),
]
OWN = [EXIT, retry.after_exit(137, "out of memory", False), retry.after_incident(STALL, waits_for_model=True)]
PROVIDERS = [
    retry.after_provider_error(ProviderError(kind, "busy", asked))
    for kind in ("rate-limit", "other")
    for asked in (None, -5, 0, 0.001, 30, 1e12, float("inf"))
]


def test_every_loop_ends_and_only_the_agents_own_failures_use_attempts():
    chance = random.Random(12)
    for _ in range(1000):
        allowed, pool = chance.randint(1, 12), chance.sample([*FINAL, *OWN, *PROVIDERS], chance.randint(1, 5))
        step, met = Retry(Tries(allowed)), []
        while isinstance(step, Retry):
            assert len(met) < allowed + 14 and not set(met) & set(FINAL)
            assert step.tries.attempt == 1 + sum(ending in OWN for ending in met) <= allowed
            assert 1 <= step.pause <= 900 if met and met[-1] in PROVIDERS else step.pause == 0
            met.append(chance.choice(pool))
            step = next_try(met[-1], step.tries)
        assert step.reason.startswith(met[-1].reason) and step.incident == met[-1].incident
        assert met[-1] not in OWN or sum(ending in OWN for ending in met) == allowed


@pytest.mark.parametrize(("allowed", "spent"), [(1, "(1 attempt spent)"), (3, "(3 attempts spent)")])
def test_the_last_ending_says_how_many_attempts_are_spent(allowed, spent):
    assert next_try(EXIT, Tries(allowed, attempt=allowed)).reason == f"{EXIT.reason} {spent}"


def test_a_rate_limit_is_waited_out_for_an_hour_and_another_failure_for_half_a_minute():
    def waited(kind):
        step, pauses = Retry(Tries(1)), []
        while not isinstance(step, Ending):
            pauses.append(step.pause)
            step = next_try(retry.after_provider_error(ProviderError(kind, "")), step.tries)
        return sum(pauses)

    assert waited("rate-limit") > 3600 and waited("other") == 30


@pytest.mark.parametrize(
    ("ending", "violation"),
    [
        (retry.after_exit(1, None, never_began=False), "silent-exit"),
        (retry.after_exit(0, None, never_began=True), "silent-exit"),
        (retry.after_exit(1, None, never_began=True), None),
        (retry.after_exit(137, "out of memory", never_began=False), None),
        (retry.after_incident(STALL, waits_for_model=False), "silent-stall"),
        (retry.after_incident(STALL, waits_for_model=True), None),
        (retry.after_incident(Incident(incidents.LOOPING, ""), waits_for_model=False), None),
    ],
)
def test_only_silence_of_the_agents_own_is_a_violation(ending, violation):
    assert ending.violation == violation


@pytest.mark.parametrize(
    ("since", "at_its_prompt", "cut_short", "may_end"),
    [
        (14, None, False, False),
        (15, None, False, True),
        (1, None, True, True),
        (99, 0.5, False, False),
        (1, 9, False, True),
    ],
)
def test_an_agent_gets_time_for_its_last_words(since, at_its_prompt, cut_short, may_end):
    assert retry.has_had_its_say(since, at_its_prompt, cut_short) is may_end


@pytest.mark.parametrize("ending", [PROVIDERS[0], Ending("early", unheard="REJECTED")])
def test_excuses_use_no_attempt_but_run_out_however_often_the_model_answers(ending):
    step, launches = Retry(Tries(1)), 0
    while isinstance(step, Retry) and launches < 1000:
        step, launches = next_try(ending, step.tries._replace(provider_failures=0)), launches + 1
    assert launches == retry.MAX_FREE_LAUNCHES + 1 and "interruptions" in step.reason


def test_only_a_distant_reset_is_a_usage_limit_unless_another_agent_could_work():
    errors = [ProviderError("rate-limit", "", wait) for wait in (60, 9000, None)] + [ProviderError("other", "", 9000)]
    assert [retry.usage_limit(error) for error in errors] == [None, 9000, None, None]
    assert [retry.usage_limit(error, has_fallback=True) for error in errors] == [None, 9000, 900, None]
