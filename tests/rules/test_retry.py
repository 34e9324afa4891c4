import random

import pytest

from hguard.rules import incidents
from hguard.rules.incidents import Ending, Incident, Retry, Tries, next_try
from hguard.rules.refusals import Refusal

EXIT = incidents.after_exit(0, None, never_began=False)
STALL = Incident(incidents.STALLED, "no progress")
FINAL = [incidents.after_spending(Incident(incidents.SPENT, "late"))]
OWN = [EXIT, incidents.after_exit(137, "out of memory", False), incidents.after_incident(STALL, waits_for_model=True)]
PROVIDERS = [
    incidents.after_refusal(Refusal(kind, "busy", asked)) for kind in ("limit", "outage") for asked in (None, 0.001, 30)
]
SPOILT = incidents.after_refusal(Refusal("conversation", "bad history"))


def test_every_loop_ends_or_waits_and_only_the_agents_own_failures_use_attempts():
    chance = random.Random(12)
    for _ in range(1000):
        allowed, pool = chance.randint(1, 12), chance.sample([*FINAL, *OWN, *PROVIDERS, SPOILT], chance.randint(1, 5))
        step, met, waited = Retry(Tries(allowed)), [], 0
        while isinstance(step, Retry) and (waited := waited + step.pause) < incidents.LIMIT_WAIT:
            assert len(met) < 2000 and not set(met) & set(FINAL)
            assert step.tries.attempt == 1 + sum(ending in OWN for ending in met) <= allowed
            assert 2 <= step.pause <= 300 if met and met[-1] in PROVIDERS else step.pause == 0
            met.append(chance.choice(pool))
            step = next_try(met[-1], step.tries)
        if isinstance(step, Ending):
            assert step.reason.startswith(met[-1].reason) and step.incident == met[-1].incident
            assert met[-1] not in OWN or sum(ending in OWN for ending in met) == allowed


@pytest.mark.parametrize(("allowed", "spent"), [(1, "(1 attempt spent)"), (3, "(3 attempts spent)")])
def test_the_last_ending_says_how_many_attempts_are_spent(allowed, spent):
    assert next_try(EXIT, Tries(allowed, attempt=allowed)).reason == f"{EXIT.reason} {spent}"


def test_the_pauses_grow_and_go_on_for_as_long_as_the_refusals_do():
    step, pauses = Retry(Tries(1)), []
    for _ in range(2000):
        step = next_try(PROVIDERS[0], step.tries)
        pauses.append(step.pause)
    assert pauses[:11] == [2, 4, 8, 16, 32, 64, 128, 256, 300, 300, 300] and pauses[-1] == 300


@pytest.mark.parametrize(
    ("ending", "violation"),
    [
        (incidents.after_exit(1, None, never_began=False), "silent-exit"),
        (incidents.after_exit(0, None, never_began=True), "silent-exit"),
        (incidents.after_exit(1, None, never_began=True), None),
        (incidents.after_exit(137, "out of memory", never_began=False), None),
        (incidents.after_incident(STALL, waits_for_model=False), "silent-stall"),
        (incidents.after_incident(STALL, waits_for_model=True), None),
        (incidents.after_incident(Incident(incidents.LOOPING, ""), waits_for_model=False), None),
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
    assert incidents.has_had_its_say(since, at_its_prompt, cut_short) is may_end


@pytest.mark.parametrize("ending", [PROVIDERS[0], Ending("early", unheard="REJECTED")])
def test_excuses_use_no_attempt_but_run_out_however_often_the_model_answers(ending):
    step, launches = Retry(Tries(1)), 0
    while isinstance(step, Retry) and launches < 1000:
        step, launches = next_try(ending, step.tries._replace(refusals=0)), launches + 1
    assert launches == incidents.MAX_FREE_LAUNCHES + 1 and "interruptions" in step.reason


@pytest.mark.parametrize(
    ("refusal", "refused_for", "idle_for", "is_stuck"),
    [
        (Refusal("limit", "", 9000), 0, 3, True),
        (Refusal("limit", "", 9000), 0, 2, False),
        (Refusal("account", ""), 0, 3, True),
        (Refusal("limit", "", 60), 0, 50, False),
        (Refusal("outage", ""), 5, 900, False),  # it may be waiting for a long answer to its next try
        (Refusal("outage", ""), 60, 0, True),
    ],
)
def test_a_refused_agent_has_time_for_its_own_tries(refusal, refused_for, idle_for, is_stuck):
    assert incidents.is_stuck(refusal, refused_for, idle_for) is is_stuck
