"""Showing the rules what a commit's manifests say, what they said before, and what the user has installed."""

import json
import math
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path

from msgspec.structs import replace

from ...rules.ecosystems.base import Needs
from ...rules.ecosystems.installing.base import Earlier, Python
from ...rules.folders import DEPENDENCY_FOLDERS
from ...sandbox.files import read_inside, write_inside
from ...sandbox.policy import Network
from ...sandbox.process import run
from ..base.files import walk
from ..settings.detect import Folder, decoded
from ..workspace.git import Git
from ..workspace.workspace import Workspace

LARGEST = 32 * 1024 * 1024  # of a manifest or a lock file
_MOST_COMMITS, _MOST_FOUND = 30, 5000
_CHOOSING_PYTHON = (".python-version", ".tool-versions", "pyproject.toml", "poetry.toml", "Pipfile")
_ASK_PYTHON = """import sys; del sys.path[0]; import json, os, site
takes = site.ENABLE_USER_SITE and not os.path.exists(site.getusersitepackages())
print(json.dumps([sys.executable, "%d.%d.%d" % sys.version_info[:3], sys.path, bool(takes)]))"""


class Checkout(Folder):
    """A commit's files. Its links are followed only within it."""

    def content(self, path: str) -> bytes | None:
        with suppress(ValueError):
            inner = Path(os.path.realpath(self._root / path)).relative_to(self._root.resolve())
            return read_inside(self._root, inner, LARGEST)
        return None

    def text(self, path: str) -> str:
        return _text(self.content(path))

    def glob(self, pattern: str, folder: str = "") -> Iterator[str]:
        with suppress(OSError, ValueError):
            yield from islice(super().glob(pattern, folder), _MOST_FOUND)

    def paths(self) -> list[str]:
        """But for those in dependency folders."""
        found = walk(self._root, skip=(".git", *DEPENDENCY_FOLDERS))
        return [path.removeprefix(f"{self._root}/") for path, _ in found]


class Installed(Checkout):
    """The user's project, whose links lead anywhere."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace.repository.root)
        self._workspace, self.python = workspace, cache(self._ask_python)

    def content(self, path: str) -> bytes | None:
        file = Path(os.path.realpath(self._root / path))
        return read_inside(file.parent, file.name, LARGEST)

    def modified(self, path: str) -> float:
        with suppress(OSError):
            return os.path.getmtime(self._root / path)
        return 0

    def _ask_python(self, command: tuple[str, ...], folder: str = "") -> Python | None:
        """In a sandbox, since the project names the program, and since that is where the checks will run it."""
        workspace = self._workspace
        with workspace.scratch("python") as scratch:
            (project := scratch / "project").joinpath(folder).mkdir(parents=True)
            for path in (os.path.join(folder, name) for name in _CHOOSING_PYTHON):
                if text := self.text(path):
                    write_inside(project, path, text.encode())
            policy = replace(workspace.policy(project, scratch, network=Network("none")), subfolder=folder or ".")
            argv, said = [*command, "-c", _ASK_PYTHON], scratch / "said"
            run(workspace.backend, policy, argv, timeout=60, stdout=said, max_output=1 << 20)
            with suppress(ValueError, TypeError, IndexError):
                program, version, sites, takes_user_site = json.loads(said.read_bytes().splitlines()[-1])
                if os.path.exists(program):  # and was not made just now
                    return Python(str(program), str(version), [str(site) for site in sites], bool(takes_user_site))
        return None


def earlier(git: Git, commit: str, needs: Needs, paths: Sequence[str], since: float) -> list[Earlier]:
    """These files as the base has them, and as they were before each of the latest commits that changed them."""
    found = [Earlier(path, _text(content), math.inf) for path, content in needs.before if path in paths]
    flags = ["--raw", "--no-abbrev", "--no-renames", "--format=%ct", f"-{_MOST_COMMITS}", f"--max-age={int(since)}"]
    log = git(
        "-c", "log.showRoot=false", "log", "-z", "--no-show-signature", "--no-follow", *flags, commit, "--", *paths
    )
    changes, until, fields = [], 0, iter(log.split("\0")[:-1])
    for field in fields:
        if field.lstrip().startswith(":"):
            changes.append((next(fields), field.split()[2], until))
        else:
            until = int(field or 0)
    asked = "".join(f"{blob}\n" for _, blob, _ in changes if blob.strip("0")).encode()
    mark = os.urandom(8).hex()
    said = git.head_of_output(2 * LARGEST, "cat-file", f"--batch={mark}", stdin=asked) if asked else b""
    contents = (content[:-1] for content in said.split(f"{mark}\n".encode())[1:])
    for path, blob, until in changes:
        if (content := next(contents, None) if blob.strip("0") else b"") is not None:
            found.append(Earlier(path, _text(content), until))
    return found


def _text(content: bytes | None) -> str:
    return decoded(content).replace("\r\n", "\n")
