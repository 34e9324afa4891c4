"""One task's page, with a tab for each thing there is to see of it."""

import os
import time

from ..base.threads import Background
from ..reports.evidence import evidence_text
from ..store.paths import TaskFolder
from ..store.recording import read_tail
from ..tasks import work
from . import panels
from .board import Watched
from .draw import Line, box, span, wrap
from .emulator import Emulator
from .footer import moved, outcome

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
        self.watched = watched
        self.tabs = ["overview", "screen", "timeline", *DOCUMENTS]
        self.tab = "overview"
        self._preparation: panels.Preparation = None
        self._follower = Follower(watched.folder)
        self._checkers = Follower(watched.folder.checker())
        self._job: Background[tuple[str, str]] | None = None
        self._fetched_at = watched.task
        self._last_event = 0
        self._text = ""
        self._wrapped: tuple[int, list[tuple[str, str]]] = 0, []
        self._top: int | None = 0  # the first line in sight; None follows the end
        self._page, self._end = 1, 0

    def refresh(self, preparation: panels.Preparation = None) -> bool:
        changed, self._preparation = preparation != self._preparation, preparation
        changed |= self.tab in ("overview", "screen") and self._follower.refresh()
        if self.watched.history.checker and "checker" not in self.tabs:
            self.tabs, changed = [*self.tabs, "checker"], True
        changed |= self.tab == "checker" and self._checkers.refresh()
        if self.tab == "timeline" and self._last_event != self.watched.history.last_id:
            self._last_event, changed = self.watched.history.last_id, True
        if self._job and self._job.is_done:
            self._show(self._job.result()[1])
            self._job, changed = None, True
        # Evidence follows the task. A diff is costly, and one that moved while it was read would mislead.
        if self.tab == "evidence" and not self._job and self._fetched_at != self.watched.task:
            self._fetch()
        return changed

    def open_tab(self, tab: str) -> None:
        self.tab, self._top, self._job = tab, None if tab == "timeline" else 0, None
        if tab in DOCUMENTS:
            self._show("Loading…")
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
        line: Line = []
        for number, tab in enumerate(self.tabs, 1):
            line += [span(f"{number} {tab}", "bold reverse" if tab == self.tab else "dim"), span(" ")]
        return line

    def frame(self, width: int, height: int) -> list[Line]:
        now, emulator = time.time(), self._follower.emulator
        if self.tab == "overview":
            return panels.overview(self.watched, self._preparation or emulator, width, height, now)
        head = panels.head(self.watched, width, now)
        height -= len(head)
        if self.tab in ("screen", "checker"):
            return head + panels.agent(emulator if self.tab == "screen" else self._checkers.emulator, width, height)
        if self.tab == "timeline":
            lines = panels.timeline(self.watched.history.timeline(everything=True), width - 4, 100_000, 20)
            first, last, note = self._window(len(lines), height - 2)
            return head + box("Timeline", lines[first:last], width, height, note)
        styled = self._wrapped_to(width - 4)
        first, last, note = self._window(len(styled), height - 2)
        return head + box(self.tab.title(), [[span(*line)] for line in styled[first:last]], width, height, note)

    def _window(self, count: int, height: int) -> tuple[int, int, str]:
        self._page, self._end = max(height - 1, 1), max(count - height, 0)
        first = self._end if self._top is None else min(self._top, self._end)
        return first, first + height, f"{first + 1}-{first + height} of {count}" if self._end else ""

    def _fetch(self) -> None:
        document, self._fetched_at = DOCUMENTS[self.tab], self.watched.task
        self._job = Background(lambda: outcome(lambda: document(self.watched.project, self.watched.task.id)))

    def _show(self, text: str) -> None:
        if len(text) > _MOST_CHARACTERS:
            command = "diff" if self.tab == "diff" else "status"
            text = f"{text[:_MOST_CHARACTERS]}\n\nCut short. For all of it: hguard {command} {self.watched.task.id}"
        self._text, self._wrapped = text or "Nothing to show", (0, [])

    def _wrapped_to(self, width: int) -> list[tuple[str, str]]:
        """Wrapped and never cropped: the end of a long line may be just what a review must see."""
        if self._wrapped[0] != width:
            lines = self._text.removesuffix("\n").split("\n")
            self._wrapped = width, [(part, self._style(line)) for line in lines for part in wrap(line, width)]
        return self._wrapped[1]

    def _style(self, line: str) -> str:
        line = line if self.tab == "diff" else line.lstrip()
        return next((style for start, style in _LINE_STYLES[self.tab].items() if line.startswith(start)), "")
