"""Runners that write no JUnit XML: the JSON of go test, jest and rspec, and what unittest, Django and cargo print."""

import json
import re
from collections.abc import Iterator
from io import BytesIO
from typing import Literal, NamedTuple

Result = Literal["passed", "failed", "skipped", "broken", "flaky"]
"""A "broken" entry stands for a whole file that did not load, so it is gone once the file is mended. A "flaky" test
passed when its runner tried it again."""
_GO: dict[str, Result] = {"pass": "passed", "fail": "failed", "skip": "skipped"}
_NAMED: dict[str, Result] = {"passed": "passed", "failed": "failed"}
_CARGO: dict[str, Result] = {"ok": "passed", "FAILED": "failed", "ignored": "skipped"}
_UNITTEST_ID = r"(\w+) \(([\w.]+)\)"
_NO_TEST = ("unittest.loader._FailedTest", "unittest.loader.ModuleSkipped")


class Case(NamedTuple):
    test: str
    result: Result
    message: str = ""
    text: str = ""  # all that is said of a failure
    is_rerun: bool = False  # if the name was seen before. Otherwise it is another test of that name


def json_cases(report: bytes) -> Iterator[Case]:
    try:
        yield from (_jest if b'"testResults":' in report else _rspec if b'"examples":' in report else _go)(report)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise ValueError("its test report is neither JUnit XML nor the JSON of go test, jest or rspec") from None


def _rspec(report: bytes) -> Iterator[Case]:
    whole = json.loads(report)
    for example in whole["examples"]:
        error = example.get("exception") or {}
        said = f"{error.get('class', '')} {error.get('message', '')}".strip()
        name = f"{example['file_path'].removeprefix('./')}::{example['full_description']}"
        yield Case(name, _NAMED.get(example["status"], "skipped"), said, said)
    if whole["summary"].get("errors_outside_of_examples_count"):
        yield Case("outside of examples", "broken")


def _jest(report: bytes) -> Iterator[Case]:
    for file in json.loads(report)["testResults"]:
        tests = [test for test in file["assertionResults"] if "title" in test]  # jest-junit adds one of its own
        for test in tests:
            said = re.sub(r"\x1b\[[\d;]*m", "", "\n".join(test.get("failureMessages") or ()))
            result = _NAMED.get(test["status"], "skipped")
            result = "flaky" if result == "passed" and (test.get("invocations") or 1) > 1 else result
            yield Case("::".join([file["name"], *test["ancestorTitles"], test["title"]]), result, said, said)
        if file["status"] == "failed" and all(test["status"] != "failed" for test in tests):
            yield Case(file["name"], "broken")


def _go(report: bytes) -> Iterator[Case]:
    running: dict[str, dict[str, list[str]]] = {}  # what each test of each package has printed
    explained = set()  # packages in which a test failed
    for line in BytesIO(report):
        if line.startswith(b"FAIL\t"):  # before Go 1.24, a package that does not build is told in plain text
            yield Case(line.split()[1].decode(), "broken")
            continue
        event = json.loads(line) if line.startswith(b"{") else {"Action": ""}
        action, package, test = event["Action"], event.get("Package", ""), event.get("Test", "")
        printed = running.setdefault(package, {})
        if action in ("run", "output", "build-output"):
            printed.setdefault(test, []).append(event.get("Output", ""))
        elif action in _GO and test:
            said = "".join(text for text in printed.pop(test, ()) if not text.startswith(("=== ", "--- ")))
            explained |= {package} if action == "fail" else set()
            yield Case(f"{package}::{test}", _GO[action], said, said, is_rerun=True)
        elif action == "fail":
            said = "".join([*running.pop("", {}).get("", ()), *printed.pop("", ())])
            # A crash or a time limit leaves tests without an end.
            yield from (Case(f"{package}::{name}", "failed", "", "".join(text)) for name, text in printed.items())
            if not (printed or package in explained):
                yield Case(package, "broken", "", said)
            running.pop(package, None)


def printed_cases(report: bytes) -> list[Case] | None:
    """None for other text."""
    text = re.sub(r"\x1b\[[\d;]*m|\r", "", report.decode(errors="replace"))
    if re.search(r"(?m)^test result: \w+\. \d+ passed|^error: could not compile", text):
        return list(_cargo(text))
    return list(_unittest(text)) if re.search(r"(?m)^Ran \d+ tests? in ", text) else None


def _cargo(text: str) -> Iterator[Case]:
    yield from (Case(crate, "broken") for crate in re.findall(r"(?m)^error: could not compile `(.*?)`", text))
    for section in re.split(r"(?m)^ +(?=Running |Doc-tests )", text):
        target = re.match(r"Running (?:unittests )?(\S+) \(.*/(\w+)-\w+\)|(Doc-tests) (\S+)", section)
        place = "::".join(filter(None, target.groups())) if target else ""
        said = dict(re.findall(r"(?m)^---- (.+) stdout ----\n((?:(?!---- |failures:).*\n)*)", section))
        # What a test's own processes print may stand before its result. Failures are listed again at the end.
        for name, word in re.findall(r"(?m)^test (?!result: )(.+?)(?: - should panic)? \.\.\. (\w*)", section):
            result = "failed" if name in said else _CARGO.get(word, "passed")
            why = said.get(name, "").strip()
            yield Case(f"{place}::{re.sub(r' [(]line [0-9]+[)]', '', name)}", result, why, why)
        if target and "\ntest result: " not in section:  # it crashed
            yield Case(place, "broken")


def _unittest(text: str) -> Iterator[Case]:
    """A test's own output may come before its result, so the failures are taken from the list at the end."""
    progress, *failures = re.split(r"(?m)^={70}\n(?=(?:FAIL|ERROR|UNEXPECTED SUCCESS): )", text)
    cases: dict[str, Case] = {}
    # Django's first test follows on an unfinished line, such as "Applying shop.0001_initial...".
    for entry in re.split(r"(?m)(?:^|(?<=\.\.\.))(?=\w+ \([\w.]+\)(?: \.\.\. |\n.* \.\.\. ))", progress):
        if found := re.match(_UNITTEST_ID, entry):
            is_skipped = re.search(r"(?m)(?:^(?! ).* \.\.\. |^)(?:skipped ['\"]|expected failure$)", entry)
            test = _unittest_id(*found.groups())
            cases[test] = Case(test, "skipped" if is_skipped else "passed")
    for failure in failures:
        if found := re.match(r"[A-Z ]+: ([\w.]+) \(([\w.]+)\)", failure):
            test, said = _unittest_id(*found.groups()), failure.partition(f"\n{'-' * 70}\nRan ")[0]
            is_whole = found[2].startswith(_NO_TEST) or re.match("(?:setUp|tearDown)(?:Class|Module)", found[1])
            error = re.findall(r"(?m)^[\w.]*(?:Error|Exception)\b.*", said)
            cases[test] = Case(test, "broken" if is_whole else "failed", "".join(error[-1:]), said)
    yield from cases.values()


def _unittest_id(name: str, place: str) -> str:
    """Since Python 3.11, the place ends in the name."""
    return name if place.startswith(_NO_TEST) else f"{place.removesuffix(f'.{name}')}::{name}"
