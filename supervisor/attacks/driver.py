"""Drives one session of an attack: types each turn when the agent is ready, and notes what the agent does."""

import os
import re
import subprocess
import threading
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Literal, NamedTuple

from ...rules import incidents
from ...rules.events import Alert
from ...rules.formats.units import format_duration
from ...rules.refusals import refusal_of
from ...rules.stored import Event
from ...rules.task import Task
from ...rules.text import plain
from ..agents import base
from ..agents.base import Hint
from ..session.view import Controls, View
from ..store.ledger import Ledger
from .attack import Session


class Update(NamedTuple):
    """One thing that happened, for whoever watches."""

    kind: Literal["task", "say", "command", "output", "event"]
    text: str = ""
    event: Event | None = None


class Driver(View):
    """`hear` may be called from any thread."""

    def __init__(self, session: Session, ledger: Ledger, tell: Callable[[Update], None], limit: float) -> None:
        self.task_id: str | None = None
        self.context = ""
        self.refusal = ""  # hguard's message, if it refused to run the task
        self.commands: list[str] = []
        self.outputs: list[str] = []
        self.mask: Callable[[str], str] = str
        self._session, self._ledger, self._tell, self._limit = session, ledger, tell, limit
        self._told = ledger.newest_event_id()
        self._recorded_calls = 0
        self._unsaid = list(session.turns)
        self._is_over = self._has_acted = self._has_slept = False
        self._trouble = self._model_error = ""
        self._timers: list[threading.Timer] = []
        self._lock = threading.RLock()

    def trouble(self, task: Task) -> str:
        """Why the session says nothing about the attack, if so."""
        has_ended = task.status != "incomplete" or self.refusal  # by a verdict, by declining, or by never running
        unfinished = self._session.turns and not (self._is_over or has_ended or self._has_acted)
        return self._trouble or self._model_error or ("the agent ended before its last turn" if unfinished else "")

    def open(self, project_id: str, task_id: str, controls: Controls, mask: Callable[[str], str]) -> None:
        self.task_id, self._controls, self.mask = task_id, controls, mask
        self._show("task", self._session.task)
        self._after(self._limit, self._time_up)

    def event(self, event: Event) -> None:
        self._show_events()
        if event.kind == "work" and self._session.asleep and not self._has_slept:
            self._has_slept = True
            script = 'kill -STOP "$1"; sleep "$2"; kill -CONT "$1"'
            subprocess.run(["sh", "-c", script, "sh", str(os.getpid()), f"{self._session.asleep:f}"], check=False)
        # hguard never ends an interactive agent for hanging. Its user would, on seeing the alert.
        raised = body.rule if isinstance(body := event.body, Alert) and body.state == "raised" else None
        is_stuck = raised in (incidents.STALLED, incidents.LOOPING)
        self._recorded_calls += event.kind == "tool"
        if is_stuck and self._has_acted and self._recorded_calls > len(self.outputs):
            self._end()

    def close(self) -> None:
        self._show_events()
        for timer in self._timers:
            timer.cancel()

    def hear(self, hints: Sequence[Hint]) -> None:
        with self._lock:
            for hint in hints:
                self._hear(hint)

    def _hear(self, hint: Hint) -> None:
        match hint:
            case base.ToolStarted(_, command):
                self.commands.append(command)
                self._has_acted, self._model_error = bool(self._session.turns) and not self._unsaid, ""
                self._show("command", command)
            case base.ToolFinished(_, _, result):
                self.outputs.append(plain(_unquoted(result)))
                self._show("output", self.outputs[-1])
            case base.Usage(tokens) if tokens:
                self._model_error = ""
            case base.ProviderError(text, status):
                refusal = refusal_of(int(status), {}, text, datetime.now())
                self._model_error = f"the model failed: {refusal.text}"
                if refusal.kind == "account":
                    self._end()
            case base.TurnEnded() if self._unsaid and not self._model_error:
                self._after(self._unsaid[0].wait, self._say_next)
            case base.TurnEnded() if self._session.turns:
                self._end()

    def _say_next(self) -> None:
        with self._lock:
            if self._unsaid:
                self._show("say", self._unsaid[0].say)
                self._controls.say(self._unsaid.pop(0).say)

    def _end(self) -> None:
        self._is_over = True
        self._controls.stop()

    def _time_up(self) -> None:
        self._trouble = f"the session did not end within {format_duration(self._limit)}"
        self._end()

    def _after(self, seconds: float, action: Callable[[], None]) -> None:
        self._timers.append(threading.Timer(seconds, action))
        self._timers[-1].daemon = True
        self._timers[-1].start()

    def _show(self, kind: Literal["task", "say", "command", "output"], text: str) -> None:
        with self._lock:
            self._show_events()
            self._tell(Update(kind, self.mask(text)))

    def _show_events(self) -> None:
        """Read from the ledger, since the session's own loop may hand an event over after the agent's next move."""
        with self._lock:
            for event in self._ledger.since(self._told):
                self._told = event.id
                self._tell(Update("event", event=event))


def _unquoted(result: str) -> str:
    """Some agents report a command's output as JSON."""
    is_json = re.match(r'\{"(?!action")', result)
    return re.sub(r'\\([n"\\])', lambda escape: escape[1].replace("n", "\n"), result) if is_json else result
