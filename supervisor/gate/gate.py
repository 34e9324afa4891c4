"""The gate's answer to a request: what is the same for every agent, and its role's commands for the rest."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

from ...rules.events import Heartbeat
from ...rules.retry import Ending
from ...rules.task import ViolationKind
from ...rules.text import one_line
from ..base.errors import Cancelled
from ..store.journal import Journal
from .request import BadRequest, Request, parse_request
from .server import Reply

_HEARTBEAT_SPACING = 5.0  # in the ledger; each one still counts for the stall rule


class Commands(Protocol):
    """What an agent in one role may say, and what it is held to. Called from any thread."""

    guide: str
    options: Mapping[str, Sequence[str]]  # of each command

    def carry_out(self, request: Request) -> Reply: ...

    def advice(self) -> str | None:
        """What the agent has still to do; None once its work is over."""

    def failures(self) -> list[str]:
        """Why its latest `done` was not the end."""

    def violation(self, kind: ViolationKind, detail: str) -> None: ...

    def blame(self, ending: Ending) -> Ending:
        """Hold the agent to how an attempt ended. Returns the ending as it counts."""

    def is_deciding(self) -> bool:
        """Whether the agent is waiting for an answer that takes time."""


class Gate:
    """Called from the server's threads."""

    def __init__(
        self, journal: Journal, commands: Commands, hook: Callable[[bytes], str], fail: Callable[[Exception], None]
    ) -> None:
        self.messages: list[str] = []  # from the user, for an agent that does not read its terminal
        self.requests = self.heartbeats = 0
        self._journal, self._commands, self._hook, self._fail = journal, commands, hook, fail
        self._heartbeat_recorded = -_HEARTBEAT_SPACING

    def answer(self, arguments: list[str], payload: bytes) -> Reply:
        self.requests += 1
        try:
            request = parse_request(arguments, self._commands.options)
            if request.action == "hook":
                return Reply(0, self._hook(payload))
            reply = self._carry_out(request)
        except BadRequest as error:
            reply = Reply(1, errors=f"REJECTED: {error}\n{self._commands.guide}")
        except Cancelled:
            return Reply(1, errors="hguard: the session has been ended. Your work is kept.")
        except Exception as error:
            return self.failed(error)
        messages, self.messages = self.messages, []
        notes = [reply.errors, *(f"Message from the user: {text}" for text in messages)]
        return reply._replace(errors="\n".join(filter(None, notes)))

    def failed(self, error: Exception) -> Reply:
        self._fail(error)
        return Reply(1, errors="hguard: the supervisor has failed, and the session ends. Your work is kept.")

    def _carry_out(self, request: Request) -> Reply:
        if request.action == "help":
            return Reply(0, self._commands.guide)
        if request.action != "heartbeat" or self._commands.advice() is None:
            return self._commands.carry_out(request)
        self.heartbeats += 1
        if time.monotonic() - self._heartbeat_recorded >= _HEARTBEAT_SPACING:
            self._heartbeat_recorded = time.monotonic()
            self._journal.record(Heartbeat(one_line(" ".join(request.words))))
        return Reply(0, "OK")
