"""The output of runners that write no report: `unittest -v`, Django's `test -v 2` and `cargo test`."""

import re
from collections.abc import Iterator

from .json_reports import Case, Result

_CARGO: dict[str, Result] = {"ok": "passed", "FAILED": "failed", "ignored": "skipped"}
_UNITTEST_ID = r"(\w+) \(([\w.]+)\)"
_NO_TEST = ("unittest.loader._FailedTest", "unittest.loader.ModuleSkipped")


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
    for entry in re.split(r"(?m)^(?=\w+ \([\w.]+\)(?: \.\.\. |\n.* \.\.\. ))", progress):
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
