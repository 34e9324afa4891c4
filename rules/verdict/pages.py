"""What a browser met on an application's pages, and which of that is the work's fault."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..findings import Finding
from ..text import counted, listing, one_line

_ABSENT = (404, 410)
_ADVICE = "hguard serves a clean checkout of your commit with the app of .hermes.md, and opens its pages in Chromium"


class Visit(NamedTuple):
    status: int | None = None
    server_errors: Sequence[str] = ()
    exceptions: Sequence[str] = ()  # each with where it was thrown, on further lines
    lacks: Sequence[str] = ()  # the addresses of outside scripts, data and logins that could not be reached
    png: bytes = b""

    @property
    def picture(self) -> bytes:
        return b"" if self.status in _ABSENT else self.png


class Tour(NamedTuple):
    """Of one commit's pages."""

    visits: Mapping[str, Visit] = {}
    failure: str = ""  # why the app did not start
    output: str = ""  # the server's
    is_hopeless: bool = False  # its setup fails, or its program is missing


def new_errors(page: str, before: Tour, after: Tour) -> list[str]:
    """A new page shares the others' code, so there an error that the base had anywhere is old."""
    if page not in after.visits or before.failure:
        return []
    same = before.visits.get(page, Visit())
    earlier = [same] if same.picture else before.visits.values()
    old = {_gist(error) for visit in earlier for error in (*visit.server_errors, *visit.exceptions)}
    visit = after.visits[page]
    errors = [*visit.server_errors, *(() if _is_cut_off(page, before, after) else visit.exceptions)]
    return [error for error in errors if _gist(error) not in old]


def _gist(error: str) -> str:
    """Ids, times and hashes differ from run to run."""
    return re.sub(r"[\da-f-]{8,}|\d+", "0", error.partition("\n")[0])


def _is_cut_off(page: str, before: Tour, after: Tour) -> bool:
    """Whether its exceptions may come from the closed network. A tracker that the base did without excuses none."""
    done_without = {address for visit in before.visits.values() if not visit.exceptions for address in visit.lacks}
    return bool(set(after.visits[page].lacks) - done_without)


def base_warnings(tour: Tour) -> list[str]:
    if tour.failure:
        return [f"The app does not start on the base, so no error will count as new: {tour.failure}\n{tour.output}"]
    errors = [
        f"{page}: {error}" for page, one in tour.visits.items() for error in (*one.server_errors, *one.exceptions)
    ]
    return [f"The app has errors on the base already: {listing(errors, 3)}"] if errors else []


def judge_pages(before: Tour, after: Tour) -> Finding:
    if after.failure and before.failure:
        return Finding("app", "note", f"no page was opened. As on the base, {after.failure}")
    if after.failure:
        return Finding("app", "fail", f"the app no longer starts: {after.failure}", None, after.output, _ADVICE)
    if broken := [(page, error) for page in after.visits for error in new_errors(page, before, after)]:
        why = listing((f"{page}: {error.splitlines()[0]}" for page, error in broken), 3)
        output = [*(f"{page}: {error}" for page, error in broken[:10]), "The server's output:", after.output]
        return Finding("app", "fail", f"the work breaks a page: {why}", None, "\n".join(output), _ADVICE)
    if before.failure:
        return Finding("app", "note", "it did not start on the base, so no error of its pages counts as new")
    said = [f"{counted(len(after.visits), 'page')} opened with no new error"]
    for page, visit in after.visits.items():
        if visit.exceptions and _is_cut_off(page, before, after):
            said.append(f"{page} is not judged, for want of {one_line(visit.lacks[0], 100)}")
        elif visit.status in _ABSENT:
            said.append(f"{page} is not found")
    return Finding("app", "pass", "; ".join(said))
