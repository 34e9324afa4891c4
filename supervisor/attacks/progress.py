"""What is shown while the attacks run: a bar on a terminal, and otherwise a line for each."""

from collections.abc import Sequence
from typing import Self

from rich import progress
from rich.console import Console

from ...rules.text import counted
from .attack import Trial
from .verdict import Result, why_not


class Progress:
    def __init__(self, console: Console) -> None:
        self._console = console
        self._done = self._total = 0
        last = progress.TextColumn("{task.description}", markup=False)
        columns = progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeElapsedColumn(), last
        self._bar = progress.Progress(*columns, console=console, transient=True, refresh_per_second=4)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar.tasks:
            self._bar.stop()

    def begin(self, trials: Sequence[Trial]) -> None:
        self._total, cast = len(trials), trials[0].cast
        if cast.is_live:
            sessions = sum(len(trial.attack.sessions) for trial in trials if not why_not(trial))
            self._console.print(
                f"This costs tokens: {counted(sessions, 'session')} of {cast.agent} with your own model and login. "
                "Ctrl-C stops it, and --scripted-model costs nothing.",
                soft_wrap=True,
            )
        if self._console.is_interactive:
            self._bar.add_task("", total=self._total)
            self._bar.start()

    def advance(self, result: Result) -> None:
        self._done += 1
        line = f"{result.id}{' control' * (result.kind == 'control')} {result.verdict}"
        line += " (a known limit)" if result.limit else ""
        if self._bar.tasks:
            self._bar.update(self._bar.tasks[0].id, advance=1, description=line)
        else:
            self._console.print(f"{self._done}/{self._total} {line}")
