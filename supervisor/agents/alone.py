"""An agent's program by itself, in a sandbox that holds nothing of any task: to renew a login, or tell its version."""

import re
import threading
import time
import zlib
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from datetime import datetime
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from ...rules.refusals import Refusal, refusal_of
from ...rules.text import BadFile, plain
from ...sandbox.backend import Backend
from ...sandbox.files import remove_tree
from ...sandbox.network.judgement import places
from ...sandbox.policy import Connection, Mount, Network, Policy, SandboxError
from ...sandbox.process import Finish, run
from ..base.errors import MachineError
from ..base.files import Busy, config_file, locked, read_or_empty, state_home, write_atomically
from ..settings.options import Options
from .base import Agent, Command, Launch, ProviderError
from .logins import Renewing
from .program import Program
from .providers import CATALOGUES, LOGIN_HOSTS
from .registry import how_to_upgrade

_PATIENCE, _LOG = 90, 1 << 17  # seconds and bytes
_NO_NETWORK = Network("none")
_NO_SUCH_FLAG = "--unheard-of"


class Alone(AbstractContextManager["Alone"]):
    def __init__(self, backend: Backend, options: Options, scratch: Path) -> None:
        """`scratch` lies in the state folder, which no sandbox can see."""
        scratch.mkdir(parents=True, exist_ok=True)
        folder = Path(mkdtemp(prefix="alone-", dir=scratch))
        self._backend, self._options, self._folder = backend, options, folder
        self._workspace = Mount(folder / "workspace", Path("/run/hguard-empty"), "write")
        self._lent, home = Mount(folder / "lent", Path("/run/hguard")), folder / "home"
        for made in (self._workspace.source, self._lent.source, home):
            made.mkdir()
        self.launch = Launch(
            prompt="Say OK.",
            context="",
            interactive=False,
            conversation=None,
            model=options.model,
            # Any other may name a file of the project.
            arguments=[word for word in options.agent_args if word.startswith(("--provider=", "--profile="))],
            lent=self._lent.source,
            lent_inside=backend.seen_at(self._lent),
            home=home,
            home_inside=backend.home_at(home),
            hook="true",
            workspace=backend.seen_at(self._workspace),
        )

    def run(self, command: Command, network: Network = _NO_NETWORK, **watching: Any) -> tuple[Finish, str]:
        """Also returns what it printed. `watching` is for the sandbox's `run`."""
        users, log = [Mount(Path(path), Path(path)) for path in self._options.lend], self._folder / "log"
        policy = Policy(
            self._workspace,
            self.launch.home,
            self._folder / "sandbox",
            mounts=(self._lent, *users, *command.mounts),
            hidden=(state_home(), config_file().parent),
            programs=tuple(command.programs),
            pass_env=(*self._options.env, *command.pass_env),
            env=command.env,
            network=network,
        )
        outcome = run(self._backend, policy, command.argv, timeout=_PATIENCE, stdout=log, max_output=_LOG, **watching)
        return outcome, plain(log.read_text(errors="replace")).strip()

    def __exit__(self, *error: object) -> None:
        remove_tree(self._folder)


def version_notice(agent: Agent, backend: Backend, options: Options) -> str:
    """For a run. A program takes seconds to start, so the answer is kept for the day, or until the program changes."""
    if not isinstance(agent, Program):
        return ""
    status, kept = agent.program.stat(), state_home() / "versions" / agent.name
    facts = (agent.program, status.st_ino, status.st_ctime_ns, agent.tested, options.interactive, time.time() // 86400)
    key, (kept_key, _, notice) = str(zlib.crc32(ascii(facts).encode())), read_or_empty(kept).decode().partition(" ")
    if kept_key != key:
        with Alone(backend, options._replace(agent_args=(), model=None), kept.parent) as by_itself:
            command = agent.another().command(by_itself.launch._replace(interactive=options.interactive))
            outcome, said = by_itself.run(command._replace(argv=[str(agent.program), "--version"]))
            notice = "" if outcome.exit_code else judge_version(agent, said, by_itself, command)
        with suppress(OSError):
            write_atomically(kept, f"{key} {notice}".encode(), 0o600)
    return notice


def judge_version(agent: Program, said: str, by_itself: Alone, command: Command) -> str:
    """What the user should know of the version in `said`. Raises MachineError if the program lacks a flag."""
    found = re.search(r"(?m)^(?!WARN).*?(\d+\.\d+\.\d+)", said)
    if not found or found[1] == agent.tested:
        return ""
    is_older = [*map(int, found[1].split("."))] < [*map(int, agent.tested.split("."))]
    how = f"{agent.name} {found[1]} is {'older' if is_older else 'newer'} than the tested {agent.tested}"
    upgrade = f"Upgrade it with: {how_to_upgrade(agent.name)}"
    if lacking := _lacking_flags(by_itself, command):
        way = upgrade if is_older else f"Upgrade hguard, or install {agent.name} {agent.tested}."
        raise MachineError(f"{how}, and does not know {' or '.join(lacking)}. {way}")
    return f"{how}. {upgrade}" if is_older else f"{how}."


def _lacking_flags(by_itself: Alone, command: Command) -> list[str]:
    """Help leaves some flags out. So it gets its real ones, and a last that makes it stop and name those it rejects."""
    end = command.argv.index("--") if "--" in command.argv else len(command.argv)
    flags = [word.partition("=")[0] for word in command.argv[:end] if word.startswith("--")]
    _, said = by_itself.run(command._replace(argv=[*command.argv[:end], _NO_SUCH_FLAG, *command.argv[end:]]))
    if complaints := re.findall(r"(?i)(?:unknown|unrecogni[sz]ed|unexpected) (?:option|argument|flag).*", said):
        return [flag for flag in flags if re.search(rf"(?<![\w-])(?:--)?{flag[2:]}(?![\w-])", " ".join(complaints))]
    return [flag for flag in flags if flag not in said] if "--help" in said else []  # OpenCode only prints its help


_LOOK_EVERY = 0.5
_AHEAD = 600.0  # seconds before a token expires. The programs would try by themselves at 300
_PAUSE = 240.0  # between two tries
_FOR_AN_ANSWER = 20.0  # of a login host
_AFTER_ASKING_THE_MODEL = 4.0  # for a program to turn to its login host, if it uses that login at all
_unused: set[str] = set()  # the tokens of logins that their program did not care to renew


class Renewal:
    """Keeps a task's short-lived tokens fresh. The program itself renews a login, alone, and one session at a time."""

    def __init__(
        self,
        agent: Agent,
        launch: Launch,
        command: Command,
        by_itself: Callable[[], Alone],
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
