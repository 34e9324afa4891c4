"""Tasks as trackers export them. The samples are made up, in the shapes that each tracker writes."""

import json
import re

import pytest

from hguard.rules.formats.items import known_by
from hguard.rules.formats.queue import parse_queue
from hguard.rules.text import BadFile


def read(value):
    return parse_queue(value if isinstance(value, str) else json.dumps(value, indent=1), "q")


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def runs(value):
    """Each open task's first line, in order, with the ids that it waits for."""
    return [(item.text.split("\n")[0], *item.after) for item in read(value).items if item.state == "open"]


@pytest.mark.parametrize(
    "closed",
    [
        {"state": "CLOSED"},
        {"state": "closed", "state_reason": "not_planned"},
        {"closed": True},
        {"isCompleted": True},
        {"completed": "2026-01-05"},
        {"closedAt": "2026-01-05T10:00:00Z"},
        {"state": {"name": "Canceled"}},
        {"state": "open", "pull_request": {"url": "x"}},
    ],
)
def test_of_githubs_issues_only_the_open_one_runs_and_whole(closed):
    issue = {"body": "It crashes.\r\n\r\n- [ ] on Mondays", "number": 12, "state": "OPEN", "title": "Fix the export"}
    queue = read([issue, {"body": "Old.", "number": 9, "title": "Add the import", **closed}])
    assert [item.text for item in queue.items] == ["#12: Fix the export\n\nIt crashes.\n\n- [ ] on Mondays"]
    assert [left.text for left in queue.left_out] == ["#9: Add the import"]


def test_an_issue_waits_for_those_that_block_it():
    blockers = {"nodes": [{"number": 4, "state": "OPEN"}, {"number": 1, "state": "CLOSED"}]}
    issues = [{"number": 3, "title": "Child", "blockedBy": blockers}, {"number": 4, "title": "Parent"}]
    assert runs(issues) == [("#4: Parent",), ("#3: Child", "4")]


def test_an_issues_words_are_no_marks():
    (item,) = read({"number": 1, "title": "Fix a (require: checks)", "body": "See (after: b) and (id: 3)."}).items
    assert (item.require, item.after, item.id) == (None, (), None) and "(after: b)" in item.text


def test_no_field_is_dropped_and_one_that_changes_makes_no_new_task():
    more = {"testStrategy": "ONE", "labels": [{"name": "TWO"}], "odd": {"deep": [["THREE"]]}, "notes": "FOUR"}
    more |= {"steps": [{"text": "FIVE", "hint": "SIX"}], "description": {"type": "SEVEN"}, "estimate": 88}
    (item,) = read([{"title": "Add a", **more}]).items
    assert all(word in item.text for word in "ONE TWO THREE FOUR FIVE SIX SEVEN 88".split())
    (later,) = read([{"title": "Add a", **more, "notes": "tried once", "status": "in-progress"}]).items
    assert known_by(later.text) == known_by(item.text) and later.text != item.text


TASK_MASTER = [
    {"id": 1, "title": "Child", "status": "pending", "priority": "high", "dependencies": [2, "3.1"]},
    {"id": 2, "title": "Parent", "status": "in-progress", "priority": "low", "dependencies": ["4"]},
    {"id": 3, "title": "Other", "dependencies": [], "subtasks": [{"id": 1, "title": "Half", "dependencies": [9]}]},
    {"id": 4, "title": "Old", "status": "done", "dependencies": [77]},
    {"id": 5, "title": "Parked", "status": "deferred", "dependencies": []},
]


@pytest.mark.parametrize(
    "file",
    [
        {"tasks": TASK_MASTER},
        {"tasks": [{**task, "id": str(task["id"])} for task in TASK_MASTER]},
        {"tasks": [{**task, "id": float(task["id"])} for task in TASK_MASTER]},
        {"master": {"tasks": TASK_MASTER, "metadata": {"created": "2026"}}},
        {"master": {"tasks": []}, "feature-x": {"tasks": TASK_MASTER}},
    ],
)
def test_task_masters_parents_run_first(file):
    assert runs(file) == [("Parent", "4"), ("Other",), ("Child", "2", "3")]
    assert "Half" in next(item.text for item in read(file).items if item.id == "3")
    assert [(item.id, item.state) for item in read(file).items if item.state != "open"] == [("4", "done")]


def bead(id, title, *links, status="open", kind="task"):
    dependencies = [{"issue_id": id, "depends_on_id": other, "type": how} for how, other in links]
    return {"id": id, "title": title, "status": status, "issue_type": kind, "dependencies": dependencies}


def test_beads_are_read_with_their_kinds_of_link():
    file = lines(
        bead("bd-1", "Last", ("blocks", "bd-2"), ("related", "elsewhere")),
        bead("bd-2", "Epic", ("blocks", "bd-4"), kind="epic"),
        bead("bd-2.1", "Part", ("parent-child", "bd-2")),
        bead("bd-4", "First", ("discovered-from", "bd-1")),
        bead("bd-5", "Gone", status="tombstone"),
        bead("bd-6", "Parked epic", status="deferred", kind="epic"),
        bead("bd-7", "Its part", ("parent-child", "bd-6")),
    )
    assert runs(file) == [("bd-4: First",), ("bd-2.1: Part", "bd-4"), ("bd-1: Last", "bd-2", "bd-2.1")]
    assert [left.line for left in read(file).left_out] == [2, 5, 6, 7]
    assert "part of: bd-2: Epic" in next(item.text for item in read(file).items if item.id == "bd-2.1")
    assert runs(lines(bead("bd-4", "Alone"))) == [("bd-4: Alone",)]


def card(id, status, more=""):
    return (
        f"---\nid: {id}\ntitle: 'Dark mode: {id}'\nstatus: {status}\nassignee: @ana\n{more}---\n\n## Description\n\n"
        "<!-- SECTION:BEGIN -->\nIt is missing.\n\n## Acceptance Criteria\n- [ ] #1 It is dark\n"
    )


@pytest.mark.parametrize(
    "text",
    [
        card("task-1", "To Do", "dependencies:\n  - task-0\n"),
        "---\nstatus: open\n---\nIt is missing.\n## Acceptance criteria\n- [ ] It is dark\n",
    ],
)
def test_one_task_under_front_matter_is_refused_with_a_fix_that_works(text):
    with pytest.raises(BadFile, match=re.escape('put a line "# [ ] TITLE" in its place')):
        read(text)
    (item,) = read("# [ ] Dark mode" + text.split("---")[2]).items
    assert all(words in item.text for words in ("Dark mode", "It is missing.", "It is dark"))


@pytest.mark.parametrize("state", ["status: Done", '\nstatus: "Won\'t Do"', "done: true", "Status: On hold"])
def test_a_state_in_front_matter_closes_the_whole_file(state):
    queue = read(f"---\n{state}\n---\n- [ ] Add a\n")
    assert not queue.items and len(queue.left_out) == 1


@pytest.mark.parametrize(
    "front",
    [
        "title: Plan\nstatus: active",
        "id: 202601051200\nstatus: active",
        "status: draft",
        "status: approved",
        "completed: 2\ntotal: 4",
        "title: Plan: phase 2\nstatus: in progress\ncreated: {{date}}",
    ],
)
@pytest.mark.parametrize(
    "body",
    [
        "Some words.\n\n- [ ] Add a\n- [x] Add z\n- [ ] Add b\n\n## Later\n- [ ] Add y\n",
        "- [ ] Add a\n- [ ] Add b\n\n## Definition of done\n- [ ] tests pass\n",
        "Some words.\n\n- Add a\n- Add z (done)\n- Add b\n\n## Later\n- Add y\n",
        "## T-1: Add a\nText.\n## T-2: Add z\nStatus: done\n## T-3: Add b\n### Description\nText.\n",
        "Add a\nDONE: Add z\nAdd b\n",
    ],
)
def test_a_list_under_front_matter_stays_a_list(front, body):
    assert [title[-5:] for (title,) in runs(f"---\n{front}\n---\n{body}")] == ["Add a", "Add b"]


def test_a_finished_list_under_front_matter_runs_nothing():
    assert runs("---\nid: 7\nstatus: active\n---\n- [x] Add a\n\n## Later\n- [ ] Drop the database\n") == []


@pytest.mark.parametrize("key", ["name", "issue_id", "title"])
@pytest.mark.parametrize("between", ["", "\n"])
def test_joined_files_are_refused_but_an_example_in_code_is_none(key, between):
    first, second = f"---\n{key}: a\nstatus: closed\n---\nOld.", f"---\n{key}: b\n---\nIt is dark.\n"
    with pytest.raises(BadFile, match="joins several files"):
        read(first + between + second)
    assert len(runs(f"---\nstatus: open\n---\n- [ ] Add a\n\n```\n{second}```\n")) == 1


def test_dependencies_leave_a_tasks_marks_on():
    tasks = [{"id": 1, "title": "B (after: 2) (require: tests)", "dependencies": []}, {"id": 2, "title": "A"}]
    assert runs(tasks) == [("A",), ("B", "2")] and read(tasks).items[1].require == "tests"


@pytest.mark.parametrize("key", ["subject", "content", "summary"])
def test_a_title_by_another_name_comes_before_the_description(key):
    assert read([{"description": "As CSV.", key: "Export"}]).items[0].text == "Export\n\nAs CSV."


@pytest.mark.parametrize(
    ("file", "message"),
    [
        ({"master": {"tasks": TASK_MASTER}, "x": {"tasks": TASK_MASTER}}, "tasks under master and x"),
        (TASK_MASTER[:3], 'depends on "4", which is not in the file'),
        ([*TASK_MASTER, {"id": 2, "title": "Twin"}], 'both have the id "2"'),
        (lines(bead("a", "A", ("blocks", "b")), bead("b", "B", ("blocks", "a"))), "wait for each other"),
        (lines(bead("a", "A"), bead("b", "B")) + '{"title": "C",}\n', "line 3: this is not valid JSON"),
        ("---\ntodos:\n  - {content: Add z, status: completed}\n---\n- src/a.py\n", "line 1: this is a format"),
        ([{"title": "A", "status": "Purple"}], 'Its status is "Purple"'),
        (card("task-1", "To Do") + "## Later\n- [ ] Add z\n", "line 1: this may be one task, or a list"),
        ("---\nstatus: open\n---\nThe export crashes.\n\n- on Mondays\n", "line 1: this may be one task, or a list"),
    ],
    ids=range(9),
)
def test_what_cannot_be_understood_is_refused(file, message):
    with pytest.raises(BadFile, match=re.escape(message)):
        read(file)
