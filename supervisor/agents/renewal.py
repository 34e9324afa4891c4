"""Keeping a task's short-lived tokens fresh. The program itself renews a login, alone, and one session at a time."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress

from ...rules.text import BadFile
from ...sandbox.network.judgement import places
from ...sandbox.policy import Connection, Network, SandboxError
from ..base.errors import MachineError
from ..base.places import state_home
from ..store.locks import Busy, locked
from .alone import Alone
from .base import Agent, Command, Launch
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
        alone: Callable[[], AbstractContextManager[Alone]],
        network: Network,
        note: Callable[[str], object],
    ) -> None:
        """`launch`, `command` and `network` are the task's."""
        self._agent, self._launch, self._files = agent, launch, command.logins
        self._alone, self._network, self._note = alone, network, note
        self._closing = threading.Event()
        self._looker: threading.Thread | None = None
        self._lent, self._next_try = self._tokens(), 0.0
        self._stamp = state_home() / f"renewed-{agent.name}"

    @property
    def can_still_help(self) -> bool:
        """The agent cannot renew its login, so a refusal is final only when that has just been tried."""
        return time.time() >= self._next_try and not self._was_just_renewed()

    def renew(self, was_refused: bool = False) -> list[str]:
        """Those that expire soon, or all after a refusal. Returns the keys and tokens that have changed, if any."""
        tokens = self._tokens()
        due = set(tokens) if was_refused else {one for one in tokens if tokens[one] < time.time() + _AHEAD} - _unused
        if due and self._network.mode != "none" and self.can_still_help:
            try:
                with locked(state_home() / "renewal.lock", wait=180):
                    if due <= set(self._tokens()):  # or another session has renewed it meanwhile
                        self._run_the_program(due, _FOR_AN_ANSWER if was_refused else _AFTER_ASKING_THE_MODEL)
            except (Busy, MachineError, SandboxError) as error:
                self._note(f"The login was not renewed. {error}")
            if was_refused or not due <= _unused:
                self._next_try = time.time() + _PAUSE
        if (tokens := self._tokens()) == self._lent:
            return []
        self._lent = tokens
        return [secret for file in self._files for secret in file.lend(self._launch.home, self._launch.hide)]

    def keep_fresh(self, on_hope: Callable[[list[str]], object]) -> None:
        """`on_hope` is told whenever another launch could have a better token, with any that are new."""

        def look() -> None:
            while not self._closing.wait(_LOOK_EVERY):
                with suppress(BadFile, OSError):
                    if (secrets := self.renew()) or self.can_still_help:
                        on_hope(secrets)

        self._looker = threading.Thread(target=look, name="logins", daemon=True)
        self._looker.start()

    def close(self) -> None:
        self._closing.set()
        if self._looker:
            self._looker.join()

    def _was_just_renewed(self) -> bool:
        return self._stamp.exists() and 0 <= time.time() - self._stamp.stat().st_mtime < _PAUSE

    def _tokens(self) -> dict[str, float]:
        """Of each of the user's logins, with its expiry."""
        return {login.tokens: login.expiry for file in self._files for login in file.logins().values()}

    def _run_the_program(self, due: set[str], patience: float) -> None:
        with self._alone() as alone:
            command = self._agent.another().command(alone.launch._replace(withheld=self._launch.withheld))
            copies = [file.lend_to_renew(alone.launch.home, due) for file in self._files]
            errand = _Errand(copies, command.endpoints, patience)
            network = Network(self._network.mode, self._network.allow_hosts or ("none",), (), tuple(command.endpoints))
            try:
                alone.run(command, command.argv, network, errand, errand.before_connecting)
            finally:  # many refresh tokens work only once
                for copy in copies:
                    copy.take_back()
        if not due <= set(self._tokens()):
            self._stamp.touch()
        if errand.asked_the_model and not errand.asked_a_login_host:
            _unused.update(due)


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
