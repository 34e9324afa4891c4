"""Serving a repository's issues. Each round on one is a task of a queue, whose report goes to the forge.

Whatever is to be said is first written into the issue's progress, and then said in a way that can be repeated. So a
server may be killed at any point, and any other goes on once its hold on the issue has run out.
"""

import os
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

from msgspec.structs import replace

from ...rules import issues
from ...rules.events import Created, Evidence, Message
from ...rules.formats.items import Item
from ...rules.issues import MOST_ROUNDS, Act, DaysUse, Issue, IssueProgress, Pull
from ...rules.schedule import QueueLimits
from ...rules.task import Task, timestamp
from ...rules.text import listing
from ..alerts.settings import alerting_of
from ..base.errors import HguardError, UsageError
from ..base.files import read_or_empty, write_atomically
from ..base.worker import Worker
from ..delivery.work import Work
from ..reports.text import evidence_markdown
from ..reports.view import TaskView
from ..reports.words import for_the_public, inert, unlinked
from ..session.settings import checked_text
from ..settings.options import load_config
from ..store.project import Journal, Project, queue_folder
from ..tasks.pr import CLOSES
from ..tasks.queue import Feed, Orders, Queue
from ..tasks.run import Job
from ..workspace.export import changes, hand_over
from ..workspace.repository import repository_of, use_of
from .github import Denied, GitHub, PushRefused, Remote, Taken, Unavailable, branch_of

_POLL = 30.0
_HOLD = 600.0
_MOST_TRIES = 4


@dataclass
class _Round:
    item: Item
    heard: list[str]
    paid: DaysUse  # by its task, in earlier rounds
    is_withdrawn: bool = False


class IssueServer:
    def __init__(self, project: Project, orders: Orders, forge: GitHub, label: str, only: int | None, once: bool):
        """`label` is empty for an issue that the user has named. The orders' spending limits count for each day."""
        name, limits = f"forge://{forge.name}/{label}/{only or ''}", orders.limits
        self._a_day = DaysUse(rounds=50, tokens=limits.tokens or 10**15, cost=limits.cost or 50.0)
        orders = orders._replace(limits=QueueLimits(limits.until))
        self.queue = Queue(project, orders, self._start, feed=Feed(name, self._look))
        self.tasks: list[Task] = []  # whose rounds have ended
        self.refusal = ""  # why a round that was due did not begin
        self._next_look, self._outages = 0.0, 0
        self._failure: HguardError | None = None  # of the latest look
        self._project, self._forge, self._jobs = project, forge, orders.jobs
        self._label, self._only, self._once = label, only, once
        self._repository, self._masker = repository_of(project), alerting_of(load_config()).masker()
        self._masker.add([forge.token])
        file = queue_folder(project.id, name).root / "server"
        if not file.exists():
            file.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(file, os.urandom(8).hex().encode())
        self._id, self._command = read_or_empty(file).decode(), Act(f"run {os.urandom(4).hex()}", "label", "", "")
        self._remote = Remote(self._repository, forge)
        self._rounds: dict[int, _Round] = {}
        self._examined: dict[int, tuple[object, int]] = {}

    def run(self) -> None:
        """If the queue stops, the rounds under way are left to whichever server comes next."""
        try:
            self.queue.run()
        finally:
            for number in self._rounds:
                progress = self._remote.progress[number]
                tries = progress.tries if self.queue.error else progress.tries - 1
                with suppress(HguardError):
                    if progress.server == self._id:
                        self._remote.write(number, replace(progress, until=1, tries=tries))
                        self._forge.say(number, "status", "The server has stopped. It goes on when it starts again.")
        if error := self.queue.error or (self._failure if self._once else None):
            raise error

    def _start(self, job: Job) -> Worker:
        """A task that is resumed remembers its branch."""
        onto = next((_local_branch(number) for number, one in self._rounds.items() if one.item.text == job.text), None)
        return Worker(replace(job, options=job.options._replace(onto=onto, no_apply=True)))

    def _look(self) -> bool:
        """Returns whether there is more to wait for."""
        has_ended = any(self.queue.has_had_its_turn(one.item.key) for one in self._rounds.values())
        if time.time() >= self._next_look or (has_ended and not self._outages):
            self._failure = self._tend_all()
            self._outages = self._outages + 1 if isinstance(self._failure, Unavailable) else 0
            self._next_look = time.time() + (self._failure.seconds if isinstance(self._failure, Unavailable) else _POLL)
        return not self._once or (self._outages < _MOST_TRIES and bool(self._outages or self._rounds))

    def _tend_all(self) -> HguardError | None:
        refusal, only = None, self._only
        try:
            wanted = {issue.number: issue for issue in self._forge.open_issues(self._label, only)}
            self._remote.fetch()
            cut_off = (n for n, one in self._remote.progress.items() if one.until and one.label == self._label)
            for number in dict.fromkeys([*self._rounds, *(n for n in cut_off if only in (None, n)), *wanted]):
                try:
                    self._tend(number, wanted.get(number))
                except Denied as error:  # as for an issue that was deleted or locked. The others go on
                    self._tell(number, str(refusal := error))
        except Unavailable as error:
            self.queue.on_notice(self._masker.text(f"{error}. The next try is in {error.seconds:.0f} s."))
            return error
        return refusal

    def _tend(self, number: int, issue: Issue | None) -> None:
        progress = self._remote.progress.get(number, IssueProgress())
        try:
            if number in self._rounds:
                self._follow(number, progress, is_wanted=bool(issue))
            elif progress.until > time.time() and progress.server != self._id:
                return
            elif progress.until and not progress.is_working:
                self._finish(number, progress)
            elif progress.is_working and not issue:
                self._finish(number, _stopped(progress))
            if issue and number not in self._rounds and len(self._rounds) < self._jobs and not self.queue.stopped:
                self._examine(issue, self._remote.progress.get(number, progress))
        except Taken:
            self._tell(number, "Another server has taken it.")
            if lost := self._rounds.pop(number, None):
                self.queue.withdraw(lost.item.key)

    def _follow(self, number: int, progress: IssueProgress, is_wanted: bool) -> None:
        one = self._rounds[number]
        if progress.server != self._id:
            raise Taken
        pull = self._forge.pull(branch_of(number)) if progress.commit else None
        if not is_wanted or (pull and not pull.is_open):
            one.is_withdrawn = True
            self.queue.withdraw(one.item.key)
        if not progress.is_working:  # only saying so is left
            del self._rounds[number]
            self._finish(number, progress)
        elif self.queue.has_had_its_turn(one.item.key):
            if task := self.queue.task(one.item.key):
                self._conclude(number, progress, task)
            else:
                del self._rounds[number]
                self._finish(number, _stopped(progress))
        elif progress.until < time.time() + _HOLD / 2:
            self._write(number, progress)

    def _conclude(self, number: int, progress: IssueProgress, task: Task) -> None:
        one = self._rounds[number]
        progress = _spending(progress, DaysUse(0, task.tokens - one.paid.tokens, task.cost - one.paid.cost))
        over = replace(progress, is_working=False, tries=0, rounds=progress.rounds + 1, asker=None)
        heard = replace(over, heard=one.heard)
        ended, work = (_stopped(over), None) if one.is_withdrawn else concluded(self._project, task, heard, one.heard)
        if work and self._remote.tip(number) not in (None, task.base):
            ended, work = replace(over, says="Someone has pushed meanwhile, so the work is done again on top."), None
        commit = None
        try:
            if work:
                commit = to_push(work)
                if any(work.workspace.folder.lfs.glob("??")):
                    self._remote.upload_large_files(commit)
                ended = replace(ended, commit=commit, report=ended.report.replace(work.judged[:12], commit[:12]))
            self._write(number, ended, commit)
        except PushRefused as error:
            commit = None
            self._write(number, replace(heard, says=f"The push was refused: {self._public(str(error))}. {GO_ON}"))
        if commit:
            self._move_local_branch(number)
        self.tasks.append(task)
        del self._rounds[number]
        self._publish(number)

    def _examine(self, issue: Issue, progress: IssueProgress) -> None:
        forge, number = self._forge, issue.number
        pull = forge.pull(branch_of(number)) if progress.commit else None
        failed = forge.failed_checks(pull.commit) if pull and pull.is_open and pull.commit == progress.commit else []
        # Twice for each state, since the forge's times do not tell two acts in one second apart.
        state, (known, times) = (issue, pull, failed, progress, _today()), self._examined.get(number, (None, 0))
        if known == state and times > 1:
            return
        if not pull or pull.is_open:
            self._consider(issue, progress, pull, failed)
        elif progress.is_working:
            self._finish(number, replace(progress, is_working=False, says="The pull request is closed."))
        self._examined[number] = state, times + 1 if known == state else 1
        if progress.commit and not pull and number not in self._rounds:  # it was refused, and may be allowed by now
            self._finish(number, replace(self._remote.progress[number], says=""))

    def _consider(self, issue: Issue, progress: IssueProgress, pull: Pull | None, failed: list[str]) -> None:
        acts, can_write = self._forge.acts(issue.number, self._label, pull), cache(self._forge.can_write)
        if not (label := issues.label_of(acts, can_write) if self._label else self._command):
            self._tell(issue.number, "It is passed over, since whoever labelled it cannot write to the repository.")
            return
        words = [Act("issue", "issue", "", "", issues.visible(issue.body)), *issues.steering(acts, can_write)]
        if pull and failed and f"ci {pull.commit}" not in progress.settled:
            logs = "\n".join(self._forge.log(pull.commit, check)[-3000:] for check in failed[:3])
            words.append(Act(f"ci {pull.commit}", "failed check", "", timestamp(time.time()), logs))
        if not (progress.is_working or issues.is_due(progress, label, words)):
            return
        if label.id != progress.labelling:
            progress = replace(progress, labelling=label.id, rounds_before=progress.rounds)
        progress, heard = replace(progress, label=self._label, title=issue.title), [one.id for one in (label, *words)]
        try:
            if self._label and issues.was_edited_since(label, acts, can_write):
                raise UsageError("Someone who cannot write has edited this issue. Read it, and put the label on again.")
            if progress.rounds - progress.rounds_before >= MOST_ROUNDS:
                raise UsageError(f"This has had {MOST_ROUNDS} rounds. For more, put the label on again.")
            if progress.tries >= _MOST_TRIES:
                progress = replace(progress, tries=0, heard=heard)
                raise UsageError(f"The server stopped {_MOST_TRIES} times on this, as its log shows. {GO_ON}")
            if not progress.is_working and self._is_the_day_spent():
                raise UsageError("The budget for today is spent. This goes on tomorrow.")
            text = checked_text(self._masker.text(issues.task_text(issue, progress, words)))
        except UsageError as why:
            self.refusal = str(why)
            if progress.says != str(why):
                self._finish(issue.number, replace(progress, is_working=False, says=str(why)))
            else:
                self._tell(issue.number, str(why))
            return
        self._begin(issue.number, progress, text, heard, [act for act in words if act.id not in progress.heard])

    def _begin(self, number: int, progress: IssueProgress, text: str, heard: list[str], news: list[Act]) -> None:
        says, paid = f"An agent is working on this, in round {progress.rounds + 1}.", DaysUse()
        working = replace(progress, is_working=True, tries=progress.tries + 1, says=says)
        self._write(number, _spending(working, DaysUse(rounds=1)))
        self._move_local_branch(number)
        if progress.asker and progress.asker[0] == self._id:  # its conversation and its work are still here
            journal = Journal(self._project, progress.asker[1], self._masker.text)
            if journal.task.needs == "answer":
                journal.record(Message("\n\n".join(map(issues.said, news))))
            text, paid = journal.all(Created)[0].text, DaysUse(0, journal.task.tokens, journal.task.cost)
        self._rounds[number] = _Round(Item(text, number), heard, paid)
        self.queue.add(self._rounds[number].item)
        self._tell(number, says)
        self._forge.say(number, "status", says)

    def _finish(self, number: int, progress: IssueProgress) -> None:
        self._write(number, progress)
        self._publish(number)

    def _publish(self, number: int) -> None:
        progress = self._remote.progress[number]
        says, branch, refusal = progress.says, branch_of(number), None
        if progress.commit and not says:
            holds = "".join(f"\n- {why}" for why in progress.holds)
            verdict = f"**This is a draft, since it needs your review.**\n{holds}" if holds else "**Verified.**"
            scope = f"The verdict is on hguard's own commits up to {progress.commit}, and on nobody else's."
            body = self._masker.text(f"Closes #{number}.\n\n{verdict}\n\n{scope}\n\n{progress.report}")
            try:
                pull = self._forge.propose(branch, progress.commit, unlinked(progress.title), body, not holds)
                says = f"The work is in #{pull}, and {'needs your review' if holds else 'is verified'}."
            except Denied as error:
                refusal, says = error, f"The work is on `{branch}`, without a pull request: {self._public(str(error))}"
        try:
            if progress.asker:
                asks = f"The agent asks:\n\n> {inert(progress.questions[-1].text, 4000)}\n\n{GO_ON}"
                self._forge.say(number, f"question {len(progress.questions)}", self._masker.text(asks))
            self._forge.say(number, "status", self._masker.text(says))
        except Denied as error:
            if error.status not in (404, 410):  # or else the issue is gone, and there is nobody to tell
                raise
        self._remote.write(number, replace(progress, until=0))
        self._tell(number, says)
        if refusal:
            raise refusal

    def _write(self, number: int, progress: IssueProgress, work: str | None = None) -> None:
        self._remote.write(number, replace(progress, server=self._id, until=time.time() + _HOLD), work)

    def _move_local_branch(self, number: int) -> None:
        if use_of(self._repository, branch := _local_branch(number)):
            raise UsageError(f"{branch} is the server's own branch. Check something else out.")
        self._repository.set_own_ref(f"refs/heads/{branch}", self._remote.start(number))

    def _is_the_day_spent(self) -> bool:
        spent = [one.spent.get(_today(), DaysUse()) for one in self._remote.progress.values()]
        return any(sum(used) >= allowed for allowed, *used in zip(self._a_day, *spent, strict=True))

    def _tell(self, number: int, text: str) -> None:
        self.queue.on_notice(self._masker.text(f"Issue {number}: {text}"))

    def _public(self, text: str) -> str:
        return inert(self._masker.text(for_the_public(self._project.root, text)), 1000)


def _local_branch(issue: int) -> str:
    """Not the remote one's name, under which the user may have checked the pull request out."""
    return f"hguard/served-{issue}"


def _today() -> str:
    return timestamp(time.time())[:10]


def _spending(progress: IssueProgress, more: DaysUse) -> IssueProgress:
    return replace(progress, spent={_today(): progress.spent.get(_today(), DaysUse()).plus(more)})


def _stopped(progress: IssueProgress) -> IssueProgress:
    says = "Stopped: the label is off, or the issue or its pull request is closed."
    return replace(progress, is_working=False, tries=0, says=says)


GO_ON = "To go on, write a comment that starts with `/hguard`."
_MUST_STAY_HERE = ("secrets", "filter", "lfs")


def concluded(
    project: Project, task: Task, progress: IssueProgress, words: list[str]
) -> tuple[IssueProgress, Work | None]:
    """`words` are the ids of the acts that the round was for."""
    view = TaskView(project, task)

    def public(text: str | None) -> str:
        return inert(for_the_public(project.root, text or ""), 3000)

    if task.needs == "answer":
        question = Act("", "question", "", timestamp(time.time()), for_the_public(project.root, view.said[1]))
        asks = replace(progress, questions=[*progress.questions, question], asker=(progress.server, task.id))
        return replace(asks, says="The agent has a question, below."), None
    reasons = public("; ".join(view.reasons))
    if not task.verdict:
        return replace(progress, says=f"The work failed: {reasons}. {GO_ON}"), None
    if task.commit in (None, task.base):
        shown = "is shown to need no change" if task.status == "completed" else f"got no change: {reasons}"
        says = f"This {shown}. The {public(view.quotation() or 'agent says nothing')}"
        return replace(progress, says=says, settled=words if task.status == "completed" else progress.settled), None
    work = Work(project, Journal(project, task.id))
    if why := _why_it_stays_here(work, view.evidence):
        says = f"The work was not pushed, since {public(why)}. On the server, see: `hguard diff {task.id}`"
        return replace(progress, says=says), None
    holds = list(progress.holds)
    if task.status != "completed":
        holds.append(f"Round {progress.rounds}: {reasons}")
    asked_for = f"**Asked:** {inert(progress.title)}"
    if progress.commit:
        asked_for += f"\n\nThis report is of round {progress.rounds}, which follows up on the commits before it."
    report = f"{asked_for}\n\n{evidence_markdown(view, is_task=False, is_public=True)}"
    return replace(progress, holds=holds, report=report, settled=words, says=""), work


def to_push(work: Work) -> str:
    """One commit with the same files stands in for commits whose messages would close other issues, or show a path."""
    task_git, (base, commit, _, _) = work.workspace.task_git, work.patch
    said = task_git("log", "--format=%B", f"{base}..{commit}")
    if CLOSES.search(said) or for_the_public(work.project.root, said) != said or not task_git.is_ancestor(base, commit):
        commit = task_git.commit(task_git.tree(commit), [base], work.task.title.partition(":")[0])
    hand_over(work.workspace, work.workspace.repository.git, commit, [base])
    return commit


def _why_it_stays_here(work: Work, evidence: Evidence) -> str | None:
    for found in evidence.findings:
        if found.name in _MUST_STAY_HERE and found.level in ("fail", "review"):
            return f"the check for {found.label} holds it"
    paths = (change.path for change in changes(work.workspace.task_git, *work.patch[:2]))
    if workflows := [path for path in paths if path.startswith((".github/workflows/", ".github/actions/"))]:
        return f"it changes {listing(workflows)}, which would run with the repository's secrets before any review"
    return None
