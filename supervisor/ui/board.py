"""What there is to show, read from the ledger and from the files that each session leaves in its task's folder.

Nothing here writes, so looking never disturbs a session.
"""

import json
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from ...rules import events, incidents
from ...rules.delivery import is_waiting
from ...rules.stored import Event
from ...rules.task import UNFINISHED, Task
from ..reports.outcome import outcome_of
from ..reports.pending import Pending, pending_tasks
from ..reports.timeline import describe
from ..store.ledger import Ledger
from ..store.locks import is_held
from ..store.paths import TaskFolder
from ..store.project import Project
from ..store.queues import queue_folders, stamp_of
from ..watch.vitals import Vitals

_FINISHED_SHOWN = 10  # of each project
_KEPT = 500
_FREQUENT = (events.Tool, events.Work, events.Heartbeat, events.Network, events.OfTheChecker)
_NOTABLE = tuple(kind for kind in events.KINDS.values() if kind not in (*_FREQUENT, events.Usage))
_STALE_SECONDS = 3
_ALERT_WORDS = {
    incidents.STALLED: "stalled",
    incidents.EXITED: "relaunched",
    incidents.VIOLATIONS: "violations",
    incidents.LOOPING: "looping",
    incidents.RECORD: "tampering",
}
_PHASES = {"started": "preparing", "launched": "working", "verifying": "verifying", "verification": "working"}


@dataclass
class OwnRun:
    """The task or the queue that this process runs, and to which its page keeps. The run's thread writes to it."""

    project: str = ""  # its id
    task: str | None = None
    queue: str | None = None
    stop: Callable[[bool], None] | None = None  # given whether it is by Ctrl-C
    resize: Callable[[int, int], None] | None = None
    mask: Callable[[str], str] = str
    preparation: tuple[str, int, int] | None = None  # the stage, and how many of how many are behind it
    notices: list[str] = field(default_factory=list)
    is_over: bool = False


class State(NamedTuple):
    rank: int  # the most pressing first
    word: str
    tone: str

    @property
    def needs_user(self) -> bool:
        return self.rank <= 2


class Entry(NamedTuple):
    time: float
    tone: str
    line: str


class History:
    """A task's latest events, folded for display."""

    def __init__(self) -> None:
        self.last_id = 0
        self.quiet: deque[Entry] = deque(maxlen=_KEPT)
        self.notable: deque[Entry] = deque(maxlen=_KEPT)  # kept apart, so that no flood of tool calls buries them
        self.started: Event | None = None
        self.phase = "working"
        self.checker: events.PhaseBegan | None = None  # its latest phase
        self.is_checking = False
        self.asked_at = 0.0  # when an interactive agent was last found waiting for its user
        self.checks: dict[tuple[str, str], tuple[float, events.Check]] = {}
        self.alerts: dict[str, Entry] = {}
        self.files: list[str] = []  # a sample of the changed ones, newest first

    def add(self, event: Event) -> None:
        if event.id <= self.last_id:
            return
        self.last_id = event.id
        self.phase = _PHASES.get(event.kind, self.phase)
        match body := event.body:
            case events.Started():
                self.started = event
            case events.PhaseBegan():
                self.checker, self.is_checking = body, True
            case events.PhaseEnded():
                self.is_checking = False
            case events.Verifying():
                self.checks = {}
            case events.Alert("needs-you"):
                self.asked_at = event.time
            case events.Work(files):
                self.files = list(dict.fromkeys([*files, *self.files]))[:50]
            case events.Check(name, run):
                self.checks[name, run] = event.time, body
        if described := describe(event):
            entry = Entry(event.time, *described)
            (self.quiet if entry.tone == "quiet" else self.notable).append(entry)
            if isinstance(body, events.Alert):
                self.alerts[body.rule] = entry

    def timeline(self, everything: bool) -> list[Entry]:
        return sorted([*self.notable, *self.quiet], key=lambda entry: entry.time) if everything else [*self.notable]


class Watched:
    """One task of one project."""

    def __init__(self, ledger: Ledger, project_id: str, root: Path, task: Task) -> None:
        self.ledger, self.project_id, self.root, self.task = ledger, project_id, root, task
        self.folder = TaskFolder(project_id, task.id)
        self.vitals: Vitals | None = None
        self.lost = False  # active in the ledger, but its supervisor is gone

    @cached_property
    def history(self) -> History:
        where = self.project_id, self.task.id
        newest = self.ledger.newest_event_id()  # later ones are left to the board, so that none falls in between
        found = self.ledger.events(*where, _NOTABLE, latest=_KEPT)
        found += self.ledger.events(*where, _FREQUENT, latest=_KEPT)
        found += self.ledger.events(*where, [events.Started], latest=1)
        history = History()
        for event in sorted(found, key=lambda event: event.id):
            if event.id <= newest:
                history.add(event)
        return history

    @property
    def project(self) -> Project:
        return Project(self.ledger, self.project_id, self.root)

    @property
    def running(self) -> bool:
        return self.task.status == "active" and not self.lost

    @property
    def state(self) -> State:
        task = self.task
        match task.status:
            case "active" if self.lost:
                return State(0, "lost", "bad")
            case "active" if task.limited_until:
                return State(3, "limited", "warn")
            case "active" if task.alerts:
                return State(0, _ALERT_WORDS.get(task.alerts[-1], "alert"), "bad")
            case "active" if self.vitals and self.history.asked_at > self.vitals.time - self.vitals.quiet_for:
                return State(1, "waiting", "warn")
            case "active":
                return State(3, self.history.phase, "info")
            case "needs-review" if task.needs == "answer":
                return State(1, "asks", "warn")
            case "needs-review":
                return State(1, task.status if task.needs else "replied", "warn")
            case "incomplete":
                return State(2, task.status, "warn")
            case "completed" if is_waiting(task) and not task.branch and is_held(self.folder.lock):  # being delivered
                return State(4, task.status, "good")
            case "completed":
                return State(4, *outcome_of(task))
        return State(4, task.status, "quiet")

    def quiet_for(self, now: float) -> float:
        if not self.vitals or "maker" in self.task.limited_until:
            return 0.0
        return self.vitals.quiet_for + max(now - self.vitals.time, 0)

    def read_vitals(self, now: float) -> None:
        self.vitals, self.lost = None, False
        if self.task.status != "active" or not (started := self.history.started):
            return
        try:
            with open(self.folder.vitals, "rb") as file:
                vitals = Vitals(**json.loads(file.read()))
            self.vitals = vitals if vitals.time >= started.time else None  # or else they are an earlier session's
        except (OSError, ValueError, TypeError):
            pass
        if now - (self.vitals or started).time > _STALE_SECONDS and not is_held(self.folder.lock):
            self.vitals, self.lost = None, True

    def as_json(self) -> dict[str, Any]:
        state, vitals = self.state, self.vitals and self.vitals._asdict()
        more: dict[str, Any] = {
            "project": str(self.root),
            "state": state.word if self.task.status == "active" else self.task.status,
            "outcome": outcome_of(self.task).word,
            "needs_user": state.needs_user,
            "vitals": vitals,
        }
        checker = self.history.checker if self.running and self.history.is_checking else None
        more["checker"] = checker and {"agent": checker.agent, "phase": checker.phase}
        return {**vars(self.task), **more}


class Board:
    """Every unfinished task of every project and the latest finished ones, or those of one run."""

    def __init__(self, ledger: Ledger, run: OwnRun | None = None) -> None:
        self._ledger = ledger
        self._only = (run.project, run.task) if run and run.task else None
        self._queue = (run.project, run.queue) if run and run.queue else None
        self.pending: list[tuple[Path, Pending]] = []  # each with its project's root
        self._queues: object = None  # their state when those were worked out
        self._seen = ledger.newest_event_id()
        self._second = 0
        self._unread: set[tuple[str, str]] = set()  # tasks with events since they were last read
        self._watched: dict[tuple[str, str], Watched] = {}
        self.tasks: list[Watched] = []  # those that need the user first
        if self._only:
            self._reload(*self._only)
        else:
            for project, root in ledger.projects().items():
                finished = ledger.tasks(project, ("completed", "declined"), latest=_FINISHED_SHOWN)
                for task in ledger.tasks(project, UNFINISHED) + finished:
                    self._watched[project, task.id] = Watched(ledger, project, root, task)
        self.refresh()

    def refresh(self) -> bool:
        """Whether the list may have changed: at each notable event, and once a second."""
        now, is_notable = time.time(), False
        for event in self._ledger.since(self._seen):
            self._seen, key = event.id, (event.project, event.task)
            if self._only in (None, key):
                if key in self._watched:
                    self._watched[key].history.add(event)
                self._unread.add(key)
                is_notable |= isinstance(event.body, _NOTABLE) or (describe(event) or ("quiet",))[0] != "quiet"
        if int(now) == self._second and not is_notable:
            return False
        changed, self._unread = self._unread, set()
        for key in changed:
            self._reload(*key)
        for key in changed if int(now) == self._second else self._watched:
            self._watched[key].read_vitals(now)
        self._second = int(now)
        # Running tasks keep their order, or the list would never hold still.
        ended = sorted(self._watched.values(), key=lambda watched: watched.task.last_update, reverse=True)
        self.tasks = sorted((w for w in ended if self._queue in (None, (w.project_id, w.task.queue))), key=_place)
        if not self._only:
            self._read_pending()
        return True

    def _read_pending(self) -> None:
        roots = {key: root for key, root in self._ledger.projects().items() if not self._queue or key == self._queue[0]}
        files = [(stamp_of(one.plan), is_held(one.lock)) for project in roots for one in queue_folders(project)]
        state = files, [(w.task.status, w.task.needs, w.task.undone) for w in self._watched.values()] if files else []
        if state != self._queues:
            self._queues, name = state, self._queue[1] if self._queue else None
            projects = [Project(self._ledger, project, root) for project, root in roots.items()]
            self.pending = [(project.root, one) for project in projects for one in pending_tasks(project, name)]

    def _reload(self, project: str, task_id: str) -> None:
        task = self._ledger.task(project, task_id) or Task(task_id)
        if (project, task_id) in self._watched:
            self._watched[project, task_id].task = task
        else:
            root = self._ledger.projects().get(project, Path(project))
            self._watched[project, task_id] = Watched(self._ledger, project, root, task)


def _place(watched: Watched) -> tuple[int, str, int, str]:
    task = watched.task
    if task.status == "active":
        return watched.state.rank, watched.root.name, len(task.id), task.id
    return watched.state.rank, "", 0, ""
