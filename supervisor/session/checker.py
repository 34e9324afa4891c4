"""The checker: a second agent that writes hidden tests before it has seen the work."""

import threading
from collections.abc import Iterator, Sequence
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
from ..gate.checker import Bench, CheckerCommands
from ..store.hidden import Files, Hidden, write_files
from ..store.journal import CheckerJournal
from ..store.paths import TaskFolder
from ..verifier.case import Case, Review
from ..verifier.hidden import run_hidden
from ..verifier.runner import Runner
from ..verifier.setup import Needs
from ..workspace.blind import BlindWorkspace
from ..workspace.sealed import HIDDEN
from .agent import run_agent
from .checker_brief import Appeal, checker_brief, quotable, users_words
from .console import Console
from .role import Role, Session
from .settings import Settings
from .view import View


class Checker:
    """Its phases run one at a time, each in the thread that needs it."""

    def __init__(self, settings: Settings, maker: Session, runner: Runner, base: str) -> None:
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

    def overruled(self) -> list[str]:
        self.specify()
        return [one.test for one in self._journal.all(events.Obsolete)]

    def review(self, case: Case) -> Review:
        with self._one_at_a_time:
            trouble = self.specify()
            if not trouble and rules.doubts_on(case.commit, self._history()) is None:
                trouble = self._hold("review", case=case)
        history = self._history()
        if question := rules.open_question(history):
            trouble = f"the checker asks: {question}"
        doubts = [Doubt("checker", "", text) for text in rules.doubts_on(case.commit, history) or ()]
        return Review(self._journal.all(Requirement), self._withdrawn(), doubts, trouble)

    def appeal(self, name: str, reason: str) -> str:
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
                return f"OK: {name} is withdrawn. Run done again."
            why = "the appeal could not be heard" if trouble else "another agent has read its test and your reason"
            return f"{name} stands: {why}. Meet it, or run done again unchanged to leave it to the user."

    def _hold(self, phase: Phase, case: Case | None = None, appeal: Appeal | None = None) -> str | None:
        """One phase, from its first event to its last. Returns why it failed, if it did."""
        words, folder = users_words(self._settings, self._journal), self._folder(phase)
        try:
            with explained():
                failure = self._run_agent(phase, "\n\n".join(words), case, appeal)
        except HguardError as error:
            failure = str(error)
        finally:
            for path in (folder.workspace, folder.lent, _draft(folder).source, *[folder.home] * (phase == "appeal")):
                remove_tree(path)
        if self._maker.loop.ending or self._closing.is_set():
            self._journal.record(PhaseEnded(phase, "the session ended"))
            raise Cancelled
        if not (failure or self._journal.last(Requirement)):
            failure = "it registered no requirement"
        failure = failure and one_line(failure, 500)
        self._journal.record(PhaseEnded(phase, failure, case.commit if case else self._base, len(words)))
        return failure and f"the checker did not finish its {phase} phase: {failure}"

    def _run_agent(self, phase: Phase, task: str, case: Case | None, appeal: Appeal | None) -> str | None:
        settings, maker, folder, agent = self._settings, self._maker, self._folder(phase), self._settings.checker()
        self._journal.record(events.PhaseBegan(phase, agent.name))
        if phase != "review":  # a new conversation, in a home that knows of no other
            remove_tree(folder.home)
        hidden, draft = Hidden(self._makers_workspace.folder), _draft(folder)
        write_files(draft.source, hidden.latest())
        workspace = BlindWorkspace(self._makers_workspace, folder, draft)
        # Those of the work as the base's harness lets it have them: from a registry, and from no source of its own.
        commit, needs = (
            (case.with_base_tests or (case.commit, case.contract.needs())) if case else (self._base, Needs())
        )
        workspace.show(self._base, case.commit if case else None, partial(self._supplier.furnish_as, commit, needs))
        journal = CheckerJournal(settings.project, self._journal.task_id, self._journal.mask, phase)
        with maker.loop.beside(journal, self._closing) as loop:
            # Its own, so that its trials end with the phase, and do not pass for the maker's progress.
            runner = Runner(self._makers_workspace, settings.rulebook, journal, loop.stopping)

            def on_base(some: Sequence[Requirement], files: Files) -> dict[str, CheckRun]:
                return run_hidden(runner, self._base, some, files, Needs())

            def on_commit(some: Sequence[Requirement], files: Files) -> dict[str, CheckRun]:
                assert case
                return run_hidden(runner, case.commit, some, files, case.contract.needs(), case.outputs())

            may_quote = [task, *quotable(self._makers_workspace, self._base, task)]
            disputed = appeal.requirement.id if appeal else None
            bench = Bench(phase, draft.source, hidden, may_quote, on_base, on_commit, disputed)
            commands = CheckerCommands(self._journal, bench)
            brief = checker_brief(phase, self._journal, task, commands.guide, settings.rulebook, appeal)
            role = Role(agent, commands, settings.checker_options, settings.alerting.secrets)
            console = Console(loop, folder, View(), settings.masker, len(self._journal.all(events.PhaseBegan)))
            loop.viewers.append(console.mark)
            with closing(console.recorder):
                session = Session(journal, maker.alarm.about("the checker"), loop, console, maker.at_start)
                ending = run_agent(session, role, workspace, brief)
        return ending.reason if ending else None

    def _folder(self, phase: Phase) -> TaskFolder:
        return self._makers_workspace.folder.checker(home="appeal-home" if phase == "appeal" else "home")

    def _history(self) -> list[events.Body]:
        kinds = events.PhaseBegan, PhaseEnded, events.Doubted, events.Disputed, events.Asked, events.Message
        return [event.body for event in self._journal.events(*kinds)]

    def _withdrawn(self) -> list[str]:
        return [one.id for one in self._journal.all(events.Withdrawn)]


def _draft(folder: TaskFolder) -> Mount:
    return Mount(folder.root / "draft", HIDDEN, "write")
