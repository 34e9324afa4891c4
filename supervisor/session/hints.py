"""What the agent says of itself, by hook or in its output. It informs the watching, and proves nothing."""

import json
import threading
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from ...rules import events
from ...rules.record import refused_tool_write, refused_write
from ...rules.text import one_line, plain
from ..agents import base
from ..agents.base import Agent, Hint, ProviderError
from ..watch.watcher import Watcher
from .role import Role, Session

if TYPE_CHECKING:
    from ..keys.meter import Meter

# A payload of the wrong shape is the agent's doing, and must not end the session.
_MALFORMED = (ValueError, TypeError, KeyError, AttributeError, IndexError, OverflowError, RecursionError)
_MOST_TOOL_EVENTS = 20_000  # in one session


class Hints:
    def __init__(self, session: Session, role: Role, watcher: Watcher) -> None:
        self.provider_error: ProviderError | None = None  # the latest, unless the model has answered since
        self.refused_at: float | None = None  # when that came, unless the agent has tried again since
        self.model_has_answered = False  # in this launch
        self.open_call = ""  # the input of the tool that is running
        self.turn_ended_at: float | None = None
        self.hooks_heard = self._hooks_doubted = self._record_was_tried = False
        self._journal, self._loop, self._console = session.journal, session.loop, session.console
        self._role, self._agent, self.watcher = role, role.agent, watcher
        session.console.attach(role.agent, role.options.interactive, self._read_lines)
        self._pending: deque[Hint] = deque()
        self._reading = threading.Lock()
        self._recorded = 0
        self.meter: Meter | None = None  # the key proxy's, for this launch
        self.sees_every_call = False  # whether that proxy is the agent's only way to a model
        self.login_was_renewed = False  # by another session, during this launch
        self._seen_pending: bool | None = None

    def begin(self) -> None:
        self._seen_pending = None
        self.provider_error = self.turn_ended_at = None
        self.model_has_answered, self.open_call = False, ""

    def hook(self, payload: bytes, next_step: str | None) -> str:
        """From the gate's threads. Returns what the hook prints."""
        self.hooks_heard = True
        try:
            with self._reading:
                data = dict(json.loads(payload))
                self.tell(self._agent.read_hook(data))
                return self._agent.answer_hook(data, next_step)
        except _MALFORMED:
            return ""

    def expect_hooks(self) -> None:
        """By the time that it reaches the gate, an agent with hooks has used a tool."""
        if self._agent.has_hooks and not self.hooks_heard and not self._hooks_doubted:
            self._hooks_doubted = True
            self._journal.note("The agent's hooks do not fire, so only its files and CPU are watched.")

    def tried_the_record(self, name: str) -> None:
        if not self._record_was_tried:  # one command can hit all three files
            self._record_was_tried = True
            self._role.commands.violation("record-attempt", f"the agent tried to change {name}, which is read-only")

    def tell(self, hints: Sequence[Hint]) -> None:
        """From any thread. A `ProviderError` with a distant `retry_after` is how a usage limit is made known."""
        self._pending.extend(hints)
        if hints:
            self._loop.wake()

    def take(self) -> None:
        while self._pending:
            self._take(self._pending.popleft())

    def _read_lines(self, block: bytes) -> None:
        # An agent with hooks reports its tools' results there, and its prose may quote anything.
        if not self._agent.has_hooks and b".md" in block and (b"Read-only" in block or b"busy" in block):
            for name in filter(None, map(refused_write, plain(block.decode(errors="replace")).split("\n"))):
                self.tried_the_record(name)
        if not self._role.options.interactive and type(self._agent).read_line is not Agent.read_line:
            for line in block.decode(errors="replace").split("\n"):
                with suppress(*_MALFORMED), self._reading:
                    self.tell(self._agent.read_line(line.rstrip("\r")))

    def _take(self, hint: Hint) -> None:
        watcher, now = self.watcher, self._loop.now
        match hint:
            case base.Line(text):
                self._console.show(text)
            case base.Conversation(conversation):
                named = events.Conversation(self._agent.name, one_line(conversation))
                if named != self._journal.last(events.Conversation):
                    self._journal.record(named)
            case base.ToolStarted(name, tool_input):
                self._tool_event(tool_input)
                self.model_has_answered, self.open_call = True, self._excerpt(tool_input)
                if self._has_room():
                    self._journal.record(events.Tool(one_line(name, 40), self.open_call))
            case base.ToolFinished(_, tool_input, result):
                self._tool_event(tool_input)
                self.open_call = ""
                watcher.tool_finished(hint)
                if file := refused_tool_write(tool_input, result):
                    self.tried_the_record(file)
            case base.ModelCall(pending, is_seen=True):  # which may be for a title, after the turn has ended
                self._seen_pending, self.refused_at = pending, None if pending else self.refused_at
                self._set_pending(pending)
            case base.ModelCall(pending):
                self._set_pending(pending)
                if pending:
                    self.turn_ended_at = self.refused_at = None
            case base.Usage(tokens, cost):
                self.provider_error = None
                if (tokens > 0 or cost > 0) and cost < 1e9:
                    usage = events.Usage(max(tokens, 0), max(cost, 0.0))
                    self.meter.claim(usage.tokens, usage.cost) if self.meter else self._journal.record(usage)
            case base.ProviderError(kind, text, retry_after):
                if kind == "login" and self.login_was_renewed:  # a new launch has the new token
                    kind = "other"
                if self.meter and self.provider_error and self.provider_error.kind == kind:
                    retry_after = retry_after or self.provider_error.retry_after  # the agent may retell it without
                self.provider_error, self.refused_at = ProviderError(kind, text, retry_after), now
            case base.TurnEnded():
                self.turn_ended_at = now
                self._set_pending(False)

    def _set_pending(self, by_its_word: bool) -> None:
        is_known = self.sees_every_call and self._seen_pending is not None
        pending = bool(self._seen_pending) or (by_its_word and not is_known)
        self.watcher.activity = self.watcher.activity._replace(model_pending=pending)

    def _tool_event(self, tool_input: str) -> None:
        self.provider_error = self.turn_ended_at = None
        self._set_pending(False)
        if "hguard heartbeat" not in tool_input:  # or a heartbeat would be worth more through a tool than it is
            self.watcher.progress(self._loop.now)

    def _has_room(self) -> bool:
        self._recorded += 1
        return self._recorded <= _MOST_TOOL_EVENTS

    def _excerpt(self, text: str) -> str:
        """Masked before it is cut, since half a secret would not be recognised."""
        return one_line(self._journal.mask(text[:8000]), 300)
