"""Running a list of tasks. Each gets a session of its own, which starts from whatever has landed by then.

The queue keeps no progress of its own. An event says that a task has changed, and once no process holds that task,
the ledger says how it stands. A session's exit only frees its place, or brings an error that ends the queue.
"""

import math
import os
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from ...rules import events
from ...rules.delivery import QUEUE_BRANCHES, TreeState, is_waiting
from ...rules.formats.items import Item, parents_of
from ...rules.schedule import QueueLimits, Schedule, limit_reached, standing_of
from ...rules.stored import Event
from ...rules.task import Task
from ...rules.text import counted
from ..alerts.settings import alerting_of
from ..base.errors import Cancelled, HguardError, UsageError, explained
from ..base.files import Busy, is_held, locked
from ..base.worker import Background, Worker
from ..delivery.land import Landing, RedCombination
from ..delivery.landed import ask_what_has_landed, remove_if_spent, stack_of
from ..reports.night import known_tasks, masked_item
from ..reports.view import held_back
from ..reports.words import headline
from ..session.settings import checked_text, is_id
from ..settings.options import Options, load_config
from ..settings.rulebook import read_rulebook
from ..store.project import Project, QueuePlan, queue_folder, stamp_of, write_json
from ..workspace.repository import repository_of, state_of
from .decide import work_on
from .queue_control import land_what_is_left, read_or_refuse, source_name, stop_command
from .run import Job

_TICK = 0.1
_SETTLES_IN = 2.0  # seconds. An editor may save in parts, or in the middle of a word
_SERVED = "These issues are being served from this project already."


class Orders(NamedTuple):
    file: Path
    options: Options
    folder: Path  # where the user stands
    jobs: int = 1
    limits: QueueLimits = QueueLimits()
    fetched: str | None = None  # the tasks, where `file` names a pipe or an issue


def queue_name(project: Project, file: Path) -> str:
    """It ties the tasks together, so that running the same file again resumes it."""
    return source_name(file) or os.path.relpath(file.resolve(), project.root)


def running_already(file: Path) -> UsageError:
    return UsageError(f"This queue is running already, and takes up new lines. To end it: {stop_command(file)}")


class Feed(NamedTuple):
    """A source of tasks that is no file."""

    name: str
    look: Callable[[], bool]  # may `add` and `withdraw`. Returns whether there is more to wait for


class Queue:
    def __init__(
        self,
        project: Project,
        orders: Orders,
        start: Callable[[Job], Worker] = Worker,
        clock: Callable[[], float] = time.time,
        feed: Feed | None = None,
    ) -> None:
        self.name, self._feed = feed.name if feed else queue_name(project, orders.file), feed
        self.error: HguardError | None = None
        self.interrupted = self.has_worked = False
        self.on_event: Callable[[Event], object] = bool
        self.on_notice: Callable[[str], object] = bool
        self._project, self._orders, self._start, self._clock = project, orders, start, clock
        self._folder = queue_folder(project.id, self.name)
        self._follows_the_file = not feed and orders.fetched is None
        self._noticed = list[int](), 0.0  # the stamp of its latest change, and when
        self._mask = alerting_of(load_config()).masker().text
        self._items: dict[str, Item] = {}  # each is known by its key, here and below
        self._ids: dict[str, str] = {}  # of the items' tasks
        self._running: dict[str, Worker] = {}
        self._tried: set[str] = set()
        self._changing: set[str] = set()  # whose standing is to be read anew
        self._taking = ExitStack()
        self._tokens, self._cost = 0, 0.0

    def entries(self) -> list[tuple[str, Task | None]]:
        return [(self._mask(item.text), self.task(key)) for key, item in self._items.items() if item.state == "open"]

    def interrupt(self) -> None:
        self.interrupted = True

    @property
    def stopped(self) -> str | None:
        return self._plan.stopped

    def add(self, item: Item) -> None:
        self._take_up([*self._items.values(), item])
        if not ((task := self.task(item.key)) and _has_a_reply(task)):  # which is about to be heard
            self._tried.discard(item.key)

    def withdraw(self, key: str) -> None:
        self._tried.add(key)
        self._changing.add(key)
        if key in self._running:
            self._running[key].stop()

    def has_had_its_turn(self, key: str) -> bool:
        """It has not, if it was cut short because the queue stopped."""
        was_tried = key in self._tried and not self.stopped
        return standing_of(self.task(key), self._is_held(key), was_tried) not in ("due", "running")

    def run(self) -> None:
        with ExitStack() as stack:
            try:
                stack.enter_context(locked(self._folder.lock, wait=0.5))  # a look holds it for a moment
            except Busy:
                raise (UsageError(_SERVED) if self._feed else running_already(self._orders.file)) from None
            stack.enter_context(self._taking).enter_context(locked(self._folder.taking))
            stack.callback(self._stop_sessions)
            self._begin()
            while self._step():
                time.sleep(_TICK)
            if not (self.interrupted or self.error):
                self._finish_branches()
            is_all_begun = all(task for _, task in self.entries())
            self._keep(is_over=not self.interrupted, items=[] if is_all_begun else self._plan.items)

    def _begin(self) -> None:
        self._folder.stop.unlink(missing_ok=True)
        stamp = stamp_of(self._orders.file) if self._follows_the_file else []
        items = [] if self._feed else self._read()
        earlier, ledger, branch = self._folder.read(), self._project.ledger, repository_of(self._project).state().branch
        self._seen = began = ledger.newest_event_id()
        if earlier and not earlier.is_over:  # the same night goes on, and what it has spent still counts
            began = min(earlier.began, began)
        self._plan = QueuePlan(self.name, [], stamp, began, self._orders.jobs, self._orders.limits.cost, branch)
        flags = {name: value for name, value in self._orders.options._asdict().items() if value}
        write_json(self._folder.request, {"text": str(self._orders.folder), "options": flags}, 0o600)
        self._onto = None if self._feed else _branch_for(self._project, self.name, self._orders.options)
        self._take_up(items)
        for event in ledger.since(began):
            if event.id <= self._seen and event.project == self._project.id and event.task in self._ids.values():
                self._count(event)

    def _step(self) -> bool:
        """Returns whether there is more to wait for."""
        ended = [key for key, session in self._running.items() if session.poll() is not None]
        self._listen()  # after that, so that all which they recorded is heard
        for key in ended:
            self._reap(key)
        self._stop_if_due()
        is_edited, is_fed = self._follow_the_file(), bool(self._feed and self._feed.look())
        # In the file's order, since a task may land as it is settled.
        self._changing = {key for key in self._items if key in self._changing and not self._settle(key)}
        while not (self._plan.stopped or is_edited or any(map(self._waits_until, self._running))):
            if len(self._running) >= self._orders.jobs or (due := self._schedule.next()) is None:
                break
            self._launch(due)
        if self._running or is_edited or ((self._changing or is_fed) and not self._plan.stopped):
            return True
        with self._project.ledger.transaction():  # so that no reply is left to a queue that has just ended
            if not self._plan.stopped and self._project.ledger.newest_event_id() > self._seen:
                return True
            self._taking.close()
        return False

    def _listen(self) -> None:
        self.interrupted |= self._folder.stop.exists()
        for event in self._project.ledger.since(self._seen):
            self._seen = event.id
            if event.project == self._project.id and (key := self._key_of(event)):
                self._hear(key, event)

    def _finish_branches(self) -> None:
        cancel, tasks = threading.Event(), [task for _, task in self.entries() if task]
        own = None if self._orders.options.onto else self._onto
        for branch in dict.fromkeys(filter(None, [own, *(task.onto for task in tasks if task.postponed)])):
            end = Background(partial(_finish_branch, self._project, branch, cancel))
            while not end.wait(_TICK):
                self._listen()
                if self.interrupted:
                    cancel.set()
            self._listen()
            try:
                with explained(), suppress(Cancelled):
                    end.result()
            except HguardError as error:
                self.error = error

    def _stop_if_due(self) -> None:
        if self.interrupted:
            self._stop("the queue was stopped")
        for key, session in self._running.items():
            if self._waits_until(key) > (self._orders.limits.until or math.inf):
                self._stop("the wait for the model lasts past the time given by --until")
                session.stop()
            elif self.interrupted:
                session.stop()
        if why := limit_reached(self._orders.limits, self._clock(), self._tokens, self._cost):
            self._stop(why)

    def _stop(self, why: str) -> None:
        if not self._plan.stopped:
            self._taking.close()
            self._keep(stopped=why)
            self.on_notice(f"No more tasks start: {why}.")

    def _follow_the_file(self) -> bool:
        """Returns whether it is being edited."""
        stamp, now = stamp_of(self._orders.file), self._clock()
        if not self._follows_the_file or self._plan.stopped or stamp == self._plan.stamp:
            return False
        if stamp != self._noticed[0]:
            self._noticed = stamp, now
        if abs(now - self._noticed[1]) < _SETTLES_IN:
            return True
        self._keep(stamp=stamp)
        try:
            items = self._read()
        except UsageError as error:
            self.on_notice(self._mask(f"The queue goes on as it was, since its file cannot be used now. {error}"))
            return False
        if added := sum(item.state == "open" and item.key not in self._items for item in items):
            self.on_notice(f"{counted(added, 'new task')} taken up from {self.name}.")
        self._take_up(items)
        return False

    def _read(self) -> list[Item]:
        items = read_or_refuse(self._orders.file, self._orders.fetched).items
        for item in items:
            if item.state == "open" and is_id(item.text):
                self._project.task(item.text)  # which must exist
        return [item._replace(text=checked_text(item.text)) for item in items]

    def _take_up(self, items: list[Item]) -> None:
        """An item that has begun stays, whatever has become of its line."""
        listed = {item.key: item for item in items}
        begun = (key for key in self._items if key not in listed and (key in self._ids or key in self._running))
        self._items = {key: self._items[key]._replace(id=None, after=()) for key in begun} | listed
        masked = {key: masked_item(item, self._mask) for key, item in self._items.items()}
        known = known_tasks(self._project, self.name, [*masked.values()])
        self._ids |= {key: known[item.key] for key, item in masked.items() if item.key in known}
        self._schedule, self._changing = Schedule(parents_of([*self._items.values()])), set(self._items)
        self._keep(items=[*masked.values()])

    def task(self, key: str) -> Task | None:
        return self._project.task(self._ids[key]) if key in self._ids else None

    def _key_of(self, event: Event) -> str | None:
        if event.kind in ("created", "started"):  # which are recorded together
            started = self._project.ledger.last(self._project.id, event.task, events.Started)
            own = (key for key, session in self._running.items() if started and started.pid == session.pid)
            self._ids |= dict.fromkeys(own, event.task)
        is_news = event.kind in ("started", "message") and event.task not in self._ids.values()
        if is_news and (task := self._project.task(event.task)).queue == self.name:
            self._take_up([*self._items.values()])  # its session may have outlived a killed queue
            if task.id not in self._ids.values() and _has_a_reply(task):  # its line is gone, and the reply left to us
                self._take_up([*self._items.values(), Item(task.id, 0)])
        return next((key for key in reversed(self._ids) if self._ids[key] == event.task), None)

    def _count(self, event: Event) -> None:
        if isinstance(usage := _of_either_agent(event), events.Usage):
            self._tokens, self._cost = self._tokens + usage.tokens, self._cost + usage.cost

    def _hear(self, key: str, event: Event) -> None:
        self._changing.add(key)
        self._count(event)
        self.on_event(event)
        match _of_either_agent(event):
            case events.Limited(successor=None) as limited:
                self._stop(headline(limited) + ("" if limited.cause == "account" else ", for too long to wait"))
            case events.Started(pid) if key in self._running and pid != self._running[key].pid:
                self._tried.discard(key)  # another process took the task first
            case events.Message() if _has_a_reply(self._project.task(event.task)):
                self._tried.discard(key)
            case events.Evidence(files=files) if self._follows_the_file and not self._orders.options.onto:
                if any(file.path == self.name for file in files):
                    self._follows_the_file = False  # or else an agent could give itself work
                    self.on_notice(f"{event.task} changes {self.name}, so no more lines are taken up in this run.")

    def _settle(self, key: str) -> bool:
        """Bring the schedule up to date on one item. Returns False while a process holds its task."""
        if key not in self._running and (state := self._items[key].state) != "open":
            self._schedule.standings[key] = "built" if state == "done" else "left out"
            return True
        if self._is_held(key):
            self._schedule.standings[key] = "running"
            return False
        task = self.task(key)
        if task and is_waiting(task) and key not in self._tried and not (self._plan.stopped or self.interrupted):
            self._tried.add(key)
            if not self._orders.options.no_apply and (problem := land_what_is_left(self._project, task)):
                self.on_notice(problem)
        self._schedule.standings[key] = standing_of(task, False, key in self._tried)
        return True

    def _waits_until(self, key: str) -> float:
        """For its model. Meanwhile no other task starts."""
        return max(task.limited_until.values(), default=0) if (task := self.task(key)) else 0

    def _is_held(self, key: str) -> bool:
        return key in self._running or (key in self._ids and is_held(self._project.folder(self._ids[key]).lock))

    def _launch(self, key: str) -> None:
        item, orders = self._items[key], self._orders
        options = orders.options._replace(require=item.require or orders.options.require, onto=self._onto)
        parents = [self._ids[parent] for parent in self._schedule.parents[key] if parent in self._ids]
        self._running[key] = self._start(Job(orders.folder, self._ids.get(key, item.text), options, self.name, parents))
        self.has_worked = True
        self._tried.add(key)
        self._changing.add(key)
        self._settle(key)

    def _reap(self, key: str) -> None:
        try:
            self._running.pop(key).finish()
        except HguardError as error:
            if not self._is_held(key):  # a broken check or machine would fail every other task too
                self.error = self.error or error
                self._stop("an error stopped the queue")

    def _stop_sessions(self) -> None:
        for session in self._running.values():
            session.stop()
        for session in self._running.values():
            session.wait()

    def _keep(self, **changes: object) -> None:
        self._plan = replace(self._plan, **changes)
        write_json(self._folder.plan, self._plan, 0o600, durable=True)


def _of_either_agent(event: Event) -> events.Body:
    body = event.body
    return body.body if isinstance(body, events.OfTheChecker) else body


def _has_a_reply(task: Task) -> bool:
    return task.status == "needs-review" and not task.needs


def _branch_for(project: Project, queue: str, options: Options) -> str | None:
    """Where a queue stacks its work. Without a branch, each task runs every check for itself."""
    repository = repository_of(project)
    if options.onto or options.no_apply or options.no_commit or repository.is_shadow:
        return options.onto
    state = repository.state()
    if not (state.head and state.branch):
        return None
    remove_if_spent(project, branch := QUEUE_BRANCHES + state.branch)
    if branch in repository.branches():
        return branch
    is_clean = set(state.dirty) <= {queue}
    return branch if is_clean and any(check.when for check in read_rulebook(project.root).checks) else None


def _finish_branch(project: Project, branch: str, cancel: threading.Event) -> None:
    """Run the last checks. A branch that the user did not ask for then joins theirs."""
    ask_what_has_landed(project)
    stack, repository, home = stack_of(project, branch), repository_of(project), branch.removeprefix(QUEUE_BRANCHES)
    is_to_join = home != branch and home in repository.branches()
    if stack.on_it:
        with work_on(stack, stack.on_it, stack.start(f"refs/heads/{home}" if is_to_join else "HEAD")) as (works, patch):
            landing = Landing(works, cancel=cancel)
            try:
                landing.check_last(landing.plan(TreeState.at(patch.before), [patch], in_files=False))
                if is_to_join:
                    with locked(repository.lock, cancel=cancel):
                        plan = landing.plan(state_of(repository, home), [patch], in_files=True)
                        bases = (task.base or "" for task in stack.tasks if task.onto)
                        if not (plan.is_clean and any(repository.git.is_ancestor(base, plan.ours) for base in bases)):
                            raise HguardError(f"{home} has uncommitted work, or was rewritten meanwhile")
                        landing.land(plan)
            except HguardError as error:
                held = held_back(project, branch) if isinstance(error, RedCombination) else None
                why, command = (held.why, held.command) if held else (error, f"hguard apply {branch}")
                raise HguardError(f"The work stays on the branch {branch}: {why}. Next: {command}") from None
    remove_if_spent(project, branch)
