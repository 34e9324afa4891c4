"""The checker: a second agent that writes hidden tests before it has seen the work."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial

from ...rules import events
from ...rules.events import Evidence, Phase, PhaseEnded
from ...rules.task import UNFINISHED
from ...rules.text import one_line
from ...rules.verdict import requirements as rules
from ...rules.verdict.checks import CheckRun
from ...sandbox.files import remove_tree
from ...sandbox.policy import Mount
from ..base.errors import Cancelled, HguardError, explained
from ..base.worker import Background
from ..gate.gate import BadRequest, Reply
from ..store.hidden import Hidden, write_files
from ..store.project import CheckerJournal, TaskFolder
from ..verifier.case import Case
from ..verifier.hidden import Checked, CheckerRuns, HiddenTests, check, work_of
from ..verifier.runner import Runner
from ..verifier.verify import Staged
from ..workspace.blind import HIDDEN, BlindWorkspace
from ..workspace.services import presets_among
from .agent import run_agent
from .brief import MOST_RESULTS, checker_brief, diff_of, excerpt, quotable, set_off, users_words
from .checker_commands import CheckerCommands
from .console import Console, View
from .role import Role, Session
from .settings import Settings


class Checker:
    """Its phases run one at a time, each in the thread that needs it."""

    def __init__(
        self, settings: Settings, maker: Session, runner: Runner, base: str, baseline: Mapping[str, CheckRun]
    ) -> None:
        self._tests = HiddenTests()
        is_reported = all(run.tests is not None and not run.named("broken") for run in baseline.values())
        self._old_tests = [test for run in baseline.values() for test in run.tests or ()] if is_reported else None
        self._settings, self._maker, self._journal = settings, maker, maker.journal
        self._makers_workspace, self._base = runner.workspace, base
        self._installer, self._hidden = runner.installer, Hidden(runner.workspace.folder)
        self._draft = Mount(self._folder("specify").root / "draft", HIDDEN, "write")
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
            self._tests.put_away()
            if self._journal.task.status not in UNFINISHED:
                remove_tree(self._folder("review").home)  # it holds a copy of the user's login
            with suppress(Cancelled):
                background.result()

    @contextmanager
    def maker_blinded(self) -> Iterator[None]:
        """Meanwhile the maker learns nothing of other sandboxes, even where it could see their processes."""
        with ExitStack() as stack:
            if not self._makers_workspace.backend.hides_processes:
                stack.enter_context(self._maker.console.launching)  # a new launch would not be frozen
                if terminal := self._maker.console.terminal:
                    stack.enter_context(terminal.frozen())
            yield

    def specify(self) -> str | None:
        """Unless it has been done for all that the user has said. Returns why it failed, if it did."""
        with self._one_at_a_time:
            heard = len(users_words(self._settings, self._journal))
            if not self._specify_failure and self._progress().heard != heard:
                self._specify_failure = self._hold("specify", {})
            return self._specify_failure

    def check(self, staged: Staged) -> Checked | None:
        """Review the work, if it has passed the stages, and run the hidden tests on it."""
        if not (case := staged.case):
            return None
        with self._one_at_a_time:
            trouble, is_changed = self.specify(), case.commit != self._base or bool(case.claim.outputs)
            if is_changed and not trouble and self._progress().reviewed != case.commit:
                trouble = self._hold("review", {"diff": diff_of(case, self._journal.mask)}, case)
        return check(case, self._tests, self._progress(), trouble)

    def appeal(self, name: str, reason: str) -> Reply:
        """Returns what the maker is told, which is nothing of the test."""
        with self.maker_blinded(), self._one_at_a_time:
            evidence = self._journal.last(Evidence)
            failed = {one.id: one for one in evidence.requirements if one.state == "failed"} if evidence else {}
            if name not in failed or name in self._disputed or name in self._progress().appealed:
                raise BadRequest("only a requirement that failed at the last done can be disputed, and only once.")
            self._disputed.add(name)
            self._journal.record(events.Disputed(name, reason))
            one = self._progress().requirements[name]
            told = {"id": name, "text": one.text, "quote": one.quote, "run": one.run or ""}
            told |= {"output": set_off(failed[name].output), "reason": set_off(reason)}
            trouble = self._hold("appeal", told)
            if name in self._progress().withdrawn:
                return Reply(0, f"OK: {name} is withdrawn. Run done again.")
            why = "the appeal could not be heard" if trouble else "another agent has read its test and your reason"
            return Reply(1, f"{name} stands: {why}. Meet it, or run done again unchanged to leave it to the user.")

    def _hold(self, phase: Phase, told: Mapping[str, str], case: Case | None = None) -> str | None:
        """One phase, from its first event to its last. `told` goes into its brief. Returns why it failed, if it did."""
        words, folder = users_words(self._settings, self._journal), self._folder(phase)
        try:
            with explained():
                failure = self._run_agent(phase, "\n\n".join(words), told, case)
        except (HguardError, Cancelled) as error:
            failure = str(error) or "it was stopped"
        finally:
            for path in (folder.workspace, folder.lent, self._draft.source):
                remove_tree(path)
            if phase == "appeal":
                remove_tree(folder.home)
        if (ending := self._maker.loop.ending) or self._closing.is_set():
            needless = f"it is not needed, since the task is {self._journal.task.status}"
            self._journal.record(PhaseEnded(phase, f"the session ended: {ending.reason}" if ending else needless))
            raise Cancelled
        if not (failure or self._progress().requirements):
            failure = "it registered no requirement"
        failure = failure and one_line(failure, 500)
        self._journal.record(PhaseEnded(phase, failure, case.commit if case else self._base, len(words)))
        return failure and f"the checker did not finish its {phase} phase: {failure}"

    def _run_agent(self, phase: Phase, task: str, told: Mapping[str, str], case: Case | None) -> str | None:
        settings, maker, folder, agent = self._settings, self._maker, self._folder(phase), self._settings.checker()
        self._journal.record(events.PhaseBegan(phase, agent.name))
        if phase != "review":  # a new conversation, in a home that knows of no other
            remove_tree(folder.home)
        write_files(self._draft.source, self._hidden.latest())
        journal = CheckerJournal(settings.project, self._journal.task_id, self._journal.mask, phase)
        with maker.loop.beside(journal, self._closing) as loop:
            # Its own, so that its trials end with the phase, and do not pass for the maker's progress.
            runner = Runner(self._makers_workspace, settings.rulebook, journal, loop.stopping)
            workspace = BlindWorkspace(self._makers_workspace, folder, self._draft)
            runs = CheckerRuns(self._tests, runner, self._base, work_of(case) if case else workspace)
            may_quote = [task, *quotable(self._makers_workspace, self._base, task)]
            commands = CheckerCommands(
                self._journal, phase, self._draft.source, self._hidden, may_quote, runs, told.get("id"), self._old_tests
            )
            showing = Background(lambda: self._show(workspace, case, loop.stopping))
            try:
                told = {**told, "requirements": loop.meanwhile(lambda: self._requirements(commands, phase))}
            finally:
                loop.meanwhile(showing.result)
            brief = checker_brief(phase, journal.task_id, task, commands.guide, settings.rulebook, told)
            services = settings.rulebook.procedure.services
            unasked = presets_among(services) if case else services  # the maker's code must not start by itself here
            role = Role(agent, commands, settings.checker_options, settings.alerting.secrets, services=unasked)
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
        if case and (needs := case.contract.needs()).before:
            # The work's dependencies as the base's harness lets it have them: from no source of its own.
            trusted = case.contract.with_base_tests if case.contract.binds else (case.commit, needs)
            workspace.equip(partial(self._installer.install_as_in, *trusted))
        else:
            workspace.equip(partial(self._installer.install_into, self._base))

    def _requirements(self, commands: CheckerCommands, phase: Phase) -> str:
        """With their results on the work, unless bindings have yet to be filled in."""
        if phase == "review" and not self._hidden.bindings():
            return excerpt(commands.table().output, MOST_RESULTS, "hguard try")
        standing = self._progress().standing().values()
        return "\n".join(f"{rules.listed(one)} ({one.run or 'no test'})" for one in standing) or "None yet."

    def _folder(self, phase: Phase) -> TaskFolder:
        return self._makers_workspace.folder.checker(home="appeal-home" if phase == "appeal" else "home")

    def _progress(self) -> rules.Progress:
        return rules.progress_of(event.body for event in self._journal.events(*rules.HISTORY))
