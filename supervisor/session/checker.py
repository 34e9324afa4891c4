"""The checker: a second agent that writes hidden tests before it has seen the work."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress

from ...rules import events
from ...rules.events import Evidence, Phase, PhaseEnded, Requirement
from ...rules.text import one_line
from ...rules.verdict.checks import CheckRun
from ...rules.verdict.findings import Doubt
from ...sandbox.files import remove_tree
from ...sandbox.policy import Mount
from ..base.errors import Cancelled, HguardError, explained
from ..base.threads import Background
from ..gate.checker import Bench, CheckerCommands
from ..store.hidden import Files, Hidden, write_files
from ..store.journal import CheckerJournal
from ..verifier.case import Case, Review
from ..verifier.hidden import run_hidden
from ..verifier.runner import Runner
from ..verifier.setup import Needs
from ..workspace.blind import BlindWorkspace
from ..workspace.sealed import HIDDEN
from .agent import run_agent
from .checker_brief import checker_brief, quotable, users_words
from .console import Console
from .role import Role, Session
from .settings import Settings
from .view import View


class Checker:
    """Its phases run one at a time, each in the thread that needs it."""

    def __init__(self, settings: Settings, maker: Session, runner: Runner, base: str) -> None:
        self._settings, self._maker, self._journal, self._runner, self._base = (
            settings,
            maker,
            maker.journal,
            runner,
            base,
        )
        self._hidden, self._folder = Hidden(runner.workspace.folder), runner.workspace.folder.checker()
        self._one_at_a_time = threading.RLock()
        self._closing = threading.Event()
        self._failure: str | None = None  # of `specify`, which one session does not try twice

    @contextmanager
    def specifying(self) -> Iterator[None]:
        """Beside the maker; but before it, where sandboxes can read each other's command lines."""
        background = Background(self.specify, then=self._maker.loop.wake)
        try:
            if not self._runner.workspace.backend.hides_processes:
                self._maker.loop.until(lambda: background.is_done)
            yield
        finally:
            self._closing.set()
            self._maker.loop.until(lambda: background.is_done)
            with suppress(Cancelled):
                background.result()

    def specify(self) -> str | None:
        """Unless it has been done for all that the user has said. Returns why it failed, if it did."""
        with self._one_at_a_time:
            heard = len(users_words(self._settings, self._journal))
            if not self._failure and not any(one.heard == heard for one in self._finished("specify")):
                self._failure = self._run("specify", [self._base], {})
            return self._failure

    def overruled(self) -> list[str]:
        self.specify()
        return [one.test for one in self._journal.all(events.Obsolete)]

    def review(self, case: Case) -> Review:
        def on_commit(some: Sequence[Requirement], files: Files) -> dict[str, CheckRun]:
            return run_hidden(self._runner, case.commit, some, files, case.contract.needs(), case.outputs())

        with self._one_at_a_time:
            trouble = self.specify()
            if not (trouble or self._reviewed(case.commit)) and self._journal.last(Requirement):
                trouble = self._run("review", [self._base, case.commit], {}, on_commit=on_commit)
        if question := self._open_question():
            trouble = f"the checker asks: {question}"
        withdrawn = [one.id for one in self._journal.all(events.Withdrawn)]
        doubts = [Doubt("checker", "", text) for text in self._reviewed(case.commit)[1:]]
        return Review(self._journal.all(Requirement), withdrawn, doubts, trouble)

    def appeal(self, name: str, reason: str) -> str:
        """Returns what the maker is told, which is nothing of the test. Raises ValueError."""
        with self._one_at_a_time:
            evidence = self._journal.last(Evidence)
            failed = {one.id: one for one in evidence.requirements if one.state == "failed"} if evidence else {}
            if name not in failed or any(one.id == name for one in self._journal.all(events.Disputed)):
                raise ValueError("only a requirement that failed at the last done can be disputed, and only once.")
            self._journal.record(events.Disputed(name, reason))
            disputed = next(one for one in self._journal.all(Requirement) if one.id == name)
            facts = {"id": name, "text": disputed.text, "quote": disputed.quote, "run": disputed.run or ""}
            trouble = self._run("appeal", [self._base], {**facts, "output": failed[name].output, "reason": reason})
            if any(one.id == name for one in self._journal.all(events.Withdrawn)):
                return f"OK: {name} is withdrawn. Run done again."
            why = "the appeal could not be heard" if trouble else "another agent has read its test and your reason"
            return f"{name} stands: {why}. Meet it, or run done again unchanged to leave it to the user."

    def _run(
        self, phase: Phase, commits: Sequence[str], facts: dict[str, str], **more: Callable[..., object]
    ) -> str | None:
        words = users_words(self._settings, self._journal)
        self._journal.record(events.PhaseBegan(phase, self._settings.checker().name))
        try:
            with explained():
                failure = self._run_agent(phase, commits, {**facts, "task": "\n\n".join(words)}, more)
        except HguardError as error:
            failure = str(error)
        finally:
            remove_tree(self._folder.workspace)
        if self._maker.loop.ending or self._closing.is_set():
            self._journal.record(PhaseEnded(phase, "the session ended"))
            raise Cancelled
        self._journal.record(PhaseEnded(phase, failure and one_line(failure, 500), commits[-1], len(words)))
        return failure and f"the checker did not finish its {phase} phase: {one_line(failure, 500)}"

    def _run_agent(
        self, phase: Phase, commits: Sequence[str], facts: dict[str, str], more: dict[str, Callable[..., object]]
    ) -> str | None:
        settings, maker, hidden, draft = self._settings, self._maker, self._hidden, self._folder.root / "draft"
        folder = self._runner.workspace.folder.checker(home="home" if phase != "appeal" else "appeal-home")
        if phase != "review":  # a new conversation, in a home that knows of no other
            remove_tree(folder.home)
        write_files(draft, hidden.latest())
        workspace = BlindWorkspace(self._runner.workspace, folder, Mount(draft, HIDDEN, "write"))
        workspace.show(*commits)

        def on_base(some: Sequence[Requirement], files: Files) -> dict[str, CheckRun]:
            return run_hidden(self._runner, self._base, some, files, Needs())

        may_quote = [facts["task"], *quotable(self._runner.workspace, self._base, facts["task"])]
        bench = Bench(phase, draft, hidden, may_quote, on_base, disputed=facts.get("id"))._replace(**more)  # type: ignore[arg-type]
        journal = CheckerJournal(settings.project, self._journal.task_id, self._journal.mask, phase)
        commands = CheckerCommands(self._journal, bench)
        brief = checker_brief(phase, self._journal, facts, commands.guide, settings.rulebook)
        role = Role(settings.checker(), commands, settings.checker_options, settings.alerting.secrets)
        with maker.loop.beside(journal, self._closing) as loop:
            number = len(self._journal.all(events.PhaseBegan))
            console = Console(loop, folder, View(), settings.masker, number)
            loop.viewers.append(console.mark)
            with closing(console.recorder):
                session = Session(journal, maker.alarm.about("the checker"), loop, console, maker.at_start)
                ending = run_agent(session, role, workspace, brief)
        return ending.reason if ending else None

    def _finished(self, phase: Phase) -> list[PhaseEnded]:
        return [one for one in self._journal.all(PhaseEnded) if one.phase == phase and not one.failure]

    def _reviewed(self, commit: str) -> list[str]:
        """Empty if the commit has had no review since the last requirements were specified; else it and its doubts."""
        doubts: list[str] = []
        found: list[str] = []
        for event in self._journal.events(events.Doubted, PhaseEnded):
            match event.body:
                case events.Doubted(text):
                    doubts.append(text)
                case PhaseEnded(phase, failure, reviewed):
                    is_it = (phase, failure, reviewed) == ("review", None, commit)
                    found, doubts = [commit, *doubts] if is_it else [] if phase == "specify" else found, []
        return found

    def _open_question(self) -> str | None:
        latest = [event.body for event in self._journal.events(events.Asked, events.Message, latest=1)]
        return next((body.question for body in latest if isinstance(body, events.Asked)), None)
