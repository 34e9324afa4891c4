"""The user's Chromium and hguard's Playwright, and what a sandbox needs to use them."""

import json
import os
import shlex
import shutil
from importlib.util import find_spec
from pathlib import Path

from ...sandbox.backend import Backend, interpreter
from ...sandbox.environment import is_too_wide
from ...sandbox.files import write_inside
from ...sandbox.policy import Mount
from ..base.errors import MachineError

COMMAND = "hguard-browse"
_PROGRAMS = ("google-chrome", "chromium", "chromium-browser", "chrome")
_LIBRARIES = ("playwright", "greenlet", "pyee", "typing_extensions")  # some versions need the last two
_WHY = ".hermes.md has an app, whose pages hguard opens in a browser"
REMEDY = "Install Chromium or Chrome, but not as a snap (sudo apt-get install chromium), or name one with --browser."


class Browser:
    def __init__(self, named: str | None) -> None:
        """Raises MachineError, with the remedy, if a part is missing."""
        if not find_spec("playwright"):
            ways = "pipx inject hguard playwright, or in its virtualenv and its clone: pip install '.[browser]'"
            raise MachineError(f"{_WHY}, and the extra hguard[browser] is not installed. Run: {ways}")
        found = next(filter(None, map(shutil.which, [os.path.expanduser(named)] if named else _PROGRAMS)), None)
        if not found:
            raise MachineError(f"{_WHY}, and {f'{named} is no program' if named else 'none is on PATH'}. {REMEDY}")
        self.program = Path(found).resolve()
        modules = [spec.origin for name in _LIBRARIES if (spec := find_spec(name)) and spec.origin]
        self._folders = sorted({Path(module.removesuffix("/__init__.py")).parent for module in modules})

    def lay_into(self, folder: Path, backend: Backend, serve: str = "") -> list[Mount]:
        """Write COMMAND there, and return the mounts that it needs. `serve` is how it starts the app for a test."""
        libraries = [Mount(path, Path(f"/run/hguard-browser/{number}")) for number, path in enumerate(self._folders)]
        settings = json.dumps([str(self.program), serve, [str(backend.seen_at(mount)) for mount in libraries]])
        script = f'#!/bin/sh\nexec {shlex.quote(str(interpreter()))} -IS "$0.py" {shlex.quote(settings)} "$@"\n'
        write_inside(folder, COMMAND, os.fsencode(script), 0o755)
        write_inside(folder, f"{COMMAND}.py", Path(__file__).with_name("browse.py").read_bytes())
        installed = self.program if is_too_wide(self.program.parent) else self.program.parent
        return [*libraries, Mount(installed, installed)]
