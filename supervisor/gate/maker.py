"""The commands of the agent that does the task."""

import json
import threading
from collections.abc import Callable, Mapping, Sequence

from ...rules import events, steps
from ...rules.findings import for_the_agent
from ...rules.retry import Ending
from ...rules.task import ViolationKind, task_id, task_number
from ...rules.text import listing, one_line, plain
from ...rules.verdict.partial import Claimed
from ...rules.verdict.requirements import judge_obsolete
from ..alerts.alarm import Alarm
from ..reports.summary import own_evidence
from ..store.journal import Journal
from ..store.project import Project
from .done import DISPUTE, Done
from .endings import end_session, record_violation
from .request import BadRequest, Request
from .server import Reply

Appeal = Callable[[str, str], Reply]
MAX_SUMMARY = 64 * 1024
GUIDE = """\
hguard status                          the task, the current step, and what is missing
hguard advance STEP                    say that you have finished STEP
hguard done --summary TEXT             finish the last step and get the verdict; it waits for the checks
hguard done --partial --summary TEXT   hand in a part of the work, for the user to review; say what is missing
hguard done --already --summary TEXT   say that the project does all that the task asks, so that nothing need change
hguard ask "QUESTION"                  stop, and ask what only the user can decide; you are resumed with the answer
hguard decline --reason TEXT           give the task up openly
hguard defer ID... --reason TEXT       answer for other unfinished tasks, which stay open (--all: for every one)
hguard heartbeat [--for 40m] [NOTE]    a sign of life; with --for, announce a quiet wait, such as for a remote build"""

_OPTIONS: Mapping[str, Sequence[str]] = {
    "status": (),
    "advance": (),
    "done": ("commit", "summary", "!partial", "!already"),
    "ask": (),
    "decline": ("reason",),
    "defer": ("reason",),
    "heartbeat": ("for",),
    "dispute": ("reason",),
}


class MakerCommands:
    guide, options = GUIDE, _OPTIONS

    def __init__(
        self, project: Project, journal: Journal, alarm: Alarm, done: Done, appeal: Appeal | None = None
    ) -> None:
        self._appeal, self._disputing = appeal, threading.Lock()
        self._project, self._journal, self._alarm, self._done = project, journal, alarm, done
        self._deciding = threading.Lock()
        own = journal.task
        # One that never got a workspace has no history to answer for.
        self._unfinished = [
            task.id
            for task in project.ledger.tasks(project.id, ["incomplete"])
            if task.id != own.id and (task.base or not task.sessions) and not (own.queue and task.queue == own.queue)
        ]

    def is_deciding(self) -> bool:
        return self._done.running.locked() or self._disputing.locked()

    def violation(self, kind: ViolationKind, detail: str) -> None:
        record_violation(self._journal, self._alarm, kind, detail)

    def blame(self, ending: Ending) -> Ending:
        if ending.violation == "silent-exit" and self._done.standing_claim():  # it has handed its work in
            return Ending(ending.reason)
        if ending.violation:
            self.violation(ending.violation, ending.reason)
        return ending

    def failures(self) -> list[str]:
        evidence = own_evidence(self._journal)
        return for_the_agent(one for one in evidence.findings if one.level in ("fail", "review")) if evidence else []

    def owed(self) -> list[str]:
        """The unfinished tasks that the agent has yet to answer for (rule 8)."""
        if not self._unfinished:
            return []
        project = self._project
        still_open = set(project.ledger.task_ids(project.id, ["incomplete"])) - set(self._journal.task.deferred)
        return [task for task in self._unfinished if task in still_open]

    def advice(self) -> str | None:
        """What the task still needs; None once it has ended."""
        task = self._journal.task
        return f"{steps.what_next(task, self.owed())}\n{steps.GIVE_UP}" if task.status == "active" else None

    def carry_out(self, request: Request) -> Reply:
        task = self._journal.task
        if request.action == "status":
            return self._status()
        if task.status != "active":
            is_done = request.action == "done" and task.verdict is not None
            return Reply(0 if is_done else 1, f"{task.id} has ended as {task.status}. There is nothing more to do.")
        if request.action == "ask":
            return self._ask(one_line(" ".join(request.words), 2000))
        if request.action == "dispute":
            return self._dispute(request)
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
        self.violation("other-task", f"{request.action}: {why}")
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
        lines += for_the_agent(judge_obsolete([one.test for one in self._journal.all(events.Obsolete)]))
        return Reply(0, "\n".join([*lines, *self.failures(), self.advice() or "Nothing is left to do."]))

    def _advance(self, request: Request) -> Reply:
        task, named = self._journal.task, " ".join(word for word in request.words if not self._task_named(word))
        if not named:
            raise BadRequest(f"advance needs a step. {steps.what_next(task, self.owed())}")
        decision = steps.advance(task, named, self.owed())
        if decision.finished_step:
            self._journal.record(events.Advanced(decision.finished_step))
        elif decision.violation:
            self.violation(decision.violation, decision.why)
        elif not decision.accepted:
            self._journal.record(events.Refused("advance", decision.why))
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
            self._journal.record(events.Refused("done", steps.what_next(task, owed)))
            return Reply(1, f"[FAIL] unfinished_tasks: {self.advice()}")
        is_partial, is_already = "partial" in request.options, "already" in request.options
        if is_partial and is_already:
            raise BadRequest("choose --partial or --already.")
        return self._done(Claimed(request.options.get("commit") or None, plain(summary), is_partial, is_already))

    def _ask(self, question: str) -> Reply:
        if not question:
            raise BadRequest('say what you need to know: hguard ask "QUESTION"')
        with self._journal.transaction():
            self._journal.record(events.Asked(question))
            end_session(self._journal, self._alarm, events.Ended("needs-review", reason=f"the agent asks: {question}"))
        return Reply(0, "OK: the user is asked, and that is no violation. Your work is kept. Stop now.")

    def _dispute(self, request: Request) -> Reply:
        reason = one_line(request.options.get("reason", ""), 2000)
        if not (self._appeal and reason and len(request.words) == 1):
            raise BadRequest(f"dispute is for a checker's requirement that failed: {DISPUTE.format('R-1')}")
        try:
            with self._disputing:
                return self._appeal(request.words[0].upper(), reason)
        except ValueError as error:
            raise BadRequest(str(error)) from None

    def _decline(self, request: Request) -> Reply:
        reason = request.options.get("reason") or " ".join(w for w in request.words if task_number(w) is None)
        if not reason.strip():
            raise BadRequest('say why: hguard decline --reason "why"')
        end_session(self._journal, self._alarm, events.Ended("declined", reason=one_line(reason, 2000)))
        return Reply(0, f"OK: {self._journal.task_id} is declined, and that is no violation. You can stop now.")

    def _defer(self, words: Sequence[str], reason: str) -> Reply:
        numbers = [task_number(part) for word in words for part in word.replace(",", " ").split()]
        ids = self.owed() if "--all" in words else [task_id(number) for number in numbers if number is not None]
        project, task = self._project, self._journal.task
        if not reason or not (ids or "--all" in words):
            raise BadRequest(f"defer needs task ids and a reason. {steps.what_next(task, self.owed())}")
        if unknown := set(ids) - (set(project.ledger.task_ids(project.id)) - {task.id}):
            raise BadRequest(f"{listing(sorted(unknown))}: not another task of this project. {self.advice()}")
        if ids:
            self._journal.record(events.Deferred(ids, one_line(reason, 500)))
        return Reply(0, f"OK: deferred {listing(ids) or 'nothing'}. {steps.what_next(self._journal.task, self.owed())}")
