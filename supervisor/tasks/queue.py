"""Running a list of tasks. Each gets a session of its own, which starts from whatever has landed by then.

The queue keeps no progress of its own: it reads the ledger once, and then learns all from the new events.
"""

import math
import os
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from ...rules import events
from ...rules.delivery import is_waiting
from ...rules.formats.items import Item
from ...rules.schedule import Limits, limit_reached, standing_of
from ...rules.stored import Event
from ...rules.task import Task
from ...rules.text import counted
from ..alerts.settings import alerting_of
from ..base.errors import HguardError, UsageError
from ..base.files import write_atomically
from ..base.threads import Background
from ..reports.waits import headline
from ..settings.config import load_config
from ..settings.options import Options
from ..store.locks import Busy, is_held, locked
from ..store.project import Project
from ..store.queues import Plan, queue_folder
from ..workspace.repository import repository_of
from .queue_control import land_what_is_left, stop_command
from .queue_file import FollowedFile, source_name
from .roster import Roster
from .worker import Job, Worker

_TICK = 0.1


class Orders(NamedTuple):
    file: Path
    options: Options
    folder: Path  # where the user stands
    jobs: int = 1
    limits: Limits = Limits()
    fetched: str | None = None  # the tasks, where `file` names a pipe or an issue


def queue_name(project: Project, file: Path) -> str:
    """It ties the tasks together, so that running the same file again resumes it."""
    return source_name(file) or os.path.relpath(file.resolve(), project.root)


def running_already(file: Path) -> UsageError:
    return UsageError(f"This queue is running already, and takes up new lines. To end it: {stop_command(file)}")


@dataclass
class _Session:
    worker: Worker
    end: Background[int]
    has_started: bool = False
    waits_until: float = 0  # for its model. Meanwhile no other task starts


class Queue:
    def __init__(
        self,
        project: Project,
        orders: Orders,
        start: Callable[[Job], Worker] = Worker,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self.name = queue_name(project, orders.file)
        self.error: HguardError | None = None
        self.interrupted = self.has_worked = False
        self.on_event: Callable[[Event], object] = bool
        self.on_notice: Callable[[str], object] = bool
        self._project, self._orders, self._start, self._clock = project, orders, start, clock
        self._folder = queue_folder(project.id, self.name)
        self._file: FollowedFile | None = FollowedFile(project, orders.file, orders.fetched)
        self._roster = Roster(project, self.name, alerting_of(load_config()).masker().text)
        self._running: dict[str, _Session] = {}
        self._tried: set[str] = set()
        self._elsewhere: set[str] = set()  # held by another process
        self._news, self._taking = threading.Event(), ExitStack()
        self._spent = events.Usage(0, 0.0)

    def entries(self) -> list[tuple[str, Task | None]]:
        return self._roster.entries()

    def interrupt(self) -> None:
        self.interrupted = True

    def run(self) -> None:
        with ExitStack() as stack:
            try:
                stack.enter_context(locked(self._folder.lock, wait=0.5))  # a look holds it for a moment
            except Busy:
                raise running_already(self._orders.file) from None
            stack.enter_context(self._taking).enter_context(locked(self._folder.taking))
            stack.callback(self._stop_sessions)
            self._begin()
            while self._step():
                self._news.wait(_TICK)
                self._news.clear()
            is_all_begun = all(task for _, task in self.entries())
            self._keep(is_over=not self.interrupted, items=[] if is_all_begun else self._plan.items)

    def _begin(self) -> None:
        self._folder.stop.unlink(missing_ok=True)
        write_atomically(self._folder.branch, os.fsencode(repository_of(self._project).state().branch or ""))
        assert self._file
        items, earlier, ledger = self._file.read(), self._folder.read(), self._project.ledger
        self._seen = began = ledger.newest_event_id()
        if earlier and not earlier.is_over:  # the same night goes on, and what it has spent still counts
            began = min(earlier.began, began)
        self._plan = Plan(self.name, [], [], began, self._orders.jobs, cost=self._orders.limits.cost)
        self._folder.remember(self._orders.folder, {k: v for k, v in self._orders.options._asdict().items() if v})
        self._take_up(items)
        for event in ledger.since(began):
            if event.id <= self._seen and event.project == self._project.id and event.task in self._roster.keys:
                self._count(event)

    def _step(self) -> bool:
        """Returns whether there is more to wait for."""
        ended = [key for key, session in self._running.items() if session.end.is_done]
        self._catch_up()
        for key in ended:
            self._finish(key)
        for key in list(self._elsewhere):
            self._look(key)
        self._stop_if_due()
        is_changing = self._follow_the_file()
        is_held_up = is_changing or any(session.waits_until for session in self._running.values())
        while not (self._plan.stopped or is_held_up) and len(self._running) < self._orders.jobs:
            if (due := self._roster.schedule.next()) is None:
                break
            self._launch(due)
        if self._running or is_changing or (self._elsewhere and not self._plan.stopped):
            return True
        with self._project.ledger.transaction():  # so that no reply is left to a queue that has just ended
            if not self._plan.stopped and self._project.ledger.newest_event_id() > self._seen:
                return True
            self._taking.close()
        return False

    def _stop_if_due(self) -> None:
        self.interrupted |= self._folder.stop.exists()
        if self.interrupted:
            self._stop("the queue was stopped")
        for session in self._running.values():
            if session.waits_until > (self._orders.limits.until or math.inf):
                self._stop("the wait for the model lasts past the time given by --until")
                session.worker.stop()
            elif self.interrupted:
                session.worker.stop()
        if why := limit_reached(self._orders.limits, self._clock(), self._spent.tokens, self._spent.cost):
            self._stop(why)

    def _stop(self, why: str) -> None:
        if not self._plan.stopped:
            self._taking.close()
            self._keep(stopped=why)
            self.on_notice(f"No more tasks start: {why}.")

    def _follow_the_file(self) -> bool:
        """Returns whether it is being edited."""
        if not self._file or self._plan.stopped or not self._file.has_changed:
            return False
        if not self._file.has_settled(self._clock()):
            return True
        try:
            items = self._file.read()
        except UsageError as error:
            self.on_notice(
                self._roster.mask(f"The queue goes on as it was, since its file cannot be used now. {error}")
            )
            return False
        if added := sum(item.state == "open" and item.key not in self._roster.items for item in items):
            self.on_notice(f"{counted(added, 'new task')} taken up from {self.name}.")
        self._take_up(items)
        return False

    def _take_up(self, items: list[Item]) -> None:
        masked = self._roster.take_up(items, [*self._running])
        self._keep(items=masked, stamp=self._file.stamp if self._file else self._plan.stamp)
        for key in self._roster.items:
            self._look(key)

    def _catch_up(self) -> None:
        changed: dict[str, None] = {}
        for event in self._project.ledger.since(self._seen):
            self._seen = event.id
            if event.project == self._project.id and (key := self._key_of(event)):
                changed[key] = None
                self._hear(key, event)
        for key in changed:
            self._look(key)

    def _key_of(self, event: Event) -> str | None:
        roster = self._roster
        if event.kind in ("created", "started"):  # which are recorded together
            started = self._project.ledger.last(self._project.id, event.task, events.Started)
            for key, session in self._running.items():
                if started and started.pid == session.worker.pid:
                    session.has_started = True
                    roster.link(key, event.task)
        is_news = event.task not in roster.keys and event.kind in ("started", "message")
        if is_news and (task := self._project.task(event.task)).queue == self.name:
            self._take_up([*roster.items.values()])  # its session may have outlived a killed queue
            if task.id not in roster.keys and _has_a_reply(task):  # its line is gone, but the reply was left to us
                self._take_up([*roster.items.values(), Item(task.id, 0)])
        return roster.keys.get(event.task)

    def _count(self, event: Event) -> None:
        if isinstance(usage := _of_either_agent(event), events.Usage):
            self._spent = events.Usage(self._spent.tokens + usage.tokens, self._spent.cost + usage.cost)

    def _hear(self, key: str, event: Event) -> None:
        self._count(event)
        self.on_event(event)
        match _of_either_agent(event):
            case events.Limited(successor=None) as limited:
                self._stop(headline(limited) + ("" if limited.cause == "account" else ", for too long to wait"))
            case events.Message() if _has_a_reply(self._project.task(event.task)):
                self._tried.discard(key)
            case events.Evidence(files=files) if self._file and not self._orders.options.onto:
                if any(file.path == self.name for file in files):
                    self._file = None  # or else an agent could give itself work
                    self.on_notice(f"{event.task} changes {self.name}, so no more lines are taken up in this run.")

    def _look(self, key: str) -> None:
        """Bring the schedule up to date on one item."""
        self._elsewhere.discard(key)
        roster = self._roster
        if key not in roster.items:
            return
        if session := self._running.get(key):
            task = roster.task(key)
            session.waits_until = max(task.limited_until.values(), default=0) if task and session.has_started else 0
            roster.schedule.set(key, "running")
            return
        if (state := roster.items[key].state) != "open":
            roster.schedule.set(key, "built" if state == "done" else "left out")
            return
        is_elsewhere = key in roster.ids and is_held(self._project.folder(roster.ids[key]).lock)
        task = roster.task(key)
        if is_elsewhere:
            self._elsewhere.add(key)
        elif task and is_waiting(task) and key not in self._tried and not (self._plan.stopped or self.interrupted):
            self._tried.add(key)
            if not self._orders.options.no_apply and (problem := land_what_is_left(self._project, task)):
                self.on_notice(problem)
        roster.schedule.set(key, standing_of(task, is_elsewhere, key in self._tried))

    def _launch(self, key: str) -> None:
        roster, orders = self._roster, self._orders
        options = orders.options._replace(require=roster.items[key].require or orders.options.require)
        text = roster.ids.get(key, roster.items[key].text)
        worker = self._start(Job(str(orders.folder), text, options, self.name, roster.parents(key)))
        self.has_worked = True
        self._tried.add(key)
        self._running[key] = _Session(worker, Background(worker.finish, then=self._news.set))
        roster.schedule.set(key, "running")

    def _finish(self, key: str) -> None:
        session = self._running.pop(key)
        self._look(key)
        try:
            session.end.result()
        except HguardError as error:
            if key in self._elsewhere and not session.has_started:  # another process took the task first
                self._tried.discard(key)
            else:  # a broken check or machine would fail every other task too
                self.error = self.error or error
                self._stop("an error stopped the queue")

    def _stop_sessions(self) -> None:
        for session in self._running.values():
            session.worker.stop()
        for session in self._running.values():
            session.end.wait()

    def _keep(self, **changes: object) -> None:
        self._plan = replace(self._plan, **changes)
        self._folder.write(self._plan)


def _of_either_agent(event: Event) -> events.Body:
    body = event.body
    return body.body if isinstance(body, events.OfTheChecker) else body


def _has_a_reply(task: Task) -> bool:
    return task.status == "needs-review" and not task.needs
