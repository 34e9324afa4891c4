"""A task's sandboxes: what the agent, the checks and the export each get to see."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from ...rules.folders import DEPENDENCY_FOLDERS
from ...sandbox.backend import Backend
from ...sandbox.files import link_inside, remove_tree
from ...sandbox.policy import Access, Limits, Mount, Network, Policy
from ..settings.options import Options
from ..store import paths
from ..store.paths import TaskFolder
from . import carry
from .clone import Borrowed
from .repository import Repository


class Confinement:
    def __init__(self, backend: Backend, repository: Repository, folder: TaskFolder, options: Options) -> None:
        self.backend = backend
        self.repository = repository
        self.folder = folder
        self.borrowed = Borrowed(repository, folder)
        self.ignored: Sequence[str] = ()  # in the user's project
        self.network = Network(options.network or "private", tuple(options.allow_hosts), tuple(options.forward_ports))
        self._options = options
        lent = [Path(path) for path in options.lend]
        self.lent_files = [
            str(path.relative_to(repository.root)) for path in lent if path.is_relative_to(repository.root)
        ]
        self._lent_outside = [Mount(path, path) for path in lent if not path.is_relative_to(repository.root)]

    @property
    def can_mount_dependencies(self) -> bool:
        return self.backend.keeps_paths and self.backend.has_scratch_mounts

    def policy(
        self,
        workspace: Path,
        scratch: Path,
        *,
        access: Access = "write",
        home: Path | None = None,
        mounts: Sequence[Mount] = (),
        network: Network | None = None,
        env: Mapping[str, str] | None = None,
    ) -> Policy:
        options, home = self._options, home or scratch / "home"
        for folder in (home, scratch / "sandbox"):
            folder.mkdir(parents=True, exist_ok=True)
        return Policy(
            workspace=Mount(workspace, self.repository.root, access),
            home=home,
            scratch=scratch / "sandbox",
            mounts=(*self.borrowed.mounts(), *self._lent_outside, *self._linked_dependencies(), *mounts),
            hidden=self._hidden(),
            programs=self._interpreters(),
            pass_env=tuple(options.env),
            env=env or {},
            network=network or self.network,
            limits=Limits(options.max_memory, options.max_processes, options.max_file_size),
        )

    def seen_at(self, workspace: Path) -> Path:
        return self.backend.seen_at(Mount(workspace, self.repository.root))

    def copy_in(self, ignored: Sequence[str], workspace: Path) -> None:
        carry.copy(self.repository.root, ignored, workspace)
        if not self.backend.keeps_paths:
            carry.relocate_virtualenvs(self.repository.root, ignored, workspace)

    def mount_in(self, large: Sequence[str], workspace: Path) -> list[Mount]:
        """Show the project's very large ignored paths, and those that the user lent, without copying them."""
        root = self.repository.root
        return [
            self.lay_over(workspace, path, (root / path).resolve(), "scratch" if (root / path).is_dir() else "read")
            for path in dict.fromkeys([*large, *self.lent_files])
            if (root / path).exists()
        ]

    def lay_over(self, workspace: Path, path: str, source: Path, access: Access = "read") -> Mount:
        """Where the backend cannot mount, a link stands in."""
        if not self.backend.keeps_paths:
            link_inside(workspace, path, source)
        return Mount(source, self.repository.root / path, access)

    @contextmanager
    def scratch(self, purpose: str) -> Iterator[Path]:
        folder = self.folder.scratch / f"{purpose}-{os.urandom(4).hex()}"
        folder.mkdir(parents=True)
        try:
            yield folder
        finally:
            remove_tree(folder)

    def _hidden(self) -> tuple[Path, ...]:
        holdout = [Path(self._options.holdout)] if self._options.holdout else []
        return paths.state_home(), paths.config_file().parent, self.repository.root, *holdout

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
