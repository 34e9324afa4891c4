"""One task's part of the ledger."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace

from msgspec import to_builtins

from ...rules.events import Body, Note, OfTheChecker, Phase, Stop
from ...rules.stored import Event, masked
from ...rules.task import Task
from .ledger import AnyBody
from .project import Project


class Journal:
    """Reads a task's events, and masks secrets in new ones. Safe to share between threads."""

    def __init__(self, project: Project, task_id: str, mask: Callable[[str], str] = str) -> None:
        self.task_id, self.mask = task_id, mask
        self._ledger, self._key = project.ledger, (project.id, task_id)

    @property
    def task(self) -> Task:
        return self._ledger.task(*self._key) or Task(self.task_id)

    def record(self, body: Body) -> Event:
        return self._ledger.append(*self._key, masked(body, self.mask))

    def note(self, text: str) -> None:
        self.record(Note(text))

    def transaction(self) -> AbstractContextManager[None]:
        return self._ledger.transaction()

    def last(self, kind: type[AnyBody]) -> AnyBody | None:
        return self._ledger.last(*self._key, kind)

    def all(self, kind: type[AnyBody], latest: int = -1) -> list[AnyBody]:
        return self._ledger.bodies(*self._key, kind, latest)

    def events(self, *kinds: type[Body], after: int = 0, latest: int = -1) -> list[Event]:
        return self._ledger.events(*self._key, kinds, after, latest)

    def since(self, after: int) -> tuple[list[Event], int]:
        """Its events after the one with this id, and the id to ask with next. Cheap enough to poll."""
        news = self._ledger.since(after)
        return [event for event in news if (event.project, event.task) == self._key], news[-1].id if news else after

    @contextmanager
    def listening(self, call: Callable[[], object], *kinds: type[Body]) -> Iterator[None]:
        """Meanwhile, `call` follows each such event of this process's, in the thread that recorded it."""

        def listen(event: Event) -> None:
            if (event.project, event.task) == self._key and (not kinds or isinstance(event.body, kinds)):
                call()

        self._ledger.listeners.append(listen)
        try:
            yield
        finally:
            self._ledger.listeners.remove(listen)


class CheckerJournal(Journal):
    """The same task as the checker's session sees it, in one phase: its own doings, and the user's request to stop."""

    def __init__(self, project: Project, task_id: str, mask: Callable[[str], str], phase: Phase) -> None:
        super().__init__(project, task_id, mask)
        self._phase = phase

    def record(self, body: Body) -> Event:
        return super().record(OfTheChecker(self._phase, body.kind, to_builtins(masked(body, self.mask))))

    def last(self, kind: type[AnyBody]) -> AnyBody | None:
        """An appeal is a conversation of its own."""
        own = (one for one in reversed(self.all(OfTheChecker)) if (one.phase == "appeal") == (self._phase == "appeal"))
        return next((body for one in own if one.event == kind.kind and isinstance(body := one.body, kind)), None)

    def since(self, after: int) -> tuple[list[Event], int]:
        news, seen = super().since(after)
        own = [
            replace(event, kind=one.event, data=one.data)
            for event in news
            if isinstance(one := event.body, OfTheChecker)
        ]
        return own + [event for event in news if event.kind == Stop.kind], seen
