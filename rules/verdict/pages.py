"""What a browser met on an application's pages, and which of that is the work's fault."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..findings import Finding
from ..text import counted, listing, one_line

ABSENT = (None, 404, 410)
_ADVICE = "hguard serves a clean checkout of your commit with the app of .hermes.md, and opens its pages in Chromium"


class Visit(NamedTuple):
    status: int | None = None
    server_errors: Sequence[str] = ()
    exceptions: Sequence[str] = ()  # each with where it was thrown, on further lines
    lacks: Sequence[str] = ()  # the addresses of outside scripts, data and logins that could not be reached
    png: bytes = b""  # unless it is absent, or shows a secret
    has_text: bool = True

    @property
    def errors(self) -> list[str]:
        return [*self.server_errors, *self.exceptions]


class Tour(NamedTuple):
    """Of one commit's pages."""

    visits: Mapping[str, Visit] = {}
    failure: str = ""  # why the app did not start
    output: str = ""  # the server's
    is_hopeless: bool = False  # its setup fails, or its program is missing


def new_errors(page: str, before: Tour, after: Tour) -> list[str]:
    """A new page shares the others' code, so there an error that the base had anywhere is old."""
    same = before.visits.get(page, Visit())
    earlier = before.visits.values() if same.status in ABSENT else [same]
    old = {_gist(error) for visit in earlier for error in visit.errors}
    return [error for error in after.visits.get(page, Visit()).errors if _gist(error) not in old]


def _gist(error: str) -> str:
    """Ids, times and hashes differ from run to run."""
    return re.sub(r"[\da-f-]{8,}|\d+", "0", error.partition("\n")[0])


def base_warnings(tour: Tour) -> list[str]:
    if tour.failure:
        return [f"Work needs review until the app starts. On the base, {tour.failure}\n{tour.output}"]
    errors = [f"{page}: {error}" for page, visit in tour.visits.items() for error in visit.errors]
    return [f"The app has errors on the base already: {listing(errors, 3)}"] if errors else []


def judge_pages(before: Tour, after: Tour) -> Finding:
    """What may not be the work's fault, or may be what the task asks for, is left to the user."""
    if after.failure and before.failure:
        return Finding("app", "review", f"no page was opened. As on the base, {after.failure}", None, after.output)
    if after.failure:
        return Finding("app", "fail", f"the app no longer starts: {after.failure}", None, after.output, _ADVICE)
    # A tracker that the base did without excuses nothing.
    done_without = {address for visit in before.visits.values() if not visit.exceptions for address in visit.lacks}
    broken, unsure, said = [], [], [f"{counted(len(after.visits), 'page')} opened with no new error"]
    for page, visit in after.visits.items():
        old, lacks = before.visits.get(page, Visit()), sorted({*visit.lacks} - done_without)
        for error in new_errors(page, before, after):
            if before.failure:
                unsure.append(f"{page}: {error.splitlines()[0]}, and the base does not start")
            elif lacks and error in visit.exceptions:
                way = f"perhaps for want of {one_line(lacks[0], 100)}, which --allow-host would let it reach"
                unsure.append(f"{page}: {error.splitlines()[0]}, {way}")
            else:
                broken.append(f"{page}: {error}")
        if visit.status in ABSENT:
            (said if old.status in ABSENT else unsure).append(f"{page} is not found")
        elif old.status not in ABSENT and old.has_text and not visit.has_text:
            unsure.append(f"{page} is now blank")
        elif not visit.png:
            said.append(f"{page} shows a secret, so its picture is not kept")
    if broken:
        why = listing((error.splitlines()[0] for error in broken), 3)
        output = "\n".join([*broken[:10], "The server's output:", after.output])
        return Finding("app", "fail", f"the work breaks a page: {why}", None, output, _ADVICE)
    return Finding("app", "review", listing(unsure, 3)) if unsure else Finding("app", "pass", "; ".join(said))
