"""One checkout of the commit for many runs, each with some files altered."""

import os
import stat
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, ExitStack, suppress

from ...rules.events import Purpose
from ...rules.formats.procedure import Check
from ...rules.verdict.failures import Observed
from ...sandbox.files import read_inside, write_inside
from .contract import Contract
from .runner import Runner, Site

Files = Mapping[str, bytes | None]  # None: no such file
_LARGEST = 32 * 1024 * 1024


class Bench(ExitStack):
    def __init__(
        self, runner: Runner, contract: Contract, site: Callable[[str | None, Purpose], AbstractContextManager[Site]]
    ) -> None:
        super().__init__()
        self._runner, self._contract, self._new_site = runner, contract, site
        self._site: Site | None = None
        self._laid: Files = {}
        self._originals: dict[str, tuple[bytes | None, int]] = {}
        self._stamps: dict[str, float] = {}
        self._first_run = 0.0  # no file that is as it was checked out is newer

    def run(self, check: Check, purpose: Purpose, files: Files, *, fresh: bool, commit: str | None = None) -> Observed:
        """Another `commit` than the case's needs `fresh`, and so does the run after it."""
        runner = self._runner
        if self._site and not (fresh or self._site.builds):
            self._lay(self._site, files)
            return runner.observe(check, purpose, self._site)
        self.close()
        self._laid, self._originals, self._stamps, self._first_run = {}, {}, {}, 0.0
        self._site = site = self.enter_context(self._new_site(commit, purpose))
        self._lay(site, files)
        self._first_run = time.time()
        if failed := runner.set_up(site, purpose):
            self._site = None
            return Observed(failed)
        return runner.observe(check, purpose, site)

    def close(self) -> None:
        self._site = None
        super().close()

    def _lay(self, site: Site, files: Files) -> None:
        for path in files.keys() - self._originals.keys():
            self._remember(site, path)
        laid = {path: content for path, content in files.items() if path in self._originals}
        wanted = {path: self._originals[path][0] for path in self._laid} | laid
        for path, content in sorted(wanted.items(), key=lambda item: item[1] is not None):
            if content != self._laid.get(path, self._originals[path][0]):
                self._write(site, path, content)
        self._laid = laid

    def _remember(self, site: Site, path: str) -> None:
        """What could not be put back, such as a link or whatever lies behind one, is never altered."""
        file = site.checkout.resolve() / path
        if (content := read_inside(site.checkout, path, _LARGEST)) is not None:
            self._originals[path] = content, stat.S_IMODE(file.lstat().st_mode)
        elif os.path.realpath(file) == str(file) and not os.path.lexists(file):
            self._originals[path] = None, 0o755 if (self._contract.before(path) or b"")[:2] == b"#!" else 0o644

    def _write(self, site: Site, path: str, content: bytes | None) -> None:
        # Afterwards every folder on the way is a real one, and nothing runs that could change that.
        write_inside(site.checkout, path, content or b"", self._originals[path][1])
        file = site.checkout / path
        if content is None:
            file.unlink()
            with suppress(OSError):  # Python would import an empty folder
                for folder in file.parents[: path.count("/")]:
                    folder.rmdir()
            return
        # Bytecode and build caches go by the time, and Python's by whole seconds.
        stamp = self._stamps[path] = max(time.time(), int(self._stamps.get(path, self._first_run)) + 1)
        os.utime(file, (stamp, stamp), follow_symlinks=False)
