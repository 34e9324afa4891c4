"""The gate: a socket for each task, which so says which task is speaking, and the answers that all roles share.

A request is its words, each ended by NUL, and for a hook the JSON after them. The answer is the exit code,
the output and the errors, with NUL between them.
"""

import socket
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from ...rules.events import Heartbeat
from ...rules.incidents import Ending
from ...rules.task import ViolationKind
from ...rules.text import format_duration, one_line, parse_duration, suggestion
from ...sandbox.linux.host import socket_address
from ...sandbox.network.acceptor import Acceptor
from ..base.errors import Cancelled
from ..store.project import Journal

MAX_REQUEST_BYTES = 256 * 1024
MAX_CONNECTIONS = 32
REQUESTS_PER_SECOND, BURST = 20, 200
_TIME_LIMIT = 5.0  # to send a request, and to take the answer


class Reply(NamedTuple):
    code: int
    output: str = ""
    errors: str = ""


def rejected(why: str) -> Reply:
    return Reply(1, errors=f"REJECTED: {why}")


class RateLimit:
    def __init__(self) -> None:
        self._allowance = float(BURST)
        self._counted = time.monotonic()
        self._lock = threading.Lock()

    def allows(self) -> bool:
        with self._lock:
            now = time.monotonic()
            self._allowance = min(BURST, self._allowance + (now - self._counted) * REQUESTS_PER_SECOND)
            self._counted = now
            allowed = self._allowance >= 1
            self._allowance -= allowed
            return allowed


class GateServer(Acceptor):
    def __init__(self, folder: Path, answer: Callable[[list[str], bytes], Reply]) -> None:
        super().__init__(self._exchange, MAX_CONNECTIONS)
        self._answer = answer
        # Apart, so that a storm of hooks cannot keep the agent from saying done.
        self._limits = {True: RateLimit(), False: RateLimit()}
        (folder / "gate.sock").unlink(missing_ok=True)
        with socket_address(folder, "gate.sock") as address:
            self.listen(socket.create_server(address, family=socket.AF_UNIX))

    def _exchange(self, connection: socket.socket) -> None:
        request, deadline = bytearray(), time.monotonic() + _TIME_LIMIT
        while len(request) <= MAX_REQUEST_BYTES:
            connection.settimeout(max(deadline - time.monotonic(), 0.001))
            if not (data := connection.recv(65536)):
                break
            request += data
        reply = self._reply_to(bytes(request))
        lines = (text.replace("\0", "") + "\n" if text else "" for text in (reply.output, reply.errors))
        connection.settimeout(_TIME_LIMIT)
        connection.sendall("\0".join([str(reply.code), *lines]).encode(errors="replace"))

    def _reply_to(self, request: bytes) -> Reply:
        words, _, payload = request.rpartition(b"\0")
        if not self._limits[words == b"hook"].allows():
            return rejected(f"more than {REQUESTS_PER_SECOND} requests a second. Wait, then try again.")
        if len(request) > MAX_REQUEST_BYTES:
            return rejected(f"a request may be {MAX_REQUEST_BYTES // 1024} KB long. Shorten it.")
        return self._answer(words.decode(errors="replace").split("\0"), payload)


_HEARTBEAT_SPACING = 5.0  # in the ledger; each one still counts for the stall rule
_MOST_WAITS = 200  # announced in one session
_LONGEST_WAIT = 24 * 3600.0  # where there is no deadline


class BadRequest(ValueError):
    pass


class Request(NamedTuple):
    action: str
    words: list[str]
    options: dict[str, str]
    more: Sequence["Request"] = ()  # of the same kind, each after --and


def parse_request(arguments: list[str], known: Mapping[str, Sequence[str]]) -> Request:
    """`known` gives each command's options. One that takes no value starts with an exclamation mark."""
    action, *rest = arguments or [""]
    if action in ("", "help", "-h", "--help") or rest[:1] in (["-h"], ["--help"]):
        return Request("help", [], {})
    if action not in known and action != "hook":
        raise BadRequest(f'"{one_line(action, 40)}" is not a command here. {suggestion(action, known)}')
    request, remaining = Request(action, [], {}), iter(rest)
    for word in remaining:
        name, has_value, value = word.removeprefix("--").partition("=")
        if word == "--and" and "!and" in known.get(action, ()):
            following = parse_request([action, *remaining], known)
            return request._replace(more=[following, *following.more])
        if not word.startswith("--"):
            request.words.append(word)
        elif f"!{name}" in known.get(action, ()) and not has_value:
            request.options[name] = ""
        elif name in known.get(action, ()):
            request.options[name] = (value if has_value else next(remaining, "")).strip()
        elif name != "json":
            raise BadRequest(f'{action} has no option "{one_line(word, 40)}".')
    return request


class Commands(ABC):
    """What an agent in one role may say, and what it is held to. Called from any thread."""

    guide: str
    options: Mapping[str, Sequence[str]]  # of each command

    @abstractmethod
    def carry_out(self, request: Request) -> Reply: ...

    @abstractmethod
    def advice(self) -> str | None:
        """What the agent has still to do; None once its work is over."""

    @abstractmethod
    def is_deciding(self) -> bool:
        """Whether the agent is waiting for an answer that takes time."""

    def failures(self) -> list[str]:
        """Why its latest `done` was not the end."""
        return []

    def violation(self, kind: ViolationKind, detail: str) -> None:  # noqa: B027
        """Only the maker's count against the task."""

    def blame(self, ending: Ending) -> Ending:
        """Hold the agent to how an attempt ended. Returns the ending as it counts."""
        return ending


class Supervising(Protocol):
    """The session's loop."""

    def time_left(self) -> float: ...
    def wake(self) -> None: ...
    def fail(self, error: BaseException) -> None: ...


class Gate:
    """Called from the server's threads. `hook` reads a hook's payload, and is told what the agent has still to do."""

    def __init__(
        self, journal: Journal, commands: Commands, hook: Callable[[bytes, str | None], str], loop: Supervising
    ) -> None:
        self.messages: list[str] = []  # from the user, for an agent that does not read its terminal
        self.requests = self.heartbeats = self._waits = 0
        self.running: dict[int, tuple[str, float]] = {}  # by thread: a command, and when it began
        self.last_answer = ""
        self._journal, self._commands, self._hook, self._loop = journal, commands, hook, loop
        self._heartbeat_recorded = -_HEARTBEAT_SPACING

    def answer(self, arguments: list[str], payload: bytes) -> Reply:
        self.requests += 1
        try:
            request = parse_request(arguments, self._commands.options)
            if request.action == "hook":
                return Reply(0, self._hook(payload, self._still_running() or self._commands.advice()))
            reply = self._carry_out(request)
        except BadRequest as error:
            reply = rejected(f"{error}\n{self._commands.guide}")
        except Cancelled:
            return Reply(1, errors="hguard: the session was stopped, or has ended. Your work is kept.")
        except Exception as error:
            self._loop.fail(error)
            return Reply(1, errors="hguard: the supervisor has failed, and the session ends. Your work is kept.")
        finally:
            self._loop.wake()
        notes = [reply.errors, *(f"Message from the user: {text}" for text in self.take_messages())]
        return reply._replace(errors="\n".join(filter(None, notes)))

    def take_messages(self) -> list[str]:
        messages, self.messages = self.messages, []
        return messages

    def _carry_out(self, request: Request) -> Reply:
        if request.action == "help":
            return Reply(0, self._commands.guide)
        if request.action == "heartbeat" and self._commands.advice() is not None:
            return self._heartbeat(one_line(" ".join(request.words)), request.options.get("for"))
        if request.action == "status":
            reply = self._commands.carry_out(request)
            return reply._replace(output="\n".join(filter(None, [reply.output, self._still_running()])))
        self.running[threading.get_ident()] = request.action, time.monotonic()
        try:
            reply = self._commands.carry_out(request)
            self.last_answer = f"{reply.output}\n{reply.errors}".strip()
            return reply
        finally:
            del self.running[threading.get_ident()]

    def _still_running(self) -> str | None:
        oldest = next(iter(self.running.copy().values()), None)
        if not (oldest and self._commands.is_deciding() and self._commands.advice()):
            return None
        return (
            f"Your hguard {oldest[0]} is still running, after {format_duration(time.monotonic() - oldest[1])}. "
            "Wait for its answer, or end your turn and you will be resumed with it."
        )

    def _heartbeat(self, note: str, duration: str | None) -> Reply:
        seconds = 0 if duration is None else self._announced(duration)
        self.heartbeats += 1
        if seconds or time.monotonic() - self._heartbeat_recorded >= _HEARTBEAT_SPACING:
            self._heartbeat_recorded = time.monotonic()
            self._journal.record(Heartbeat(note, seconds))
        return Reply(0, f"OK: the next {format_duration(seconds)} may be quiet." if seconds else "OK")

    def _announced(self, duration: str) -> float:
        try:
            seconds = parse_duration(one_line(duration, 40))
        except ValueError as error:
            raise BadRequest(str(error)) from None
        if seconds > (left := min(max(self._loop.time_left(), 0), _LONGEST_WAIT)):
            raise BadRequest(f"a wait must end before the deadline, which allows {format_duration(left)} more.")
        self._waits += 1
        if self._waits > _MOST_WAITS:
            raise BadRequest(f"a session may announce {_MOST_WAITS} waits.")
        return seconds
