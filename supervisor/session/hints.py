"""What the agent says of itself, by hook or in its output. It informs the watching, and proves nothing."""

from __future__ import annotations

import json
import threading
from collections import deque
from collections.abc import Callable, Sequence

from ...rules.record import refused_tool_write
from ...rules.text import one_line
from ..agents import base
from ..agents.base import Agent, Hint, ProviderError
from ..store.journal import Journal
from ..watch.watcher import Watcher
from .console import Console
from .loop import Loop

# A payload of the wrong shape is the agent's doing, and must not end the session.
_MALFORMED = (ValueError, TypeError, KeyError, AttributeError, IndexError, OverflowError, RecursionError)
_MOST_TOOL_EVENTS = 20_000  # in one session


class Hints:
    def __init__(self, journal: Journal, loop: Loop, agent: Agent, console: Console, watcher: Watcher) -> None:
        self.provider_error: ProviderError | None = None  # the latest, unless the model has answered since
        self.turn_ended_at: float | None = None
        self.hooks_heard = False
        self._journal, self._loop, self._agent, self._console, self._watcher = journal, loop, agent, console, watcher
        self._pending: deque[Hint] = deque()
        self._reading = threading.Lock()
        self._recorded = 0

    def begin(self) -> None:
        self.provider_error = self.turn_ended_at = None

    def hook(self, payload: bytes, advice: Callable[[], str | None]) -> str:
        """From the gate's threads. Returns what the hook prints."""
        self.hooks_heard = True
        next_step = advice()
        try:
            with self._reading:
                data = dict(json.loads(payload))
                self._queue(self._agent.read_hook(data))
                return self._agent.answer_hook(data, next_step)
        except _MALFORMED:
            return ""

    def line(self, line: str) -> None:
        try:
            with self._reading:
                self._queue(self._agent.read_line(line))
        except _MALFORMED:
            return

    def take(self) -> None:
        while self._pending:
            self._take(self._pending.popleft())

    def _queue(self, hints: Sequence[Hint]) -> None:
        self._pending.extend(hints)
        if hints:
            self._loop.wake()

    def _take(self, hint: Hint) -> None:
        watcher, now = self._watcher, self._loop.now
        match hint:
            case base.Line(text):
                self._console.show(text)
            case base.Conversation(conversation):
                data = {"agent": self._agent.name, "id": one_line(conversation)}
                if (known := self._journal.last("conversation")) is None or known.data != data:
                    self._journal.record("conversation", **data)
            case base.ToolStarted(name, tool_input):
                self._tool_event(tool_input)
                if self._has_room():
                    self._journal.record("tool", name=one_line(name, 40), input=self._excerpt(tool_input))
            case base.ToolFinished(_, tool_input, result):
                self._tool_event(tool_input)
                watcher.tool_finished(hint)
                if file := refused_tool_write(tool_input, result):
                    self._console.on_refused_write(file)
            case base.ModelCall(pending):
                watcher.activity = watcher.activity._replace(model_pending=pending)
                self.turn_ended_at = None if pending else self.turn_ended_at
            case base.Usage(tokens, cost):
                self.provider_error = None
                if (tokens > 0 or cost > 0) and cost < 1e9:
                    self._journal.record("usage", tokens=max(tokens, 0), cost=max(cost, 0.0))
            case base.ProviderError():
                self.provider_error = hint
            case base.TurnEnded():
                self.turn_ended_at = now
                watcher.activity = watcher.activity._replace(model_pending=False)

    def _tool_event(self, tool_input: str) -> None:
        self.provider_error = self.turn_ended_at = None
        self._watcher.activity = self._watcher.activity._replace(model_pending=False)
        if "hguard heartbeat" not in tool_input:  # or a heartbeat would be worth more through a tool than it is
            self._watcher.progress(self._loop.now)

    def _has_room(self) -> bool:
        self._recorded += 1
        return self._recorded <= _MOST_TOOL_EVENTS

    def _excerpt(self, text: str) -> str:
        """Masked before it is cut, since half a secret would not be recognised."""
        return one_line(self._journal.masker.text(text[:8000]), 300)
