"""What follows a refusal by the provider: a wait, the other agent, or the end of the session and its queue."""

import time

from msgspec.structs import replace

from ...rules.events import Limited, Waited
from ...rules.formats.units import format_duration
from ...rules.incidents import EXITED, Incident
from ...rules.refusals import Refusal
from ...rules.retry import LASTING, LIMIT_WAIT, UNKNOWN_WAIT, Ending
from ..alerts.card import WAIT_RULES
from ..reports.waits import headline, limit_words, moment
from .role import Role, Session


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
        if refusal.kind == "account":
            return self._give_up(Limited(name, began, None, "account", refusal.text), "Then run the task again")
        successor, until = role, began + pause
        if refusal.kind == "limit" and role.fallback and (refusal.wait or LASTING) >= LASTING:
            self._resets[name] = began + (refusal.wait or UNKNOWN_WAIT)
            successor = min(self._roles, key=lambda one: self._resets[one.agent.name])
            until = max(self._resets[successor.agent.name], began)
        limited = Limited(name, until, None, "limit" if refusal.kind == "limit" else "outage", refusal.text)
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
