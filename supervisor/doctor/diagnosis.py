"""One line of the doctor's report."""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from ..base.errors import HguardError, explained

State = Literal["ok", "warn", "fail"]
"""With "warn", a run works but lacks something."""


class Diagnosis(NamedTuple):
    name: str
    state: State
    detail: str  # for a failure: why, and the fix


def guarded(name: str, trial: Iterable[Diagnosis], on_error: State = "fail") -> Iterator[Diagnosis]:
    """An error in one trial is its diagnosis, and the others still run."""
    try:
        with explained():
            yield from trial
    except HguardError as error:
        yield Diagnosis(name, on_error, str(error))
