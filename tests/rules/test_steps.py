import random

import pytest

from hguard.rules.steps import advance, open_steps
from hguard.rules.stored import Event, fold
from hguard.rules.task import Task

STEPS = ["plan", "execute", "verify", "complete"]


def after(task, kind, **data):
    return fold(task, Event(1, "p", task.id, 0.0, kind, data))


def started(task=None, steps=STEPS):
    return after(task or Task("T-001"), "started", pid=1, agent="a", steps=steps, attempts=3)


@pytest.mark.parametrize(
    ("named", "owed", "accepted", "violation", "command"),
    [
        ("Execute", [], True, None, "hguard advance verify"),
        ("plan", [], True, None, "hguard advance execute"),
        ("coding", [], False, "unknown-step", "hguard advance execute"),
        ("complete", [], False, "step-order", "hguard advance execute"),
        ("execute", ["T-002"], False, None, "hguard defer T-002"),
        ("execute", [f"T-{n}" for n in range(1000)], False, None, "hguard defer --all"),
    ],
)
def test_every_answer_names_the_next_command(named, owed, accepted, violation, command):
    decision = advance(after(started(), "advanced", step="plan"), named, owed)
    assert (decision.accepted, decision.violation) == (accepted, violation)
    assert command in decision.advice and "hguard" not in decision.why and len(decision.why + decision.advice) < 400


def test_changed_steps_take_hold_in_the_next_session():
    task = after(after(started(), "advanced", step="plan"), "advanced", step="execute")
    assert started(task, ["plan", "review", "execute"]).advanced == ["plan"]


@pytest.mark.parametrize("seed", range(20))
def test_no_sequence_of_calls_skips_a_step_finishes_the_last_or_sheds_a_violation(seed):
    chance, task, violations = random.Random(seed), started(), 0
    for _ in range(100):
        if chance.random() < 0.1:
            task = started(after(task, "ended", status="incomplete"))
        owed = chance.choice([[], [], ["T-002"]])
        decision = advance(task, chance.choice([*STEPS, "coding", "", "PLAN"]), owed)
        assert not (decision.finished_step and owed) and not (decision.accepted and decision.violation)
        if decision.finished_step:
            task = after(task, "advanced", step=decision.finished_step)
        if decision.violation:
            task, violations = after(task, "violation", violation="no-work", detail=""), violations + 1
        assert task.advanced + open_steps(task) == STEPS[:-1]
        assert (task.step, task.violations, task.status) == (STEPS[len(task.advanced)], violations, "active")
