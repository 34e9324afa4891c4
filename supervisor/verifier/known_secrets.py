"""The values that hguard knows to be secret: from variables, lent or withheld files, and the agent's login."""

import os
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path

from ...rules.credentials import credentials, credentials_in_file, is_distinctive, is_wordy
from ...rules.folders import CACHES, DEPENDENCY_FOLDERS, is_secret
from ...rules.verdict.secrets import is_named_for_secrets, is_settings_file
from ..workspace.workspace import Workspace
from . import secret_files

_MOST_WALKED = 2000
_MOST_READ = 2 * 2**20


def known_to(workspace: Workspace) -> dict[str, str]:
    root, options = workspace.repository.root, workspace.options
    withheld = [path for path in (*workspace.ignored, *workspace.withheld) if is_secret(os.path.basename(path))]
    files = [*map(Path, options.lend), *(root / path for path in dict.fromkeys(withheld))]
    return known_secrets(os.environ, options.env, files, workspace.logins)


def known_secrets(
    environ: Mapping[str, str], passed: Sequence[str], files: Iterable[Path], logins: Iterable[str]
) -> dict[str, str]:
    """Each value that work must not hold, and where it came from. `files` are lent or withheld, and may be folders."""
    known = dict.fromkeys(logins, "the agent's login")
    for name, value in environ.items():
        is_passed = any(fnmatchcase(name, pattern) for pattern in passed)
        inner = secret_files.entries(".json", os.fsencode(value)) if value.startswith("{") else []
        found = [secret for pair in inner or () for secret in credentials_in_file(*pair, by_look=False)]
        for secret in found or credentials(name, value, by_look=is_passed):
            known.setdefault(secret, f"the variable {name}")
    for root in files:
        for path, secret in _secrets_under(root):
            known.setdefault(secret, f"the file {path.relative_to(root.parent)}")
    return {value: origin for value, origin in known.items() if is_distinctive(value)}


def _secrets_under(root: Path) -> Iterator[tuple[Path, str]]:
    left = _MOST_READ
    for path in sorted(islice(_walk(root), _MOST_WALKED), key=lambda path: not is_secret(path.name)):
        is_named = is_secret(path.name) or is_named_for_secrets(str(path))
        if left < 0 or not (is_named or path == root or is_settings_file(path.name)):
            continue
        with suppress(OSError):
            if not path.is_file() or path.stat().st_size > secret_files.MAX_BYTES:
                continue
            left -= len(data := path.read_bytes())
            pairs = secret_files.entries(path.name, data) or []
            is_bare = len(pairs) == 1 and len(data.split()) == 1
            for name, value in pairs:
                for secret in credentials_in_file(name, value, by_look=is_named or (is_bare and path == root)):
                    # In a script or a data set, `token = next_token` is nobody's password.
                    if is_named or is_bare or (path == root and is_settings_file(path.name)) or not is_wordy(secret):
                        yield path, secret


def _walk(root: Path) -> Iterator[Path]:
    """The nearest first, and through no link but `root` itself."""
    waiting = deque([root])
    while waiting:
        yield (path := waiting.popleft())
        if path == root or not (os.path.islink(path) or path.name in (".git", *CACHES, *DEPENDENCY_FOLDERS)):
            with suppress(OSError), os.scandir(path) as found:
                waiting += sorted(Path(entry) for entry in islice(found, max(0, _MOST_WALKED - len(waiting))))
