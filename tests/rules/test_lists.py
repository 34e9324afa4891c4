from datetime import datetime

import pytest

from hguard.rules.formats.queue import parse_queue
from hguard.rules.formats.state_table import KeptTask, parse_kept_state
from hguard.rules.text import BadFile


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
    assert parse_queue(text, "q") == ["Fix the login", "修复 测试"]


def test_an_issue_number_is_no_comment_and_a_link_no_tick():
    assert parse_queue("#12 crashes\n[x](y.md) is stale\n", "q") == ["#12 crashes", "[x](y.md) is stale"]


def test_what_is_indented_belongs_to_its_task():
    assert parse_queue("- a \n  - detail\n- b\n", "q") == ["a\n  - detail", "b"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# only\n", "holds no task"),
        ("a\nb\na\n", "line 3: this repeats the task on line 1"),
        ("\n".join(map(str, range(1001))), "takes 1000"),
        ("- [x] a\n-[ ] b\n", "line 2: this is neither an item nor indented"),
    ],
    ids=range(4),
)
def test_a_bad_queue_says_why(text, message):
    with pytest.raises(BadFile, match=message):
        parse_queue(text, "q")


@pytest.mark.parametrize(
    "text",
    [
        "# 状态\n\n| 任务 | 状态 | 最后执行 | 违规数 |\n|---|---|---|---|\n"
        "| T-042 | incomplete | 2026-07-07 14:25 | 2 |\n",
        "Task | Status | Last update | Violations\nT-042 | incomplete | 2026-07-07 14:25 | 2\n"
        "\n\nOther | table\nx | y\n",
        "| **VIOLATIONS** | task | last run | status |\n|:-:|-|-|-|\n| 2 | `t-42` | 2026/7/7 14:25 | ❌ 未完成 |",
    ],
)
def test_a_hand_kept_table_is_read(text):
    assert parse_kept_state(text) == [KeptTask(42, "", "incomplete", datetime(2026, 7, 7, 14, 25), 2)]


def test_other_tables_are_not_ours_and_a_bad_count_is_not_guessed():
    assert parse_kept_state("| Task | Status | Owner |\n|-|-|-|\n| Paint | done | me |\n") == []
    with pytest.raises(BadFile, match='line 2: "some" is not a number'):
        parse_kept_state("task|status|violations\nT-1|done|some")
