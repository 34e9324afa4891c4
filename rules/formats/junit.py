"""JUnit XML, in the dialects of pytest, node --test, vitest, jest, gotestsum and nextest."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from sys import getsizeof
from typing import Literal
from xml.etree.ElementTree import Element
from xml.parsers import expat

Result = Literal["passed", "failed", "skipped", "broken"]
"""A "broken" entry stands for a whole file that did not load, so it is gone once the file is mended."""
MAX_REPORT_BYTES = 32 * 1024 * 1024
MAX_TESTS = 400_000
MAX_ELEMENTS = 1_000_000
MAX_DEPTH = 100
_MOST_ID_BYTES = 96 * 1024 * 1024  # a suite's name is part of each of its tests' ids
_MOST_NAMES = 1000  # of tags and attributes
_CHUNK = 1024 * 1024
# Expat builds all of a tag's attributes before anything can count them.
_CROWDED_TAG = re.compile(rb"""<[^\s<>]++(?:\s++[^\s=<>]++\s*+=\s*+(?:"[^"<]*+"|'[^'<]*+')){1000}""")
_FILE_NAME = re.compile(r"\S*\.[cm]?[jt]sx?|/.*\.[cm]?[jt]sx?|TestMain|Test suite failed to run.*", re.DOTALL)


def parse_reports(reports: Iterable[bytes], root: str, messages: dict[str, str] | None = None) -> dict[str, Result]:
    """Each test's result, by an id that does not depend on `root`, where the tests ran. Raises ValueError.

    `messages` gains how each failure begins.
    """
    tests: dict[str, Result] = {}
    seen: Counter[str] = Counter()
    reader, room = _Reader(), _MOST_ID_BYTES
    for report in reports:
        for suites, case in reader.cases(report):
            name = case.get("name", "")
            parts = dict.fromkeys(part for part in (*suites, case.get("classname", ""), name) if part)
            test = "::".join(parts).replace(f"{root}/", "")
            seen[test] += 1
            if (room := room - getsizeof(test)) < 0:
                raise ValueError(f"its tests' names take more than {_MOST_ID_BYTES >> 20} MB")
            result = _result(case, name)
            # Node reports a file with no tests in it as one passing test.
            if not (result == "passed" and name.startswith("/") and _FILE_NAME.fullmatch(name)):
                tests[test := test if seen[test] == 1 else f"{test} ({seen[test]})"] = result
            if messages is not None and result == "failed":
                problem = next(child for child in case if child.tag in ("failure", "error"))
                messages[test] = f"{problem.get('type', '')} {problem.get('message', '')}".strip()[:200]
    return tests


class _Reader:
    """Keeps one test case at a time, without its text, so that memory does not grow with the report."""

    def __init__(self) -> None:
        self._elements = self._tests = 0
        self._names: dict[str, str] = {}
        self._open: list[tuple[str, ...] | Element | None] = []  # for each open tag: its suites, its case, or neither
        self._ready: list[tuple[tuple[str, ...], Element]] = []

    def cases(self, report: bytes) -> Iterator[tuple[tuple[str, ...], Element]]:
        if _CROWDED_TAG.search(report.replace(b"\0", b"")):
            raise ValueError("its test report is not JUnit XML")
        parser = expat.ParserCreate(intern=self._names)
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end
        parser.StartDoctypeDeclHandler = self._doctype
        for start in range(0, len(report) + 1, _CHUNK):
            try:
                parser.Parse(report[start : start + _CHUNK], start + _CHUNK > len(report))
            except (expat.ExpatError, LookupError) as error:
                raise ValueError(f"its test report is not valid XML ({type(error).__name__})") from None
            yield from self._ready
            self._ready.clear()

    def _doctype(self, name: str, system: str | None, public: str | None, has_declarations: int) -> None:
        if has_declarations:  # entities and default attributes expand without bound
            raise ValueError("its test report is not plain XML: it declares entities or defaults")

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        self._elements += 1
        self._tests += tag == "testcase"
        if self._elements > MAX_ELEMENTS or self._tests > MAX_TESTS or len(self._open) >= MAX_DEPTH:
            limits = f"{MAX_TESTS:,} tests, {MAX_ELEMENTS:,} elements or {MAX_DEPTH} levels"
            raise ValueError(f"its test report has more than {limits}")
        if len(self._names) > _MOST_NAMES or not (self._open or tag in ("testsuites", "testsuite")):
            raise ValueError("its test report is not JUnit XML")
        parent = self._open[-1] if self._open else ()
        if isinstance(parent, tuple) and tag == "testcase":
            self._open.append(Element(tag, attributes))
        elif isinstance(parent, tuple) and tag in ("testsuites", "testsuite"):
            self._open.append((*parent[-8:], attributes.get("name", "")) if tag == "testsuite" else parent)
        else:
            if isinstance(parent, Element) and parent.find(tag) is None:
                parent.append(Element(tag, attributes))
            self._open.append(None)

    def _end(self, tag: str) -> None:
        case = self._open.pop()
        if isinstance(case, Element) and isinstance(suites := self._open[-1], tuple):
            # Node gives every case the class "test"; there, only the suites tell cases apart.
            self._ready.append((suites if case.get("classname", "test") == "test" else (), case))


def _result(case: Element, name: str) -> Result:
    problem = next((child for child in case if child.tag in ("failure", "error")), None)
    skipped = case.find("skipped")
    if skipped is not None and (problem is None or skipped.get("type") == "todo"):
        return "skipped"
    if problem is None:
        return "skipped" if case.get("status") in ("disabled", "notrun", "skipped") else "passed"
    return "broken" if problem.get("message") == "collection failure" or _FILE_NAME.fullmatch(name) else "failed"
