from functools import reduce

import pytest
from msgspec import to_builtins

from hguard.rules import events
from hguard.rules.events import Advanced, Alert, Ended, Started
from hguard.rules.stored import Event, fold
from hguard.rules.task import Task

START = Started(1, "command", steps=["a", "b", "c"], attempts=3)
REVIEW = Ended("needs-review", "needs-review", "a test is gone", "old", "I did it")


def after(*bodies):
    history = (Event(n, "p", "T-001", 60.0 * n, body.kind, to_builtins(body)) for n, body in enumerate(bodies))
    return reduce(fold, history, Task("T-001"))


def test_the_step_is_the_first_open_one_until_there_is_a_verdict():
    assert after(START).step == "a"
    assert after(START, Advanced("a"), Ended("incomplete")).step == "b"
    assert after(START, Advanced("a"), REVIEW).step is None


def test_a_verdict_is_about_the_commit_that_it_names_and_no_earlier_one():
    assert after(START, REVIEW, START, Ended("completed", "verified")).commit is None
    assert after(START, REVIEW, START, Ended("completed", "verified", commit="new")).commit == "new"


def test_an_ending_without_a_verdict_keeps_the_work_but_not_its_verdict():
    task = after(START, REVIEW, Ended("declined", reason="no"))
    assert (task.commit, task.summary, task.verdict, task.reason) == ("old", "I did it", None, "no")


def test_a_new_session_forgets_the_verdict_and_alerts_and_keeps_the_counts():
    spent = [events.Launched(2), events.Usage(5, 0.5), events.Violation("no-work", ""), Alert("EXC-001", "raised")]
    task = after(START, *spent, REVIEW, START, events.Usage(1, 0.25))
    assert (task.status, task.verdict, task.reason, task.alerts, task.attempt) == ("active", None, None, [], 0)
    assert (task.sessions, task.violations, task.tokens, task.cost) == (2, 1, 6, 0.75)


def test_a_changed_procedure_keeps_the_finished_steps_that_it_has_but_never_its_last():
    task = after(START, Advanced("a"), Advanced("b"), Started(1, "command", steps=["new", "a", "b"]))
    assert (task.advanced, task.step) == (["a"], "new")


def test_an_alert_stands_once_until_it_has_recovered():
    raised = [START, Alert("one", "raised"), Alert("two", "raised"), Alert("one", "raised"), Alert("three", "notice")]
    assert sorted(after(*raised).alerts) == ["one", "two"]
    assert after(*raised, Alert("one", "recovered")).alerts == ["two"]


@pytest.mark.parametrize(("status", "deferred"), [("incomplete", ["T-002", "T-003"]), ("declined", [])])
def test_deferrals_last_while_the_task_is_unfinished(status, deferred):
    answers = [events.Deferred(["T-003"], "later"), events.Deferred(["T-002", "T-003"], "later")]
    assert after(START, *answers, Ended(status)).deferred == deferred


@pytest.mark.parametrize("body", [events.Cleaned(), events.Delivery(1, "slack", "sent", "ok")])
def test_housekeeping_is_no_sign_of_life(body):
    assert after(START, body) == after(START)


@pytest.mark.parametrize("body", [events.Note("verified"), events.Evidence("verified", "c0ffee"), events.Waived("c")])
def test_what_is_no_ending_changes_only_the_time(body):
    assert vars(after(START, body)) == {**vars(after(START)), "last_update": "1970-01-01T00:01:00Z"}
