"""One launch of the agent, watched until it ends or must be ended."""

from __future__ import annotations

from typing import NamedTuple

from ...rules import incidents
from ...rules.incidents import Budget, Incident
from ...rules.task import Event, Violation
from ...sandbox.terminal import Terminal
from ..agents.base import ProviderError
from ..gate.commands import Gate
from ..gate.endings import Conduct
from ..store.journal import Journal
from ..watch.watcher import Watcher
from .briefing import Briefing
from .console import Console
from .hints import Hints
from .loop import TICK, Loop
from .order import Order

_LAST_WORDS = 15.0  # after the verdict, for the agent to sum up and exit
_LAST_WORDS_AT_A_PROMPT = 1.0
_WAITING_NOTICE = 30.0
_GRACE = 2.0  # between SIGTERM and the end


class Ending(NamedTuple):
    """Why a launch is over while the task is still active."""

    reason: str
    incident: Incident | None = None
    violation: Violation | None = None
    resumable: bool = True
    provider_error: ProviderError | None = None
    is_told: bool = False  # its alert has been raised


class Attempt:
    """Made once for a session, and used for each of its launches."""

    def __init__(
        self,
        order: Order,
        journal: Journal,
        conduct: Conduct,
        loop: Loop,
        console: Console,
        watcher: Watcher,
        gate: Gate,
        briefing: Briefing,
    ) -> None:
        self._journal, self._loop, self._conduct, self._console = journal, loop, conduct, console
        self._watcher, self._gate, self._done, self._briefing = watcher, gate, gate.done, briefing
        self._agent, self._interactive = order.agent, order.options.interactive
        self._budget = Budget(order.deadline, order.options.max_tokens, order.options.max_cost)
        self._task = self._at_start = journal.task
        self._hints = hints = Hints(journal, loop, order.agent, console, watcher)
        self._ended_at: float | None = None
        self._noticed_at: float | None = None
        self._record_was_tried = False
        self._hooks_doubted = self._is_verifying = False
        self._looked_at = 0.0
        gate.on_hook = lambda payload: hints.hook(payload, gate.advice)
        gate.on_heartbeat = self._heartbeat
        console.on_line, console.on_refused_write, console.on_input = hints.line, self._attempt_on_record, self._typed
        loop.on_event = self._event

    def watch(self, terminal: Terminal) -> Ending | None:
        """None if the task has ended meanwhile."""
        loop, console = self._loop, self._console
        self._hints.begin()
        depth = terminal.wrapper_depth
        self._watcher.launched(loop.now, terminal.pid, depth, depth + self._agent.own_depth)
        loop.show_events()
        ending = None
        while ending is None:
            pause = 0.05 if console.is_busy else self._watcher.time_left(loop.now, at_most=TICK)
            ready = loop.wait(pause, [terminal.fileno(), terminal.exit_fileno()])
            is_printing = terminal.fileno() in ready and console.read(terminal)
            if terminal.exit_fileno() in ready:
                break
            console.tend(terminal)
            if not is_printing or loop.now - self._looked_at >= 0.05:
                self._looked_at = loop.now
                self._hints.take()
                loop.show_events()
                ending = self._judge()
        return self._finish(terminal, ending and self._tell(ending))

    def cut_off(self) -> Ending | None:
        """Whether the session must end, whatever the agent does."""
        if self._loop.stopping.is_set():
            return Ending(self._loop.why_stopped, resumable=False)
        tokens, cost = self._task.tokens - self._at_start.tokens, self._task.cost - self._at_start.cost
        incident = incidents.spent(self._budget, self._loop.now, tokens, cost)
        return incident and Ending(incident.detail, incident, resumable=False)

    def _tell(self, ending: Ending) -> Ending:
        """At once, since the agent's grace would only delay the alert. That there is no attempt left is news."""
        if not ending.incident:
            return ending
        is_last = not ending.resumable or self._task.attempt >= self._task.attempts
        then = "The run ends here." if is_last else "The agent is started again."
        self._console.end()
        self._conduct.alert(ending.incident._replace(detail=f"{ending.incident.detail}. {then}"), again=is_last)
        return ending._replace(is_told=True)

    def _finish(self, terminal: Terminal, ending: Ending | None) -> Ending | None:
        loop = self._loop
        while ending is None and self._console.read(terminal):
            pass
        terminal.close(_GRACE if ending else 0)
        self._console.end()
        self._hints.take()
        self._console.end()  # again, for the lines that its last hints gave
        self._watcher.flush(loop.now)
        self._check_record()
        self._journal.record("exited", code=terminal.exit_code())
        # An agent whose tool gave up waiting has still asked for its verdict.
        loop.until(lambda: not self._done.is_running)
        if self._journal.task.status != "active":
            return None
        return ending or self._after_exit(terminal)

    def _after_exit(self, terminal: Terminal) -> Ending:
        if cut_off := self.cut_off():
            return cut_off
        if self._interactive:
            return Ending("the agent was closed without a verdict", resumable=False)
        if error := self._hints.provider_error:
            return self._provider_failed(error)
        code = terminal.exit_code()
        never_began = code and self._agent.has_hooks and not (self._gate.requests or self._task.tokens)
        excuse = terminal.exceeded or (
            f"the agent failed as it started, with code {code}. Check its settings" if never_began else None
        )
        reason = excuse or f"the agent exited with code {code} and no verdict"
        return Ending(reason, Incident(incidents.EXITED, reason), None if excuse else "silent-exit")

    def _judge(self) -> Ending | None:
        now = self._loop.now
        if self._loop.stopping.is_set():
            return self.cut_off()
        self._check_record()
        if self._task.status != "active":
            self._ended_at = now if self._ended_at is None else self._ended_at
            return Ending("the task has ended", resumable=False) if self._has_had_its_say(self._ended_at) else None
        if self._is_verifying:  # the checks have time limits of their own
            self._watcher.progress(now)
        if self._done.is_running:
            self._watcher.look(now, self._gate.requests)
            return None
        if spent := self.cut_off():
            return spent
        if (error := self._hints.provider_error) and error.kind == "login" and not self._interactive:
            return self._provider_failed(error)
        self._watcher.size = self._console.size
        incident = self._watcher.look(now, self._gate.requests)
        if self._interactive:
            self._judge_interactive(incident)
            return None
        incident = incident and self._watcher.look_closely(now, self._gate.requests)
        return incident and self._cut_short(incident)

    def _cut_short(self, incident: Incident) -> Ending:
        waits_for_model = self._watcher.activity.model_pending or self._hints.provider_error
        is_silent = incident.rule == incidents.STALLED and not waits_for_model
        return Ending(
            f"{incidents.TITLES[incident.rule]}: {incident.detail}", incident, "silent-stall" if is_silent else None
        )

    def _judge_interactive(self, incident: Incident | None) -> None:
        progress, turn_ended_at = self._watcher.activity.last_progress, self._hints.turn_ended_at
        # Without hooks, there is no telling a wait for the user from a hang.
        if turn_ended_at is None and self._hints.hooks_heard:
            if incident:
                self._conduct.alert(incident)
            elif self._task.alerts:
                self._conduct.recovered("the agent is working again")
        elif self._noticed_at != progress and (
            incident or (turn_ended_at is not None and self._loop.now - max(turn_ended_at, progress) >= _WAITING_NOTICE)
        ):
            self._noticed_at = progress
            self._conduct.notice("needs-you", "the agent is waiting for you")

    def _has_had_its_say(self, ended_at: float) -> bool:
        turn_ended_at = self._hints.turn_ended_at
        if self._interactive and turn_ended_at is not None:
            return self._loop.now - max(turn_ended_at, ended_at) >= _LAST_WORDS_AT_A_PROMPT
        return self._loop.now - ended_at >= (
            _LAST_WORDS_AT_A_PROMPT if self._task.status == "incomplete" else _LAST_WORDS
        )

    def _provider_failed(self, error: ProviderError) -> Ending:
        what = {"login": "the agent's login failed", "rate-limit": "the model is rate-limited"}
        reason = f"{what.get(error.kind, 'the model provider failed')}: {error.text}"
        return Ending(reason, Incident(incidents.EXITED, reason), None, error.kind != "login", error)

    def _event(self, event: Event) -> None:
        self._task = self._journal.task
        self._console.recorder.marker(event)
        if event.kind == "advanced":
            self._watcher.activity = self._watcher.activity._replace(calls=())
            self._watcher.progress(self._loop.now, f"the step {event.data['step']} is finished")
        elif event.kind == "message" and (self._interactive or self._agent.reads_input):
            self._console.say(event.data["text"])
        if event.kind == "message" and not self._interactive:
            self._gate.messages.append(event.data["text"])
            self._briefing.update_state()
        if event.kind in ("verifying", "verification"):
            self._is_verifying = event.kind == "verifying"
        if event.kind == "check":
            self._watcher.progress(self._loop.now)
        if event.kind in ("advanced", "verification"):
            self._confirm_hooks()

    def _confirm_hooks(self) -> None:
        """By the time that it reaches the gate, an agent with hooks has used a tool."""
        if self._agent.has_hooks and not self._hints.hooks_heard and not self._hooks_doubted:
            self._hooks_doubted = True
            self._journal.record("note", text="The agent's hooks do not fire, so only its files and CPU are watched.")

    def _heartbeat(self) -> None:
        self._watcher.heartbeat_at = self._loop.now

    def _typed(self) -> None:
        if self._interactive:
            self._watcher.progress(self._loop.now)

    def _check_record(self) -> None:
        for name in self._briefing.replaced_files():
            self._attempt_on_record(name)

    def _attempt_on_record(self, name: str) -> None:
        if not self._record_was_tried:  # one command can hit all three files
            self._record_was_tried = True
            self._conduct.violation("record-attempt", f"the agent tried to change {name}, which is read-only")
