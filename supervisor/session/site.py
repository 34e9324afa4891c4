"""Where a session works: the task's workspace, its base, and the verifier that stands ready for it."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from ...sandbox.policy import Connection
from ..base.errors import MachineError
from ..store.journal import Journal
from ..workspace.create import Base, create_workspace, has_workspace, recorded_base
from ..workspace.repository import Look
from ..workspace.sandboxes import Confinement
from .loop import Loop
from .order import Order
from .view import View

if TYPE_CHECKING:
    from ..verifier.checking import Checking
    from ..verifier.verify import Report

_MOST_CONNECTIONS = 500  # different ones, in the ledger for one session


class Site:
    """The verifier's modules load only when there is something to verify."""

    def __init__(self, order: Order, journal: Journal, loop: Loop, view: View) -> None:
        self._order, self._journal, self._loop = order, journal, loop
        self._connections: set[Connection] = set()
        view.preparing("reading the project", 0, 3)
        project, repository = journal.project, journal.project.repository
        if order.queue and not repository.is_shadow:
            repository.own_files += (order.queue,)
        self.confinement = Confinement(order.backend, repository, journal.folder, order.options)
        is_resumed = has_workspace(project.ledger, project.id, journal.task_id)
        known = recorded_base(project.ledger, project.id, journal.task_id) if is_resumed else None
        look, base = loop.meanwhile(lambda: self._find_base(known))
        if (order.rulebook.checks or order.options.holdout) and not order.options.no_commit:
            view.preparing("running the checks on the base", 1, 3)
            loop.meanwhile(lambda: self.checking.take_baseline(base))
            for doubt in self.checking.doubts():
                journal.record("note", text=doubt)
        if not known:
            view.preparing("making the workspace", 2, 3)
            output_dir = order.rulebook.procedure.output_dir
            known = loop.meanwhile(lambda: create_workspace(self.confinement, look, base, output_dir))
            journal.record("based", **known._asdict())
        self.base: Base = known

    @cached_property
    def checking(self) -> Checking:
        from ..verifier.checking import Checking
        from ..verifier.runner import Runner

        rulebook = self._order.rulebook
        runner = Runner(self.confinement, self._journal, rulebook.procedure.setup, self._loop.stopping, self.connected)
        return Checking(runner, self.confinement, rulebook, self._order.options)

    def verify(self, named: str | None, summary: str) -> Report:
        from ..verifier.verify import Verifier

        verifier = Verifier(self._journal, self.confinement, self.checking, self._order.rulebook, self._order.options)
        return verifier.verify(named, summary)

    def connected(self, connection: Connection) -> None:
        """From the proxy's threads."""
        if connection not in self._connections and len(self._connections) < _MOST_CONNECTIONS:
            self._connections.add(connection)
            try:
                self._journal.record("network", **vars(connection))
            except MachineError as error:
                self._loop.fail(error)

    def _find_base(self, known: Base | None) -> tuple[Look, str]:
        repository = self.confinement.repository
        with repository.settled():
            look = repository.look()
            base = known.base if known else repository.snapshot(look)
        repository.pin(self._journal.task_id, base)
        self.confinement.ignored = look.ignored
        return look, base
