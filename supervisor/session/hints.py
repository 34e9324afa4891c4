"""What the agent says of itself, by hook or in its output. It informs the watching, and proves nothing."""

import itertools
import json
import threading
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

from ...rules import events, incidents
from ...rules.incidents import refused_tool_write, refused_write
from ...rules.refusals import Refusal, refusal_of
from ...rules.text import one_line, plain
from ..agents import base
from ..agents.base import Agent, Hint
from ..keys.meter import Meter
from ..store.project import running_plan
from ..watch.watcher import Watcher
from .role import Role, Session

# A payload of the wrong shape is the agent's doing, and must not end the session.
_MALFORMED = (ValueError, TypeError, KeyError, AttributeError, IndexError, OverflowError, RecursionError)
_MOST_TOOL_EVENTS = 20_000  # in one session
_NO_PRICE = (
    'no price is known for {0}, so the budget cannot hold. Under [prices] in config.toml, add "{0}" = '
    "{{ input = 3, output = 15 }} with its own dollars for a million tokens"
)


class Hints:
    def __init__(self, session: Session, role: Role, watcher: Watcher) -> None:
        self.provider_error: Refusal | None = None  # the latest, unless the model has answered since
        self.is_seen = False  # whether that came from the key proxy, and so is about a key and not a login
        self._refused_since, self._last_line = 0.0, ""
        self._refused_at: float | None = None  # when the latest came, unless the agent has tried again since
        self.model_has_answered = False  # in this launch
        self.open_call = ""  # the input of the tool that is running
        self.turn_ended_at: float | None = None
        self.hooks_heard = self._hooks_doubted = self._record_was_tried = False
        self._journal, self._loop, self._console = session.journal, session.loop, session.console
        self._role, self._agent, self.watcher = role, role.agent, watcher
        session.console.attach(role.agent, role.options.interactive, self._read_lines)
        self._pending: deque[Hint] = deque()
        self._reading = threading.Lock()
        self._recorded = itertools.count()
        started = session.journal.events(events.Started, latest=1)[0]
        queue = running_plan(started.project, session.journal.task.queue)
        self.has_cost_limit = bool(role.options.max_cost or (queue and queue.cost))
        self.meter = Meter(self._journal.record, {})  # each launch has its own
        self._told_cost: bool | None = None  # whether its latest figures came with a cost
        self.sees_every_call = False  # whether that proxy is the agent's only way to a model
        self._seen_pending: bool | None = None

    def begin(self) -> None:
        self._seen_pending = self._told_cost = None
        self.provider_error = self.turn_ended_at = None
        self.model_has_answered, self.open_call, self._last_line = False, "", ""

    def end(self) -> None:
        """The agent has gone. What it wrote down last still counts."""
        with suppress(*_MALFORMED), self._reading:
            self.tell(self._agent.read_remains())
        self.take()
        self.meter.close()

    def stuck_on(self) -> Refusal | None:
        """One for which to end the agent. While a tool or another call runs, it was only a call on the side."""
        refusal, now = self.provider_error, self._loop.now
        if not refusal or self._refused_at is None or self.open_call or self._seen_pending:
            return None
        refused_for, idle_for = self._refused_at - self._refused_since, now - self._refused_at
        return refusal if incidents.is_stuck(refusal, refused_for, idle_for) else None

    def dying_words(self) -> Refusal | None:
        """Of an agent that failed before it reached its model, as when its vendor's other services are down."""
        refusal = refusal_of(0, {}, self._last_line, datetime.fromtimestamp(time.time()))
        return None if self.model_has_answered or refusal.is_guess else refusal

    def without_price(self, is_over: bool = False) -> incidents.Ending | None:
        """The end of a launch whose spending cannot be held against the budget."""
        if not (self.has_cost_limit and self.meter.unpriced and self._agent.needs_a_price) or self._told_cost:
            return None
        tells = self._agent.reports_cost
        tells_at_exit = tells == "headless" and not self._role.options.interactive
        if not is_over and (tells_at_exit or (tells == "always" and self._told_cost is None)):
            return None
        return incidents.after_refusal(Refusal("account", _NO_PRICE.format(self.meter.unpriced[0])))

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
        """From any thread."""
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
            case base.Said(text):
                self._console.show(text)
                self._last_line = text
            case base.Resumable(conversation):
                named = events.Conversation(self._agent.name, one_line(conversation))
                if named != self._journal.last(events.Conversation):
                    self._journal.record(named)
            case base.ToolStarted(name, tool_input):
                self._tool_event(tool_input)
                # Masked before it is cut, since half a secret would not be recognised.
                self.model_has_answered, self.open_call = True, one_line(self._journal.mask(tool_input[:8000]), 300)
                if next(self._recorded) < _MOST_TOOL_EVENTS:
                    self._journal.record(events.Tool(one_line(name, 40), self.open_call))
            case base.ToolFinished(_, tool_input, result):
                self._tool_event(tool_input)
                self.open_call = ""
                watcher.tool_finished(hint)
                if file := refused_tool_write(tool_input, result):
                    self.tried_the_record(file)
            case base.ModelCall(pending, is_seen=True):  # which may be for a title, after the turn has ended
                self._seen_pending, self._refused_at = pending, None if pending else now
                self._set_pending(pending)
            case base.ModelCall(pending):
                self._set_pending(pending)
                if pending:
                    self.turn_ended_at = self._refused_at = None
            case base.Spent(tokens, cost, model, counts):
                self.provider_error = None
                self.model_has_answered |= not self._agent.has_hooks
                if (tokens > 0 or cost > 0) and cost < 1e9:
                    self._told_cost = self._told_cost or cost > 0
                    # The list of prices takes a second to load.
                    self.meter.claim(max(tokens, 0), max(cost, 0.0), model if self.has_cost_limit else "", counts)
            case base.ProviderError():
                self._refused(hint)
            case base.TurnEnded():
                self.turn_ended_at = now
                self._set_pending(False)

    def _refused(self, error: base.ProviderError) -> None:
        self._refused_at = self._loop.now
        if not self.provider_error:
            self._refused_since, self.is_seen = self._loop.now, False
        if error.headers is not None or not self.is_seen:  # the agent's retelling holds less than the reply did
            self.is_seen = error.headers is not None
            now = datetime.fromtimestamp(time.time())
            self.provider_error = refusal_of(int(error.status), error.headers or {}, error.text, now)

    def _set_pending(self, by_its_word: bool) -> None:
        is_known = self.sees_every_call and self._seen_pending is not None
        self.watcher.model_pending = bool(self._seen_pending) or (by_its_word and not is_known)

    def _tool_event(self, tool_input: str) -> None:
        self.provider_error = self.turn_ended_at = None
        self._set_pending(False)
        if "hguard heartbeat" not in tool_input:  # or a heartbeat would be worth more through a tool than it is
            self.watcher.last_progress = self._loop.now
