"""The reports of runners that write JSON and no JUnit XML: `go test -json`, jest and rspec."""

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
