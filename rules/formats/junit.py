"""JUnit XML, as written by pytest, node --test, vitest, jest, mocha, bun, gotestsum, nextest, Maven and PHPUnit."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from sys import getsizeof
from xml.etree.ElementTree import Element
from xml.parsers import expat

from .json_reports import Case, json_cases
from .json_reports import Result as Result
from .printed_reports import printed_cases

MAX_REPORT_BYTES = 32 * 1024 * 1024
MAX_TESTS = 400_000
MAX_ELEMENTS = 1_000_000
MAX_DEPTH = 100
_MOST_ID_BYTES = 96 * 1024 * 1024  # a suite's name is part of each of its tests' ids
_MOST_NAMES = 1000  # of tags and attributes
_MOST_TOLD, _MOST_TEXT = 20, 30_000  # failures, and characters of each
_CHUNK = 1024 * 1024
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
    reader, room = _Reader(), _MOST_ID_BYTES
    for report in reports:
        for case in _cases(reader, report):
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


def _cases(reader: _Reader, report: bytes) -> Iterable[Case]:
    if report.startswith((b'{"', b"FAIL\t")):
        return json_cases(report)
    is_xml = b"<" in report[:8] and b"testsuite" in report.replace(b"\0", b"")
    return printed if not is_xml and (printed := printed_cases(report)) is not None else _xml_cases(reader, report)


def _xml_cases(reader: _Reader, report: bytes) -> Iterator[Case]:
    is_go = b'<property name="go.version"' in report  # where names are unique, so a second one is a rerun
    for suites, case in reader.cases(report):
        name = case.get("name", "")
        test = "::".join(dict.fromkeys(part for part in (*suites, case.get("classname", ""), name) if part))
        result, problem = (
            _result(case, name),
            next((child for child in case if child.tag in ("failure", "error")), None),
        )
        if problem is not None:
            message = f"{problem.get('type', '')} {problem.get('message', '')}".strip()
            text = problem.text or message
            yield Case(test, result, message or _kind_first(text), text, is_go)
        # Node reports a file with no tests in it as one passing test.
        elif not (result == "passed" and name.startswith("/") and _FILE_NAME.fullmatch(name)):
            yield Case(test, result, is_rerun=is_go)


def _kind_first(text: str) -> str:
    kind = re.search(r"(?m)^\w*Error\b", text)
    return text[kind.start() if kind else 0 :].strip()


class _Reader:
    """Keeps one test case at a time, without its output, so that memory does not grow with the report."""

    def __init__(self) -> None:
        self._elements = self._tests = 0
        self._problem: Element | None = None
        self._names: dict[str, str] = {}
        self._open: list[tuple[str, ...] | Element | None] = []  # for each open tag: its suites, its case, or neither
        self._ready: list[tuple[tuple[str, ...], Element]] = []

    def cases(self, report: bytes) -> Iterator[tuple[tuple[str, ...], Element]]:
        if _CROWDED_TAG.search(report.replace(b"\0", b"")):
            raise ValueError("its test report is not JUnit XML")
        parser = expat.ParserCreate(intern=self._names)
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end
        parser.CharacterDataHandler, parser.buffer_text = self._text, True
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
                parent.append(child := Element(tag, attributes))
                self._problem = child if tag in ("failure", "error") else None
            self._open.append(None)

    def _text(self, text: str) -> None:
        if self._problem is not None:
            self._problem.text = ((self._problem.text or "") + text)[:_MOST_TEXT]

    def _end(self, tag: str) -> None:
        self._problem = None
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
        if case.get("status") in ("disabled", "notrun", "skipped", "todo"):
            return "skipped"
        return "flaky" if any(child.tag in ("flakyFailure", "flakyError") for child in case) else "passed"
    return "broken" if problem.get("message") == "collection failure" or _FILE_NAME.fullmatch(name) else "failed"
