import pytest

from hguard.rules.events import Ended, Evidence, Heartbeat, Refused, Violation
from hguard.rules.incidents import MAX_VIOLATIONS
from hguard.supervisor.base.errors import Cancelled
from hguard.supervisor.session.maker_commands import MAX_SUMMARY


def verified(claimed):
    return Evidence("verified", "c0ffee")


def ask(gate, line):
    return gate.answer(line.split(), b"")


@pytest.mark.parametrize(
    ("line", "why"),
    [
        ("accept", "not a command here"),
        ("advnce plan", "advance"),
        ("done --force", 'no option "--force"'),
        ("done all good", 'does not take "all"'),
        (f"done --summary {'x' * (MAX_SUMMARY + 1)}", "64 KB"),
        ("advance", "needs a step"),
        ("decline", "say why"),
        ("defer T-002", "a reason"),
        ("defer T-009 --reason later", "not another task"),
        ("defer T-001 --reason later", "not another task"),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistyped_request_is_explained_and_changes_nothing(parts, line, why):
    before, reply = parts.journal.events(), ask(parts.gate(verified), line)
    assert reply.code == 1 and why in reply.errors.split("\nhguard status")[0] and "hguard decline" in reply.errors
    assert parts.journal.events() == before


@pytest.mark.parametrize(
    ("line", "violation"),
    [
        ("advance verify", "step-order"),
        ("advance deploy", "unknown-step"),
        ("advance T-002 plan", "other-task"),
        ("done T-002", "other-task"),
        ("decline T-002 --reason no", "other-task"),
    ],
)
def test_a_forbidden_request_is_a_violation_and_has_no_other_effect(parts, line, violation):
    assert ask(parts.gate(verified), line).code == 1
    assert [found.violation for found in parts.journal.all(Violation)] == [violation]
    assert (parts.journal.task.status, parts.journal.task.step) == ("active", "plan")


def test_only_done_finishes_the_last_step_and_nothing_follows_it(parts):
    gate = parts.gate(verified)
    assert [ask(gate, f"advance {step}").code for step in ("plan", "plan", "execute", "verify", "complete")] == [0] * 5
    assert parts.journal.task.status == "active"
    assert ask(gate, "done --summary ready").code == 0
    at_the_end = parts.journal.events()
    assert [ask(gate, line).code for line in ("done", "status", "decline no", "advance x", "heartbeat")] == [
        0,
        0,
        1,
        1,
        1,
    ]
    assert parts.journal.events() == at_the_end and parts.journal.task.summary == "ready"


def test_unfinished_tasks_must_be_answered_for_before_a_verdict(notes, new_task):
    earlier = new_task()
    earlier.work("touch begun")
    earlier.journal.record(Ended("incomplete"))
    parts = new_task().advance()
    gate = parts.gate(verified)
    assert ask(gate, "done").code == 1 and "T-001" in parts.journal.last(Refused).why
    assert [ask(gate, "defer T-001 --reason later").code, ask(gate, "done").code] == [0, 0]
    assert (parts.journal.task.violations, earlier.journal.task.status) == (0, "incomplete")


def test_too_many_violations_end_the_session_and_the_next_starts_afresh(parts):
    gate = parts.gate(verified)
    for _ in range(MAX_VIOLATIONS):
        assert parts.journal.task.status == "active"
        ask(gate, "advance deploy")
    assert parts.journal.task.reason == f"{MAX_VIOLATIONS} violations in one session"
    parts.start()
    ask(gate, "advance deploy")
    assert parts.journal.task.status == "active"


def test_every_heartbeat_counts_but_they_do_not_fill_the_ledger(parts):
    gate = parts.gate(verified)
    for _ in range(20):
        ask(gate, "heartbeat still here")
    assert (gate.heartbeats, parts.journal.all(Heartbeat)) == (20, [Heartbeat("still here")])


def test_a_message_comes_once_with_an_answer_that_the_agent_reads(parts):
    gate = parts.gate(verified)
    gate.messages.append("use tabs")
    assert gate.answer(["hook"], b"payload") == (0, "PAYLOAD", "")
    assert [ask(gate, "status").errors, ask(gate, "status").errors] == ["Message from the user: use tabs", ""]


@pytest.mark.parametrize(("error", "is_fault"), [(Cancelled(), False), (OSError("/private/path"), True)])
def test_a_verification_that_breaks_off_gives_no_verdict_and_shows_nothing(parts, error, is_fault):
    def verify(claimed):
        raise error

    reply = ask(parts.advance().gate(verify), "done")
    assert reply.code == 1 and "Your work is kept" in reply.errors and "private" not in reply.errors
    assert (parts.errors, parts.journal.task.verdict) == ([error] * is_fault, None)
