"""What a check's reports and output say of its tests."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from ...rules.formats.junit import MAX_REPORT_BYTES, parse_reports
from ...rules.verdict.checks import helpful_part
from ...rules.verdict.failures import Observed, ran_no_test, signs_in
from ...sandbox.files import read_inside

_MOST_REPORTS = 50_000


def with_results(
    seen: Observed, folder: Path, ran_in: Path, refusals: Sequence[str], mask: Callable[[str], str]
) -> Observed:
    """The folder was empty when the check began, so whatever is in it is fresh."""
    run, output, messages, texts = seen.run, seen.output, dict[str, str](), dict[str, str]()
    if run.wants_report:
        try:
            reports = _read(folder)
            run = run._replace(tests=parse_reports(reports, str(ran_in), messages, texts)) if reports else run
        except ValueError as error:
            run = run._replace(report_problem=str(error))
    elif not run.exit_code and ran_no_test(output):
        run = run._replace(tests={})
    if run.tests and (flaky := run.named("flaky")):
        run = run._replace(tests={**run.tests, **dict.fromkeys(flaky, "passed")}, flaky=flaky)
    # Some runners tell either the terminal or the report.
    untold = (f"FAILED {test}\n{text}" for test, text in texts.items() if not _is_told(test, text, output))
    output += mask("".join(f"\n{failure}" for failure in untold))
    # Tests that pass or are skipped may speak of missing things too.
    is_explained = texts and all(texts.values()) and not run.named("broken")
    about_failures = mask("\n".join([*texts.values(), *messages.values()])) if is_explained else output
    signs = signs_in(about_failures, refusals) if run.exit_code else ()
    return seen._replace(run=run._replace(output=helpful_part(output), signs=signs), output=output, messages=messages)


def _is_told(test: str, text: str, output: str) -> bool:
    return test.rpartition("::")[2][-20:] in output or text.strip().rpartition("\n")[2] in output


def _read(folder: Path) -> list[bytes]:
    folder.chmod(0o700)
    names = sorted(one for one in os.listdir(folder) if one.partition(".~")[0].endswith(".xml"))  # or a numbered copy
    if len(names) > _MOST_REPORTS:
        raise ValueError(f"it wrote more than {_MOST_REPORTS:,} reports")
    reports, room = [], MAX_REPORT_BYTES
    for name in names:
        if (report := read_inside(folder, name, room)) is None:
            raise ValueError(f"its report is no file, or is over {MAX_REPORT_BYTES // 2**20} MB")
        reports.append(report)
        room -= len(report)
    return reports
