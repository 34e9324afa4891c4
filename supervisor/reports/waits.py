"""Time in which a task stood still for a known reason: usage limits, and the waits that its agent announced."""

import time

from ...rules.events import Heartbeat, Limited, OfTheChecker, Waited
from ...rules.formats.units import format_duration
from ...rules.task import Task
from ...rules.text import counted
from ..store.journal import Journal


def moment(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(min(seconds, 1e11)))


def limit_words(limited: Limited, now: float) -> str:
    met = f"{limited.agent} has met its usage limit"
    if not limited.successor:
        return f"{met}, and no work is possible until {moment(limited.until)}"
    when = f" at {moment(limited.until)}" if limited.until > now + 1 else ""
    return f"{met}. The task goes on" + f" with {limited.successor}" * (limited.successor != limited.agent) + when


def waiting_now(task: Task) -> str | None:
    until = max(task.limited_until.values(), default=None)
    return f"waits for a usage limit until {moment(until)}" if until else None


def waits_of(journal: Journal) -> list[str]:
    own = [event.body for event in journal.events(Heartbeat, Limited, Waited)]
    bodies = own + [one.body for one in journal.all(OfTheChecker) if one.event == Waited.kind]
    waited = sum(body.seconds for body in bodies if isinstance(body, Waited))
    quiet = [body.seconds for body in bodies if isinstance(body, Heartbeat) and body.seconds]
    changes = [body for body in bodies if isinstance(body, Limited) and body.successor not in (None, body.agent)]
    parts = [
        waiting_now(journal.task),
        waited >= 1 and f"waited {format_duration(waited)} for usage limits",
        *dict.fromkeys(f"{one.successor} took over from {one.agent}" for one in changes),
        quiet and f"the agent announced {counted(len(quiet), 'quiet wait')} of {format_duration(sum(quiet))}",
    ]
    return [part for part in parts if isinstance(part, str)]
