"""A task's workspace, and the sandboxes around it: what the agent, the checks and the export each get to see."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from ...rules.ecosystems.python import LAYER
from ...rules.paths import DEPENDENCY_FOLDERS
from ...sandbox.backend import Backend, choose_backend
from ...sandbox.environment import allowed_variables
from ...sandbox.files import link_inside, remove_tree
from ...sandbox.policy import Access, Connection, Limits, Mount, Network, Policy
from ..base.files import config_file, state_home
from ..settings.options import Options
from ..store.project import TaskFolder
from . import carry
from .clone import LentObjects
from .git import Git, alternates
from .repository import Repository


class Workspace:
    def __init__(
        self,
        repository: Repository,
        folder: TaskFolder,
        options: Options,
        ignored: Sequence[str] = (),  # in the user's project
        backend: Backend | None = None,  # if one is chosen already
        on_connection: Callable[[Connection], None] | None = None,  # for any of its sandboxes, from any thread
        checks_get_untracked: bool = True,  # not where the commit under test holds them itself
        logins: set[str] | None = None,  # the keys and tokens of the agents that have run in it, which each adds to
    ) -> None:
        self.repository, self.folder, self.ignored, self._backend = repository, folder, ignored, backend
        self.on_connection, self.checks_get_untracked = on_connection, checks_get_untracked
        self.objects = LentObjects(repository, folder)
        self.logins = set[str]() if logins is None else logins
        self.withheld: Sequence[str] = ()  # ignored paths that are secrets, which are known once the clone is made
        self.network = Network(options.network or "private", tuple(options.allow_hosts), tuple(options.forward_ports))
        self.options = options
        lent = [Path(path) for path in options.lend]
        self.lent_files = [
            str(path.relative_to(repository.root)) for path in lent if path.is_relative_to(repository.root)
        ]
        self._lent_outside = [Mount(path, path) for path in lent if not path.is_relative_to(repository.root)]

    @cached_property
    def backend(self) -> Backend:
        return self._backend or choose_backend(self.options.sandbox)

    @cached_property
    def task_git(self) -> Git:
        """The bare repository that takes in the agent's commits, so that the project sees none before its time."""
        return self.objects.lent_task_git().with_env(alternates([self.repository.objects]))

    @property
    def can_mount_dependencies(self) -> bool:
        return self.backend.keeps_paths and self.backend.has_scratch_mounts

    @property
    def is_apart(self) -> bool:
        """Whether its sandboxes can reach neither each other nor the host's processes."""
        return self.backend.hides_processes and self.options.network != "host"

    def policy(
        self,
        checkout: Path,
        scratch: Path,
        *,
        access: Access = "write",
        home: Path | None = None,
        mounts: Sequence[Mount] = (),
        network: Network | None = None,
        env: Mapping[str, str] | None = None,
    ) -> Policy:
        options, home = self.options, home or scratch / "home"
        for folder in (home, scratch / "sandbox"):
            folder.mkdir(parents=True, exist_ok=True)
        holdout = [Path(options.holdout)] if options.holdout else []
        return Policy(
            workspace=Mount(checkout, self.repository.root, access),
            home=home,
            scratch=scratch / "sandbox",
            mounts=(*self.objects.mounts(), *self._lent_outside, *self._linked_dependencies(), *mounts),
            hidden=(state_home(), config_file().parent, self.repository.root, *holdout),
            programs=self._interpreters(),
            pass_env=tuple(options.env),
            env={**self._for_python(checkout), **(env or {})},
            network=network or self.network,
            limits=Limits(options.max_memory, options.max_processes, options.max_file_size),
        )

    def seen_at(self, checkout: Path) -> Path:
        return self.backend.seen_at(Mount(checkout, self.repository.root))

    def copy_in(self, ignored: Sequence[str], checkout: Path, source: Path | None = None) -> None:
        """From the project, or from a `source` that is laid out like it."""
        carry.copy(source or self.repository.root, ignored, checkout)
        if not self.backend.keeps_paths:
            carry.relocate_virtualenvs(checkout, ignored, self.repository.root, checkout)

    def mount_in(self, large: Sequence[str], checkout: Path) -> list[Mount]:
        """Show the project's very large ignored paths, and those that the user lent, without copying them."""
        root = self.repository.root
        return [
            self.lay_over(checkout, path, (root / path).resolve(), "scratch" if (root / path).is_dir() else "read")
            for path in dict.fromkeys([*large, *self.lent_files])
            if (root / path).exists()
        ]

    def lay_over(self, checkout: Path, path: str, source: Path, access: Access = "read") -> Mount:
        """Where the backend cannot mount, a link stands in."""
        if not self.backend.keeps_paths:
            link_inside(checkout, path, source)
        return Mount(source, self.repository.root / path, access)

    @contextmanager
    def scratch(self, purpose: str) -> Iterator[Path]:
        folder = self.folder.scratch / f"{purpose}-{os.urandom(4).hex()}"
        folder.mkdir(parents=True)
        try:
            yield folder
        finally:
            remove_tree(folder)

    def _for_python(self, checkout: Path) -> dict[str, str]:
        """Shows a Python outside the project the packages that were installed for it."""
        if not (record := next(checkout.glob(f"{LAYER}/lib/*/site-packages/*.dist-info"), None)):
            return {}
        layer, given = self.seen_at(checkout) / record.parent.relative_to(checkout), self.options.env
        paths = [str(layer), allowed_variables(os.environ, given).get("PYTHONPATH")]
        return {"PYTHONPATH": ":".join(filter(None, paths))}

    def _own_dependency_folders(self) -> list[Path]:
        """Untracked ones only: a cloned repository must not widen the sandbox with a link."""
        named = [path for path in self.ignored if os.path.basename(path) in DEPENDENCY_FOLDERS or "/" not in path]
        return [self.repository.root / path for path in named if carry.is_dependency(self.repository.root, path)]

    def _linked_dependencies(self) -> list[Mount]:
        targets = [folder.resolve() for folder in self._own_dependency_folders() if folder.is_symlink()]
        real = (path for path in targets if carry.is_virtualenv(path) or path.name == "node_modules")
        return [Mount(path, path) for path in real if path.is_dir() and not path.is_relative_to(self.repository.root)]

    def _interpreters(self) -> tuple[Path, ...]:
        pythons = (folder / "bin" / "python" for folder in self._own_dependency_folders())
        return tuple(python for python in pythons if python.exists())
