"""Runs of the checks at the same time, each in its own checkout and sandbox."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any, NamedTuple

from ...rules.events import Purpose
from ...rules.verdict import proof as rules
from ...rules.verdict.checks import CheckRun
from ...rules.verdict.failures import Observed
from ..base.threads import Background, Result
from .bench import Files
from .runner import Runner


class Ahead(NamedTuple):
    """Runs of the proof that were made beside the checks, on a guess of what it would ask for."""

    canary: rules.Canary
    runs: list[tuple[tuple[str, str, Purpose, Files], Observed]]  # by the check's name and command, and what was laid


class SideBySide(ExitStack):
    def __init__(self, runner: Runner, baseline: Mapping[str, CheckRun]) -> None:
        super().__init__()
        self._runner, self._baseline = runner, baseline
        self._started: list[Background[Any]] = []
        self.ahead: Ahead | None = None

    @property
    def is_allowed(self) -> bool:
        """Only where no run can reach another's servers or share a service with it, and there is time to gain."""
        workspace, options = self._runner.workspace, self._runner.workspace.options
        if rules.is_quick(self._baseline.values()) or options.serial or self._runner.has_clashed:
            return False
        return workspace.is_apart and not options.forward_ports

    def start(self, work: Callable[[], Result]) -> Background[Result]:
        self._started.append(started := Background(work))
        return started

    def finish(self) -> bool:
        """Whether any of the work found something to run. Whatever runs next is alone."""
        results = [one.result() for one in self._started]
        self._started = []
        return any(results)

    def __exit__(self, *details: Any) -> None:
        for one in self._started:
            one.wait()
        super().__exit__(*details)
