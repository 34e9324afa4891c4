"""The checker: a second agent that writes hidden tests before it has seen the work."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial

from ...rules import events
from ...rules.events import Evidence, Phase, PhaseEnded, Requirement
from ...rules.findings import Doubt
from ...rules.task import UNFINISHED
from ...rules.text import one_line
from ...rules.verdict import requirements as rules
from ...rules.verdict.checks import CheckRun
from ...sandbox.files import remove_tree
from ...sandbox.policy import Mount
from ..base.errors import Cancelled, HguardError, explained
from ..base.threads import Background
from ..gate.checker import Assignment, CheckerCommands, Trial
from ..gate.server import Reply
from ..store.hidden import Files, Hidden, write_files
from ..store.journal import CheckerJournal
from ..store.paths import TaskFolder
from ..verifier.case import Case
from ..verifier.hidden import HiddenTests, Subject
from ..verifier.runner import Runner
from ..verifier.setup import Needs
from ..verifier.stages.requirements import Review, work_of
from ..workspace.blind import BlindWorkspace
from ..workspace.sealed import HIDDEN
from .agent import run_agent
from .checker_brief import Appeal, about_appeal, about_work, checker_brief, quotable, users_words
from .console import Console
from .role import Role, Session
from .settings import Settings
from .view import View


class Checker:
    """Its phases run one at a time, each in the thread that needs it."""

    def __init__(
        self, settings: Settings, maker: Session, runner: Runner, base: str, baseline: Mapping[str, CheckRun]
    ) -> None:
        self.tests = HiddenTests()
        is_reported = all(run.tests is not None and not run.named("broken") for run in baseline.values())
        self._old_tests = [test for run in baseline.values() for test in run.tests or ()] if is_reported else None
        self._settings, self._maker, self._journal = settings, maker, maker.journal
        self._makers_workspace, self._base = runner.workspace, base
        self._supplier = runner.supplier
        self._one_at_a_time = threading.RLock()
        self._closing = threading.Event()
        # What has failed is tried again in the next session, and not in this one.
        self._specify_failure: str | None = None
        self._disputed: set[str] = set()

    @contextmanager
    def specifying(self) -> Iterator[None]:
        """Beside the maker; but before it, where sandboxes can read each other's command lines."""
        background = Background(self.specify, then=self._maker.loop.wake)
        try:
            if not self._makers_workspace.backend.hides_processes:
                self._maker.loop.until(lambda: background.is_done)
            yield
        finally:
            self._closing.set()
            self._maker.loop.until(lambda: background.is_done)
            self.tests.put_away()
            if self._journal.task.status not in UNFINISHED:
                remove_tree(self._folder("review").home)  # it holds a copy of the user's login
            with suppress(Cancelled):
                background.result()

    def specify(self) -> str | None:
        """Unless it has been done for all that the user has said. Returns why it failed, if it did."""
        with self._one_at_a_time:
            heard = len(users_words(self._settings, self._journal))
            if not (self._specify_failure or rules.has_specified(self._history(), heard)):
                self._specify_failure = self._hold("specify")
            return self._specify_failure

    def review(self, case: Case) -> Review:
        with self._one_at_a_time:
            trouble, is_changed = self.specify(), case.commit != self._base or bool(case.claim.outputs)
            if is_changed and not trouble and rules.doubts_on(case.commit, self._history()) is None:
                trouble = self._hold("review", case=case)
        history = self._history()
        if question := rules.open_question(history):
            trouble = f"the checker asks: {question}"
        doubts = [Doubt("checker", "", text) for text in rules.doubts_on(case.commit, history) or ()]
        return Review(rules.latest(self._journal.all(Requirement)), self._withdrawn(), doubts, trouble)

    def appeal(self, name: str, reason: str) -> Reply:
        """Returns what the maker is told, which is nothing of the test. Raises ValueError."""
        with self._one_at_a_time:
            evidence = self._journal.last(Evidence)
            failed = {one.id: one for one in evidence.requirements if one.state == "failed"} if evidence else {}
            if name not in failed or name in self._disputed or name in rules.appeals_heard(self._history()):
                raise ValueError("only a requirement that failed at the last done can be disputed, and only once.")
            self._disputed.add(name)
            self._journal.record(events.Disputed(name, reason))
            disputed = next(one for one in self._journal.all(Requirement) if one.id == name)
            trouble = self._hold("appeal", appeal=Appeal(disputed, failed[name].output, reason))
            if name in self._withdrawn():
                return Reply(0, f"OK: {name} is withdrawn. Run done again.")
            why = "the appeal could not be heard" if trouble else "another agent has read its test and your reason"
            return Reply(1, f"{name} stands: {why}. Meet it, or run done again unchanged to leave it to the user.")

    def _hold(self, phase: Phase, case: Case | None = None, appeal: Appeal | None = None) -> str | None:
        """One phase, from its first event to its last. Returns why it failed, if it did."""
        words, folder = users_words(self._settings, self._journal), self._folder(phase)
        try:
            with explained():
                failure = self._run_agent(phase, "\n\n".join(words), case, appeal)
        except (HguardError, Cancelled) as error:
            failure = str(error) or "it was stopped"
        finally:
            remove_tree(folder.workspace)
            remove_tree(folder.lent)
            remove_tree(_draft(folder).source)
            if phase == "appeal":
                remove_tree(folder.home)
        if ended := self._why_ended():
            self._journal.record(PhaseEnded(phase, ended))
            raise Cancelled
        if not (failure or self._journal.last(Requirement)):
            failure = "it registered no requirement"
        failure = failure and one_line(failure, 500)
        self._journal.record(PhaseEnded(phase, failure, case.commit if case else self._base, len(words)))
        return failure and f"the checker did not finish its {phase} phase: {failure}"

    def _why_ended(self) -> str | None:
        if ending := self._maker.loop.ending:
            return f"the session ended: {ending.reason}"
        return f"it is not needed, since the task is {self._journal.task.status}" if self._closing.is_set() else None

    def _run_agent(self, phase: Phase, task: str, case: Case | None, appeal: Appeal | None) -> str | None:
        settings, maker, folder, agent = self._settings, self._maker, self._folder(phase), self._settings.checker()
        self._journal.record(events.PhaseBegan(phase, agent.name))
        if phase != "review":  # a new conversation, in a home that knows of no other
            remove_tree(folder.home)
        hidden, draft = Hidden(self._makers_workspace.folder), _draft(folder)
        write_files(draft.source, hidden.latest())
        journal = CheckerJournal(settings.project, self._journal.task_id, self._journal.mask, phase)
        with maker.loop.beside(journal, self._closing) as loop:
            # Its own, so that its trials end with the phase, and do not pass for the maker's progress.
            runner = Runner(self._makers_workspace, settings.rulebook, journal, loop.stopping)
            workspace = BlindWorkspace(self._makers_workspace, folder, draft)
            given = Assignment(
                phase,
                draft.source,
                hidden,
                [task, *quotable(self._makers_workspace, self._base, task)],
                self._trial(runner, lambda: Subject(self._base)),
                self._trial(
                    runner, lambda: work_of(case) if case else Subject(self._base, Needs(), *workspace.edits())
                ),
                appeal.requirement.id if appeal else None,
                self._old_tests,
            )
            commands = CheckerCommands(self._journal, given)
            showing = Background(lambda: self._show(workspace, case, loop.stopping))
            try:
                particulars = loop.meanwhile(lambda: self._particulars(commands, case, appeal))
            finally:
                loop.meanwhile(showing.result)
            brief = checker_brief(phase, self._journal, task, commands.guide, settings.rulebook, particulars)
            role = Role(agent, commands, settings.checker_options, settings.alerting.secrets)
            console = Console(loop, folder, View(), settings.masker, len(self._journal.all(events.PhaseBegan)))
            loop.viewers.append(console.mark)
            with closing(console.recorder):
                session = Session(journal, maker.alarm.about("the checker"), loop, console, maker.at_start)
                ending = run_agent(session, role, workspace, brief)
        return ending.reason if ending else None

    def _show(self, workspace: BlindWorkspace, case: Case | None, stopping: threading.Event) -> None:
        workspace.show(self._base, case.commit if case else None)
        if stopping.is_set():
            raise Cancelled
        if case and (needs := case.contract.needs()).any:
            # The work's dependencies as the base's harness lets it have them: from no source of its own.
            trusted = case.contract.with_base_tests if case.contract.binds else (case.commit, needs)
            workspace.equip(partial(self._supplier.furnish_as, *trusted))
        else:
            workspace.equip(partial(self._supplier.furnish, self._base))

    def _particulars(self, commands: CheckerCommands, case: Case | None, appeal: Appeal | None) -> dict[str, str]:
        if not case:
            return about_appeal(appeal) if appeal else {}
        is_unbound = bool(Hidden(self._makers_workspace.folder).bindings())
        return about_work(case, None if is_unbound else commands.table().output, self._journal.mask)

    def _trial(self, runner: Runner, subject: Callable[[], Subject]) -> Trial:
        def run(some: Sequence[Requirement], files: Files) -> dict[str, CheckRun]:
            try:
                return self.tests.run(runner, subject(), some, files)
            except Cancelled:
                raise Cancelled(self._why_ended() or "stopped by the user") from None

        return run

    def _folder(self, phase: Phase) -> TaskFolder:
        return self._makers_workspace.folder.checker(home="appeal-home" if phase == "appeal" else "home")

    def _history(self) -> list[events.Body]:
        kinds = events.PhaseBegan, PhaseEnded, events.Doubted, events.Disputed, events.Asked, events.Message
        return [event.body for event in self._journal.events(*kinds)]

    def _withdrawn(self) -> list[str]:
        return [one.id for one in self._journal.all(events.Withdrawn)]


def _draft(folder: TaskFolder) -> Mount:
    return Mount(folder.root / "draft", HIDDEN, "write")
