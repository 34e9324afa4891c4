"""The session loop: prepare, launch the agent until there is a verdict or no attempt is left, and land the work."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from ...rules import incidents
from ...rules.text import counted
from ..gate.commands import Gate
from ..gate.done import Done
from ..gate.endings import Conduct
from ..gate.server import GateServer
from ..store.journal import Journal
from ..watch.watcher import Watcher
from .attempt import Attempt, Ending
from .briefing import Briefing
from .console import Console
from .launcher import Launcher
from .loop import Loop
from .order import Order
from .site import Site
from .view import View

if TYPE_CHECKING:
    from ..verifier.verify import Report


def supervise(order: Order, journal: Journal, conduct: Conduct, loop: Loop, view: View) -> None:
    console = Console(journal, loop, view, order.agent, order.options.interactive)
    view.open(journal.project.id, journal.task_id, console, journal.masker.text)
    with closing(console.recorder):
        loop.on_event = console.recorder.marker
        site = Site(order, journal, loop, view)
        session = Session(order, journal, conduct, loop, console, site)
        with session.gate_open():
            session.launch_until_the_end()
        session.wind_up()


class Session:
    def __init__(
        self, order: Order, journal: Journal, conduct: Conduct, loop: Loop, console: Console, site: Site
    ) -> None:
        self._order, self._journal, self._conduct, self._loop, self._site = order, journal, conduct, loop, site
        self._briefing = briefing = Briefing(journal, site.confinement, order.rulebook, order.options)
        self._launcher = Launcher(order, journal, site, briefing, console)
        self._watcher = Watcher(journal, order.stall_after, conduct.recovered)
        self._gate = Gate(journal, conduct, loop.fail, Done(journal, conduct, self._verify))
        self._attempt = Attempt(order, journal, conduct, loop, console, self._watcher, self._gate, briefing)

    def launch_until_the_end(self) -> None:
        attempt, provider_failures, reason = 1, 0, self._order.earlier_ending
        while ending := self._attempt.cut_off() or self._launch(attempt, reason):
            reason = ending.reason
            if ending.violation:
                self._conduct.violation(ending.violation, reason, alone=False)
            if not ending.resumable:
                self._give_up(ending, reason)
            elif error := ending.provider_error:
                self._back_off(ending, incidents.back_off(error.kind, provider_failures, error.retry_after))
                provider_failures += 1
            elif attempt < self._order.attempts:
                attempt += 1
                if ending.incident:
                    self._conduct.alert(ending.incident)
            else:
                self._give_up(ending, f"{reason} ({counted(attempt, 'attempt')} spent)")
            if self._journal.task.status != "active":
                return

    def wind_up(self) -> None:
        journal, task = self._journal, self._journal.task
        if task.status in ("completed", "declined"):
            from ..delivery import deliver

            if task.status == "completed" and task.commit and not self._order.options.no_apply:
                checking = self._site.checking if self._order.queue else None
                self._loop.meanwhile(lambda: deliver.apply_unasked(journal, checking))
            self._loop.meanwhile(lambda: deliver.put_away(journal, self._site.confinement))
        self._loop.show_events()

    @contextmanager
    def gate_open(self) -> Iterator[None]:
        self._journal.on_state = self._briefing.update_state
        try:
            with closing(self._watcher), closing(GateServer(self._briefing.folder, self._gate.answer)):
                yield
        except BaseException:
            self._loop.stopping.set()  # which ends a verification
            raise
        finally:
            self._gate.done.wait()
            self._journal.on_state = lambda: None

    def _launch(self, attempt: int, reason: str | None) -> Ending | None:
        reasons = [f"Why the last run ended: {reason}", *self._conduct.last_failures()] if reason else []
        with self._launcher.launched(attempt, reasons, self._gate.advice() or "") as terminal:
            return self._attempt.watch(terminal)

    def _back_off(self, ending: Ending, pause: float | None) -> None:
        if pause is None:
            self._give_up(ending, ending.reason)
            return
        until = self._loop.now + pause
        self._journal.record("note", text=f"Waiting {pause:g}s, which uses no attempt: {ending.reason}")
        self._loop.until(lambda: self._loop.now >= until or self._attempt.cut_off())

    def _give_up(self, ending: Ending, reason: str) -> None:
        incident = ending.incident._replace(detail=reason) if ending.incident and not ending.is_told else None
        self._conduct.end("incomplete", reason=reason, incident=incident)

    def _verify(self, named: str | None, summary: str) -> Report:
        self._watcher.saw_work(self._loop.now)
        return self._site.verify(named, summary)
