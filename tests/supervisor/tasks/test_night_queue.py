"""The queue and the report, on a real ledger. A stand-in takes the place of each session."""

import itertools
import os
import re
from contextlib import ExitStack
from unittest.mock import patch

import pytest
from rich.cells import cell_len

from hguard.rules import events
from hguard.rules.findings import Doubt, Finding
from hguard.supervisor.base.errors import UsageError
from hguard.supervisor.base.files import locked
from hguard.supervisor.cli.queue import as_last_time, send_card
from hguard.supervisor.reports.night import pending_tasks, recent_night
from hguard.supervisor.reports.text import night_markdown, night_text
from hguard.supervisor.settings.options import Options
from hguard.supervisor.store.project import Journal
from hguard.supervisor.tasks.queue import Orders, Queue
from hguard.supervisor.tasks.queue_control import leave_to_its_queue
from hguard.supervisor.ui.monitor import Monitor
from support.alert_services import Slack
from support.queues import StandIn, ask, complete, fail, hold


@pytest.fixture
def night(scratch):
    with patch.dict(os.environ, scratch.env, clear=True):
        yield StandIn(scratch.project)


def waiting(night):
    return {one.title: one.why for one in pending_tasks(night.project)}


def report(night, since=None):
    return recent_night(night.project, night.project.root, since)


def then_complete(act):
    return lambda journal: (act(journal), complete(journal))


@pytest.mark.parametrize("jobs", [1, 3])
def test_children_follow_their_parents_and_the_rest_say_why_not(night, jobs):
    night.write(
        "on review (after: held, old) (require: tests)",
        "[x] old (id: old)",
        *(f"{name} (id: {name})" for name in ("held", "bad", "asks")),
        "orphan (id: orphan, after: bad)",
        "grandchild (after: orphan, held)",
        "patient (after: asks)",
    )
    night.acts = {"held": hold, "bad": fail, "asks": ask}
    assert sorted(night.run(jobs)) == ["asks", "bad", "held", "on review"]
    ids = {task.title: task.id for task in night.project.ledger.tasks(night.project.id)}
    assert [(job.after, job.options.require) for job in night.jobs if job.after] == [([ids["held"]], "tests")]
    lost = f"it builds on {ids['bad']}, which failed"
    assert waiting(night) == {
        "orphan": lost,
        "grandchild": lost,
        "patient": f"it waits for your answer to {ids['asks']}",
    }
    night.acts = {}
    assert night.run() == ["bad", "orphan", "grandchild"]
    night.write("[x] patient")
    assert waiting(night) == {}


def test_a_queue_that_began_before_there_were_marks_is_recognised(night):
    journal = Journal(night.project, "T-001")
    journal.record(events.Created("a", "a (id: a)", [], "tasks.md"))
    complete(journal)
    night.write("a (id: a)", "b (after: a)")
    assert night.run() == ["b"] and night.jobs[0].after == ["T-001"]


def test_an_answer_in_the_night_is_taken_up_but_not_once_the_queue_has_ended(night):
    night.write("asks (id: a)", "child (after: a)", "other", "asks too")
    answer = then_complete(lambda _: leave_to_its_queue(night.project, "T-001", "that"))
    night.acts = {"asks": ask, "other": answer, "asks too": ask}
    assert night.run() == ["asks", "other", "asks", "child", "asks too"]
    assert leave_to_its_queue(night.project, "T-004", "that") is None
    assert night.project.task("T-004").needs == "answer"


def test_the_file_is_followed_and_a_broken_one_changes_nothing(night):
    night.write("a", "b", "dropped")
    night.clock = itertools.count().__next__
    night.acts = {
        "a": then_complete(lambda _: night.write("a", "b (after: ")),
        "b": then_complete(lambda _: night.write("[x] a", "b (id: b)", "new (after: b)")),
    }
    assert night.run() == ["a", "b", "new"]
    assert "line 2" in night.notices[0] and "1 new task" in night.notices[1]


def test_an_agent_cannot_give_itself_work(night):
    def edit(journal):
        journal.record(events.Evidence("verified", files=[events.ChangedFile("M", "tasks.md")]))
        night.write("a", "more")

    night.write("a")
    night.clock, night.acts = itertools.count().__next__, {"a": then_complete(edit)}
    assert night.run() == ["a"]


def test_a_task_that_another_process_holds_is_waited_for_and_not_run_twice(night):
    journal, ticks = Journal(night.project, "T-001"), itertools.count()
    journal.record(events.Created("a", "a", [], "tasks.md"))
    journal.record(events.Started(0, "elsewhere"))
    night.write("a (id: a)", "b (after: a)")

    def clock():
        if next(ticks) == 2:
            complete(journal)
            held.close()
        return 0

    with ExitStack() as held:
        held.enter_context(locked(night.project.folder("T-001").lock))
        night.clock = clock
        assert night.run() == ["b"]


def test_a_task_that_another_process_took_first_still_gets_its_turn(night):
    def taken(journal):
        night.acts = {}
        journal.record(events.Started(0, "elsewhere"))
        fail(journal)

    night.write("a")
    night.acts = {"a": taken}
    assert night.run() == ["a", "a"] and night.project.task("T-001").status == "completed"


def test_resume_keeps_every_flag(night):
    night.write("a")
    orders = Orders(night.file, Options(attempts=1, onto="night", command=["x"]), night.project.root, 3)
    Queue(night.project, orders, night.start).run()
    again = as_last_time(night.project, Orders(night.file, Options(), night.project.root), None)
    assert (again.options.attempts, again.options.onto, again.options.command, again.jobs) == (1, "night", ["x"], 3)


def test_only_one_process_runs_a_file(night):
    def second(_):
        with pytest.raises(UsageError, match="running already"):
            night.queue().run()

    night.write("a")
    night.acts = {"a": then_complete(second)}
    assert night.run() == ["a"]


@pytest.mark.parametrize(
    ("limit", "why"), [({"until": 2}, "--until"), ({"cost": 0.75}, "$1.00 of its $0.75"), ({"tokens": 20}, "20 of its")]
)
def test_no_task_starts_past_a_limit(night, limit, why):
    def spend(journal):
        night.now += 1
        journal.record(events.Usage(5, 0.25))
        journal.record(events.OfTheChecker("specify", "usage", {"tokens": 5, "cost": 0.25}))

    night.write(*"abc")
    night.acts = dict.fromkeys("abc", then_complete(spend))
    assert night.run(**limit) == ["a", "b"] and why in waiting(night)["c"]
    assert night.run(cost=0.75) == ["c"]


def test_what_was_spent_before_an_interruption_still_counts(night):
    night.write(*"ab")
    first = night.queue()
    night.acts = {"a": then_complete(lambda journal: (journal.record(events.Usage(9, 0)), first.interrupt()))}
    first.run()
    assert night.run(tokens=9) == [] and night.run(tokens=9) == ["b"]


def test_a_long_queue_asks_no_more_of_the_ledger_for_each_task(night):
    def steps_for_each(name, count):
        night.file, steps = night.file.with_name(name), []
        night.write(*(f"{name} {number}" for number in range(count)))
        night.project.ledger._db.set_progress_handler(lambda: steps.append(None), 50)
        assert len(night.run()) == count
        return len(steps) / count

    short = steps_for_each("short", 10)
    assert steps_for_each("long", 100) < short * 1.3


def test_the_report_fits_the_width_uncut_and_the_agents_words_stay_text(night):
    def held(journal):
        doubts = [Doubt("junk", "x" * 80, "why")] * 3
        finding = Finding("tests", "review", "test_tax changed " * 9)
        journal.record(events.Evidence("needs-review", "d" * 40, [finding], file_count=2, doubts=doubts, added=7))
        journal.record(events.Usage(10, 0.5))
        words = "ok\n\x1b[2J$ rm -rf ##[error] Fixes #12 @boss <b> " + "漢" * 200 + " It breaks X"
        journal.record(events.Ended("needs-review", "needs-review", "held", "d" * 40, words))

    titles = [f"{number} {'題' * 60}" for number in range(10)]
    night.write(*titles)
    night.acts = dict.fromkeys(titles, held)
    night.run()
    lines = (text := night_text(report(night))).split("\n")
    assert max(map(cell_len, lines)) <= 100 and "\x1b" not in text and "##[" not in text
    assert all(line.startswith('      agent says: "') for line in lines if "rm -rf" in line)
    assert text.count("It breaks X") == 10 and text.count("test_tax") == 90
    assert "3 doubts · 2 files +7 -0 · $0.50" in text and "Total cost: $5.00, 100 tokens" in text
    assert not re.search(r"#12|@boss|(?<!\\)<b", night_markdown(report(night)))


def test_the_report_orders_tasks_and_tells_their_ends_apart(night):
    def recording(*bodies):
        return lambda journal: [journal.record(body) for body in bodies]

    verified, applied = events.Ended("completed", "verified", None, "c" * 40), events.Applied("done")
    red = events.Evidence("failed", findings=[Finding("tests", "fail", "1 test failed: tests/test_a.py::test_tax")])
    night.acts = {
        "landed": complete,
        "on branch": recording(
            events.Started(0, "a", onto="my night"), verified, events.Applied("done", in_files=False)
        ),
        "accepted": recording(events.Ended("completed", "accepted", None, "c" * 40), applied),
        "undone": recording(verified, applied, events.Undone("reverted")),
        "failed": recording(red, events.Ended("incomplete", reason="the agent exited with code 1 and no verdict")),
        "not landed": recording(verified, events.Unapplied("a conflict")),
        "to review": hold,
        "asks": ask,
    }
    titles = {f"be {outcome} now": act for outcome, act in night.acts.items()}
    night.acts = titles
    night.write(*(f"{title} (id: {at})" for at, title in enumerate(titles, 1)), "child (after: 4)")
    night.run()
    found, text = report(night), night_text(report(night))
    assert all(view.task.title == f"be {view.outcome.word} now" for view in found.views)
    assert re.findall(r"  \$ hguard (.*)", text) == [
        *("answer T-008", "apply T-006", "accept T-007", "run T-005", "run --from tasks.md --resume"),
        *("diff T-001", "diff T-002", "diff T-003", "status T-004", "apply 'my night'"),
    ]
    assert "tests: 1 test failed: tests/test_a.py::test_tax\n" in text and "T-004, which was undone" in text
    assert report(night, since=4e9).views == []
    page = Monitor(night.project.ledger)
    shown = "\n".join("".join(part.text for part in line) for line in page.frame(120, 24))
    assert all(f" {word} " in shown for word in ("✓ landed", "● on branch", "! not landed", "✓ accepted", "· undone"))
    assert "T-004, which was undone" in shown
    with Slack() as slack, patch.dict(os.environ, slack.environ):
        send_card(night.project, "tasks.md", found)
        (card,) = slack.wait_for()
    assert all(part in str(card) for part in ("3 need you", "test_tax", "hguard report", "T-001 landed"))


def test_the_monitor_answers_a_task_of_a_running_queue(night):
    def press(_):
        page = Monitor(night.project.ledger)
        page.refresh()
        for key in (*"rhalf up", "enter"):
            page.press(key)
        assert "its queue takes it up" in page.job.result()[1]

    night.write("asks", "other")
    night.acts = {"asks": ask, "other": then_complete(press)}
    assert night.run() == ["asks", "other", "asks"]
    assert Journal(night.project, "T-001").last(events.Message).text == "half up"
