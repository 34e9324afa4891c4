"""`run_agent`: the one way in which an agent is started, watched, metered and started again."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial

from msgspec.structs import replace

from ...rules import events, incidents
from ...rules.events import Exited, Limited, Waited
from ...rules.incidents import EXITED, LASTING, STALLED, UNKNOWN_WAIT, Ending, Incident
from ...rules.refusals import Refusal
from ...rules.stored import Event
from ...rules.text import format_duration
from ...sandbox.process import Terminal
from ..alerts.channels import WAIT_RULES
from ..gate.gate import Gate, GateServer
from ..reports.words import headline, limit_words, moment
from ..watch.watcher import Watcher
from ..workspace.workspace import Workspace
from .brief import Brief
from .hints import Hints
from .launch import Briefing, launched
from .loop import TICK
from .role import Role, Session


def run_agent(session: Session, role: Role, workspace: Workspace, brief: Brief) -> Ending | None:
    """Until its work is over. Returns why the agent was given up instead, if it was. Its alert is raised by then."""
    briefing, commands, waits = Briefing(workspace, brief, role.mounted), role.commands, Waits(session, role)
    tries, reasons = incidents.Tries(role.options.attempts or 1), brief.reasons
    with ExitStack() as stack:
        stack.callback(waits.end)
        watching = stack.enter_context(ExitStack())
        gate, hints = watching.enter_context(_watching(session, role, briefing))
        while True:
            if ending := session.cut_off(role.options):
                return _given_up(session, ending)
            with launched(session, role, briefing, hints, tries.attempt, reasons) as (terminal, renewal):
                attempt = Attempt(session, role, gate, hints, briefing, waits.end)
                ending = attempt.watch(terminal, is_last=tries.attempt >= tries.allowed)
            if ending is None:
                return None
            is_renewed = False
            if renewal and ending.refusal and not hints.is_seen:
                verdict = session.loop.meanwhile(partial(renewal.after, ending.refusal))
                is_renewed, ending = verdict is None, incidents.after_refusal(verdict or ending.refusal)
            ending = commands.blame(ending)
            tries = tries._replace(refusals=0) if hints.model_has_answered else tries
            if isinstance(again := incidents.next_try(ending, tries), Ending):
                return again if attempt.has_alerted else _given_up(session, again)
            tries, refusal = again.tries, ending.refusal
            reasons = [f"Why the last run ended: {ending.reason}", *commands.failures()]
            if refusal and refusal.kind == "conversation":
                session.journal.note(f"Starting a new conversation, which uses no attempt: {ending.reason}")
                session.journal.record(events.Conversation(role.agent.name, ""))
            elif is_renewed:
                session.journal.note(f"Resuming with a renewed login, which uses no attempt: {ending.reason}")
                tries = tries._replace(refusals=0)  # so that it counts as an interruption each time
            elif refusal:
                if isinstance(successor := waits.wait_out(role, refusal, again.pause), Ending):
                    return _given_up(session, successor)
                reasons += [f"The user said meanwhile: {text}" for text in gate.take_messages()]
                if successor is not role:
                    watching.close()
                    role = successor
                    gate, hints = watching.enter_context(_watching(session, role, briefing))
            elif ending.unheard is not None:
                session.journal.note(f"Resuming with the result, which uses no attempt: {ending.reason}")
                reasons = [f"You ended your turn before hguard had answered. This is its answer:\n{ending.unheard}"]
            elif ending.incident:
                session.alarm.alert(ending.incident)
            if commands.advice() is None:
                return None


def _given_up(session: Session, ending: Ending) -> Ending:
    if ending.incident:
        session.alarm.alert(ending.incident._replace(detail=ending.reason), again=True)
    return ending


@contextmanager
def _watching(session: Session, role: Role, briefing: Briefing) -> Iterator[tuple[Gate, Hints]]:
    journal, loop, options = session.journal, session.loop, role.options
    folder, laid_over = briefing.workspace.folder, [*briefing.workspace.lent_files, *role.mounted]
    watcher = Watcher(journal, folder, options.stall_after or math.inf, session.alarm.recovered, laid_over)
    hints = Hints(session, role, watcher)
    gate = Gate(journal, role.commands, hints.hook, loop)

    def hear(event: Event) -> None:
        watcher.saw_event(loop.now, body := event.body)
        if isinstance(body, events.Advanced | events.Evidence):
            hints.expect_hooks()
        if isinstance(body, events.Message):
            if options.interactive or role.agent.reads_input:
                session.console.say(body.text)
            if not options.interactive:
                gate.messages.append(body.text)
            briefing.refresh()

    with journal.listening(briefing.refresh, events.Violation, events.Advanced, events.Ended):
        loop.viewers.append(hear)
        try:
            with closing(GateServer(briefing.folder, gate.answer)):
                yield gate, hints
        except BaseException:
            loop.stop()  # which ends a verification
            raise
        finally:
            loop.until(lambda: not role.commands.is_deciding())
            loop.viewers.remove(hear)


class Waits:
    """The agent may have made a refusal up. So it does not run during a wait, and all its waits share one allowance."""

    def __init__(self, session: Session, role: Role) -> None:
        self._session, self._roles = session, [role]
        if role.fallback:
            options = role.options._replace(agent=role.fallback.name, command=(), model=None, agent_args=())
            self._roles.append(role._replace(agent=role.fallback, options=options))
        self._resets = {one.agent.name: 0.0 for one in self._roles}  # by the wall's clock, which runs on in a sleep
        self._allowance = role.options.limit_wait or incidents.LIMIT_WAIT
        self._waited = self._guessed = 0.0  # in all; and on unknown refusals since the model last answered
        self._open: float | None = None  # the seconds of the wait that is not over yet

    def wait_out(self, role: Role, refusal: Refusal, pause: float) -> Role | Ending:
        """Returns who goes on: the agent that can work first."""
        session, began, name = self._session, time.time(), role.agent.name
        is_account = refusal.kind == "account"
        if is_account and role is self._roles[0]:
            return self._give_up(Limited(name, began, None, "account", refusal.text), "Then run the task again")
        successor, until = role, began + pause
        if is_account or (refusal.kind == "limit" and role.fallback and (refusal.wait or LASTING) >= LASTING):
            # A fallback that cannot log in is left out, and the first agent is waited for.
            self._resets[name] = math.inf if is_account else began + (refusal.wait or UNKNOWN_WAIT)
            successor = min(self._roles, key=lambda one: self._resets[one.agent.name])
            until = max(self._resets[successor.agent.name], began)
        limited = Limited(name, until, None, "outage" if refusal.kind == "outage" else "limit", refusal.text)
        if self._waited + until - began > self._allowance:
            return self._give_up(limited, f"To wait would pass the {format_duration(self._allowance)} of --limit-wait")
        if refusal.is_guess and self._guessed >= UNKNOWN_WAIT:
            return self._give_up(limited, f"hguard does not know this error, and has waited {UNKNOWN_WAIT / 60:g}m")
        session.journal.record(limited := replace(limited, successor=successor.agent.name))
        if successor is not role or (self._open or 0) + until - began >= LASTING:
            self._tell(WAIT_RULES[limited.cause], limited, limit_words(limited, began))
        session.loop.until(lambda: time.time() >= until or session.cut_off(role.options))
        waited = min(max(time.time(), began), until) - began
        self._waited, self._open = self._waited + waited, (self._open or 0) + waited
        self._guessed += waited if refusal.is_guess else 0
        if stop := session.cut_off(role.options):
            return stop._replace(reason=f"{stop.reason}, while it waited for its model until {moment(until)}")
        if successor is not role:
            self.end()
        return successor

    def end(self) -> None:
        """The model has answered, or the work is over. Until then the task's queue starts no other."""
        if self._open is not None:
            self._session.journal.record(Waited(self._open))
        self._open, self._guessed = None, 0

    def _give_up(self, limited: Limited, advice: str) -> Ending:
        ending = Ending(f"{limit_words(limited, time.time()).rstrip('.')}. {advice}", is_final=True)
        with self._session.journal.transaction():
            self._session.journal.record(limited)
            self._tell(EXITED, limited, ending.reason)
        if makers := self._session.loop.parent:  # without its checker, the maker would work for no verdict
            makers.stop(ending._replace(reason=f"the checker: {ending.reason}"))
        return ending

    def _tell(self, rule: str, limited: Limited, words: str) -> None:
        title = headline(limited)
        self._session.alarm.once(Incident(rule, words.removeprefix(title).lstrip(".: ")), title)


_WAITING_NOTICE = 30.0
_GRACE = 2.0  # between SIGTERM and the end
_OVER = Ending("its work is over", is_final=True)


class Attempt:
    """One launch of the agent, watched until it ends or must be ended."""

    def __init__(
        self, session: Session, role: Role, gate: Gate, hints: Hints, briefing: Briefing, on_answer: Callable[[], None]
    ) -> None:
        self.has_alerted, self._on_answer = False, on_answer
        self._session, self._role, self._gate, self._hints, self._briefing = session, role, gate, hints, briefing
        self._loop, self._console, self._watcher = session.loop, session.console, hints.watcher
        self._idle_at = session.loop.now  # when the gate was last seen with nothing to decide
        self._deciding_at = -1.0  # and with something
        self._over_at: float | None = None
        self._noticed_at: float | None = None

    def watch(self, terminal: Terminal, is_last: bool) -> Ending | None:
        """None if the agent's work is over."""
        loop, console, depth = self._loop, self._console, terminal.wrapper_depth
        self._hints.begin()
        self._watcher.launched(loop.now, terminal.own_processes, depth, depth + self._role.agent.own_depth)
        loop.show_events()
        ending, looked_at = None, 0.0
        while ending is None:
            pause = 0.05 if console.is_busy else self._watcher.time_left(loop.now, at_most=TICK)
            ready = loop.wait(pause, [terminal.fileno(), terminal.exit_fileno()])
            is_printing = terminal.fileno() in ready and console.read(terminal)
            if terminal.exit_fileno() in ready:
                break
            if console.tend(terminal) and self._role.options.interactive:
                self._watcher.last_progress = loop.now
            if not is_printing or loop.now - looked_at >= 0.05:
                looked_at = loop.now
                self._hints.take()
                loop.show_events()
                ending = self._judge()
        loop.agent_can_work, is_deciding = False, self._role.commands.is_deciding()
        if ending and ending.incident and not ending.refusal:
            # At once, since the agent's grace would only delay it. That there is no attempt left is news.
            incident, is_last, self.has_alerted = ending.incident, is_last or ending.is_final, True
            then = "The run ends here." if is_last else "The agent is started again."
            console.end()
            self._session.alarm.alert(incident._replace(detail=f"{incident.detail}. {then}"), again=is_last)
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
        if not self._loop.agent_can_work or now < watcher.quiet_until:  # to poll meanwhile is no loop
            watcher.calls.clear()
        incident = watcher.look(now, self._gate.requests, self._gate.heartbeats)
        if not self._loop.agent_can_work:  # a decision has limits of its own
            self._deciding_at = now
            # A refusal that comes at once is no progress, however often it is asked for.
            if now - self._idle_at >= 1:
                watcher.last_progress = now
            return self._loop.ending
        self._idle_at = now
        if spent := self._session.cut_off(self._role.options) or hints.without_price():
            return spent
        if options.interactive:
            self._alert_the_user(incident)
            return None
        if refusal := hints.stuck_on():
            return incidents.after_refusal(refusal)
        if incident and incident.rule == STALLED and hints.provider_error and not hints.open_call:
            return incidents.after_refusal(hints.provider_error)
        if incident and incident.rule == STALLED and hints.open_call:
            incident = incident._replace(detail=f"{incident.detail}, in a command that did not end: {hints.open_call}")
        return incident and incidents.after_incident(incident, watcher.model_pending)

    def _has_had_its_say(self) -> bool:
        now, turn_ended_at = self._loop.now, self._hints.turn_ended_at
        self._over_at = now if self._over_at is None else self._over_at
        at_its_prompt = now - turn_ended_at if self._role.options.interactive and turn_ended_at is not None else None
        return incidents.has_had_its_say(now - self._over_at, at_its_prompt, self._loop.task.status == "incomplete")

    def _alert_the_user(self, incident: Incident | None) -> None:
        """Someone sits at an interactive agent, so it is never ended for hanging."""
        alarm, turn_ended_at = self._session.alarm, self._hints.turn_ended_at
        progress = self._watcher.last_progress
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
            return incidents.after_refusal(refusal)
        turn_ended_at = self._hints.turn_ended_at
        if was_deciding or (turn_ended_at is not None and turn_ended_at <= self._deciding_at):
            return Ending("the agent ended its turn while hguard was still at work", unheard=self._gate.last_answer)
        never_began = self._role.agent.has_hooks and not (self._gate.requests or self._loop.task.tokens)
        return incidents.after_exit(terminal.exit_code(), terminal.exceeded, never_began)

    def _check_record(self) -> None:
        for name in self._briefing.replaced_files():
            self._hints.tried_the_record(name)
