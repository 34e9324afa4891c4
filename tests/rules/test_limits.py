"""Past a limit comes a refusal that names it. Within it, a file that once cost minutes or gigabytes is read."""

import json
import tracemalloc

import pytest

from hguard.rules.formats.items import Item
from hguard.rules.formats.junit import parse_reports
from hguard.rules.formats.queue import parse_queue
from hguard.rules.formats.state_table import parse_kept_state
from hguard.rules.text import BadFile


@pytest.mark.parametrize(
    ("piece", "count", "message"),
    [
        (b"<a/>", 8_000_000, "1,000,000 elements"),
        (b"<testsuite>", 101, "100 levels"),
        (b'<testsuite name="' + b"a" * 2**20 + b'">' + b"<testcase/>" * 200 + b"</testsuite>", 1, "names take more"),
        (b"<a " + b"".join(b'a%d="" ' % number for number in range(2000)) + b"/>", 1, "not JUnit"),
    ],
    ids=range(4),
)
def test_a_report_past_a_limit_is_refused(piece, count, message):
    with pytest.raises(ValueError, match=message):
        parse_reports([b"<testsuite>" + piece * count + b"</testsuite>"], "/")


def test_a_report_is_read_without_building_its_tree():
    case = b'<testcase name="a">' + b"<system-out>x</system-out>" * 50_000 + b"<failure/></testcase>"
    report = b"<!DOCTYPE testsuite><testsuite>" + case + b'<testcase name="b" status="disabled"/></testsuite>'
    tracemalloc.start()
    try:
        assert parse_reports([report], "/") == {"a": "failed", "b": "skipped"}
        assert tracemalloc.get_traced_memory()[1] < 3 * len(report)
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("text", "message"),
    [("- a\n" * 250_000, "50,000 lines"), ('{"a":' * 200_000, "nested too deeply"), ("- " * 500_000 + "a", "24 KB")],
    ids=range(3),
)
def test_a_queue_past_a_limit_is_refused(text, message):
    with pytest.raises(BadFile, match=message):
        parse_queue(text, "q")


def test_a_large_label_is_not_copied_into_each_of_its_tasks():
    parts = [{"title": str(number), "parent": 1} for number in range(900)]
    tracemalloc.start()
    try:
        for text in (
            f"- 1 {'a' * 99_000}\n" + "- 1.1 a\n" * 900,
            json.dumps([{"id": 1, "title": "a" * 99_000}, *parts]),
        ):
            with pytest.raises(BadFile, match="24 KB"):
                parse_queue(text, "q")
        assert tracemalloc.get_traced_memory()[1] < 20_000_000
    finally:
        tracemalloc.stop()


def test_markdown_that_is_quadratic_for_commonmark_is_read():
    assert parse_queue("> # a\nb.\n" * 24_000 + "\n- [ ] Add a\n", "q").items == [Item("Add a", 48_002)]


def test_a_kept_table_past_its_limit_is_refused():
    with pytest.raises(BadFile, match="50,000 lines"):
        parse_kept_state("task|status|violations\n" + "a|b\n" * 1_000_000)
