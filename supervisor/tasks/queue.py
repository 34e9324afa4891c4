"""Running a list of tasks. Each gets a session of its own, which starts from whatever has landed by then."""

from collections import deque
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from ...rules.task import Task
from ..alerts.settings import alerting_of
from ..base.errors import HguardError
from ..base.threads import Background
from ..session.settings import checked_text, is_id
from ..settings.config import load_config
from ..settings.options import Options
from ..store.project import Project
from .worker import Job, Worker


class Queue:
    """`name` ties the tasks together, so that running the same file again resumes it."""

    def __init__(self, project: Project, name: str, texts: Sequence[str], options: Options, folder: Path) -> None:
        self.error: HguardError | None = None
        self.interrupted = False
        self._project, self._name, self._options, self._folder = project, name, options, folder
        self._texts = [checked_text(text) for text in texts]
        mask = alerting_of(load_config()).masker().text
        self._masked = {text: mask(text) for text in self._texts}
        self._ids = {text: project.task(text).id for text in self._texts if is_id(text)}
        self._find_tasks()
        self._waiting = deque(filter(self._is_open, self._texts))
        self._workers: set[Worker] = set()
        self._threads: list[Background[None]] = []

    def entries(self) -> list[tuple[str, Task | None]]:
        return [(text, self._project.task(self._ids[text]) if text in self._ids else None) for text in self._texts]

    def start(self, jobs: int) -> None:
        self._threads = [Background(self._serve) for _ in range(jobs)]

    @property
    def is_running(self) -> bool:
        """Raises what went wrong in a finished thread."""
        return not all(thread.is_done and thread.result() is None for thread in self._threads)

    def interrupt(self) -> None:
        self.interrupted = True
        self._waiting.clear()
        for worker in list(self._workers):
            worker.stop()

    def _find_tasks(self) -> None:
        known = self._project.ledger.queued(self._project.id, self._name)
        self._ids.update({text: known[masked] for text, masked in self._masked.items() if masked in known})

    def _is_open(self, text: str) -> bool:
        return text not in self._ids or self._project.task(self._ids[text]).status in ("incomplete", "active")

    def _serve(self) -> None:
        while True:
            try:
                text = self._waiting.popleft()
            except IndexError:
                return
            try:
                self._find_tasks()  # another terminal may have dealt with it meanwhile
                if self._is_open(text):
                    self._run(text)
            except HguardError as error:  # a broken check or machine would fail every other task too
                self.error = self.error or error
                self._waiting.clear()

    def _run(self, text: str) -> None:
        with closing(Worker(Job(str(self._folder), text, self._options, self._name))) as worker:
            self._workers.add(worker)
            if self.interrupted:
                worker.stop()
            for report in worker.reports():
                if "opened" in report:
                    self._ids[text] = report["opened"]
            self._workers.discard(worker)
