"""Keeps a task's short-lived tokens fresh. The program itself renews a login, alone, and one session at a time."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from datetime import datetime

from ...rules.refusals import Refusal, refusal_of
from ...rules.text import BadFile
from ...sandbox.network.judgement import places
from ...sandbox.policy import Connection, Network, SandboxError
from ..base.errors import MachineError
from ..base.places import state_home
from ..store.locks import Busy, locked
from .alone import Alone
from .base import Agent, Command, Launch, ProviderError
from .logins import Renewing
from .providers import CATALOGUES, LOGIN_HOSTS

_LOOK_EVERY = 0.5
_AHEAD = 600.0  # seconds before a token expires. The programs would try by themselves at 300
_PAUSE = 240.0  # between two tries
_FOR_AN_ANSWER = 20.0  # of a login host
_AFTER_ASKING_THE_MODEL = 4.0  # for a program to turn to its login host, if it uses that login at all
_unused: set[str] = set()  # the tokens of logins that their program did not care to renew


class Renewal:
    def __init__(
        self,
        agent: Agent,
        launch: Launch,
        command: Command,
        by_itself: Callable[[], AbstractContextManager[Alone]],
        network: Network,
        note: Callable[[str], object],
        mask: Callable[[list[str]], object],
    ) -> None:
        """`launch`, `command` and `network` are the task's."""
        self._agent, self._launch, self._files = agent, launch, command.logins
        self._alone, self._network, self._note, self._mask = by_itself, network, note, mask
        self._closing = threading.Event()
        self._looker: threading.Thread | None = None
        self._lent, self._next_try = self._tokens(), 0.0
        self._at_launch, self._stamp = self._lent, state_home() / f"renewed-{agent.name}"

    def keep_fresh(self) -> None:
        """Now, for the launch, and then until it is closed."""

        def look() -> None:
            while not self._closing.wait(_LOOK_EVERY):
                with suppress(BadFile, OSError):
                    self._renew_in_time()

        self._renew_in_time()
        self._at_launch = self._lent
        self._looker = threading.Thread(target=look, name="logins", daemon=True)
        self._looker.start()

    def close(self) -> None:
        self._closing.set()
        if self._looker:
            self._looker.join()

    def after(self, refusal: Refusal) -> Refusal | None:
        """The agent cannot renew its login, so its word on that counts for little. None if there is a new token now."""
        if refusal.kind != "account" and not refusal.is_guess:
            return refusal
        words = self._renew(set(self._at_launch), _FOR_AN_ANSWER)
        self._lend()
        if self._lent != self._at_launch:
            return None
        return refusal_of(0, {}, f"the login was not renewed: {words}", datetime.now()) if words else refusal

    def _renew_in_time(self) -> None:
        due = {tokens for tokens, expiry in self._tokens().items() if expiry < time.time() + _AHEAD} - _unused
        if due and time.time() >= self._next_try:
            self._renew(due, _AFTER_ASKING_THE_MODEL)
            self._next_try = 0 if due <= _unused else time.time() + _PAUSE
        self._lend()

    def _lend(self) -> None:
        if (tokens := self._tokens()) != self._lent:
            self._lent = tokens
            for file in self._files:
                self._mask(file.lend(self._launch.home, self._launch.hide))

    def _renew(self, due: set[str], patience: float) -> str:
        """Returns what the program made of the answer of its login host, if that did not renew the login."""
        try:
            with locked(state_home() / "renewal.lock", wait=180):
                is_new = self._stamp.exists() and 0 <= time.time() - self._stamp.stat().st_mtime < _PAUSE
                # Or another session has renewed it meanwhile.
                if self._network.mode != "none" and not is_new and due <= set(self._tokens()):
                    return self._run_the_program(due, patience)
        except (Busy, MachineError, SandboxError) as error:
            self._note(f"The login was not renewed. {error}")
        return ""

    def _tokens(self) -> dict[str, float]:
        """Of each of the user's logins, with its expiry."""
        return {login.tokens: login.expiry for file in self._files for login in file.logins().values()}

    def _run_the_program(self, due: set[str], patience: float) -> str:
        agent = self._agent.another()
        with self._alone() as by_itself:
            command = agent.command(by_itself.launch._replace(withheld=self._launch.withheld))
            copies = [file.lend_to_renew(by_itself.launch.home, due) for file in self._files]
            errand = _Errand(copies, command.endpoints, patience)
            network = Network(self._network.mode, self._network.allow_hosts or ("none",), (), tuple(command.endpoints))
            try:
                output = by_itself.run(command, network, cancel=errand, on_connection=errand.before_connecting)[1]
            finally:  # many refresh tokens work only once
                for copy in copies:
                    copy.take_back()
        if not due <= set(self._tokens()):
            self._stamp.touch()
        if not errand.asked_a_login_host:
            _unused.update(due if errand.asked_the_model else ())
            return ""
        hints = [hint for line in output.splitlines() for hint in agent.read_line(line)]
        return next((hint.text for hint in reversed(hints) if isinstance(hint, ProviderError)), "")


class _Errand(threading.Event):
    """The program is given a prompt, and renews its login on the way to a model that it never reaches."""

    def __init__(self, copies: Sequence[Renewing], endpoints: Sequence[str], patience: float) -> None:
        super().__init__()
        self._patience = patience
        self._copies, self._models = copies, {"localhost", *(host for host, _ in places(endpoints))} - LOGIN_HOSTS
        self.asked_the_model = self.asked_a_login_host = 0.0

    def before_connecting(self, connection: Connection) -> None:
        if (connection.host, connection.port) in places(CATALOGUES):
            raise ConnectionRefusedError
        if connection.host in self._models:
            self.asked_the_model = self.asked_the_model or time.monotonic()
            raise ConnectionRefusedError
        if connection.allowed:
            self.asked_a_login_host = self.asked_a_login_host or time.monotonic()

    def is_set(self) -> bool:
        """Whether it is over."""
        if any(copy.renewed() for copy in self._copies):
            return True
        if self.asked_a_login_host:
            return time.monotonic() > self.asked_a_login_host + _FOR_AN_ANSWER
        return bool(self.asked_the_model) and time.monotonic() > self.asked_the_model + self._patience
