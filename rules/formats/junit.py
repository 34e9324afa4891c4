"""JUnit XML, in the dialects of pytest, node --test, vitest, jest, gotestsum and nextest."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Literal
from xml.etree.ElementTree import Element, ParseError

from defusedxml.ElementTree import fromstring

Result = Literal["passed", "failed", "skipped", "broken"]
"""A "broken" entry stands for a whole file that did not load, so it is gone once the file is mended."""
MAX_REPORT_BYTES = 32 * 1024 * 1024
_FILE_NAME = re.compile(r"\S*\.[cm]?[jt]sx?|/.*\.[cm]?[jt]sx?|TestMain|Test suite failed to run.*", re.DOTALL)


def parse_reports(reports: Iterable[bytes], root: str) -> dict[str, Result]:
    """Each test's result, by an id that does not depend on `root`, where the tests ran. Raises ValueError."""
    tests: dict[str, Result] = {}
    seen: Counter[str] = Counter()
    for report in reports:
        for suites, case in _cases(report):
            name = case.get("name", "")
            parts = dict.fromkeys(part for part in (*suites, case.get("classname", ""), name) if part)
            test = "::".join(parts).replace(f"{root}/", "")
            seen[test] += 1
            result = _result(case, name)
            # Node reports a file with no tests in it as one passing test.
            if not (result == "passed" and name.startswith("/") and _FILE_NAME.fullmatch(name)):
                tests[test if seen[test] == 1 else f"{test} ({seen[test]})"] = result
    return tests


def _cases(report: bytes) -> Iterator[tuple[tuple[str, ...], Element]]:
    try:
        top = fromstring(report)
    except (ParseError, ValueError, LookupError) as error:
        raise ValueError(f"its test report is not valid XML ({type(error).__name__})") from None
    if top.tag not in ("testsuites", "testsuite"):
        raise ValueError("its test report is not JUnit XML")
    pending: list[tuple[tuple[str, ...], Element]] = [((), top)]
    while pending:
        suites, element = pending.pop()
        if element.tag == "testcase":
            # Node gives every case the class "test"; there, only the suites tell cases apart.
            yield (suites if element.get("classname", "test") == "test" else ()), element
        elif element.tag in ("testsuites", "testsuite"):
            inner = (*suites[-8:], element.get("name", "")) if element.tag == "testsuite" else suites
            pending.extend((inner, child) for child in reversed(element))


def _result(case: Element, name: str) -> Result:
    problem = next((child for child in case if child.tag in ("failure", "error")), None)
    skipped = case.find("skipped")
    if skipped is not None and (problem is None or skipped.get("type") == "todo"):
        return "skipped"
    if problem is None:
        return "passed"
    return "broken" if problem.get("message") == "collection failure" or _FILE_NAME.fullmatch(name) else "failed"
