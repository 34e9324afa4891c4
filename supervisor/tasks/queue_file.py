"""Where a queue's tasks come from: a file, which its user may edit while it runs, or else a pipe or an issue."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

from ...rules.formats.items import Item, Items
from ...rules.formats.queue import parse_queue
from ...rules.text import decode, one_line
from ..base.errors import UsageError, explained
from ..reports.pending import MAX_QUEUE_BYTES, read_queue_file
from ..session.settings import checked_text, is_id
from ..store.project import Project
from ..store.queues import stamp_of

_SETTLES_IN = 2.0  # seconds. An editor may save in parts, or in the middle of a word
_PIPE = "-"
_ISSUE = re.compile(r"(https?):/+([\w.:-]+/[\w.-]+/[\w.-]+/issues/[0-9]+)/?(?:[#?].*)?")
_ISSUE_FIELDS = "number,title,body,state,labels,url"  # no comments, which anyone can write
_GH_SECONDS = 60


def source_name(file: Path) -> str | None:
    """The name of a source that is no file. A path has lost one of an address's two slashes."""
    if str(file) in (_PIPE, "/dev/stdin") or file.parent == Path("/dev/fd"):
        return _PIPE
    return f"{issue[1]}://{issue[2]}" if (issue := _ISSUE.fullmatch(str(file))) else None


def fetch(file: Path) -> str | None:
    """The text of a source that is no file. It is read only once."""
    if not (name := source_name(file)):
        if str(file).startswith(("http:/", "https:/")):
            raise UsageError("--from reads no address but a GitHub issue's. Pipe other lists into: hguard run --from -")
        return None
    with explained():
        if name != _PIPE:
            raw = _issue(name)
        else:
            with sys.stdin.buffer if str(file) == _PIPE else file.open("rb") as pipe:
                raw = pipe.read(MAX_QUEUE_BYTES + 1)
        if len(raw) > MAX_QUEUE_BYTES:
            raise UsageError(f"The tasks are larger than {MAX_QUEUE_BYTES // 1024} KB. Leave the finished ones out.")
        if not raw.strip():  # or else a night would pass for nothing, with exit code 0
            raise UsageError("No tasks came through the pipe. See whether the command before it failed.")
        return decode(raw, name)


def read_or_refuse(file: Path, fetched: str | None = None) -> Items:
    with explained():
        if fetched is not None:
            return parse_queue(fetched, source_name(file) or "")
        if file.is_dir():
            raise UsageError(
                f"{file} is a folder. For its files: cat {shlex.quote(str(file))}/*.md | hguard run --from -"
            )
        if (found := read_queue_file(file, str(file))) is None:
            raise UsageError(f"There is no file {file}. Write the tasks into it, one to a line.")
    return found


def _issue(address: str) -> bytes:
    """Through the user's own gh, so that hguard never holds their token."""
    command = ["gh", "issue", "view", address, "--json", _ISSUE_FIELDS]
    try:
        ended = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_GH_SECONDS)
    except FileNotFoundError:
        raise UsageError("An issue is read through GitHub's program gh. Install it, and run: gh auth login") from None
    except subprocess.TimeoutExpired:
        raise UsageError(f"gh did not answer within {_GH_SECONDS} s. Try: gh issue view {address}") from None
    if ended.returncode:
        raise UsageError(f"gh could not read {address}: {one_line(ended.stderr.decode(errors='replace'), 400)}")
    return ended.stdout


class FollowedFile:
    def __init__(self, project: Project, path: Path, fetched: str | None) -> None:
        self._project, self._path, self._fetched = project, path, fetched
        self.stamp: list[int] = []  # as it was last read
        self._noticed: tuple[list[int], float] = [], 0.0

    def read(self) -> list[Item]:
        self.stamp = stamp_of(self._path) if self._fetched is None else []
        items = read_or_refuse(self._path, self._fetched).items
        for item in items:
            if item.state == "open" and is_id(item.text):
                self._project.task(item.text)
        return [item._replace(text=checked_text(item.text)) for item in items]

    @property
    def has_changed(self) -> bool:
        return self._fetched is None and stamp_of(self._path) != self.stamp

    def has_settled(self, now: float) -> bool:
        if (stamp := stamp_of(self._path)) != self._noticed[0]:
            self._noticed = stamp, now
        return abs(now - self._noticed[1]) >= _SETTLES_IN
