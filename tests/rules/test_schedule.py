import random
from datetime import datetime

import pytest

from hguard.rules.formats.queue import parse_queue
from hguard.rules.schedule import QueueLimits, Schedule, cycle, limit_reached, next_time, standing_of
from hguard.rules.task import Task
from hguard.rules.text import BadFile, parse_time_of_day

PARENTS = "- [ ] Add a (id: a)\n- [ ] Add b (id: b)\n"


def items(text):
    return parse_queue(text, "q").items


@pytest.mark.parametrize(
    "written",
    [
        "Add c (id: c) (after: a, b) (require: tests)",
        "Add c (ID:C)(After :A,B)(REQUIRE: Tests)",
        "(id: c) Add c ( after: a b ) (require: tests)",
        "Add c (id: c, after: a, b, require: tests)",
        "Add c (id: c; after: a and b; require: tests)",
        "Add c（ｉｄ：ｃ）（after：a，b）（require：tests）",
        "Add c（id：c；after：a、b；require：tests）",
        "Add (id: c) c (after: a) (after: `b`) *(require: tests)*",
        "Add c (id: c)\n  (after: a,\n  b) (require: tests)",
    ],
)
def test_marks_are_read_as_people_type_them(written):
    item = items(f"{PARENTS}- [ ] {written}\n")[-1]
    assert (item.text, item.id, item.after, item.require) == ("Add c", "c", ("a", "b"), "tests")


@pytest.mark.parametrize(
    "text",
    [
        "Add c (after the release)",
        "Add c (see: docs) (optional)",
        "Add get(id: int)",
        "Add get (id: int, name: str)",
        "Document `(after: a)`",
        "Add c (require: Python 3.11)",
        "Add c (requires a login)",
        "Return {id: 3} or [id: 4]",
        "Add c (needs: care)",
        "Document this\n  ```\n  (id: a)\n  ```",
    ],
)
def test_ordinary_brackets_stay(text):
    source = f"{PARENTS}- [ ] {text}\n"
    item = items(source)[-1]
    assert (item.text, item.id, item.after, item.require) == (text, None, (), None)


@pytest.mark.parametrize(
    ("marks", "problem"),
    [
        *((near, "almost a mark") for near in ("(aftr: a)", "(after a)", "(depends on: a, b)", "[after: a]")),
        *((near, "almost a mark") for near in ("(requires: tests)", "(after = a)", "(require tests)", "(needs b)")),
        ("(after: a", "not closed"),
        ("(after: )", "needs ids"),
        ("(id: two words)", "one word"),
        ("(id: c, aftr: a)", '"aftr" is no mark'),
        ("(require: test)", 'Did you mean "tests"'),
        ("(id: c) (id: d)", "more than one"),
        ("(id: A)", 'line 1 has the id "a" too'),
        ("(after: z)", 'no task has the id "z"'),
        ("(id: c, after: c)", "c after c"),
        ("(id: c, after: d)\n- [ ] Add d (id: d, after: a, c)", "c after d after c"),
    ],
)
def test_a_wrong_mark_is_refused_with_its_line(marks, problem):
    with pytest.raises(BadFile, match=f"q line 3: .*{problem}"):
        items(f"{PARENTS}- [ ] Add c {marks}\n")


def test_tasks_that_differ_only_in_their_marks_are_twins():
    with pytest.raises(BadFile, match="line 3: this repeats the task on line 1"):
        items(f"{PARENTS}- [ ] Add a (id: c)\n")


@pytest.mark.parametrize(
    ("parent", "state"),
    [
        ("- [x] Add a (id: a)", "done"),
        ("- [x] Add a\n  well (id: a) (after: gone)", "done"),
        ("- [ ] Add a (done) (id: a)", "done"),
        ("## Done\n- Add a (id: a)", "done"),
        ("- [-] Add a (id: a)", "left out"),
        ("## Later\n- [ ] Add a (id: a)", "left out"),
    ],
)
def test_a_parent_need_not_be_open(parent, state):
    assert [(item.id, item.state) for item in items(f"- [ ] Add b (after: a)\n{parent}\n")] == [
        ("a", state),
        (None, "open"),
    ]


@pytest.mark.parametrize(
    ("task", "standing"),
    [
        (None, "due"),
        (Task("T", status="active"), "due"),
        (Task("T", status="completed"), "built"),
        (Task("T", status="completed", undone=True), "undone"),
        (Task("T", status="declined"), "declined"),
        (Task("T", status="needs-review", needs="review", commit="c"), "built"),
        (Task("T", status="needs-review", needs="review"), "in review"),
        (Task("T", status="needs-review", needs="answer", commit="c"), "asking"),
        (Task("T", status="needs-review", commit="c"), "due"),
    ],
)
def test_standings(task, standing):
    assert standing_of(task, False, False) == standing and standing_of(task, True, False) == "running"
    assert standing_of(task, False, True) == ("failed" if standing == "due" else standing)


@pytest.mark.parametrize("seed", range(100))
def test_in_any_night_a_task_starts_exactly_when_its_parents_are_built(seed):
    chance, jobs = random.Random(seed), seed % 4 + 1
    keys = [str(number) for number in range(chance.randint(1, 25))]
    graph = {key: chance.sample(keys[:at], min(at, chance.randint(0, 3))) for at, key in enumerate(keys)}
    parents = {key: graph[key] for key in chance.sample(keys, len(keys))}
    schedule, now = Schedule(parents), dict.fromkeys(parents, "due")
    assert cycle(parents) == []

    def having(standing):
        return [key for key in now if now[key] == standing]

    def is_lost(key):
        return any(now[one] in ("failed", "undone") or (now[one] == "due" and is_lost(one)) for one in parents[key])

    while True:
        ready = [key for key in having("due") if all(now[parent] == "built" for parent in parents[key])]
        assert schedule.next() == next(iter(ready), None)
        if ready and len(having("running")) < jobs:
            key, standing = ready[0], "running"
        elif having("asking") and chance.random() < 0.4:
            key, standing = chance.choice(having("asking")), "due"
        elif having("built") and chance.random() < 0.05:
            key, standing = chance.choice(having("built")), "undone"
        elif having("running"):
            key, standing = chance.choice(having("running")), chance.choice(["built"] * 6 + ["failed", "asking"])
        else:
            break
        now[key] = standing
        schedule.standings[key] = standing
    obstacles = schedule.obstacles()
    assert {key: one.is_final for key, one in obstacles.items()} == {key: is_lost(key) for key in having("due")}
    assert all(now[one.key] == one.standing != "due" for one in obstacles.values())


@pytest.mark.parametrize(
    ("present", "written", "expected"),
    [
        ("2026-03-01 23:00", "07:00", "2026-03-02 07:00"),
        ("2026-03-01 01:00", "７：００", "2026-03-01 07:00"),
        ("2026-12-31 07:00", "7 AM", "2027-01-01 07:00"),
        ("2026-03-01 13:00", "12am", "2026-03-02 00:00"),
        ("2026-03-01 13:00", "7.30pm", "2026-03-01 19:30"),
    ],
)
def test_until_is_the_next_such_time(present, written, expected):
    assert next_time(datetime.fromisoformat(present), *parse_time_of_day(written)) == datetime.fromisoformat(expected)


@pytest.mark.parametrize("written", ["7", "24:00", "7:60", "13pm", "0am", "2h", ""])
def test_what_is_no_time_of_day_is_refused(written):
    with pytest.raises(ValueError, match="not a time of day"):
        parse_time_of_day(written)


def test_a_limit_is_reached_at_its_value():
    limits = QueueLimits(100, 0.8, 50)
    assert limit_reached(limits, 99, 49, 0.79) is None and limit_reached(QueueLimits(), 1e12, 10**9, 1e9) is None
    assert all(limit_reached(limits, *at) for at in ((100, 0, 0), (0, 50, 0), (0, 0, 0.7 + 0.1)))
