"""One launch of the agent, watched until it ends or must be ended."""

from collections.abc import Callable

from ...rules import retry
from ...rules.events import Exited
from ...rules.incidents import STALLED, Incident
from ...rules.retry import Ending
from ...sandbox.process import Terminal
from ..gate.gate import Gate
from .hints import Hints
from .lent import Lent
from .loop import TICK
from .role import Role, Session

_WAITING_NOTICE = 30.0
_GRACE = 2.0  # between SIGTERM and the end
_OVER = Ending("its work is over", is_final=True)


class Attempt:
    def __init__(
        self, session: Session, role: Role, gate: Gate, hints: Hints, lent: Lent, on_answer: Callable[[], None]
    ) -> None:
        self.has_alerted, self._on_answer = False, on_answer
        self._session, self._role, self._gate, self._hints, self._lent = session, role, gate, hints, lent
        self._loop, self._console, self._watcher = session.loop, session.console, hints.watcher
        self._idle_at = session.loop.now  # when the gate was last seen with nothing to decide
        self._deciding_at = -1.0  # and with something
        self._over_at: float | None = None
        self._noticed_at: float | None = None

    def watch(self, terminal: Terminal, is_last: bool) -> Ending | None:
        """None if the agent's work is over."""
        loop, console, depth = self._loop, self._console, terminal.wrapper_depth
        self._hints.begin()
        self._watcher.launched(loop.now, terminal.pid, depth, depth + self._role.agent.own_depth)
        loop.show_events()
        ending, looked_at = None, 0.0
        while ending is None:
            pause = 0.05 if console.is_busy else self._watcher.time_left(loop.now, at_most=TICK)
            ready = loop.wait(pause, [terminal.fileno(), terminal.exit_fileno()])
            is_printing = terminal.fileno() in ready and console.read(terminal)
            if terminal.exit_fileno() in ready:
                break
            if console.tend(terminal) and self._role.options.interactive:
                self._watcher.progress(loop.now)
            if not is_printing or loop.now - looked_at >= 0.05:
                looked_at = loop.now
                self._hints.take()
                loop.show_events()
                ending = self._judge()
        loop.agent_can_work, is_deciding = False, self._role.commands.is_deciding()
        if ending and ending.incident and not ending.refusal:
            self._alert_at_once(ending.incident, is_last or ending.is_final)
        self._close(terminal, has_exited=ending is None)
        # An agent whose tool gave up waiting has still asked for its verdict.
        loop.until(lambda: not self._gate.running)
        if self._role.commands.advice() is None:
            return None
        return self._hints.without_price(is_over=True) or ending or self._after_exit(terminal, is_deciding)

    def _judge(self) -> Ending | None:
        now, hints, watcher, options = self._loop.now, self._hints, self._watcher, self._role.options
        self._check_record()
        if hints.model_has_answered:
            self._on_answer()
        if self._role.commands.advice() is None:
            return _OVER if self._loop.ending or self._has_had_its_say() else None
        watcher.size = self._console.size
        self._loop.agent_can_work = not self._role.commands.is_deciding()
        if not self._loop.agent_can_work or now < watcher.activity.quiet_until:  # to poll meanwhile is no loop
            watcher.activity = watcher.activity._replace(calls=())
        incident = watcher.look(now, self._gate.requests, self._gate.heartbeats)
        if not self._loop.agent_can_work:  # a decision has limits of its own
            self._deciding_at = now
            # A refusal that comes at once is no progress, however often it is asked for.
            if now - self._idle_at >= 1:
                watcher.progress(now)
            return self._loop.ending
        self._idle_at = now
        if spent := self._session.cut_off(self._role.options) or hints.without_price():
            return spent
        if options.interactive:
            self._alert_the_user(incident)
            return None
        if refusal := hints.stuck_on():
            return retry.after_refusal(refusal)
        incident = incident and watcher.look_closely(now, self._gate.requests, self._gate.heartbeats)
        if incident and incident.rule == STALLED and hints.provider_error and not hints.open_call:
            return retry.after_refusal(hints.provider_error)
        if incident and incident.rule == STALLED and hints.open_call:
            incident = incident._replace(detail=f"{incident.detail}, in a command that did not end: {hints.open_call}")
        return incident and retry.after_incident(incident, watcher.activity.model_pending)

    def _has_had_its_say(self) -> bool:
        now, turn_ended_at = self._loop.now, self._hints.turn_ended_at
        self._over_at = now if self._over_at is None else self._over_at
        at_its_prompt = now - turn_ended_at if self._role.options.interactive and turn_ended_at is not None else None
        return retry.has_had_its_say(now - self._over_at, at_its_prompt, self._loop.task.status == "incomplete")

    def _alert_the_user(self, incident: Incident | None) -> None:
        """Someone sits at an interactive agent, so it is never ended for hanging."""
        alarm, progress, turn_ended_at = (
            self._session.alarm,
            self._watcher.activity.last_progress,
            self._hints.turn_ended_at,
        )
        # Without hooks, there is no telling a wait for the user from a hang.
        if turn_ended_at is None and self._hints.hooks_heard:
            if incident:
                alarm.alert(incident)
            elif self._loop.task.alerts:
                alarm.recovered("the agent is working again")
        elif self._noticed_at != progress and (
            incident or (turn_ended_at is not None and self._loop.now - max(turn_ended_at, progress) >= _WAITING_NOTICE)
        ):
            self._noticed_at = progress
            alarm.notice("needs-you", "the agent is waiting for you")

    def _alert_at_once(self, incident: Incident, is_last: bool) -> None:
        """The agent's grace would only delay it. That there is no attempt left is news."""
        then = "The run ends here." if is_last else "The agent is started again."
        self._console.end()
        self._session.alarm.alert(incident._replace(detail=f"{incident.detail}. {then}"), again=is_last)
        self.has_alerted = True

    def _close(self, terminal: Terminal, has_exited: bool) -> None:
        while has_exited and self._console.read(terminal):
            pass
        terminal.close(0 if has_exited else _GRACE)
        self._console.end()
        self._hints.end()
        if self._hints.model_has_answered:
            self._on_answer()
        self._console.end()  # again, for the lines that its last hints gave
        self._watcher.flush(self._loop.now)
        self._check_record()
        self._session.journal.record(Exited(terminal.exit_code()))

    def _after_exit(self, terminal: Terminal, was_deciding: bool) -> Ending:
        if cut_off := self._session.cut_off(self._role.options):
            return cut_off
        if self._role.options.interactive:
            return Ending("the agent was closed without a verdict", is_final=True)
        if refusal := self._hints.provider_error or (terminal.exit_code() and self._hints.dying_words()):
            return retry.after_refusal(refusal)
        turn_ended_at = self._hints.turn_ended_at
        if was_deciding or (turn_ended_at is not None and turn_ended_at <= self._deciding_at):
            return Ending("the agent ended its turn while hguard was still at work", unheard=self._gate.last_answer)
        never_began = self._role.agent.has_hooks and not (self._gate.requests or self._loop.task.tokens)
        return retry.after_exit(terminal.exit_code(), terminal.exceeded, never_began)

    def _check_record(self) -> None:
        for name in self._lent.replaced_files():
            self._hints.tried_the_record(name)
