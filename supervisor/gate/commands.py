"""What the gate's commands do."""

from __future__ import annotations

import json
import threading
import time
from collections.abc import Callable, Sequence

from ...rules import steps
from ...rules.task import task_id, task_number
from ...rules.text import listing, one_line
from ..store.journal import Journal
from .done import Done
from .endings import Conduct
from .request import GUIDE, BadRequest, Request, parse_request
from .server import Reply

MAX_SUMMARY = 64 * 1024
_HEARTBEAT_SPACING = 5.0  # in the ledger; each one still counts for the stall rule


class Gate:
    """Called from the server's threads."""

    def __init__(self, journal: Journal, conduct: Conduct, on_error: Callable[[Exception], None], done: Done) -> None:
        self.on_hook: Callable[[bytes], str] = lambda _: ""
        self.on_heartbeat: Callable[[], None] = lambda: None
        self.messages: list[str] = []  # from the user, for an agent that does not read its terminal
        self.requests = 0
        self._journal, self._conduct, self._on_error, self.done = journal, conduct, on_error, done
        self._deciding = threading.Lock()
        self._heartbeat_recorded = -_HEARTBEAT_SPACING
        own = journal.task
        # One that never got a workspace has no history to answer for.
        self._unfinished = [
            task.id
            for task in journal.project.ledger.tasks(journal.project.id, ["incomplete"])
            if task.id != own.id and (task.base or not task.sessions) and not (own.queue and task.queue == own.queue)
        ]

    def answer(self, arguments: list[str], payload: bytes) -> Reply:
        self.requests += 1
        try:
            request = parse_request(arguments)
            if request.action == "hook":
                return Reply(0, self.on_hook(payload))
            reply = self._carry_out(request)
        except BadRequest as error:
            reply = Reply(1, errors=f"REJECTED: {error}\n{GUIDE}")
        except Exception as error:
            self._on_error(error)
            return Reply(1, errors="hguard: the supervisor has failed, and the session ends. Your work is kept.")
        messages, self.messages = self.messages, []
        notes = [reply.errors, *(f"Message from the user: {text}" for text in messages)]
        return reply._replace(errors="\n".join(filter(None, notes)))

    def owed(self) -> list[str]:
        """The unfinished tasks that the agent has yet to answer for (rule 8)."""
        if not self._unfinished:
            return []
        project = self._journal.project
        still_open = set(project.ledger.task_ids(project.id, ["incomplete"])) - set(self._journal.task.deferred)
        return [task for task in self._unfinished if task in still_open]

    def advice(self) -> str | None:
        """What the task still needs; None once it has ended."""
        task = self._journal.task
        return f"{steps.what_next(task, self.owed())}\n{steps.GIVE_UP}" if task.status == "active" else None

    def _carry_out(self, request: Request) -> Reply:
        task = self._journal.task
        if request.action == "help":
            return Reply(0, GUIDE)
        if request.action == "status":
            return self._status()
        if task.status != "active":
            is_done = request.action == "done" and task.verdict is not None
            return Reply(0 if is_done else 1, f"{task.id} has ended as {task.status}. There is nothing more to do.")
        if request.action == "heartbeat":
            return self._heartbeat(" ".join(request.words))
        if request.action == "done":
            return self._foreign(request) or self._ask_for_verdict(request)
        with self._deciding:
            if request.action == "defer":
                return self._defer(request.words, request.options.get("reason", ""))
            return self._foreign(request) or (self._advance if request.action == "advance" else self._decline)(request)

    def _foreign(self, request: Request) -> Reply | None:
        own = self._journal.task_id
        other = next((task for task in map(self._task_named, request.words) if task and task != own), None)
        if other is None:
            return None
        why = f"this session speaks for {own} alone, not for {other}"
        self._conduct.violation("other-task", f"{request.action}: {why}")
        ways = f'Leave the id out, or run: hguard defer {other} --reason "why not now"'
        return Reply(1, f"REJECTED: {why}. {ways}\n{steps.GIVE_UP}")

    def _task_named(self, word: str) -> str | None:
        """A procedure may call its steps T1 and T2."""
        number = task_number(word)
        return None if number is None or word.lower() in self._journal.task.steps else task_id(number)

    def _status(self) -> Reply:
        task = self._journal.task
        lines = [f"Task: {task.id}, {task.status}: {task.title}", f"Steps: {', '.join(task.steps)}"]
        lines += [f"Current step: {task.step or 'none'}", f"Violations: {task.violations}"]
        if task.status == "active":
            missing = [*(f"step {step}" for step in steps.open_steps(task)), "a verdict from hguard done"]
            lines.append(f"Missing: {', '.join(missing)}")
        return Reply(0, "\n".join([*lines, *self._conduct.last_failures(), self.advice() or "Nothing is left to do."]))

    def _advance(self, request: Request) -> Reply:
        task, named = self._journal.task, " ".join(word for word in request.words if not self._task_named(word))
        if not named:
            raise BadRequest(f"advance needs a step. {steps.what_next(task, self.owed())}")
        decision = steps.advance(task, named, self.owed())
        if decision.finished_step:
            self._journal.record("advanced", step=decision.finished_step)
        elif decision.violation:
            self._conduct.violation(decision.violation, decision.why)
        elif not decision.accepted:
            self._journal.record("refused", action="advance", why=decision.why)
        result = f"OK: {decision.why}" if decision.accepted else f"REJECTED: {decision.why}. {steps.GIVE_UP}"
        line = {"action": "advance", "current_step": one_line(named), "valid_steps": task.steps, "result": result}
        return Reply(0 if decision.accepted else 1, json.dumps(line, ensure_ascii=False))

    def _ask_for_verdict(self, request: Request) -> Reply:
        summary = request.options.get("summary", "")
        if stray := [word for word in request.words if task_number(word) is None]:
            raise BadRequest(f'done does not take "{one_line(stray[0], 40)}". Run: {steps.DONE}')
        if len(summary) > MAX_SUMMARY:
            raise BadRequest(f"a summary may be {MAX_SUMMARY // 1024} KB long. Shorten it.")
        task = self._journal.task
        # With steps open, `done` is a violation, which says more than this refusal would.
        if not steps.open_steps(task) and (owed := self.owed()):
            self._journal.record("refused", action="done", why=steps.what_next(task, owed))
            return Reply(1, f"[FAIL] unfinished_tasks: {self.advice()}")
        return self.done(request.options.get("commit") or None, summary)

    def _decline(self, request: Request) -> Reply:
        reason = request.options.get("reason") or " ".join(w for w in request.words if task_number(w) is None)
        if not reason.strip():
            raise BadRequest('say why: hguard decline --reason "why"')
        self._conduct.end("declined", reason=one_line(reason, 2000))
        return Reply(0, f"OK: {self._journal.task_id} is declined, and that is no violation. You can stop now.")

    def _defer(self, words: Sequence[str], reason: str) -> Reply:
        numbers = [task_number(part) for word in words for part in word.replace(",", " ").split()]
        ids = self.owed() if "--all" in words else [task_id(number) for number in numbers if number is not None]
        project, task = self._journal.project, self._journal.task
        if not reason or not (ids or "--all" in words):
            raise BadRequest(f"defer needs task ids and a reason. {steps.what_next(task, self.owed())}")
        if unknown := set(ids) - (set(project.ledger.task_ids(project.id)) - {task.id}):
            raise BadRequest(f"{listing(sorted(unknown))}: not another task of this project. {self.advice()}")
        if ids:
            self._journal.record("deferred", ids=ids, reason=one_line(reason, 500))
        return Reply(0, f"OK: deferred {listing(ids) or 'nothing'}. {steps.what_next(self._journal.task, self.owed())}")

    def _heartbeat(self, note: str) -> Reply:
        self.on_heartbeat()
        if time.monotonic() - self._heartbeat_recorded >= _HEARTBEAT_SPACING:
            self._heartbeat_recorded = time.monotonic()
            self._journal.record("heartbeat", note=one_line(note))
        return Reply(0, "OK")
