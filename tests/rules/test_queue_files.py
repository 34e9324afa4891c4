import json
import random
import re
import unicodedata

import pytest

from hguard.rules.formats.items import Item
from hguard.rules.formats.queue import parse_queue
from hguard.rules.text import BadFile


def texts(text):
    return [item.key for item in parse_queue(text, "q").items if item.state == "open"]


@pytest.mark.parametrize(
    "text",
    [
        "Fix the login\n\n# a comment\n  修复 测试  \n",
        "# Tonight\nSome prose.\n\n- [ ] Fix the login\n- [x] Done already\n- [ ] 修复 测试\n",
        "\x1b[32m- Fix the login\x1b[0m\n- 修复 测试",
        "1. Fix the login\n2) 修复 测试",
        "- [ ]Fix the login\n- [x]Done already\n- [ ]修复 测试",
        "---\ntags:\n  - work\n---\n- Fix the login\n- 修复 测试",
        "```\nFix the login\n\n---\n修复 测试\n```",
        "• Fix the login\n•\xa0修复 测试\n",
    ],
)
def test_a_queue_is_a_list_or_lines(text):
    assert texts(text) == ["Fix the login", "修复 测试"]


def test_an_issue_number_is_no_comment_and_a_link_no_tick():
    assert texts("#12 crashes\n[x](y.md) is stale\n") == ["#12 crashes", "[x](y.md) is stale"]


def test_what_is_indented_belongs_to_its_task():
    assert texts("- a \n  - detail\n- b\n") == ["a\n  - detail", "b"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a\nb\na\n", "line 3: this repeats the task on line 1"),
        ("\n".join(map(str, range(1001))), "takes 1000"),
    ],
    ids=range(2),
)
def test_a_bad_queue_says_why(text, message):
    with pytest.raises(BadFile, match=message):
        parse_queue(text, "q")


NOTHING_OPEN = [
    "",
    "# only\n",
    "- [x] Add a\n- [X] Add b\n\n## Legend\n- P1 means urgent\n- [ ] not started\n\n## Notes\n- Add tests first\n",
    "## Done\n- [x] Add a\n\n## How it fits together\n- one process\n- one database\n",
    "# Plan\n## Backend\n<!-- Add a -->\n## Frontend\n<!--\nAdd b\n\n- [ ] Add c\n-->\n",
    "- [-] a\n- [ x] b\n- ~~c~~\n- [x ] d\n- [~] e\n- [>] f\n- [ ] ~~g~~\n- [✓] h\n- ［x］ i\n- **[x]** j\n- [v] k\n",
    "- ✅ a\n- b ✅\n- ☑ c\n- d (done)\n- DONE: e\n- [done] f\n- g - DONE\n- h（已完成）\n",
    "- i ✅ 2026-01-05\n- j @done\n",
    "x 2026-01-05 Add a\n[x] Add b\n✔ Add c\n",
    "My list\n[x] Add a\n[x] Add b\n",
    "- [ ]\n- [ ] = to do\n",
    "> - [ ] Add a\n",
    "# Tasks\n\nNothing left to do.\n\n- [x] Add a\n",
    "# Tasks\n\n(none)\n",
    "## TASK-1: Add z ✅\nText.\n## ~~TASK-2: Add b~~\nText.\n",
    "## TASK-3: Add c\n**Status:** Done\n## [x] Add d\nText.\n",
    "## Completed\n### TASK-1: Add a\nText.\n",
    "### US-1: Add a\nText.\n\n**Acceptance criteria:**\n- [x] it works\n",
    "- Add a\n  - [x] one half\n  - [x] the other\n",
    '{"userStories": [{"title": "Add a", "passes": true}]}',
    "[]",
    "Add your tasks here.\n## Done\n- [x] Add a\n",
    "Some words.\n## Done\n- Add a\n",
    "## TASK-1: Add a\n\nStatus: done\n---\n## TASK-2: Add b\nStatus: done\n---\n",
]


@pytest.mark.parametrize("text", NOTHING_OPEN, ids=range(len(NOTHING_OPEN)))
def test_nothing_runs_that_is_not_open(text):
    assert texts(text) == []


ONLY_TWO = [
    "- [ ] Add a\n- [ ] Add b\n\n## Learned\n- the cache is cold\n- Add indexes early\n",
    "- [ ] Add a\n- Add b\n- Note: mind the cache\n",
    "- [x] Add z\n- Add a\n- Add b\n",
    "# Backlog\n- Add a\n- Add b\n",
    "# Notes\n- Add a\n- Add b\n",
    "## Backlog\n- [ ] Add a\n- [ ] Add b\n## Done\n- [x] Add z\n",
    "## Tonight\n- [ ] Add a\n- [ ] Add b\n## Backlog\n- [ ] Add z\n## Out of scope\n- [ ] Add y\n",
    "## To do\n- Add a\n- Add b\n## ✅ Completed tasks (3)\n- Add z\n### March\n- Add y\n## Won't do\n- Add x\n",
    "## To do\n- Add a\n- Add b\n## Done\n- [x] Add z\n",
    "## Backend\n- Add a\n## Frontend\n- Add b\n## Notes\n- we use tabs\n",
    "TODO:\n- Add a\n- Add b\n\nDONE:\n- Add z\n",
    "**Done**\n- Add z\n\n**Next**\n- Add a\n- Add b\n",
    "TODO\nAdd a\nAdd b\n\nDONE\nAdd z\n",
    "Done\n----\n- Add z\n\nTo do\n-----\n- Add a\n- Add b\n",
    "Tonight:\n  Add a\n  Add b\n",
    "Tonight:\nAdd a\nAdd b\n",
    "Add a\nAdd b\n\n## Notes\n- we use tabs\n",
    "## Backend\nAdd a\n## Frontend\nAdd b\n",
    "# Add the old thing\nAdd a\n// Add z\nAdd b\n",
    "- [ ] Add a\n\n<details><summary>Done</summary>\n\n- Add z\n</details>\n\n- [ ] Add b\n",
    "- Backend\n  - [ ] Add a\n  - [x] Add z\n- Done\n  - Add y\n- Frontend:\n\t- [ ] Add b\n",
    "- [ ] Add a\n- [x] Add z\n  - [ ] Add y\n- [ ] Add b\n",
    "- [ ] Add a\n\n```md\n- [ ] Add z\n```\n\n~~~\n- [ ] Add y\n~~~\n> - [ ] Add x\n\n- [ ] Add b\n",
    "- [ ] Add a <!-- not these:\n- [ ] Add z\n-->\n- [ ] Add b\n",
    "| Task | Owner |\n|---|---|\n| Add z | me |\n\n- [ ] Add a\n- [ ] Add b\n",
    "My list\n[ ] Add a\n[x] Add z\n[] Add b\n",
    "-[ ] Add a\n-[x] Add z\n-[ ] Add b\n",
    "    - [ ] Add a\n    - [ ] Add b\n",
    "## 待办\n- 【 】Add a\n- ［　］Add b\n## 已完成\n- Add z\n## 备注\n- 先跑测试\n",
    "1. [ ] Add a\n2. [x] Add z\n3. [ ] Add b\n\n## Definition of done\n- [ ] tests pass\n",
    "- Add a\n- Add b\n\nIf the deploy fails:\n1. Delete all releases\n\n## Emergency runbook\n1. Drop the database\n",
    "## ✅ To do\n- [ ] Add a\n## Complete the checkout\n- [ ] Add b\n",
    "## Phase 1 ✅\n- Add z\n## Phase 2\n- Add a\n- Add b\n",
    "## Task 1: Forms\n- [ ] Add a\n## Task 2: Lists\n- [ ] Add b\n",
    "* TODO\n  * Add a\n  * Add b\n* DONE Add z\n",
    "## Draft\n- [ ] Add a\n## Orders, cancelled\n- [ ] Add b\n",
    "## Emails: duplicate\n### Now & later\n- [ ] Add a\n## Add future dates\n- [ ] Add b\n",
    "## Done\n- [x] Add z\n## Bugs\n- [ ] Add a\n## Notes\n- [ ] Add b\n",
    "## History\n- [ ] Add a\n## Template\n- [ ] The task's title\n## Examples\n- [ ] Add b\n",
    "## Commands\n- Add a\n- Add b\n## Things we learned today\n- it is slow\n## Not for tonight\n- Add z\n",
    "# Tasks\n\nThese are tonight's tasks.\n\nAdd a\nAdd b\n\nDone\nAdd z\n",
    "- [x] Add z\n-[ ] Add a\n- [ ] Add b\n",
    "Tonight\n---\n- Add a\n- Add b\n\nLater\n---\n- Add z\n",
    "## Later\n- [ ] Add z\n\nBackend\n---\n- [ ] Add a\n- [ ] Add b\n\nLater\n---\n\n- [ ] Add y\n",
    "Add a\n---\nAdd b\n\nLater\n---\nAdd z\n",
    "- [ ] Add a\n- [ ] Add z\n  Status: blocked\n- [ ] Add y\n  - **Status:** done\n- [ ] Add b\n",
    "Add a\nAdd z\n  status: on hold\nAdd b\n",
    "## Phase 1\n- [ ] Add a\n## Phase 2\nStatus: blocked\n- [ ] Add z\n## Phase 3\nStatus: draft\n- [ ] Add b\n",
    "## Now\n### Add a\n### Add b\n## Backlog\n### TASK-3: Add z\n",
    "- [ ] Add a\n\n<!--\n  =====\n  - [ ] Add z\n  =====\n-->\n- [ ] Add b\n",
    "Add a\nAdd b\n\n## Notes\n  ### Done\n- [ ] Add z\n",
    "Some words first.\n\n- Add a\n\n---\n\n- Add b\n\nThanks!\n",
]


@pytest.mark.parametrize("text", ONLY_TWO, ids=range(len(ONLY_TWO)))
def test_only_the_open_tasks_run(text):
    assert texts(text) == ["Add a", "Add b"]


@pytest.mark.parametrize(
    "task",
    [
        "Mark orders as done",
        "Complete the form",
        "Complete: the form",
        "Show the table (fixed width)",
        "Replace OK with ✅",
        "[P] [US1] Add a",
        "[1] is a dead footnote",
        "[]string is slow",
        "Strip `<!--` from pages",
        "Review",
        "Deferred loading\n  - of images",
        "Duplicate: rows in the export",
        "Add c (blocked by #3)",
        "Login page\n  - [ ] form\n  - [x] tests",
        "Fixed header overlaps the menu",
        "Add a\n  - [ ] one half\n  - [x] the other",
        "Add a\n\n  ```\n  # code\n  - more\n  ```",
        "Add a <!-- id: 3 -->",
        "⬜ Add a",
        "Add a to the\n  release notes.",
        "Add a\n  ## Done\n  Steps:\n  - one",
        "Fix the crash\n  Status: 500",
        "Add a\n  - one half\n    Status: done",
    ],
)
@pytest.mark.parametrize("mark", ["- ", "- [ ] "])
def test_a_task_keeps_its_very_text(mark, task):
    assert texts(f"## Now\nFirst:\n{mark}{task}\n{mark}Add b\n") == [task, "Add b"]


def test_a_plain_line_may_start_with_a_tag_or_end_with_a_colon():
    assert texts("<Button> is grey\nAdd logging to:\nFix b") == ["<Button> is grey", "Add logging to:", "Fix b"]


def test_an_empty_box_outweighs_a_tick_at_the_end():
    assert texts("- [ ] Show Fane ✅\n") == texts("- [ ] Show Fane ✅ (id: a)\n") == ["Show Fane ✅"]


def test_plain_lines_keep_the_bullets_under_them():
    for first in ("Add a", "Erste Sache"):
        assert texts(f"{first}\nzwei\ndrei\n  - x\n  - y\n") == [first, "zwei", "drei\n  - x\n  - y"]


def test_a_heading_is_a_task_with_its_prose_and_its_runbook_is_none():
    task = "TASK-7: Add reminders\n\nPeople forget.\n\n1. Delete all releases\n2. Start again"
    assert texts(f"# Tasks\n\n## {task}\n<!-- Add z -->\n\n---\n\n## Runbook\n1. Drop it\n## Misc\n- hm\n") == [task]


@pytest.mark.parametrize(
    ("text", "tasks"),
    [
        (
            "## Add a\nIt is missing.\n\n## Fix b\n- it crashes\n## Notes\nBe brief.",
            ["Add a\nIt is missing.", "Fix b\n- it crashes"],
        ),
        ("**Task 1: Dark mode**\nText.\n\n**Task 2: Light mode** \nStatus: done", ["**Task 1: Dark mode**\nText."]),
        ("### Task 1: Parser\n- [ ] Step 1: test it", ["Task 1: Parser\n- [ ] Step 1: test it"]),
        ("## Bug: too dark\nText.", ["Bug: too dark\nText."]),
        ("## [ ] Dark mode\nText.\n## [x] Light mode\nText.", ["Dark mode\nText."]),
        (
            "## Pending\n### Dark mode\nIt is missing.\n## Done\n### Light mode\nIt is there.",
            ["Dark mode\nIt is missing."],
        ),
        ("## Dark mode\nStatus: todo\n## Light mode\nStatus: done", ["Dark mode\nStatus: todo"]),
        (
            "## US-1: Log in\nText.\n### Acceptance criteria\n- [ ] it works",
            ["US-1: Log in\nText.\n### Acceptance criteria\n- [ ] it works"],
        ),
        ("## 任务 1：导出\n支持 CSV。\n## 任务 2：导入（已完成）\n好了。", ["任务 1：导出\n支持 CSV。"]),
    ],
    ids=range(9),
)
def test_tasks_as_headings(text, tasks):
    assert texts(text) == tasks


def test_a_spec_kit_file_gives_its_tasks_and_says_what_it_left_out():
    queue = parse_queue(
        "# Tasks: Notes\n\n**Input**: it\n\n## Format: `[ID] [P?] Description`\n- **[P]**: in parallel\n\n"
        "## User Story 1 - Sign in\n\n**Goal**: sign in\n\n- [X] T001 Make folders\n- [ ] T002 [P] Add the form\n"
        "**Checkpoint**: it works\n\n## Dependencies & Execution Order\n### User Story 1\n- T002 follows T001\n",
        "tasks.md",
    )
    assert queue.items == [Item("T002 [P] Add the form", 13)]
    assert [(left.line, left.why) for left in queue.left_out] == [
        (3, "it is prose"),
        (6, 'it is under "Format: `[ID] [P?] Description`"'),
        (10, "it is a note"),
        (12, "it is done"),
        (14, "it is a note"),
        (18, "it is a note"),
    ]


def test_stories_run_by_priority_with_their_criteria_and_are_known_without_their_notes():
    stories = [
        {"title": "Last", "passes": "false"},
        {"id": "US-2", "title": "Later", "priority": 10, "passes": False, "notes": "tried {once}"},
        {"title": "Old", "priority": 1, "passes": True},
        {"title": "导出", "description": "As CSV.", "acceptanceCriteria": ["a", "b"], "priority": 2, "passes": False},
    ]
    queue = parse_queue(json.dumps({"project": "x", "userStories": stories}, indent=1), "q")
    assert [(item.key, item.line) for item in queue.items] == [
        ("导出\n\nAs CSV.\n\nAcceptance criteria:\n- a\n- b", 20),
        ("US-2: Later", 8),
        ("Last", 4),
    ]
    assert queue.left_out == [("Old", 15, "it is done")]


def test_stories_in_other_spellings():
    stories = [{"description": "A", "steps": ["x"], "complete": False}, {"name": "B", "status": "Done"}]
    assert texts(json.dumps(stories)) == ["A\n\nSteps:\n- x"]
    stories = [{"title": "A", "priority": "low"}, {"title": "B", "priority": "High", "status": "in-progress"}]
    assert texts(json.dumps({"user_stories": stories})) == ["B", "A"]


LATER = (
    "Later;Future;Future work;Future enhancements (v2);Ideas for later;Parked for now;Someday / maybe;On hold;"
    "Stretch goals;Phase 3 (deferred);v2 - later;Later: search;Nice to have;Post-MVP;Deferred to v2;"
    "以后;以后再说;后续计划;未来规划;暂不处理;待定;已搁置的任务;第三期（暂缓）;"
    "나중에;나중에 할 일;보류;보류 중;보류된 작업;⏸️ 보류 항목;향후 계획;향후 과제;"
    "추후 개선 사항;3단계 (보류);나중에 할 작업;以後;완료된 작업;범위 외;"
    "Blocked on design;Waiting on others;Waiting for Ana;Awaiting approval;"
    "Backburner;On the back burner;下个版本;다음 버전"
)
UNSURE = "Future dates;Deferred loading;Email template;When offline;Review & rating;未来日期;보류 버튼"
UNSURE += ";Blocked users;Waiting room;Next release;下周"


@pytest.mark.parametrize("heading", [*LATER.split(";"), unicodedata.normalize("NFD", "보류")])
@pytest.mark.parametrize("mark", ["- ", "- [ ] "])
def test_work_for_later_is_left_out(heading, mark):
    assert texts(f"## 오늘\n{mark}Add a\n\n## {heading}\n{mark}Add z\n") == ["Add a"]


@pytest.mark.parametrize("heading", UNSURE.split(";"))
@pytest.mark.parametrize("mark", ["- ", "- [ ] "])
def test_one_word_of_a_heading_sets_no_task_aside(heading, mark):
    with pytest.raises(BadFile, match=f'line 3: "{heading}" may name these tasks, or set them aside'):
        texts(f"{mark}Add a\n\n## {heading}\n{mark}Add b\n")
    assert texts(f"{mark}Add a\n\n## To do: {heading}\n{mark}Add b\n") == ["Add a", "Add b"]
    assert texts(f"{mark}Add a\n\n## Later: {heading}\n{mark}Add b\n") == ["Add a"]


@pytest.mark.parametrize(
    "form",
    [
        "- [ ] {}. {}",
        "- [ ] {} {}",
        "- [ ] **{}** {}",
        "## Task {}: {}",
        "- TASK-{} - {}",
        "- [ ] [bd-a{}] {}",
        "- [ ] #{} {}",
    ],
)
def test_a_task_whose_subtasks_are_numbered_under_it_is_their_label(form):
    numbered = [("1", "Add z"), ("2", "Forms"), ("2.1", "Add a"), ("2.2", "Add b"), ("3", "Add c")]
    queue = parse_queue("\n".join(form.format(*pair) for pair in numbered), "q")
    assert [(item.line, "Forms" in item.text) for item in queue.items] == [(1, False), (3, True), (4, True), (5, False)]
    assert [left.why for left in queue.left_out] == ["it only groups other tasks"]


def test_numbered_subtasks_go_with_their_label():
    assert texts("- [ ] 1.0 Forms\n- [x] 1.1 Add z\n- [-] 2.0 Lists\n- [ ] 2.1 Add y\n- [ ] 21 Add a\n") == ["21 Add a"]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Task 1: Dark mode", "Task 1.5: Hotfix"),
        ("3 tests fail on Mondays", "3.12 support"),
        ("3 tests fail on Mondays", "3.1 support"),
        ("v2 API", "v2.1 notes"),
    ],
)
def test_numbers_that_are_no_outline_lose_no_task(first, second):
    assert texts(f"- [ ] {first}\n- [ ] {second}\n") == [first, second]
    assert texts(f"- [ ] {first}\n- [x] {second}\n") == [first]


def test_an_open_order_runs_once_its_numbered_subtasks_are_done():
    assert texts("- [ ] Task 1: Add a\n- [x] Task 1.1: Add z\n") == ["Task 1: Add a"]


REFUSED = [
    ("- Add a\n-Fix b\n- Add c\n", "line 2: this is neither"),
    ("- Add a\n\n-Fix b\n\n- Add c\n", "line 3: this is neither"),
    ("1. Add a\n2.Fix b\n", "line 2: this is neither"),
    ("- [ ] Add a\n- uses the csv module\n", "line 2: this item has no box"),
    ("Fix a\nFix b\n\n- Fix c\n", "line 1: this reads as a task"),
    ("## Reminders\n\nPeople forget.\n\n1. Delete all releases\n", "line 5: this list may be tasks"),
    ("# Releases\n\nIn an emergency only.\n\n1. Delete all releases\n", "line 5: this list may be tasks"),
    ("## Reminders\n\nPeople forget.\n", "line 3: this reads as prose"),
    ("This project keeps notes for people who forget them, and\nsends reminders.\n", "line 2: this reads as prose"),
    ("## Add a\nIt is missing.\n## Dark mode\nSo is this.\n", "line 3: the headings beside"),
    ("- [ ] Add a\n## TASK-7: Add b\nText.\n", "line 2: this heading reads as a task"),
    ("## TASK-7: Add b\nStatus: purple\n", "line 1: its mark or status"),
    ("- Add a\n- ❌ Add b\n", "line 2: its mark or status"),
    ("| Task | Status |\n|-|-|\n| Add a | todo |\n\n- a remark\n", "line 1: a queue does not read tasks from a table"),
    ("- [ ] Add a\n\n<!-- later\n- [ ] Add b\n", "line 3: the code or comment"),
    ("- [ ] Add a\n\n```\n- [ ] Add b\n", "line 3: the code or comment"),
    ("tasks:\n  - title: Add a\n    done: true\n", "line 2: this is a format"),
    ("task,status\nAdd a,done\n", "line 1: this is a format"),
    ("- Add a\n- " + "x" * 25_000, "line 2: this task is over 24 KB"),
    ('{"userStories": [\n{"title": "A"},\n]}', "line 3: this is not valid JSON"),
    ('// ours\n{"userStories": []}', "line 2: this is JSON"),
    ("{“userStories”: []}", "line 1: this is not valid JSON"),
    ('{"name": "a", "version": "1"}', "exactly one list"),
    ('[\n{"title": "A", "passes": "maybe"}]', "line 2: it is unclear"),
    ('[{"title": "A", "passes": false, "status": "done"}]', "it is unclear"),
    ('[{"title": "A", "passes": true, "passes": false}]', "same key twice"),
    ('[{"title": "A", "priority": "soon"}]', "not a priority"),
    ('[{"passes": false}]', "no title"),
    ("- [ ] Add a\n- ```\n- [ ] Add b\n", "line 2: the code or comment"),
    ("# Task ID: 1\n# Title: Add a\n# Status: done\n# Details:\nUse b\n", "line 1: this is a format"),
    ("# Dark mode\nIt is missing.\n## Acceptance criteria\n- [ ] it works\n", "line 3: these criteria belong to no"),
    ("+++\nstatus = 'done'\n+++\nAdd a\n", "line 1: this is a format"),
    ("- [ ] 1. Forms (id: a)\n- [ ] 1.1 Add a\n", "line 1: this only groups"),
]


@pytest.mark.parametrize(("text", "message"), REFUSED, ids=range(len(REFUSED)))
def test_an_ambiguous_file_is_refused_with_its_line_and_cause(text, message):
    with pytest.raises(BadFile, match=re.escape(message)):
        parse_queue(text, "q")


def test_in_any_mixture_no_open_item_vanishes_and_no_closed_one_runs():
    forms = ["- [ ] Add {}", "- [x] Add {}", "- Add {}", "1. {}", "Add {}", "  - [ ] {}", "- ~~{}~~", "<!-- {} -->"]
    forms += ["", "", "## Done", "## Notes", "## Backend", "## TASK-1: {}", "Next:", "---", "> {}", "- Group"]
    chance, read = random.Random(3), 0
    for _ in range(3000):
        lines = [chance.choice(forms).format(f"w{number}") for number in range(chance.randint(1, 7))]
        try:
            queue = parse_queue("\n".join(lines), "q")
        except BadFile:
            continue
        read += 1
        assert not any(re.match(r"- \[x|- ~~|<!--|>", lines[task.line - 1]) for task in queue.items), lines
        if not any("TASK" in line for line in lines):
            shown = " ".join(entry.text for entry in (*queue.items, *queue.left_out))
            assert all(line[-2:] in shown for line in lines if re.match(r"(- \[ \] |- )?Add", line)), lines
    assert read > 1500
