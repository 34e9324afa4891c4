from datetime import UTC, datetime, timedelta, timezone

import pytest

from hguard.rules.formats.state_table import KeptTask, parse_kept_state
from hguard.rules.text import BadFile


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


def kept(status="done", time="", violations="0"):
    return parse_kept_state(f"|Task|Status|Last update|Violations|\n|T-1|{status}|{time}|{violations}|\n")[0]


@pytest.mark.parametrize(
    ("meaning", "statuses"),
    [
        (
            "completed",
            "✅;✅ Complete and checked;COMPLETED_LOCAL;✔️;[x];**Done**;Done (2026-01-05);done, no issues;"
            "100%;☑ OK;Merged;"
            "All done;✅ 2026-01-05;Done (12/12);已完成;✅ 完成;完了;완료;ＤＯＮＥ;🟢 Finished;"
            ":white_check_mark:;Done 1/5/2026",
        ),
        (
            "incomplete",
            "not complete;NOT_COMPLETED;incomplete;Not done;isn't done;undone;almost done;"
            "partially complete;80% complete;"
            "done?;❌ Done;~~done~~;Done except tests;to be done;complete (3/5);✅ not yet;"
            "✅ Started;✅ Ready;design done;"
            "Complete the form;done, needs review;未完成;没完成;部分完成;完成中;"
            "미완료;[ ];🚧;blocked;;COMPLETED_WITH_FAILURES",
        ),
        ("declined", "Cancelled;❌ cancelled by Ana;won't fix;WONTFIX;已取消;superseded by T-9"),
    ],
)
def test_a_status_is_read_as_people_write_it(meaning, statuses):
    assert {status: kept(status).status for status in statuses.split(";")} == dict.fromkeys(
        statuses.split(";"), meaning
    )


def test_a_time_keeps_its_half_of_the_day_and_its_zone():
    assert kept(time="2026-07-07 2:25 PM").time == datetime(2026, 7, 7, 14, 25)
    assert kept(time="2026-07-07 12:25 am").time == datetime(2026, 7, 7, 0, 25)
    assert kept(time="2026-07-07T14:25:09Z").time == datetime(2026, 7, 7, 14, 25, tzinfo=UTC)
    assert kept(time="2026-07-07 14:25 +08:00").time.tzinfo == timezone(timedelta(hours=8))
    assert kept(time="07/07/2026").time is None


def test_no_violations_may_be_written_in_words_but_a_negative_count_is_refused():
    assert [kept(violations=word).violations for word in ("", "—", "none", "N/A")] == [0, 0, 0, 0]
    with pytest.raises(BadFile, match="not a number"):
        kept(violations="-2")


@pytest.mark.parametrize("around", ["```\n{}\n```", "<!--\n{}\n-->"])
def test_an_example_table_is_not_imported(around):
    assert parse_kept_state(around.format("task|status|violations\nT-1|done|0")) == []
