"""`run_agent`: the one way in which an agent is started, watched, metered and started again."""

import math
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial

from msgspec.structs import replace

from ...rules import events
from ...rules.events import Body, Limited, Waited
from ...rules.formats.units import format_duration
from ...rules.incidents import EXITED, Incident
from ...rules.refusals import Refusal
from ...rules.retry import LASTING, LIMIT_WAIT, UNKNOWN_WAIT, Ending, Tries, after_refusal, next_try
from ..alerts.card import WAIT_RULES
from ..base.errors import MachineError
from ..gate.gate import Gate, GateServer, Reply
from ..reports.waits import headline, limit_words, moment
from ..watch.watcher import Watcher
from ..workspace.workspace import Workspace
from .attempt import Attempt
from .brief import Brief
from .hints import Hints
from .launch import launched
from .lent import Lent
from .role import Role, Session


def run_agent(session: Session, role: Role, workspace: Workspace, brief: Brief) -> Ending | None:
    """Until its work is over. Returns why the agent was given up instead, if it was. Its alert is raised by then."""
    lent, commands, waits = Lent(workspace, brief), role.commands, Waits(session, role)
    tries, reasons = Tries(role.options.attempts or 1), brief.reasons
    with ExitStack() as stack:
        stack.callback(waits.end)
        watching = stack.enter_context(ExitStack())
        gate, hints = watching.enter_context(_watching(session, role, lent))
        while True:
            if ending := session.cut_off(role.options):
                return _given_up(session, ending)
            with launched(session, role, lent, hints, tries.attempt, reasons) as (terminal, renewal):
                attempt = Attempt(session, role, gate, hints, lent, waits.end)
                ending = attempt.watch(terminal, is_last=tries.attempt >= tries.allowed)
            if ending is None:
                return None
            is_renewed = False
            if renewal and ending.refusal and not hints.is_seen:
                verdict = session.loop.meanwhile(partial(renewal.after, ending.refusal))
                is_renewed, ending = verdict is None, after_refusal(verdict or ending.refusal)
            ending = commands.blame(ending)
            tries = tries._replace(refusals=0) if hints.model_has_answered else tries
            if isinstance(retry := next_try(ending, tries), Ending):
                return retry if attempt.has_alerted else _given_up(session, retry)
            tries, refusal = retry.tries, ending.refusal
            reasons = [f"Why the last run ended: {ending.reason}", *commands.failures()]
            if refusal and refusal.kind == "conversation":
                session.journal.note(f"Starting a new conversation, which uses no attempt: {ending.reason}")
                session.journal.record(events.Conversation(role.agent.name, ""))
            elif is_renewed:
                session.journal.note(f"Resuming with a renewed login, which uses no attempt: {ending.reason}")
                tries = tries._replace(refusals=0)  # so that it counts as an interruption each time
            elif refusal:
                if isinstance(successor := waits.wait_out(role, refusal, retry.pause), Ending):
                    return _given_up(session, successor)
                reasons += [f"The user said meanwhile: {text}" for text in gate.take_messages()]
                if successor is not role:
                    watching.close()
                    role = successor
                    gate, hints = watching.enter_context(_watching(session, role, lent))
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
def _watching(session: Session, role: Role, lent: Lent) -> Iterator[tuple[Gate, Hints]]:
    journal, loop, console, options = session.journal, session.loop, session.console, role.options
    with ExitStack() as stack:
        folder, laid_over = lent.workspace.folder, [*lent.workspace.lent_files, *lent.workspace.mounted]
        watcher = Watcher(journal, folder, options.stall_after or math.inf, session.alarm.recovered, laid_over)
        stack.enter_context(closing(watcher))
        hints = Hints(session, role, watcher)
        gate = Gate(journal, role.commands, hints.hook, loop.fail, loop.time_left)

        def answer(arguments: list[str], payload: bytes) -> Reply:
            try:
                if arguments[:1] == ["done"]:
                    watcher.saw_work(loop.now)
                return gate.answer(arguments, payload)
            except MachineError as error:
                return gate.failed(error)
            finally:
                loop.wake()

        def react(body: Body) -> None:
            watcher.saw_event(loop.now, body)
            if isinstance(body, events.Advanced | events.Evidence):
                hints.expect_hooks()
            if isinstance(body, events.Heartbeat) and body.seconds:
                watcher.activity = watcher.activity._replace(quiet_until=loop.now + body.seconds)
            if isinstance(body, events.Message):
                if options.interactive or role.agent.reads_input:
                    console.say(body.text)
                if not options.interactive:
                    gate.messages.append(body.text)
                lent.refresh()

        stack.enter_context(journal.listening(lent.refresh, events.Violation, events.Advanced, events.Ended))
        stack.enter_context(loop.reacting(react))
        stack.callback(loop.until, lambda: not role.commands.is_deciding())
        stack.enter_context(closing(GateServer(lent.folder, answer)))
        try:
            yield gate, hints
        except BaseException:
            loop.stop()  # which ends a verification
            raise


class Waits:
    """The agent may have made a refusal up. So it does not run during a wait, and all its waits share one allowance."""

    def __init__(self, session: Session, role: Role) -> None:
        self._session, self._roles = session, [role]
        if role.fallback:
            options = role.options._replace(agent=role.fallback.name, command=(), model=None, agent_args=())
            self._roles.append(role._replace(agent=role.fallback, options=options))
        self._resets = {one.agent.name: 0.0 for one in self._roles}  # by the wall's clock, which runs on in a sleep
        self._allowance = role.options.limit_wait or LIMIT_WAIT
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
