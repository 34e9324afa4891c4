"""One task's page, with a tab for each thing there is to see of it."""

import os
import time
from functools import lru_cache

from ..base.threads import Background
from ..reports.evidence import evidence_text
from ..store.paths import TaskFolder
from ..store.recording import read_tail
from ..tasks import work
from . import panels
from .board import Watched
from .draw import Line, box, span, wrap
from .emulator import Emulator
from .page import moved, outcome

_REST = 9  # times the cost of catching up, so that a flood takes at most a tenth of a core
_LONGEST_REST = 1.0
DOCUMENTS = {"evidence": evidence_text, "diff": work.diff}  # the tabs whose text must be fetched, which takes a while
_MOST_CHARACTERS = 1_000_000
_LINE_STYLES = {
    "diff": {"diff ": "bold yellow", "+++ ": "bold", "--- ": "bold", "@@": "cyan", "+": "green", "-": "red"},
    "evidence": {"[PASS]": "green", "[FAIL]": "red", "[REVIEW]": "yellow", "✓": "green", "✗": "red", "!": "yellow"},
}


class Follower:
    """A session's screen, followed from any process."""

    def __init__(self, folder: TaskFolder) -> None:
        self._folder = folder
        self.emulator = Emulator(80, 24)
        self._session = self._position = 0
        self._file: tuple[int, ...] = ()
        self._rest_until = 0.0

    def refresh(self) -> bool:
        """Whether there was new output."""
        try:
            status = os.stat(self._folder.screen)
        except OSError:
            return False
        file = status.st_ino, status.st_size, status.st_mtime_ns
        if file == self._file or time.monotonic() < self._rest_until or not (tail := read_tail(self._folder)):
            return False
        self._file, began = file, time.thread_time()
        if tail.session != self._session or not tail.start <= self._position <= tail.start + len(tail.data):
            self.emulator, self._position = Emulator(tail.columns, tail.rows), tail.start
        self.emulator.resize(tail.columns, tail.rows)
        self.emulator.feed(tail.data[self._position - tail.start :])
        self._session, self._position = tail.session, tail.start + len(tail.data)
        self._rest_until = time.monotonic() + min((time.thread_time() - began) * _REST, _LONGEST_REST)
        return True


class Detail:
    def __init__(self, watched: Watched) -> None:
        self.watched, self.tab = watched, "overview"
        self._maker, self._checker = Follower(watched.folder), Follower(watched.folder.checker())
        self._job: Background[tuple[str, str]] | None = None  # fetches the tab's document
        self._text, self._fetched_at = "", watched.task
        self._top: int | None = 0  # the first line in sight; None follows the end
        self._page, self._end = 1, 0

    @property
    def tabs(self) -> list[str]:
        return ["overview", "screen", "timeline", *DOCUMENTS, *(["checker"] if self.watched.history.checker else [])]

    def refresh(self) -> bool:
        return (self._checker if self.tab == "checker" else self._maker).refresh() or bool(self._job)

    def open_tab(self, tab: str) -> None:
        self.tab, self._top, self._job, self._text = tab, None if tab == "timeline" else 0, None, "Loading…"
        if tab in DOCUMENTS:
            self._fetch()

    def press(self, key: str) -> None:
        turns = {"tab": 1, "right": 1, "back-tab": -1, "left": -1}
        if key in turns:
            self.open_tab(self.tabs[(self.tabs.index(self.tab) + turns[key]) % len(self.tabs)])
        elif key in list("123456789"[: len(self.tabs)]):
            self.open_tab(self.tabs[int(key) - 1])
        else:
            top = moved(key, self._end if self._top is None else self._top, self._page, self._end)
            self._top = None if self.tab == "timeline" and top == self._end else top

    def tab_bar(self) -> Line:
        tabs = (span(f"{n} {tab}", "bold reverse" if tab == self.tab else "dim") for n, tab in enumerate(self.tabs, 1))
        return [part for tab in tabs for part in (tab, span(" "))]

    def frame(self, width: int, height: int, preparation: tuple[str, int, int] | None = None) -> list[Line]:
        follower, history = self._checker if self.tab == "checker" else self._maker, self.watched.history
        if self.tab == "overview":
            return panels.overview(self.watched, preparation or follower.emulator, width, height)
        head = panels.head(self.watched, width)
        height -= len(head)
        if self.tab in ("screen", "checker"):
            return head + panels.agent(follower.emulator, width, height)
        if self.tab == "timeline":
            entries = sorted([*history.notable, *history.quiet], key=lambda entry: entry.time)
            lines = panels.timeline(entries, width - 4, 100_000, 20)
        else:
            lines = _styled(self._document(), self.tab, width - 4)
        self._page, self._end = max(height - 3, 1), max(len(lines) - height + 2, 0)
        first = self._end if self._top is None else min(self._top, self._end)
        note = f"{first + 1}-{first + height - 2} of {len(lines)}" if self._end else ""
        return head + box(self.tab.title(), lines[first : first + height], width, height, note)

    def _fetch(self) -> None:
        document, self._fetched_at = DOCUMENTS[self.tab], self.watched.task
        self._job = Background(lambda: outcome(lambda: document(self.watched.project, self.watched.task.id)))

    def _document(self) -> str:
        if self._job and self._job.is_done:
            self._text, self._job = self._job.result()[1] or "Nothing to show", None
            if len(self._text) > _MOST_CHARACTERS:
                command = f"hguard {'diff' if self.tab == 'diff' else 'status'} {self.watched.task.id}"
                self._text = f"{self._text[:_MOST_CHARACTERS]}\n\nCut short. For all of it: {command}"
        # Evidence follows the task. A diff is costly, and one that moved while it was read would mislead.
        if self.tab == "evidence" and not self._job and self._fetched_at != self.watched.task:
            self._fetch()
        return self._text


@lru_cache(maxsize=1)
def _styled(text: str, tab: str, width: int) -> list[Line]:
    """Wrapped and never cropped: the end of a long line may be just what a review must see."""

    def style(line: str) -> str:
        line = line if tab == "diff" else line.lstrip()
        return next((style for start, style in _LINE_STYLES[tab].items() if line.startswith(start)), "")

    return [[span(part, style(line))] for line in text.removesuffix("\n").split("\n") for part in wrap(line, width)]
