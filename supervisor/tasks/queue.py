"""Running a list of tasks. Each gets a session of its own, which starts from whatever has landed by then.

The queue keeps no progress of its own: it reads the ledger once, and then follows the new events.
"""

import math
import os
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from ...rules import events
from ...rules.delivery import is_waiting
from ...rules.formats.items import Item, parents_of
from ...rules.schedule import Limits, Schedule, limit_reached, standing_of
from ...rules.stored import Event
from ...rules.task import Task
from ...rules.text import counted
from ..alerts.settings import alerting_of
from ..base.errors import HguardError, UsageError
from ..base.files import write_atomically
from ..base.threads import Background
from ..reports.pending import known_tasks, masked_item
from ..settings.config import load_config
from ..settings.options import Options
from ..store.locks import Busy, is_held, locked
from ..store.project import Project
from ..store.queues import Plan, queue_folder
from ..workspace.repository import repository_of
from .queue_control import land_what_is_left, stop_command
from .queue_file import FollowedFile, source_name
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
        self._folder, self._mask = queue_folder(project.id, self.name), alerting_of(load_config()).masker().text
        self._file, self._follows_file = FollowedFile(project, orders.file, orders.fetched), True
        self._items: dict[str, Item] = {}
        self._ids: dict[str, str] = {}  # of the items' tasks, by key
        self._keys: dict[str, str] = {}  # the other way round
        self._tried: set[str] = set()
        self._elsewhere: set[str] = set()  # held by another process
        self._running: dict[str, tuple[Worker, Background[None]]] = {}
        self._news, self._taking = threading.Event(), ExitStack()
        self._tokens, self._cost = 0, 0.0
        self._limited_until: dict[str, float] = {}  # the running tasks that wait for a usage limit
        self._is_out_of_usage = False

    def entries(self) -> list[tuple[str, Task | None]]:
        return [(self._mask(item.text), self._task(key)) for key, item in self._items.items() if item.state == "open"]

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
        items, earlier = self._file.read(), self._folder.read()
        self._seen = self._shown = self._project.ledger.newest_event_id()
        if earlier and not earlier.is_over:  # the same night goes on, and what it has spent still counts
            self._seen = min(earlier.began, self._seen)
        self._plan = Plan(self.name, [], [], self._seen, self._orders.jobs)
        self._folder.remember(self._orders.folder, {k: v for k, v in self._orders.options._asdict().items() if v})
        self._take_up(items)

    def _step(self) -> bool:
        """Returns whether there is more to wait for."""
        for key in [key for key, (_, thread) in self._running.items() if thread.is_done]:
            self._finish(key)
        for key in list(self._elsewhere):
            self._look(key)
        self._catch_up()
        self._stop_if_due()
        is_changing = self._follows_file and not self._plan.stopped and self._file.has_changed
        if is_changing and self._file.has_settled(self._clock()):
            self._read_again()
        while not (self._plan.stopped or is_changing or self._limited_until) and len(self._running) < self._orders.jobs:
            if (due := self._schedule.next()) is None:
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
        for worker, _ in self._running.values() if self.interrupted else ():
            worker.stop()
        why = limit_reached(self._orders.limits, self._clock(), self._tokens, self._cost)
        until = self._orders.limits.until or math.inf
        for key in [key for key, reset in self._limited_until.items() if reset > until]:
            why = "a usage limit lasts past the time given by --until"
            self._running[key][0].stop()
        why = why or ("a usage limit lasts longer than --limit-wait" if self._is_out_of_usage else None)
        why = "the queue was stopped" if self.interrupted else "an error stopped the queue" if self.error else why
        if why and not self._plan.stopped:
            self._taking.close()
            self._keep(stopped=why)
            self.on_notice(f"No more tasks start: {why}.")

    def _read_again(self) -> None:
        try:
            items = self._file.read()
        except UsageError as error:
            self.on_notice(self._mask(f"The queue goes on as it was, since its file cannot be used now. {error}"))
            return
        if added := sum(item.state == "open" and item.key not in self._items for item in items):
            self.on_notice(f"{counted(added, 'new task')} taken up from {self.name}.")
        self._take_up(items)

    def _take_up(self, items: list[Item]) -> None:
        """An item that has begun stays, whatever has become of its line."""
        listed = {item.key: item for item in items}
        begun = (key for key in self._items if key not in listed and (key in self._ids or key in self._running))
        self._items = {key: self._items[key]._replace(id=None, after=()) for key in begun} | listed
        hidden = {key: masked_item(item, self._mask) for key, item in self._items.items()}
        known = known_tasks(self._project, self.name, [*hidden.values()])
        for key, item in hidden.items():
            if item.key in known:
                self._link(key, known[item.key])
        self._by_text = {item.text: key for key, item in hidden.items() if item.state == "open"}
        self._parents = parents_of([*self._items.values()])
        self._schedule = Schedule(self._parents)
        self._keep(items=[*hidden.values()], stamp=self._file.stamp)
        for key in self._items:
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
        if event.task not in self._keys and event.kind in ("created", "started", "queued", "message"):
            project, task = self._project, self._project.task(event.task)
            created = project.ledger.last(project.id, task.id, events.Created)
            key = self._by_text.get(created.text) if created else None
            if key and key not in self._ids and (task.queue == self.name or key in self._running):
                self._link(key, task.id)
            elif task.queue == self.name and _has_a_reply(task):  # its line is gone, but the reply was left to us
                self._take_up([*self._items.values(), Item(task.id, 0)])
        return self._keys.get(event.task)

    def _hear(self, key: str, event: Event) -> None:
        body = event.body
        if isinstance(own := body.body if isinstance(body, events.OfTheChecker) else body, events.Usage):
            self._tokens, self._cost = self._tokens + own.tokens, self._cost + own.cost
        if event.id <= self._shown:
            return
        self.on_event(event)
        self._is_out_of_usage |= isinstance(own, events.Limited) and not own.successor
        if isinstance(body, events.Message) and _has_a_reply(self._project.task(event.task)):
            self._tried.discard(key)
        is_edited = isinstance(body, events.Evidence) and any(file.path == self.name for file in body.files)
        if is_edited and self._follows_file and not self._orders.options.onto:
            self._follows_file = False  # or else an agent could give itself work
            self.on_notice(f"{event.task} changes {self.name}, so no more lines are taken up in this run.")

    def _look(self, key: str) -> None:
        """Bring the schedule up to date on one item."""
        self._elsewhere.discard(key)
        self._limited_until.pop(key, None)
        running = self._task(key) if key in self._running else None
        if running and (reset := max(running.limited_until.values(), default=0)) > self._clock():
            self._limited_until[key] = reset
        if key not in self._items or key in self._running:
            if key in self._items:
                self._schedule.set(key, "running")
            return
        if (state := self._items[key].state) != "open":
            self._schedule.set(key, "built" if state == "done" else "left out")
            return
        is_elsewhere = key in self._ids and is_held(self._project.folder(self._ids[key]).lock)
        task = self._task(key)
        if is_elsewhere:
            self._elsewhere.add(key)
        elif task and is_waiting(task) and key not in self._tried and not (self._plan.stopped or self.interrupted):
            self._tried.add(key)
            if not self._orders.options.no_apply and (problem := land_what_is_left(self._project, task)):
                self.on_notice(problem)
        self._schedule.set(key, standing_of(task, is_elsewhere, key in self._tried))

    def _launch(self, key: str) -> None:
        item, orders = self._items[key], self._orders
        options = orders.options._replace(require=item.require or orders.options.require)
        after = [self._ids[parent] for parent in self._parents[key] if parent in self._ids]
        worker = self._start(Job(str(orders.folder), self._ids.get(key, item.text), options, self.name, after))

        def follow() -> None:
            with closing(worker):
                for report in worker.reports():
                    if "opened" in report:
                        self._link(key, report["opened"])

        self.has_worked = True
        self._tried.add(key)
        self._running[key] = worker, Background(follow, then=self._news.set)
        self._schedule.set(key, "running")

    def _finish(self, key: str) -> None:
        try:
            self._running.pop(key)[1].result()
        except HguardError as error:
            if "is running already" in str(error):  # such as in a session that has outlived a killed queue
                self._tried.discard(key)
                self._catch_up()
                self._look(key)
                if key in self._elsewhere:
                    return
            self.error = self.error or error  # a broken check or machine would fail every other task too
        self._look(key)

    def _stop_sessions(self) -> None:
        for worker, _ in self._running.values():
            worker.stop()
        for _, thread in self._running.values():
            thread.wait()

    def _link(self, key: str, task_id: str) -> None:
        self._ids[key], self._keys[task_id] = task_id, key

    def _task(self, key: str) -> Task | None:
        return self._project.task(self._ids[key]) if key in self._ids else None

    def _keep(self, **changes: object) -> None:
        self._plan = replace(self._plan, **changes)
        self._folder.write(self._plan)


def _has_a_reply(task: Task) -> bool:
    return task.status == "needs-review" and not task.needs
