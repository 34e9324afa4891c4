"""Errors that a check printed although it passed."""

import re

from ...ecosystems.signs import STRAY_ERRORS
from ...findings import Doubt
from ...text import one_line
from ..work import Work


def stray_errors(work: Work) -> list[Doubt]:
    doubts = []
    for name, run in work.runs.items():
        known = set(re.findall(STRAY_ERRORS, work.baseline[name].output)) if name in work.baseline else set()
        new = [line for line in run.output.splitlines() if set(re.findall(STRAY_ERRORS, line)) - known]
        if new and not run.exit_code:
            doubts.append(Doubt("errors", "", f'"{name}" passes, but prints a new error: {one_line(new[0], 140)}'))
    return doubts
