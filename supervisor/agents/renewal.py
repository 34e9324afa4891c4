"""Sessions that share a login each hold a copy of its refresh token, which may be spent only once."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress

from ...rules.text import BadFile
from ..base.errors import MachineError
from ..base.places import state_home
from ..store.locks import Busy, locked
from .logins import LentLogin

_LOGIN_HOSTS = {
    *("platform.claude.com", "console.anthropic.com", "auth.openai.com"),
    *("portal.nousresearch.com", "auth.x.ai", "chat.qwen.ai"),
}
_LOOK_EVERY = 0.2
_TURN = 10.0  # seconds that one session has to renew its login, while the others wait
_STALE_FOR = 2.0  # an agent that connects so soon after its copy was renewed may have read the old one


class Renewal:
    """Hands a renewed token from session to session, and lets one session at a time reach a login host."""

    def __init__(self, logins: Sequence[LentLogin], on_renewed: Callable[[list[str]], object]) -> None:
        """`on_renewed` is given the tokens that came in from outside."""
        self._logins, self._on_renewed = logins, on_renewed
        self._exchanging, self._asking = threading.Lock(), threading.Lock()
        self._closing = threading.Event()
        self._turn = ExitStack()
        self._turn_ends: float | None = None
        self._stale_until = 0.0
        self._stamps = [login.stamps() for login in logins]
        self._looker = threading.Thread(target=self._look, name="logins", daemon=True)
        self._looker.start()

    def before_connecting(self, host: str) -> None:
        """Raises OSError if the agent may be about to send a token that is spent. It then tries again with the new."""
        if host not in _LOGIN_HOSTS:
            return
        with self._asking, ExitStack() as turn:
            with self._exchanging:
                if self._turn_ends is not None:
                    self._turn_ends = time.monotonic() + _TURN
                    return
            with suppress(Busy):  # a session that hogs it must not lock the others out
                turn.enter_context(locked(state_home() / "renewal.lock", wait=3 * _TURN))
            with self._exchanging:
                self._exchange()
                if self._closing.is_set() or time.monotonic() < self._stale_until:
                    raise ConnectionRefusedError("another session has just renewed this login. Try again")
                self._turn, self._turn_ends = turn.pop_all(), time.monotonic() + _TURN

    def close(self) -> None:
        self._closing.set()
        self._looker.join()

    def _look(self) -> None:
        is_last = False
        while not is_last:
            is_last = self._closing.wait(_LOOK_EVERY)
            with self._exchanging:
                stamps, before = [login.stamps() for login in self._logins], self._stamps
                has_renewed, self._stamps = stamps != before and self._exchange(), stamps
                if is_last or has_renewed or time.monotonic() >= (self._turn_ends or 0):
                    self._turn.close()
                    self._turn_ends = None

    def _exchange(self) -> bool:
        """Whether this session's agent had renewed a login."""
        has_renewed = False
        for login in self._logins:
            # What cannot be saved is reported when the agent has exited.
            with suppress(MachineError, BadFile, OSError, RecursionError):
                has_renewed |= login.take_back()
                if tokens := login.bring_in():
                    self._stale_until = time.monotonic() + _STALE_FOR
                    self._on_renewed(tokens)
        return has_renewed
