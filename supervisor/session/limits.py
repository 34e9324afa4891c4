"""Usage limits: waiting until one resets, or going on with the other agent."""

import time

from ...rules.events import Limited, Waited
from ...rules.formats.units import format_duration
from ...rules.retry import LIMIT_WAIT, Ending
from ..reports.waits import limit_words, moment
from .role import Role, Session


class UsageLimits:
    """The agent may have made a limit up. So it does not run during a wait, and all its waits share one allowance."""

    def __init__(self, session: Session, role: Role) -> None:
        self.has_fallback = role.fallback is not None
        self._session, self._roles = session, [role]
        if role.fallback:
            options = role.options._replace(agent=role.fallback.name, command=(), model=None, agent_args=())
            self._roles.append(role._replace(agent=role.fallback, options=options))
        self._resets = {one.agent.name: 0.0 for one in self._roles}  # by the wall's clock, which runs on in a sleep
        self._allowed, self._waited = role.options.limit_wait or LIMIT_WAIT, 0.0

    def wait_out(self, role: Role, ending: Ending, seconds: float) -> Role | Ending:
        """Returns who goes on: the agent that can work first."""
        session, began = self._session, time.time()
        self._resets[role.agent.name] = began + seconds
        successor = min(self._roles, key=lambda one: self._resets[one.agent.name])
        until = max(self._resets[successor.agent.name], began)
        if self._waited + until - began > self._allowed:
            session.journal.record(limited := Limited(role.agent.name, until, None))
            why = f"To wait would pass the {format_duration(self._allowed)} of --limit-wait"
            return ending._replace(reason=f"{limit_words(limited, began)}. {why}")
        with session.journal.transaction():  # so that of several tasks at one limit, one tells of it
            limited = Limited(role.agent.name, until, successor.agent.name)
            session.alarm.usage_limit(role.agent.name, limit_words(limited, began))
            session.journal.record(limited)
        session.loop.until(lambda: time.time() >= until or session.cut_off(role.options))
        waited = min(max(time.time(), began), until) - began
        self._waited += waited
        session.journal.record(Waited(waited))
        if stop := session.cut_off(role.options):
            return stop._replace(reason=f"{stop.reason}, during a usage limit that lasts until {moment(until)}")
        return successor
