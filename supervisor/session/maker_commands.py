"""The commands of the agent that does the task."""

import json
import os
import threading
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from ...rules import events, incidents, steps
from ...rules.events import Attached, Ended, Evidence, PageAdded, Started, Verifying, Violation
from ...rules.findings import for_the_agent, reasons
from ...rules.formats.procedure import App, is_page
from ...rules.incidents import MAX_VERIFICATIONS, MAX_VIOLATIONS, Ending
from ...rules.task import ViolationKind, task_id, task_number
from ...rules.text import listing, one_line, plain
from ...rules.verdict.claim import Claimed
from ...rules.verdict.proof import for_review, goes_back, tries_left, unheard_corners
from ...rules.verdict.requirements import is_corner, judge_obsolete
from ...sandbox.files import read_inside, write_inside
from ..alerts.courier import Alarm
from ..gate.endings import end_session
from ..gate.gate import BadRequest, Commands, Reply, Request, rejected
from ..reports.view import own_evidence
from ..store.ledger import AnyBody
from ..store.project import Journal, Project
from ..verifier.known_secrets import known_to
from ..verifier.runner import Runner
from ..verifier.stages.secrets import find_secrets
from ..verifier.verify import Verifier, conclude
from .brief import GUIDE
from .checker import Checker

MAX_SUMMARY = 64 * 1024
_OPTIONS: Mapping[str, Sequence[str]] = {
    "status": (),
    "advance": (),
    "done": ("commit", "summary", "!partial", "!already"),
    "ask": (),
    "decline": ("reason",),
    "defer": ("reason", "!all"),
    "heartbeat": ("for",),
    "dispute": ("reason",),
    "attach": ("page", "from"),
}

_ONLY_CORNERS = (
    "NOT YET: your work is good enough to land, but it misses a corner that the task does not spell out. "
    f"Mend that and commit, if it is worth it. Either way, run: {steps.DONE}"
)


class MakerCommands(Commands):
    guide, options = GUIDE, _OPTIONS

    def __init__(
        self, project: Project, journal: Journal, alarm: Alarm, verifier: Verifier, checker: Checker | None = None
    ) -> None:
        self._project, self._journal, self._alarm = project, journal, alarm
        self._end = partial(end_session, journal, alarm)
        self._verifier, self._checker = verifier, checker
        self._deciding, self._verifying, self._disputing = threading.Lock(), threading.Lock(), threading.Lock()
        self._latest, self._summary, own = Reply(1, "The session has ended."), "", journal.task
        # One that never got a workspace has no history to answer for.
        self._unfinished = [
            task.id
            for task in project.ledger.tasks(project.id, ["incomplete"])
            if task.id != own.id and (task.base or not task.sessions) and not (own.queue and task.queue == own.queue)
        ]

    def is_deciding(self) -> bool:
        return self._verifying.locked() or self._disputing.locked()

    def violation(self, kind: ViolationKind, detail: str) -> None:
        self._journal.record(Violation(kind, one_line(detail, 500)))
        if kind == "record-attempt":
            self._alarm.alert(incidents.Incident(incidents.RECORD, detail))
        # Silence has an alert of its own.
        if not kind.startswith("silent-") and (often := incidents.repeated_violations(self._journal.task.violations)):
            self._alarm.alert(often)
        if len(self._in_this_session(Violation)) >= MAX_VIOLATIONS:
            self._end(Ended("incomplete", reason=f"{MAX_VIOLATIONS} violations in one session"))

    def blame(self, ending: Ending) -> Ending:
        if ending.violation == "silent-exit" and self._standing_claim():  # it has handed its work in
            return Ending(ending.reason)
        if ending.violation:
            self.violation(ending.violation, ending.reason)
        return ending

    def failures(self) -> list[str]:
        evidence = own_evidence(self._journal)
        return for_the_agent(one for one in evidence.findings if one.level in ("fail", "review")) if evidence else []

    def owed(self) -> list[str]:
        """The unfinished tasks that the agent has yet to answer for (rule 8)."""
        if not self._unfinished:  # which saves a query for each hook
            return []
        still_open = {*self._project.ledger.task_ids(self._project.id, ["incomplete"])} - {*self._journal.task.deferred}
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
            if request.action == "attach":
                return attach(request, self._journal, self._verifier.runner)
            if request.action == "defer":
                return self._defer(request)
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
        said = f"{decision.why}. {decision.advice}"
        result = f"OK: {said}" if decision.accepted else f"REJECTED: {said}. {steps.GIVE_UP}"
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
            self._journal.record(events.Refused("done", steps.not_answered_for(owed)))
            return Reply(1, f"[FAIL] unfinished_tasks: {self.advice()}")
        is_partial, is_already = "partial" in request.options, "already" in request.options
        if is_partial and is_already:
            raise BadRequest("choose --partial or --already.")
        return self.done(Claimed(request.options.get("commit") or None, plain(summary), is_partial, is_already))

    def done(self, claimed: Claimed) -> Reply:
        """A call that comes while another runs gets that one's answer."""
        is_first = self._verifying.acquire(blocking=False)
        if not is_first:
            self._verifying.acquire()
        try:
            if is_first and self._journal.task.status == "active":
                self._summary = claimed.summary
                self._latest = self._answer(self.judge(claimed))
            return self._latest
        finally:
            self._verifying.release()

    def judge(self, claimed: Claimed) -> Evidence:
        if not self._checker or claimed.is_partial:
            return conclude(self._verifier.verify(claimed))
        if not self._journal.last(events.PhaseEnded):
            self._journal.note("The agent has said done, and waits for the checker's hidden tests")
        with self._checker.maker_blinded():
            self._checker.specify()  # before anything is judged, since it says which old tests the task overrules
            staged = self._verifier.verify(claimed)
            return conclude(staged, self._checker.check(staged))

    def _standing_claim(self) -> Evidence | None:
        """This session's last claim, if the agent was only asked to add to it."""
        last = self._in_this_session(Evidence)[-1:]
        return next((one for one in last if one.falls_short or one.outcome == "verified"), None)

    def close(self) -> None:
        """The agent has gone without adding anything."""
        if evidence := self._standing_claim():
            self._journal.record(evidence := for_review(evidence) if evidence.falls_short else evidence)
            self._end_with(evidence)

    def _in_this_session(self, kind: type[AnyBody]) -> list[AnyBody]:
        began = self._journal.events(Started, latest=1)[0].id
        return [body for event in self._journal.events(kind, after=began) if isinstance(body := event.body, kind)]

    def _answer(self, evidence: Evidence) -> Reply:
        if evidence.falls_short and not goes_back(evidence.commit, self._in_this_session(Evidence)):
            evidence = for_review(evidence)
        is_unchanged = evidence.commit == self._journal.task.base  # the maker could then neither mend nor claim again
        corners = [] if is_unchanged else unheard_corners(evidence, self._journal.all(Evidence))
        self._journal.record(evidence)
        task = self._journal.task
        if task.status != "active":  # it was given up while the checks ran
            return Reply(1, f"{task.id} has ended as {task.status}.")
        if evidence.outcome == "failed":
            code, last_words = 1, self._refuse(evidence)
        elif evidence.outcome == "verified" and corners:
            code, last_words = 1, _ONLY_CORNERS
        else:
            code, last_words = 0, self._end_with(evidence)
        heard = [f"[NOTE] a rare corner: {doubt}" for doubt in corners]
        return Reply(code, "\n".join([*for_the_agent(evidence.findings), *heard, "", last_words]))

    def _end_with(self, evidence: Evidence) -> str:
        name, commit = self._journal.task_id, evidence.commit
        if evidence.outcome == "needs-review":
            why = reasons(evidence.findings, "review")
            self._end(Ended("needs-review", "needs-review", why, commit, self._summary))
            return f"{name} needs the user's review. That is no violation. Stop now."
        if any(found.name == "already" for found in evidence.findings):
            commit = None  # so that nothing is said to land
        self._end(Ended("completed", "verified", None, commit, self._summary))
        at = f" at {commit[:12]}; nothing later is delivered" if commit else ""
        return f"OK: {name} is verified and complete{at}. You can stop now."

    def _refuse(self, evidence: Evidence) -> str:
        violations = [finding for finding in evidence.findings if finding.violation]
        if violations and violations[0].violation:  # one claim is one violation
            self.violation(violations[0].violation, reasons(violations, "fail"))
        if len(self._in_this_session(Verifying)) >= MAX_VERIFICATIONS:
            self._end(Ended("incomplete", reason=f"the checks failed {MAX_VERIFICATIONS} times in one session"))
            return f"REJECTED: that was the last of {MAX_VERIFICATIONS} verifications, so the session ends."
        if evidence.falls_short:
            ways = f"Add what is missing, commit, then run: {steps.DONE}"
            if failed := [one.id for one in evidence.requirements if one.state == "failed" and not is_corner(one)]:
                ways += f"\nIf a requirement asks for more than the task does, run: {steps.DISPUTE.format(failed[0])}"
            left = tries_left(self._in_this_session(Evidence))
            tries = "one more try" if left == 1 else f"{left} more tries"
            then = (
                f"You have {tries}; work that still falls short then goes to the user's review. "
                "If it cannot be mended honestly, run done with no new commit to send it there now."
            )
            return f"REJECTED: the user requires more. That is no violation. {ways}\n{then}"
        return f"REJECTED: the task is not complete. Fix what failed, then run: {steps.DONE}\n{steps.GIVE_UP}"

    def _ask(self, question: str) -> Reply:
        if not question:
            raise BadRequest('say what you need to know: hguard ask "QUESTION"')
        with self._journal.transaction():
            self._journal.record(events.Asked(question))
            self._end(Ended("needs-review", reason=f"the agent asks: {question}"))
        return Reply(0, "OK: the user is asked, and that is no violation. Your work is kept. Stop now.")

    def _dispute(self, request: Request) -> Reply:
        reason = one_line(request.options.get("reason", ""), 2000)
        if not (self._checker and reason and len(request.words) == 1):
            raise BadRequest(f"dispute is for a checker's requirement that failed: {steps.DISPUTE.format('R-1')}")
        with self._disputing:
            return self._checker.appeal(request.words[0].upper(), reason)

    def _decline(self, request: Request) -> Reply:
        reason = request.options.get("reason") or " ".join(w for w in request.words if task_number(w) is None)
        if not reason.strip():
            raise BadRequest('say why: hguard decline --reason "why"')
        self._end(Ended("declined", reason=one_line(reason, 2000)))
        return Reply(0, f"OK: {self._journal.task_id} is declined, and that is no violation. You can stop now.")

    def _defer(self, request: Request) -> Reply:
        reason, is_all = request.options.get("reason"), "all" in request.options
        numbers = [task_number(part) for word in request.words for part in word.replace(",", " ").split()]
        ids = self.owed() if is_all else [task_id(number) for number in numbers if number is not None]
        project, task = self._project, self._journal.task
        if not reason or not (ids or is_all):
            raise BadRequest(f"defer needs task ids and a reason. {steps.what_next(task, self.owed())}")
        if unknown := set(ids) - (set(project.ledger.task_ids(project.id)) - {task.id}):
            raise BadRequest(f"{listing(sorted(unknown))}: not another task of this project. {self.advice()}")
        if ids:
            self._journal.record(events.Deferred(ids, one_line(reason, 500)))
        return Reply(0, f"OK: deferred {listing(ids) or 'nothing'}. {steps.what_next(self._journal.task, self.owed())}")


MOST_FILES, MOST_PAGES, LARGEST = 20, 10, 10 * 2**20


def attach(request: Request, journal: Journal, runner: Runner) -> Reply:
    workspace = runner.workspace
    if "page" in request.options and not request.words:
        return _add_page(request.options["page"], journal, runner.rulebook.procedure.app)
    if "page" in request.options or len(request.words) != 1:
        return rejected("name one thing: hguard attach FILE, or hguard attach --page /PATH")
    checkout = workspace.folder.workspace
    # By its words alone, since a link that the agent has made must not be followed out here.
    path = Path(os.path.normpath(Path(request.options.get("from", ""), request.words[0])))
    name, top = one_line(path.name, 100), workspace.seen_at(checkout)
    content = read_inside(checkout, path.relative_to(top), LARGEST) if top in path.parents else None
    if not content:
        kind = f"a file in the project's folder, of 1 byte to {LARGEST >> 20} MB, with no link on the way"
        return rejected(f'"{name}" is not {kind}. Copy it there, attach it, and remove the copy.')
    names = list(dict.fromkeys([*(one.name for one in journal.all(Attached)), journal.mask(name)]))
    if len(names) > MOST_FILES:
        return rejected(f"a task may attach {MOST_FILES} files. One of the same name replaces the earlier.")
    base = journal.task.base or ""
    findings = find_secrets(workspace.task_git, base, base, known_to(workspace), [(name, content)])
    if leak := next((finding for finding in findings if finding.level in ("fail", "review")), None):
        return rejected(f"{name} is not kept: {leak.why}")
    # Under a name of hguard's, by which no program would run it.
    copy = workspace.folder.attached / str(names.index(journal.mask(name)) + 1)
    write_inside(copy.parent, copy.name, content)
    journal.record(Attached(name, str(copy), len(content)))
    return Reply(0, f"OK: the user gets a copy of {name}, marked as unchecked. Remove yours, or commit it.")


def _add_page(page: str, journal: Journal, app: App | None) -> Reply:
    if not app:
        return rejected(".hermes.md has no app, so hguard opens no page. Attach a picture of your own instead.")
    if not is_page(page) or len(page) > 500 or journal.mask(page) != page:
        return rejected("a page is a path with no host, space or secret: hguard attach --page /settings")
    if page not in (*app.pages, *(added := [one.page for one in journal.all(PageAdded)])):
        if len(added) >= MOST_PAGES:
            return rejected(f"a task may add {MOST_PAGES} pages.")
        journal.record(PageAdded(page))
    return Reply(0, f"OK: hguard done opens {page}, and shows the user its picture.")
