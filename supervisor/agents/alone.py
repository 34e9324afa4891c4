"""An agent's program by itself, with the user's settings, in a sandbox that holds nothing of any task."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkdtemp
from threading import Event

from ...rules.text import plain
from ...sandbox.backend import Backend
from ...sandbox.files import remove_tree
from ...sandbox.policy import Mount, Network, Policy, Report
from ...sandbox.process import Outcome, run
from ..base.places import config_file, state_home
from ..settings.options import Options
from .base import Command, Launch

_PATIENCE = 90
_NO_NETWORK = Network("none")


class Alone:
    def __init__(self, backend: Backend, options: Options, folder: Path) -> None:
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

    def run(
        self,
        command: Command,
        argv: Sequence[str],
        network: Network = _NO_NETWORK,
        cancel: Event | None = None,
        report: Report | None = None,
        timeout: float = _PATIENCE,
    ) -> tuple[Outcome, str]:
        """Also returns what it printed."""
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
        outcome = run(
            self._backend,
            policy,
            argv,
            timeout=timeout,
            stdout=log,
            max_output=1 << 17,
            cancel=cancel,
            on_connection=report,
        )
        return outcome, plain(log.read_text(errors="replace")).strip()


@contextmanager
def alone(backend: Backend, options: Options, scratch: Path) -> Iterator[Alone]:
    """`scratch` lies in the state folder, which no sandbox can see."""
    scratch.mkdir(parents=True, exist_ok=True)
    folder = Path(mkdtemp(prefix="alone-", dir=scratch))
    try:
        yield Alone(backend, options, folder)
    finally:
        remove_tree(folder)
