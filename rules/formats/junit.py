"""JUnit XML, as written by pytest, node --test, vitest, jest, mocha, bun, gotestsum, nextest, Maven and PHPUnit."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from sys import getsizeof
from typing import Any
from xml.etree.ElementTree import Element, ParseError, XMLPullParser

from .runner_reports import Case, json_cases, printed_cases
from .runner_reports import Result as Result

MAX_REPORT_BYTES = 32 * 1024 * 1024
MAX_TESTS = 400_000
MAX_ELEMENTS = 1_000_000
MAX_DEPTH = 100
_MOST_ID_BYTES = 96 * 1024 * 1024  # a suite's name is part of each of its tests' ids
_MOST_NAMES = 1000  # of tags and attributes
_MOST_TOLD, _MOST_TEXT = 20, 30_000  # failures, and characters of each
_CHUNK = 128 * 1024  # Expat reads an unfinished tag again with each one
_OUTCOMES = ("failure", "error", "skipped", "flakyFailure", "flakyError")
_SUITES = ("testsuites", "testsuite")
# Expat builds all of a tag's attributes before anything can count them.
_CROWDED_TAG = re.compile(rb"""<[^\s<>]++(?:\s++[^\s=<>]++\s*+=\s*+(?:"[^"<]*+"|'[^'<]*+')){1000}""")
_FILE_NAME = re.compile(r"\S*\.[cm]?[jt]sx?|/.*\.[cm]?[jt]sx?|TestMain|Test suite failed to run.*", re.DOTALL)


def parse_reports(
    reports: Iterable[bytes], root: str, messages: dict[str, str] | None = None, texts: dict[str, str] | None = None
) -> dict[str, Result]:
    """Each test's result, by an id that does not depend on `root`, where the tests ran. Raises ValueError.

    `messages` gains how each failure begins, and `texts` what is said of the first few.
    """
    tests: dict[str, Result] = {}
    seen: Counter[str] = Counter()
    counts: Counter[str] = Counter()  # of all the reports together
    room = _MOST_ID_BYTES
    for report in reports:
        for case in _cases(report, counts):
            test = case.test.replace(f"{root}/", "")
            if case.is_rerun and tests.get(test) == "failed" and case.result == "passed":
                tests[test] = "flaky"
                continue
            if case.is_rerun and tests.get(test) == case.result:
                continue
            seen[test] += 1
            if (room := room - getsizeof(test)) < 0:
                raise ValueError(f"its tests' names take more than {_MOST_ID_BYTES >> 20} MB")
            tests[test := test if seen[test] == 1 else f"{test} ({seen[test]})"] = case.result
            if messages is not None and case.result == "failed":
                messages[test] = case.message[:200]
            if texts is not None and case.result in ("failed", "broken") and len(texts) < _MOST_TOLD:
                texts[test] = case.text[:_MOST_TEXT]
    return tests


def _cases(report: bytes, counts: Counter[str]) -> Iterable[Case]:
    if report.startswith((b'{"', b"FAIL\t")):
        return json_cases(report)
    is_xml = b"<" in report[:8] and b"testsuite" in report.replace(b"\0", b"")
    return printed if not is_xml and (printed := printed_cases(report)) is not None else _xml_cases(report, counts)


def _xml_cases(report: bytes, counts: Counter[str]) -> Iterator[Case]:
    is_go = b'<property name="go.version"' in report  # where names are unique, so a second one is a rerun
    for suites, case in _test_cases(report, counts):
        name = case.get("name", "")
        # Node gives every case the class "test"; there, only the suites tell cases apart.
        groups = suites if case.get("classname", "test") == "test" else []
        test = "::".join(dict.fromkeys(filter(None, (*groups, case.get("classname"), name))))
        problem, skipped = next(iter(case.findall("failure") or case.findall("error")), None), case.find("skipped")
        if skipped is not None and (problem is None or skipped.get("type") == "todo"):
            yield Case(test, "skipped", is_rerun=is_go)
        elif problem is not None:
            is_broken = problem.get("message") == "collection failure" or _FILE_NAME.fullmatch(name)
            message = f"{problem.get('type', '')} {problem.get('message', '')}".strip()
            text = (problem.text or message)[:_MOST_TEXT]
            kind = re.search(r"(?m)^\w*Error\b", text)
            message = message or text[kind.start() if kind else 0 :].strip()
            yield Case(test, "broken" if is_broken else "failed", message, text, is_go)
        elif case.get("status") in ("disabled", "notrun", "skipped", "todo"):
            yield Case(test, "skipped", is_rerun=is_go)
        elif any(one.tag in ("flakyFailure", "flakyError") for one in case):
            yield Case(test, "flaky", is_rerun=is_go)
        elif not (name.startswith("/") and _FILE_NAME.fullmatch(name)):  # Node's test for a file that has none
            yield Case(test, "passed", is_rerun=is_go)


def _test_cases(report: bytes, counts: Counter[str]) -> Iterator[tuple[list[str], Element]]:
    """Each with the names of its suites. Only one is kept at a time, so that memory does not grow with the report."""
    if _CROWDED_TAG.search(narrow := report.replace(b"\0", b"")):
        raise ValueError("its test report is not JUnit XML")
    if re.match(rb"(?s)(?:[^<]++|<\?.*?\?>|<!--.*?-->)*+<!DOCTYPE(?:[^>\[\"']|\"[^\"]*\"|'[^']*')*+\[", narrow):
        raise ValueError("its test report is not plain XML: it declares entities or defaults")  # which expand unbounded
    path: list[Element] = []
    names: set[str] = set()
    for event, element in _events(report):
        if event == "start":
            path.append(element)
            names.update(element.attrib, [element.tag])
            counts["elements"] += 1
            counts["tests"] += element.tag == "testcase"
            if counts["elements"] > MAX_ELEMENTS or counts["tests"] > MAX_TESTS or len(path) > MAX_DEPTH:
                limits = f"{MAX_TESTS:,} tests, {MAX_ELEMENTS:,} elements or {MAX_DEPTH} levels"
                raise ValueError(f"its test report has more than {limits}")
            if len(names) > _MOST_NAMES or path[0].tag not in _SUITES:
                raise ValueError("its test report is not JUnit XML")
        elif path.pop().tag == "testcase" and all(one.tag in _SUITES for one in path):
            yield [one.get("name", "") for one in path if one.tag == "testsuite"][-9:], element
        if event == "end" and path:
            path[-1][:] = [*{one.tag: one for one in reversed(path[-1]) if one.tag in _OUTCOMES}.values()]


def _events(report: bytes) -> Iterator[Any]:
    parser: XMLPullParser[Element] = XMLPullParser(["start", "end"])
    try:
        for start in range(0, len(report), _CHUNK):
            parser.feed(report[start : start + _CHUNK])
            yield from parser.read_events()
        parser.close()
        yield from parser.read_events()
    except (ParseError, LookupError) as error:
        raise ValueError(f"its test report is not valid XML ({type(error).__name__})") from None
