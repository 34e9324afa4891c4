"""Showing the rules what a commit's manifests say, what they said before, and what the user has installed."""

import json
import math
import os
import shutil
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
from ..settings.detect import decoded
from ..workspace.git import Git
from ..workspace.workspace import Workspace

LARGEST = 32 * 1024 * 1024  # of a manifest or a lock file
_MOST_COMMITS, _MOST_FOUND = 30, 5000
_CHOOSING_PYTHON = (".python-version", ".tool-versions", "pyproject.toml", "poetry.toml", "Pipfile")
_ASK_PYTHON = """import sys; del sys.path[0]; import json, os, site
takes = site.ENABLE_USER_SITE and not os.path.exists(site.getusersitepackages())
print(json.dumps([sys.executable, "%d.%d.%d" % sys.version_info[:3], sys.path, bool(takes)]))"""


class Checkout:
    """A commit's files. Its links are followed only within it."""

    def __init__(self, root: Path) -> None:
        self._root, self.location = root.resolve(), str(root)

    def content(self, path: str) -> bytes | None:
        with suppress(ValueError):
            return read_inside(self._root, Path(os.path.realpath(self._root / path)).relative_to(self._root), LARGEST)
        return None

    def text(self, path: str) -> str:
        return decoded(self.content(path))

    def exists(self, path: str) -> bool:
        return os.path.exists(self._root / path)

    def is_link(self, path: str) -> bool:
        return os.path.islink(self._root / path)

    def glob(self, pattern: str, folder: str = "") -> list[str]:
        with suppress(OSError, ValueError):
            return [str(p.relative_to(self._root)) for p in islice((self._root / folder).glob(pattern), _MOST_FOUND)]
        return []

    def has_program(self, name: str) -> bool:
        return shutil.which(name) is not None

    def paths(self) -> Iterator[str]:
        """But for those in dependency folders."""
        pending = [""]
        while pending:
            folder = pending.pop()
            with suppress(OSError):
                for entry in os.scandir(self._root / folder):
                    if not entry.is_dir(follow_symlinks=False):
                        yield folder + entry.name
                    elif entry.name not in (".git", *DEPENDENCY_FOLDERS):
                        pending.append(f"{folder}{entry.name}/")


class Installed:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._root = workspace, workspace.repository.root
        self._pythons = cache(self._ask_python)

    def exists(self, path: str) -> bool:
        return os.path.exists(os.path.join(self._root, path))

    def is_link(self, path: str) -> bool:
        return os.path.islink(os.path.join(self._root, path))

    def text(self, path: str) -> str:
        with suppress(OSError, ValueError):
            if (file := self._root / path).is_file() and file.stat().st_size <= LARGEST:
                return decoded(file.read_bytes())
        return ""

    def has_program(self, name: str) -> bool:
        return shutil.which(name) is not None

    def names(self, folder: str) -> list[str]:
        with suppress(OSError):
            return sorted(os.listdir(self._root / folder))
        return []

    def modified(self, path: str) -> float:
        with suppress(OSError):
            return os.path.getmtime(os.path.join(self._root, path))
        return 0

    def python(self, command: Sequence[str], folder: str = "") -> Python | None:
        return self._pythons(tuple(command), folder)

    def _ask_python(self, command: Sequence[str], folder: str) -> Python | None:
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
    found = [Earlier(path, decoded(content), math.inf) for path, content in needs.before if path in paths]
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
            found.append(Earlier(path, decoded(content), until))
    return found
