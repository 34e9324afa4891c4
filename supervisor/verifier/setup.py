"""What to install before the checks, when the project names no `setup`."""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from ...rules.formats.procedure import Check
from ..base.files import read_or_empty
from ..workspace.carry import is_virtualenv

# For commands that refuse a lock file which is behind its manifest, as the base's is after a version bump.
_RELOCK = {
    ("uv.lock", r"\buv (?:.*--locked|lock --check)\b"): "uv lock",
    ("Cargo.lock", r"\bcargo .*--(?:locked|frozen)\b"): "cargo update --workspace",
}


class Needs(NamedTuple):
    """How a commit's dependencies differ from those that the user has installed."""

    node: bool = False
    python: bool = False
    new_requirements: Sequence[str] = ()
    stale_lock: bool = False  # the base's lock files stand beside the change's manifests

    @property
    def any(self) -> bool:
        return self.node or self.python


def setup_commands(
    checkout: Path, root: Path, ignored: Sequence[str], named: str | None, needs: Needs, checks: Sequence[Check]
) -> str:
    venvs = [path for path in ignored if is_virtualenv(root / path)]
    commands = [
        f"{_pip_install(root, venv)} --no-deps --force-reinstall {'-e ' * editable}{shlex.quote(f'./{package}')}"
        for venv in venvs
        for package, editable in _built_from_the_project(root, venv, ignored)
        if not (editable and named)
    ]
    if needs.stale_lock:
        text = "\n".join([named or "", *(check.run for check in checks)])
        commands += [
            fix for (lock, strict), fix in _RELOCK.items() if (root / lock).exists() and re.search(strict, text)
        ]
    if named is None or (needs.stale_lock and needs.any):
        commands += _node(checkout, root, needs) + _python(checkout, root, venvs, needs, checks)
    return " && ".join([*commands, *([f"({named}\n)" if commands else named] if named else [])])


def _node(checkout: Path, root: Path, needs: Needs) -> list[str]:
    package = checkout / "package.json"
    if package.is_symlink() or not package.is_file():
        return []
    wants_packages = any(word in package.read_bytes() for word in (b'ependencies"', b'"workspaces"'))
    if not (wants_packages and (needs.node or not (root / "node_modules").exists())):
        return []
    if (checkout / "pnpm-lock.yaml").exists():
        return ["pnpm install --no-frozen-lockfile"]
    if (checkout / "yarn.lock").exists():
        return ["YARN_ENABLE_IMMUTABLE_INSTALLS=false yarn install"]
    return ["npm install --no-audit --no-fund --prefer-offline"]


def _python(checkout: Path, root: Path, venvs: Sequence[str], needs: Needs, checks: Sequence[Check]) -> list[str]:
    if (checkout / "uv.lock").exists() and (root / "uv.lock").exists():
        syncs_itself = all(check.run.startswith("uv run") for check in checks)
        return ["uv sync --inexact"] if needs.python or not (venvs or syncs_itself) else []
    if not needs.new_requirements:
        return []
    install = _pip_install(root, venvs[0]) if venvs else "PIP_BREAK_SYSTEM_PACKAGES=1 python3 -m pip install"
    return [f"{install} -- {shlex.join(needs.new_requirements)}"]


def _pip_install(root: Path, venv: str) -> str:
    python = shlex.quote(f"{venv}/bin/python")
    # Isolated, so that a pip.py in the commit is not what runs.
    return f"{python} -I -m pip install" if (root / venv / "bin/pip").exists() else f"uv pip install --python {python}"


def _built_from_the_project(root: Path, venv: str, ignored: Sequence[str]) -> list[tuple[Path, bool]]:
    """Installed folders of the project, and whether with -e, of which the checks would get an old build or none."""
    found = []
    extensions = [root / path for path in ignored if path.endswith(".so")]
    for record in (root / venv).glob("lib/*/site-packages/*.dist-info/direct_url.json"):
        try:
            origin = json.loads(record.read_bytes())
            source = Path(unquote(origin["url"].removeprefix("file://")))
            editable = bool(origin["dir_info"].get("editable"))
            # setuptools leaves compiled modules among the sources; maturin and scikit-build may install them.
            is_compiled = any(path.is_relative_to(source) for path in extensions)
            if not editable or is_compiled or b".so," in read_or_empty(record.with_name("RECORD")):
                found.append((source.relative_to(root), editable))
        except (ValueError, KeyError, TypeError):
            continue
    return found
