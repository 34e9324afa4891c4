"""Opening a task for a session, and leaving it in order however the session ends."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from ...rules.incidents import EXITED, Incident
from ...rules.task import UNFINISHED, Task
from ...rules.text import one_line
from ...sandbox.files import remove_tree
from ..agents.base import Agent
from ..alerts.outbox import Courier
from ..base.errors import Cancelled, UsageError, explained
from ..gate.endings import Conduct
from ..reports.state import import_kept_state
from ..session.loop import Loop
from ..session.order import Order, take_order, task_with_text
from ..session.session import supervise
from ..session.view import View
from ..settings.options import Options, remember
from ..store.journal import Journal
from ..store.locks import Busy, locked
from ..store.project import Project
from .companion import companion
from .orphans import mark_lost, mark_orphans

_PATIENCE = 4.0  # for alerts that are still on their way at the end


class Result(NamedTuple):
    task: Task
    interrupted: bool

    @property
    def exit_code(self) -> int:
        return {"completed": 0, "needs-review": 4}.get(self.task.status, 130 if self.interrupted else 1)


def run(
    project: Project,
    text: str,
    options: Options,
    folder: Path,
    view: View,
    queue: str | None = None,
    agent: Agent | None = None,
) -> Result:
    """Call it in the main thread. `folder` is where the user stands. `agent` stands in for the one in `options`."""
    with ExitStack() as stack:
        stack.callback(view.close)
        stack.enter_context(explained())
        imported = import_kept_state(project)
        order = take_order(project, text, options, folder, queue, agent)
        courier = Courier(project.ledger, order.alerting)
        stack.callback(courier.close, _PATIENCE)
        mark_orphans(project, order.alerting, courier)
        courier.wake()
        seen = project.ledger.newest_event_id()
        journal = stack.enter_context(_opened(project, order, courier))
        for notice in filter(None, [imported, *order.rulebook.notices, *_warnings(order)]):
            journal.record("note", text=notice)
        conduct, loop = Conduct(journal, order.alerting, courier), Loop(journal, view, seen)
        with loop.running(), _ending_on_error(conduct, loop):
            supervise(order, journal, conduct, loop, view)
        return Result(journal.task, loop.interrupted)


@contextmanager
def _ending_on_error(conduct: Conduct, loop: Loop) -> Iterator[None]:
    try:
        with explained():
            yield
    except Exception as error:
        was_stopped = isinstance(error, Cancelled)
        reason = one_line(str(error), 500) or type(error).__name__
        if was_stopped:
            reason = loop.why_stopped
        # If even this cannot be recorded, the companion or the next check finds the task.
        with suppress(Exception):
            is_news = not was_stopped and not isinstance(error, UsageError)
            conduct.end("incomplete", reason=reason, incident=Incident(EXITED, reason) if is_news else None)
            if not isinstance(error, UsageError):
                loop.show_events()
        if not was_stopped:
            raise


@contextmanager
def _opened(project: Project, order: Order, courier: Courier) -> Iterator[Journal]:
    """Create or resume the task and lock it, in one transaction, so that two runs cannot both take it."""
    ledger = project.ledger
    with ExitStack() as stack:
        if order.task_id:
            _lock(stack, project, order.task_id)
        with ledger.transaction():
            task_id = order.task_id or _create(project, order)
            if not order.task_id:
                _lock(stack, project, task_id)
            journal = Journal(project, task_id, order.masker)
            if journal.task.status == "active":
                mark_lost(journal, order.alerting, courier)
            if journal.task.status not in UNFINISHED:
                raise UsageError(f"{task_id} has just ended as {journal.task.status}. See: hguard status {task_id}")
            remember(journal.folder, order.text, order.asked)
            stack.enter_context(companion(project.id, task_id, order.alerting, lambda: journal.task.status != "active"))
            _start(journal, order)
            if order.queue != journal.task.queue:
                journal.append("note", text=f"The queue {order.queue} has taken this task up.", queue=order.queue)
        remove_tree(journal.folder.scratch)
        journal.publish("started")
        yield journal


def _lock(stack: ExitStack, project: Project, task_id: str) -> None:
    try:
        stack.enter_context(locked(project.folder(task_id).lock, wait=2))  # a check holds it for a moment
    except Busy:
        raise _running(task_id) from None


def _running(task_id: str) -> UsageError:
    return UsageError(
        f"{task_id} is running already. Follow it: hguard log -f {task_id}. End it: hguard stop {task_id}"
    )


def _create(project: Project, order: Order) -> str:
    if twin := task_with_text(project, order.text, order.masker):
        raise _running(twin.id)
    task_id, text = project.ledger.next_task_id(project.id), order.masker.text(order.text)
    title = one_line(next(line for line in text.splitlines() if one_line(line)), 120)
    steps = order.rulebook.procedure.steps
    project.ledger.append(project.id, task_id, "created", title=title, text=text, steps=steps, queue=order.queue)
    return task_id


def _start(journal: Journal, order: Order) -> None:
    options = order.options
    journal.append(
        "started",
        pid=os.getpid(),
        agent=order.agent.name,
        sandbox=order.backend.name,
        steps=order.rulebook.procedure.steps,
        attempts=order.attempts,
        stall_after=order.stall_after,
        interactive=options.interactive,
        terms=[name for name in ("no_commit", "allow_failing", "holdout") if getattr(options, name)],
    )


def _warnings(order: Order) -> Iterator[str]:
    if weaker := order.backend.weaknesses():
        yield f"The {order.backend.name} sandbox is weaker here: {' '.join(weaker)}"
    if not (order.rulebook.checks or order.rulebook.procedure.checks == () or order.options.no_commit):
        yield "No check was found, so the work will need your review. Name one in .hermes.md, or set checks: []"
    if order.options.network in ("none", "host") and (order.options.allow_hosts or order.options.forward_ports):
        yield f"--allow-host and --forward-port have no effect with --network {order.options.network}."
    knows_cost = {"always": True, "headless": not order.options.interactive, "never": False}[order.agent.reports_cost]
    if order.options.max_cost and not knows_cost:
        yield f"{order.agent.name} reports no cost here, so --max-cost cannot stop it. Use --max-tokens or --deadline."
