"""What runners print and report. The samples in reports/ came from the real programs, on a project of four tests."""

from pathlib import Path

import pytest

from hguard.rules.formats.junit import parse_reports
from hguard.rules.verdict.checks import ran_no_test, signs_in

REPORTS = Path(__file__).with_name("reports")
NONE = {
    "Ran 0 tests in 0.000s\n\nOK": "Ran 2 tests in 0.1s\n\nOK (skipped=1)",
    "Ran 2 tests in 0.000s\n\nOK (skipped=2)": "Ran 1 test in 0.1s\n\nOK",
    "=== 3 skipped in 0.01s ===": "=== 1 passed, 3 skipped in 0.01s ===",
    "No tests found, exiting with code 0": "Tests:       1 skipped, 2 passed, 3 total",
    "No test files found, exiting with code 0": "      Tests  \x1b[32m2 passed\x1b[39m (2)",
    "  0 passing (1ms)\r\n": "  10 passing (1ms)",
    "ℹ tests 0\nℹ pass 0\n": "# tests 1\n# pass 1",
    " 0 pass\n 0 fail": " 3 pass\n 0 fail",
    "?   \tx/a\t[no test files]": "ok  \tx/b\t0.002s",
    "ok  \tx/b\t0.002s [no tests to run]": "--- PASS: TestA (0.00s)",
    "test result: ok. 0 passed; 0 failed; 1 ignored": "test result: ok. 20 passed; 0 failed",
    "[INFO] No tests to run.": "[INFO] Tests run: 1, Failures: 0, Errors: 0, Skipped: 0",
    "> Task :a:test NO-SOURCE": "> Task :b:test",
    "0 examples, 0 failures": "2 examples, 0 failures, 1 pending",
    "2 examples, 0 failures, 2 pending": "4 runs, 4 assertions, 0 failures",
    "No tests executed!": "OK (1 test, 1 assertion)",
    "No tests were found!!!": "100% tests passed, 0 tests failed out of 3",
}


@pytest.mark.parametrize(("none", "some"), NONE.items())
def test_a_run_is_empty_if_a_runner_says_so_and_none_says_otherwise(none, some):
    assert ran_no_test(none) and not ran_no_test(some) and not ran_no_test(f"{none}\n{some}\n")


def test_a_linter_is_no_empty_run():
    assert not any(map(ran_no_test, ["", "All checks passed!", "Success: no issues found in 3 test files"]))


@pytest.mark.parametrize("path", sorted(REPORTS.glob("four-*")), ids=lambda path: path.name)
def test_each_runners_report_is_read(path):
    texts = {}
    tests = parse_reports([path.read_bytes()], "/project", {}, texts)
    results = [[r for t, r in tests.items() if name in t.lower()] for name in ("adds", "fails", "skips", "later")]
    assert results == [["passed"], ["failed"], ["skipped"], ["skipped"]]
    assert "wrong sum" in str(texts) and "/project" not in str(tests)


def go(*events):
    return "".join(f'{{"Action":"{action}","Package":"p","Test":"{test}"}}\n' for action, test in events).encode()


CASE = '<testcase classname="p" name="A">{}</testcase>'
TWICE = CASE.format("<failure/>") + CASE.format("")


@pytest.mark.parametrize(
    ("report", "tests"),
    [
        (go(("fail", "A"), ("fail", ""), ("pass", "A"), ("pass", "")), {"p::A": "flaky"}),
        (go(("pass", "A"), ("run", "B"), ("fail", "")), {"p::A": "passed", "p::B": "failed"}),
        (go(("fail", "")), {"p": "broken"}),
        (b"FAIL\tp [build failed]\n", {"p": "broken"}),
        (go(("skip", "")), {}),
        (f'<testsuite><property name="go.version"/>{TWICE}</testsuite>'.encode(), {"p::A": "flaky"}),
        (f"<testsuite>{TWICE}</testsuite>".encode(), {"p::A": "failed", "p::A (2)": "passed"}),
        (f"<testsuite>{CASE.format('<flakyFailure/>')}</testsuite>".encode(), {"p::A": "flaky"}),
        (b'<testsuite><testcase name="A" status="disabled"/></testsuite>', {"A": "skipped"}),
        (b'{"num":1,"testResults":[{"name":"a.js","status":"failed","assertionResults":[]}]}', {"a.js": "broken"}),
    ],
)
def test_reruns_crashes_and_files_that_do_not_load(report, tests):
    assert parse_reports([report], "/project") == tests


@pytest.mark.parametrize("report", [b'{"a', b'{"a": 1}', b'{"version":1}', b'{"num":1,"testResults":[1]}', b"FAIL\t"])
def test_bad_json_is_refused(report):
    with pytest.raises(ValueError, match="neither JUnit XML nor"):
        parse_reports([report], "/")


@pytest.mark.parametrize(
    ("output", "sign"),
    [
        ("Error 111 connecting to localhost:6379. Connection refused.", ("port", "6379")),
        ('connection to server at "127.0.0.1", port 5432 failed: Connection refused', ("port", "5432")),
        ('server on socket "/var/run/postgresql/.s.PGSQL.5432" failed', ("port", "5432")),
        ('psycopg2.OperationalError: could not translate host name "db" to address', ("port", "5432")),
        ("redis.exceptions.ConnectionError: Error -3 connecting to cache:6379.", ("port", "6379")),
        ('failed: FATAL:  database "shop" does not exist', ("database", 'database "shop"')),
        ("ImproperlyConfigured: Set the DATABASE_URL", ("variable", "DATABASE_URL")),
        ("dial tcp [::1]:3306: connect: connection refused", ("port", "3306")),
        ("Error: connect ECONNREFUSED ::1:8080", ("port", "8080")),
        ("Error: Cannot find module '@a/b'", ("package", "@a/b")),
        ("cannot load such file -- rack (LoadError)", ("package", "rack")),
        ("pluggy._manager.PluginValidationError: Plugin 'flake8' for hook 'a'", ("plugin", "flake8")),
        ("SKIPPED [1] No module named 'a'\nE   No module named 'b'", ("module", "b")),
        ("sh: 1: jest: not found", ("program", "jest")),
        ("Error: spawn ffmpeg ENOENT", ("program", "ffmpeg")),
        ("ENOENT: no such file or directory, open '/data/a.csv'", ("path", "/data/a.csv")),
        ("open /data/a.csv: no such file or directory", ("path", "/data/a.csv")),
    ],
)
def test_what_a_run_missed_is_found_in_its_output(output, sign):
    assert signs_in(output, ()) == [sign]


def test_djangos_first_test_is_read_after_an_unfinished_line():
    printed = b"""Running migrations:
  Applying shop.0001_initial...test_a (shop.tests.T.test_a) ... ok
test_b (shop.tests.T.test_b) ... ok

Ran 2 tests in 0.002s
"""
    assert parse_reports([printed], "/") == {"shop.tests.T::test_a": "passed", "shop.tests.T::test_b": "passed"}
