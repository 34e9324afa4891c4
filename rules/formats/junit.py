"""Test reports: JUnit XML, the JSON of go test, jest and rspec, and what unittest, Django and cargo print."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from io import BytesIO
from sys import getsizeof
from typing import Any, Literal, NamedTuple
from xml.etree.ElementTree import Element, ParseError, XMLPullParser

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
Result = Literal["passed", "failed", "skipped", "broken", "flaky"]
"""A "broken" entry stands for a whole file that did not load, so it is gone once the file is mended. A "flaky" test
passed when its runner tried it again."""
_RESULTS: dict[str, Result] = {"passed": "passed", "failed": "failed", "FAILED": "failed", "ignored": "skipped"}
_GO: dict[str, Result] = {"pass": "passed", "fail": "failed", "skip": "skipped"}
_UNITTEST_ID = r"(\w+) \(([\w.]+)\)"
_NO_TEST = ("unittest.loader._FailedTest", "unittest.loader.ModuleSkipped")


class Reported(NamedTuple):
    test: str
    result: Result
    message: str = ""
    text: str = ""  # all that is said of a failure
    is_rerun: bool = False  # if the name was seen before. Otherwise it is another test of that name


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


def _cases(report: bytes, counts: Counter[str]) -> Iterator[Reported]:
    if not report.startswith((b'{"', b"FAIL\t")):
        is_xml = b"<" in report[:8] and b"testsuite" in report.replace(b"\0", b"")
        text = "" if is_xml else re.sub(r"\x1b\[[\d;]*m|\r", "", report.decode(errors="replace"))
        if re.search(r"(?m)^test result: \w+\. \d+ passed|^error: could not compile", text):
            yield from _cargo(text)
        else:
            yield from _unittest(text) if re.search(r"(?m)^Ran \d+ tests? in ", text) else _xml_cases(report, counts)
        return
    try:
        yield from (_jest if b'"testResults":' in report else _rspec if b'"examples":' in report else _go)(report)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise ValueError("its test report is neither JUnit XML nor the JSON of go test, jest or rspec") from None


def _xml_cases(report: bytes, counts: Counter[str]) -> Iterator[Reported]:
    is_go = b'<property name="go.version"' in report  # where names are unique, so a second one is a rerun
    for suites, case in _test_cases(report, counts):
        name = case.get("name", "")
        # Node gives every case the class "test"; there, only the suites tell cases apart.
        groups = suites if case.get("classname", "test") == "test" else []
        test = "::".join(dict.fromkeys(filter(None, (*groups, case.get("classname"), name))))
        problem, skipped = next(iter(case.findall("failure") or case.findall("error")), None), case.find("skipped")
        is_off = problem is None and case.get("status") in ("disabled", "notrun", "skipped", "todo")
        if is_off or (skipped is not None and (problem is None or skipped.get("type") == "todo")):
            yield Reported(test, "skipped", is_rerun=is_go)
        elif problem is not None:
            is_broken = problem.get("message") == "collection failure" or _FILE_NAME.fullmatch(name)
            message = f"{problem.get('type', '')} {problem.get('message', '')}".strip()
            text = (problem.text or message)[:_MOST_TEXT]
            kind = re.search(r"(?m)^\w*Error\b", text)
            message = message or text[kind.start() if kind else 0 :].strip()
            yield Reported(test, "broken" if is_broken else "failed", message, text, is_go)
        elif any(one.tag in ("flakyFailure", "flakyError") for one in case):
            yield Reported(test, "flaky", is_rerun=is_go)
        elif not (name.startswith("/") and _FILE_NAME.fullmatch(name)):  # Node's test for a file that has none
            yield Reported(test, "passed", is_rerun=is_go)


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


def _rspec(report: bytes) -> Iterator[Reported]:
    whole = json.loads(report)
    for example in whole["examples"]:
        error = example.get("exception") or {}
        said = f"{error.get('class', '')} {error.get('message', '')}".strip()
        name = f"{example['file_path'].removeprefix('./')}::{example['full_description']}"
        yield Reported(name, _RESULTS.get(example["status"], "skipped"), said, said)
    if whole["summary"].get("errors_outside_of_examples_count"):
        yield Reported("outside of examples", "broken")


def _jest(report: bytes) -> Iterator[Reported]:
    for file in json.loads(report)["testResults"]:
        tests = [test for test in file["assertionResults"] if "title" in test]  # jest-junit adds one of its own
        for test in tests:
            said = re.sub(r"\x1b\[[\d;]*m", "", "\n".join(test.get("failureMessages") or ()))
            result = _RESULTS.get(test["status"], "skipped")
            result = "flaky" if result == "passed" and (test.get("invocations") or 1) > 1 else result
            yield Reported("::".join([file["name"], *test["ancestorTitles"], test["title"]]), result, said, said)
        if file["status"] == "failed" and all(test["status"] != "failed" for test in tests):
            yield Reported(file["name"], "broken")


def _go(report: bytes) -> Iterator[Reported]:
    running: dict[str, dict[str, list[str]]] = {}  # what each test of each package has printed
    explained = set()  # packages in which a test failed
    for line in BytesIO(report):
        if line.startswith(b"FAIL\t"):  # before Go 1.24, a package that does not build is told in plain text
            yield Reported(line.split()[1].decode(), "broken")
            continue
        event = json.loads(line) if line.startswith(b"{") else {"Action": ""}
        action, package, test = event["Action"], event.get("Package", ""), event.get("Test", "")
        printed = running.setdefault(package, {})
        if action in ("run", "output", "build-output"):
            printed.setdefault(test, []).append(event.get("Output", ""))
        elif action in _GO and test:
            said = "".join(text for text in printed.pop(test, ()) if not text.startswith(("=== ", "--- ")))
            if action == "fail":
                explained.add(package)
            yield Reported(f"{package}::{test}", _GO[action], said, said, is_rerun=True)
        elif action == "fail":
            said = "".join([*running.pop("", {}).get("", ()), *printed.pop("", ())])
            # A crash or a time limit leaves tests without an end.
            yield from (Reported(f"{package}::{name}", "failed", "", "".join(text)) for name, text in printed.items())
            if not (printed or package in explained):
                yield Reported(package, "broken", "", said)
            running.pop(package, None)


def _cargo(text: str) -> Iterator[Reported]:
    yield from (Reported(crate, "broken") for crate in re.findall(r"(?m)^error: could not compile `(.*?)`", text))
    for section in re.split(r"(?m)^ +(?=Running |Doc-tests )", text):
        target = re.match(r"Running (?:unittests )?(\S+) \(.*/(\w+)-\w+\)|(Doc-tests) (\S+)", section)
        place = "::".join(filter(None, target.groups())) if target else ""
        said = dict(re.findall(r"(?m)^---- (.+) stdout ----\n((?:(?!---- |failures:).*\n)*)", section))
        # What a test's own processes print may stand before its result. Failures are listed again at the end.
        for name, word in re.findall(r"(?m)^test (?!result: )(.+?)(?: - should panic)? \.\.\. (\w*)", section):
            result = "failed" if name in said else _RESULTS.get(word, "passed")
            why = said.get(name, "").strip()
            yield Reported(f"{place}::{re.sub(r' [(]line [0-9]+[)]', '', name)}", result, why, why)
        if target and "\ntest result: " not in section:  # it crashed
            yield Reported(place, "broken")


def _unittest(text: str) -> Iterator[Reported]:
    """A test's own output may come before its result, so the failures are taken from the list at the end."""
    progress, *failures = re.split(r"(?m)^={70}\n(?=(?:FAIL|ERROR|UNEXPECTED SUCCESS): )", text)
    cases: dict[str, Reported] = {}
    # Django's first test follows on an unfinished line, such as "Applying shop.0001_initial...".
    for entry in re.split(r"(?m)(?:^|(?<=\.\.\.))(?=\w+ \([\w.]+\)(?: \.\.\. |\n.* \.\.\. ))", progress):
        if found := re.match(_UNITTEST_ID, entry):
            is_skipped = re.search(r"(?m)(?:^(?! ).* \.\.\. |^)(?:skipped ['\"]|expected failure$)", entry)
            test = _unittest_id(*found.groups())
            cases[test] = Reported(test, "skipped" if is_skipped else "passed")
    for failure in failures:
        if found := re.match(r"[A-Z ]+: ([\w.]+) \(([\w.]+)\)", failure):
            test, said = _unittest_id(*found.groups()), failure.partition(f"\n{'-' * 70}\nRan ")[0]
            is_whole = found[2].startswith(_NO_TEST) or re.match("(?:setUp|tearDown)(?:Class|Module)", found[1])
            error = re.findall(r"(?m)^[\w.]*(?:Error|Exception)\b.*", said)
            cases[test] = Reported(test, "broken" if is_whole else "failed", "".join(error[-1:]), said)
    yield from cases.values()


def _unittest_id(name: str, place: str) -> str:
    """Since Python 3.11, the place ends in the name."""
    return name if place.startswith(_NO_TEST) else f"{place.removesuffix(f'.{name}')}::{name}"
