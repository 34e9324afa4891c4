"""What there is to show, read from the ledger and from the files that each session leaves in its task's folder.

Nothing here writes, so looking never disturbs a session.
"""

import json
import time
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from ...rules import events, incidents
from ...rules.delivery import is_waiting
from ...rules.stored import Event
from ...rules.task import UNFINISHED, Task
from ..base.files import is_held
from ..reports.night import Pending, pending_tasks
from ..reports.timeline import clock, describe
from ..reports.words import outcome_of
from ..store.ledger import Ledger
from ..store.project import Project, queue_folders, stamp_of
from ..watch.watcher import Vitals

_FINISHED_SHOWN = 10  # of each project
_KEPT = 500
_FREQUENT = (events.Tool, events.Worked, events.Heartbeat, events.Network, events.OfTheChecker)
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
    preparation: str | None = None
    notices: list[str] = field(default_factory=list)
    is_over: bool = False


class State(NamedTuple):
    rank: int  # the most pressing first
    word: str
    tone: str

    @property
    def needs_user(self) -> bool:
        return self.rank <= 2


class Moment(NamedTuple):
    time: float
    stamp: str
    tone: str
    line: str


class History:
    """A task's latest events, folded for display."""

    def __init__(self) -> None:
        self._last_id = 0
        self.quiet: deque[Moment] = deque(maxlen=_KEPT)
        self.notable: deque[Moment] = deque(maxlen=_KEPT)  # kept apart, so that no flood of tool calls buries them
        self.latest: dict[str, Event] = {}  # of each kind, and of each alert's rule
        self.phase = "working"
        self.checks: dict[tuple[str, str], events.Check] = {}

    def add(self, event: Event) -> None:
        if event.id <= self._last_id:
            return
        self._last_id, self.phase = event.id, _PHASES.get(event.kind, self.phase)
        self.latest[event.data.get("rule", event.kind)] = event
        match body := event.body:
            case events.Verifying():
                self.checks = {}
            case events.Check(name, run):
                self.checks[name, run] = body
        if described := describe(event):
            kept = self.quiet if described[0] == "quiet" else self.notable
            kept.append(Moment(event.time, clock(event.time), *described))

    def time_of(self, kind: str) -> float:
        return self.latest[kind].time if kind in self.latest else 0.0


class Watched:
    """One task of one project, as every live view sees it."""

    def __init__(self, project: Project, task: Task) -> None:
        self.project, self.task, self.folder = project, task, project.folder(task.id)
        self.vitals: Vitals | None = None
        self.lost = False  # active in the ledger, but its supervisor is gone

    @cached_property
    def history(self) -> History:
        ledger, where = self.project.ledger, (self.project.id, self.task.id)
        newest = ledger.newest_event_id()  # later ones are left to the board, so that none falls in between
        found = ledger.events(*where, _NOTABLE, latest=_KEPT) + ledger.events(*where, _FREQUENT, latest=_KEPT)
        found += ledger.events(*where, [events.Started], latest=1)
        history = History()
        for event in sorted(found, key=lambda event: event.id):
            if event.id <= newest:
                history.add(event)
        return history

    @property
    def running(self) -> bool:
        return self.task.status == "active" and not self.lost

    @property
    def state(self) -> State:
        task, outcome = self.task, outcome_of(self.task)
        if is_waiting(task) and not task.branch and is_held(self.folder.lock):  # its session is still landing it
            return State(4, "completed", "good")
        if task.status != "active":
            return State({"needs-review": 1, "incomplete": 2}.get(task.status, 4), outcome.word, outcome.tone)
        if self.lost:
            return State(0, "lost", "bad")
        if task.limited_until:
            return State(3, "limited", "warn")
        if task.alerts:
            return State(0, _ALERT_WORDS.get(task.alerts[-1], "alert"), "bad")
        if self.vitals and self.history.time_of("needs-you") > self.vitals.time - self.vitals.quiet_for:
            return State(1, "waiting", "warn")
        return State(3, self.history.phase, "info")

    @property
    def checking(self) -> Mapping[str, str] | None:
        """The checker's agent and phase, while it is in one."""
        is_in_one = self.running and self.history.time_of("phase-began") > self.history.time_of("phase-ended")
        return self.history.latest["phase-began"].data if is_in_one else None

    def read_vitals(self) -> None:
        self.vitals, self.lost = None, False
        if self.task.status != "active" or not (started := self.history.latest.get("started")):
            return
        with suppress(OSError, ValueError, TypeError):
            vitals = Vitals(**json.loads(self.folder.vitals.read_bytes()))
            self.vitals = vitals if vitals.time >= started.time else None  # or else they are an earlier session's
        if time.time() - (self.vitals or started).time > _STALE_SECONDS and not is_held(self.folder.lock):
            self.vitals, self.lost = None, True

    def as_json(self) -> dict[str, Any]:
        return vars(self.task) | {
            "project": str(self.project.root),
            "state": self.state.word if self.task.status == "active" else self.task.status,
            "outcome": outcome_of(self.task).word,
            "needs_user": self.state.needs_user,
            "vitals": self.vitals and self.vitals._asdict(),
            "checker": self.checking,
        }


class Board:
    """Every unfinished task of every project and the latest finished ones, or those of one run."""

    def __init__(self, ledger: Ledger, run: OwnRun | None = None) -> None:
        self._ledger, self._run = ledger, run or OwnRun()
        self._seen, self._second = ledger.newest_event_id(), 0
        self._watched: dict[tuple[str, str], Watched] = {}
        self._queues: object = None  # their state when `pending` was worked out
        self.tasks: list[Watched] = []  # those that need the user first
        self.pending: list[tuple[Path, Pending]] = []  # each with its project's root
        if self._run.task:
            self._load(self._run.project, self._run.task)
        else:
            for project in self._projects():
                finished = ledger.tasks(project.id, ("completed", "declined"), latest=_FINISHED_SHOWN)
                for task in ledger.tasks(project.id, UNFINISHED) + finished:
                    self._watched[project.id, task.id] = Watched(project, task)
        self.refresh()

    def refresh(self) -> bool:
        """Whether it has looked again, as it does after each event and once a second."""
        changed, run = set(), self._run
        for event in self._ledger.since(self._seen):
            self._seen, key = event.id, (event.project, event.task)
            if run.project in ("", event.project) and run.task in (None, event.task):
                changed.add(key)
            if key in self._watched:
                self._watched[key].history.add(event)
        for key in changed:
            self._load(*key)
        is_due, self._second = self._second != int(time.time()), int(time.time())
        if not (changed or is_due):
            return False
        for key in self._watched if is_due else changed:
            self._watched[key].read_vitals()
        shown = [watched for watched in self._watched.values() if run.queue in (None, watched.task.queue)]
        self.tasks = sorted(sorted(shown, key=lambda watched: watched.task.last_update, reverse=True), key=_place)
        if run.task:
            return True
        projects = self._projects()
        files = [(stamp_of(one.plan), is_held(one.lock)) for project in projects for one in queue_folders(project.id)]
        state = files, [(w.task.status, w.task.needs, w.task.undone) for w in self._watched.values()]
        if state != self._queues:
            self._queues = state
            self.pending = [(one.root, pending) for one in projects for pending in pending_tasks(one, self._run.queue)]
        return True

    def _projects(self) -> list[Project]:
        roots = self._ledger.projects().items()
        return [Project(self._ledger, name, root) for name, root in roots if self._run.project in ("", name)]

    def _load(self, project_id: str, task_id: str) -> None:
        task = self._ledger.task(project_id, task_id) or Task(task_id)
        project = Project(self._ledger, project_id, self._ledger.projects().get(project_id, Path(project_id)))
        self._watched.setdefault((project_id, task_id), Watched(project, task)).task = task


def _place(watched: Watched) -> tuple[int, object]:
    """Running tasks keep their order, or the list would never hold still. The others stay newest first."""
    task = watched.task
    return watched.state.rank, (watched.project.root.name, len(task.id), task.id) if task.status == "active" else ()
